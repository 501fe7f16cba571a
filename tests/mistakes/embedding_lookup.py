"""Each batch of words makes a new buffer of the same embeddings, with COPY_HOST_PTR.

Mistake: repeated uploads
"""

import numpy as np
import pyopencl as cl
import rig

SOURCE = """
kernel void embed(global const float *table, global const int *words, global float *sums) {
    int column = get_global_id(0), row = get_global_id(1);
    sums[row * 128 + column] += table[words[row] * 128 + column];
}"""

context, queue = rig.device()
fixed = rig.fixed()
embed = cl.Program(context, SOURCE).build().embed
table, sums = rig.noise(80_000 * 128), np.zeros((2048, 128), np.float32)
sums_buffer, words_buffer = rig.buffer(sums), rig.empty(4 * len(sums))
flags = cl.mem_flags.READ_ONLY | cl.mem_flags.COPY_HOST_PTR
random = np.random.default_rng(0)

began = rig.start()
if fixed:
    table_buffer = cl.Buffer(context, flags, hostbuf=table)
for _ in range(rig.steps(30)):
    cl.enqueue_copy(queue, words_buffer, random.integers(80_000, size=len(sums), dtype=np.int32))
    if not fixed:
        table_buffer = cl.Buffer(context, flags, hostbuf=table)  # FAULT
    embed(queue, (128, len(sums)), None, table_buffer, words_buffer, sums_buffer)
cl.enqueue_copy(queue, sums, sums_buffer)
rig.stop(began, sums)
