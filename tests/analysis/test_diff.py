import random

import attrs
import pytest

from benchlib.analysis.compare.diff import diff
from benchlib.analysis.compare.merge import merge
from benchlib.model.account import Variant
from benchlib.model.diff import Change
from benchlib.model.distribution import Distribution
from benchlib.model.snapshot import Snapshot
from benchlib.model.timeline import Blame
from tests.runs import account, kernel, run, upload
from tests.support import MS


def launches(durations_ms, **missing):
    return run(account("step", [MS], kernel("k", [int(d * MS) for d in durations_ms], **missing)))


def calls(spans_ms, **figures):
    return run(account("step", [int(span * MS) for span in spans_ms], **figures))


def slower(old, new, percent=20):
    return [(row.account, row.name) for row in diff(old, new).slowdowns(percent)]


def test_each_account_and_kernel_has_its_four_changes():
    old = run(account("a/b", [50 * MS], kernel("k", [MS] * 10), upload([MS], 100)))
    new = run(account("a/b", [60 * MS], kernel("k", [MS] * 30), upload([MS], 40)))
    changes = diff(old, new)
    assert [(row.account, row.name) for row in changes.rows] == [
        *[("", None), ("a", None), ("a/b", None)],
        *[("a/b", "host→device"), ("a/b", "k")],
    ]
    for row in (changes[""], changes["a"], changes["a", "b"]):
        assert (row.wall_ns.delta, row.wall_ns.percent, row.wall_ns.noise) == (10 * MS, 20, True)
        assert row.device_ns == Change(11 * MS, 31 * MS, 20 * MS)
        assert (row.launches.delta, row.nbytes.delta) == (20, -60)


@pytest.mark.parametrize("make", [launches, calls])
class TestNoise:
    @pytest.mark.parametrize(
        "old",
        [
            [50],
            [10, 10],
            [1, 1.1, 1.9, 1, 1],
            [9, *[1] * 9],
            [1] * 1000,
            [0.01, 0.25, 1, 4] * 20,
        ],
        ids=["one", "two", "five", "cold first", "many", "unequal work"],
    )
    def test_twice_as_slow_is_real_and_so_is_twice_as_fast(self, make, old):
        before, after = make(old), make([2 * ms for ms in old])
        assert ("step", None) in slower(before, after, 80)
        assert slower(before, after, 110) == slower(after, before, 0) == []
        row = diff(after, before)["step"]
        assert row.wall_ns.real + row.device_ns.real < 0

    @pytest.mark.parametrize(
        ("old", "new"),
        [
            ([50], [75]),
            ([0.5], [4]),
            ([5, 5, 5], [30, 5, 5]),
            ([1] * 1000, [1] * 300 + [2] * 700),
            ([1] * 1000, [1.04] * 1000),
            ([0.002] * 1000, [0.004] * 1000),
            ([8, 12, 9, 11, 10], [9, 13, 10, 12, 11]),
            ([3] + [6] * 49, [6] * 50),
            ([4] * 30 + [7] * 20, [5] * 10 + [7] * 40),
        ],
        ids=[
            "one",
            "one short",
            "cold first",
            "busy core",
            "drift",
            "tiny",
            "scatter",
            "lucky call",
            "never quiet",
        ],
    )
    def test_what_a_busy_machine_can_do_is_noise(self, make, old, new):
        changes = diff(make(old), make(new))
        assert changes.slowdowns() == []
        assert changes["step"].wall_ns.noise or changes["step"].device_ns.noise

    def test_steady_calls_show_a_small_slowdown(self, make):
        assert slower(make([5] * 100), make([5.5] * 100), 5)

    def test_more_calls_are_a_slowdown_but_the_same_work_in_more_calls_is_not(self, make):
        assert slower(make([5] * 10), make([5] * 20))
        assert not slower(make([50] * 10), make([5] * 100))

    def test_a_few_calls_that_became_far_slower_are_real(self, make):
        assert slower(make([5] * 20), make([5] * 15 + [100] * 5))

    def test_a_slowdown_of_only_the_large_calls_is_real(self, make):
        old, new = make([1, 10] * 10), make([1, 22] * 10)
        assert ("step", None) in slower(old, new, 100)
        assert slower(old, new, 120) == slower(new, old, 0) == []

    def test_a_busy_machine_is_noise_among_calls_of_two_sizes_too(self, make):
        chance = random.Random(2)

        def disturbed():
            return make([ms * chance.choice((1, 1, 1.5, 2.5)) for ms in [1, 10] * 20])

        assert not any(slower(disturbed(), disturbed()) for _ in range(100))

    def test_random_scatter_passes_and_does_not_hide_a_doubling(self, make):
        chance = random.Random(1)

        def noisy(ms):
            return make([chance.gauss(ms, ms / 8) for _ in range(20)])

        assert not any(slower(noisy(10), noisy(10)) for _ in range(100))
        assert all(slower(noisy(10), noisy(20)) for _ in range(100))


def sized(program, **durations_ms):
    variants = tuple(
        Variant(program, "", (len(size),), None, Distribution.of(int(ms * MS) for ms in each))
        for size, each in durations_ms.items()
    )
    whole = kernel("k", [int(ms * MS) for each in durations_ms.values() for ms in each])
    return run(account("step", [MS], attrs.evolve(whole, variants=variants)))


