"""Stamps that count Apple silicon's ticks, which are simulated."""

import json
import random

import pytest

from benchlib.runtime.ticks import Unit
from tests.support import MS, cli, python

TICK = 3 / 125
BOOTED = 5_000 * 10**9

IN_TICKS = """
import pyopencl as cl
in_ns = cl.Event.get_profiling_info
cl.Event.get_profiling_info = lambda event, key: in_ns(event, key) * 3 // 125
"""
OWN_ZERO = """
cl.Event.get_profiling_info = lambda event, key: in_ns(event, key) * 3 // 125 + 10**12
"""
APPLES = """
cl.Device.name = "Apple M2"
"""
PROGRAM = """
import time, numpy, pyopencl as cl, benchlib
context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context, properties=cl.command_queue_properties.PROFILING_ENABLE)
buffer = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=numpy.ones(64, "f"))
spin = cl.Program(context, '''kernel void spin(global float *a, int n) {
    float x = a[get_global_id(0)];
    for (int i = 0; i < n; i++) x = x * 0.999f + 0.5f;
    a[get_global_id(0)] = x; }''').build().spin
def launch(n=200_000):
    event = spin(queue, (64,), None, buffer, numpy.int32(n))
    event.wait()
    time.sleep(0.003)
    return event
def true_ns(events):
    stamps = cl.profiling_info
    return sum(in_ns(event, stamps.END) - in_ns(event, stamps.START) for event in events)
"""


def unit_after(stamp_of, seed=0, blocking=0.3, commands=50, name="a GPU"):
    """Of a device whose stamps are a function of the host's time. Some calls are held up."""
    rng, unit, now = random.Random(seed), Unit(), BOOTED
    unit.note_name(name)
    for _ in range(commands):
        called = now = now + int(10 ** rng.uniform(3, 8))
        delays = [int(10 ** rng.uniform(6, 9)) * (rng.random() < blocking) for _ in range(3)]
        queued = called + 1_000 + delays[0]
        returned = queued + 5_000 + delays[1]
        start = queued + 10_000
        end = start + int(10 ** rng.uniform(2, 7))
        now = max(returned, end) + delays[2]
        stamps = tuple(int(stamp_of(at)) for at in (queued, queued, start, end))
        unit.observe(called, returned, stamps, now, range(returned, now))
    return unit


@pytest.mark.parametrize("blocking", [0, 0.3, 1])
@pytest.mark.parametrize("drift", [1, 1.0005, 0.9995])
def test_ticks_are_found(blocking, drift):
    for seed in range(50):
        assert unit_after(lambda ns: 10**9 + ns * TICK * drift, seed, blocking).is_tick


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
def test_no_other_clock_is_taken_for_ticks(stamp_of):
    units = [unit_after(stamp_of, seed, seed % 3 / 2) for seed in range(300)]
    assert not any(unit.is_tick for unit in units)
    assert {unit.ns(1_000) for unit in units} == {1_000}


@pytest.mark.parametrize("commands", [1, 2, 3, 50])
def test_a_device_that_counts_ns_is_never_scaled(commands):
    for seed in range(2_000):
        assert not unit_after(lambda ns: ns + 10**9, seed, seed % 3 / 2, commands).is_tick


def test_right_durations_are_not_scaled_for_a_wrong_queued():
    unit = Unit()
    for called in range(BOOTED, BOOTED + 100 * MS, 10 * MS):
        queued = int(called * TICK)
        unit.observe(called, called + 5_000, (queued, queued, queued, queued + MS), called + 2 * MS)
    assert unit.is_tick is False


@pytest.mark.parametrize("blocking", [0, 1])
def test_one_command_shows_the_hosts_own_ticks(blocking):
    assert unit_after(lambda ns: ns * TICK, blocking=blocking, commands=1).is_tick


