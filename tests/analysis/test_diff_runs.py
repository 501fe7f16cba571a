"""Comparisons of snapshots that hold several runs."""

import json
import random

import attrs
import pytest

import benchlib
from benchlib.analysis.compare.diff import diff
from benchlib.analysis.compare.merge import merge
from benchlib.formats import saved
from benchlib.formats.reading import loads
from benchlib.model.diff import Change
from benchlib.model.frozen import FrozenDict
from tests.runs import account, kernel, run, upload
from tests.support import MS


def solver(ms=5, launches=10, **identity):
    durations = [int(ms * MS)] * launches
    step = account("step", durations, kernel("k", durations), upload([MS], 100))
    return run(step, account("setup", [30 * MS], builds=1, build_ns=20 * MS), **identity)


def repeated(count, make=solver, **options):
    return merge(make(**options) for _ in range(count))


def slower(old, new, percent=10):
    return [(row.account, row.name) for row in diff(old, new).slowdowns(percent)]


def at(seconds):
    return f"2026-01-01T00:00:{seconds}+00:00"


@pytest.mark.parametrize(("before", "now"), [(5, 3), (3, 5), (1, 4), (4, 1)])
class TestUnequalCounts:
    def test_the_same_program_is_the_same_by_the_run(self, before, now):
        changes = diff(repeated(before), repeated(now))
        assert (changes.runs, changes.per_run, changes.warnings) == ((before, now), True, ())
        assert changes.rows == diff(solver(), solver()).rows

    @pytest.mark.parametrize("worse", [{"launches": 30}, {"ms": 15}])
    def test_more_launches_and_slower_ones_are_slower(self, before, now, worse):
        step = diff(repeated(before), repeated(now, **worse))["step"]
        assert step.wall_ns == Change(50 * MS, 150 * MS, 100 * MS)
        assert step.device_ns == Change(51 * MS, 151 * MS, 100 * MS)


def test_as_many_runs_on_both_sides_are_summed():
    changes = diff(repeated(5), repeated(5, launches=30))
    assert (changes.runs, changes.per_run) == ((5, 5), False)
    assert changes["step"].launches == Change(50, 150, 100)


def test_an_account_of_only_the_first_run_is_the_same_among_more_runs():
    def runs(count):
        first = run(solver()["step"], account("fill cache", [900 * MS]))
        return merge([first, *(run(solver()["step"]) for _ in range(count - 1))])

    assert diff(runs(5), runs(3))[""].wall_ns == Change(950 * MS, 950 * MS)


class TestWhatMakesOneRun:
    def runs(self, snapshot):
        return diff(snapshot, solver()).runs[0]

    def test_ranks_do(self):
        def job(runs, ranks):
            return merge(solver(rank=rank) for _ in range(runs) for rank in range(ranks))

        changes = diff(job(3, 2), job(2, 4))
        assert changes["step"].launches == Change(20, 40, 20)
        assert changes.warnings == ("The number of processes differs: 2 before, 4 now.",)

    def test_runs_of_which_one_lacks_a_rank_are_summed_with_a_warning(self):
        changes = diff(merge(solver(rank=rank) for rank in (0, 1, 0)), solver())
        assert (changes.per_run, len(changes.warnings)) == (False, 1)

    @pytest.mark.parametrize(
        ("elapsed_s", "starts"),
        [(9, ["00", "01", "02"]), (0.3, ["00.100000", "00.200000"])],
    )
    def test_a_parent_and_its_workers_do(self, elapsed_s, starts):
        first, *later = map(at, starts)
        parent = run(account("feed", [MS]), started=first, pid=1, elapsed_ns=int(elapsed_s * 1e9))
        workers = (solver(started=start, pid=2 + n) for n, start in enumerate(later))
        assert self.runs(merge([parent, *workers])) == 1

    @pytest.mark.parametrize("starts", [["00", "05", "10"], ["00.100000", "00.400000", "01"]])
    def test_processes_one_after_another_do_not_whatever_their_arguments(self, starts):
        runs = (
            solver(started=at(s), pid=n, argv=("p.py", f"{n}.json")) for n, s in enumerate(starts)
        )
        assert self.runs(merge(runs)) == 3

    def test_different_programs_do(self):
        assert self.runs(merge(solver(argv=(name,)) for name in ["a.py", "b.py"] * 3)) == 3

    def test_repeats_that_ran_at_once_equal_as_many_that_ran_in_turn(self):
        together, apart = (
            merge(solver(started=at(s), pid=int(s), elapsed_ns=5 * 10**9) for s in starts)
            for starts in (["00", "01", "02"], ["00", "10", "20"])
        )
        assert diff(apart, together)[""].wall_ns.delta == 0

    def test_recordings_of_one_process_do_not(self, clock):
        def record():
            benchlib.reset()
            with benchlib.bill_to("step"):
                clock.tick(10**10)
            return benchlib.snapshot()

        assert diff(repeated(5, record), repeated(3, record))["step"].wall_ns.delta == 0