def test_work_sizes_of_like_times_are_judged_apart_across_an_edit_of_the_kernel():
    old = sized("old", small=[2] * 20, larger=[3] * 20)
    assert ("step", "k") in slower(old, sized("new", small=[2] * 20, larger=[5.4] * 20), 45)
    assert not slower(old, sized("new", small=[2] * 20, larger=[3] * 5 + [5.4] * 15))


def test_launches_that_move_to_a_larger_size_or_add_one_are_a_slowdown():
    old = sized("p", small=[2] * 30, larger=[3] * 10)
    assert ("step", "k") in slower(old, sized("p", small=[2] * 5, larger=[3] * 35))
    assert ("step", "k") in slower(old, sized("p", small=[2] * 30, larger=[3] * 10, huge=[50]), 50)


def test_the_hosts_time_for_enqueues_may_swing():
    def enqueuing(ns):
        return run(account("step", [ns] * 1000, kernel("k", [MS] * 1000)))

    assert not slower(enqueuing(15_000), enqueuing(35_000))
    assert slower(enqueuing(15_000), enqueuing(100_000)) == [("", None), ("step", None)]


def test_a_lone_transfer_may_fault_its_pages_in():
    def uploading(*ms):
        return run(account("a", [MS], upload([n * MS for n in ms], 100)))

    assert not slower(uploading(7), uploading(25))
    assert slower(uploading(7), uploading(250))
    assert slower(uploading(7, 7), uploading(25, 25))


def test_a_cold_build_is_no_slowdown_but_more_builds_are():
    cached = calls([20], builds=1, build_ns=15 * MS)
    assert not slower(cached, calls([900], builds=1, build_ns=860 * MS))
    assert slower(cached, calls([900], builds=60, build_ns=895 * MS))


def test_a_first_launch_that_compiles_is_no_slowdown():
    cold = run(account("step", [520 * MS]), blames=[Blame("step", "k", "step", True, 500 * MS)])
    assert not slower(calls([20]), cold)


def test_a_lone_wait_is_judged_by_the_kernel_that_it_waited_for():
    def waiting(durations):
        return run(
            account("step", [MS], kernel("k", durations)),
            account("read", [sum(durations)]),
            blames=[Blame("read", "k", "step", False, sum(durations))],
        )

    quiet = waiting([5 * MS] * 20)
    assert ("read", None) in slower(quiet, waiting([10 * MS] * 20))
    assert not slower(quiet, waiting([5 * MS] * 2 + [10 * MS] * 18))


def test_a_nested_block_does_not_incriminate_the_block_around_it():
    def nested(ms):
        inner = [ms * MS] * 10
        return run(account("io", inner), account("outer", inner, self_ns=50 * MS))

    assert slower(nested(20), nested(40)) == [("", None), ("io", None)]


def test_added_work_slows_the_whole_run_but_a_rename_does_not():
    work = [10 * MS] * 10
    old = run(account("a", work, kernel("k", work)))
    renamed = diff(old, run(account("b", work, kernel("j", work))))
    assert [row.status for row in renamed.rows] == ["kept", "gone", "gone", "added", "added"]
    assert renamed.slowdowns() == []
    assert slower(old, run(old["a"], account("b", work))) == [("", None)]


def test_billing_what_was_unbilled_is_no_slowdown():
    old = run(account("", self_ns=100 * MS))
    assert not slower(old, run(account("", self_ns=50 * MS), account("a", [50 * MS])))


def test_untimed_commands_are_unknown_and_not_zero():
    changes = diff(launches([], no_profiling=10), launches([5] * 10))
    assert changes["step"].device_ns == Change(None, 50 * MS)
    assert changes["step"].launches.delta == 0
    assert changes.slowdowns() == []
    assert changes.warnings == ("The coverage differs: 0 of 10 timed before, all timed now.",)


def test_commands_left_pending_neither_fake_nor_hide_a_slowdown():
    assert not slower(launches([50] * 2, pending=18), launches([50] * 20))
    assert ("step", "k") in slower(launches([5] * 20), launches([10] * 10, pending=10))


def test_runs_that_are_not_comparable_are_warned_of():
    work = account("a", [1])
    assert diff(run(work), run(work)).warnings == ()
    ranks = merge(run(work, device="gpu", driver="2", rank=rank) for rank in (0, 1))
    assert diff(run(work), ranks).warnings == (
        "The device differs: cpu before, gpu now.",
        "The driver differs: 1.0 before, 2 now.",
        "The number of processes differs: 1 before, 2 now.",
    )
    assert diff(run(work), Snapshot()).warnings == ("The new run is empty: benchlib was off.",)
    untimed = launches([], no_profiling=3)
    assert "incomplete in both runs: 0 of 3" in diff(untimed, untimed).warnings[0]


def test_bad_input_is_named():
    with pytest.raises(TypeError, match=r"not str.*load"):
        diff("old.json", "new.json")
    changes = diff(calls([1]), calls([1]))
    with pytest.raises(KeyError, match="'other'"):
        changes["other"]
    with pytest.raises(ValueError, match="nan"):
        changes.slowdowns(float("nan"))
