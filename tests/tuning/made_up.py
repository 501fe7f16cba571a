"""A search on a made-up device whose times are known."""

import random
from math import inf, prod
from types import SimpleNamespace

import attrs

from benchlib.editing.proposals import Proposals
from benchlib.editing.tuner import search
from benchlib.tuning.answer import Answer
from benchlib.tuning.bench import Bench
from benchlib.tuning.checking import Checks
from benchlib.tuning.differences import Difference
from benchlib.tuning.launch import Choice, Launch
from benchlib.tuning.outcome import Judge, to_check
from benchlib.tuning.profile import Facts
from benchlib.tuning.sizes import Limits
from benchlib.tuning.trials import Baseline, Trial

LIMITS = Limits((1024, 1024, 64), 1024, False, False, False)
WRONG, ROUNDED = Difference(0.5, "out[0] is 1 instead of 2"), Difference(1e-7, "out[0] is near")


def searching(monkeypatch):
    """Unless `differs` says otherwise, every work item is needed. A trial takes a second.

    `cost` is in microseconds. `more` gives a choice's speed-ups at other sizes.
    """
    clock = SimpleNamespace(now=0)
    monkeypatch.setattr("benchlib.tuning.bench.monotonic", lambda: clock.now)

    def run(whole, local, cost, differs=lambda _: None, *, noise=0.0, seconds=1e4, **facts):
        jitter, original = random.Random(0), Choice(facts.get("options", ""), whole, local)
        launch = Launch(
            "k", "", original.options, whole, local, None, original, True, (), (), "p", 1, True
        )
        limits = LIMITS._replace(**{k: v for k, v in facts.items() if k in Limits._fields})
        baseline = Baseline("", True, limits, 1, **facts.get("baseline", {}))

        def timed(choice):
            return 1000 * cost(choice) * jitter.uniform(1 - noise, 1 + noise)

        def trial(choice, slow_ns, thorough):
            clock.now += 1
            found = differs(choice)
            if found is None and prod(choice.global_size) != prod(whole):
                found = WRONG
            return Trial(choice, inf if found and not thorough else timed(choice), found or None)

        replayer = SimpleNamespace(
            launch=launch,
            baseline=baseline,
            trial=trial,
            race=lambda choices, _: [[timed(choice) for _ in range(21)] for choice in choices],
            stop=lambda: None,
        )
        mates, siblings = facts.get("mates", []), facts.get("siblings", [])
        kernel, builds = SimpleNamespace(device_ns=900, count=9), facts.get("builds", False)
        common, began = facts.get("common", whole), clock.now
        known = Facts("k", kernel, None, 300, 1, False, common, siblings, mates, builds)
        bench = Bench(replayer, seconds, lambda _: None)
        bench.trial(original)
        found = search(bench, known, Proposals(" " * 99, facts.get("edits", ())))

        checked = attrs.evolve(launch, is_first=facts.get("has_first", True))
        checks = Checks(
            passed={choice: [checked] for choice in to_check(found)},
            saw_effect=True,
            is_faithful=facts.get("faithful", True),
        )
        checks.objections = dict.fromkeys(
            filter(facts.get("fails", lambda _: False), checks.passed), " later: x"
        )
        more = facts.get("more", lambda _: [])
        checks.speedups = {c: [(launch, ratio) for ratio in more(c)] for c in checks.passed}
        profile = SimpleNamespace(facts=lambda _: known, run_ns=lambda _, saved_ns: 1000 - saved_ns)
        answer = Answer(Judge(launch, baseline, checks, profile), found)
        figures = attrs.asdict(found, recurse=False) | answer.outcome._asdict()
        said, trials = " ".join(answer.sentences(seconds, 1)), [*bench.trials.values()]
        return SimpleNamespace(**figures, said=said, trials=trials, seconds=clock.now - began)

    return run
