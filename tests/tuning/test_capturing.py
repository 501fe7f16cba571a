"""One run of a program under the tap, and what can be done with its launches."""

import json
import os
import re
import shutil
from array import array

import pytest

from benchlib.cli import main
from benchlib.cli.inputs import load_merged
from benchlib.model.errors import BenchlibError
from benchlib.tuning import tap
from benchlib.tuning.arguments import Uncapturable
from benchlib.tuning.capturing import Capture, free_folder, install
from benchlib.tuning.launch import is_edited, read_launch
from benchlib.tuning.profile import Profile
from benchlib.tuning.replayer import Replayer
from tests.support import HUNG_S, REPOSITORY, needs_layer

pytestmark = [needs_layer, pytest.mark.device]


@pytest.fixture(scope="module")
def captured(context, tmp_path_factory):
    notes, staging, headers = map(tmp_path_factory.mktemp, ("notes", "staging", "headers"))
    (headers / "deep").mkdir()
    (headers / "outer.h").write_text('#pragma once\n#include "deep/inner.h"\n')
    (headers / "deep/inner.h").write_text('#include "../outer.h"\n#define INNER 7\n')
    capture = Capture(notes, staging)
    assert capture.run([str(REPOSITORY / "tests/tuning/program.py"), str(headers)], None) == 0
    shutil.rmtree(headers)
    profile = Profile(load_merged(capture.saved_runs()))
    return lambda name: capture.costliest(name, profile)


@pytest.fixture
def twice(captured, tmp_path):
    return shutil.copytree(captured("twice"), tmp_path / "twice")


@pytest.fixture
def replay(capsys, monkeypatch):
    monkeypatch.setattr("benchlib.cli.replay.RACE_S", 0)
    return lambda *words: (main(["replay", *map(str, words)]), "".join(capsys.readouterr()))


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def test_every_kind_of_argument_replays_to_the_programs_own_results(captured):
    folder = captured("mixed")
    with Replayer(folder, HUNG_S) as replayer:
        assert (replayer.baseline.from_program, replayer.baseline.noise) == (None, None)
        assert replayer.baseline.limits.uses_local_memory
    assert [memory.size for memory in replayer.launch.memories] == [64, 6144, 64]
    after = array("f", (folder / "memory0.after.bin").read_bytes())
    assert list(after) == [3 * i + 1547.5 for i in range(16)]


def test_a_clone_keeps_the_arguments_that_its_original_had(captured):
    memory, value = read_launch(captured("cloned")).arguments
    assert (memory.kind, memory.size, value.kind, value.hex) == ("memory", 4, "value", "05000000")


def test_the_launch_is_a_late_one_and_not_the_warm_up(twice):
    assert read_launch(twice).number == 8
    assert list(array("i", (twice / "memory0.before.bin").read_bytes())) == list(range(64))


def test_a_refusal_names_its_cause(captured, context):
    with pytest.raises(BenchlibError, match="gated was not captured: a user event"):
        captured("gated")
    if "NVIDIA" not in context.devices[0].platform.name:
        with pytest.raises(BenchlibError, match="argument 1 is an SVM pointer"):
            captured("shared")


def test_too_much_data_and_a_full_disk_are_refused(tmp_path, monkeypatch):
    tap.check_room(1000, tmp_path)
    with pytest.raises(Uncapturable, match=r"hold 5\.0 GB, and the limit is 4\.0 GB"):
        tap.check_room(5_000_000_000, tmp_path)
    full = shutil.disk_usage(tmp_path)._replace(free=2000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: full)
    with pytest.raises(Uncapturable, match=r"only 2\.0 kB free"):
        tap.check_room(1000, tmp_path)


def test_a_right_edit_agrees_however_it_was_saved(twice, replay):
    edit(twice / "kernel.cl", "2 * in[get_global_id(0)]", "in[get_global_id(0)] \\\n << SHIFT")
    for file in twice / "kernel.cl", twice / "launch.json":
        file.write_text(file.read_text(), encoding="utf-8-sig", newline="\r\n")
    (twice / "pyopencl.py").write_text("raise SystemExit('the folder is no module path')")
    status, said = replay(twice, "--local", "8", "--options", "-DSHIFT=1")
    assert (status, said.splitlines()[1]) == (0, "The results agree.")


