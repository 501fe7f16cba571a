import random
import threading
from collections import Counter, defaultdict

import pyopencl as cl
import pytest

import benchlib
from benchlib import bill_to, lap
from tests.support import python

KEYS = "calls", "self_ns", "total_ns", "wait_ns", "commands", "device_ns"


def figures(rows, *keys):
    return {row["account"]: tuple(row[key] for key in keys) for row in rows}


def test_a_lap_has_what_changed_and_leaves_the_totals(clock):
    with bill_to("setup"):
        clock.tick(7)
    lap()
    with bill_to("solve/step"):
        clock.tick(5)
    zeros = dict.fromkeys(KEYS, 0)
    assert lap() == [
        {"account": "", **zeros, "total_ns": 5},
        {"account": "solve", **zeros, "total_ns": 5},
        {"account": "solve/step", **zeros, "calls": 1, "self_ns": 5, "total_ns": 5},
    ]
    assert lap() == []
    assert benchlib.snapshot().billed_ns == 12


def test_an_open_block_counts_up_to_now_and_a_reset_starts_afresh(clock):
    with bill_to("run"):
        clock.tick(3)
        assert figures(lap(), "calls", "self_ns")["run"] == (1, 3)
        clock.tick(4)
        assert figures(lap(), "calls", "self_ns")["run"] == (0, 4)
        clock.tick(100)
        benchlib.reset()
        clock.tick(2)
        assert figures(lap(), "calls", "self_ns")["run"] == (1, 2)


def test_it_is_empty_while_benchlib_has_always_been_off(clock):
    benchlib.disable()
    clock.tick(1)
    assert lap() == []


def test_it_never_waits_and_a_commands_time_comes_once_it_has_ended(kernels, queue, gate):
    with bill_to("step"):
        event = kernels.bump(queue, wait_for=[gate])
    assert figures(lap(), "commands", "device_ns")["step"] == (1, 0)
    gate.set_status(cl.command_execution_status.COMPLETE)
    event.wait()
    ran_ns = event.profile.end - event.profile.start
    assert figures(lap(), "commands", "device_ns")["step"] == (0, ran_ns)


def test_a_thread_in_no_block_adds_its_commands_but_not_its_waiting(kernels, queue):
    thread = threading.Thread(target=lambda: kernels.slow(queue).wait())
    lap()
    thread.start(), thread.join()
    assert figures(lap(), "commands", "wait_ns")[""] == (1, 0)


def test_a_command_of_another_benchmark_is_not_in_the_lap(kernels, queue):
    with benchlib.use_benchmark(benchlib.Benchmark()), bill_to("theirs"):
        kernels.bump(queue)
    assert "theirs" not in figures(lap())


def test_a_lap_has_what_a_pool_s_workers_have_billed(tmp_path):
    program = """
import multiprocessing, benchlib
def task(_):
    with benchlib.bill_to("task"):
        pass
if __name__ == "__main__":
    with multiprocessing.Pool(1) as pool:
        pool.map(benchlib.worker(task), range(3))
    print([row["calls"] for row in benchlib.lap() if row["account"] == "task"])
"""
    (tmp_path / "main.py").write_text(program)
    assert python("-W", "ignore", tmp_path / "main.py").stdout == "[3]\n"


def test_it_says_once_that_a_queue_has_no_times(kernels, plain_queue, warned):
    with warned("laps lack the device time"):
        for _ in range(2):
            kernels.bump(plain_queue).wait()
            lap()


@pytest.mark.filterwarnings("ignore:.*laps lack the device time")
@pytest.mark.parametrize("seed", range(3))
def test_laps_add_up_to_the_totals(kernels, queue, plain_queue, seed):
    rng, sums, host = random.Random(seed), defaultdict(Counter), bytearray(4)
    actions = [
        lambda: [kernels.bump(queue) for _ in range(rng.choice([1, 1, 1, 3000]))],
        lambda: kernels.bump(plain_queue).wait(),
        lambda: cl.enqueue_copy(queue, host, kernels.buffer),
        lambda: cl.enqueue_marker(queue),
        lambda: benchlib.track(kernels.bump(queue), "renamed"),
        queue.finish,
        benchlib.flush,
    ]
    for step in range(60):
        with bill_to(rng.choice(["a", "a/b", "c/d"])):
            (queue.finish if step == 59 else rng.choice(actions))()
        for row in lap() if step == 59 or rng.random() < 0.7 else ():
            assert min(row[key] for key in KEYS) >= 0
            sums[row.pop("account")].update(row)
    snap = benchlib.snapshot()
    assert snap.coverage.timed > 10
    for account in snap.accounts[1:]:
        assert sums[account.path] == Counter({key: getattr(account, key) for key in KEYS})
