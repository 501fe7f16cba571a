"""A block entered wherever CPython may run a signal's handler, without waiting for a signal."""

import asyncio
import dis
import functools
import gc
import itertools
import random
import sys
from contextlib import contextmanager, suppress
from types import ModuleType, SimpleNamespace

import pyopencl as cl
import pytest

import benchlib
from benchlib import bill_to, billed
from benchlib.runtime import imports


@functools.cache
def instructions(code):
    return {instruction.offset: instruction for instruction in dis.get_instructions(code)}


def handlers_run(previous, offset):
    """After a call, and after a jump that is taken: on 3.10, a conditional one forwards too."""
    if "JUMP" in previous.opname:
        return previous.opname != "JUMP_FORWARD" and previous.argval == offset
    return previous.opname.startswith("CALL")


@contextmanager
def interrupted_by(handler):
    def trace_call(frame, event, _):
        previous = None

        def trace_opcode(frame, event, _):
            nonlocal previous
            if event == "opcode":
                if previous is None or handlers_run(previous, frame.f_lasti):
                    handler()
                previous = instructions(frame.f_code)[frame.f_lasti]
            return trace_opcode

        frame.f_trace, frame.f_trace_opcodes = trace_opcode, True
        return trace_opcode

    outer = sys.gettrace()
    sys._getframe().f_trace_opcodes = True  # Or 3.12 reports none.
    gc.disable()  # Or other tests' finalizers would be interrupted too.
    sys.settrace(trace_call)
    try:
        yield
    finally:
        sys.settrace(outer)
        gc.enable()


@billed("function")
def function():
    with bill_to("./inner"):
        pass


@billed("generator")
def generator():
    with bill_to("held"):
        yield
        yield


def nest():
    with bill_to("outer"):
        function()
        list(generator())


def counting_benchmark():
    """Its clock moves at every reading, so that any stretch billed twice shows."""
    return benchlib.use_benchmark(benchlib.Benchmark(clock=itertools.count().__next__))


def sometimes(seed, share, work):
    rng = random.Random(seed)
    return lambda: rng.random() < share and work()


@pytest.mark.parametrize("seed", range(10))
def test_the_accounts_balance_wherever_a_handler_enters_a_block(seed):
    handled = []

    def handler():
        with bill_to("outer"):
            handled.append(1)

    with counting_benchmark():
        with interrupted_by(sometimes(seed, 0.5, handler)):
            for _ in range(5):
                nest()
        snap = benchlib.snapshot()
    assert snap.billed_ns == snap.elapsed_ns
    assert snap["outer"].calls == snap["outer"].spans.count == 5 + len(handled) > 5
    for path in ("function", "function/inner", "generator", "held"):
        assert snap[path].calls == snap[path].spans.count == 5


@pytest.mark.parametrize("seed", range(10))
def test_the_accounts_balance_wherever_a_handler_meets_a_reset(seed):
    with counting_benchmark():
        with interrupted_by(sometimes(seed, 0.02, function)), bill_to("open"):
            benchlib.reset()
            nest()
        snap = benchlib.snapshot()
    assert (snap.billed_ns, snap["open"].calls) == (snap.elapsed_ns, 1)


def each_point(handler):
    """Interruptions that call `handler` once, each at a later place, until none is left."""

    def at(point, points):
        return lambda: next(points) == point and handler()

    for point in itertools.count():
        points = itertools.count()
        yield interrupted_by(at(point, points))
        if next(points) <= point:
            return


def ctrl_c():
    raise KeyboardInterrupt


@billed("failing")
def failing():
    with bill_to("./inner"):
        raise ValueError


def fail():
    with suppress(ValueError):
        failing()


@pytest.mark.parametrize("work", [nest, fail])
def test_the_accounts_balance_wherever_ctrl_c_strikes(work):
    def strikes():
        """A tracer can raise where Python then never ends the handling of an exception. In a
        generator, that exception does not become the context of all later ones."""
        for interruption in each_point(ctrl_c):
            with suppress(KeyboardInterrupt, ValueError), interruption:
                work()
            yield

    with counting_benchmark():
        work()
        for point, _ in enumerate(strikes()):
            assert benchlib.current_account() == "", point
        snap = benchlib.snapshot()
    assert point > (20 if work is nest else 3)
    assert snap.billed_ns == snap.elapsed_ns


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")  # In weak callbacks.
def test_the_accounts_balance_wherever_ctrl_c_strikes_in_a_task():
    async def strike(interruption):
        with suppress(KeyboardInterrupt), interruption, bill_to("struck"):
            pass
        function()
        benchlib.reset()  # The block that was struck may have overlapped the root for a moment.
        function()
        return benchlib.snapshot()

    with counting_benchmark():
        for point, interruption in enumerate(each_point(ctrl_c)):
            snap = asyncio.run(strike(interruption))
            assert snap.billed_ns == snap.elapsed_ns > snap["function"].total_ns, point
    assert point > 20


@pytest.mark.parametrize("seed", range(10))
def test_each_command_counts_once_wherever_a_handler_enqueues_another(queue, nothing, seed):
    events = []

    def work():
        events.append(cl.enqueue_nd_range_kernel(queue, nothing, (1,), None))
        events[-1].wait()

    with interrupted_by(sometimes(seed, 0.1, work)):
        for _ in range(10):
            work()
    snap = benchlib.snapshot()
    assert snap.coverage.timed == snap.coverage.total == len(events) > 10
    assert snap[""].device_ns == sum(e.profile.end - e.profile.start for e in events)


def test_a_wait_ends_wherever_a_handler_puts_another_queue_to_work(context, queue, nothing):
    events = []

    def launch():
        fresh = cl.CommandQueue(context, properties=queue.properties)
        events.append(nothing(fresh, (1,), None))

    launch()
    for interruption in each_point(launch):
        with interruption:
            events[0].wait()
    cl.wait_for_events(events)
    assert benchlib.snapshot().coverage.timed == len(events) > 2


def test_a_name_is_replaced_wherever_a_handler_adds_a_global(monkeypatch):
    modules, old, new = {}, object(), object()
    monkeypatch.setattr(imports, "sys", SimpleNamespace(modules=modules))
    for interruption in each_point(lambda: setattr(modules["growing"], "another", None)):
        module = modules["growing"] = ModuleType("growing")
        module.name = old
        with interruption:
            imports.replace_everywhere([(old, new)])
        assert module.name is new
