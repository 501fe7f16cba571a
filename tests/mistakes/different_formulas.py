"""One line builds a kernel of one name from many sources, which differ in what they compute.

Looks like: baked constants or rebuilds or kernel lookups
"""

import pyopencl as cl
import rig

SOURCE = "kernel void apply(global float *a) { int i = get_global_id(0); a[i] = %s(a[i]) %s 0.5f; }"

context, queue = rig.device()
x = rig.noise(65_536)
x_buffer = rig.buffer(x)

began = rig.start()
for function in ("exp2", "log2", "exp10", "log10", "sin", "cos"):
    for operator in "+*":
        program = cl.Program(context, SOURCE % (function, operator)).build()
        program.apply(queue, x.shape, None, x_buffer)
cl.enqueue_copy(queue, x, x_buffer)
rig.stop(began, x)
