"""Each step's output becomes the next one's input by way of the host.

Mistake: round trips
"""

import pyopencl as cl
import rig

SOURCE = """
kernel void diffuse(global const float *old, global float *new) {
    size_t i = get_global_id(0) + 1;
    new[i] = 0.5f * old[i] + 0.25f * (old[i - 1] + old[i + 1]);
}"""

context, queue = rig.device()
fixed = rig.fixed()
diffuse = cl.Program(context, SOURCE).build().diffuse
heat = rig.noise((1 << 23) + 2)
old, new = rig.buffer(heat), rig.buffer(heat)

began = rig.start()
for _ in range(rig.steps(80)):
    diffuse(queue, (len(heat) - 2,), (256,), old, new)
    if fixed:
        old, new = new, old
    else:
        cl.enqueue_copy(queue, heat, new)  # FAULT
        cl.enqueue_copy(queue, old, heat)  # FAULT
cl.enqueue_copy(queue, heat, old)
rig.stop(began, heat)
