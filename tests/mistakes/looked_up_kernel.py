"""`program.name` makes a new kernel for each launch.

Mistake: kernel lookups
"""

import numpy as np
import pyopencl as cl
import rig

SOURCE = """
kernel void swing(global float *angle, global float *speed) {
    int i = get_global_id(0);
    speed[i] -= 0.01f * angle[i];
    angle[i] += 0.01f * speed[i];
}"""

context, queue = rig.device()
fixed = rig.fixed()
program = cl.Program(context, SOURCE).build()
angle = rig.noise(1024)
angle_buffer, speed_buffer = rig.buffer(angle), rig.buffer(np.zeros_like(angle))

began = rig.start()
if fixed:
    swing = program.swing
for _ in range(rig.steps(4000)):
    if fixed:
        swing(queue, angle.shape, None, angle_buffer, speed_buffer)
    else:
        program.swing(queue, angle.shape, None, angle_buffer, speed_buffer)  # FAULT
cl.enqueue_copy(queue, angle, angle_buffer)
rig.stop(began, angle)
