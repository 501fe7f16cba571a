"""A loop in Python finds the centre of the particles, which NumPy could.

Mistake: host work
"""

import numpy as np
import pyopencl as cl
import rig

SOURCE = """
kernel void attract(global float *x, float centre) {
    int i = get_global_id(0);
    x[i] += 0.01f * (centre - x[i]);
}"""

context, queue = rig.device()
fixed = rig.fixed()
attract = cl.Program(context, SOURCE).build().attract
attract.set_scalar_arg_dtypes([None, np.float32])
x = rig.noise(131_072)
x_buffer = rig.buffer(x)

began = rig.start()
for _ in range(rig.steps(50)):
    total = x.sum(dtype=float) if fixed else sum(float(value) for value in x)  # FAULT
    attract(queue, x.shape, None, x_buffer, total / len(x))
    cl.enqueue_copy(queue, x, x_buffer)
rig.stop(began, x)
