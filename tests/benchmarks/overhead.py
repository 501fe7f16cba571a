"""What benchlib costs, beside its peers in the same run.

    python -m tests.benchmarks.overhead [PART ...]

The parts are blocks, laps, commands, workloads, fallbacks, loops, exit, process, calls and import.

Each contender lives in a process of its own, and they take turns, so that the machine's moods
hit all alike. A ratio is the median over the turns, and the quartiles stand beside it.
"""

import compileall
import contextlib
import importlib
import io
import os
import platform
import statistics
import subprocess
import sys
import tempfile
import threading
import time
import timeit
from pathlib import Path

WORKLOADS = (
    *("pyopencl_algos", "loopy_stencil", "silx_medfilt", "pyfai_integrate", "life"),
    *("clblast_dot", "cle_native", "vkfft_power"),
)
PYTHON_CORE, OFF = {"BENCHLIB_CORE": "python"}, {"BENCHLIB": "off"}
RUN = "-m", "benchlib", "run"

EMPTY = """
class Empty:
    def __enter__(self): pass
    def __exit__(self, kind, error, trace): pass
"""
# codetiming keeps every duration, so its list is emptied for each turn.
TIMER = "from codetiming import Timer; Timer.timers.clear()\n"
STATEMENTS = {
    "block": ("from benchlib import bill_to", "with bill_to('a'): pass"),
    "call": ("from benchlib import billed; f = billed('a')(lambda: None)", "f()"),
    "codetiming": (TIMER, "with Timer('a', logger=None): pass"),
    "codetiming call": (TIMER + "f = Timer('a', logger=None)(lambda: None)", "f()"),
    "nvtx": ("import nvtx", "with nvtx.annotate('a'): pass"),
    "viztracer": ("", "with tracer.log_event('a'): pass"),
    "empty": (EMPTY, "with Empty(): pass"),
}


def statement(name):
    setup, code = STATEMENTS[name]
    namespace = {}
    if name == "viztracer":
        from viztracer import VizTracer

        # Sparse, so that it pays for the event alone and not for tracing every call.
        namespace["tracer"] = VizTracer(verbose=0, log_sparse=True, tracer_entries=100_000)
    timer = timeit.Timer(code, f"import gc; gc.enable()\n{setup}", globals=namespace)
    timer.timeit(150_000)  # Fills the timeline.
    return lambda: timer.timeit(20_000) * 1e9 / 20_000


def start(mode):
    """Imports benchlib, before OpenCL starts unless the mode is "late", and returns a context."""
    from examples.device import create_context

    context = create_context() if mode == "late" else None
    import benchlib

    if mode not in ("unattached", "plain", "run"):
        benchlib.reset(**({"sample": True} if mode == "sample" else {}))
    return context or create_context()


def timed(work, count):
    """A turn ends when all its records are folded, so that none of the cost is hidden."""
    import benchlib

    def turn():
        began = time.perf_counter_ns()
        work()
        benchlib.flush()
        return (time.perf_counter_ns() - began) / count

    for _ in range(3):  # Fills the timeline.
        turn()
    return turn


def command(what, mode):
    context = start(mode)
    import pyopencl as cl

    program = cl.Program(context, "kernel void tiny(global int *a) { a[0] = 1; }").build()

    def rig():
        queue = cl.CommandQueue(context, properties=0 if mode == "plain" else 2)
        return queue, cl.Kernel(program, "tiny"), cl.Buffer(context, 1, 4), bytearray(4)

    def launches(queue, kernel, buffer, host):
        for _ in range(40):
            for _ in range(1000):
                kernel(queue, (1,), None, buffer)
            queue.finish()

    def reads(queue, kernel, buffer, host):
        for _ in range(10_000):
            cl.enqueue_copy(queue, host, buffer)

    def mixture(queue, kernel, buffer, host):
        for number in range(500):
            kernel(queue, (1,), None, buffer)
            if number % 10 == 0:
                cl.enqueue_copy(queue, host, buffer)
        queue.finish()

    rigs = [rig() for _ in range(48 if what == "threads" else 1)]

    def threads():
        started = [threading.Thread(target=mixture, args=each) for each in rigs]
        for step in (threading.Thread.start, threading.Thread.join):
            for thread in started:
                step(thread)

    if what == "threads":
        return timed(threads, 24_000)
    work, count = (launches, 40_000) if what == "launch" else (reads, 10_000)
    return timed(lambda: work(*rigs[0]), count)


def loop(what, mode):
    """Loops that the host bounds, since it does more for each launch than it needs to."""
    context = start(mode)
    import numpy as np
    import pyopencl as cl
    import pyopencl.array

    source = "kernel void axpb(global float *x, float a, float b) { x[0] = a * x[0] + b; }"
    queue, program = cl.CommandQueue(context, properties=2), cl.Program(context, source).build()
    kernel, x = cl.Kernel(program, "axpb"), cl.array.zeros(queue, 256, np.float32)
    count, step = {
        "lookups": (500, lambda: program.axpb(queue, (1,), None, x.data, *np.float32([1, 2]))),
        "scalars": (3000, lambda: kernel(queue, (1,), None, x.data, *np.float32([1, 2]))),
        "arrays": (1000, lambda: (x + x) * 2 - x),
    }[what]

    def work():
        for number in range(count):
            step()
            if number % 100 == 99:
                queue.finish()

    return timed(work, count)


