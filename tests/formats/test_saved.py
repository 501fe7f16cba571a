import json
import re
import typing

import attrs
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import benchlib
from benchlib.analysis.compare.merge import merge
from benchlib.formats import saved
from benchlib.formats.reading import loads
from benchlib.model.coverage import Coverage
from benchlib.model.device import Queue
from benchlib.model.errors import FormatError
from benchlib.model.snapshot import Snapshot
from benchlib.model.source import Source
from benchlib.model.timeline import Blame, Block, Command, Track
from tests.formats import samples
from tests.runs import account, kernel, run
from tests.schedules import PIPELINE, names, rows, schedule
from tests.support import REPOSITORY


def test_a_file_of_version_1_is_read_for_good():
    snapshot = loads(samples.SAVED)
    (process,), (device,), (build,) = snapshot.processes, snapshot.devices, snapshot.builds
    assert (process.host, process.pid, process.rank) == ("node1", 4242, 0)
    assert process.versions == {"python": "3.11.7", "benchlib": "0.1.0", "pyopencl": "2026.1.5"}
    assert (snapshot.elapsed_ns, snapshot.peak_bytes) == (1_380_109_474, 12_582_912)
    assert list(snapshot) == ["", "blur", "blur/résultat", "blur/step", "check", "setup"]
    assert snapshot.coverage == Coverage(timed=7, sync=2, no_profiling=1)

    step = snapshot["blur/step"]
    assert (step.calls, step.self_ns, step.cpu_ns) == (2, 94_969_906, 1_975_858)
    assert (step.device_ns, step.flops, step.spans.max_ns) == (181_441_218, 1 << 27, 87_656_320)
    assert step.operations[0].sources == {Source("blur.py", 17, 16, 53): 2}
    assert (snapshot["check"].errors, snapshot["setup"].build_ns) == (1, 1_011_376_854)

    assert (device.driver, device.sum_ns, device.busy_ns) == ("3.0-rc2", 186_824_770, 186_815_773)
    assert device.overlaps == {("blur", "host→device"): 8997}
    assert device.queues[2] == Queue("queue 3", profiling=False, in_order=True)
    assert device.clock.to_host(2_804_563_065_971) == 1_037_378_436
    assert snapshot.blames[0] == Blame("blur/résultat", "blur", "blur/step", True, 146_513_008)
    assert (build.kernels, build.repeats, build.repeat_ns) == ("blur", 1, 59_903_138)

    main = Track(140504985803648, "MainThread")
    assert snapshot.timeline.commands[2] == Command(
        name="blur",
        kind="kernel",
        duration_ns=89_922_234,
        account="blur/step",
        type="NDRANGE_KERNEL",
        queue=1,
        queued_ns=2_804_568_350_797,
        submit_ns=2_804_568_351_439,
        start_ns=2_804_722_419_395,
        end_ns=2_804_812_341_629,
        called_ns=1_042_640_340,
        returned_ns=1_042_694_200,
        track=main,
        source=Source("blur.py", 17, 16, 53),
        global_size=(1_048_576,),
        local_size=(64,),
        number=1,
        build_ns=59_903_138,
        warmup_ns=147_700_192,
    )
    assert snapshot.timeline.blocks[0] == Block("setup", 10_796_117, 1_042_435_536, main)
    assert snapshot.timeline.waits[1].blames[0] == snapshot.blames[0]


def test_writing_still_gives_that_file_with_the_counts_of_subtrees():
    written = json.loads(saved.dumps(loads(samples.SAVED)))
    counts = {each["path"]: each.pop("commands_total", 0) for each in written["accounts"]}
    assert written == json.loads(samples.SAVED)
    assert (counts[""], counts["blur/step"]) == (8, 4)


def keys_of(kind):
    if attrs.has(kind):
        for field in attrs.fields(attrs.resolve_types(kind)):
            yield field.name
            yield from keys_of(field.type) if field.name != "members" else ()
    for part in typing.get_args(kind):
        yield from keys_of(part)


def test_every_key_is_documented():
    page = (REPOSITORY / "docs/file-format.md").read_text(encoding="utf-8")
    keys = set(keys_of(Snapshot))
    assert {"bounds", "memory_bytes", "enqueued_at", "dropped_waits"} < keys
    assert keys - set(re.findall(r"`(\w+)`", page)) == set()