@pytest.mark.parametrize(
    ("name", "waited_ms", "is_tick", "is_in_doubt"),
    [
        ("Apple M2", 100, True, False),
        ("Apple M2", 0, None, True),
        ("a GPU", 100, None, True),
        ("a GPU", 0, None, False),
    ],
)
def test_one_sign_raises_doubt_and_two_settle_it(name, waited_ms, is_tick, is_in_doubt):
    unit, now = Unit(), BOOTED + 100 * MS
    unit.note_name(name)
    stamps = 1, 1, 1, int(99 * MS * TICK)
    unit.observe(BOOTED, BOOTED + 5_000, stamps, now, range(now - waited_ms * MS, now))
    assert (unit.is_tick, unit.is_in_doubt) == (is_tick, is_in_doubt)


def test_the_hosts_own_ns_leave_no_doubt():
    assert unit_after(lambda ns: ns, commands=1, name="Apple M2").is_tick is False


def test_invalid_stamps_stay_invalid():
    unit = unit_after(lambda ns: ns * TICK)
    assert [unit.converted(stamp) for stamp in (0, -1, 2**62, 3)] == [0, -1, 0, 0]
    assert unit.converted(BOOTED + 3) - unit.converted(BOOTED) == 125


def run(steps, device=""):
    program = IN_TICKS + device + PROGRAM + steps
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
assert device.clock.rate is None
for command, wait in zip(commands, snap.timeline.waits):
    assert command.called_ns < device.clock.to_host(command.end_ns) < wait.end_ns + 10**6
assert sum(blame.wait_ns for blame in snap.blames) > 0.1 * device.busy_ns
""")


@pytest.mark.parametrize("device", ["", OWN_ZERO + APPLES])
@pytest.mark.parametrize("look", ["benchlib.lap()", "benchlib.snapshot()", "pass"])
def test_no_command_is_too_short_however_early_it_is_added_up(context, device, look):
    steps = f"""
benchlib.reset()
events = []
for n in 2_000_000, 10, 10, 10:
    events.append(launch(n))
    {look}
snap = benchlib.snapshot()
assert snap.coverage.untimed <= {int(bool(device))}  # A busy machine spoils the wait.
assert abs(snap[""].device_ns - true_ns(events[snap.coverage.untimed :])) < 400
"""
    run(steps, device)


def test_a_command_whose_unit_is_in_doubt_is_not_timed(context):
    steps = """
benchlib.reset()
event = cl.enqueue_fill_buffer(queue, buffer, b"0", 0, 4)
queue.flush()
while event.command_execution_status:
    time.sleep(0.001)
snap = benchlib.snapshot()
assert (snap.coverage.timed, snap.coverage.untimed, snap[""].device_ns) == (0, 1, 0)
time.sleep(0.003)
events = [launch()]
assert abs(benchlib.snapshot()[""].device_ns - true_ns(events)) < 100
benchlib.print(width=300)
"""
    report = run(steps, OWN_ZERO + APPLES)
    assert "1 command not timed" in report
    assert "times the host's rate" not in report


@pytest.mark.parametrize("in_ticks", [True, False])
def test_tune_and_devices_get_durations_in_ns(context, in_ticks):
    check = """
from benchlib.hardware.stamps import duration_ns
event = launch()
assert abs(duration_ns(event, queue) - true_ns([event])) < 100
"""
    python(
        "-c",
        IN_TICKS
        + OWN_ZERO
        + "cl.Event.get_profiling_info = in_ns\n" * (not in_ticks)
        + PROGRAM
        + check,
    )


def test_a_captured_launch_is_in_ns_and_the_probes_uploads_are_not_the_programs(context, tmp_path):
    steps = """
events = [launch() for _ in range(3)]
print(benchlib.snapshot().coverage.total, *(true_ns([event]) for event in events), flush=True)
"""
    (tmp_path / "app.py").write_text(IN_TICKS + OWN_ZERO + PROGRAM + steps)
    words = "tune", "--seconds", 0.01, "app.py"
    said = cli(*words, cwd=tmp_path, env={"BENCHLIB_CORE": "python"}).stdout
    commands, *durations = map(int, said.splitlines()[0].split())
    launch = json.loads((tmp_path / "tuning/spin/launch.json").read_bytes())
    assert commands == 3
    assert abs(launch["duration_ns"] - durations[launch["position"] - 1]) < 100
