"""The CPU time of the terminal's report of large runs: python -m tests.benchmarks.reporting

Each run is recorded on the device. Its snapshot and its report are timed apart, and the report is
also given as a multiple of a fixed loop, since a shared machine's speed wanders.
"""

import argparse
import gc
import io
import statistics
import time

import attrs
import numpy as np
import pyopencl as cl

import benchlib
from benchlib.render.table import show

COMMANDS, ACCOUNTS = 100_000, 10_000
SOURCE = "kernel void add(global float *a) { a[get_global_id(0)] += 1; }"


class Device:
    def __init__(self):
        self.context = cl.create_some_context(interactive=False)
        self.queue = cl.CommandQueue(self.context)
        self.host = np.zeros(16, np.float32)
        self.buffer = cl.Buffer(self.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=self.host)
        self.kernel = cl.Program(self.context, SOURCE).build().add

    def launch(self):
        self.kernel(self.queue, self.host.shape, None, self.buffer)

    def read(self):
        cl.enqueue_copy(self.queue, self.host, self.buffer)


def launches(device):
    """100,000 launches, and a wait after each 1,000"""
    for _ in range(COMMANDS // 1000):
        for _ in range(1000):
            device.launch()
        device.queue.finish()


def steps(device):
    """100,000 commands, of which every second is a blocking read"""
    for _ in range(COMMANDS // 2):
        device.launch()
        device.read()


def accounts(device):
    """10,000 accounts, with a launch each"""
    for group in range(ACCOUNTS // 100):
        for member in range(99):
            with benchlib.bill_to(f"group {group}/member {member}"):
                device.launch()
        device.queue.finish()


CASES = {case.__name__: case for case in (launches, steps, accounts)}


def cpu_seconds(function, *arguments):
    gc.collect()
    began = time.process_time()
    function(*arguments)
    return time.process_time() - began


def fixed_loop():
    return sum(len(str(number)) for number in range(1_000_000))


def report(snapshot):
    """With a copy of the timeline, so that no analysis is remembered from the last turn."""
    show(attrs.evolve(snapshot, timeline=attrs.evolve(snapshot.timeline)), io.StringIO())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--turns", type=int, default=5)
    options, device = parser.parse_args(), Device()
    for name in options.cases or CASES:
        benchlib.reset(sample=True)
        CASES[name](device)
        freezing = cpu_seconds(benchlib.snapshot)
        snapshot = benchlib.snapshot()
        benchlib.reset(sample=False)
        turns = [
            (cpu_seconds(report, snapshot), cpu_seconds(fixed_loop)) for _ in range(options.turns)
        ]
        print(
            f"{CASES[name].__doc__}: the snapshot takes {freezing:.2f} s, and its report "
            f"{statistics.median(ours for ours, _ in turns):.2f} s, "
            f"or {statistics.median(ours / loop for ours, loop in turns):.1f} fixed loops"
        )


if __name__ == "__main__":
    main()
