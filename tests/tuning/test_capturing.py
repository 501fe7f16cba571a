"""What the tap captures, and where that goes."""

import json
import shutil
import subprocess
import sys
from array import array
from pathlib import Path

import pyopencl as cl
import pytest

from benchlib.cli import main
from benchlib.model.errors import BenchlibError
from benchlib.tuning import folders
from benchlib.tuning.launch import read_launch, read_others
from benchlib.tuning.replayer import Replayer
from benchlib.tuning.tap.arguments import Uncapturable
from benchlib.tuning.tap.launches import check_room
from tests.support import HUNG_S, needs_unix, python, until

pytestmark = pytest.mark.device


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


@pytest.mark.skipif(cl.VERSION < (2024, 3), reason="this pyopencl cannot make one")
def test_an_array_of_rows_replays(captured):
    with Replayer(captured("row"), HUNG_S) as replayer:
        assert (replayer.baseline.from_program, replayer.baseline.has_effect) == (None, True)


def test_all_of_a_few_small_launches_are_kept_and_the_first_is_checked_first(twice):
    others = list(read_others(twice).values())
    assert sorted(each.number for each in [read_launch(twice), *others]) == [*range(1, 10)]
    assert [each.is_first for each in [read_launch(twice), *others][:2]].count(True) == 1


def test_an_unchanged_buffer_is_written_once(program_run):
    capture, profile = program_run
    files = [folder / "memory0.before.bin" for folder in capture.launches("twice", profile)]
    assert len({file.stat().st_ino for file in files}) == len(set(map(Path.read_bytes, files))) == 2


def test_a_late_launch_is_checked_early_if_a_scalar_changes_there(captured):
    folder = captured("shift")
    launches = [read_launch(folder), *read_others(folder).values()]
    assert sorted(each.number for each in launches) == [*range(1, 71)]
    assert [each.number for each in launches[:3] if each.is_unusual] == [70]


def test_the_run_tells_what_a_change_must_suit(captured, program_run):
    launch, (_, profile) = read_launch(captured("sized")), program_run
    assert launch.global_size in [(24,), (64,)]
    facts = profile.facts(launch)
    assert (facts.shares_its_line, facts.has_other_builds, facts.common_size) == ([], False, (8,))
    assert {"twice", "shift", "sized"} - {*facts.siblings} == {"sized"}


def test_a_refusal_names_its_cause(captured, context):
    with pytest.raises(BenchlibError, match="gated was not captured: a user event"):
        captured("gated")
    if "NVIDIA" not in context.devices[0].platform.name:
        with pytest.raises(BenchlibError, match="argument 1 is an SVM pointer"):
            captured("shared")


def test_too_much_data_and_a_full_disk_are_refused(tmp_path, monkeypatch):
    check_room(1000, tmp_path)
    with pytest.raises(Uncapturable, match=r"hold 5\.0 GB, and the limit is 4\.0 GB"):
        check_room(5_000_000_000, tmp_path)
    full = shutil.disk_usage(tmp_path)._replace(free=2000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: full)
    with pytest.raises(Uncapturable, match=r"only 2\.0 kB free"):
        check_room(1000, tmp_path)


@needs_unix("file modes")
def test_only_the_owner_can_read_a_launch(twice):
    assert {file.stat().st_mode & 0o77 for file in [twice, *twice.rglob("*.*")]} == {0}


def test_a_new_capture_replaces_the_last_and_leaves_other_files(captured, twice):
    (twice / "notes.txt").write_text("mine")
    folders.add_result(twice, {}, {})
    assert folders.free_folder(twice.parent, "twice") == twice
    captured("mixed", twice)
    assert (read_launch(twice).name, read_others(twice)) == ("mixed", {})
    assert (twice / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize(
    "name",
    ["kernel.cl", "original.cl", "result.json", "program.bin", "other_launches/001/launch.json"],
)
def test_a_file_that_the_user_wrote_is_never_replaced(twice, capsys, name):
    (twice / name).write_text("mine")
    assert folders.free_folder(twice.parent, "twice").name == "twice-2"
    assert main(["tune", "--kernel", "twice", "-o", str(twice), "program.py"]) == 2
    assert f"would replace {twice / name}" in capsys.readouterr().err


def test_a_folder_is_not_taken_while_another_tune_searches_in_it(twice):
    other = "import sys, pathlib; from benchlib.tuning.folders import free_folder as free\n"
    other += "print(free(pathlib.Path(sys.argv[1]), 'twice').name)"
    assert folders.claim(twice)
    assert python("-c", other, twice.parent).stdout == "twice-2\n"
    folders.add_result(twice, {}, {})
    assert python("-c", other, twice.parent).stdout == "twice\n"


def test_an_edit_during_the_search_is_the_users_too(twice):
    (twice / "kernel.cl").write_text("mine")
    folders.add_result(twice, {}, {})
    assert folders.in_the_way(twice) == twice / "kernel.cl"


def test_a_list_of_written_files_cannot_name_others(twice):
    (outside := twice.parent / "outside").write_text("mine")
    stamp = f"{outside.stat().st_size} {outside.stat().st_mtime_ns}"
    written = json.loads((twice / "written.json").read_text())
    (twice / "written.json").write_text(json.dumps(written | {"../outside": stamp}))
    folders.install([], twice)
    assert outside.exists()


def test_no_copy_of_a_buffer_outlasts_a_kill(tmp_path):
    program = """
import pathlib, sys, time
from benchlib.tuning.folders import temporary
with temporary(pathlib.Path(sys.argv[1])) as folder:
    (folder / "buffer").touch()
    print(flush=True)
    time.sleep(1000)
"""
    with subprocess.Popen([sys.executable, "-c", program, tmp_path], stdout=subprocess.PIPE) as job:
        job.stdout.readline()
        assert list(tmp_path.glob("*/buffer"))
        job.kill()
    until(lambda: not list(tmp_path.iterdir()))
