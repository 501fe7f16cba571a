"""The verdict of a report, and the few changes that are worth making."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property

import attrs

from benchlib.analysis import patterns
from benchlib.analysis.critical_path import bounds, graph
from benchlib.analysis.critical_path.bounds import Verdict
from benchlib.analysis.critical_path.graph import Graph, Subject
from benchlib.analysis.critical_path.replay import without_host_work
from benchlib.analysis.patterns import Finding
from benchlib.model import paths
from benchlib.model.calls import Line
from benchlib.model.errors import BenchlibError
from benchlib.model.snapshot import Snapshot
from benchlib.model.source import Source, whole_line
from benchlib.runtime.background import no_collection

MAX_CHANGES = 3
MAX_UNEXPLAINED = 0.2
"""With more of the critical path unexplained, there is no verdict, and no advice on latency."""

Matches = Callable[[Subject], bool]


@attrs.frozen
class Suggestion:
    finding: Finding
    """Besides the kinds of `findings`: "kernel", "transfers", "launches", "host" and "line"."""
    gain_ns: int
    """The most that it could take off the run."""
    half_gain_ns: int | None = None
    """Of a kernel or host work, which cannot be free: the gain from twice the speed."""


@attrs.frozen
class Advice:
    verdict: Verdict | None = None
    changes: tuple[Suggestion, ...] = ()
    run: Graph | None = None
    """Without it, a gain is only the finding's cost."""
    summed: bool = False
    """Whether the gains are sums over several processes."""


def advise(snapshot: Snapshot) -> Advice:
    replayable = graph.has_graph(snapshot) and not bounds.unplaced_builds_ns(snapshot)
    if not replayable or not (snapshot.timeline.commands or snapshot.timeline.waits):
        changes = tuple(Suggestion(f, f.cost_ns) for f in patterns.findings(snapshot)[:MAX_CHANGES])
        verdict = None
        with suppress(BenchlibError):
            verdict = bounds.verdict(snapshot) if snapshot.coverage.timed else None
        return Advice(verdict, changes, summed=len(snapshot.processes) > 1)
    with no_collection():
        adviser = _Adviser(snapshot)
        return Advice(adviser.verdict, adviser.best(), adviser.run)


@attrs.frozen
class _Candidate:
    finding: Finding
    topic: object
    """Of candidates that are about the same thing, only the first is kept."""
    at_most_ns: int
    gain: Callable[[float], int]
    """Given the share of the cost that remains. It may take a replay."""
    remaining: float = 0


