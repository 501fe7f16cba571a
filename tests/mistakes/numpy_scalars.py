"""Four NumPy scalars go to a kernel that was never told their types.

Mistake: untyped scalars
"""

import numpy as np
import pyopencl as cl
import rig

SOURCE = """
kernel void relax(global float *x, float target, float rate, float push, int count) {
    int i = get_global_id(0);
    if (i < count) x[i] += rate * (target - x[i]) + push * i;
}"""

context, queue = rig.device()
fixed = rig.fixed()
relax = cl.Program(context, SOURCE).build().relax
if fixed:
    relax.set_scalar_arg_dtypes([None, np.float32, np.float32, np.float32, np.int32])
x = rig.noise(1024)
x_buffer = rig.buffer(x)
rate, push, count = np.float32(0.001), np.float32(1e-6), np.int32(len(x))

began = rig.start()
for step in range(rig.steps(10_000)):
    relax(queue, x.shape, None, x_buffer, np.float32(step % 10), rate, push, count)  # FAULT
cl.enqueue_copy(queue, x, x_buffer)
rig.stop(began, x)
