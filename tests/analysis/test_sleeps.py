"""Who waits for whom among threads: on schedules with exact answers, and in real programs."""

import math
import os
import random
import threading
import time
from itertools import pairwise
from queue import Queue, SimpleQueue
from threading import get_ident
from typing import get_args

import attrs
import pytest

import benchlib
from benchlib import BenchlibWarning
from benchlib.analysis import verdict, what_if
from benchlib.analysis.critical_path import bounds
from benchlib.model.join import Join, Until
from benchlib.recording.sleep_log import SleepLog
from benchlib.runtime import compiled, threads
from tests.analysis.made_up import MAIN, Run, ns
from tests.support import MS, attempts, python

OTHER = 2
pytestmark = pytest.mark.filterwarnings("ignore:no gain is predicted")


def sleep(run, start, end, until, other=None, thread=MAIN, running=(), late=0):
    join = Join(thread, ns(start), ns(end), other, until, True, running, ns(late))
    run.items["joins"].append(join)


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


@pytest.mark.parametrize("until", ["timer", "unknown"])
def test_a_loop_that_polls_waits_for_what_ended_last(until):
    run = Run()
    kernel_on_another_thread(run, 0, 95)
    for start in range(1, 100, 20):
        sleep(run, start, start + 19, until)
    snap = run.snapshot(110)
    assert (path_ms(snap), without_kernels_ms(snap)) == ({"kernels": 95, "host": 15}, 15)


def test_a_poll_may_come_a_whole_round_after_what_it_waited_for():
    run = Run()
    kernel_on_another_thread(run, 0, 42)
    for start in (0, 20, 40):
        sleep(run, start, start + 20, "timer")
    assert path_ms(run.snapshot(70)) == {"kernels": 42, "host": 28}


def test_a_single_timer_is_no_poll():
    run = Run()
    run.command("k", 0, 0, 89)
    sleep(run, 10, 90, "timer")
    snap = run.snapshot(100)
    assert (path_ms(snap), without_kernels_ms(snap)) == ({"host": 100}, 100)


@pytest.mark.parametrize("kernel_ms", [30, 90])
def test_a_loader_sets_the_pace_though_a_sample_sees_it_wake_after_its_consumer(kernel_ms):
    run = Run()
    for start in range(0, 500, 100):
        sleep(run, start + (start > 0) * 2, start + 102, "timer", thread=OTHER, late=4)
        sleep(run, start + (start > 0) * kernel_ms, start + 102, "woken", other=OTHER, late=4)
        end = start + 100 + kernel_ms
        run.wait(start + 100, end, after=[run.command("k", start + 100, start + 100, end)])
    snap = run.snapshot(500 + kernel_ms)
    assert (path_ms(snap), without_kernels_ms(snap)) == ({"host": 500, "kernels": kernel_ms}, 500)


def test_a_thread_that_one_of_several_woke_needs_them_all():
    run = Run()
    kernel_on_another_thread(run, 0, 80)
    run.block("load", 0, 100, thread=3)
    sleep(run, 1, 80, "woken", running=(OTHER, 3))
    assert without_kernels_ms(run.snapshot(100)) == 100


def test_a_run_is_not_over_before_a_thread_that_it_saw_end():
    run = Run()
    run.block("load", 0, 70, thread=OTHER)
    run.exit(OTHER, 70)
    run.wait(0, 90, after=[run.command("k", 0, 0, 90)])
    assert without_kernels_ms(run.snapshot(100)) == 70


def test_a_sample_s_sleep_is_cut_to_fit_between_the_calls_of_its_thread():
    run = Run()
    for start in (0, 30, 60):
        run.command("k", start, start, start + 30)
    for start, end in ((0, 35), (35, 65), (65, 90)):
        sleep(run, start, end, "woken", late=10)
    snap = run.snapshot(100)
    assert (path_ms(snap), without_kernels_ms(snap)) == ({"kernels": 90, "host": 10}, 10)


