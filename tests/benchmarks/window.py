"""What a full window of records costs: in memory, at a checkpoint and in a snapshot.

    python -m tests.benchmarks.window [SHAPE ...]

Each shape runs in a fresh process. Memory is the growth of the peak resident size since the
`reset()`. Time is the least CPU time of a few tries, and is also given against that of the loop.
"""

import gc
import resource
import sys
import time
import timeit

import benchlib
from tests.support import python

COMMANDS, ACCOUNTS, TRIES = 100_000, 10_000, 5


def launches(launch, queue):
    for _ in range(COMMANDS // 1000):
        for _ in range(1000):
            launch()
        queue.finish()


def waits(launch, queue):
    for _ in range(COMMANDS):
        launch()
        queue.finish()


def flushes(launch, queue):
    for _ in range(COMMANDS):
        launch()
        queue.finish()
        benchlib.flush()


def accounts(launch, queue):
    for number in range(ACCOUNTS):
        with benchlib.bill_to(f"account {number}"):
            launch()
            queue.finish()


SHAPES = {"launches": launches, "waits": waits, "flushes": flushes, "accounts": accounts}


def peak_mb():
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


def cpu_s(work, tries=TRIES):
    return min(timeit.repeat(work, "gc.enable()", time.process_time, tries, 1, {"gc": gc}))


def measure(shape):
    import pyopencl as cl

    from benchlib.recording.freeze import checkpoint
    from examples.device import create_context

    context = create_context()
    queue, buffer = cl.CommandQueue(context), cl.Buffer(context, cl.mem_flags.READ_WRITE, 4)
    tiny = cl.Program(context, "kernel void tiny(global int *a) { a[0] = 1; }").build().tiny
    tiny(queue, (1,), None, buffer).wait()
    benchlib.reset()
    before_mb, stacks = peak_mb(), benchlib.get_benchmark()._stacks

    def loop():
        SHAPES[shape](lambda: tiny(queue, (1,), None, buffer), queue)
        benchlib.flush()

    loop_s = cpu_s(loop, tries=1)
    print(f"{shape}\n  {'recording':12}{peak_mb() - before_mb:4.0f} MB {loop_s:6.2f} s")
    for name, work in {
        "checkpoint": lambda: checkpoint(stacks),
        "snapshot": benchlib.snapshot,
    }.items():
        seconds = cpu_s(work)
        grown_mb = peak_mb() - before_mb
        print(f"  {name:12}{grown_mb:4.0f} MB {seconds:6.2f} s, {seconds / loop_s:.3f} of the loop")


if __name__ == "__main__":
    for shape in sys.argv[1:] or SHAPES:
        print(python("-c", f"from {__spec__.name} import *; measure({shape!r})").stdout, end="")
