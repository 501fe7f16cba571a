import json
import random

import attrs
import pytest

import benchlib
from benchlib.analysis.compare.merge import merge
from benchlib.formats.chrome import dumps
from benchlib.model.errors import BenchlibError
from benchlib.model.series import Series
from benchlib.model.timeline import Block
from tests.formats.perfetto import perfetto
from tests.pictures import (
    HOSTILE,
    MAIN,
    chromium,
    command,
    hostile_run,
    imported,
    run,
    small_run,
    unedited_run,
    with_account,
    with_timeline,
)
from tests.support import MS

SLICES = """slice join thread_track on slice.track_id = thread_track.id
    join thread using (utid) join process using (upid)"""
ARROWS = "flow join slice a on slice_out = a.id join slice b on slice_in = b.id"


@pytest.fixture(scope="module")
def engine():
    with chromium() as browser, perfetto(browser) as engine:
        yield engine


def load(engine, *snapshots):
    """Open the trace, and see that Perfetto kept all of it."""
    trace = dumps(iter(snapshots))
    engine.load(trace)
    assert engine.select("name, value", "stats where severity != 'info' and value > 0") == []
    written = sum(event["ph"] == "X" for event in json.loads(trace)["traceEvents"])
    assert len(engine.select("id", "slice")) == written


def test_blocks_lie_on_threads_and_commands_on_queues_to_the_nanosecond(engine):
    load(engine, small_run())
    outermost = f"{SLICES} where depth = 0 and category != 'critical path'"
    slices = engine.select("thread.name, slice.name, ts, dur", outermost)
    assert sorted(slices) == [
        ("MainThread", "solve/download", 29 * MS, 51 * MS),
        ("MainThread", "solve/step", 10 * MS, 19 * MS),
        ("MainThread", "solve/upload", 0, 10 * MS),
        ("MainThread", "write", 85 * MS, 15 * MS),
        ("compute", "jacobi", 12 * MS, 16 * MS),
        ("compute", "jacobi", 30 * MS, 20 * MS),
        ("compute", "jacobi", 50 * MS, 20 * MS),
        ("transfer", "device→host", 70 * MS, 10 * MS),
        ("transfer", "host→device", 1 * MS, 8 * MS),
    ]


def test_an_arrow_leads_from_each_enqueue_to_its_own_execution(engine):
    load(engine, small_run())
    assert sorted(engine.select("a.ts, a.name, b.ts", ARROWS)) == [
        (1000, "enqueue host→device", 1 * MS),
        (10 * MS, "enqueue jacobi", 12 * MS),
        (11 * MS, "enqueue jacobi", 30 * MS),
        (12 * MS, "enqueue jacobi", 50 * MS),
        (30 * MS, "enqueue device→host", 70 * MS),
    ]


def test_a_wait_says_what_it_waited_for(engine):
    load(engine, small_run())
    assert engine.select(
        "extract_arg(arg_set_id, 'args.blames[0]')", "slice where category = 'wait'"
    ) == [("solve/download waited 40.0 ms for jacobi, enqueued in solve/step",)]


@pytest.mark.parametrize("unit", [1, 1001, 7_654_321_987])
def test_no_slice_or_arrow_is_lost_however_they_overlap_touch_or_precede_their_calls(engine, unit):
    chance = random.Random(unit)

    def interval():
        start = chance.randrange(2000)
        return start * unit, (start + chance.choice([0, 1, 1, 2, 7, 40])) * unit

    commands = [command(f"k{n}", *interval(), called=interval()[0]) for n in range(400)]
    blocks = [Block(f"b{n}", *interval(), MAIN) for n in range(400)]
    load(engine, run(commands, blocks))
    lengths = dict(engine.select("name, dur", "slice where category in ('kernel', 'block')"))
    assert lengths == {c.name: c.duration_ns for c in commands} | {
        b.account: b.end_ns - b.start_ns for b in blocks
    }
    arrows = engine.select("a.name, b.name", ARROWS)
    assert sorted(arrows) == sorted((f"enqueue {c.name}", c.name) for c in commands)
    assert min(engine.select("ts", "slice")) == (0,)


