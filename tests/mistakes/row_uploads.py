"""A matrix goes up one row at a time.

Mistake: tiny transfers
"""

import numpy as np
import pyopencl as cl
import rig

SOURCE = """
kernel void norms(global const float *rows, global float *out) {
    float sum = 0;
    for (int k = 0; k < 64; k++) sum += pown(rows[get_global_id(0) * 64 + k], 2);
    out[get_global_id(0)] = sqrt(sum);
}"""

context, queue = rig.device()
fixed = rig.fixed()
norms = cl.Program(context, SOURCE).build().norms
rows, out = rig.noise(1024 * 64).reshape(-1, 64), np.empty(1024, np.float32)
rows_buffer, out_buffer, total = rig.empty(rows.nbytes), rig.empty(out.nbytes), 0

began = rig.start()
for _ in range(rig.steps(20)):
    rows += np.float32(0.01)
    if fixed:
        cl.enqueue_copy(queue, rows_buffer, rows)
    else:
        for number, row in enumerate(rows):
            cl.enqueue_copy(queue, rows_buffer, row, dst_offset=number * row.nbytes)  # FAULT
    norms(queue, out.shape, None, rows_buffer, out_buffer)
    cl.enqueue_copy(queue, out, out_buffer)
    total += out
rig.stop(began, total)
