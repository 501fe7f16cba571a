"""`Array` arithmetic without a pool allocates each of its results.

Mistake: allocations
"""

import numpy as np
import pyopencl.array as cl_array
import pyopencl.tools as cl_tools
import rig

context, queue = rig.device()
fixed = rig.fixed()
pool = cl_tools.MemoryPool(cl_tools.ImmediateAllocator(queue)) if fixed else None
count = rig.size(cpu=1 << 20, gpu=16 << 20)
signal = cl_array.to_device(queue, rig.noise(count), allocator=pool)
peaks = []

began = rig.start()
for _ in range(rig.steps(20)):
    signal = signal * np.float32(0.999)  # FAULT
    peaks.append(signal[:16].get().max())
rig.stop(began, peaks)