ENDING = """
import time, pyopencl as cl
from examples.device import create_context
context = create_context()
queue, cells, host = cl.CommandQueue(context), cl.Buffer(context, 1, 4), bytearray(4)
tiny = cl.Program(context, "kernel void tiny(global int *a) { a[0] = 1; }").build().tiny
for _ in range(%s // 10):
    for _ in range(9):
        tiny(queue, (1,), None, cells)
    cl.enqueue_copy(queue, host, cells)
print(time.perf_counter_ns())
"""


def ending(commands, *arguments):
    """From a program's last line to the end of its process."""

    def turn():
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "program.py").write_text(ENDING % commands)
            path = os.pathsep.join([os.getcwd(), *sys.path])
            options = {"env": os.environ | {"PYTHONPATH": path}, "stderr": subprocess.DEVNULL}
            command = [sys.executable, *arguments, "program.py"]
            last_line_ns = int(subprocess.check_output(command, cwd=folder, **options))
            return time.perf_counter_ns() - last_line_ns

    return turn


UNTYPED = """
import numpy as np, pyopencl as cl
context = cl.create_some_context(interactive=False)
queue, x = cl.CommandQueue(context, properties=2), cl.Buffer(context, 1, 4)
source = "kernel void axpb(global float *x, float a, float b) { *x = a * *x + b; }"
axpb = cl.Program(context, source).build().axpb
for number in range(30_000):
    axpb(queue, (1,), None, x, np.float32(1), np.float32(2))
    if number % 100 == 99:
        queue.finish()
"""


def whole_process(*arguments):
    command = [sys.executable, *arguments, "-c", UNTYPED]
    return timed(lambda: subprocess.run(command, check=True, stderr=subprocess.DEVNULL), 1)


def workload(name, mode):
    context = start(mode)
    if name == "life":
        import pyopencl as cl

        sys.path.append("examples")
        life = importlib.import_module("life")
        on_gpu = context.devices[0].type & cl.device_type.GPU
        game = life.Life(context, life.random_board(8192 if on_gpu else 1024))
        work = lambda: game.play(24)  # noqa: E731
    else:
        work = importlib.import_module(f"tests.workloads.{name}").main

    def quietly():
        with contextlib.redirect_stdout(io.StringIO()):
            work()

    return timed(quietly, 1)


def time_steps(how):
    """The cost of reading a step's figures, where each of 20 accounts has launched a kernel."""
    context = start("on")
    import pyopencl as cl

    import benchlib

    queue = cl.CommandQueue(context)
    tiny = cl.Program(context, "kernel void tiny() {}").build().tiny
    read = {
        "lap": benchlib.lap,
        "snapshot": lambda: (benchlib.snapshot(timeline=False), benchlib.reset()),
    }[how]

    def step():
        for number in range(20):
            with benchlib.bill_to(f"phase {number // 5}/part {number}"):
                tiny(queue, (1,), None)
        queue.finish()
        began = time.perf_counter_ns()
        read()
        return time.perf_counter_ns() - began

    return lambda: statistics.median(step() for _ in range(500 if how == "lap" else 50))


def python_calls(profiler):
    def add_one(number):
        return number + 1

    def work():
        number = 0
        for _ in range(2_000_000):
            number = add_one(number)

    if profiler == "pyinstrument":
        from pyinstrument import Profiler

        Profiler().start()
    else:
        importlib.import_module("benchlib").reset(sample=True)
    return timed(work, 2_000_000)


def importing(module):
    clock = "time.perf_counter_ns()"
    program = f"import time; start = {clock}; import {module}; print({clock} - start)"
    return lambda: int(subprocess.check_output([sys.executable, "-c", program]))


def serve(kind, *arguments):
    turn = globals()[kind](*arguments)
    print(flush=True)
    for _ in sys.stdin:
        print(turn(), flush=True)


def race(contenders, count):
    """Each contender's ns in every turn. One is (environment, function, *arguments)."""
    with contextlib.ExitStack() as stack:
        processes = {}
        for name, (env, *job) in contenders.items():
            command = ["-m", __spec__.name, "--serve", *job]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            if job[-1] == "run":
                command, pipes["stderr"] = [*RUN, *command], subprocess.DEVNULL
            command = [sys.executable, "-W", "ignore", *command]
            process = stack.enter_context(subprocess.Popen(command, env=os.environ | env, **pipes))
            if process.stdout.readline():
                processes[name] = process
        times = {name: [] for name in processes}
        for turn in range(count):
            for name in list(processes)[:: 1 if turn % 2 else -1]:
                print(file=processes[name].stdin, flush=True)
                times[name].append(float(processes[name].stdout.readline()))
        return times


