"""How often `diff` is wrong on a real device: about unchanged code, and about a slower kernel.

python -m tests.benchmarks.diff_trials [TRIES] [--busy]

Each run is a process of its own, and every other one starts with cold compiler caches. With
--busy, another process takes a core in bursts.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import benchlib

FAIL_OVER = 25
LAUNCHES = (5, 50)
ROUNDS = 1000

PROGRAM = """
import sys, numpy as np, pyopencl as cl, benchlib
from benchlib import bill_to

folder, rounds, *launches = sys.argv[1:]
benchlib.capture()
context = cl.create_some_context(interactive=False)
queue, host = cl.CommandQueue(context), np.ones(4096, np.float32)
for count in launches:
    benchlib.reset()
    with bill_to("setup"):
        kernel = cl.Program(context, '''__kernel void relax(__global float *a, int rounds) {
            float x = a[get_global_id(0)];
            for (int i = 0; i < rounds; i++) x = x * 0.999f + 0.5f;
            a[get_global_id(0)] = x; }''').build().relax
        buffer = cl.Buffer(context, cl.mem_flags.READ_WRITE, host.nbytes)
        cl.enqueue_copy(queue, buffer, host)
    for _ in range(int(count)):
        with bill_to("step"):
            kernel(queue, host.shape, (64,), buffer, np.int32(rounds))
    with bill_to("download"):
        cl.enqueue_copy(queue, host, buffer)
    benchlib.save(f"{folder}/{count}.json")
"""

BURSTS = """
import random, time
while True:
    until = time.monotonic() + random.uniform(0, 0.3)
    while time.monotonic() < until: pass
    time.sleep(random.uniform(0, 0.2))
"""


def record(rounds, *, cold):
    """A snapshot for each number of launches."""
    with tempfile.TemporaryDirectory() as folder:
        caches = {"POCL_CACHE_DIR": folder, "XDG_CACHE_HOME": folder, "CUDA_CACHE_PATH": folder}
        subprocess.run(
            [sys.executable, "-c", PROGRAM, folder, *map(str, (rounds, *LAUNCHES))],
            env=os.environ | (caches if cold else {}),
            check=True,
        )
        return {count: benchlib.load(Path(folder, f"{count}.json")) for count in LAUNCHES}


def trials(tries):
    alarms, misses = dict.fromkeys(LAUNCHES, 0), dict.fromkeys(LAUNCHES, 0)
    for number in range(tries):
        cold = number % 2 == 0
        old = record(ROUNDS, cold=cold)
        same, slower = (record(rounds, cold=not cold) for rounds in (ROUNDS, 2 * ROUNDS))
        for count in LAUNCHES:
            unchanged, doubled = (benchlib.diff(old[count], new[count]) for new in (same, slower))
            alarm = bool(unchanged.slowdowns(FAIL_OVER))
            miss = "relax" not in [row.name for row in doubled.slowdowns(FAIL_OVER)]
            alarms[count] += alarm
            misses[count] += miss
            if alarm or miss:
                print(unchanged if alarm else doubled, end="\n\n", file=sys.stderr)
    for count in LAUNCHES:
        print(
            f"{count} launches, --fail-over {FAIL_OVER}: unchanged code failed {alarms[count]} of "
            f"{tries} times, a kernel twice as slow passed {misses[count]} of {tries} times"
        )


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("tries", type=int, nargs="?", default=20)
    parser.add_argument("--busy", action="store_true")
    arguments = parser.parse_args()
    with ExitStack() as stack:
        if arguments.busy:
            stack.callback(
                stack.enter_context(subprocess.Popen([sys.executable, "-c", BURSTS])).kill
            )
        trials(arguments.tries)


if __name__ == "__main__":
    main()
