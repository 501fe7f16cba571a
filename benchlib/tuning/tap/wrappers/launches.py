"""Counts every launch, and shows the listener the same ones as native/tap.c does."""

from __future__ import annotations

import functools
from collections.abc import Callable
from itertools import zip_longest
from operator import mul
from typing import Any
from weakref import WeakKeyDictionary

import attrs
import pyopencl as cl

from benchlib.intercept.records import ProgramLabel
from benchlib.intercept.wrappers.builds import label_of
from benchlib.runtime.faults import raise_unless_ours
from benchlib.runtime.imports import replace_everywhere
from benchlib.tuning import usage
from benchlib.tuning.launch import Size
from benchlib.tuning.tap.call import Call, Tapped
from benchlib.tuning.tap.wrappers import arguments, telling, user_events

ALL_SHOWN, MOST_SHOWN = 64, 2_048
"""So many of a kernel's first launches at each pair of sizes: always, and while there is time."""

Sizes = tuple[Size | None, Size, Size | None]
"""The offset, the global size and the local size."""


@attrs.define
class _Count:
    launches: int = 0
    shown_at: int = 0


@attrs.define
class _Code:
    """What all kernel objects of one function of one build share."""

    counts: dict[tuple[Size, Size | None], _Count] = attrs.Factory(dict)
    shown: usage.Usage | None = None
    """What holds for the launches that were shown, whatever their sizes."""
    latest: object = None
    """The arguments and the offset of the last of those."""


_codes: WeakKeyDictionary[ProgramLabel, dict[str, _Code]] = WeakKeyDictionary()


def install() -> None:
    original = cl.enqueue_nd_range_kernel
    replace_everywhere([(original, _launching(original))])


def _launching(original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def enqueue_nd_range_kernel(
        queue: Any,
        kernel: Any,
        global_work_size: Any,
        local_work_size: Any,
        global_work_offset: Any = None,
        wait_for: Any = None,
        g_times_l: Any = False,
        allow_empty_ndrange: Any = False,
    ) -> Any:
        # An iterator can be read only once.
        given = global_work_offset, global_work_size, local_work_size, wait_for
        offset, whole, local, wait_for = [
            tuple(each) if hasattr(each, "__next__") else each for each in given
        ]
        is_shown, is_missed, event = False, False, None
        try:
            if not telling.is_listening():
                try:
                    sizes = _sizes(offset, whole, local, g_times_l)
                    is_shown = _count(queue, kernel, sizes, wait_for)
                except Exception as error:  # If the call is wrong, pyopencl will say how.
                    raise_unless_ours(error)
                    is_missed = True
            options = wait_for, g_times_l, allow_empty_ndrange
            event = original(queue, kernel, whole, local, offset, *options)
            if is_missed:
                telling.tell("note_unseen", [kernel.function_name])
            return event
        finally:
            if is_shown:
                telling.tell("after_launch", 0 if event is None else event.int_ptr)

    return enqueue_nd_range_kernel


def _sizes(offset: Any, whole: Any, local: Any, g_times_l: bool) -> Sizes:
    """As the driver gets them."""
    offset, whole = None if offset is None else tuple(map(int, offset)), tuple(map(int, whole))
    local = None if local is None else tuple(map(int, local))
    if g_times_l and local is not None:
        whole, local = zip(*zip_longest(whole, local, fillvalue=1), strict=True)
        whole, offset = tuple(map(mul, whole, local)), offset and tuple(map(mul, offset, local))
    return offset, whole, local


def _count(queue: Any, kernel: Any, sizes: Sizes, wait_for: Any) -> bool:
    """Returns whether it has shown the launch."""
    offset, whole, local = sizes
    if 0 in whole or 0 in (local or ()):  # No work item runs.
        return False
    tapped = arguments.for_launch(kernel)
    name, program = label_of(kernel)
    codes = _codes.get(program) or _codes.setdefault(program, {})
    code = codes.get(name) or codes.setdefault(name, _Code())
    count = code.counts.get((whole, local)) or code.counts.setdefault((whole, local), _Count())
    count.launches = number = count.launches + 1
    before = now = code.shown
    if (tapped, offset) != code.latest:
        now = _usage(tapped, offset is not None)
        now = now.merged(before or now)
    if now == before and not _is_regular(number):
        return False
    stands_for, count.shown_at = max(number - count.shown_at, 0), max(number, count.shown_at)
    awaited = [event.int_ptr for event in (() if wait_for is None else wait_for)]
    subject = queue.int_ptr, name, program.address, program.digest, tapped, *sizes, awaited
    is_unusual = before not in (None, now)
    call = Call(*subject, stands_for, is_unusual, user_events.may_hold_back())
    telling.tell("before_launch", call)
    code.shown, code.latest = now, (tapped, offset)  # Not before: Ctrl-C may keep it unshown.
    return True


def _usage(tapped: tuple[Tapped, ...], has_offset: bool) -> usage.Usage:
    """Here a sampler and the size of local memory count as scalars."""
    seen = [("value", *each[1:]) if each.kind in ("local", "sampler") else each for each in tapped]
    return usage.of_launch(seen, (), None, has_offset)


def _is_regular(number: int) -> bool:
    """The first launches are all shown, and then four in each doubling of their count."""
    if number <= (MOST_SHOWN if telling.has_time else ALL_SHOWN):
        return True
    return number % (1 << (number - 1).bit_length() - 3) == 0
