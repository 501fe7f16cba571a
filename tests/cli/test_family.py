"""`benchlib run` follows Python children however they start."""

import re
import shutil

import pytest

import benchlib
from tests.support import NO_PYTHON, REPORT, cli, need, needs_fork, python

WORK = """
import multiprocessing, os, subprocess, sys, benchlib
@benchlib.billed("task")
def task(_=None):
    pass
CHILD = [sys.executable, "-c", "import work; work.task()"]
LINGERING = [*CHILD[:2], CHILD[2] + "; print(flush=True); import time; time.sleep(600)"]
def end(child):
    child.stdout.readline(), child.terminate(), child.communicate()
SHELL_LINE = f'"{sys.executable}" -c "import work; work.task()"'
"""
WAYS = {
    "subprocess": "[subprocess.run(CHILD) for _ in range(4)]",
    "an environment of its own": "[subprocess.run(CHILD, env=OWN) for _ in range(4)]",
    "a shell": "[subprocess.run(SHELL_LINE, shell=True) for _ in range(4)]",
    "with Pool": "with multiprocessing.get_context('fork').Pool(2) as p: p.map(task, range(4))",
    "with Pool, spawned": (
        "with multiprocessing.get_context('spawn').Pool(2) as p: p.map(task, range(4))"
    ),
    "worker": "with multiprocessing.Pool(2) as p: p.map(benchlib.worker(task), range(4))",
    "terminated": "[end(subprocess.Popen(LINGERING, stdout=-1)) for _ in range(4)]",
    "joblib": "import joblib; joblib.Parallel(2)(joblib.delayed(task)() for _ in range(4))",
}


def write(folder, statement):
    (folder / "work.py").write_text(WORK)
    own = (
        "OWN = {k: v for k, v in os.environ.items() if k not in ('PYTHONPATH', 'BENCHLIB_FAMILY')}"
    )
    program = f"from work import *\n{own}\nif __name__ == '__main__':\n    {statement}"
    (folder / "main.py").write_text(program)


@pytest.mark.parametrize(
    "way", [pytest.param(way, marks=[needs_fork] * ("fork" in WAYS[way])) for way in WAYS]
)
@pytest.mark.peer
def test_one_report_and_files_that_merge_to_the_right_totals(tmp_path, way):
    if way == "joblib":
        need("joblib")
    write(tmp_path, WAYS[way])
    text = cli("run", "-o", "run.json", "main.py", cwd=tmp_path).stderr
    assert text.count(" · elapsed ") == 1
    assert re.search(r"^task +4 ", text, re.M)
    assert "No figures" not in text
    assert benchlib.merge(map(benchlib.load, tmp_path.glob("run*.json")))["task"].calls == 4


@pytest.mark.parametrize(
    "statement",
    [
        "subprocess.run([sys.executable, '-I', '-c', 'pass'])",
        "subprocess.run([sys.executable, '-c', 'import os; os.kill(os.getpid(), 9)'])",
    ],
)
def test_a_child_that_could_not_be_followed_is_mentioned(tmp_path, statement):
    write(tmp_path, f"subprocess.run({NO_PYTHON}); {statement}")
    assert "No figures from 1 child process:" in cli("run", "main.py", cwd=tmp_path).stderr


def test_a_child_has_its_own_path_and_its_own_sitecustomize(tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text("mine = True")
    child = "import sys, sitecustomize; print(sys.path, sitecustomize.mine)"
    write(tmp_path, f"subprocess.run([sys.executable, '-c', {child!r}])")
    options = {"cwd": tmp_path, "env": {"PYTHONPATH": tmp_path / "site"}}
    assert cli("run", "main.py", **options).stdout == python("main.py", **options).stdout != ""


def test_a_subprocess_does_not_overwrite_its_parents_output(tmp_path):
    write(tmp_path, "task(); task(); subprocess.run(CHILD)")
    python("main.py", cwd=tmp_path, env={"BENCHLIB_OUTPUT": "run.json"})
    runs = map(benchlib.load, sorted(tmp_path.glob("run*.json")))
    assert [run["task"].calls for run in runs] == [1, 2]


def test_reports_hold_the_family_and_a_stream_has_one_writer(tmp_path):
    write(tmp_path, "assert subprocess.check_output(CHILD) == b''")
    outputs = "-o", "/dev/stdout", "-o", "run.csv"
    (tmp_path / "out").write_text(cli("run", *outputs, "main.py", cwd=tmp_path).stdout)
    assert benchlib.load(tmp_path / "out")["task"].calls == 1
    assert "\ntask," in (tmp_path / "run.csv").read_text()


def test_files_that_an_earlier_run_left_are_named(tmp_path):
    write(tmp_path, "task(); subprocess.run(CHILD)")
    python("main.py", cwd=tmp_path, env={"BENCHLIB_OUTPUT": "run.json"})
    (left,) = tmp_path.glob("run-pid*.json")
    cli("run", "-o", "run.json", "main.py", cwd=tmp_path)
    files = set(tmp_path.glob("run*.json"))
    assert cli("show", *files).stderr.endswith(f"leave out 1 file: {left}\n")
    assert cli("show", *files - {left}).stderr == ""


def test_a_child_that_cannot_record_is_missing_and_one_that_is_no_python_is_not(tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text("import sys; sys._is_gil_enabled = bool")
    child = "subprocess.run(CHILD[:2] + [''], env=OWN | {'PYTHONPATH': 'site'})"
    write(tmp_path, f"{child}; os.spawnv(os.P_WAIT, {shutil.which(NO_PYTHON[0])!r}, {NO_PYTHON})")
    report = cli("run", "main.py", cwd=tmp_path).stderr
    assert re.match(REPORT, report)
    assert "No figures from 1 child process:" in report


def test_a_child_that_died_is_not_said_to_be_running(tmp_path):
    (tmp_path / "child.py").write_text(
        "import glob, os, time\n"
        "while not glob.glob(f'{os.environ[\"BENCHLIB_FAMILY\"]}/{os.getpid()}-*.run'):\n"
        "    time.sleep(0.01)\n"
        "os.kill(os.getpid(), 9)\n"
    )
    parent = "import subprocess, sys; subprocess.run([sys.executable, 'child.py'])"
    report = " ".join(cli("run", "-c", parent, cwd=tmp_path).stderr.split())
    assert "1 process left without saving" in report
    assert "had not ended" not in report
