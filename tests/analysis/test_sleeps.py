"""Who waits for whom among threads: on schedules with exact answers, and in real programs."""

import asyncio
import dataclasses
import math
import queue as queues
import random
import sys
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from typing import get_args

import attrs
import pytest

import benchlib
from benchlib.analysis import verdict, what_if
from benchlib.analysis.critical_path import bounds
from benchlib.model.join import Join, Until
from benchlib.runtime import threads
from tests.analysis.made_up import MAIN, Run, ns
from tests.support import MS, python

OTHER = 2


def sleep(run, start, end, until, other=None, thread=MAIN, sampled=False):
    run.items["joins"].append(Join(thread, ns(start), ns(end), other, until, sampled))


def kernel_on_another_thread(run, start, end):
    run.wait(start, end, after=[run.command("k", start, start, end, thread=OTHER)], thread=OTHER)


def path_ms(snap):
    found = verdict(snap)
    assert len(found.shares) == 5
    assert sum(found.shares.values()) == pytest.approx(1)
    times = {name: round(s * found.covered_ns / MS, 6) for name, s in bounds.parts(found).items()}
    return {name: ms for name, ms in times.items() if ms}


def without_kernels_ms(snap):
    return what_if(snap, {"k": math.inf}) / MS


def test_a_callback_passes_on_the_end_of_its_command():
    run = Run()
    run.command("k", 0, 0, 80)
    sleep(run, 1, 81, "woken")
    snap = run.snapshot(100)
    assert (path_ms(snap), without_kernels_ms(snap)) == ({"kernels": 80, "host": 20}, 20)


def test_a_thread_that_was_idle_starts_from_the_one_that_handed_over():
    run = Run()
    kernel_on_another_thread(run, 0, 1)
    sleep(run, 1, 60, "woken", thread=OTHER)
    run.wait(2, 59, after=[run.command("k", 2, 2, 59)])
    sleep(run, 59, 90, "woken", other=OTHER)
    kernel_on_another_thread(run, 60, 90)
    snap = run.snapshot(100)
    assert (path_ms(snap), without_kernels_ms(snap)) == ({"kernels": 87, "host": 13}, 13)


def test_a_wait_for_host_work_belongs_to_the_thread_that_did_it():
    run = Run()
    run.command("k", 0, 0, 89)  # It ends just then by chance.
    run.block("map", 10, 90)
    run.block("load", 10, 90, thread=OTHER)
    sleep(run, 10, 90, "woken", other=OTHER)
    run.block("rest", 90, 200)
    snap = run.snapshot(200)
    assert path_ms(snap) == {"host": 200}
    assert [what_if(snap, accounts={name: 2}) / MS for name in ("map", "load")] == [200, 160]


@pytest.mark.parametrize("sampled", [False, True])
def test_a_loop_that_polls_waits_for_what_ended_last(sampled):
    run = Run()
    kernel_on_another_thread(run, 0, 95)
    for start in range(1, 100, 20):
        sleep(run, start, start + 19, "unknown", sampled=sampled)
    snap = run.snapshot(110)
    assert (path_ms(snap), without_kernels_ms(snap)) == ({"kernels": 95, "host": 15}, 15)


def test_a_poll_s_last_sample_may_come_before_what_it_waited_for():
    run = Run()
    kernel_on_another_thread(run, 0, 990)
    sleep(run, 1, 985, "unknown", sampled=True)
    assert path_ms(run.snapshot(1100)) == {"kernels": 990, "host": 110}


@pytest.mark.parametrize("seed", range(20))
def test_any_sleeps_replay_to_the_run_itself(seed):
    rng, run = random.Random(seed), Run()
    for thread in (MAIN, 2, 3):
        for start in range(thread, 480, 20):
            end, until = start + rng.randint(0, 19), rng.choice([*get_args(Until), None, None])
            if until:
                sleep(run, start, end, until, rng.choice([None, 1, 2, 3]), thread)
            else:
                command = run.command("k", start, start, end, queue=2, thread=thread)
                run.wait(start, end, after=[command], thread=thread)
        for start in range(0, 450, 50):
            sleep(run, start, start + rng.randint(1, 50), "unknown", None, thread, sampled=True)
    snap = run.snapshot(500)
    assert without_kernels_ms(snap) <= what_if(snap) / MS == 500
    assert sum(path_ms(snap).values()) == pytest.approx(500)


def test_a_sleep_beside_a_device_that_stays_busy_is_said_to_have_no_known_cause():
    run = Run()
    kernel_on_another_thread(run, 0, 89)
    kernel_on_another_thread(run, 89, 150)
    sleep(run, 10, 90, "unknown")
    snap = run.snapshot(100)
    assert (path_ms(snap), without_kernels_ms(snap)) == ({"asleep": 80, "host": 20}, 100)
    assert "Bound by sleep of unknown cause while a device" in str(snap)


def test_a_sleep_is_host_work_once_all_else_has_stopped():
    run = Run()
    run.command("k", 0, 0, 30)
    sleep(run, 10, 90, "unknown", sampled=True)
    assert path_ms(run.snapshot(100)) == {"host": 80, "asleep": 20}


def test_without_samples_a_main_thread_that_may_have_slept_is_doubted():
    run = Run()
    assert "may only have" not in str(run.snapshot(100))
    kernel_on_another_thread(run, 0, 95)
    assert "may only have slept" in " ".join(str(run.snapshot(100)).split())


def test_samples_yield_to_the_waits_that_were_timed():
    run = Run()
    run.command("k", 0, 0, 50)
    run.wait(1, 50, queue=0)
    sleep(run, 50, 90, "process")
    run.command("late", 0, 60, 150, queue=1)
    sleep(run, 0, 98, "unknown", sampled=True)
    assert path_ms(run.snapshot(100)) == {"kernels": 50, "processes": 40, "host": 10}


