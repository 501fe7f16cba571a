"""When the compiled parts load, and what benchlib says where one does not."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig

import pytest

from benchlib.runtime import compiled
from tests.support import HAS_LAYER, REPOSITORY, cli, python

pytestmark = pytest.mark.skipif(not HAS_LAYER, reason="needs the compiled parts, to take them away")

PARTS = {
    "layer": "intercept/native/layer.c",
    "sampler": "runtime/_sampler.c",
    "watch": "runtime/_watch.c",
}
PROGRAM = """
import pyopencl as cl, benchlib
benchlib.reset(sample=True)
context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
cl.enqueue_copy(queue, cl.Buffer(context, 0, 4), bytes(4))
benchlib.print(width=400)
"""


@pytest.fixture
def package(tmp_path):
    """A copy, which a Python that starts in its parent folder imports."""
    ignored = shutil.ignore_patterns("__pycache__")
    return shutil.copytree(REPOSITORY / "benchlib", tmp_path / "benchlib", ignore=ignored)


def remove(package, part):
    files = list(package.glob(f"*/_{part}.*so"))
    for file in files:
        file.unlink()
    return files[0]


def build_for_another_release(package, part, changed_field=None):
    """With headers in which that field, and all after it, lie elsewhere."""
    headers = shutil.copytree(sysconfig.get_paths()["include"], package.parent / "include")
    edits = [(r'(#define PY_VERSION\s+"3\.\d+)\.', r"\1.99")]
    if changed_field:
        edits.append((rf"\n(?= +[\w ]+[ *]{changed_field}(\[\w+\])?;)", "\nchar added[8];"))
    for header in headers.rglob("*.h"):
        text = header.read_text(encoding="utf-8")
        for pattern, replacement in edits:
            text = re.sub(pattern, replacement, text)
        header.write_text(text, encoding="utf-8")
    command = ["gcc", "-shared", "-fPIC", f"-I{headers}", package / PARTS[part]]
    subprocess.run([*command, "-o", remove(package, part), "-ldl", "-lrt"], check=True)


def report(package, before=""):
    return python("-c", before + PROGRAM, cwd=package.parent).stdout


@pytest.mark.parametrize("part", PARTS)
def test_another_patch_release_keeps_a_part(package, part):
    build_for_another_release(package, part)
    check = "import benchlib; print(benchlib.snapshot().processes[0].compiled)"
    assert python("-c", check, cwd=package.parent).stdout == "True\n"


@pytest.mark.parametrize(
    ("part", "field"),
    [
        ("layer", "(previous|f_back)"),
        ("layer", "co_linetable"),
        ("sampler", "thread_id"),
        ("sampler", "collecting"),
        ("watch", "threshold"),
    ],
)
def test_a_part_that_would_misread_python_is_left_out(package, context, part, field):
    build_for_another_release(package, part, field)
    text = report(package)
    assert "1 command, all timed" in text
    assert f"whose internals differ from this one's). To rebuild it, {compiled.REINSTALL}." in text
    assert ("saw only calls through pyopencl" in text) == (part == "layer")


@pytest.mark.parametrize(
    ("situation", "said"),
    [
        ("pass", "were not built for Python 3."),
        ("os.environ['PATH'] = 'nowhere'", "there is no C compiler. Install one, then reinstall"),
        ("sys.base_prefix = 'nowhere'", "Python's headers are missing"),
        ("sys.platform = 'darwin'", "need 64-bit Linux"),
        ("sys.maxsize = 2**31 - 1", "need 64-bit Linux"),
        ("sys.abiflags = 't'", "not free-threaded"),
        ("sys.version_info = (3, 99, 0)", "do not support Python 3.99. Use Python 3.15"),
        ("os.environ['BENCHLIB_CORE'] = 'python'", "BENCHLIB_CORE=python is set. Unset it"),
    ],
)
def test_the_cause_of_a_missing_part(monkeypatch, situation, said):
    for name in "base_prefix", "platform", "maxsize", "abiflags", "version_info":
        monkeypatch.setattr(sys, name, getattr(sys, name))
    monkeypatch.setattr(compiled, "_missing", {})
    with monkeypatch.context() as patch:
        patch.setattr(os, "environ", dict(os.environ))
        exec(situation)
        loaded, why = compiled.load("benchlib.runtime._absent"), compiled.why_missing()
    monkeypatch.undo()
    assert loaded is None
    assert said in why


@pytest.mark.parametrize("part", [*PARTS, "core"])
def test_the_report_tells_of_any_missing_part(package, context, part):
    remove(package, part)
    assert report(package).count(compiled.REINSTALL) == 1


def test_a_program_without_pyopencl_is_told_why_no_command_was_seen():
    said = cli("run", "--width", "200", "-c", "pass", env={"BENCHLIB_CORE": "python"}).stderr
    assert "none of native libraries: BENCHLIB_CORE=python is set" in said


def test_the_newest_python_is_the_same_in_c():
    header = (REPOSITORY / "benchlib/runtime/cpython.h").read_text(encoding="utf-8")
    assert f"PY_MINOR_VERSION > {compiled.NEWEST_PYTHON[1]} " in header


@pytest.mark.parametrize("command", ["run", "tune", "explain"])
def test_without_the_gil_a_command_refuses_before_the_program_runs(tmp_path, command):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys._is_gil_enabled = bool")
    words = command, "-c", "print('ran')"
    result = cli(*words, cwd=tmp_path, env={"PYTHONPATH": tmp_path}, status=2)
    assert (result.stdout, "PYTHON_GIL=1" in result.stderr) == ("", True)
