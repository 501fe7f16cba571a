"""Merging many ranks' files against a tenth as many: time and peak memory.

python -m tests.benchmarks.merging [FILES]
"""

import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import attrs

from benchlib.formats.writing import write
from benchlib.model.frozen import FrozenDict
from benchlib.model.mpi import Mpi, MpiLine, Rank, Work
from benchlib.model.source import Source
from benchlib.model.timeline import Command, Timeline
from tests.runs import account, kernel, run

ACCOUNTS = 200
COMMANDS = 2000
MPI_LINES = 20

# VmHWM starts afresh at exec, whereas getrusage would report the peak of this process too.
MERGE = """
import pathlib, resource, sys
from benchlib.cli import main
assert main(sys.argv[1:]) == 0
own = int(pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
print(max(own, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss))
"""


def rank_run(rank):
    chance = random.Random(rank)

    def times():
        return [int(chance.lognormvariate(12, 0.3)) for _ in range(COMMANDS // ACCOUNTS)]

    accounts = [account(f"g{i % 10}/a{i}", times(), kernel("k", times())) for i in range(ACCOUNTS)]
    return with_mpi(run(*accounts, rank=rank), times)


def with_mpi(snapshot, times):
    places = [Source("job.py", line) for line in range(MPI_LINES)]
    lines = (MpiLine("", at, 99, ns := sum(times()), ns, tuple(times() * 3)) for at in places)
    work = FrozenDict({Work("line", "", at): sum(times()) for at in places[:12]})
    own = Rank(snapshot.processes[0].id, sum(times()), work)
    return attrs.evolve(snapshot, mpi=Mpi(tuple(lines), (own,)))


def merge_files(paths, output):
    """The seconds of `benchlib merge`, and the peak megabytes of its largest process."""
    start = time.perf_counter()
    peak_kb = subprocess.check_output([sys.executable, "-c", MERGE, "merge", *paths, "-o", output])
    return time.perf_counter() - start, int(peak_kb) / 1000


def main(files=1000):
    timeline = Timeline(
        tuple(Command("k", "kernel", 5, start_ns=9 * i, end_ns=9 * i + 5) for i in range(COMMANDS))
    )
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"run-{rank}.json") for rank in range(files)]
        for rank, path in enumerate(paths):
            write(attrs.evolve(rank_run(rank), timeline=timeline), path)
        few, many = (merge_files(paths[:n], Path(folder, "all.json")) for n in (files // 10, files))
        start = time.perf_counter()
        for path in paths:
            json.loads(path.read_bytes())
        parsing = time.perf_counter() - start
    for n, (seconds, megabytes) in ((files // 10, few), (files, many)):
        print(f"{n:5} files of {ACCOUNTS} accounts: {seconds:6.2f} s, {megabytes:4.0f} MB")
    print(f"time x{many[0] / few[0]:.1f}, memory x{many[1] / few[1]:.1f}")
    print(f"{many[0] / parsing:.1f} times the {parsing:.1f} s of `json.loads` alone, on one core")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
