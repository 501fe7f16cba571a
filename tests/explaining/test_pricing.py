"""How experiments' times become findings, on a device whose times are made up."""

from types import SimpleNamespace

from benchlib.explaining.explanation import Explanation
from benchlib.explaining.pricing import Prices
from benchlib.explaining.report import nothing_found
from benchlib.explaining.suspect import Experiment, Suspect
from benchlib.tuning.differences import Difference
from benchlib.tuning.launch import Choice
from benchlib.tuning.trials import Trial

MS = 1_000_000


def taking(ms, outcome=""):
    return Choice(outcome, (round(ms * MS),), None)


class Device:
    baseline = SimpleNamespace(duration_ns=10 * MS)

    def trial(self, choice, thorough):
        difference = Difference(1, "wrong") if choice.options == "differs" else None
        return Trial(
            choice,
            choice.global_size[0],
            difference,
            "it crashed" if choice.options == "crashes" else None,
        )

    def race(self, choices, seconds):
        return [[choice.global_size[0]] * 10 for choice in choices]


def priced(limit_ms=1, **experiments):
    suspects = [Suspect(kind, [1], "Seen", "Change it", each) for kind, each in experiments.items()]
    tried = [experiment for each in experiments.values() for experiment in each]
    findings = Prices(Device(), taking(10), [taking(limit_ms), taking(20)], tried).findings(
        suspects
    )
    return {finding.kind: finding for finding in findings}


def test_findings_go_by_their_price_and_one_that_costs_nothing_is_dropped():
    found = priced(
        unpriced=[],
        small=[Experiment(taking(8))],
        free=[Experiment(taking(9.5))],
        large=[Experiment(taking(9)), Experiment(taking(2))],
    )
    assert {kind: each.speedup for kind, each in found.items()} == {
        "large": 5,
        "small": 1.25,
        "unpriced": None,
    }
    assert list(found) == ["large", "small", "unpriced"]
    assert (
        found["large"].text
        == "Seen. That costs up to 8.0 ms (5.0 times as fast without it). Change it."
    )


def test_nothing_gains_more_than_the_limit_of_memory_allows():
    assert priced(limit_ms=5, one=[Experiment(taking(0.1))])["one"].speedup == 2
    assert not priced(limit_ms=9.5, one=[Experiment(taking(0.1))], unpriced=[])
    assert priced(limit_ms=15, one=[Experiment(taking(1))])["one"].speedup == 10


def test_an_experiment_that_cannot_be_trusted_gives_no_figure():
    found = priced(
        crashed=[Experiment(taking(2, "crashes"))],
        wrong=[Experiment(taking(2, "differs"), must_agree=True)],
        mixed=[Experiment(taking(3), is_mixed=True)],
        cleared=[Experiment(taking(9.9), is_mixed=True)],
        partial=[
            Experiment(taking(5), is_partial=lambda _: True),
            Experiment(taking(2), is_mixed=True),
        ],
    )
    assert list(found) == ["partial", "crashed", "mixed"]
    assert not any(each.speedup for each in found.values())
    assert "at least 5.0 ms" in found["partial"].text


def test_one_disturbed_round_hides_no_finding(monkeypatch):
    delays = iter([20 * MS])

    def race(self, choices, seconds):
        original, *others = ([choice.global_size[0]] * 4 for choice in choices)
        others[-1][0] += next(delays, 0)
        return [original, *others]

    monkeypatch.setattr(Device, "race", race)
    assert priced(large=[Experiment(taking(5))])["large"].speedup == 2


def test_suspects_that_cost_nothing_alone_are_named_only_far_from_the_limit():
    def said(limit_ms, *kinds):
        found = Explanation(None, None, None, 10 * MS, 1 << 20, limit_ms * MS, [], suspected=kinds)
        return nothing_found(found)

    assert "strided access and costly math" in said(2, "strided access", "costly math")
    assert said(7, "strided access", "costly math").startswith("No known cause")
    assert said(2, "costly math").startswith("No known cause")
