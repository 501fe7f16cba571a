"""A helper builds one of three sources each time that it is called.

Mistake: rebuilds
"""

import functools

import pyopencl as cl
import rig

SOURCE = (
    "kernel void %s(global float *a) { float x = a[get_global_id(0)]; a[get_global_id(0)] = %s; }"
)
OPERATORS = {"square": "x * x", "invert": "1 - x", "root": "sqrt(fabs(x))"}

context, queue = rig.device()
fixed = rig.fixed()


def kernel_for(name):
    return cl.Program(context, SOURCE % (name, OPERATORS[name])).build().all_kernels()[0]  # FAULT


x = rig.noise(65_536)
x_buffer = rig.buffer(x)

began = rig.start()
if fixed:
    kernel_for = functools.cache(kernel_for)
for _ in range(rig.steps(8)):
    for name in OPERATORS:
        kernel_for(name)(queue, x.shape, None, x_buffer)  # FAULT
cl.enqueue_copy(queue, x, x_buffer)
rig.stop(began, x)
