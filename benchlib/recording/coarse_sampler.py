"""The sampler in Python, for where the one in C cannot run.

It needs the GIL, so it finds a thread where that lets go of it, and not where its time goes. So a
look proves nothing by itself. The time between two looks goes to the innermost call that was going
on at both, and to a line only if that call cannot have left the line.
"""

from __future__ import annotations

import dis
import inspect
import os
import sys
from collections.abc import Callable
from functools import lru_cache, partial
from types import CodeType, FrameType
from typing import NamedTuple

from benchlib.accounts.stacks import active
from benchlib.intercept import fold_lock, stream
from benchlib.recording import samples
from benchlib.runtime import background, cells, cpu_times, threads, usage
from benchlib.runtime.originals import now_ns, time
from benchlib.runtime.provenance import Frame, definition, ends_of_stack

_RESUMABLE = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_JUMPS = {*dis.hasjrel, *dis.hasjabs}
_POOLS = os.path.join("multiprocessing", "pool.py"), os.path.join("futures", "_base.py")


class _Mark:
    """As a frame's `f_trace`, it tells that frame from a later one at the same address.

    Keeping the frame would keep its variables alive. It is called only if the program traces, and
    debuggers take it for no tracing function.
    """

    def __call__(self, *_: object) -> None:
        pass

    def __bool__(self) -> bool:
        return False


_MARK = _Mark()


class Call(NamedTuple):
    address: int
    code: CodeType
    offset: int
    line: int
    is_marked: bool
    """An earlier look found this very frame. A traced module counts, since it runs only once."""


class _Loop(NamedTuple):
    offsets: range
    lines: int


class _Look(NamedTuple):
    """What a thread was doing, and its totals so far."""

    calls: list[Call]
    native_id: int | None
    account: int
    cpu_ns: int | None
    waited_ns: int
    is_waiting: bool


