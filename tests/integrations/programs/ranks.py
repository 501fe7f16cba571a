"""Each rank launches a different number of kernels, and the last one gathers."""

from device import launch
from mpi4py import MPI

import benchlib

comm = MPI.COMM_WORLD
benchlib.capture()
launch(comm.rank + 1)
merged = benchlib.gather(comm, root=comm.size - 1)
assert (merged is None) == (comm.rank != comm.size - 1)
if merged is not None:
    benchlib.save("gathered.json", merged)
