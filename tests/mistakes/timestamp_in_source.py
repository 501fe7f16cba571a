"""The time of day is written into the source, so that no cache ever has the build.

Mistake: baked constants
"""

import time

import numpy as np
import pyopencl as cl
import rig

context, queue = rig.device()
fixed = rig.fixed()


def stamping(now, argument=""):
    source = f"""
    kernel void stamp(global float *x, global long *stamps {argument}) {{
        int i = get_global_id(0);
        x[i] = 0.5f * x[i] + 0.25f;
        stamps[i] = {now};
    }}"""
    return cl.Program(context, source).build().stamp  # FAULT


x = rig.noise(65_536)
x_buffer, stamps = rig.buffer(x), rig.empty(8 * len(x))

began = rig.start()
if fixed:
    stamp = stamping("now", ", long now")
for _ in range(5):
    if fixed:
        stamp(queue, x.shape, None, x_buffer, stamps, np.int64(time.time_ns()))
    else:
        stamping(time.time_ns())(queue, x.shape, None, x_buffer, stamps)  # FAULT
cl.enqueue_copy(queue, x, x_buffer)
rig.stop(began, x)
