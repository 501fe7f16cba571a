import asyncio
import gc
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import benchlib
from benchlib import bill_to, current_account, paused
from benchlib.accounts.stack import Stack
from tests.accounts.test_blocks import self_times


def in_thread(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


def test_a_thread_has_its_own_stack_and_adds_only_its_blocks(clock):
    def work():
        assert current_account() == ""
        clock.tick(100)
        with bill_to("worker"):
            clock.tick(5)

    with bill_to("main"):
        in_thread(work)
    snap = benchlib.snapshot()
    assert self_times() == {"main": 105, "worker": 5}
    assert (snap.billed_ns, snap.elapsed_ns) == (110, 105)


def test_a_pause_holds_for_one_thread(clock):
    with paused():
        in_thread(benchlib.billed("worker")(lambda: clock.tick(5)))
    assert self_times() == {"worker": 5}


def test_another_threads_open_block_outlasts_a_reset(clock):
    entered, release = threading.Event(), threading.Event()

    def work():
        with bill_to("worker"):
            entered.set()
            release.wait()

    thread = threading.Thread(target=work)
    thread.start()
    entered.wait()
    clock.tick(100)
    benchlib.reset()
    clock.tick(3)
    during = benchlib.snapshot()["worker"]
    release.set()
    thread.join()
    after = benchlib.snapshot()["worker"]
    assert (during.calls, during.self_ns) == (after.calls, after.self_ns) == (1, 3)


def test_a_generator_closed_on_another_thread_leaves_its_own_stack(clock):
    def holder():
        with bill_to("held"):
            yield

    generator = holder()
    next(generator)
    clock.tick(2)
    in_thread(generator.close)
    assert (current_account(), self_times()) == ("", {"held": 2})


def test_a_task_in_no_block_is_in_its_threads_account(clock):
    async def main():
        outside = current_account()
        with bill_to("./step"):
            inner = await asyncio.create_task(account())
            return outside, current_account(), inner

    async def account():
        return current_account()

    with bill_to("loop"):
        assert asyncio.run(main()) == ("loop", "loop/step", "loop")


def test_time_in_a_tasks_block_is_not_also_unbilled(clock):
    async def cell():
        clock.tick(1)
        with bill_to("solve"):
            clock.tick(20)
            assert self_times() == {"": 1, "solve": 20}
        with paused():
            clock.tick(300)
        clock.tick(4)

    asyncio.run(cell())
    assert self_times() == {"": 5, "solve": 20}


def test_the_block_round_a_loop_gets_the_time_in_which_no_task_is_in_one(clock):
    async def work(name, turns):
        with bill_to(name):
            for _ in range(turns):
                await asyncio.sleep(0)
                clock.tick(10)

    async def main():
        await asyncio.gather(work("./a", 1), work("./b", 2))
        clock.tick(3)

    with bill_to("loop"):
        asyncio.run(main())
    assert self_times() == {"loop": 3, "loop/a": 10, "loop/b": 30}
    assert benchlib.snapshot()["loop"].open_ns == 33


def test_a_task_that_dies_with_its_block_open_lets_the_clock_go_on(clock):
    block = bill_to("left open")

    async def work():
        block.__enter__()

    asyncio.run(work())
    gc.collect()
    clock.tick(5)
    assert self_times()[""] == 5
    block.__exit__(None, None, None)


def test_tasks_can_share_one_block_object(clock):
    shared = bill_to("shared")

    async def work(turns):
        with shared:
            for _ in range(turns):
                await asyncio.sleep(0)
                assert current_account() == "shared"
        return current_account()

    async def main():
        return await asyncio.gather(work(1), work(3), work(2))

    assert asyncio.run(main()) == ["", "", ""]
    assert benchlib.snapshot()["shared"].spans.count == 3


def test_no_count_is_lost_between_threads(live):
    def work(_):
        for _ in range(5000):
            with bill_to("outer"), bill_to("inner"):
                pass

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as pool:
            results = pool.map(work, range(4))
            for _ in range(20):
                snap = benchlib.snapshot(timeline=False)
                assert snap[""].self_ns == snap.elapsed_ns
            list(results)
    finally:
        sys.setswitchinterval(interval)
    snap = benchlib.snapshot(timeline=False)
    assert snap["inner"].calls == snap["inner"].spans.count == 20_000
    assert snap["outer"].spans.total_ns == snap["outer"].self_ns + snap["inner"].self_ns


def test_threads_and_tasks_that_end_leave_their_totals_and_no_state(clock):
    def stacks():
        gc.collect()
        return sum(issubclass(type(thing), Stack) for thing in gc.get_objects())

    @benchlib.billed("task")
    async def work():
        await asyncio.sleep(0)

    async def main():
        tasks = [asyncio.create_task(work()) for _ in range(100)]
        await asyncio.wait(tasks)
        return tasks

    before = stacks()
    for _ in range(100):
        in_thread(benchlib.billed("thread")(lambda: None))
    finished = asyncio.run(main())
    snap = benchlib.snapshot()
    assert (snap["thread"].calls, snap["task"].calls, len(finished)) == (100, 100, 100)
    assert stacks() <= before + 1