class CoarseSampler:
    def __init__(self) -> None:
        self._looks: dict[int, _Look] = {}
        self._looked_ns = 0
        self._queued_ns: dict[int, int] = {}
        self._awake: set[int] = set()

    def run(self, wanted: Callable[[], bool], interval_ns: Callable[[int], int]) -> None:
        while wanted() and not background.closing and (stacks := active.stacks):
            with background.no_collection():
                self._sample()
            pause_ns = interval_ns(self._looked_ns - stacks.tree.recording.started_ns)
            time.sleep(max(pause_ns, 1.25 * cpu_times.STEP_NS) / 1e9)

    def _sample(self) -> None:
        earlier, start_ns = self._looks, self._looked_ns
        self._looked_ns, self._looks = now_ns(), _look_at_threads()
        end_ns, taken, bills = self._looked_ns, [], []
        was_relayed = cpu_times.STEP_NS and _has_got_result(earlier, self._looks)
        for thread, look in self._looks.items():
            before = earlier.get(thread)
            if before is None or before.cpu_ns is None or look.cpu_ns is None:
                continue
            cpu_ns = min(max(look.cpu_ns - before.cpu_ns, 0), end_ns - start_ns)
            waited_ns = look.waited_ns - before.waited_ns
            if look.is_waiting and not waited_ns:  # In MPI or polling, since nobody knows when.
                waited_ns = end_ns - start_ns
            host_ns = max(end_ns - start_ns - max(waited_ns, 0), 0)
            work_ns = self._work_ns(thread, look.native_id, host_ns, cpu_ns)

            held = held_throughout(before.calls, look.calls, has_run=bool(cpu_ns))
            worked_until = start_ns + work_ns
            for doing, since_ns, until_ns in (
                (samples.WORKING, start_ns, worked_until),
                (samples.ASLEEP, worked_until, start_ns + host_ns),
            ):
                if since_ns < until_ns:
                    meaning = samples.meaning_of(thread, look.account, doing, held)
                    if meaning and meaning.spent and meaning.spent.site.source:
                        bill = meaning.spent, thread, since_ns, until_ns
                        bills.append(partial(meaning.samples.add, *bill))

            doing = samples.ASLEEP if 4 * work_ns < host_ns else samples.WORKING
            doing = samples.IN_OPENCL if look.is_waiting else doing
            if meaning := samples.meaning_of(thread, look.account, doing, _frames(look.calls)):
                # A thread that only wakes, or hands over a result, is missed by a clock with steps.
                if _has_moved(before, look) or (was_relayed and meaning.doing == "process"):
                    cpu_ns = max(cpu_ns, 1)
                taken.append(samples.Sample(start_ns, end_ns, thread, meaning, cpu_ns))
        self._awake &= self._looks.keys()
        self._queued_ns = {t: ns for t, ns in self._queued_ns.items() if t in self._looks}

        def add() -> None:
            samples.log_sleeps(taken)
            for bill in bills:
                bill()

        fold_lock.run_locked(add)

    def _work_ns(self, thread: int, native_id: int | None, host_ns: int, cpu_ns: int) -> int:
        """The part of `host_ns` in which a thread ran, or waited for a core.

        Asking about that wait lets go of the GIL, so it is only done where the answer counts.
        """
        nearly_all_ns, work_ns = host_ns - max(cpu_times.STEP_NS, host_ns // 10), cpu_ns
        if 0 < cpu_ns < nearly_all_ns:
            queued_ns = usage.queued_ns(native_id)
            work_ns += max(queued_ns - self._queued_ns.get(thread, queued_ns), 0)
            self._queued_ns[thread] = queued_ns
        elif not cpu_ns and host_ns and thread in self._awake and usage.is_runnable(native_id):
            work_ns = host_ns
        (self._awake.add if work_ns else self._awake.discard)(thread)
        return host_ns if work_ns and work_ns >= nearly_all_ns else work_ns


def _has_got_result(earlier: dict[int, _Look], now: dict[int, _Look]) -> bool:
    """Whether the main thread has left a wait for a pool or a future."""
    if not ((before := earlier.get(threads.main.ident)) and (look := now.get(threads.main.ident))):
        return False
    files = [call.code.co_filename for call in before.calls]
    is_waiting = files[-1].endswith("threading.py") and any(f.endswith(_POOLS) for f in files)
    return is_waiting and _has_moved(before, look)


def _has_moved(before: _Look, now: _Look) -> bool:
    return [call[:3] for call in before.calls] != [call[:3] for call in now.calls]


def held_throughout(before: list[Call], now: list[Call], has_run: bool) -> tuple[Frame, ...]:
    """The frames that a thread was in between two looks. The last has line 0 if that is unknown."""
    if (
        not has_run
        and now
        and now[-1].is_marked
        and [c[:3] for c in now] == [c[:3] for c in before]
    ):
        return _frames(now)
    offsets = {(call.address, id(call.code)): call.offset for call in before}
    for depth, call in reversed(list(enumerate(now))):
        offset = offsets.get((call.address, id(call.code)))
        # A generator may have been suspended meanwhile, and resumed by another caller.
        if call.is_marked and offset is not None and not call.code.co_flags & _RESUMABLE:
            line = call.line if _stays_on_line(call.code, offset, call.offset) else 0
            return _frames([*now[:depth], call._replace(line=line)])
    return ()


def _stays_on_line(code: CodeType, before: int, now: int) -> bool:
    """Whether a call that went from one offset to the other cannot have been on another line."""
    around = [loop for loop in _loops(code) if before in loop.offsets or now in loop.offsets]
    if not around:
        return before == now
    return all(
        loop.lines == 1 and before in loop.offsets and now in loop.offsets for loop in around
    )


@lru_cache(maxsize=1_024)
def _loops(code: CodeType) -> list[_Loop]:
    loops = []
    for jump in dis.get_instructions(code):
        if jump.opcode in _JUMPS and (offsets := range(jump.argval, jump.offset + 1)):
            spans = (s for s in code.co_lines() if s[0] < offsets.stop and offsets.start < s[1])
            loops.append(_Loop(offsets, len({line for _, _, line in spans if line})))
    return loops


def _frames(calls: list[Call]) -> tuple[Frame, ...]:
    return tuple(definition(call.code)._replace(line=call.line) for call in calls)


def _look_at_threads() -> dict[int, _Look]:
    stacks, (waiting, waited_ns) = _stacks(), stream.waiting_threads()
    known, looks = {thread.ident: thread for thread in threads.known()}, {}
    for thread, calls in stacks.items():
        native_id = getattr(known.get(thread) or threads.listed(thread), "native_id", None)
        account = known[thread].sampled[0] if thread in known else cells.DEFAULT
        account = cells.default[0] if account == cells.DEFAULT else account
        totals = cpu_times.of_thread(thread, native_id), waited_ns.get(thread, 0)
        looks[thread] = _Look(calls, native_id, account, *totals, thread in waiting)
    return looks


def _stacks() -> dict[int, list[Call]]:
    """By thread. It lets go of the frames at once, since they keep their variables alive."""
    return {
        thread: calls_of(innermost)
        for thread, innermost in sys._current_frames().items()
        if thread not in background.ours
    }


def calls_of(innermost: FrameType | None) -> list[Call]:
    """Outermost first. It marks their frames, unless a debugger or coverage traces those."""
    calls = []
    for frame in ends_of_stack(innermost):
        if (trace := frame.f_trace) is None:
            frame.f_trace = _MARK
        is_marked = trace is _MARK or (trace is not None and frame.f_code.co_name == "<module>")
        calls.append(Call(id(frame), frame.f_code, frame.f_lasti, frame.f_lineno or 1, is_marked))
    return calls
