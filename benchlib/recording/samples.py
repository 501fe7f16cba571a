"""A recording's sampled host time: by account, by line, and by what that line was doing."""

from __future__ import annotations

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from benchlib.accounts.calls import CallSite, site_of, split_stack
from benchlib.accounts.libraries import Libraries, libraries
from benchlib.accounts.totals import AccountTotals, by_number
from benchlib.model.account import Account
from benchlib.model.calls import MAX_MOMENTS, UNPLACED, Inside
from benchlib.model.source import Source
from benchlib.recording.recording import Recording
from benchlib.recording.sleep_log import Doing, SleepLog
from benchlib.recording.totals import MAX_NAMES, OTHER_SITE, Cost
from benchlib.runtime import background, threads
from benchlib.runtime.provenance import USER, Frame, origin

WORKING, ASLEEP, AWAITING_TURN, COLLECTING, ON_LOCK, ON_TIMER, IN_OPENCL = range(7)
"""What a thread is doing. The turn that it awaits is with the GIL, or on a core after a sleep.
`ON_LOCK` and `ON_TIMER` are sleeps that only another thread, or only a timer, can end."""

_SLEEPS: dict[int, Doing] = {ASLEEP: "unknown", ON_LOCK: "woken", ON_TIMER: "timer"}
_PARTS = {WORKING: None, COLLECTING: "gc_ns"}
_UNPLACED_SITE = CallSite((UNPLACED,), UNPLACED)
_STANDARD_LIBRARY = os.path.dirname(os.__file__)
_WAITS_FOR_PROCESSES = tuple(
    os.path.join(_STANDARD_LIBRARY, name) for name in ("multiprocessing", "subprocess.py")
)
_SHARED_WITH_THREAD_POOLS = os.path.join(_STANDARD_LIBRARY, "multiprocessing", "pool.py")
_POLLS_ITS_WORKERS = os.path.join("joblib", "parallel.py")


class Spent(NamedTuple):
    """What some host time was spent on."""

    account: AccountTotals
    site: CallSite
    part: str | None
    """The field of `Figures` for this part of `host_ns`. None for work."""
    inside: Libraries = Libraries()


class Meaning(NamedTuple):
    """What it means to find a thread at some stack."""

    samples: Samples
    """Those of its recording."""
    spent: Spent | None
    """None for a wait, which is timed exactly, and for a library's own thread."""
    doing: Doing


class Sample(NamedTuple):
    """What one thread was doing at `end_ns`, which stands for the time since the sample before."""

    start_ns: int
    end_ns: int
    thread: int
    meaning: Meaning
    cpu_ns: int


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
    def __init__(self, recording: Recording) -> None:
        self.moments: defaultdict[tuple[Source | None, str], Moments] = defaultdict(Moments)
        """By line and function."""
        self.sleeps = SleepLog(recording.options.timeline, recording.started_ns)
        self.without_gil = False
        self._ns: Counter[Spent] = Counter()
        self._zero_ns = recording.started_ns

    def add(self, spent: Spent, thread: int, start_ns: int, end_ns: int) -> None:
        """Past the limit, time loses first the library's line, and then the program's."""
        start_ns, end_ns = max(start_ns - self._zero_ns, 0), end_ns - self._zero_ns
        if end_ns <= start_ns:
            return
        if spent not in self._ns and len(self._ns) >= MAX_NAMES:
            spent = spent._replace(inside=spent.inside.blurred())
        if spent not in self._ns and len(self._ns) >= 2 * MAX_NAMES:
            spent = Spent(spent.account, OTHER_SITE, spent.part)
        self._ns[spent] += end_ns - start_ns
        if spent.part is None and spent.site.path:
            self.moments[spent.site.source, spent.site.path[-1]].add(thread, start_ns, end_ns)

    def costs(self, accounts: Iterable[Account]) -> Iterator[Cost]:
        """The samples of an account share out its host time, which is known exactly.

        A thread that is in no block has no such total, so its samples stand as they are. So do all
        where tasks had blocks, since those count the time for which they were suspended.
        The coarse sampler bills only what it is sure of, so its samples are never scaled up.
        """
        exact = {account.path: account.host_ns or 0 for account in accounts}
        sampled, sums = list(self._ns.items()), Counter[AccountTotals]()
        for spent, ns in sampled:
            sums[spent.account] += ns
        placed = Counter[str]()
        for (account, site, part, inside), ns in sampled:
            is_billed = account.owner is account
            if is_billed and not account.tree.has_tasks:
                shared_ns = ns * exact.get(account.path, 0) // sums[account]
                ns = shared_ns if self.without_gil else min(shared_ns, ns)
            placed[account.path] += ns * is_billed
            is_idle = part == "asleep_ns" and not is_billed
            for field in ["idle_ns"] if is_idle else filter(None, ["host_ns", part]):
                yield account.path, site, field, ns
            if any(inside):
                yield account.path, site, "inside", Inside(ns, *inside)
        if not self.without_gil:
            for path, ns in (Counter(exact) - placed).items():
                yield path, _UNPLACED_SITE, "host_ns", ns


def samples_of(recording: Recording) -> Samples:
    recording.samples = recording.samples or Samples(recording)
    return recording.samples


def add(taken: list[Sample]) -> None:
    """Add samples, in order of time, to the host times and the sleeps of their recordings."""
    for start_ns, end_ns, thread, (samples, spent, _), _ in taken:
        if spent is not None:
            samples.add(spent, thread, start_ns, end_ns)
    log_sleeps(taken)


def log_sleeps(taken: Iterable[Sample]) -> None:
    for (start_ns, end_ns), together in groupby(taken, attrgetter("start_ns", "end_ns")):
        states: defaultdict[Samples, dict[int, tuple[Doing, int]]] = defaultdict(dict)
        for sample in together:
            samples, spent, doing = sample.meaning
            states[samples][sample.thread] = doing, sample.cpu_ns
            if spent is None and doing == "process":
                samples.sleeps.relays.add(sample.thread)
        for samples, found in states.items():
            samples.sleeps.add(start_ns, end_ns, found)


def meaning_of(thread: int, number: int, doing: int, frames: tuple[Frame, ...]) -> Meaning | None:
    """`number` is the account's, and the outermost frame comes first."""
    account = by_number.get(number)
    if account is None or account.tree.closed or not account.tree.recording.options.sample:
        return None
    if frames and frames[0].file == background.__file__:  # A thread of benchlib's.
        return None
    samples = samples_of(account.tree.recording)
    if doing == IN_OPENCL:
        return Meaning(samples, None, "in OpenCL")

    own, called = split_stack(frames)
    part, spent = _PARTS.get(doing, "asleep_ns"), None
    if any(frame.file.startswith("<frozen importlib") for frame in called):
        part = "import_ns"
    if thread == threads.main.ident or (own and origin(own[-1].file) == USER):
        spent = Spent(account, site_of(own), part, Libraries() if part else libraries(called))
    if doing in _SLEEPS and _waits_for_a_process(frames):
        return Meaning(samples, spent, "process")
    return Meaning(samples, spent, _SLEEPS.get(doing, "working"))


def _waits_for_a_process(frames: tuple[Frame, ...]) -> bool:
    """By the code that it sleeps in. A `ThreadPool` also has a thread that waits for updates."""
    file = next((f.file for f in reversed(frames) if not f.file.endswith("selectors.py")), "")
    if file == _SHARED_WITH_THREAD_POOLS:
        return False
    if any(frame.function.endswith("_wait_for_updates") for frame in frames):
        return False
    return file.startswith(_WAITS_FOR_PROCESSES) or file.endswith(_POLLS_ITS_WORKERS)
