"""One element of a large table changes between its uploads.

Looks like: repeated uploads
"""

import numpy as np
import pyopencl as cl
import rig

SOURCE = """
kernel void gather(global const float *table, global float *sums) {
    sums[get_global_id(0)] += table[get_global_id(0) * 977];
}"""

context, queue = rig.device()
gather = cl.Program(context, SOURCE).build().gather
table, sums = rig.noise(8192 * 977), np.zeros(8192, np.float32)
table_buffer, sums_buffer = rig.empty(table.nbytes), rig.buffer(sums)

began = rig.start()
for _ in range(rig.steps(150)):
    table[5003 * 977] += 1
    cl.enqueue_copy(queue, table_buffer, table)
    gather(queue, sums.shape, None, table_buffer, sums_buffer)
cl.enqueue_copy(queue, sums, sums_buffer)
rig.stop(began, sums)
