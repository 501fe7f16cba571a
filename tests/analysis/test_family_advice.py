"""A parent with workers: who is slowest, what they are called, and what a change gains in all."""

import re

import attrs
import pytest

import benchlib
from benchlib import analysis
from benchlib.analysis.compare.labels import labels
from benchlib.analysis.compare.merge import merge
from benchlib.analysis.compare.spread import balance_gain_ns, slowest_process
from benchlib.analysis.family import ready_to_merge
from benchlib.model.advice import Advice
from benchlib.model.process import Build
from benchlib.model.source import Source
from tests.runs import account, kernel, run
from tests.support import FORK_IF_ANY, MS, attempts, cli

PARENT = 1
LINE = Source("work.py", 7)


def process(pid, start_s, elapsed_s, idle_s=0, gain_s=0, device_ms=10, **more):
    advice = Advice("host work", (LINE,), gain_s * 1000 * MS, "at most", "Slow", "Fix it")
    return run(
        account("", [elapsed_s * 1000 * MS], kernel("k", [device_ms * MS])),
        pid=pid,
        parent_pid=99 if pid == PARENT else PARENT,
        started=f"2025-01-01T00:00:{start_s:02}+00:00",
        idle_ns=idle_s * 1000 * MS,
        advice=(advice,) if gain_s else (),
        **more,
    )


def gains_s(*processes):
    return [each.gain_ns / 1e9 for each in analysis.advice(merge(processes))]


def test_workers_that_end_together_are_judged_by_their_time_at_work():
    family = merge(
        [
            process(PARENT, 0, 12, idle_s=10, device_ms=90),
            process(2, 1, 10, idle_s=7, device_ms=50),
            process(3, 1, 10, idle_s=1),
        ]
    )
    assert (slowest_process(family).pid, balance_gain_ns(family)) == (3, 3000 * MS)
    (whole,) = analysis.spreads(family)
    assert (whole.processes, whole.slowest.pid, whole.imbalance) == (2, 3, 0.5)


def test_side_by_side_a_gain_lasts_until_another_worker_is_the_slowest():
    parent = process(PARENT, 0, 12, idle_s=10)
    assert gains_s(parent, *(process(pid, 1, 10, gain_s=6) for pid in (2, 3, 4))) == [6]
    assert gains_s(parent, process(2, 1, 10, gain_s=6), process(3, 1, 10, idle_s=2)) == [2]
    assert gains_s(parent, process(2, 1, 10), process(3, 1, 10, idle_s=2, gain_s=6)) == []


def test_in_turns_the_gains_of_the_turns_add_up():
    turns = [process(pid, 1 + pid % 2 * 11, 10, gain_s=4) for pid in (2, 3, 4, 5)]
    assert gains_s(process(PARENT, 0, 23, idle_s=20), *turns) == [8]


def test_a_parent_at_work_gains_its_own_and_no_more_of_a_child_s_than_it_waited():
    assert gains_s(process(PARENT, 0, 12, idle_s=2, gain_s=1), process(2, 1, 10, gain_s=6)) == [3]


def test_repeats_of_a_run_gain_what_one_does():
    assert gains_s(*(process(pid, 20 * (pid - 2), 10, gain_s=4) for pid in (2, 3, 4))) == [4]


def test_a_gain_from_totals_is_no_sum_over_the_workers():
    def worker(pid):
        built = account("", [1000 * MS], builds=1, build_ns=600 * MS)
        return run(built, pid=pid, started="2025-01-01T00:00:00+00:00")

    rebuilt = Build("digest", "k", 3, 600 * MS, 2, 300 * MS, LINE)
    workers = [attrs.evolve(worker(pid), builds=(rebuilt,)) for pid in (2, 3, 4)]
    assert gains_s(*map(ready_to_merge, workers)) == [0.3]
    assert [each.count for each in analysis.findings(merge(map(ready_to_merge, workers)))] == [2]
    assert gains_s(*workers) == []  # Nothing says how the sums are shared among them.


@pytest.mark.parametrize(
    ("identities", "expected"),
    [
        ([{"argv": ("a/main.py",)}, {"argv": ("a/main.py",), "name": "W-1"}], ["main.py", "W-1"]),
        ([{"argv": ("s.py", "-n", size)} for size in "89"], ["s.py 8", "s.py 9"]),
        ([{"rank": 0}, {"rank": 1}, {"rank": 1, "name": "W-1"}], ["rank 0", "rank 1", "W-1"]),
        ([{"argv": ("s.py",), "file": f"{n}.json"} for n in "ab"], ["a.json", "b.json"]),
        ([{"argv": ("s.py",)}] * 2, ["s.py pid 0", "s.py pid 1"]),
    ],
)
def test_a_process_goes_by_what_tells_it_from_the_others(identities, expected):
    everyone = tuple(
        run(account("a"), pid=n, **who).processes[0] for n, who in enumerate(identities)
    )
    assert list(labels(benchlib.Snapshot(everyone)).values()) == expected


POOL = """
import multiprocessing, sys, time
def task(seconds):
    end = time.perf_counter() + seconds
    while time.perf_counter() < end: pass
    return multiprocessing.current_process().name
if __name__ == "__main__":
    with multiprocessing.get_context(sys.argv[1]).Pool(2) as pool:
        slow = 1 if sys.argv[1] == "fork" else 10  # It must outlast the start of a Python.
        print(pool.map(task, [slow, 0.1], 1)[0])
"""


def test_the_report_of_a_real_pool_has_its_slow_worker_and_that_line(tmp_path):
    (tmp_path / "main.py").write_text(POOL)
    for attempt in attempts():
        done = cli("run", "--width", "300", "main.py", FORK_IF_ANY, cwd=tmp_path)
        with attempt:
            assert re.search(r"^line .*\nmain.py:5 ", done.stderr, re.M)
            assert re.search(f"^{done.stdout.strip()} ", done.stderr, re.M)
