"""A grid of counts is cleared for each frame by uploading zeros.

Mistake: repeated uploads
"""

import numpy as np
import pyopencl as cl
import rig

SOURCE = """
uint cell(uint i, uint frame) { return (i * i * 2654435761u + frame * 40503u) >> 9; }
kernel void deposit(global int *grid, uint frame) {
    atomic_inc(grid + cell(get_global_id(0), frame));
}
kernel void crowding(global const int *grid, global int *seen, uint frame) {
    seen[get_global_id(0)] += grid[cell(get_global_id(0), frame)];
}"""

context, queue = rig.device()
fixed = rig.fixed()
program = cl.Program(context, SOURCE).build()
deposit, crowding = program.deposit, program.crowding
deposit.set_scalar_arg_dtypes([None, np.uint32])
crowding.set_scalar_arg_dtypes([None, None, np.uint32])
zeros, seen = np.full(1 << 23, 0, np.int32), np.zeros(8192, np.int32)
grid, seen_buffer = rig.empty(zeros.nbytes), rig.buffer(seen)

began = rig.start()
for frame in range(rig.steps(200)):
    if fixed:
        cl.enqueue_fill_buffer(queue, grid, np.int32(0), 0, zeros.nbytes)
    else:
        cl.enqueue_copy(queue, grid, zeros)  # FAULT
    deposit(queue, seen.shape, None, grid, frame)
    crowding(queue, seen.shape, None, grid, seen_buffer, frame)
cl.enqueue_copy(queue, seen, seen_buffer)
rig.stop(began, seen)
