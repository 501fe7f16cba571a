"""The search among edits, on a made-up device whose times are known."""

from math import log2, prod

import pytest

from benchlib.editing.edit import Edit
from benchlib.opencl_c.splices import insertion
from benchlib.tuning.patched import Reshaping
from tests.tuning.made_up import ROUNDED, WRONG, searching


def edit(words, **fields):
    return Edit(words, (insertion(len(words), words),), **fields)


RESTRICT, SUM = edit("restrict"), edit("a long private sum")
SWAP = edit("swap", reshaping=Reshaping((1, 0)), slot=frozenset({0, 1}))
POW = edit("products", may_round=True)


@pytest.fixture
def search(monkeypatch):
    """`gains` has the factor for each set of words that a choice's changes may hold."""

    def run(gains, edits, differs=lambda words: None, best=lambda words: (32, 8), **facts):
        def cost(choice):
            words = {*getattr(choice, "changes", ())}
            sides = zip(choice.local_size or (1, 1), best(words), strict=True)
            bowl = 1 + sum(abs(log2(a / b)) for a, b in sides) / 4
            return bowl / prod(gain for key, gain in gains.items() if {*key.split("+")} <= words)

        def wrong(choice):
            return differs({*getattr(choice, "changes", ())})

        return searching(monkeypatch)((512, 256), (32, 8), cost, wrong, edits=edits, **facts)

    return run


def test_edits_that_help_only_together_are_found_and_get_their_own_size(search):
    def best(words):
        return (4, 64) if "swap" in words else (32, 8)

    found = search({"swap+restrict": 5}, [RESTRICT, SUM, SWAP], best=best, noise=0.02).rewritten
    assert ({*found.choice.changes}, found.choice.local_size) == ({"swap", "restrict"}, (4, 64))
    assert (found.choice.global_size, found.speedup) == ((256, 512), pytest.approx(5, rel=0.05))


def test_of_two_edits_with_the_same_gain_the_shorter_stays(search):
    gains = {"restrict": 3, SUM.words: 3, f"restrict+{SUM.words}": 1 / 3}
    assert search(gains, [RESTRICT, SUM]).rewritten.choice.changes == ("restrict",)


def test_an_edit_that_slows_is_taken_away(search):
    found = search({"restrict": 0.2, SUM.words: 2}, [RESTRICT, SUM])
    assert (found.rewritten.choice.changes, found.rewritten.speedup) == ((SUM.words,), 2)


def test_only_the_parts_that_gain_stay(search):
    def constants(*names):
        return edit(
            "=".join(names), parts=names, without=lambda n: constants(*sorted({*names} - {n}))
        )

    gains = dict.fromkeys(["m=n=seed", "n=seed", "m=n", "n"], 2)
    assert search(gains, [constants("m", "n", "seed")]).rewritten.choice.changes == ("n",)


def test_no_edit_is_made_for_what_a_local_size_gives(search):
    found = search({}, [RESTRICT, SWAP], best=lambda _: (8, 8), noise=0.02)
    assert (found.rewritten, found.best.choice.local_size) == (None, (8, 8))


def test_an_edit_that_changes_the_results_is_shown_apart(search):
    gains = {"restrict": 2, "products": 3}
    found = search(gains, [POW, RESTRICT], lambda words: ROUNDED if "products" in words else None)
    assert (found.rewritten.choice.changes, found.rewritten.speedup) == (("restrict",), 2)
    assert "6.0 times as fast, but changes the results: out[0] is near" in found.said


def test_the_exact_edits_are_kept_if_another_launch_rounds_differently(search):
    gains = {"restrict": 2, "products": 3}
    assert search(gains, [POW, RESTRICT]).rewritten.speedup == 6
    found = search(gains, [POW, RESTRICT], fails=lambda choice: choice.may_round)
    assert (found.rewritten.speedup, found.doubtful_edit.gain.speedup) == (2, 6)


@pytest.mark.parametrize("doubt", [{"doubt": "it is odd"}, {"needs_every_launch": True}])
def test_an_edit_in_doubt_is_never_chosen(search, doubt):
    found = search({"tile": 2}, [edit("tile", slot=frozenset({"TILE"}), **doubt)])
    assert (found.rewritten, found.doubtful_edit.gain.speedup) == (None, 2)


def test_a_wrong_guess_is_given_up_and_a_wrong_value_that_was_asked_for_is_named(search):
    guessed = [edit(f"T={'1' * n}", slot=frozenset("T"), guess="T") for n in range(1, 9)]
    asked = edit("U=3", slot=frozenset("U"), is_asked=True)
    found = search({}, [*guessed, asked], lambda words: WRONG if words else None)
    assert sum(bool(getattr(trial.choice, "changes", ())) for trial in found.trials) == 3
    assert "With U=3, out[0] is 1 instead of 2." in found.said
    assert "untried" not in found.said


def test_it_keeps_to_its_time(search):
    found = search({"swap": 2, "restrict": 2}, [RESTRICT, SUM, SWAP], seconds=40)
    assert (found.rewritten.speedup, found.seconds <= 40) == (4, True)


def test_the_time_that_edits_leave_goes_to_the_local_sizes(search):
    needed = search({}, []).seconds
    found = search({}, [RESTRICT], seconds=2 * needed)
    assert "untried" not in found.said
