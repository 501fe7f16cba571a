"""`gc.collect()` at each step, meant to free buffers, goes through a mesh that never changes.

Mistake: garbage collection
"""

import gc

import pyopencl as cl
import rig

SOURCE = """
kernel void settle(global float *height) {
    int i = get_global_id(0);
    height[i] = 0.9f * height[i] + 1e-7f * i;
}"""

context, queue = rig.device()
fixed = rig.fixed()
settle = cl.Program(context, SOURCE).build().settle
mesh = [[node - 1, node + 1] for node in range(102_400)]
height = rig.noise(len(mesh))
height_buffer, highest = rig.buffer(height), []

began = rig.start()
if fixed:
    gc.freeze()
for _ in range(rig.steps(40)):
    settle(queue, height.shape, None, height_buffer)
    cl.enqueue_copy(queue, height, height_buffer)
    highest.append(height.max())
    gc.collect()  # FAULT
rig.stop(began, highest)
