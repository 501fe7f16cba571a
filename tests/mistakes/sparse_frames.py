"""Frames are all zero but for one hit, and each is a new buffer made with COPY_HOST_PTR.

Looks like: repeated uploads
"""

import numpy as np
import pyopencl as cl
import rig

SOURCE = """
kernel void stack(global const float *frame, global float *sums) {
    sums[get_global_id(0)] += frame[get_global_id(0) * 1021];
}"""

context, queue = rig.device()
stack = cl.Program(context, SOURCE).build().stack
frame, sums = np.full(4096 * 1021, 0, np.float32), np.ones(4096, np.float32)
sums_buffer = rig.buffer(sums)

began = rig.start()
for step in range(rig.steps(100)):
    hit = (2000 + step) % 4096 * 1021
    frame[hit] = step + 1
    frame_buffer = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=frame)
    frame[hit] = 0
    stack(queue, sums.shape, None, frame_buffer, sums_buffer).wait()
cl.enqueue_copy(queue, sums, sums_buffer)
rig.stop(began, sums)
