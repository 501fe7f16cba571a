"""Each program runs in a process of its own, so that a hang or a crash is one failed test."""

import os
import subprocess
import sys

import pytest

from tests.support import HUNG_S, needs_fork, needs_full_device, needs_unix, python

PRELUDE = """
import gc, os, random, signal, sys, threading, time
import benchlib
from benchlib import bill_to, billed, current_account

def balanced():
    snap = benchlib.snapshot()
    assert current_account() == "", current_account()
    assert snap.billed_ns == snap.elapsed_ns
    assert all(account.self_ns >= 0 for account in snap.accounts)
    return snap
"""
OPENCL = """
import numpy as np, pyopencl as cl
context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context, properties=cl.command_queue_properties.PROFILING_ENABLE)
kernel = cl.Program(context, "kernel void bump(global int *a) { a[0]++; }").build().bump
host = np.zeros(1, np.int32)
buffer = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=host)
kernel(queue, (1,), None, cl.Buffer(context, cl.mem_flags.READ_WRITE, 4)).wait()
benchlib.reset()
"""
INTERRUPTS = """
def interrupt(work, times, longest, error=KeyboardInterrupt):
    def handler(*_):
        raise error
    signal.signal(signal.SIGALRM, handler)
    rng = random.Random(0)
    for _ in range(times):
        try:
            signal.setitimer(signal.ITIMER_REAL, rng.uniform(1e-6, longest))
            while True:
                work()
        except error:
            pass
        assert current_account() == "", current_account()
"""
needs_timer = needs_unix("timer that sends a signal")


def run(program, *parts):
    assert python("-c", "".join((PRELUDE, *parts, program))).stdout == ""


@needs_timer
def test_ctrl_c_at_random_moments():
    run(
        """
@billed("function")
def function():
    with bill_to("./inner"):
        pass

def work():
    with bill_to("outer"):
        function()

work()
interrupt(work, 3000, 1e-4)
assert balanced()["outer"].errors > 100
""",
        INTERRUPTS,
    )


@pytest.mark.parametrize("error", ["KeyboardInterrupt", "TimeoutError"])
@needs_timer
def test_a_signals_exception_among_commands_always_reaches_the_program(context, error):
    run(
        f"""
def work():
    with bill_to("outer"):
        for _ in range(3):
            kernel(queue, (1,), None, buffer)
        cl.enqueue_copy(queue, host, buffer)

work()
interrupt(work, 1000, 3e-4, {error})
cl.enqueue_copy(queue, host, buffer)
snap = balanced()
launches = sum(op.count for op in snap["outer"].operations if op.name == "bump")
assert launches <= host[0] <= launches + snap.coverage.interrupted
assert snap.coverage.missing == snap.coverage.interrupted <= 1000
""",
        INTERRUPTS,
        OPENCL,
    )


@needs_timer
def test_blocks_in_signal_handlers_and_finalizers():
    run("""
class Garbage:
    def __init__(self):
        self.cycle = self
    @billed("finalizer")
    def __del__(self):
        pass

handled = []
def handler(*_):
    with bill_to("handler"):
        handled.append(1)
        if len(handled) % 500 == 0:
            benchlib.snapshot(timeline=False)
    signal.setitimer(signal.ITIMER_REAL, 5e-5)

benchlib.snapshot()
signal.signal(signal.SIGALRM, handler)
signal.setitimer(signal.ITIMER_REAL, 5e-5)
for _ in range(50_000):
    with bill_to("main"):
        Garbage()
signal.signal(signal.SIGALRM, signal.SIG_IGN)
gc.collect()
snap = balanced()
assert snap["main"].calls == snap["finalizer"].calls == 50_000
assert snap["handler"].calls == len(handled) > 0
""")


def test_deep_recursion():
    run("""
@billed("./down")
def down(n):
    return n and down(n - 1)

def nested(n):
    with bill_to("nested"):
        return n and nested(n - 1)

ping = billed("ping")(lambda: pong())
pong = billed("pong")(lambda: ping())
for endless in (lambda: down(-1), lambda: nested(-1), ping):
    try:
        endless()
    except RecursionError:
        pass
    balanced()
sys.setrecursionlimit(20_000)
benchlib.reset()
down(4000), nested(4000)
snap = balanced()
assert (list(snap), snap["down"].calls) == (["", "down", "nested"], 4001)
""")


@needs_fork
def test_fork_while_another_thread_is_folding(context):
    if "NVIDIA" in context.devices[0].platform.name:
        pytest.skip("on NVIDIA such a child stalls, with or without benchlib")
    run(
        """
import warnings
warnings.simplefilter("ignore", DeprecationWarning)
stop = threading.Event()
def work():
    while not stop.is_set():
        for _ in range(50):
            kernel(queue, (1,), None, buffer)
        queue.finish()
thread = threading.Thread(target=work, daemon=True)
thread.start()
parent = benchlib.snapshot().processes[0].id
for _ in range(15):
    with bill_to("forking"):
        pid = os.fork()
    if pid == 0:
        with bill_to("child"):
            pass
        snap = balanced()
        clean = list(snap) == ["", "child"] and not snap.coverage.total
        os._exit(0 if clean and snap.processes[0].id != parent else 1)
    assert (status := os.waitpid(pid, 0)[1]) == 0, status
stop.set()
thread.join()
cl.enqueue_copy(queue, host, buffer)
assert benchlib.snapshot().coverage.timed == host[0] + 1
""",
        OPENCL,
    )


def test_exit_with_work_in_flight(context):
    program = """
gate = cl.UserEvent(context)
with bill_to("stuck"):
    kernel(queue, (1,), None, buffer, wait_for=[gate])
benchlib.print(timeout=0.01)
gate.set_status(cl.command_execution_status.COMPLETE)
for _ in range(1000):
    kernel(queue, (1,), None, buffer)
"""
    result = python("-c", PRELUDE + OPENCL + program, env={"BENCHLIB": "print"})
    assert "1 command still pending" in result.stdout
    assert "1,001 commands, all timed" in result.stderr


@needs_full_device
def test_a_full_disk_is_one_line_and_the_table_is_printed_instead():
    result = python("-c", PRELUDE + "benchlib.reset()", env={"BENCHLIB_OUTPUT": "/dev/full"})
    assert "elapsed" in result.stderr
    assert result.stderr.count("was not saved to /dev/full: No space left on device\n") == 1


def test_a_closed_pipe_does_not_end_the_program(tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    program = "import benchlib; benchlib.print(); open('survived', 'w')"
    subprocess.run(
        [sys.executable, "-c", program],
        stdout=writer,
        stderr=writer,
        cwd=tmp_path,
        env={**os.environ, "BENCHLIB": "print"},
        timeout=HUNG_S,
    )
    os.close(writer)
    assert (tmp_path / "survived").exists()
