"""How often `diff` is wrong on a real device: about unchanged code, and about a slower kernel.

python -m tests.benchmarks.diff_trials [TRIES] [--busy bursts|steady] [--keep FOLDER]

A try runs three programs in turns, five times each: the old one, the same again, and one whose
kernel does twice the work. Each run is a process of its own, and one run of each try starts with
cold compiler caches. With --busy, another process takes a core. The runs that are already in
FOLDER are judged again rather than repeated.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections import Counter
from contextlib import ExitStack
from itertools import product
from pathlib import Path

import benchlib
from benchlib.model.diff import undecided_times

CASES = {"1 launch": [64], "5 launches": [64] * 5, "50 launches": [64] * 50}
CASES["3 sizes"] = [4, 16, 64] * 4
"""The work groups of each launch."""
SIDES = {"old": 1000, "same": 1000, "doubled": 2000}
"""The rounds of the kernel's loop."""
RUNS = 5
MERGED = [(5, 5), (5, 3), (1, 1)]
"""How many of the old and of the new runs are compared."""
LIMITS = (25, 10)

PROGRAM = f"""
import sys, numpy as np, pyopencl as cl, benchlib
from benchlib import bill_to

def check(values):
    return sum(value * value for value in values.tolist() * 100)

folder, rounds = sys.argv[1:]
context = cl.create_some_context(interactive=False)
queue, host = cl.CommandQueue(context), np.ones(4096, np.float32)
for case, launches in {CASES}.items():
    benchlib.reset(sample=True, timeline=0)
    with bill_to("setup"):
        kernel = cl.Program(context, '''__kernel void relax(__global float *a, int rounds) {{
            float x = a[get_global_id(0)];
            for (int i = 0; i < rounds; i++) x = x * 0.999f + 0.5f;
            a[get_global_id(0)] = x; }}''').build().relax
        buffer = cl.Buffer(context, cl.mem_flags.READ_WRITE, host.nbytes)
        cl.enqueue_copy(queue, buffer, host)
    for groups in launches:
        with bill_to("step"):
            kernel(queue, (64 * groups,), (64,), buffer, np.int32(rounds))
    with bill_to("download"):
        cl.enqueue_copy(queue, host, buffer)
    with bill_to("check"):
        check(host)
    benchlib.save(f"{{folder}}/{{case}}.json")
"""

LOADS = {
    "steady": "while True: pass",
    "bursts": """
import random, time
while True:
    until = time.monotonic() + random.uniform(0, 0.3)
    while time.monotonic() < until: pass
    time.sleep(random.uniform(0, 0.2))
""",
}


def record(folder, tries):
    (folder / "program.py").write_text(PROGRAM)
    for number in range(tries):
        for turn in range(RUNS):
            for place, (side, rounds) in enumerate(SIDES.items()):
                output = folder / f"{number}-{side}-{turn}"
                if not all((output / f"{case}.json").exists() for case in CASES):
                    run(output, rounds, cold=(turn, place) == (0, number % len(SIDES)))


def run(output, rounds, *, cold):
    output.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as empty:
        caches = dict.fromkeys(("POCL_CACHE_DIR", "XDG_CACHE_HOME", "CUDA_CACHE_PATH"), empty)
        subprocess.run(
            [sys.executable, output.parent / "program.py", output, str(rounds)],
            env=os.environ | (caches if cold else {}),
            check=True,
        )


def outcomes(old, same, doubled):
    """Whether each thing that can go wrong did."""
    unchanged, slower = benchlib.diff(old, same), benchlib.diff(old, doubled)
    was, now = (next(r for r in diff.rows if r.name == "relax") for diff in (unchanged, slower))
    for limit in LIMITS:
        missed = not now.slower(limit)
        yield f"failed at {limit}%", bool(unchanged.slowdowns(limit))
        yield f"in doubt at {limit}%", any(undecided_times(r, limit) for r in unchanged.rows)
        yield f"doubled passed at {limit}%", missed
        yield f"and in no doubt at {limit}%", missed and not undecided_times(now, limit)
    yield "kernel's change real", bool(was.device_ns.real)
    times = (time for r in unchanged.calls for time in (r.host_ns, r.wait_ns, r.device_ns))
    yield "a function's change real", any(time.real for time in times)


def judge(folder, tries):
    def merged(number, side, case, runs):
        files = (folder / f"{number}-{side}-{turn}" / f"{case}.json" for turn in range(runs))
        return benchlib.merge(map(benchlib.load, files))

    for old_runs, new_runs in MERGED:
        counts = {case: Counter() for case in CASES}
        for case, number in product(CASES, range(tries)):
            runs = zip(SIDES, (old_runs, new_runs, new_runs), strict=True)
            for name, happened in outcomes(*(merged(number, s, case, n) for s, n in runs)):
                counts[case][name] += happened
        print(
            f"\n{f'{old_runs} runs against {new_runs}, of {tries}':26}",
            *map("{:>12}".format, CASES),
        )
        for name in counts[case]:
            print(f"{name:26}", *(f"{counts[case][name]:12}" for case in CASES))


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("tries", type=int, nargs="?", default=20)
    parser.add_argument("--busy", choices=LOADS)
    parser.add_argument("--keep", type=Path, metavar="FOLDER")
    arguments = parser.parse_args()
    with ExitStack() as stack:
        folder = arguments.keep or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        folder.mkdir(exist_ok=True)
        with ExitStack() as load:
            if arguments.busy:
                command = [sys.executable, "-c", LOADS[arguments.busy]]
                load.callback(load.enter_context(subprocess.Popen(command)).kill)
            record(folder, arguments.tries)
        judge(folder, arguments.tries)


if __name__ == "__main__":
    main()
