"""The field comes down and goes back up, but the host has put a source into one cell.

Looks like: round trips
"""

import pyopencl as cl
import rig

SOURCE = """
kernel void diffuse(global const float *old, global float *new) {
    size_t i = get_global_id(0) + 1;
    new[i] = 0.5f * old[i] + 0.25f * (old[i - 1] + old[i + 1]);
}"""

context, queue = rig.device()
diffuse = cl.Program(context, SOURCE).build().diffuse
heat = rig.noise((1 << 23) + 2)
old, new = rig.buffer(heat), rig.buffer(heat)

began = rig.start()
for _ in range(rig.steps(60)):
    diffuse(queue, (len(heat) - 2,), (256,), old, new)
    cl.enqueue_copy(queue, heat, new)
    heat[3_333_331] += 1
    cl.enqueue_copy(queue, old, heat)
rig.stop(began, heat)
