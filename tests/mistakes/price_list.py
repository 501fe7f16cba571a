"""A helper turns the same NumPy array into an `Array` each time that it is called.

Mistake: repeated uploads
"""

import numpy as np
import pyopencl.array as cl_array
import rig

context, queue = rig.device()
fixed = rig.fixed()
prices = rig.noise(10_000_000)
random = np.random.default_rng(0)


def look_up(table, items):
    if isinstance(table, np.ndarray):
        table = cl_array.to_device(queue, table)  # FAULT
    return cl_array.take(table, cl_array.to_device(queue, items)).get()


began = rig.start()
table = cl_array.to_device(queue, prices) if fixed else prices
totals = np.zeros(20_000)
for _ in range(rig.steps(30)):
    basket = random.integers(len(prices), size=len(totals), dtype=np.int32)
    totals += look_up(table, basket)  # FAULT
rig.stop(began, totals)