def awaited_kernels(workers, moments):
    """Ten kernels of 11 ms that a pool's threads wait for in turn, sampled at these moments."""
    run, log, awake = Run(), SleepLog(1000, 0), {thread: [] for thread in (MAIN, *workers)}
    for start in range(0, 120, 12):
        worker = workers[start // 12 % len(workers)]
        kernel = run.command("k", start + 0.5, start + 0.5, start + 11.5)
        run.wait(start + 0.8, start + 11.6, after=[kernel], thread=worker)
        awake[MAIN].append((start, start + 0.7, "working"))
        awake[worker] += (
            (start + 0.7, start + 0.8, "working"),
            (start + 0.8, start + 11.6, "in OpenCL"),
            (start + 11.6, start + 12, "working"),
        )
    for before, now in pairwise([0, *moments]):
        found = {}
        for thread, spans in awake.items():
            asleep = "unknown" if thread == MAIN else "woken"
            doing = next((doing for start, end, doing in spans if start <= now < end), asleep)
            work = (min(b, now) - max(a, before) for a, b, doing in spans if doing == "working")
            found[thread] = doing, ns(sum(max(w, 0) for w in work))
        log.add(ns(before), ns(now), found)
    run.items["joins"] += log.joins(ns(120))
    return run.snapshot(120)


@pytest.mark.parametrize("workers", [(2,), (2, 3)])
@pytest.mark.parametrize("seed", range(20))
def test_kernels_that_other_threads_await_are_found_by_fewer_samples_than_kernels(workers, seed):
    rng = random.Random(seed)
    moments = [start + rng.uniform(0, 10) for start in range(5, 110, 16)]
    snap = awaited_kernels(workers, moments)
    assert verdict(snap).bound == "kernels"
    assert without_kernels_ms(snap) < 40


@pytest.mark.parametrize("workers", [(2,), (2, 3)])
def test_awaited_kernels_are_found_though_each_sample_comes_as_the_program_wakes(workers):
    snap = awaited_kernels(workers, [start + 0.3 for start in range(12, 120, 12)])
    assert verdict(snap).bound == "kernels"
    assert without_kernels_ms(snap) < 40


def test_work_between_two_waits_is_not_taken_for_a_sleep_that_no_sample_saw():
    run = Run()
    run.wait(0, 40, after=[run.command("k", 0, 0, 40)])
    run.command("k", 0, 40, 49, queue=2)
    run.wait(50, 90, after=[run.command("k", 50, 50, 90)])
    run.items["joins"].append(Join(MAIN, ns(10), ns(80), None, "woken", True, (), ns(70), ns(10)))
    assert path_ms(run.snapshot(90)) == {"kernels": 80, "host": 10}


@pytest.mark.parametrize("seed", range(20))
def test_any_sleeps_replay_to_the_run_itself(seed):
    rng, run = random.Random(seed), Run()
    for thread in (MAIN, 2, 3):
        for start in range(thread, 480, 20):
            end, until = start + rng.randint(0, 19), rng.choice([*get_args(Until), None, None])
            if until:
                other, late = rng.choice([None, 1, 2, 3]), rng.randint(0, 19)
                sleep(run, start, end, until, other, thread, late=late)
            else:
                command = run.command("k", start, start, end, queue=2, thread=thread)
                run.wait(start, end, after=[command], thread=thread)
        for start in range(0, 450, 50):
            sleep(run, start, start + rng.randint(1, 50), "unknown", None, thread)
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


def said(snap):
    return " ".join(str(snap).split())


def test_nothing_is_predicted_across_a_sleep_of_unknown_cause():
    run = Run()
    run.wait(0, 30, after=[run.command("k", 0, 0, 30)])
    sleep(run, 30, 60, "unknown", running=(OTHER,))
    run.wait(60, 90, after=[run.command("k", 60, 60, 90)])
    snap = run.snapshot(100)
    assert path_ms(snap) == {"kernels": 60, "asleep": 30, "host": 10}
    with pytest.warns(BenchlibWarning, match="first 60.0 ms"):
        assert what_if(snap, {"k": math.inf}) == 70 * MS
    assert "No gain is predicted across a sleep of unknown cause at 60.0 ms." in said(snap)


def test_nothing_is_predicted_across_a_poll_for_another_thread():
    run = Run()
    run.wait(0, 10, after=[run.command("k", 0, 0, 10)])
    for start in range(10, 90, 5):
        sleep(run, start, start + 5, "timer", running=(OTHER,))
    assert without_kernels_ms(run.snapshot(100)) == 100


def test_a_heartbeat_s_sleep_holds_up_nothing():
    run = Run()
    run.wait(0, 90, after=[run.command("k", 0, 0, 90)])
    sleep(run, 0, 50, "unknown", thread=OTHER)
    snap = run.snapshot(100)
    assert (without_kernels_ms(snap), "No gain" in said(snap)) == (10, False)


def test_a_progress_thread_that_is_joined_ends_when_the_work_does():
    run = Run()
    run.wait(0, 85, after=[run.command("k", 0, 0, 85)])
    for start in range(0, 90, 10):
        sleep(run, start, start + 10, "timer", thread=OTHER, late=1)
    run.join(85, 90, OTHER)
    assert without_kernels_ms(run.snapshot(100)) == 15


def test_a_sleep_is_host_work_once_all_else_has_stopped():
    run = Run()
    run.wait(0, 10, after=[run.command("k", 0, 0, 10)])
    sleep(run, 10, 90, "unknown")
    snap = run.snapshot(100)
    assert (path_ms(snap), without_kernels_ms(snap)) == ({"host": 90, "kernels": 10}, 90)
    assert "No gain" not in said(snap)


def test_without_samples_nothing_is_predicted_where_the_main_thread_may_have_slept():
    run = Run()
    for start in (20, 70):
        run.wait(start, start + 20, after=[run.command("k", start, start, start + 20)])
    assert "may only have" not in said(snap := run.snapshot(100))
    assert without_kernels_ms(snap) == 60
    run.block("load", 0, 69, thread=OTHER)
    assert "first 70.0 ms, in which the main thread may only" in said(snap := run.snapshot(100))
    assert without_kernels_ms(snap) == 80


def test_samples_yield_to_the_waits_that_were_timed():
    run = Run()
    run.command("k", 0, 0, 50)
    run.wait(1, 50, queue=0)
    sleep(run, 45, 90, "process")
    assert path_ms(run.snapshot(100)) == {"kernels": 50, "processes": 40, "host": 10}


def test_the_timed_joins_of_an_old_run_are_kept_and_followed(tmp_path):
    run = Run()
    kernel_on_another_thread(run, 0, 90)
    timed, sampled = Join(MAIN, ns(1), ns(90), OTHER), Join(MAIN, ns(2), ns(89), None, "unknown")
    run.items["joins"] += timed, attrs.evolve(sampled, sampled=True)
    benchlib.save(tmp_path / "run.json", run.snapshot(100))
    snap = benchlib.load(tmp_path / "run.json")
    assert snap.timeline.joins == tuple(run.items["joins"])
    assert path_ms(snap) == {"kernels": 90, "host": 10}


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


# ---- What is recorded

knows_the_system_call = pytest.mark.skipif(
    compiled.load("benchlib.runtime._sampler") is None or not os.path.exists("/proc/self/syscall"),
    reason="needs the sampler in C, and a kernel that tells what a thread sleeps in",
)


def joins_of(program):
    """The long sleeps of this thread."""
    benchlib.reset(sample=True)
    try:
        program()
        time.sleep(0.3)
        joins = benchlib.snapshot().timeline.joins
    finally:
        benchlib.reset(sample=False)
    return [j for j in joins if j.thread == get_ident() and j.end_ns - j.start_ns > 100 * MS]


def spin(seconds):
    end = time.perf_counter() + seconds
    while time.perf_counter() < end:
        pass


@knows_the_system_call
@pytest.mark.parametrize("work", [time.sleep, spin])
@pytest.mark.parametrize("kind", [SimpleQueue, Queue])
def test_a_hand_over_names_the_thread_that_made_it(kind, work):
    def produce():
        work(0.5), results.put(1), time.sleep(0.5)

    def consume():
        producer.start(), results.get(), producer.join()

    results = kind()
    for attempt in attempts():
        producer = threading.Thread(target=produce)
        joins = joins_of(consume)
        with attempt:
            for join in (joins[0], joins[1]):
                assert join.until == "woken"
                assert producer.ident in (join.other, *join.running)


@knows_the_system_call
def test_a_timer_is_known_and_a_timeout_is_not():
    for attempt in attempts():
        joins = joins_of(lambda: (time.sleep(0.5), threading.Event().wait(0.5)))
        with attempt:
            assert [join.until for join in joins[:2]] == ["timer", "unknown"]


def test_no_sleep_outlasts_its_snapshot():
    ended = threading.Event()
    threading.Thread(target=ended.wait).start()
    benchlib.reset(sample=True)
    try:
        time.sleep(0.3)
        snaps = [benchlib.snapshot() for _ in range(50)]
    finally:
        ended.set(), benchlib.reset(sample=False)
    assert all(j.end_ns <= snap.elapsed_ns for snap in snaps for j in snap.timeline.joins)


@knows_the_system_call
def test_sleeps_on_one_line_are_told_apart():
    for attempt in attempts():
        joins = joins_of(lambda: [time.sleep(0.4) for _ in range(3)])
        with attempt:
            assert len(joins) >= 3


def test_the_standard_library_is_left_alone():
    program = """
import concurrent.futures.thread as pools, selectors, threading, benchlib
classes = threading.Thread, threading.Condition, selectors.DefaultSelector, pools._WorkItem
before = [dict(vars(each)) for each in classes]
benchlib.reset(sample=True)
pools.ThreadPoolExecutor().submit(int).result()
assert [dict(vars(each)) for each in classes] == before
"""
    python("-c", program)


def test_a_thread_whose_name_is_a_method_starts():
    program = """
import threading, benchlib
class Worker(threading.Thread):
    def name(self): pass
    def run(self): print("ran")
benchlib.reset()
Worker().start()
"""
    assert python("-c", program).stdout == "ran\n"


@pytest.mark.parametrize(("pool", "waited_for_processes"), [("Pool", True), ("ThreadPool", False)])
def test_only_a_pool_of_processes_makes_its_parent_idle(pool, waited_for_processes):
    program = f"""
import time, benchlib
from multiprocessing.pool import {pool} as Pool
def idle_ns():
    time.sleep(0.3)
    return benchlib.snapshot().processes[0].idle_ns
benchlib.reset(sample=True)
pool = Pool(1)
pool.apply(time.sleep, [0.5])
before_ns = idle_ns()
pool.apply_async(time.sleep, [0.5]), pool.close(), pool.join()
print(before_ns > 2e8, idle_ns() > before_ns + 2e8)
"""
    for attempt in attempts():
        was_idle = python("-c", program).stdout.split()
        with attempt:
            assert was_idle == [str(waited_for_processes)] * 2


def test_a_wait_for_an_executor_s_process_makes_the_parent_idle():
    program = """
import time, benchlib
from concurrent.futures import ProcessPoolExecutor
benchlib.reset(sample=True)
with ProcessPoolExecutor(1) as pool:
    pool.submit(time.sleep, 0.5).result()
    time.sleep(0.3)
    print(benchlib.snapshot().processes[0].idle_ns)
"""
    for attempt in attempts():
        idle_ns = int(python("-c", program).stdout)
        with attempt:
            assert idle_ns > 200 * MS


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
