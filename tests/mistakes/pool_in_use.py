"""`Array` results come and go, but from a pool.

Looks like: allocations
"""

import numpy as np
import pyopencl.array as cl_array
import pyopencl.tools as cl_tools
import rig

context, queue = rig.device()
pool = cl_tools.MemoryPool(cl_tools.ImmediateAllocator(queue))
count = rig.size(cpu=1 << 20, gpu=16 << 20)
signal = cl_array.to_device(queue, rig.noise(count), allocator=pool)

began = rig.start()
for _ in range(rig.steps(100)):
    signal = signal * np.float32(0.999)
rig.stop(began, signal[:1000].get())
