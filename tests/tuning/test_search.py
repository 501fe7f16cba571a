"""The search's decisions and its answer, on a made-up device whose times are known."""

from math import log2, prod
from types import SimpleNamespace

import pytest

from benchlib.tuning.bench import Bench
from benchlib.tuning.launch import Choice
from benchlib.tuning.sizes import dividing, likeliest
from benchlib.tuning.trials import Trial, speedup
from tests.tuning.made_up import LIMITS, ROUNDED, WRONG, searching


@pytest.fixture
def search(monkeypatch):
    return searching(monkeypatch)


def bowl(size, best=(4, 64)):
    return 1 + sum(abs(log2(a / b)) for a, b in zip(size or (256, 1), best, strict=True)) / 4


def test_it_finds_the_best_size_and_its_gain(search):
    found = search((4096, 4096), None, lambda choice: bowl(choice.local_size), noise=0.1)
    assert found.best.choice == Choice("", (4096, 4096), (4, 64))
    assert found.best.speedup == pytest.approx(4, rel=0.05)
    assert (found.doubtful, found.padded, found.smaller) == ((), None, None)


@pytest.mark.parametrize("best", [(4, 64), (1, 256), (32, 32), (64, 1), (8, 8)])
def test_a_third_of_the_sizes_is_enough_to_come_upon_the_best(best):
    untried, tried = dividing(Choice("", (4096, 4096), None), (4096, 4096), LIMITS), []
    for _ in range(len(untried) // 3):
        leader = min(tried, key=lambda size: bowl(size, best), default=None)
        tried.append(likeliest(untried, tried, leader))
        untried.remove(tried[-1])
    assert best in tried


def test_the_best_size_wins_though_its_first_trial_was_disturbed(search):
    seen = set()

    def cost(choice):
        disturbed = choice.local_size == (4, 64) and choice not in seen
        seen.add(choice)
        return bowl(choice.local_size) * (3 if disturbed else 1)

    assert search((4096, 4096), None, cost).best.choice.local_size == (4, 64)


def test_the_luckiest_of_many_equal_sizes_is_no_gain(search):
    found = search((4096, 4096), (16, 16), lambda choice: 1, noise=0.3)
    assert found.best == (Choice("", (4096, 4096), (16, 16)), 1, None)


def test_a_speedup_must_stand_out_of_the_noise():
    assert speedup([100, 300] * 10, [200] * 20) == 1
    assert speedup([150] * 12 + [90] * 8, [100] * 20) == 1  # A coin often wins 12 of 20.
    assert speedup([101] * 20, [100] * 20) == 1
    assert speedup([150] * 19 + [1], [100] * 20) == 1.5
    assert (speedup([110] * 3, [100] * 3), speedup([150] * 3, [100] * 3)) == (1, 1.5)


def test_one_wrong_size_rules_out_those_that_happened_to_be_right(search):
    def differs(choice):
        return WRONG if choice.local_size == (8,) else None

    found = search((4096,), (256,), lambda c: prod(c.local_size), differs, uses_local_memory=True)
    assert found.best.choice.local_size == (256,)
    assert found.needs_its_size.choice.local_size == (8,)
    assert max(trial.choice.local_size for trial in found.trials) == (256,)


def test_a_required_size_is_the_only_one_tried(search):
    found = search((1000,), (8,), lambda choice: 1, has_required_size=True)
    assert {trial.choice.local_size for trial in found.trials} == {(8,)}


def test_an_option_that_changes_results_is_shown_apart(search):
    def cost(choice):
        return 1 / (1 + 3 * ("relaxed" in choice.options) + ("mad" in choice.options))

    found = search((64,), None, cost, lambda c: ROUNDED if "relaxed" in c.options else None)
    assert (found.best.choice.options, found.best.speedup) == ("-cl-mad-enable", 2)
    assert [(g.choice.options, g.speedup) for g, _ in found.doubtful] == [
        ("-cl-fast-relaxed-math", 4)
    ]


def test_padding_and_a_smaller_global_size_are_hints_and_never_the_choice(search):
    found = search((100_003,), None, lambda choice: 1 / min(prod(choice.local_size or ()), 32))
    assert (found.best.speedup, found.padded.speedup) == (1, 32)
    assert found.padded.choice.padded_size[0] % 32 == 0

    def differs(choice):
        return WRONG if choice.global_size < (2048,) else False

    found = search((1 << 22,), (64,), lambda choice: choice.global_size[0], differs)
    assert (found.best.speedup, found.smaller.choice.global_size) == (1, (2048,))


def larger_is_faster(choice):
    return 1 / prod(choice.local_size or ())


def relaxed_is_faster(choice):
    return 1 if "relaxed" in choice.options else 2


def test_a_local_size_divides_every_global_size_of_its_line_or_is_padded(search):
    found = search((4096,), None, larger_is_faster, common=(8,))
    assert found.best.choice.local_size == (8,)
    assert "must stay a multiple of (8,)" in found.said
    assert found.padded.speedup > 8


def test_a_local_size_is_for_no_other_kernel_of_its_line(search):
    assert "alone" not in search((64,), None, larger_is_faster).said
    said = search((64,), None, larger_is_faster, mates=["tiny"]).said
    assert "for this kernel alone: that line also launches tiny" in said


def test_a_prediction_counts_each_size_that_was_timed_with_its_own_gain(search):
    def cost(choice):
        return 1 if choice.local_size == (8,) else 3

    assert "→ about 800 ns. This is about launches" in search((64,), None, cost).said
    said = search((64,), None, cost, more=lambda _: [2, 0.75]).said
    assert ("→ about 750 ns." in said, "This is about" in said) == (True, False)


def test_padding_needs_the_old_global_size_to_be_passed_in(search):
    found = search((10_007,), None, larger_is_faster, by_size=("get_global_size",))
    assert "in place of get_global_size" in found.said
    assert search((10_007,), None, larger_is_faster, by_size=("get_num_groups",)).padded is None


def test_a_size_that_is_wrong_in_another_launch_is_not_advised(search):
    found = search((64,), None, larger_is_faster, fails=lambda _: True)
    assert (found.best.speedup, found.doubtful) == (1, ())
    assert "keep local size None. (64,) is faster, but changes the results later: x" in found.said


@pytest.mark.parametrize(
    ("facts", "objection"),
    [
        ({"fails": lambda choice: choice.options}, "changes the results later"),
        ({"has_first": False}, "first launch, which was not checked"),
        ({"builds": True}, "other builds, which were not checked"),
        ({"faithful": False}, "differ from those in the program"),
        ({"siblings": ["clock"]}, "other kernels, such as clock"),
    ],
)
def test_an_option_is_chosen_only_if_it_is_right_for_all_that_it_reaches(search, facts, objection):
    found = search((64,), None, relaxed_is_faster, **facts)
    assert found.best.choice.options == ""
    assert objection in found.said


def test_a_kernel_with_a_race_is_timed_but_nothing_is_chosen(search):
    found = search((64,), None, larger_is_faster, baseline={"is_erratic": True, "noise": WRONG})
    assert found.best.speedup == 1
    assert "64 times as fast, but its results cannot be checked" in found.said
    assert "may have a race" in found.said


def test_only_a_full_search_calls_a_size_the_best(search):
    assert "already the best of the 12 sizes" in search((4096,), None, lambda _: 1).said
    hurried = search((720, 720), None, lambda _: 1, seconds=60)
    assert "best" not in hurried.said
    assert "less likely local sizes untried. To go further, give --seconds" in hurried.said
    assert 0.7 * 60 < hurried.seconds <= 60


def test_padding_that_could_not_be_checked_still_comes_with_its_guard(search):
    found = search((10_007,), None, larger_is_faster, baseline={"is_erratic": True, "noise": WRONG})
    assert "cannot be checked. The kernel must then return at once" in found.said


def test_a_size_is_judged_over_all_sizes_of_the_kernel(search):
    def cost(choice):
        return {(4, 64): 1, (64, 4): 1.2}.get(choice.local_size, 4)

    def elsewhere(choice):
        return [0.5 if choice.local_size == (4, 64) else 3]

    assert search((256, 256), None, cost).best.choice.local_size == (4, 64)
    best = search((256, 256), None, cost, more=elsewhere).best
    assert (best.choice.local_size, round(best.speedup, 2)) == ((64, 4), 3.16)
    slower = search((256, 256), None, cost, more=lambda _: [0.5])
    assert (slower.best.speedup, "only at some of its sizes" in slower.said) == (1, True)


def test_an_option_that_only_costs_is_taken_away_before_sizes_are_tried(search):
    def cost(choice):
        return 9 if "disable" in choice.options else 1 if choice.local_size == (8,) else 2

    found = search((64,), None, cost, options="-D N=2 -cl-opt-disable")
    assert found.best == (Choice("-D N=2", (64,), (8,)), 9, None)
    assert "building without -cl-opt-disable" in found.said


def test_one_disturbed_round_does_not_hide_a_large_gain():
    original, fast = Choice("", (64,), None), Choice("", (64,), (8,))
    races = iter([[[900] * 5, [100] * 4 + [2000]], *[[[900] * 5, [100] * 5]] * 3])
    replayer = SimpleNamespace(
        launch=SimpleNamespace(original=original),
        baseline=SimpleNamespace(limits=LIMITS),
        race=lambda *_: next(races),
    )
    bench = Bench(replayer, 10, print)
    bench.trials[original] = Trial(original, 900)
    assert bench.confirm(Trial(fast, 100), original, 1.03).speedup == 9
