"""Checks `benchlib tune` by experiment. It wants an idle machine, but for `workloads`.

python -m tests.benchmarks.tuning gains [NAME…]      the gain, and the run's time after the edit
python -m tests.benchmarks.tuning workloads [NAME…]  capture and replay of other people's kernels
python -m tests.benchmarks.tuning costs [MB…]        what capturing, a trial and a search take
"""

import argparse
import compileall
import json
import re
import tempfile
import time
from functools import partial
from itertools import pairwise
from pathlib import Path
from statistics import median

import benchlib
from benchlib.cli import tune as tune_command
from benchlib.cli.inputs import load_merged
from benchlib.tuning import folders
from benchlib.tuning.capturing import Capture
from benchlib.tuning.replayer import Replayer
from benchlib.tuning.tap.listener import ACCOUNT
from examples.device import create_context
from tests.benchmarks import slow_kernels
from tests.support import REPOSITORY, cli, python

UNITS = {"µs": 1e-6, "ms": 1e-3, "s": 1}
WRITTEN_BYTES = 2 << 30
"""To learn how fast files are written. The first few are faster, in memory that was just freed."""
PREDICTION = re.compile(r"([\d.,]+) times as fast.* The run: .* → about ([\d.]+) (\w+)\.")


def steps_for(name, options):
    launch = slow_kernels.prepare(name, options.side, {})
    return max(round(options.run_seconds / median(timed(launch) for _ in range(3))), 2)


def timed(launch):
    event = launch()
    event.wait()
    return (event.profile.end - event.profile.start) / 1e9


def tune(name, program, options):
    """Each gain that it prints, as an edit for slow_kernels.py, with the predicted seconds."""
    with tempfile.TemporaryDirectory() as folder:
        said = cli("tune", "--kernel", name, "-o", folder, "--seconds", options.seconds, *program)
        result = json.loads(Path(folder, "result.json").read_text())
        for key, file in ("rewritten", "tuned.cl"), ("inexact_edit", "inexact.cl"):
            if key in result:
                result[key]["source"] = Path(folder, file).read_text()
    print(said.stdout.rpartition("\n  To try")[0])
    gains = [result.get("rewritten"), result, result["padded"], result["smaller"]]
    gains = list(filter(None, [*gains, *result["inexact"], result.get("inexact_edit")]))
    for pace, value, unit in PREDICTION.findall(said.stdout):
        pace = float(pace.replace(",", ""))
        gains.remove(gain := min(gains, key=lambda each: abs(each["speedup"] - pace)))
        keys = "local_size", "global_size", "options", "source"
        yield {key: gain[key] for key in keys if key in gain}, float(value) * UNITS[unit]


def run_seconds(program, repeats):
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"{number}.json") for number in range(repeats)]
        for file in files:
            cli("run", "-o", file, *program)
        return median(benchlib.load(file).elapsed_ns for file in files) / 1e9


def gains(options):
    for name in options.names or slow_kernels.BODIES:
        program = slow_kernels.__file__, name, options.side, steps_for(name, options)
        run_seconds((*program[:3], 1), 1)  # Fills the driver's cache, as a user's `run` would.
        for gain, predicted in tune(name, program, options):
            edit = json.dumps(gain)
            run_seconds((*program[:3], 1, edit), 1)
            real = run_seconds((*program, edit), options.repeats)
            print(f"  => {name}: {real:.2f} s, predicted {predicted / real - 1:+.0%} off")


def workloads(options):
    files = sorted(REPOSITORY.glob("tests/workloads/[a-z]*.py"))
    for file in (file for file in files if not options.names or file.stem in options.names):
        with tempfile.TemporaryDirectory() as folder:
            done = cli("tune", "--seconds", options.seconds, file, cwd=folder, status=None)
            launches = re.findall(r"benchlib replay (\S+)", done.stdout)
            if done.returncode:
                print(f"\n=> {file.stem} failed: {done.stderr[-600:]}")
                continue
            replayed = cli("replay", launches[0], cwd=folder, status=None)
        answer = done.stdout.partition("\n\n")[2].partition("  To try")[0]
        is_equal = replayed.returncode == 0 and "other results" not in replayed.stdout
        print(f"\n{answer}\n{replayed.stdout}{replayed.stderr}", end="")
        print(f"=> {file.stem}: {'equal' if is_equal else 'NOT equal'}")


