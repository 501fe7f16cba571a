"""What Windows hands benchlib, or takes from it, and what must hold elsewhere too."""

import os
import shlex
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import benchlib
from benchlib.cli import main
from benchlib.formats.writing import write_atomically
from benchlib.runtime import scratch
from benchlib.runtime.portable import command_line
from benchlib.tuning import folders
from tests.support import HUNG_S, IS_WINDOWS, REPOSITORY, cli, python, until

SAVED = REPOSITORY / "tests/formats/version1.json"


@pytest.mark.parametrize("command", [["show"], ["merge", "-o", "x"], ["export", "-o", "x.csv"]])
def test_a_pattern_that_no_shell_has_expanded_is_expanded(tmp_path, monkeypatch, capsys, command):
    monkeypatch.chdir(tmp_path)
    for name in "run-1", "run-2", "run[3]":
        with benchlib.use_benchmark(benchlib.Benchmark()):
            benchlib.billed(name)(dir)()
            benchlib.save(f"{name}.json")
    assert main([*command, "run-*.json", "run[3].json"]) == 0
    text = capsys.readouterr().out + "".join(map(Path.read_text, tmp_path.glob("x*")))
    assert all(name in text for name in ("run-1", "run-2", "run[3]"))
    assert main([*command, "none-*.json"]) == 2
    assert "none-*.json" in capsys.readouterr().err


@pytest.mark.parametrize("encoding", ["cp1252", "cp437", "cp932"])
def test_a_code_page_gets_the_report_and_any_name(encoding):
    program = "import benchlib as b; b.billed('é/→ 長')(dir)(); b.print()"
    command = [sys.executable, "-m", "benchlib", "run", "--depth", "9", "-c", program]
    env = os.environ | {"PYTHONIOENCODING": encoding}
    done = subprocess.run(command, env=env, capture_output=True, check=True, timeout=HUNG_S)
    for text in done.stdout.decode(encoding), done.stderr.decode(encoding):
        assert "elapsed" in text
        assert "長" in text or r"\u9577" in text
        assert not IS_WINDOWS or {*text} - {"é", "長"} <= {*map(chr, range(128))}


@pytest.mark.parametrize("command", [["show"], ["export", "--format=csv"], ["diff", SAVED]])
def test_a_reader_that_has_gone_is_no_error(command):
    reader, writer = os.pipe()
    os.close(reader)
    words = [sys.executable, "-m", "benchlib", *command, SAVED]
    with open(writer, "wb") as pipe:
        done = subprocess.run(words, stdout=pipe, stderr=subprocess.PIPE, timeout=HUNG_S)
    assert (done.returncode, done.stderr) == (0, b"")


def test_a_file_is_replaced_though_a_reader_has_it_open_for_a_moment(tmp_path, monkeypatch):
    (file := tmp_path / "run.json").write_bytes(b"old")
    with file.open() as reader:
        monkeypatch.setattr("benchlib.runtime.portable.time.sleep", lambda _: reader.close())
        write_atomically(file, b"new")
    assert (file.read_bytes(), list(tmp_path.iterdir())) == (b"new", [file])


def test_the_null_device_takes_a_run(tmp_path):
    cli("run", "-o", os.devnull, "-c", "pass", cwd=tmp_path)
    assert not list(tmp_path.iterdir())


def test_an_input_in_a_list_of_whole_paths_is_not_replaced(tmp_path):
    (data := tmp_path / "data.json").write_text("{}")
    refused = cli("run", "-o", data, "-c", "", f"--in={tmp_path / 'other'},{data}", status=2)
    assert "is also an input" in refused.stderr


def test_a_command_to_copy_gives_its_words_back():
    words = [os.path.join("tuning", "flip"), "blur#2", "a b" + os.sep, "x&y", "", 'say "it"']
    line = command_line([sys.executable, "-c", "import sys; print(sys.argv[1:])", *words])
    assert f" {words[0]} " in line
    echo = subprocess.run(line if IS_WINDOWS else shlex.split(line), capture_output=True, text=True)
    assert echo.stdout == f"{words}\n"


def test_a_child_is_known_by_its_parent_whatever_launches_it(tmp_path):
    child = [sys.executable, "-c", "import benchlib; benchlib.billed(dir)()"]
    program = f"import subprocess; subprocess.run({child!r})"
    assert "No figures" not in cli("run", "-o", "run.json", "-c", program, cwd=tmp_path).stderr
    child, parent = (benchlib.load(f).processes[0] for f in sorted(tmp_path.glob("run*.json")))
    assert child.parent_pid == parent.pid


def test_the_installed_command_runs_a_program_and_reports_only_on_that():
    command = shutil.which("benchlib", path=os.path.dirname(sys.executable))
    words = [command, "run", "-c", "import sys; print(sys.prefix); sys.exit(5)"]
    env = os.environ | {"BENCHLIB": "print"}
    done = subprocess.run(words, env=env, capture_output=True, encoding="utf-8", timeout=HUNG_S)
    assert (done.returncode, done.stdout) == (5, f"{sys.prefix}\n")
    assert done.stderr.count("elapsed ") == 1


def test_every_kernel_gets_a_folder_of_its_own(tmp_path):
    names = "aux", "COM1", "blur", "Blur"
    claimed = [folders.free_folder(tmp_path, name) for name in names]
    assert [folder.name for folder in claimed[:3]] == ["aux-1", "COM1-1", "blur"]
    assert len(list(tmp_path.iterdir())) == len(names)
    take = (
        "import pathlib, benchlib.tuning.folders as f; print(f.free_folder(pathlib.Path(), 'aux'))"
    )
    assert python("-c", take, cwd=tmp_path).stdout == "aux-2\n"
    for folder in claimed:
        folders.add_result(folder, {}, {})
    assert [file.name for file in claimed[0].iterdir()] == ["result.json"]


def test_a_temporary_folder_goes_once_the_file_in_it_is_closed(tmp_path):
    with folders.temporary(tmp_path) as folder:
        threading.Timer(0.5, (folder / "open").open("w").close).start()
    assert not list(tmp_path.iterdir())


def test_a_temporary_folder_goes_though_its_owner_is_killed(tmp_path):
    program = """
import os, benchlib.tuning.folders as folders
with folders.temporary(".") as folder, open(folder / "open", "w"):
    os.kill(os.getpid(), 9)
"""
    python("-c", program, cwd=tmp_path, status=None)
    until(lambda: not list(tmp_path.iterdir()))


def test_the_scratch_folders_of_ended_processes_are_cleared(tmp_path):
    ended = python("-c", "from benchlib.runtime import scratch; print(scratch.prefix())").stdout
    for prefix in ended.strip(), scratch.prefix():
        (tmp_path / f"{prefix}x").mkdir()
    scratch.clear_abandoned(str(tmp_path))
    assert os.listdir(tmp_path) == [f"{scratch.prefix()}x"]
