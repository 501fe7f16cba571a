"""Stamps that count Apple silicon's ticks, which are simulated."""

import random
import sys

import pytest

from benchlib.runtime.ticks import Unit
from tests.support import MS, python

TICK = 3 / 125
BOOTED = 5_000 * 10**9

IN_TICKS = """
import pyopencl as cl
in_ns = cl.Event.get_profiling_info
cl.Event.get_profiling_info = lambda event, key: in_ns(event, key) * 3 // 125
"""
PROGRAM = """
import time, numpy, pyopencl as cl, benchlib
context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context, properties=cl.command_queue_properties.PROFILING_ENABLE)
buffer = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=numpy.ones(64, "f"))
spin = cl.Program(context, '''kernel void spin(global float *a) {
    float x = a[get_global_id(0)];
    for (int i = 0; i < 200000; i++) x = x * 0.999f + 0.5f;
    a[get_global_id(0)] = x; }''').build().spin
def launch():
    event = spin(queue, (64,), None, buffer)
    event.wait()
    time.sleep(0.003)
    return event
def true_ns(events):
    stamps = cl.profiling_info
    return sum(in_ns(event, stamps.END) - in_ns(event, stamps.START) for event in events)
"""


def unit_after(stamp_of, seed=0, blocking=0.3, commands=50):
    """Of a device whose stamps are a function of the host's time. Some calls are held up."""
    rng, unit, now = random.Random(seed), Unit(), BOOTED
    for _ in range(commands):
        called = now = now + int(10 ** rng.uniform(3, 8))
        delays = [int(10 ** rng.uniform(6, 9)) * (rng.random() < blocking) for _ in range(3)]
        queued = called + 1_000 + delays[0]
        returned = queued + 5_000 + delays[1]
        start = queued + 10_000
        end = start + int(10 ** rng.uniform(2, 7))
        now = max(returned, end) + delays[2]
        stamps = tuple(int(stamp_of(at)) for at in (queued, queued, start, end))
        unit.observe(called, returned, stamps, now)
    return unit


@pytest.mark.parametrize("blocking", [0, 0.3, 1])
@pytest.mark.parametrize("drift", [1, 1.0005, 0.9995])
def test_ticks_are_found(blocking, drift):
    for seed in range(50):
        assert unit_after(lambda ns: 10**9 + ns * TICK * drift, seed, blocking).is_tick


@pytest.mark.parametrize("platform", ["linux", "darwin"])
@pytest.mark.parametrize(
    "stamp_of",
    [
        lambda ns: ns,
        lambda ns: ns - BOOTED + 1,
        lambda ns: ns // MS * MS,
        lambda ns: ns // 15_625_000 * 15_625_000,
        lambda ns: ns // 10**9 * 10**9,
        lambda ns: ns % 2**32,
        lambda ns: ns / 1_000,
        lambda ns: 12_345,
        lambda ns: 0,
        lambda ns: -ns,
    ],
)
def test_no_other_clock_is_taken_for_ticks(monkeypatch, platform, stamp_of):
    monkeypatch.setattr(sys, "platform", platform)
    units = [unit_after(stamp_of, seed, seed % 3 / 2) for seed in range(300)]
    assert not any(unit.is_tick for unit in units)
    assert {(unit.ns(1_000), unit.converted(1_000)) for unit in units} == {(1_000, 1_000)}


def test_right_durations_are_not_scaled_for_a_wrong_queued():
    unit = Unit()
    for called in range(BOOTED, BOOTED + 100 * MS, 10 * MS):
        queued = int(called * TICK)
        unit.observe(called, called + 5_000, (queued, queued, queued, queued + MS), called + 2 * MS)
    assert unit.is_tick is False


@pytest.mark.parametrize(("platform", "is_tick"), [("darwin", True), ("linux", None)])
def test_on_macos_one_command_shows_the_hosts_own_ticks(monkeypatch, platform, is_tick):
    monkeypatch.setattr(sys, "platform", platform)
    assert unit_after(lambda ns: ns * TICK, blocking=0, commands=1).is_tick is is_tick


def test_invalid_stamps_stay_invalid():
    unit = unit_after(lambda ns: ns * TICK)
    assert [unit.converted(stamp) for stamp in (0, -1, 2**62, 3)] == [0, -1, 0, 125]


def run(steps):
    program = IN_TICKS + PROGRAM + steps
    return python("-c", program, env={"BENCHLIB_CORE": "python"}).stdout


def test_totals_timeline_laps_and_blame_are_in_ns(context):
    run("""
launch()
benchlib.reset()
events = [launch() for _ in range(12)]
(lap,) = benchlib.lap()
benchlib.track(events[-1], name="last")
snap = benchlib.snapshot()
(device,), commands = snap.devices, snap.timeline.commands
for ns in device.busy_ns, device.sum_ns, lap["device_ns"], sum(c.duration_ns for c in commands):
    assert abs(ns - true_ns(events)) < 12 * 100, (ns, true_ns(events))
assert [command.name for command in commands] == ["spin"] * 11 + ["last"]
assert (device.clock.rate, device.unconverted) == (None, 0)
for command, wait in zip(commands, snap.timeline.waits):
    assert command.called_ns < device.clock.to_host(command.end_ns) < wait.end_ns + 10**6
assert sum(blame.wait_ns for blame in snap.blames) > 0.1 * device.busy_ns
""")


def test_commands_from_before_the_proof_are_counted_in_the_report(context):
    report = run("""
benchlib.reset()
launch()
benchlib.flush()
events = [launch() for _ in range(8)]
assert benchlib.snapshot().devices[0].sum_ns > true_ns(events) - 8 * 100
benchlib.print(width=300)
benchlib.reset()
launch()
assert not benchlib.snapshot().devices[0].unconverted
""")
    assert "first 1 command on" in report
    assert "times the host's rate" not in report
    assert "Likely causes" not in report


@pytest.mark.parametrize("in_ticks", [True, False])
def test_tune_and_devices_get_durations_in_ns(context, in_ticks):
    check = """
from benchlib.hardware.stamps import duration_ns
event = launch()
assert abs(duration_ns(event, queue) - true_ns([event])) < 100
"""
    python(
        "-c", IN_TICKS + "cl.Event.get_profiling_info = in_ns\n" * (not in_ticks) + PROGRAM + check
    )
