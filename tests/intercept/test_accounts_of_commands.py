"""A command goes to the account of the thread or task that enqueues it, at no risk to either."""

import _thread
import asyncio
import gc
import sys
import threading

import pyopencl as cl
import pytest

import benchlib
from benchlib import bill_to
from tests.accounts.test_faults import OPENCL, PRELUDE
from tests.support import HUNG_S, need, needs_layer, python


def counts():
    return {a.path: a.commands for a in benchlib.snapshot().accounts if a.commands}


def test_untimed_commands_count_and_markers_do_not(kernels, queue, plain_queue):
    with bill_to("solve/step"):
        kernels.bump(plain_queue), kernels.bump(plain_queue), kernels.bump(queue)
        cl.enqueue_marker(queue)
    with bill_to("solve"):
        kernels.bump(queue)
    snap = benchlib.snapshot()
    assert counts() == {"solve": 1, "solve/step": 3}
    assert [snap[path].commands_total for path in ("", "solve", "solve/step")] == [4, 4, 3]


@pytest.mark.parametrize("start", ["_thread", "callback"])
def test_threading_may_first_hear_of_a_thread_in_the_middle_of_a_block(kernels, queue, start):
    ended = _thread.allocate_lock()
    ended.acquire()

    def work(*_):
        with bill_to("work"):
            kernels.bump(queue)
            threading.current_thread()  # As `logging` does.
            kernels.bump(queue)
        with bill_to("later"):
            kernels.bump(queue)
        ended.release()

    if start == "_thread":
        _thread.start_new_thread(work, ())
    else:
        event = cl.enqueue_marker(queue)
        event.set_callback(cl.command_execution_status.COMPLETE, work)
        queue.flush()
    assert ended.acquire(timeout=HUNG_S)
    assert counts() == {"work": 2, "later": 1}


@needs_layer
def test_threads_that_never_bill_keep_their_names_after_they_have_ended(kernels, queue):
    benchlib.reset()
    for name in ("first", "second"):  # The second is likely to get the ident of the first.
        thread = threading.Thread(target=lambda: (queue.finish(), kernels.bump(queue)), name=name)
        thread.start(), thread.join()
    thread = threading.Thread(target=queue.finish, name="third")
    thread.start(), thread.join()
    timeline = benchlib.snapshot().timeline
    assert [command.track.name for command in timeline.commands] == ["first", "second"]
    assert [wait.track.name for wait in timeline.waits][:3] == ["first", "second", "third"]


@pytest.mark.peer
@pytest.mark.device
def test_under_gevent_a_thread_is_a_greenlet_with_its_own_account():
    need("gevent")
    program = """
def work(name):
    with bill_to(name):
        for _ in range(3):
            kernel(queue, (1,), None, buffer)
            time.sleep(0.001)
with bill_to("main"):
    threads = [threading.Thread(target=work, args=[name]) for name in "ab"]
    for thread in threads:
        thread.start()
    kernel(queue, (1,), None, buffer)
    for thread in threads:
        thread.join()
print([benchlib.snapshot()[name].commands for name in ("a", "b", "main")])
"""
    patch = "from gevent import monkey; monkey.patch_all()"
    assert python("-c", patch + PRELUDE + OPENCL + program).stdout == "[3, 3, 1]\n"


@pytest.mark.parametrize("library", ["asyncio", pytest.param("trio", marks=pytest.mark.peer)])
def test_interleaved_tasks_keep_their_accounts_also_over_a_reset(kernels, queue, library):
    scheduler = need(library)

    async def launch(times):
        for _ in range(times):
            await scheduler.sleep(0)
            kernels.bump(queue).wait()

    async def work(name, times):
        with bill_to(name):
            benchlib.reset()
            await scheduler.sleep(0.01)
            await launch(times)

    async def in_no_block():
        await scheduler.sleep(0.01)
        await launch(4)

    async def main():
        if library == "asyncio":
            await asyncio.gather(work("a", 2), work("b", 3), in_no_block())
            return
        async with scheduler.open_nursery() as nursery:
            for job in (work, "a", 2), (work, "b", 3), (in_no_block,):
                nursery.start_soon(*job)

    with bill_to("loop"):
        asyncio.run(main()) if library == "asyncio" else scheduler.run(main)
    assert counts() == {"a": 2, "b": 3, "loop": 4}


@needs_layer
@pytest.mark.parametrize("observed", [False, True])
def test_no_python_code_runs_inside_a_call_that_keeps_the_gil(context, live, observed):
    """pyopencl's memory pool crashes if another thread gets a turn there."""
    called = []

    async def allocate():
        with bill_to("pool"):
            gc.disable()
            sys.setprofile(lambda frame, event, _: event == "call" and called.append(frame.f_code))
            for _ in range(3000):
                cl._cl.Buffer(context, cl.mem_flags.READ_WRITE, 4).release()
            sys.setprofile(None)
            gc.enable()

    with benchlib.observe(print) if observed else benchlib.capture():
        thread = threading.Thread(target=lambda: asyncio.run(allocate()))
        thread.start(), thread.join()
    assert called == []
    assert {call.account for call in benchlib.snapshot().timeline.objects if call.made} == {"pool"}


def test_waiting_is_kept_while_another_tasks_block_has_stopped_the_clock(kernels, queue):
    async def main():
        idle = asyncio.create_task(benchlib.billed("idle")(asyncio.sleep)(60))
        await asyncio.sleep(0)
        kernels.slow(queue).wait()
        idle.cancel()

    with bill_to("solve"):
        asyncio.run(main())
    snap = benchlib.snapshot()
    (wait,) = snap.timeline.waits
    assert snap["solve"].self_ns >= snap["solve"].wait_ns == wait.end_ns - wait.start_ns