PIPELINE = """
import sys, time
started = time.monotonic()
import numpy as np, pyopencl as cl
context = cl.create_some_context(interactive=False)
queue, size, seconds = cl.CommandQueue(context), int(float(sys.argv[1]) * 500_000) >> 12 << 12, 4
source = "kernel void k%d(global const float *a, global float *b) { int i = get_global_id(0); %s }"
bodies = ["b[i] = a[i] + 1;"] * 5 + ["b[i] = sin(a[i]) * cos(a[i]);"]
kernels = cl.Program(context, "".join(source % each for each in enumerate(bodies))).build()
kernels, a, b = kernels.all_kernels(), cl.Buffer(context, 0, size), cl.Buffer(context, 0, size)
cl.enqueue_fill_buffer(queue, a, np.float32(1), 0, size)
began, steps = time.monotonic(), 0
while steps < int(sys.argv[2]) if sys.argv[2:] else steps < 2 or time.monotonic() < began + seconds:
    for kernel in kernels:
        kernel(queue, (size // 4,), (64,), a, b)
        a, b = b, a
    queue.finish()
    steps += 1
print(steps, file=sys.stderr)
if sys.argv[3:]:
    with open(sys.argv[3], "w") as file:
        print(started, began, time.monotonic(), file=file)
"""
"""Six kernels in a loop of four seconds, or of so many steps, on two buffers."""
STAGES = "to its first line", "setting up", "the loop", "after its last line"


def costs(options):
    compileall.compile_dir(REPOSITORY / "benchlib", quiet=1)  # As installing it does.
    for megabytes in options.names or ("2", "200", "2000"):
        program = ["-c", PIPELINE, megabytes, python("-c", PIPELINE, megabytes).stderr.split()[-1]]
        ratios = []
        for _ in range(options.repeats):
            with tempfile.TemporaryDirectory() as notes, tempfile.TemporaryDirectory() as staging:
                capture = Capture(Path(notes), Path(staging))
                plain = stages(lambda words: python(*words), program, notes)
                captured = stages(partial(capture.run, only=None), program, notes)
                profile = capture.profile(snapshot := load_merged(capture.saved_runs()))
                tuned = [capture.launches(n, profile) for n in profile.costliest()]
                kept = size_of(file for each in tuned for f in each for file in f.iterdir())
                writing_s = seconds(write, Path(notes, "plain")) * kept / WRITTEN_BYTES
                ratios.append((sum(captured) - writing_s) / sum(plain))
                explain(plain, captured, snapshot, profile)
                left = size_of(Path(staging).glob("*/*"))
                print(f"  {left / 1e6:,.0f} MB are in files, and {kept / 1e6:,.0f} MB are kept.")
                print(f"  To write those takes {writing_s:.2f} s.\n")
                if len(ratios) == options.repeats:
                    folders.install(tuned[0], Path(notes, "launch"))
                    trial_and_search(Path(notes, "launch"), profile, options.seconds)
        spread = ", ".join(f"{ratio:.2f}" for ratio in sorted(ratios))
        print(
            f"=> {megabytes} MB: less writing what is kept, capturing takes {spread} times as long"
        )


def stages(run, program, folder):
    """The seconds of each of the `STAGES`, which make up all the time of `run`."""
    file, began = Path(folder, "moments"), time.monotonic()
    run([*program, str(file)])
    ended = time.monotonic()
    return [b - a for a, b in pairwise([began, *map(float, file.read_text().split()), ended])]


def explain(plain, captured, snapshot, profile):
    for stage, bare_s, captured_s in zip(STAGES, plain, captured, strict=True):
        print(f"  {stage:20} {bare_s:6.2f} s bare, {captured_s:6.2f} s with capturing")
    tap, launches = snapshot[ACCOUNT], sum(kernel.count for kernel in profile.kernels.values())
    print(f"  {tap.calls:,} calls of the tap took {tap.total_ns / 1e9:.2f} s, with its waits.")
    print(f"  {snapshot.coverage.total:,} commands were recorded, for {launches:,} launches.")


def size_of(files):
    return sum({stat.st_ino: stat.st_size for stat in map(Path.stat, files)}.values())


def trial_and_search(folder, profile, limit_s):
    with Replayer(folder, 60) as replayer:
        original, kernel_s = replayer.launch.original, replayer.baseline.duration_ns / 1e9
        trial_s = median(seconds(replayer.trial, original) for _ in range(5))
    search_s = seconds(tune_command._tune, folder, profile, {}, limit_s, limit_s, 1)
    print(f"=> A trial takes {trial_s * 1e3:.1f} ms, and its kernel {kernel_s * 1e3:.1f} ms.")
    print(f"=> A search of {limit_s:g} s takes {search_s:.1f} s.")


def seconds(function, *arguments):
    began = time.monotonic()
    function(*arguments)
    return time.monotonic() - began


def write(path):
    with open(path, "wb") as file:
        file.writelines([bytes(1 << 20)] * (WRITTEN_BYTES >> 20))
    path.unlink()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", choices=["gains", "workloads", "costs"])
    parser.add_argument("names", nargs="*")
    parser.add_argument("--side", type=int, default=4096, help="of the square of work items")
    parser.add_argument("--seconds", type=float, default=60, help="for each search")
    parser.add_argument("--run-seconds", type=float, default=2, help="of kernel time in a run")
    parser.add_argument("--repeats", type=int, default=3, help="of each edited run")
    options = parser.parse_args()
    print(create_context().devices[0].name)
    globals()[options.check](options)
