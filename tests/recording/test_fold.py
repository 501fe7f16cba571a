"""What the readers make of a stream. Stamps that lie must not reach the figures."""

import pytest

import benchlib
from benchlib import bill_to
from benchlib.intercept import writer
from benchlib.intercept.records import ProgramLabel, Site
from benchlib.recording import activity, devices, totals
from tests.recording import feed
from tests.support import MS

EPOCH = 1_798_201_284_973_599_714

pytestmark = pytest.mark.usefixtures("live")


@pytest.mark.parametrize(
    "stamps",
    [
        pytest.param((10, 20, 0, 99), id="Intel, behind a failed user event"),
        pytest.param((0, 0, 0, 0), id="Intel, an empty range"),
        pytest.param((0, 0, EPOCH, EPOCH + 9), id="NVIDIA, stale"),
        pytest.param((1, 2, 9, 3), id="an end before its start"),
        pytest.param((1, 2, 3, -1), id="all bits set"),
    ],
)
def test_stamps_that_lie_are_counted_and_not_summed(stamps):
    queue, who = feed.queue(), feed.caller()
    feed.launch(queue, stamps, called=1, who=who)
    feed.launch(queue, (100, 101, 102, 107), who=who)
    snap = benchlib.snapshot()
    assert (snap.coverage.invalid_stamps, snap.coverage.timed, snap[""].device_ns) == (1, 1, 5)
    assert snap.devices[0].busy_ns == 5


def test_a_migration_without_stamps_leaves_no_command_missing():
    queue = feed.queue()
    feed.migrate(queue, (0, 0, 0, 0), called=1)
    feed.migrate(queue, (100, 101, 102, 107), called=100)
    snap = benchlib.snapshot()
    assert (snap.coverage.sync, snap.coverage.missing, snap[""].device_ns) == (1, 0, 5)
    assert [(each.name, each.start_ns) for each in snap.timeline.markers] == [("migrate", None)]


def test_stamps_from_1970_keep_every_nanosecond(tmp_path):
    feed.launch(feed.queue(), (EPOCH, EPOCH + 1, EPOCH + 3, EPOCH + 10), called=1)
    benchlib.save(tmp_path / "run.json")
    snap = benchlib.load(tmp_path / "run.json")
    (command,) = snap.timeline.commands
    assert (command.start_ns, command.duration_ns) == (EPOCH + 3, 7)
    assert (snap[""].operations[0].queued_ns, snap[""].operations[0].submitted_ns) == (1, 2)


def test_no_delay_is_negative_where_submit_is_out_of_order():
    queue, who = feed.queue(), feed.caller()
    feed.launch(queue, (10, 0, 30, 40), who=who)
    feed.launch(queue, (50, 90, 55, 60), who=who)
    (operation,) = benchlib.snapshot()[""].operations
    assert (operation.queued_ns, operation.submitted_ns) == (5, 20)


@pytest.mark.parametrize(("platform", "warmup_ms"), [(feed.POCL, 30), ("Intel(R) OpenCL", 0)])
def test_only_pocl_compiles_between_submit_and_start(platform, warmup_ms):
    queue, program = feed.queue(platform), ProgramLabel(7)
    feed.launch(queue, (1, 1, 2, 20 * MS), "earlier")
    for start in (50 * MS, 90 * MS):
        feed.launch(queue, (start // MS, 5, start, start + 1), program=program, global_size=(8,))
    _, first, second = benchlib.snapshot().timeline.commands
    assert (first.warmup_ns, first.build_ns) == (warmup_ms * MS, 7)
    assert (second.warmup_ns, second.build_ns) == (0, 0)


def test_the_parts_of_a_split_group_keep_their_own_wait_lists():
    queue, more = feed.queue(), {"who": feed.caller(), "program": ProgramLabel()}
    for n in (1, 2, 3):
        feed.launch(queue, (n, n, n, n), after=(n, 10 * n), **more)
    assert [c.after for c in benchlib.snapshot().timeline.commands] == [(1, 10), (2, 20), (3, 30)]


def blamed():
    return {b.name: b.wait_ns for b in benchlib.snapshot().blames}


def test_the_awaited_queue_has_first_claim_and_then_the_one_that_ended_last():
    awaited, early, late = feed.queue(), feed.queue(), feed.queue()
    feed.launch(awaited, (1, 1, 80, 100), "awaited")
    feed.launch(early, (2, 2, 5, 50), "early")
    feed.launch(late, (3, 3, 40, 90), "late")
    feed.wait(10, 105, awaited)
    assert blamed() == {"awaited": 20, "late": 40, "early": 30}


def test_a_long_wait_remembers_a_bounded_number_of_commands(monkeypatch, live):
    for limit, value in {"MAX_HELD": 30, "RECENT_COMMANDS": 10, "STEP": 0}.items():
        monkeypatch.setattr(activity, limit, value)
    benchlib.reset(timeline=0)
    queue, who = feed.queue(), feed.caller()
    monkeypatch.setitem(writer.waiting, "ours", (Site(who, "wait", "wait", blocking=True), 1))
    for batch in range(10):
        for at in range(100 * batch + 1, 100 * batch + 100, 10):
            feed.launch(queue, (at, at, at, at + 5), who=who)
        feed.collect()
    del writer.waiting["ours"]
    feed.wait(1, 2000)
    assert blamed() == {"k": 30 * 5}
    assert len(live._recording.activity.window.commands.chunks) == 1


def test_a_wait_is_blamed_on_commands_from_before_a_reset():
    with bill_to("before"):
        feed.launch(feed.queue(), (1, 1, 1, 50))
    benchlib.reset()
    feed.wait(10, 60)
    snap = benchlib.snapshot()
    assert [(b.enqueued_in, b.wait_ns) for b in snap.blames] == [("before", 40)]
    assert snap.coverage.total == 0


def test_totals_and_busy_time_stay_exact_after_the_timeline_is_cut(monkeypatch):
    monkeypatch.setattr(activity, "RECENT_COMMANDS", 20)
    monkeypatch.setattr(activity, "STEP", 5)
    benchlib.reset(timeline=10)
    queues, who = [feed.queue(), feed.queue()], feed.caller()
    for n in range(1, 301):
        feed.launch(queues[n % 2], (10 * n, 10 * n, 10 * n, 10 * n + 15), who=who)
        if n % 7 == 0:
            feed.collect()
    snap = benchlib.snapshot()
    (device,) = snap.devices
    assert (device.busy_ns, device.sum_ns, device.exact) == (3005, 4500, True)
    assert [command.number for command in snap.timeline.commands] == list(range(291, 301))
    assert snap.timeline.dropped_commands == 290


def test_short_lived_queues_meet_a_limit(warned, monkeypatch):
    monkeypatch.setattr(devices, "MAX_QUEUES", 20)
    for n in range(1, 51):
        feed.launch(feed.queue(), (n, n, n, n))
    with warned("queues past"):
        snap = benchlib.snapshot()
    assert (snap.coverage.timed, snap.left_out) == (50, {"queues": 30})
    assert [queue.name for queue in snap.devices[0].queues[19:]] == ["queue 20", "(other)"]


def test_names_made_in_a_loop_meet_a_limit(warned, monkeypatch):
    monkeypatch.setattr(totals, "MAX_NAMES", 10)
    queue = feed.queue()
    for n in range(1, 31):
        feed.launch(queue, (n, n, n, n), f"step {n}")
    with warned("kinds of command"):
        snap = benchlib.snapshot()
    assert (snap.coverage.timed, snap.left_out) == (30, {"commands": 20})
    assert len(snap[""].operations) == 11
