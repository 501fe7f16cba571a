"""What an MPI call costs, and the gain that is predicted for a late rank beside the measured one.

    python -m tests.benchmarks.mpi [RANKS…]

It uses the `mpiexec` on PATH. Each rank needs a core, and gets one thread of PoCL's.
"""

import os
import re
import statistics
import subprocess
import sys
import time
import timeit
from pathlib import Path

import benchlib

TURNS = 3
HALO = Path(__file__).parents[2] / "examples" / "halo.py"
ONE_THREAD = {"POCL_MAX_PTHREAD_COUNT": "1", "POCL_CPU_MAX_CU_COUNT": "1", "OMP_NUM_THREADS": "1"}
SECONDS = {"s": 1, "ms": 1e-3}


def call_costs():
    """In ns. Without attaching, benchlib leaves mpi4py alone."""
    from mpi4py import MPI

    comm, data = MPI.COMM_SELF, bytearray(8)
    calls = {
        "Barrier": comm.Barrier,
        "Sendrecv_replace": lambda: comm.Sendrecv_replace(data, 0),
    }

    def costs():
        turns = (
            timeit.repeat(call, timer=time.thread_time, number=20_000) for call in calls.values()
        )
        return [min(each) / 20e-6 for each in turns]

    bare = costs()
    benchlib.reset()
    for name, before, after in zip(calls, bare, costs(), strict=True):
        print(f"{name}: {before:.0f} ns bare, {after - before:.0f} ns more")
    assert benchlib.snapshot()[""].mpi_ns


def slow_on_the_host(fixed):
    import numpy as np
    from mpi4py import MPI

    comm, total = MPI.COMM_WORLD, np.zeros(1)
    field = np.random.default_rng(0).random(50_000)
    comm.Barrier()
    benchlib.reset(sample=True)
    for _ in range(50):
        total[0] = sum(i * i for i in range(150_000))
        if comm.rank == 1 and not fixed:
            total[0] = sorted(field.tolist())[len(field) // 2]
        comm.Allreduce(MPI.IN_PLACE, total)
    if (merged := benchlib.gather(comm)) is not None:
        print(merged)


def report(ranks, *arguments):
    command = ["mpiexec", "-n", str(ranks), sys.executable, *map(str, arguments)]
    text = subprocess.check_output(command, env=os.environ | ONE_THREAD, encoding="utf-8")
    return " ".join(text.split())


def seconds(pattern, text):
    number, unit = re.search(pattern + r" ([\d.]+) (m?s)", text).groups()
    return float(number) * SECONDS[unit]


def compare(name, ranks, program, fix):
    predicted, measured = [], []
    for _ in range(TURNS):
        slow, fixed = report(ranks, *program), report(ranks, *program, fix)
        advice = re.search(r"The (other )?ranks (wait|take).*? → .*? m?s\.", slow)
        elapsed = seconds("· elapsed", slow)
        predicted.append(elapsed - seconds("→ (?:about|at best)", advice[0]) if advice else 0)
        measured.append(elapsed - seconds("· elapsed", fixed))
    predicted, measured = statistics.median(predicted), statistics.median(measured)
    print(f"{name}, {ranks} ranks: predicted {predicted:.3f} s, measured {measured:.3f} s", end="")
    print(f" ({predicted / measured - 1:+.0%})\n    {advice[0] if advice else 'no advice'}")


def main(sizes):
    call_costs_in_a_child = [sys.executable, "-m", __spec__.name, "--calls"]
    subprocess.run(call_costs_in_a_child, check=True)
    for ranks in sizes:
        compare("halo", ranks, [HALO, "--rows", 1024], "--even")
        compare("slow on the host", ranks, ["-m", __spec__.name, "--rank"], "--fixed")


if __name__ == "__main__":
    if "--calls" in sys.argv:
        call_costs()
    elif "--rank" in sys.argv:
        slow_on_the_host("--fixed" in sys.argv)
    else:
        main(list(map(int, sys.argv[1:])) or [2, 4])
