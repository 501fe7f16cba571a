"""Each of many short launches is waited for.

Mistake: blocking launches
"""

import pyopencl as cl
import rig

SOURCE = """
kernel void cool(global float *heat) {
    int i = get_global_id(0);
    heat[i] -= 1e-5f * heat[i] * heat[i];
}"""

context, queue = rig.device()
fixed = rig.fixed()
cool = cl.Program(context, SOURCE).build().cool
heat = rig.noise(1024)
heat_buffer = rig.buffer(heat)

began = rig.start()
for _ in range(rig.steps(20_000)):
    event = cool(queue, heat.shape, None, heat_buffer)  # FAULT
    if not fixed:
        event.wait()  # FAULT
cl.enqueue_copy(queue, heat, heat_buffer)
rig.stop(began, heat)
