"""Schedulers, other decorators, pickling and patched clocks. The two cores must agree on all."""

import asyncio
import contextlib
import copy
import functools
import inspect
import pickle
import sys
import weakref

import pytest

import benchlib
from benchlib import bill_to, billed, current_account
from tests.support import need, python

REQUESTS = """
import benchlib
def request(name, steps):
    with benchlib.bill_to(name):
        for _ in range(steps):
            gevent.sleep(0)
            benchlib.add_work(flops=1)
gevent.joinall([gevent.spawn(request, "a", 10), gevent.spawn(request, "b", 20)])
snap = benchlib.snapshot()
print(snap["a"].flops, snap["b"].flops, snap[""].self_ns + snap["b"].self_ns <= snap.elapsed_ns)
"""
PATCH = "from gevent import monkey; monkey.patch_all()\n"


@pytest.mark.parametrize("start", ["", PATCH, "import benchlib; benchlib.reset()\n" + PATCH])
@pytest.mark.peer
def test_each_greenlet_has_its_own_stack(start):
    need("gevent")
    assert python("-c", f"{start}import gevent{REQUESTS}").stdout == "10 20 True\n"


@pytest.mark.peer
def test_a_greenlet_in_no_block_is_in_the_account_of_the_task_that_runs_it(clock):
    greenlet = need("greenlet").greenlet

    async def query():
        with bill_to("query"):
            return greenlet(current_account).switch()

    assert asyncio.run(query()) == "query"


@pytest.mark.peer
def test_each_trio_task_has_its_own_stack(clock):
    trio = need("trio")

    async def request(name, steps):
        with bill_to(name):
            for _ in range(steps):
                await trio.sleep(0)
                benchlib.add_work(flops=1)

    async def main():
        async with trio.open_nursery() as nursery:
            nursery.start_soon(request, "a", 10)
            nursery.start_soon(request, "b", 20)

    trio.run(main)
    assert [benchlib.snapshot()[name].flops for name in "ab"] == [10, 20]


def wrapping(function):
    return functools.wraps(function)(lambda *args: function(*args))


def bare(function):
    return lambda *args: function(*args)


@pytest.mark.parametrize("decorator", [wrapping, bare])
def test_the_work_behind_a_plain_wrapper_is_billed_as_one_call(clock, decorator):
    @billed("generator")
    @decorator
    def generator():
        for _ in range(2):
            clock.tick(5)
            yield

    @billed("coroutine")
    @decorator
    async def coroutine():
        clock.tick(7)
        return "done"

    for _ in generator():
        clock.tick(100)
    assert asyncio.run(coroutine()) == "done"
    snap = benchlib.snapshot()
    figures = [
        (a.calls, a.self_ns, a.spans.total_ns) for a in (snap["generator"], snap["coroutine"])
    ]
    assert figures == [(1, 10, 10), (1, 7, 7)]


def test_a_context_manager_is_billed_for_entering_and_leaving(clock):
    @billed("file")
    @contextlib.contextmanager
    def opened():
        clock.tick(1)
        try:
            yield "handle"
        except KeyError:
            clock.tick(2)

    @billed("connection")
    @contextlib.asynccontextmanager
    async def connected():
        clock.tick(4)
        yield

    async def use():
        async with connected():
            clock.tick(100)

    with opened() as handle:
        clock.tick(100)
        raise KeyError(handle)
    asyncio.run(use())
    snap = benchlib.snapshot()
    assert [(snap[a].calls, snap[a].self_ns) for a in ("file", "connection")] == [(1, 3), (1, 4)]


def test_only_a_function_takes_a_self(clock):
    class Double:
        def __call__(self, x):
            return 2 * x

    class Solver:
        double = billed("a")(Double())
        triple = billed("a")(functools.partial(lambda n, x: n * x, 3))
        size = billed("a")(len)
        own = billed("a")(lambda self: self)

    solver = Solver()
    assert (solver.double(1), solver.triple(1), solver.size([]), solver.own()) == (2, 3, 0, solver)
    assert benchlib.snapshot()["a"].calls == 4


def test_a_kept_block_can_be_copied_pickled_and_weakly_referenced(clock):
    kept = bill_to("solve")
    with kept:
        copies = [copy.copy(kept), copy.deepcopy(kept), pickle.loads(pickle.dumps(kept))]
    for block in copies:
        with block:
            assert current_account() == "solve"
    assert (repr(kept), weakref.ref(kept)()) == ("bill_to('solve')", kept)


