"""How true the samples are, and what they cost.

python -m tests.benchmarks.sampling [shares] [cost]

shares  each function's share of the sampled time against a stopwatch, with py-spy in the same run
cost    a sampled run against an unsampled one, in turns
"""

import argparse
import hashlib
import os
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import benchlib

DATA = memoryview(bytes(1 << 28))


def python_loop(size):
    total = 0
    for number in range(10 * size):
        total += number


def operators(size):
    """One line that keeps the GIL, and calls nothing."""
    return -1 in HAYSTACK[size]


def generator(size):
    return sum(number * number for number in range(10 * size))


def sleeping(size):
    time.sleep(size / 1e6)


def native_without_the_gil(size):
    hashlib.sha256(DATA[: 256 * size])


FUNCTIONS = (python_loop, operators, generator, sleeping, native_without_the_gil)
NAMES = [function.__name__ for function in FUNCTIONS]
HAYSTACK = {}


def size_for(function, seconds):
    """The argument with which a call takes about that long."""
    HAYSTACK[2_000] = [0] * 100_000
    times = []
    for _ in range(5):
        began = time.perf_counter()
        function(2_000)
        times.append(time.perf_counter() - began)
    size = max(round(2_000 * seconds / min(times)), 1)
    if function is operators:
        HAYSTACK[size] = [0] * 50 * size
    return size


class Clock:
    """`+clock` reads it. After a call, the thread could wait for the GIL outside the function."""

    __pos__ = staticmethod(time.perf_counter_ns)


def work(sizes, seconds, stopwatch):
    clock = Clock()
    end = time.perf_counter() + seconds
    while time.perf_counter() < end:
        for function, size in sizes.items():
            began = +clock
            function(size)
            stopwatch[function.__name__] += +clock - began


@contextmanager
def py_spy(counts):
    """Adds its samples by function, if it is installed and may attach."""
    if not shutil.which("py-spy"):
        yield
        return
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "stacks")
        options = ["record", "--nonblocking", "--idle", "--rate", "500", "--format", "raw"]
        command = ["py-spy", *options, "--pid", str(os.getpid()), "--output", output]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as spy:
            spy.stdout.readline()
            yield
            spy.send_signal(signal.SIGINT)
            spy.communicate()
        for row in output.read_text().splitlines() if output.exists() else ():
            stack, _, count = row.rpartition(" ")
            counts.update({name: int(count) for name in NAMES if f";{name} (" in stack})


def trial(call_s, threads, seconds):
    sizes = {function: size_for(function, call_s) for function in FUNCTIONS}
    stopwatches, ours, theirs = [Counter() for _ in range(threads)], Counter(), Counter()
    others = [threading.Thread(target=work, args=(sizes, seconds, s)) for s in stopwatches[1:]]
    with py_spy(theirs):
        benchlib.reset(sample=True)
        for thread in others:
            thread.start()
        work(sizes, seconds, stopwatches[0])
        for thread in others:
            thread.join()
    for call in benchlib.snapshot().calls:
        ours.update({name: call.host_ns + call.idle_ns for name in NAMES if name in call.path})
    benchlib.reset(sample=False)
    true = sum(stopwatches, Counter())
    return [worst_points(counts, true) for counts in (ours, theirs)]


def worst_points(counts, true):
    if not counts:
        return "not run"
    errors = (counts[name] / counts.total() - true[name] / true.total() for name in NAMES)
    return f"{100 * max(map(abs, errors)):.1f}"


def shares(arguments):
    print("The worst function's error, in points of its share\nthreads     call benchlib  py-spy")
    for threads in (1, 2):
        for call_s in (1e-4, 1e-3, 1e-2, 1e-1):
            ours, theirs = trial(call_s, threads, arguments.seconds)
            print(f"{threads:7} {call_s * 1e3:5g} ms {ours:>8} {theirs:>7}", flush=True)


def launch_loop():
    """Returns a function that times it, with or without sampling."""
    import pyopencl as cl

    benchlib.reset()
    queue = cl.CommandQueue(cl.create_some_context(interactive=False))
    kernel = cl.Program(queue.context, "kernel void nothing() {}").build().nothing

    def run(sample):
        benchlib.reset(sample=sample)
        began = time.perf_counter()
        for _ in range(10_000):
            kernel(queue, (1,), None)
        queue.finish()
        return time.perf_counter() - began

    return run


TINYGRAD = """
import time
began = time.perf_counter()
from tinygrad import Tensor
x = Tensor.ones(16, 16).contiguous()
(x @ x).softmax().sum().item()
print(time.perf_counter() - began)
"""


def tinygrad_start(sample):
    options = [] if sample else ["--no-sample"]
    command = [sys.executable, "-m", "benchlib", "run", *options, "-c", TINYGRAD]
    result = subprocess.run(
        command, env=os.environ | {"DEV": "CL"}, capture_output=True, check=True
    )
    return float(result.stdout)


def cost(arguments):
    print("Sampled / unsampled: the median of the pairs, and their quartiles")
    cases = [("launch loop", launch_loop(), 5 * arguments.pairs)]
    cases += [("tinygrad's start", tinygrad_start, arguments.pairs)] * bool(find_spec("tinygrad"))
    for name, run, pairs in cases:
        run(True)  # Fills the caches.
        ratios = []
        for pair in range(pairs):
            seconds = {sample: run(sample) for sample in (pair % 2 == 0, pair % 2 == 1)}
            ratios.append(seconds[True] / seconds[False])
        low, median, high = statistics.quantiles(ratios)
        print(
            f"{name:17} {median:.3f} ({low:.2f} to {high:.2f}), of {seconds[False]:.2f} s",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="*", default=["shares", "cost"])
    parser.add_argument("--seconds", type=float, default=4, help="of each trial of shares")
    parser.add_argument("--pairs", type=int, default=10, help="of runs, for the cost")
    arguments = parser.parse_args()
    for part in arguments.parts:
        {"shares": shares, "cost": cost}[part](arguments)


if __name__ == "__main__":
    main()
