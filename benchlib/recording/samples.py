"""A recording's sampled host time: by account, by line, and by what that line was doing."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, NamedTuple

from benchlib.accounts.calls import CallSite, site_of, split_stack
from benchlib.accounts.libraries import Libraries, libraries
from benchlib.accounts.totals import AccountTotals, by_number
from benchlib.model.calls import MAX_MOMENTS
from benchlib.model.source import Source
from benchlib.recording.totals import MAX_NAMES, OTHER_SITE
from benchlib.runtime import threads
from benchlib.runtime.provenance import USER, Frame, origin

if TYPE_CHECKING:
    from benchlib.recording.recording import Recording

WORKING, ASLEEP, AWAITING_TURN, COLLECTING, IMPORTING = range(5)
"""What a thread is doing. The turn that it awaits is with the GIL, or on a core after a sleep."""

Stack = tuple[int, int, int, tuple[Frame, ...]]
"""A thread's ident, its account's number, what it is doing, and its frames, outermost first."""


class Spent(NamedTuple):
    account: AccountTotals
    site: CallSite
    doing: int
    inside: Libraries = Libraries()


class Moments:
    """When a line ran: one moment for each `step_ns` of its work, which grows as needed."""

    def __init__(self) -> None:
        self.kept: list[tuple[int, int]] = []
        self._step_ns, self._due_ns = 1_000_000, 0

    def add(self, thread: int, start_ns: int, end_ns: int) -> None:
        while start_ns + self._due_ns < end_ns:
            if len(self.kept) == MAX_MOMENTS:
                del self.kept[1::2]
                self._step_ns *= 2
            self.kept.append((thread, start_ns + self._due_ns))
            self._due_ns += self._step_ns
        self._due_ns -= end_ns - start_ns


class Samples:
    def __init__(self) -> None:
        self.ns: Counter[Spent] = Counter()
        self.moments: defaultdict[Source | None, Moments] = defaultdict(Moments)
        self.without_gil = False

    def within_limits(self, spent: Spent) -> Spent:
        """The places in libraries go first, and then the user's own."""
        if spent not in self.ns and len(self.ns) >= MAX_NAMES:
            spent = spent._replace(inside=spent.inside.blurred())
        if spent not in self.ns and len(self.ns) >= 2 * MAX_NAMES:
            spent = Spent(spent.account, OTHER_SITE, spent.doing)
        return spent


def add(stacks: Mapping[int, Stack], stretches: Iterable[tuple[int, int, int]]) -> None:
    """Each stretch, in order of time, is the key of a stack with its start and its end."""
    meanings = {key: _meaning(*stack) for key, stack in stacks.items()}
    for key, start_ns, end_ns in stretches:
        recording, spent = meanings[key]
        if recording is None or end_ns <= (start_ns := max(start_ns, recording.started_ns)):
            continue
        thread, _, doing, frames = stacks[key]
        if doing == ASLEEP:
            files = (f.file for f in reversed(frames) if not f.file.endswith("selectors.py"))
            recording.joins.slept(thread, start_ns, end_ns, next(files, ""))
        if spent is not None:
            samples, zero_ns = samples_of(recording), recording.started_ns
            spent = samples.within_limits(spent)
            samples.ns[spent] += end_ns - start_ns
            if spent.doing == WORKING:
                samples.moments[spent.site.source].add(thread, start_ns - zero_ns, end_ns - zero_ns)


def samples_of(recording: Recording) -> Samples:
    recording.samples = recording.samples or Samples()
    return recording.samples


def _meaning(
    thread: int, number: int, doing: int, frames: tuple[Frame, ...]
) -> tuple[Recording | None, Spent | None]:
    """A library's own threads are on no line."""
    account = by_number.get(number)
    if account is None or account.tree.closed or not account.tree.recording.options.sample:
        return None, None
    own, called = split_stack(frames)
    if thread != threads.main.ident and not (own and origin(own[-1].file) == USER):
        return account.tree.recording, None
    if any(frame.file.startswith("<frozen importlib") for frame in called):
        doing = IMPORTING
    inside = libraries(called) if doing == WORKING else Libraries()
    return account.tree.recording, Spent(account, site_of(own), doing, inside)