def test_each_run_has_its_own_processes_and_its_own_zero(engine):
    late = run(blocks=[Block("late", 500 * MS, 501 * MS, MAIN)], rank=1)
    load(engine, small_run(rank=0), late, imported(small_run()))
    firsts = f"(select process.name, min(ts) first from {SLICES} group by upid)"
    assert sorted(engine.select("name, first", firsts)) == [
        ("run: Test GPU, on its own clock", 0),
        ("solver.py, rank 0", 0),
        ("solver.py, rank 0: Test GPU", MS),
        ("solver.py, rank 1", 0),
    ]


def test_a_cut_timeline_says_so_and_marks_the_cut_part(engine):
    kept = run([command("k", 900 * MS, 1000 * MS, called=100 * MS)])
    load(engine, with_timeline(kept, dropped_commands=5))
    assert engine.select(
        "process.name, slice.name, ts, dur", f"{SLICES} where category = 'cut'"
    ) == [("solver.py (latest part only)", "commands were cut", 0, 900 * MS)]


def test_builds_lie_on_threads_and_compiling_at_launch_on_queues(engine):
    snapshot = unedited_run()
    first, second = snapshot.timeline.commands
    load(engine, with_timeline(snapshot, commands=(attrs.evolve(first, warmup_ns=15 * MS), second)))
    compiling = f"{SLICES} where category = 'compiling'"
    assert sorted(engine.select("thread.name, slice.name, ts, dur", compiling)) == [
        ("MainThread", "building", 10 * MS, 290 * MS),
        ("compute", "compiling jacobi", 305 * MS, 15 * MS),
    ]


def test_the_critical_path_is_a_track_and_a_command_says_if_it_is_on_it(engine):
    load(engine, unedited_run())
    long = f"{SLICES} where thread.name = 'critical path' and dur > {100 * MS}"
    assert sorted(engine.select("ts, dur, slice.name", long)) == [
        (10 * MS, 290 * MS, "compiling: build"),
        (320 * MS, 400 * MS, "kernels: jacobi"),
        (720 * MS, 280 * MS, "host"),
    ]
    flag = "extract_arg(arg_set_id, 'args.on_critical_path')"
    assert engine.select(flag, "slice where category = 'kernel'") == [(1,), (1,)]


def test_a_series_is_a_counter_of_the_time_per_call(engine):
    series = Series(20 * MS, (1, 0, 4), (MS, 0, 8 * MS))
    load(engine, with_account(small_run(), "solve/step", series=series))
    counters = "counter join counter_track on track_id = counter_track.id"
    assert engine.select("name, ts, value", counters) == [
        ("solve/step: wall time per call, ms", 0, 1),
        ("solve/step: wall time per call, ms", 40 * MS, 2),
    ]


def test_a_real_run_keeps_every_command_and_its_arrow(engine, queue):
    import pyopencl as cl

    host = bytearray(1 << 16)
    buffer = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, len(host))
    for step in range(200):
        with benchlib.bill_to("copy"):
            cl.enqueue_copy(queue, buffer, host, is_blocking=step % 3 == 0)
    snapshot = benchlib.snapshot()
    load(engine, snapshot)
    assert len(engine.select("a.id", ARROWS)) == 200
    summed = engine.select(
        "extract_arg(arg_set_id, 'args.device_ns')", "slice where category = 'transfer'"
    )
    assert sum(ns for (ns,) in summed) == snapshot["copy"].device_ns


def test_no_arrow_crosses_to_a_device_on_another_clock(engine):
    snapshot = small_run()
    load(engine, attrs.evolve(snapshot, devices=(attrs.evolve(snapshot.devices[0], clock=None),)))
    assert engine.select("a.name", ARROWS) == []


def test_hostile_names_stay_text(engine):
    load(engine, hostile_run())
    named = engine.select("slice.name, thread.name", f"{SLICES} where category = 'kernel'")
    assert all(name == queue for name, queue in named)
    # Perfetto shows a backslash twice, as JSON spells it.
    assert {name.replace("\\\\", "\\") for name, _ in named} == set(HOSTILE.values())


def test_a_run_without_a_timeline_is_refused_with_the_reason():
    with pytest.raises(BenchlibError, match="merged run"):
        dumps([attrs.evolve(merge([small_run(0), small_run(1)]), members=())])
    with pytest.raises(BenchlibError, match="no stamps"):
        dumps([small_run(), imported(small_run(), stamps=False)])
