"""Four `Array` operations, on a pool, do what one kernel could.

Mistake: fusable launches
"""

import numpy as np
import pyopencl.array as cl_array
import pyopencl.tools as cl_tools
import rig
from pyopencl.elementwise import ElementwiseKernel

context, queue = rig.device()
fixed = rig.fixed()
pool = cl_tools.MemoryPool(cl_tools.ImmediateAllocator(queue))
count = rig.size(cpu=1 << 20, gpu=24 << 20)
x, a, b = (cl_array.to_device(queue, rig.noise(count, seed), allocator=pool) for seed in range(3))
half = np.float32(0.5)
if fixed:
    arguments = "float *x, const float *a, const float *b"
    fused = ElementwiseKernel(context, arguments, "x[i] = (x[i] * a[i] + b[i]) * 0.5f - a[i]")

began = rig.start()
for _ in range(rig.steps(60)):
    if fixed:
        fused(x, a, b)
    else:
        x = (x * a + b) * half - a  # FAULT
rig.stop(began, x[:100_000].get())