class TestRunsThatWereDisturbedThroughout:
    def side(self, *runs_ms):
        return loads(saved.dumps(merge(solver(ms, launches=5) for ms in runs_ms)))

    def test_one_quiet_run_on_one_side_is_no_change(self):
        lucky, busy = self.side(2.6, 5.3, 5, 5.2, 5.1), self.side(5, 5.1, 5.2, 4.9, 5.3)
        for changes in (diff(lucky, busy), diff(busy, lucky)):
            assert not any(row.wall_ns.real or row.device_ns.real for row in changes.rows)

    def test_a_doubling_is_caught_although_the_sides_overlap(self):
        old, new = self.side(2.6, 5.3, 2.7, 5, 4), self.side(5.2, 10, 5.3, 7, 10.4)
        assert ("step", "k") in slower(old, new, 50)

    def test_a_small_kernel_is_judged_by_its_own_times_in_each_run(self):
        def side(small_ms, *large_ms):
            small = kernel("small", [small_ms * MS] * 9)
            return merge(
                run(account("a", [MS], small, kernel("large", [ms * MS]))) for ms in large_ms
            )

        assert slower(side(1, 400, 700, 500), side(2, 600, 400, 500)) == [("a", "small")]

    def test_runs_on_inputs_of_different_sizes_need_not_agree(self):
        assert ("step", "k") in slower(self.side(2, 8, 32, 128), self.side(3, 12, 48, 192))

    def test_widely_scattered_runs_do_not_pass_for_different_inputs(self):
        assert not slower(self.side(1, 2, 3, 3.2, 7.5), self.side(1.5, 1.9, 3.7, 15, 25))

    def test_a_merge_by_an_earlier_release_is_judged_by_its_calls(self):
        def earlier(snapshot):
            processes = (attrs.evolve(p, operation_totals=FrozenDict()) for p in snapshot.processes)
            return attrs.evolve(snapshot, processes=tuple(processes))

        assert ("step", "k") in slower(earlier(self.side(3, 3)), earlier(self.side(6, 6)))

    def test_five_runs_a_side_seldom_mislead(self):
        chance = random.Random(3)

        def side(ms):
            factors = (chance.choice((1, 1.5, 2)) * chance.uniform(1, 1.05) for _ in range(5))
            return merge(solver(ms * factor, launches=5) for factor in factors)

        assert sum(bool(slower(side(3), side(3))) for _ in range(100)) <= 5
        assert sum(("step", "k") not in slower(side(3), side(6)) for _ in range(100)) <= 5


def test_several_runs_show_a_slower_host_in_a_program_without_accounts():
    def side(*runs_ms):
        return merge(run(account("", self_ns=ms * MS)) for ms in runs_ms)

    old = side(400, 410, 2500, 405, 420)
    assert not slower(side(400, 410, 430, 405, 420), old)
    assert not slower(side(400), side(700))
    assert slower(side(400, 410, 430, 405, 420), side(700, 720, 710, 800, 705)) == [("", None)]


def test_short_host_times_that_a_scheduler_scatters_do_not_pass_for_different_inputs():
    def side(*runs_ms):
        return merge(run(account("a", [int(ms * MS / 10)] * 10)) for ms in runs_ms)

    assert not slower(side(1, 1, 3, 3.3, 3.5), side(2, 2, 6, 12, 23))
    assert slower(side(10, 30, 90, 270), side(20, 60, 180, 540))


def test_a_lone_enqueue_may_lose_its_core_in_every_run():
    def side(ms):
        return merge(run(account("a", [int(ms * MS)], kernel("k", [3 * MS]))) for _ in range(5))

    assert not slower(side(0.3), side(3))
    assert slower(side(0.3), side(30))


class TestFutharkBench:
    def bench(self, runs, microseconds, kernel_us=100, **more):
        event = {"name": "k", "duration": kernel_us, "provenance": "unknown", "details": None}
        dataset = {
            "runtimes": [microseconds + n % 3 for n in range(runs)],
            "profiling": {"memory": {}, "events": [event] * 10},
        }
        return loads(json.dumps({"p.fut": {"datasets": {"d": dataset, **more}}}))

    @pytest.mark.parametrize(("runs", "microseconds"), [(90, 5000), (4998, 100), (12, 10**6)])
    def test_the_time_of_one_run_is_compared(self, runs, microseconds):
        old, new = self.bench(runs, microseconds), self.bench(max(runs // 7, 10), 7 * microseconds)
        assert slower(old, new, 550) == [("", None), ("p.fut", None), ("p.fut/d", None)]
        assert diff(old, new)["p.fut/d"].wall_ns.old == (microseconds + 1) * 1000
        assert slower(old, new, 650) == slower(new, old, 0) == []

    def test_more_runs_are_no_slowdown(self):
        old, new = self.bench(30, 5000), self.bench(300, 5400)
        assert diff(old, new)[""].wall_ns.percent == pytest.approx(8, abs=0.01)
        assert not slower(old, new)

    def test_device_time_is_that_of_the_one_profiled_run(self):
        changes = diff(self.bench(90, 5000), self.bench(13, 5000, kernel_us=300))
        assert changes[""].device_ns == Change(MS, 3 * MS, 2 * MS)

    def test_saved_and_merged_files_are_still_compared_by_the_run(self):
        merged = loads(saved.dumps(merge(self.bench(runs, 5000) for runs in (30, 60, 90))))
        whole = diff(self.bench(12, 5000), merged)[""]
        assert whole.wall_ns.delta == whole.device_ns.delta == whole.launches.delta == 0

    def test_a_failed_dataset_is_named_and_its_repair_is_no_slowdown(self):
        old = self.bench(90, 5000, huge="Out of memory")
        changes = diff(old, self.bench(90, 5000, huge={"runtimes": [10**6] * 10}))
        assert changes["p.fut/huge"].wall_ns == Change(None, 10**9)
        assert changes.slowdowns() == []
        assert changes.warnings == (
            "p.fut/huge failed in the old run, so its time is not compared.",
        )
