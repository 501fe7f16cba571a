"""A recording's sampled host time: by account, by line, and by what that line was doing."""

from __future__ import annotations

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from itertools import groupby
from operator import attrgetter
from typing import TYPE_CHECKING, NamedTuple

from benchlib.accounts.calls import CallSite, site_of, split_stack
from benchlib.accounts.libraries import Libraries, libraries
from benchlib.accounts.totals import AccountTotals, by_number
from benchlib.model.calls import MAX_MOMENTS
from benchlib.model.source import Source
from benchlib.recording.sleep_log import State
from benchlib.recording.totals import MAX_NAMES, OTHER_SITE
from benchlib.runtime import background, threads
from benchlib.runtime.provenance import USER, Frame, origin

if TYPE_CHECKING:
    from benchlib.recording.recording import Recording
    from benchlib.recording.sleep_log import Doing

WORKING, ASLEEP, AWAITING_TURN, COLLECTING, ON_LOCK, ON_TIMER, IN_OPENCL, IMPORTING = range(8)
"""What a thread is doing. The turn that it awaits is with the GIL, or on a core after a sleep.
`ON_LOCK` and `ON_TIMER` are sleeps that only another thread, or only a timer, can end."""

_FOR_SLEEP_LOG: dict[int, Doing] = {
    ASLEEP: "unknown",
    ON_LOCK: "woken",
    ON_TIMER: "timer",
    IN_OPENCL: "in OpenCL",
}
_STANDARD_LIBRARY = os.path.dirname(os.__file__)
_WAITS_FOR_PROCESSES = tuple(
    os.path.join(_STANDARD_LIBRARY, name) for name in ("multiprocessing", "subprocess.py")
)
_SHARED_WITH_THREAD_POOLS = os.path.join(_STANDARD_LIBRARY, "multiprocessing", "pool.py")
_POLLS_ITS_WORKERS = os.path.join("joblib", "parallel.py")


class Stack(NamedTuple):
    """Where a sample found a thread."""

    thread: int
    account: int
    doing: int
    frames: tuple[Frame, ...]
    """Outermost first."""


class Stretch(NamedTuple):
    """Consecutive samples that found one stack. Each stands for the time since the one before."""

    stack: int
    start_ns: int
    first_ns: int
    end_ns: int
    """The moments of the sample before these, of the first, and of the last."""
    cpu_ns: int
    """The thread's CPU time from `start_ns` to `first_ns`."""
    held_ns: int
    """The part that was a wait for OpenCL, in which the thread kept the GIL."""


class Spent(NamedTuple):
    """What some host time was spent on."""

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
        """`spent`, or past the limit a coarser key: without the library's line, then any line."""
        if spent not in self.ns and len(self.ns) >= MAX_NAMES:
            spent = spent._replace(inside=spent.inside.blurred())
        if spent not in self.ns and len(self.ns) >= 2 * MAX_NAMES:
            spent = Spent(spent.account, OTHER_SITE, spent.doing)
        return spent


def add(stacks: Mapping[int, Stack], stretches: Iterable[Stretch]) -> None:
    """Add stretches, in order of time, to the host times and the sleeps of their recordings."""
    meanings = {key: meaning for key, stack in stacks.items() if (meaning := _meaning(stack))}
    for (start_ns, first_ns), together in groupby(stretches, attrgetter("start_ns", "first_ns")):
        states: defaultdict[Recording, dict[int, State]] = defaultdict(dict)
        for stretch in together:
            meaning, thread = meanings.get(stretch.stack), stacks[stretch.stack].thread
            if meaning is None or stretch.end_ns <= meaning.recording.started_ns:
                continue
            recording, spent, doing = meaning
            is_relay = doing == "process" and spent is None
            state = State(doing, first_ns, stretch.end_ns, stretch.cpu_ns, is_relay)
            states[recording][thread] = state
            if spent is not None:
                _add_host_time(recording, thread, spent, stretch)
        for recording, found in states.items():
            recording.sleeps.add(max(start_ns, recording.started_ns), first_ns, found)


def _add_host_time(recording: Recording, thread: int, spent: Spent, stretch: Stretch) -> None:
    samples, zero_ns = samples_of(recording), recording.started_ns
    start_ns = max(stretch.start_ns + stretch.held_ns - zero_ns, 0)
    if (end_ns := stretch.end_ns - zero_ns) > start_ns:
        spent = samples.within_limits(spent)
        samples.ns[spent] += end_ns - start_ns
        if spent.doing == WORKING:
            samples.moments[spent.site.source].add(thread, start_ns, end_ns)


def samples_of(recording: Recording) -> Samples:
    recording.samples = recording.samples or Samples()
    return recording.samples


class _Meaning(NamedTuple):
    """Whose sample it is, what it adds to host time, and what to the log of sleeps."""

    recording: Recording
    spent: Spent | None
    doing: Doing


def _meaning(stack: Stack) -> _Meaning | None:
    account = by_number.get(stack.account)
    if account is None or account.tree.closed or not account.tree.recording.options.sample:
        return None
    if stack.frames and stack.frames[0].file == background.__file__:  # A thread of benchlib's.
        return None
    doing = _FOR_SLEEP_LOG.get(stack.doing, "working")
    if stack.doing in (ASLEEP, ON_LOCK, ON_TIMER) and _waits_for_a_process(stack.frames):
        doing = "process"
    return _Meaning(account.tree.recording, _spent(account, stack), doing)


def _spent(account: AccountTotals, stack: Stack) -> Spent | None:
    """None for a wait, which is timed exactly, and for a library's own thread."""
    own, called = split_stack(stack.frames)
    is_users = stack.thread == threads.main.ident or (own and origin(own[-1].file) == USER)
    if stack.doing == IN_OPENCL or not is_users:
        return None
    doing = ASLEEP if stack.doing in (ON_LOCK, ON_TIMER) else stack.doing
    if any(frame.file.startswith("<frozen importlib") for frame in called):
        doing = IMPORTING
    inside = libraries(called) if doing == WORKING else Libraries()
    return Spent(account, site_of(own), doing, inside)


def _waits_for_a_process(frames: tuple[Frame, ...]) -> bool:
    """By the code that it sleeps in. A `ThreadPool` also has a thread that waits for updates."""
    file = next((f.file for f in reversed(frames) if not f.file.endswith("selectors.py")), "")
    if file == _SHARED_WITH_THREAD_POOLS:
        return False
    if any(frame.function.endswith("_wait_for_updates") for frame in frames):
        return False
    return file.startswith(_WAITS_FOR_PROCESSES) or file.endswith(_POLLS_ITS_WORKERS)
