"""The totals take commands over from the window, and are the same wherever the border lies."""

import random

import pytest

import benchlib
from benchlib import bill_to
from benchlib.analysis.sweep import measure
from benchlib.intercept import writer
from benchlib.intercept.records import ProgramLabel, Record, Site
from benchlib.model.device import Device
from benchlib.recording import activity, busy, window
from benchlib.recording.freeze import checkpoint
from benchlib.recording.operations import Operations
from tests.recording import feed

pytestmark = pytest.mark.usefixtures("live")

LAG = 40


@pytest.fixture
def short_window(monkeypatch):
    monkeypatch.setattr(activity, "RECENT_COMMANDS", LAG)
    monkeypatch.setattr(activity, "MAX_HELD", 5 * LAG)
    monkeypatch.setattr(activity, "STEP", LAG // 4)
    benchlib.reset(timeline=0)


def kept(live):
    chunks = live._recording.activity.window.commands.chunks
    return sum(len(group.records) for chunk in chunks for group in chunk.groups)


def play(intervals, live):
    """Fold each (start, end, name) by itself. Returns the device, and the most that was kept."""
    queue, who, most = feed.queue(), feed.caller(), 0
    for start, end, name in intervals:
        site = Site(who, "transfer" if name == "a" else "kernel", name, "ANY", queue=queue)
        writer.write(site, Record(writer.new_id(), start, start, -1, 0, start, start, start, end))
        feed.collect()
        most = max(most, kept(live))
    return benchlib.snapshot().devices[0], most


def figures(device):
    return device.sum_ns, device.busy_ns, device.kernel_busy_ns, device.overlaps, device.exact


@pytest.mark.parametrize("seed", range(20))
def test_commands_in_any_order_within_the_lag_are_exact_in_bounded_space(seed, short_window, live):
    rng, most = random.Random(seed), 8 + 4 * seed
    intervals = [(10 * n + 1, 10 * n + rng.randint(1, most), rng.choice("abc")) for n in range(500)]
    device, most = play(sorted(intervals, key=lambda i: i[0] + rng.randrange(10 * LAG)), live)
    whole = [(start, end, name, name != "a") for start, end, name in intervals]
    assert figures(device) == figures(measure(Device("d"), whole))
    assert most <= 2 * LAG


SHORT = [(10 * n + 5, 10 * n + 9, "b") for n in range(10 * LAG)]


def test_a_command_that_outlasts_the_lag_marks_the_result(short_window, live):
    device, _ = play([*SHORT, (1, 100 * LAG, "a")], live)
    assert not device.exact
    assert device.busy_ns < 100 * LAG - 1
    assert device.sum_ns == 40 * LAG + 100 * LAG - 1


@pytest.mark.parametrize(("others", "exact"), [(4 * LAG, True), (10 * LAG, False)])
def test_commands_are_held_for_one_that_still_runs(others, exact, short_window, live, monkeypatch):
    running = Site(feed.caller(), "transfer", "a", "ANY", queue=feed.queue(), blocking=True)
    monkeypatch.setitem(writer.waiting, "ours", (running, 1))
    queue, who = feed.queue(), feed.caller()
    for start, end, name in SHORT[:others]:
        feed.launch(queue, (start, start, start, end), name, who=who)
        feed.collect()
    assert kept(live) <= 6 * LAG
    del writer.waiting["ours"]
    device, _ = play([(1, 100 * LAG, "a")], live)
    assert (device.exact, device.overlaps["a", "b"] == 4 * others) == (exact, exact)


def test_old_commands_that_keep_coming_do_not_stop_the_sweep(short_window, live, monkeypatch):
    monkeypatch.setattr(busy, "MAX_AHEAD", LAG)
    device, _ = play([each for short in SHORT for each in (short, (1, 2, "a"))], live)
    assert (device.exact, device.sum_ns) == (False, 5 * len(SHORT))
    assert len(live._recording.activity.devices.all[0].busy._ahead) <= LAG * busy.INTERVAL.size


def mixed_run(seed, snapshots):
    """The figures of a made-up program, with a snapshot after so large a share of its batches."""
    benchlib.reset(timeline=5)
    rng, when, queues = random.Random(seed), random.Random(1), [feed.queue(), feed.queue()]
    program = ProgramLabel(7, "digest", "")
    for n in range(1, 400):
        with bill_to(rng.choice("ab")):
            stamps = 10 * n, 10 * n + 1, 10 * n + 2, 10 * n + rng.randint(2, 40)
            sizes = {"program": program, "global_size": (rng.randint(1, 3),)}
            who = feed.caller(rng.randint(1, 3))
            feed.launch(rng.choice(queues), stamps, rng.choice("xy"), who=who, **sizes)
        if n % 7 == 0:
            benchlib.snapshot() if when.random() < snapshots else feed.collect()
    snap = benchlib.snapshot()
    operations = [
        (op.name, op.coverage, op.durations, op.variants, op.sources_ns, op.queued_ns, op.build_ns)
        for account in snap.accounts
        for op in account.operations
    ]
    counts = [sum(op.series.counts) for account in snap.accounts for op in account.operations]
    return operations, counts, snap.lines, figures(snap.devices[0])


@pytest.mark.parametrize("limit", ["RECENT_COMMANDS", "RECENT_GROUPS"])
@pytest.mark.parametrize("snapshots", [0, 0.5])
def test_neither_the_border_nor_snapshots_change_the_totals(limit, snapshots, monkeypatch):
    all_recent = mixed_run(0, snapshots=0)
    assert sum(all_recent[1]) == 399
    monkeypatch.setattr(activity, limit, 20)
    monkeypatch.setattr(activity, "STEP", 5)
    assert mixed_run(0, snapshots) == all_recent


def test_a_checkpoint_adds_up_no_more_in_a_longer_window(live, monkeypatch):
    monkeypatch.setattr(activity, "RECENT_GROUPS", 10)
    queue, who, added, add = feed.queue(), feed.caller(), [], Operations.add
    for n in range(1, 201):
        feed.launch(queue, (n, n, n, n), who=who)
        feed.collect()
    monkeypatch.setattr(Operations, "add", lambda *both: (added.append(1), add(*both)))
    assert checkpoint(live._stacks).coverage.timed == kept(live) == 200
    assert len(added) == 10


def stepping_timeline():
    """That of a program which flushes after each step of two launches and a wait."""
    benchlib.reset(timeline=250)
    queue, who, program, ids = feed.queue(), feed.caller(), ProgramLabel(7), [writer.new_id()]
    for at in range(10, 3000, 10):
        for start in (at, at + 3):
            stamps = start, start, start, start + 1 + at % 7 // 3
            ids.append(feed.launch(queue, stamps, after=(ids[-1],), who=who, program=program))
        feed.wait(at, at + 9, queue, who)
        feed.collect()
    timeline = benchlib.snapshot().timeline
    commands = [(c.start_ns, c.number, c.build_ns, c.id - sum(c.after)) for c in timeline.commands]
    return commands, [wait.blames for wait in timeline.waits]


def test_small_batches_are_compacted_and_lose_nothing(live, monkeypatch):
    apart = stepping_timeline()
    assert (len(apart[0]), len(apart[1]), len(set(apart[1]))) == (250, 250, 3)
    for module, limit in (activity, "RECENT_GROUPS"), (activity, "STEP"), (window, "STEP"):
        monkeypatch.setattr(module, limit, 20)
    assert stepping_timeline() == apart
    kept = live._recording.activity.window
    assert max(len(lane.groups(0)) for lane in (kept.commands, kept.waits)) < 50


@pytest.mark.parametrize(("cls", "lost"), [(window.Window, 3), (Operations, 1)])
def test_what_ctrl_c_keeps_from_the_totals_is_counted(cls, lost, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr(activity, "RECENT_GROUPS", 1)
    queue = feed.queue()
    for batch in (1, 2):
        for name in "abc":
            feed.launch(queue, (batch, batch, batch, batch), name)
        if batch == 1:
            feed.collect()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(cls, "add", interrupt)
        feed.collect()
    coverage = benchlib.snapshot().coverage
    assert (coverage.timed, coverage.interrupted) == (6 - lost, lost)


def test_markers_take_no_room_from_timed_commands():
    benchlib.reset(timeline=10)
    queue, who = feed.queue(), feed.caller()
    marker = Site(who, "sync", "marker", "MARKER", "sync", queue)
    for n in range(1, 31):
        feed.launch(queue, (n, n, n, n), who=who)
        writer.write(marker, Record(writer.new_id(), n, n))
        feed.collect()
    timeline = benchlib.snapshot().timeline
    assert (len(timeline.commands), len(timeline.markers)) == (10, 10)