def test_a_join_that_began_before_the_kept_timeline_still_counts():
    run = Run()
    kernel_on_another_thread(run, 900, 990)
    run.join(5, 990, OTHER)
    assert path_ms(run.snapshot(1000, dropped_commands=9)) == {"kernels": 90, "host": 10}


def test_a_new_thread_with_an_ended_one_s_ident_starts_afresh():
    run = Run()
    kernel_on_another_thread(run, 0, 10)
    run.join(1, 10, OTHER)
    run.command("k", 10, 10, 80)
    run.wait(11, 80, queue=0)
    kernel_on_another_thread(run, 81, 90)
    run.join(82, 90, OTHER)
    assert path_ms(run.snapshot(100)) == {"kernels": 89, "host": 11}


def test_time_in_mpi_is_no_host_work():
    run = Run()
    run.command("k", 0, 0, 10)
    run.wait(1, 10, queue=0)
    snap = run.snapshot(100)
    snap = attrs.evolve(snap, accounts=(attrs.evolve(snap[""], mpi_ns=70 * MS),))
    assert path_ms(snap) == {"ranks": 70, "host": 20, "kernels": 10}


# ---- What is recorded. The wakers sleep long enough for a wait to be worth noting.


def joins_of(program):
    benchlib.reset()
    program()
    return [j for j in benchlib.snapshot().timeline.joins if j.thread == threading.get_ident()]


def test_a_hand_over_names_the_thread_that_made_it():
    results = queues.Queue()

    def produce():
        while not results.not_empty._waiters:
            time.sleep(0.001)
        time.sleep(0.005)
        results.put(1)

    producer = threading.Thread(target=produce)
    joins = joins_of(lambda: (producer.start(), results.get(), producer.join()))
    found = [(join.until, join.other) for join in joins[-2:]]
    assert found == [("woken", producer.ident), ("thread", producer.ident)]


def test_a_timeout_has_no_known_cause():
    assert [j.until for j in joins_of(lambda: threading.Event().wait(0.005))] == ["unknown"]


def test_an_event_loop_sleeps_while_a_thread_works_for_it():
    joins = joins_of(lambda: asyncio.run(asyncio.to_thread(time.sleep, 0.2)))
    assert ("woken", None) in [(join.until, join.other) for join in joins]


def test_a_pool_s_thread_is_idle_between_its_tasks():
    benchlib.reset()
    with ThreadPoolExecutor(1) as pool:
        worker = pool.submit(threading.get_ident).result()
        time.sleep(0.2)
        pool.submit(int).result()
    idle = [j.end_ns - j.start_ns for j in benchlib.snapshot().timeline.joins if j.thread == worker]
    assert max(idle) > 10 * MS


@pytest.mark.skipif(sys.version_info < (3, 11), reason="a bare raise keeps the first traceback")
def test_an_error_in_a_wait_shows_no_frame_of_benchlib():
    benchlib.reset()
    with pytest.raises(RuntimeError, match="un-acquired") as caught:
        threading.Condition().wait()
    assert "joins.py" not in "".join(traceback.format_tb(caught.tb))


def test_a_frozen_exception_passes_through_a_wait():
    @dataclasses.dataclass(frozen=True)
    class Late(Exception):
        pass

    class Interrupted(threading.Condition):
        def _is_owned(self):
            raise Late

    benchlib.reset()
    with pytest.raises(Late):
        Interrupted(threading.Lock()).wait()


def test_a_thread_whose_name_is_a_method_starts():
    program = """
import threading, benchlib
class Worker(threading.Thread):
    def name(self): pass
    def run(self): print("ran")
benchlib.reset()
Worker().start()
"""
    assert python("-c", program, timeout=60).stdout == "ran\n"


@pytest.mark.parametrize(("pool", "waited_for_processes"), [("Pool", True), ("ThreadPool", False)])
def test_only_a_pool_of_processes_makes_its_parent_idle(pool, waited_for_processes):
    program = f"""
import time, benchlib
from multiprocessing.pool import {pool} as Pool
benchlib.reset()
pool = Pool(1)
pool.apply(time.sleep, [0.05])
before_ns = benchlib.snapshot().processes[0].idle_ns
pool.apply_async(time.sleep, [0.3]), pool.close(), pool.join()
print(before_ns > 0, benchlib.snapshot().processes[0].idle_ns > before_ns)
"""
    assert python("-c", program).stdout.split() == [str(waited_for_processes)] * 2


def test_a_thread_s_target_is_not_asked_for_its_truth():
    done = threading.Event()

    class Work:
        def __bool__(self):
            raise ValueError("ambiguous, as for an array")

        def __call__(self):
            while not done._cond._waiters:
                time.sleep(0.001)
            done.set()

    benchlib.reset()
    threading.Thread(target=Work()).start()
    assert done.wait(30)


def test_a_thread_is_followed_only_once_it_bills_and_under_the_name_that_it_has_then():
    def work():
        followed.extend(each for each in threads.known() if each.native_id == thread.native_id)
        threading.current_thread().name = "loader"
        with benchlib.bill_to("load"):
            pass

    benchlib.reset()
    followed, thread = [], threading.Thread(target=work)
    thread.start(), thread.join()
    assert [block.track.name for block in benchlib.snapshot().timeline.blocks] == ["loader"]
    assert followed == []


@pytest.mark.skipif(sys.version_info < (3, 11), reason="importing attrs needs the real one there")
def test_a_program_may_have_a_module_called_selectors(tmp_path):
    (tmp_path / "selectors.py").write_text("print('mine')")
    program = "import benchlib\nwith benchlib.bill_to('load'): import selectors"
    assert python("-c", program, cwd=tmp_path).stdout == "mine\n"
