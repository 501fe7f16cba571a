"""The search's decisions, on a made-up device whose times are known."""

import random
from math import inf, log2, prod
from time import monotonic
from types import SimpleNamespace

import pytest

from benchlib.tuning.differences import Difference
from benchlib.tuning.launch import Choice
from benchlib.tuning.replayer import Trial, speedup
from benchlib.tuning.search import Search
from benchlib.tuning.sizes import Limits, dividing, likeliest

LIMITS = Limits((1024, 1024, 64), 1024, False, False, False)
WRONG, ROUNDED = Difference("out", 5, 9, True), Difference("out", 1e-7, 1, True)


def search(whole, local, cost, differs=lambda choice: None, noise=0.0, **limits):
    """Unless `differs` says otherwise, every work item is needed."""
    jitter = random.Random(0)

    def timed(choice):
        return cost(choice) * jitter.uniform(1 - noise, 1 + noise)

    def trial(choice, thorough):
        found = differs(choice)
        if found is None and choice.global_size != whole:
            found = WRONG
        return Trial(choice, inf if found and not thorough else timed(choice), found or None)

    replayer = SimpleNamespace(
        launch=SimpleNamespace(original=Choice("", whole, local), has_source=True),
        baseline=SimpleNamespace(limits=LIMITS._replace(**limits)),
        trial=trial,
        race=lambda choices, _: [[timed(choice) for _ in range(21)] for choice in choices],
        stop=lambda: None,
    )
    return Search(replayer, monotonic() + 1000, lambda _: None).run()


def bowl(size, best=(4, 64)):
    return 1 + sum(abs(log2(a / b)) for a, b in zip(size or (256, 1), best, strict=True)) / 4


def test_it_finds_the_best_size_and_its_gain():
    found = search((4096, 4096), None, lambda choice: bowl(choice.local_size), noise=0.1)
    assert found.best.choice == Choice("", (4096, 4096), (4, 64))
    assert found.best.speedup == pytest.approx(4, rel=0.05)
    assert (found.inexact, found.padded, found.smaller) == ([], None, None)


@pytest.mark.parametrize("best", [(4, 64), (1, 256), (32, 32), (64, 1), (8, 8)])
def test_a_third_of_the_sizes_is_enough_to_come_upon_the_best(best):
    untried, tried = dividing(Choice("", (4096, 4096), None), LIMITS), []
    for _ in range(len(untried) // 3):
        leader = min(tried, key=lambda size: bowl(size, best), default=None)
        tried.append(likeliest(untried, tried, leader))
        untried.remove(tried[-1])
    assert best in tried


def test_the_best_size_wins_though_its_first_trial_was_disturbed():
    seen = set()

    def cost(choice):
        disturbed = choice.local_size == (4, 64) and choice not in seen
        seen.add(choice)
        return bowl(choice.local_size) * (3 if disturbed else 1)

    assert search((4096, 4096), None, cost).best.choice.local_size == (4, 64)


def test_the_luckiest_of_many_equal_sizes_is_no_gain():
    found = search((4096, 4096), (16, 16), lambda choice: 1, noise=0.3)
    assert found.best == (Choice("", (4096, 4096), (16, 16)), 1, None)


def test_a_speedup_must_stand_out_of_the_noise():
    assert speedup([100, 300] * 10, [200] * 20) == 1
    assert speedup([150] * 12 + [90] * 8, [100] * 20) == 1  # A coin often wins 12 of 20.
    assert speedup([101] * 20, [100] * 20) == 1
    assert speedup([150] * 19 + [1], [100] * 20) == 1.5


def test_one_wrong_size_rules_out_those_that_happened_to_be_right():
    def differs(choice):
        return WRONG if choice.local_size == (8,) else None

    found = search((4096,), (256,), lambda c: prod(c.local_size), differs, uses_local_memory=True)
    assert found.best.choice.local_size == (256,)
    assert found.needs_its_size.choice.local_size == (8,)
    assert max(trial.choice.local_size for trial in found.trials) == (256,)


def test_a_required_size_is_the_only_one_tried():
    found = search((1000,), (8,), lambda choice: 1, has_required_size=True)
    assert {trial.choice.local_size for trial in found.trials} == {(8,)}


def test_an_option_that_changes_results_is_shown_apart():
    def cost(choice):
        return 1 / (1 + 3 * ("relaxed" in choice.options) + ("mad" in choice.options))

    found = search((64,), None, cost, lambda c: ROUNDED if "relaxed" in c.options else None)
    assert (found.best.choice.options, found.best.speedup) == ("-cl-mad-enable", 2)
    assert [(g.choice.options, g.speedup) for g in found.inexact] == [("-cl-fast-relaxed-math", 4)]


def test_padding_and_a_smaller_global_size_are_hints_and_never_the_choice():
    found = search((100_003,), None, lambda choice: 1 / min(prod(choice.local_size or ()), 32))
    assert (found.best.speedup, found.padded.speedup) == (1, 32)
    assert found.padded.choice.padded_size[0] % 32 == 0

    def differs(choice):
        return WRONG if choice.global_size < (2048,) else False

    found = search((1 << 22,), (64,), lambda choice: choice.global_size[0], differs)
    assert (found.best.speedup, found.smaller.choice.global_size) == (1, (2048,))