def test_a_block_that_dies_open_is_closed(clock):
    """As when Ctrl-C on Python 3.14 strikes right after `__enter__`."""
    bill_to("abandoned").__enter__()
    assert (current_account(), benchlib.snapshot()["abandoned"].errors) == ("", 1)


@billed("step")
def step(x, y=2):
    """Its words."""
    return current_account()


def test_a_billed_function_looks_like_a_function():
    assert pickle.loads(pickle.dumps(step)) is copy.deepcopy(step) is step
    assert (inspect.isfunction(step), str(inspect.signature(step))) == (True, "(x, y=2)")
    assert (step.__doc__, step.__module__, set(vars(step))) == (
        "Its words.",
        __name__,
        {"__wrapped__"},
    )
    assert weakref.ref(step)() is step


@pytest.mark.parametrize("cores", [("", ""), ("", "python"), ("python", "")])
@pytest.mark.parametrize("library", ["cloudpickle", "dill"])
@pytest.mark.peer
def test_a_billed_function_is_still_billed_when_sent_by_value(tmp_path, library, cores):
    need(library)
    sender = f"""
import benchlib, {library}
@benchlib.billed("remote")
def task(): return benchlib.current_account()
@benchlib.billed("lazy")
def items(): yield benchlib.current_account()
open("task", "wb").write({library}.dumps((task, items)))
"""
    python("-c", sender, cwd=tmp_path, env={"BENCHLIB_CORE": cores[0]})
    receiver = (
        f"import benchlib, {library} as p; f, g = p.load(open('task', 'rb')); print(f(), *g())"
    )
    done = python("-c", receiver, cwd=tmp_path, env={"BENCHLIB_CORE": cores[1]})
    assert done.stdout == "remote lazy\n"


@pytest.mark.parametrize("order", ["{patch}\nimport benchlib", "import benchlib\n{patch}"])
def test_replacing_the_time_modules_functions_changes_nothing(context, order):
    patch = """
for name in ("perf_counter", "perf_counter_ns", "monotonic", "time", "thread_time_ns", "sleep"):
    setattr(time, name, lambda *_: 0)"""
    program = f"""
import time, pyopencl as cl
sleep = time.sleep
{order.format(patch=patch)}
context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context, properties=2)
gate = cl.UserEvent(queue.context)
with benchlib.bill_to("nap"):
    sleep(0.02)
    cl.enqueue_fill_buffer(queue, cl.Buffer(queue.context, 1, 4), bytes(4), 0, 4, wait_for=[gate])
snap = benchlib.snapshot(timeout=0.05)
gate.set_status(0)
print(snap["nap"].self_ns >= 2e7, snap.coverage.pending, snap.processes[0].started > "2020")
"""
    assert python("-c", program).stdout == "True 1 True\n"


def test_without_the_gil_it_says_that_it_cannot_run(monkeypatch, warned, clock):
    monkeypatch.setattr(sys, "_is_gil_enabled", lambda: False, raising=False)
    monkeypatch.setattr(benchlib.recording.wiring, "attached", False)
    with warned("-X gil=1"), bill_to("a"):
        assert current_account() == ""


@pytest.mark.peer
def test_a_parked_greenlets_block_stops_only_the_unbilled_clock(clock):
    greenlet = need("greenlet")
    main = greenlet.getcurrent()
    with bill_to("main"):
        parked = greenlet.greenlet(billed("parked")(lambda: main.switch()))
        parked.switch()
        clock.tick(5)
    clock.tick(20)
    parked.switch()
    snap = benchlib.snapshot()
    assert [snap[path].self_ns for path in ("", "main", "parked")] == [0, 5, 25]


@pytest.mark.peer
@pytest.mark.parametrize("on", [True, False])
def test_any_number_of_greenlets_can_be_inside_one_billed_function(clock, on):
    greenlet = need("greenlet")
    main = greenlet.getcurrent()
    handle = billed("request")(lambda: main.switch() or "done")
    if not on:
        benchlib.disable()
    requests = [greenlet.greenlet(handle) for _ in range(10_000)]
    for request in requests:
        request.switch()
    assert {request.switch() for request in requests} == {"done"}
