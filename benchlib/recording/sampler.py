"""Starts and stops the sampling of host time, and collects the samples.

Neither sampler sets a tracing function, a signal or a timer, so they run beside profilers,
coverage and debuggers. runtime/_sampler.c also leaves the GIL alone.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cache
from itertools import islice
from typing import Any

from benchlib.accounts.stacks import active
from benchlib.intercept import fold_lock
from benchlib.recording import samples
from benchlib.runtime import background, cells, compiled, threads
from benchlib.runtime.provenance import Frame

SHORTEST_NS, LONGEST_NS = 1_000_000, 20_000_000
SAMPLES = 2_000
"""The interval grows to the recording's length over this, for shares within 3 percentage points."""

_native = compiled.load("benchlib.runtime._sampler")
_layer = compiled.load("benchlib.intercept._layer")
if _native is None:  # Not on the sampler's thread, which would wait for the GIL at each file.
    from benchlib.recording.coarse_sampler import CoarseSampler


def wanted() -> bool:
    return bool(active.stacks and active.stacks.tree.recording.options.sample)


def follow_options() -> None:
    """Sample if the current recording wants that. Call it whenever that is another one."""
    if _native is None:
        if wanted() and (stacks := active.stacks):
            samples.samples_of(stacks.tree.recording)  # Or a short run's host time would be 0.
        background.keep_running("sampler", _sample_coarsely, wanted)
    elif wanted() and not background.closing and (stacks := active.stacks):
        recording = stacks.tree.recording
        samples.samples_of(recording).without_gil = True
        _follow_threads()
        if _native.start(recording.started_ns, SHORTEST_NS, LONGEST_NS, SAMPLES):
            background.keep_running("sampler", _collect_full_batches, _native.is_running)
    else:
        _native.stop()


def collect() -> None:
    """Give the recordings their latest samples. For one who holds the fold lock."""
    if _native is not None:
        samples.add(list(_unpack(*_native.take())))


def _unpack(places: list[Any], packed: bytes) -> Iterator[samples.Sample]:
    """A sample is seven integers, and then the keys of its stack's lines, outermost first."""
    frames = {key: Frame(*place) for key, *place in places}

    @cache
    def meaning(thread: int, account: int, doing: int, *lines: int) -> samples.Meaning | None:
        return samples.meaning_of(thread, account, doing, tuple(map(frames.__getitem__, lines)))

    words = iter(memoryview(packed).cast("q"))
    for start_ns, end_ns, cpu_ns, thread, account, doing, depth in zip(*[words] * 7, strict=True):
        if found := meaning(thread, account, doing, *islice(words, depth)):
            yield samples.Sample(start_ns, end_ns, thread, found, cpu_ns)


def _collect_full_batches() -> Iterator[Callable[[], object]]:
    while _native.is_running():
        yield _native.wait_until_full
        with background.no_collection():
            fold_lock.run_locked(collect)


def _follow_threads() -> None:
    known = [(t.native_id, t.sampled, t.waiting) for t in threads.known()]
    _native.follow(cells.default, known, _layer and _layer.is_waiting())


def _sample_coarsely() -> None:
    CoarseSampler().run(wanted, lambda ns: min(max(ns // SAMPLES, SHORTEST_NS), LONGEST_NS))


if _native is not None:
    threads.on_first_use.append(lambda _: _follow_threads() if _native.is_running() else None)
    background.on_close.append(_native.stop)
