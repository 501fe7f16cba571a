"""A whole `Array` comes down at each step, for the sake of one element.

Mistake: unread downloads
"""

import numpy as np
import pyopencl as cl
import pyopencl.array as cl_array
import rig

SOURCE = "kernel void drain(global float *level) { level[get_global_id(0)] *= 0.999f; }"

context, queue = rig.device()
fixed = rig.fixed()
drain = cl.Program(context, SOURCE).build().drain
PROBE = 123_456
level = cl_array.to_device(queue, rig.noise(1 << 23))
host = np.ones(level.shape, np.float32)
readings = []

began = rig.start()
for _ in range(rig.steps(150)):
    drain(queue, level.shape, (256,), level.data)
    if fixed:
        readings.append(level[PROBE : PROBE + 1].get()[0])
    else:
        level.get(ary=host)  # FAULT
        readings.append(host[PROBE])
rig.stop(began, readings)