def test_a_file_of_version_1_gets_a_verdict_and_no_made_up_calls():
    snapshot = loads(samples.SAVED)
    assert (snapshot.calls, snapshot.lines) == ((), ())
    verdict = benchlib.analysis.verdict(snapshot)
    assert (verdict.bound, verdict.estimated) == ("compiling", True)


@pytest.mark.parametrize(
    "snapshot",
    [Snapshot(), merge([loads(samples.SAVED), PIPELINE]), *map(loads, samples.ALL.values())],
    ids=["empty", "merged", *samples.ALL],
)
def test_a_loaded_snapshot_equals_the_saved_one(snapshot):
    loaded = loads(saved.dumps(snapshot))
    assert loaded == snapshot
    assert hash(loaded) == hash(snapshot)


@settings(max_examples=50)
@given(st.lists(rows(), min_size=1, max_size=4), names)
def test_names_may_hold_anything(rows, name):
    billed = run(
        account(f"a{name.replace('/', '')}", [5], kernel(name, [1])), argv=(name, "\ud800")
    )
    for snapshot in (schedule(*rows), billed):
        assert loads(saved.dumps(snapshot).encode().decode()) == snapshot


def test_a_live_run_equals_its_file(context, queue, tmp_path):
    import pyopencl as cl

    buffer = cl.Buffer(context, cl.mem_flags.READ_WRITE, 64)
    with benchlib.bill_to("up/\udc80"):
        cl.enqueue_copy(queue, buffer, bytes(64))
        snapshot = benchlib.snapshot()
    benchlib.save(tmp_path / "run.json.gz", snapshot)
    assert snapshot.coverage.timed == 1
    assert benchlib.load(tmp_path / "run.json.gz") == snapshot


@pytest.mark.parametrize("key", ["count", "total_ns", "min_ns", "max_ns"])
def test_statistics_that_no_samples_could_have_are_refused(key):
    document = json.loads(samples.SAVED)
    document["accounts"][2]["spans"][key] = 2**100
    with pytest.raises(FormatError, match=r"accounts\[2\]\.spans has a count, total, extremes"):
        loads(json.dumps(document))


def test_the_timeline_spells_each_name_once():
    command = attrs.evolve(PIPELINE.timeline.commands[0], name="a rather long name")
    timeline = attrs.evolve(PIPELINE.timeline, commands=(command,) * 100)
    assert saved.dumps(attrs.evolve(PIPELINE, timeline=timeline)).count(command.name) == 1


@pytest.mark.parametrize(
    ("key", "value", "complaint"),
    [
        ("version", "1", "should be an integer, not '1'"),
        ("accounts[1].calls", -1, "should be at least 0, not -1"),
        ("accounts[1].calls", True, "should be an integer, not True"),
        ("accounts[1].self_ns", float("nan"), "should be an integer, not nan"),
        ("accounts[1].self_ns", ..., "is missing"),
        ("accounts[1].path", "", "is that of an earlier account"),
        ("accounts[1].path", "a//b", "is not an account's path"),
        ("accounts[1].path", "no/parent", "has no parent among the accounts"),
        ("accounts[2].calls", 2**200, "should be below"),
        ("devices[0].process", "nobody", "is not the id of a process"),
        ("devices[0].clock.points", [], "should be one or more, rising"),
        ("devices[0].clock.rate", 0, "should be a number from"),
        ("timeline.commands.kind.values[0]", "magic", "should be one of kernel, transfer"),
        ("timeline.commands.name.index[1]", 99, "should be below"),
        ("timeline.commands.device[1]", 1, "is not the index of a device"),
        ("timeline.commands.queue[1]", 9, "is not the index of one of its device's queues"),
        ("timeline.commands.end_ns[1]", 0, "is before its start"),
        ("timeline.commands.end_ns[1]", None, "should be null exactly where start_ns is"),
        ("timeline.commands.extra.values[0]", "[]", "should be the text of a JSON object"),
        ("timeline.blocks.end_ns", [], "has 0 rows"),
    ],
)
def test_a_damaged_value_is_named_by_its_key(key, value, complaint):
    container = document = json.loads(samples.SAVED)
    *steps, last = (int(step) if step.isdigit() else step for step in re.findall(r"\w+", key))
    for step in steps:
        container = container[step]
    if value is ...:
        del container[last]
    else:
        container[last] = value
    with pytest.raises(FormatError, match=f"^{re.escape(key)} {complaint}"):
        loads(json.dumps(document))