class _Adviser:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self.run = graph.build(snapshot)
        self._path = bounds.on_path(self.run)
        self.verdict = bounds.verdict_of(bounds.by_bound(self._path, snapshot))
        self._unexplained_ns = round(self.verdict.unexplained * self.verdict.covered_ns)
        self._floor = max(patterns.MATERIAL_NS, patterns.MATERIAL_SHARE * self.verdict.covered_ns)
        self._end = self.run.moments[-1]

    def best(self) -> tuple[Suggestion, ...]:
        """Nothing gains more than its time on the critical path, which saves most replays."""
        found: dict[object, tuple[int, int, _Candidate]] = {}
        ranked = sorted(enumerate(self._candidates()), key=lambda pair: -pair[1].at_most_ns)
        for order, candidate in ranked:
            gains = sorted((gain for _, gain, _ in found.values()), reverse=True)
            least = max([self._floor, *gains[MAX_CHANGES - 1 : MAX_CHANGES]])
            rival = found.get(candidate.topic)
            if candidate.at_most_ns < (self._floor if rival else least) or (
                rival and rival[0] < order
            ):
                continue
            if (gain := candidate.gain(candidate.remaining)) >= self._floor:
                found[candidate.topic] = order, gain, candidate
        best = sorted(found.values(), key=lambda each: -each[1])[:MAX_CHANGES]
        return tuple(
            Suggestion(
                c.finding, gain, c.gain(0.5) if c.finding.kind in ("kernel", "host") else None
            )
            for _, gain, c in best
        )

    def _candidates(self) -> Iterator[_Candidate]:
        """Known patterns come first, since they have a remedy to offer."""
        trusted = self.verdict.unexplained <= MAX_UNEXPLAINED
        for finding in patterns.suspicions(self._snapshot):
            if trusted or finding.kind in ("rebuilds", "compiling", "drift"):
                yield self._of_pattern(finding)
        yield from self._of_commands(trusted)
        if trusted:
            yield from self._of_host()

    def _of_pattern(self, finding: Finding) -> _Candidate:
        kind, subject, source = finding.kind, finding.subject, finding.source
        if kind in ("rebuilds", "compiling"):
            whole = self._scaling(finding, "compiling", lambda s: s.role == "compiling")
            if kind == "compiling":
                return whole
            return attrs.evolve(whole, gain=lambda rest: min(whole.gain(rest), finding.cost_ns))
        if kind == "tiny transfers":
            tiny = {op.name for op in patterns.tiny_operations(self._snapshot[subject])}
            return self._removal(finding, lambda s: s.account == subject and s.name in tiny)
        if kind == "blocking launches":
            return self._removal(
                finding, lambda s: s.role == "waking" and whole_line(s.source) == source
            )
        if kind in ("small grid", "slow transfers"):
            topic = subject if kind == "small grid" else whole_line(source)
            scaled = self._scaling(
                finding, topic, lambda s: (s.role, s.name) == ("running", subject)
            )
            return attrs.evolve(
                scaled,
                gain=lambda rest: min(scaled.gain(rest), finding.cost_ns),
                remaining=1 / (finding.factor or 1),
            )
        if kind == "host copies":
            account = self._of_account(finding)
            return attrs.evolve(account, gain=lambda rest: min(account.gain(rest), finding.cost_ns))
        if kind == "idle device" and subject != paths.ROOT:
            return self._of_account(finding)
        # Of the root, an idle device is the last resort: its lines say more.
        cost_ns = 0 if kind == "idle device" and self._lines else finding.cost_ns
        return _Candidate(finding, kind, cost_ns, lambda _: cost_ns)

    def _of_commands(self, trusted: bool) -> Iterator[_Candidate]:
        places: dict[tuple[str, str, Source | None], Counter[Source | None]] = {}
        for subject, ns in self._path.items():
            if subject.role in ("running", "calling") and subject.kind not in ("sync", "wait"):
                launch = "kernel" if subject.role == "running" else "launches"
                kind, line = (
                    (launch, None) if subject.kind == "kernel" else ("transfers", subject.source)
                )
                places.setdefault((kind, subject.name, line), Counter())[subject.source] += ns
        for (kind, name, line), lines in places.items():
            if lines.total() < self._floor / 4 or (kind != "kernel" and not trusted):
                continue
            commands = self._snapshot.timeline.commands
            count = sum(c.name == name and line in (None, c.source) for c in commands)
            finding = Finding(kind, name, lines.total(), count, lines.most_common(1)[0][0])
            if kind == "transfers":
                yield self._removal(finding, _commands(name, line))
            elif kind == "kernel":
                yield self._scaling(finding, name, _in_role("running", name))
            elif count >= patterns.MANY:
                yield self._scaling(
                    finding, (kind, name), _in_role("calling", name), self._unexplained_ns
                )

    def _of_host(self) -> Iterator[_Candidate]:
        named = [a for a in self._snapshot.accounts if a.path and (a.host_ns or 0) >= self._floor]
        for account in named:
            cost_ns = account.host_ns or 0
            yield self._of_account(
                Finding("host", account.path, cost_ns, account.calls, account.source)
            )

        # Samples do not say when a line ran. So it counts only if it is too long to have been
        # hidden behind the device altogether.
        shown_ns = sum(
            ns for subject, ns in self._path.items() if subject.role in ("host", "calling")
        )
        hidden_ns = max(sum(line.host_ns or 0 for line in self._snapshot.lines) - shown_ns, 0)
        for line in self._lines if self.verdict.covered_ns >= 0.9 * self._end else ():
            if (ns := line.host_ns or 0) - hidden_ns >= self._floor and not self._is_billed(line):
                finding = Finding("line", line.text or "", ns, 0, Source(line.file, line.line))
                yield _Candidate(finding, finding.source, min(ns, shown_ns), self._up_to(ns))

    @cached_property
    def _lines(self) -> list[Line]:
        """Nobody can do without an import, or gains from being told of it."""
        return [
            line
            for line in self._snapshot.lines
            if line.host_ns and line.line and not line.is_import
        ]

    def _is_billed(self, line: Line) -> bool:
        """Whether its function's host time is mostly in accounts, which then speak for it."""
        calls = [
            c
            for c in self._snapshot.calls
            if (c.file, c.path[-1:]) == (line.file, (line.function,))
        ]
        return sum(c.host_ns or 0 for c in calls if not c.account) < (line.host_ns or 0) / 2

    @cached_property
    def _all_host_ns(self) -> int:
        return self._gain(self.run.lengths(lambda s: s.role not in ("host", "calling")))

    def _up_to(self, ns: int) -> Callable[[float], int]:
        return lambda _: min(ns, self._all_host_ns)

    def _of_account(self, finding: Finding) -> _Candidate:
        def gain(remaining: float) -> int:
            def saved(path: str) -> float:
                return (1 - remaining) * (path == finding.subject)

            lengths = self.run.lengths(lambda _: 1)
            return self._gain(without_host_work(self._snapshot, self.run, lengths, saved))

        on_host = sum(ns for subject, ns in self._path.items() if subject.role == "host")
        at_most_ns = min(self._snapshot[finding.subject].host_ns or 0, on_host)
        return _Candidate(finding, ("host", finding.subject), at_most_ns, gain)

    def _scaling(
        self, finding: Finding, topic: object, matches: Matches, doubt_ns: int = 0
    ) -> _Candidate:
        def gain(remaining: float) -> int:
            return self._gain(self.run.lengths(lambda s: remaining if matches(s) else 1)) - doubt_ns

        at_most_ns = sum(ns for subject, ns in self._path.items() if matches(subject))
        return _Candidate(finding, topic, at_most_ns, gain)

    def _removal(self, finding: Finding, matches: Matches) -> _Candidate:
        """What matches is free, and a wait that matches no longer waits for anything."""

        def gain(_: float) -> int:
            run = self.run
            lengths = run.lengths(lambda s: not matches(s))
            gone = [s.role == "waking" and matches(s) for s in run.subjects]
            for index in run.awaiting:
                if gone[run.edges[index][3]]:
                    lengths[index] = -math.inf
            return self._gain(lengths) - self._unexplained_ns

        # It lets host and device overlap, so it can gain more than its own time on the path.
        on_path = any(ns > 0 and matches(subject) for subject, ns in self._path.items())
        return _Candidate(
            finding, whole_line(finding.source), self.verdict.covered_ns * on_path, gain
        )

    def _gain(self, lengths: list[float]) -> int:
        return self._end - self.run.replay(lengths)


def _in_role(role: str, name: str) -> Matches:
    return lambda subject: (subject.role, subject.name) == (role, name)


def _commands(name: str, source: Source | None) -> Matches:
    return lambda subject: (subject.name, subject.source) == (name, source)
