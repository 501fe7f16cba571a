"""A local size of 1.

Mistake: work groups
"""

import pyopencl as cl
import rig

SOURCE = """
kernel void saturate(global float *x) {
    size_t i = get_global_id(0);
    x[i] = 0.99f * x[i] + 0.01f * (1 - x[i] * x[i]);
}"""

context, queue = rig.device()
fixed = rig.fixed()
saturate = cl.Program(context, SOURCE).build().saturate
x = rig.noise(rig.size(cpu=1 << 21, gpu=1 << 23))
x_buffer = rig.buffer(x)

began = rig.start()
for _ in range(rig.steps(100)):
    saturate(queue, x.shape, (256,) if fixed else (1,), x_buffer)  # FAULT
cl.enqueue_copy(queue, x, x_buffer)
rig.stop(began, x)
