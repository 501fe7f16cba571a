"""Frames of 8-bit pixels, each of them new, go up as floats.

Mistake: transfer or slow transfers
"""

import numpy as np
import pyopencl as cl
import rig

SOURCE = """
kernel void accumulate(global const PIXEL *frame, global float *sums) {
    size_t i = get_global_id(0);
    sums[i] += frame[i * 64];
}"""

context, queue = rig.device()
fixed = rig.fixed()
pixel, name = (np.uint8, "uchar") if fixed else (np.float32, "float")
accumulate = cl.Program(context, SOURCE).build([f"-DPIXEL={name}"]).accumulate
PIXELS, steps = 1 << 23, rig.steps(200)
film = np.resize((rig.noise(100_003) * 255).astype(np.uint8).astype(pixel), PIXELS + 64 * steps)
sums = np.zeros(PIXELS // 64, np.float32)
frame, sums_buffer = rig.empty(PIXELS * film.itemsize), rig.buffer(sums)

began = rig.start()
for step in range(steps):
    cl.enqueue_copy(queue, frame, film[64 * step :][:PIXELS])  # FAULT
    accumulate(queue, sums.shape, None, frame, sums_buffer)
cl.enqueue_copy(queue, sums, sums_buffer)
rig.stop(began, sums)
