import numpy as np
import pyopencl as cl
import pytest

import benchlib
from benchlib import bill_to, track
from benchlib.model.distribution import Distribution
from benchlib.recording import activity, freeze
from tests.intercept.test_folding import duration
from tests.support import HUNG_S


def native(enqueue):
    """A command that benchlib does not see, as from a native library."""
    with benchlib.paused():
        return enqueue()


def figures(account):
    return {op.name: (op.count, op.device_ns) for op in benchlib.snapshot()[account].operations}


@pytest.mark.parametrize("folded", [False, True])
def test_track_renames_a_known_command(kernels, queue, folded):
    with bill_to("a"):
        kept, renamed = kernels.bump(queue), kernels.slow(queue)
        also_kept = kernels.slow(queue)
    if folded:
        queue.finish()
    assert track(renamed, name="special") is renamed
    track(renamed)
    queue.finish()
    assert figures("a") == {
        "bump": (1, duration(kept)),
        "slow": (1, duration(also_kept)),
        "special": (1, duration(renamed)),
    }
    snap = benchlib.snapshot()
    assert snap["a"].operations[1].durations == Distribution.of([duration(also_kept)])
    assert [command.name for command in snap.timeline.commands] == ["bump", "special", "slow"]
    assert snap.coverage.total == snap.coverage.timed == 3


@pytest.mark.parametrize("timeline", [0, 100])
def test_track_renames_after_snapshots_and_checkpoints(kernels, queue, live, timeline, monkeypatch):
    monkeypatch.setattr(freeze, "_UNSETTLED_NS", HUNG_S * freeze._UNSETTLED_NS)
    benchlib.reset(timeline=timeline)
    events = [kernels.bump(queue) for _ in range(6)]
    assert figures("") == {"bump": (6, sum(map(duration, events)))}
    freeze.checkpoint(live._stacks)
    for event in events[::2]:
        track(event, name="even")
    snap = benchlib.snapshot()
    odd, even = (Distribution.of(map(duration, events[first::2])) for first in (1, 0))
    assert {op.name: op.durations for op in snap[""].operations} == {"bump": odd, "even": even}
    numbers = [(c.name, c.number) for c in snap.timeline.commands]
    assert numbers == [(name, n) for n in (1, 2, 3) for name in ("even", "bump") if timeline]


def test_track_says_when_it_is_too_late_and_counts_nothing_twice(
    kernels, queue, warned, monkeypatch
):
    monkeypatch.setattr(activity, "RECENT_GROUPS", 2)
    events = []
    for _ in range(4):
        events.append(kernels.bump(queue))
        benchlib.flush()
    with warned("could not rename"):
        track(events[0], name="old")
    track(events[3], name="new")
    assert {name: count for name, (count, _) in figures("").items()} == {"bump": 3, "new": 1}


def test_a_renamed_transfer_takes_its_bytes_along(kernels, queue):
    track(cl.enqueue_copy(queue, kernels.buffer, np.zeros(4, np.int32)), name="halo")
    (op,) = benchlib.snapshot()[""].operations
    assert (op.name, op.kind, op.nbytes, op.timed_bytes) == ("halo", "transfer", 16, 16)


def test_track_adds_a_foreign_command_once_although_addresses_are_reused(kernels, queue):
    total = 0
    with bill_to("a"):
        for _ in range(50):
            kernels.bump(queue).wait()
            event = track(native(lambda: kernels.bump(queue)), name="clblast")
            event.wait()
            track(event, name="clblast")
            total += duration(event)
            del event
    assert figures("a")["clblast"] == (50, total)
    assert figures("a")["bump"][0] == 50


def test_track_does_not_count_an_unprofiled_command_again(kernels, plain_queue):
    track(kernels.bump(plain_queue), name="named").wait()
    (op,) = benchlib.snapshot()[""].operations
    assert (op.name, op.coverage.no_profiling, op.count) == ("named", 1, 1)


def test_bad_arguments_are_named(queue, gate):
    with pytest.raises(TypeError, match=r"pyopencl\.Event, not int"):
        track(3)
    with pytest.raises(ValueError, match="user event"):
        track(gate)
    with pytest.raises(TypeError, match="a name is a str"):
        benchlib.name_queue(queue, 3)


def test_an_observer_gets_each_launch_and_cannot_harm_the_program(kernels, queue, warned):
    reports = []
    with warned("ZeroDivisionError"), benchlib.observe(lambda _: 1 / 0):
        with benchlib.observe(reports.append):
            kernels.bump(queue)
            kernels.bump(queue)
            cl.enqueue_copy(queue, np.empty(1, np.int32), kernels.buffer)
        kernels.bump(queue).wait()
    assert [(report.kernel, report.id) for report in reports] == [("bump", 1), ("bump", 2)]
    assert benchlib.snapshot().coverage.timed == 4