def report(times, ours, theirs):
    if ours not in times or theirs not in times:
        print(f"{ours} / {theirs}: not run")
        return
    ratios = [a / b for a, b in zip(times[ours], times[theirs], strict=True)]
    low, middle, high = statistics.quantiles(ratios)
    a, b = (f"{statistics.median(times[name]):,.0f}" for name in (ours, theirs))
    label = f"{ours} / {theirs}"
    print(f"{label:50}{middle:6.3f} ({low:.2f}–{high:.2f}) {a} / {b} ns", flush=True)


def blocks():
    contenders = {name: ({}, "statement", name) for name in STATEMENTS}
    contenders["Python block"] = (PYTHON_CORE, "statement", "block")
    contenders["Python call"] = (PYTHON_CORE, "statement", "call")
    contenders["block, off"] = (OFF, "statement", "block")
    contenders["Python block, off"] = (OFF | PYTHON_CORE, "statement", "block")
    times = race(contenders, 41)
    report(times, "block", "codetiming")
    report(times, "call", "codetiming call")
    for ours in ("block", "call"):
        report(times, ours, "nvtx")
        report(times, ours, "viztracer")
    report(times, "Python block", "codetiming")
    report(times, "Python call", "codetiming call")
    report(times, "block, off", "empty")
    report(times, "Python block, off", "empty")


def laps():
    times = race({how: ({}, "time_steps", how) for how in ("lap", "snapshot")}, turns(21))
    report(times, "lap", "snapshot")
    first, last = (statistics.median(part) for part in (times["lap"][:3], times["lap"][-3:]))
    print(f"{'the last laps / the first':50}{last / first:6.3f}")


def turns(default):
    return int(os.environ.get("TURNS", default))


def commands():
    for what in ("launch", "read", "threads"):
        contenders = {
            what: ({}, "command", what, "on"),
            "off": (OFF, "command", what, "on"),
            f"{what}, late import": ({}, "command", what, "late"),
        }
        times = race(contenders, turns(21))
        report(times, what, "off")
        report(times, f"{what}, late import", "off")


def fallbacks():
    for what in ("launch", "read", "threads"):
        contenders = {
            "off": (OFF, "command", what, "on"),
            f"{what}, wrappers": (PYTHON_CORE, "command", what, "on"),
            f"{what}, layer not attached": ({}, "command", what, "unattached"),
            "plain queue": (OFF, "command", what, "plain"),
        }
        times = race(contenders, turns(21))
        for name in contenders:
            if name.startswith(what):
                report(times, name, "off")
        report(times, "off", "plain queue")


def loops():
    for what in ("lookups", "scalars", "arrays"):
        contenders = {what: ({}, "loop", what, "run"), "off": (OFF, "loop", what, "on")}
        report(race(contenders, turns(21)), what, "off")


def exits():
    contenders = {
        "table of 20,000": ({}, "ending", "20000", *RUN, "--width=100"),
        "page of 100,000": ({}, "ending", "100000", *RUN, "-o", "page.html"),
        "bare exit": ({}, "ending", "20000"),
    }
    times = race(contenders, turns(5))
    for name in list(contenders)[:2]:
        report(times, name, "bare exit")


def process():
    contenders = {"30,000 launches": ({}, "whole_process", *RUN, "--width=100")}
    report(race(contenders | {"python": ({}, "whole_process")}, turns(11)), *contenders, "python")


def workloads():
    for name in WORKLOADS:
        contenders = {
            name: ({}, "workload", name, "on"),
            f"{name}, sampled": ({}, "workload", name, "sample"),
            "off": (OFF, "workload", name, "plain"),
        }
        times = race(contenders, turns(41))
        report(times, name, "off")
        report(times, f"{name}, sampled", "off")


def calls():
    contenders = {
        "Python calls, sampled": ({}, "python_calls", "benchlib"),
        "Python calls, pyinstrument": (OFF, "python_calls", "pyinstrument"),
        "off": (OFF, "python_calls", "benchlib"),
    }
    times = race(contenders, 41)
    for name in list(contenders)[:2]:
        report(times, name, "off")


def imports():
    package = importlib.import_module("benchlib").__path__[0]
    compileall.compile_dir(package, quiet=1)  # As pip has done for attrs.
    contenders = {f"import {name}": ({}, "importing", name) for name in ("benchlib", "attrs")}
    report(race(contenders, 21), *contenders)


def main(chosen):
    from benchlib.accounts.core import core
    from examples.device import create_context

    device = create_context().devices[0]
    print(f"Python {platform.python_version()}, {device.name}, {device.driver_version}", end="")
    print("" if core else ", WITHOUT the compiled core")
    parts = {"blocks": blocks, "laps": laps, "commands": commands, "workloads": workloads}
    parts |= {
        "fallbacks": fallbacks,
        "loops": loops,
        "exit": exits,
        "process": process,
        "calls": calls,
        "import": imports,
    }
    for name in chosen or parts:
        parts[name]()


if __name__ == "__main__":
    serve(*sys.argv[2:]) if sys.argv[1:2] == ["--serve"] else main(sys.argv[1:])
