import multiprocessing
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import benchlib
from tests.support import python

PROGRAM = Path(__file__).parent / "programs" / "pools.py"


@pytest.fixture(params=["fork", "spawn", "forkserver"])
def play(request, tmp_path):
    if request.param not in multiprocessing.get_all_start_methods():
        pytest.skip(f"this platform cannot {request.param}")

    def play(scenario, **env):
        python(PROGRAM, scenario, request.param, "parent.json", cwd=tmp_path, env=env)
        return benchlib.load(tmp_path / "parent.json")

    return play


@pytest.mark.device
def test_device_time_reaches_the_parent_from_workers_that_are_killed(play):
    snap = play("kernels")
    assert (snap["map"].calls, snap["work"].calls) == (1, 12)
    assert snap["work"].commands == snap.coverage.total == sum(range(12))
    assert snap["work"].device_ns == sum(device.sum_ns for device in snap.devices) > 0
    assert len({process.pid for process in snap.processes}) == len(snap.processes) > 1


def test_a_worker_of_many_tasks_is_one_process_and_a_failed_task_counts(play):
    snap = play("executor")
    assert (snap["tick"].calls, snap["tick"].errors) == (41, 1)
    assert snap["tick"].cpu_ns is not None
    assert len(snap.processes) <= 3


def test_a_reset_in_the_parent_resets_its_workers(play):
    assert play("reset_between")["tick"].calls == 3


def test_a_task_counts_only_in_the_benchmark_that_sent_it(play):
    assert play("benchmark_between")["tick"].calls == 3


def test_workers_follow_the_parents_filter(play):
    assert play("filtered")["tick"].calls == 3


def test_workers_that_have_been_replaced_still_count(play):
    snap = play("short_lived")
    assert (snap["tick"].calls, len(snap.processes)) == (3, 4)


def test_nothing_comes_back_while_benchlib_is_off(play):
    assert "tick" not in play("off")


def test_children_start_with_clean_books_and_save_files_of_their_own(play, tmp_path):
    play("processes", BENCHLIB_OUTPUT="run.json")
    children = [benchlib.load(path) for path in tmp_path.glob("run-pid*.json")]
    assert [list(child) for child in children] == [["", "tick"]] * 2
    merged = benchlib.merge(map(benchlib.load, tmp_path.glob("run*.json")))
    assert (merged["parent"].calls, merged["tick"].calls) == (1, 3)


@pytest.mark.device
def test_children_leave_the_parents_commands_and_locks_alone(play):
    snap = play("in_flight")
    assert (snap["tick"].calls, snap.coverage.total, snap.coverage.timed) == (4, 1, 1)


def test_in_a_pool_of_threads_it_is_a_plain_call(live):
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(benchlib.worker(benchlib.billed("a")(lambda x: -x)), [1, 2])) == [
            -1,
            -2,
        ]
    snap = benchlib.snapshot()
    assert (snap["a"].calls, len(snap.processes)) == (2, 1)


def test_a_result_in_place_of_a_function_is_refused():
    with pytest.raises(TypeError, match="not 7"):
        benchlib.worker(7)
