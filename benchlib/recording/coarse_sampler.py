"""The sampler in Python, for where the one in C cannot run.

It needs the GIL, so it sees a thread only where that lets go of it: at a call or a jump back.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextlib import suppress
from types import CodeType
from typing import NamedTuple

from benchlib.accounts.stacks import active
from benchlib.intercept import fold_lock, stream
from benchlib.recording import samples
from benchlib.runtime import background, cells, threads, usage
from benchlib.runtime.originals import now_ns, time
from benchlib.runtime.provenance import Frame, definition, ends_of_stack

_GOLDEN_RATIO = 0.6180339887
"""Intervals vary by multiples of it, so as not to keep step with a loop."""
_STARVED_NS = 200_000_000
"""No thread is taken to wait for a core for longer than this."""


class _Seen(NamedTuple):
    at: Frame | None = None
    cpu_ns: int = 0
    idle_ns: int = 0
    """How long that CPU time has stood still."""
    worked_at: Frame | None = None
    queued_ns: int = 0


class CoarseSampler:
    def __init__(self) -> None:
        self._blocked_ns: dict[int, int] = {}
        self._latest: dict[int, _Seen] = {}

    def run(self, wanted: Callable[[], bool], interval_ns: Callable[[int], int]) -> None:
        before, phase = now_ns(), 0.0
        while wanted() and not background.closing and (stacks := active.stacks):
            phase = (phase + _GOLDEN_RATIO) % 1
            time.sleep(interval_ns(before - stacks.tree.recording.started_ns) * (0.5 + phase) / 1e9)
            with background.no_collection():
                self._sample(before, now := now_ns())
            before = now

    def _sample(self, start_ns: int, end_ns: int) -> None:
        places, (waiting, blocked_ns) = _places(), stream.waiting_threads()
        accounts = {thread.ident: thread.sampled[0] for thread in threads.known()}
        taken = []
        for thread, lines in places.items():
            frames = tuple(definition(code)._replace(line=line) for code, line in lines)
            asleep, cpu_ns = self._since_last_sample(thread, frames[-1], end_ns - start_ns)
            if (account := accounts.get(thread, cells.DEFAULT)) == cells.DEFAULT:
                account = cells.default[0]
            doing = samples.ASLEEP if asleep else samples.WORKING
            doing = samples.IN_OPENCL if thread in waiting else doing
            # A wait that keeps the GIL cannot be caught in the act.
            held_ns = max(blocked_ns.get(thread, 0) - self._blocked_ns.get(thread, 0), 0)
            if meaning := samples.meaning_of(thread, account, doing, frames):
                taken.append(samples.Sample(start_ns, end_ns, thread, meaning, cpu_ns, held_ns))
        self._blocked_ns = blocked_ns
        fold_lock.run_locked(lambda: samples.add(taken))

    def _since_last_sample(self, thread: int, at: Frame, ns: int) -> tuple[bool, int]:
        """Whether a thread has slept through most of those `ns`, and its CPU time in them.

        Where it was seen to work, it is more likely to have waited for a core.
        """
        if (cpu_ns := _cpu_ns(thread)) is None:
            return False, ns
        before = self._latest.get(thread, _Seen())
        used_ns = min(cpu_ns - before.cpu_ns, ns) if cpu_ns >= before.cpu_ns else ns
        # Asking lets go of the GIL, so it is only for a thread that has run a little.
        queued_ns = _queued_ns(thread) if 0 < used_ns < ns / 4 else before.queued_ns
        has_run = used_ns + queued_ns - before.queued_ns >= ns / 4
        worked_at = at if has_run and at == before.at else before.worked_at
        idle_ns = 0 if used_ns else before.idle_ns + ns
        self._latest[thread] = _Seen(at, cpu_ns, idle_ns, worked_at, queued_ns)
        return not has_run and (at != worked_at or idle_ns > _STARVED_NS), used_ns


def _queued_ns(thread: int) -> int:
    return usage.queued_ns(getattr(threads.listed(thread), "native_id", None))


def _cpu_ns(thread: int) -> int | None:
    """Without `pthread_getcpuclockid`, which can crash on a thread that has just ended."""
    native_id = getattr(threads.listed(thread), "native_id", None)
    if sys.platform == "linux" and native_id is not None:
        with suppress(OSError):
            return time.clock_gettime_ns(~native_id << 3 | 6)
    return None


def _places() -> dict[int, list[tuple[CodeType, int]]]:
    """By thread. It lets go of the frames at once, since they keep their variables alive."""
    return {
        thread: [(frame.f_code, frame.f_lineno or 1) for frame in ends_of_stack(innermost)]
        for thread, innermost in sys._current_frames().items()
        if thread not in background.ours
    }
