"""Heat spreads over a ring of MPI ranks, each with a strip of the grid on its OpenCL device.

    mpiexec -n 3 python examples/halo.py

The last rank is given three times the rows of any other. The report shows the others waiting for
it in "halo/exchange", names its kernel, and predicts the gain from sharing the rows out evenly.
Add --even to check that. A fast device needs more --rows for its kernel to matter.
"""

import argparse

import numpy as np
import pyopencl as cl
from device import create_context
from mpi4py import MPI

import benchlib
from benchlib import bill_to, billed

WIDTH, STEPS = 1024, 40

SOURCE = """
__kernel void diffuse(__global const float *old, __global float *new)
{
    int width = get_global_size(0), x = get_global_id(0);
    int row = (get_global_id(1) + 1) * width;  // Row 0 is the halo.
    new[row + x] = 0.2f * (old[row + x] + old[row - width + x] + old[row + width + x]
        + old[row + (x + width - 1) % width] + old[row + (x + 1) % width]);
}
"""


@billed("halo")
def exchange_halos(comm, queue, strip, rows):
    """Send the strip's first and last rows to the neighbours, and take theirs as its halos."""
    above, below = (comm.rank - 1) % comm.size, (comm.rank + 1) % comm.size
    first, last, top, bottom = np.empty((4, WIDTH), np.float32)
    with bill_to("./download"):
        cl.enqueue_copy(queue, first, strip, src_offset=first.nbytes)
        cl.enqueue_copy(queue, last, strip, src_offset=rows * last.nbytes)
    with bill_to("./exchange"):
        comm.Sendrecv(first, above, recvbuf=bottom, source=below)
        comm.Sendrecv(last, below, recvbuf=top, source=above)
    with bill_to("./upload"):
        cl.enqueue_copy(queue, strip, top)
        cl.enqueue_copy(queue, strip, bottom, dst_offset=(rows + 1) * bottom.nbytes)


def on_the_host(grid):
    for _ in range(STEPS):
        grid = 0.2 * (grid + sum(np.roll(grid, by, axis) for by in (1, -1) for axis in (0, 1)))
    return grid


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--rows", type=int, default=256, help="of each rank but the last")
    parser.add_argument("--even", action="store_true", help="share the same grid out evenly")
    options = parser.parse_args()

    comm = MPI.COMM_WORLD
    grid = np.random.default_rng(0).random(((comm.size + 2) * options.rows, WIDTH), np.float32)
    share = len(grid) // comm.size if options.even else options.rows
    start = comm.rank * share
    rows = len(grid) - start if comm.rank == comm.size - 1 else share
    result = np.empty((rows, WIDTH), np.float32)

    devices = create_context().devices[0].platform.get_devices()
    context = cl.Context([devices[comm.rank % len(devices)]])
    queue = cl.CommandQueue(context)
    diffuse = cl.Program(context, SOURCE).build().diffuse
    old, new = (cl.Buffer(context, cl.mem_flags.READ_WRITE, (rows + 2) * WIDTH * 4) for _ in "ab")
    cl.enqueue_copy(queue, old, np.pad(grid[start : start + rows], ((1, 1), (0, 0))))
    diffuse(queue, (WIDTH, rows), None, old, new).wait()  # The driver compiles a first launch.

    comm.Barrier()
    benchlib.reset()
    for _ in range(STEPS):
        exchange_halos(comm, queue, old, rows)
        with bill_to("stencil"):
            diffuse(queue, (WIDTH, rows), None, old, new).wait()
        old, new = new, old
    with bill_to("result"):
        cl.enqueue_copy(queue, result, old, src_offset=WIDTH * 4)
    merged = benchlib.gather(comm)

    strips = comm.gather(result)
    if comm.rank == 0:
        print(merged)
        np.testing.assert_allclose(np.vstack(strips), on_the_host(grid), rtol=1e-4)
        print("The result matches NumPy's.")


if __name__ == "__main__":
    main()
