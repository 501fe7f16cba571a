"""`benchlib explain`, as a user runs it. Nothing here depends on how long a kernel takes."""

import json
import shutil

import pytest

from benchlib.cli import main
from tests.support import cli

pytestmark = pytest.mark.usefixtures("context")

PROGRAM = """
import pathlib, sys
import numpy as np, pyopencl as cl
context = cl.create_some_context(interactive=False)
queue, step = cl.CommandQueue(context), 1
source = pathlib.Path("helpers.cl").read_text(encoding="utf-8-sig") + f'''
kernel void smooth(global const float *in, global float *out) {{
    int i = get_global_id(0);
    float sum = next(in, i) * {step};
    out[i] = in[i] + sum;
}}'''
program = cl.Program(context, source).build()
if sys.argv[1:]:
    binary = pathlib.Path("program.bin")
    if not binary.exists():
        sys.exit(binary.write_bytes(program.binaries[0]) and 0)
    program = cl.Program(context, context.devices, [binary.read_bytes()]).build()
parent = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=np.ones(1024, "f"))
program.smooth(queue, (512,), (64,), parent[:2048], cl.Buffer(context, 0, 2048))
queue.finish()
"""
HELPERS = """// Shared by the größer kernels.
float next(global const float *values, int at)
{
    return values[at + 1];
}
"""


@pytest.fixture(scope="module")
def explained(context, tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    (home / "app.py").write_text(PROGRAM)
    (home / "helpers.cl").write_text(HELPERS, encoding="utf-8-sig", newline="\r\n")
    (home / "old_helpers.cl").write_text("\n" + HELPERS, encoding="utf-8")
    return home, cli("explain", "app.py", cwd=home).stdout


@pytest.fixture
def folder(explained, tmp_path):
    return shutil.copytree(explained[0] / "tuning/smooth", tmp_path / "smooth")


def document(folder):
    return json.loads((folder / "explain.json").read_text())


def test_a_program_is_billed_to_the_users_own_lines(explained, folder):
    said = " ".join(explained[1].split())
    assert "smooth at app.py:19 takes" in said
    assert "helpers.cl:4 512 2.0 kB 4 B 2× return values[at + 1];" in said
    assert "app.py:10 512 2.0 kB 2.0 kB 4 B 2× out[i] = in[i] + sum;" in said
    assert "1. Out of bounds at helpers.cl:4." in said
    assert "work item 511 reads element 512" in said

    found = document(folder)
    moved = {each["line"]: (each["loaded_bytes"], each["stored_bytes"]) for each in found["lines"]}
    assert {line: pair for line, pair in moved.items() if any(pair)} == {
        4: (2048, 0),
        10: (2048, 2048),
    }
    (finding,) = found["findings"]
    assert (finding["kind"], finding["lines"], finding["speedup"]) == ("out of bounds", [4], None)


def test_a_folder_is_explained_as_it_now_is(folder):
    source = (folder / "kernel.cl").read_text(encoding="utf-8")
    source = source.replace("[at + 1]", "[at] * 3").replace("*out)", "*out, local float *tile)")
    source = source.replace("out[i] =", "out[i] = tile[get_local_id(0)] =")
    (folder / "kernel.cl").write_text("\n" + source, encoding="utf-16")
    launch = json.loads((folder / "launch.json").read_text())
    (folder / "launch.json").write_text(json.dumps(launch | {"new_arguments": {"tile": 256}}))
    said = cli("explain", folder).stdout
    assert "kernel.cl:5" in said
    assert "helpers.cl" not in said
    assert "The edit changes the results" in said
    assert document(folder)["findings"] == []
    assert document(folder)["lines"][-1]["local_bytes"] == 2048


def test_an_edit_that_does_not_build_gives_the_compilers_error(folder):
    (folder / "kernel.cl").write_text("kernel void smooth() { nonsense; }")
    assert "nonsense" in cli("explain", folder / "kernel.cl", status=2).stderr


def test_a_file_of_the_users_is_not_replaced(folder):
    (folder / "explain.json").write_text('{"notes": "mine"}')
    assert "Move it" in cli("explain", folder, status=2).stderr
    assert document(folder) == {"notes": "mine"}


def test_a_binary_gets_what_can_be_said_from_outside(explained):
    home = explained[0]
    cli("run", "app.py", "binary", cwd=home)
    said = cli("explain", "--kernel", "smooth", "-o", "binary", "app.py", "binary", cwd=home).stdout
    assert "for 512 work items in groups of 64" in " ".join(said.split())
    assert "since OpenCL was given only a binary" in said
    assert document(home / "binary")["lines"] == []


def test_tune_ends_with_the_findings_when_it_gains_little(explained, monkeypatch, capsys):
    monkeypatch.chdir(explained[0])
    monkeypatch.setattr("benchlib.cli.tune.LITTLE_GAIN", 1e9)
    assert main(["tune", "--seconds", "1", "-o", "tuned", "app.py"]) == 0
    assert (
        "1. Out of bounds at helpers.cl:4" in capsys.readouterr().out.partition("Inside smooth")[2]
    )