def test_an_edit_that_skips_work_disagrees_though_the_output_was_already_right(twice, replay):
    edit(twice / "kernel.cl", "    out[get", "    if (get_global_id(0) < 63) out[get")
    status, said = replay(twice)
    assert status == 1
    assert "out differs by up to 126, in values up to 126" in said


def test_an_edit_that_does_not_build_gets_the_compilers_words(twice, replay):
    edit(twice / "kernel.cl", "2 * in[", "2 * nowhere[")
    status, said = replay(twice)
    assert status == 2
    assert re.search(r"does not build:\n(?s:.*)nowhere", said)


def test_a_crash_or_a_hang_costs_only_its_trial(twice, context):
    if not context.devices[0].type & 2:
        pytest.skip("a GPU may not survive this")
    trouble = "if (get_local_size(0) == 2) *(volatile global int *)8 = 1;"
    trouble += "if (get_local_size(0) == 4) for (;;) atomic_inc(out);"
    edit(twice / "original.cl", "    out[get", f"{trouble} out[get")
    edit(twice / "launch.json", '"local_size": null', '"local_size": [8]')
    with Replayer(twice, 0) as replayer:
        replayer._patience_s = HUNG_S  # For the processes that follow the one that hangs.
        original = replayer.launch.original
        hang, crash, fine = (
            replayer.trial(type(original)(original.options, (64,), (size,))) for size in (4, 2, 8)
        )
    assert crash.failure == "it crashed with SIGSEGV"
    assert hang.failure.startswith("it hung")
    assert fine.agrees


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"version": 2}, "has format 2"),
        ({"global_size": "64"}, "global_size should be a list"),
        ({"local_size": [8, 8]}, "should have one length"),
        ({"global_size": [0]}, "a size is 0"),
        ({"arguments": [{"kind": "memory", "size": 260}]}, "arguments[0] does not describe"),
        ({"options": "-Xclang -load"}, "the option -Xclang"),
        ({"has_source": False}, "could run other code"),
    ],
)
def test_a_damaged_or_foreign_launch_is_refused(twice, replay, change, cause):
    (twice / "program.bin").write_bytes(b"from elsewhere")
    (twice / "launch.json").write_text(
        json.dumps(json.loads((twice / "launch.json").read_text()) | change)
    )
    status, said = replay(twice)
    assert (status, said.count("\n")) == (2, 1)
    assert cause in said


@pytest.mark.parametrize("name", ["launch.json", "kernel.cl"])
def test_a_huge_file_is_refused_unread(twice, replay, name):
    os.truncate(twice / name, 3 << 30)
    status, said = replay(twice)
    assert (status, said.count("\n")) == (2, 1)
    assert f"{name}: larger than the limit of 512 MiB" in said


def test_a_short_or_linked_file_is_refused(twice, replay):
    outside = (twice / "memory0.before.bin").rename(twice.parent / "outside")
    (twice / "memory0.before.bin").write_bytes(b"abc")
    assert "has 3 bytes instead of 256" in replay(twice)[1]
    (twice / "memory0.before.bin").unlink()
    (twice / "memory0.before.bin").symlink_to(outside)
    assert "is a link" in replay(twice)[1]


def test_a_new_capture_overwrites_nothing_of_the_users(captured, twice, capsys):
    (twice / "notes.txt").write_text("mine")
    assert free_folder(twice.parent, "twice") == twice
    install(shutil.copytree(captured("mixed"), twice.parent / "staged"), twice)
    assert (read_launch(twice).name, (twice / "notes.txt").read_text()) == ("mixed", "mine")

    edit(twice / "kernel.cl", "2 * in[", "3 * in[")
    assert is_edited(twice)
    assert free_folder(twice.parent, "twice").name == "twice-2"
    assert main(["tune", "--kernel", "twice", "-o", str(twice), "program.py"]) == 2
    assert "holds an edited kernel.cl" in capsys.readouterr().err
