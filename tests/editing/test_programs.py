"""Edits of a whole program on real OpenCL. The program's own output is the oracle."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from benchlib.cli import main
from benchlib.cli.inputs import load_merged
from benchlib.editing.edit import patched
from benchlib.editing.patch import Patch
from benchlib.editing.proposals import propose
from benchlib.explaining import origins
from benchlib.explaining.examiner import Examiner
from benchlib.tuning import folders
from benchlib.tuning.capturing import Capture
from benchlib.tuning.checking import check
from tests.support import HUNG_S, python
from tests.tuning.conftest import PATIENT

PROGRAM = Path(__file__).with_name("program.py")
needs_patch = pytest.mark.skipif(not shutil.which("patch"), reason="`patch` is the oracle")


@pytest.fixture(scope="module")
def run(context, tmp_path_factory):
    notes, staging, home = map(tmp_path_factory.mktemp, ("notes", "staging", "home"))
    capture, program = Capture(notes, staging), shutil.copy(PROGRAM, home)
    assert capture.run(["-c", PATIENT, str(program)], None) == 0
    profile = capture.profile(load_merged(capture.saved_runs()))

    def launch(name):
        origins.note((staged := capture.launches(name, profile))[0], [str(program)])
        folders.install(staged, home / name)
        examiner = Examiner(home / name, edited=False, patience_s=HUNG_S)
        return examiner, profile.facts(examiner.launch)

    return launch


@needs_patch
def test_all_valid_edits_together_keep_the_programs_results(run, tmp_path):
    expected = {
        "product": ["restrict", "a private sum", "a fast path for n = 5 and m = 7", "axes 0 and 1"],
        "cube": ["float literals", "restrict", "the axes in the order (1, 2, 0)"],
        "tiled": ["restrict", "TILE=8 instead of 4"],
    }
    copy = shutil.copy(PROGRAM, tmp_path)
    for name, wanted in expected.items():
        examiner, facts = run(name)
        with examiner:
            source, valid, *_ = propose(examiner, facts.usage, {})
            edits = [next(edit for edit in valid if edit.words.startswith(w)) for w in wanted]
            local = edits[-1].reshaping.local(examiner.launch.local_size)
            choice = patched(source, examiner.launch.original, edits, local)
            assert examiner.trial(choice).agrees
            checks = check(examiner, [choice], deadline=0, is_resized=lambda *_: True)
        assert (checks.objections, len(checks.passed[choice])) == ({}, facts.kernel.count)
        patch = Patch(examiner.main.folder, examiner.launch, facts, choice)
        assert patch.is_whole
        subprocess.run(
            ["patch", "-sp1"], input="".join(patch.lines()).encode(), cwd=tmp_path, check=True
        )
    assert "product(queue, (6, 4), (2, 4), b, a" in Path(copy).read_text()
    assert python(copy).stdout == python(PROGRAM).stdout


def test_one_late_launch_that_shares_a_buffer_or_changes_a_scalar_rules_edits_out(run):
    examiner, facts = run("late")
    with examiner:
        edits = propose(examiner, facts.usage, {}).edits
    assert [edit.words for edit in edits] == ["a fast path for n = 3"]


def test_buffers_that_use_one_array_of_the_hosts_are_not_alone(run):
    assert run("hosted")[1].usage.is_alone == (False, False, True)


WASTEFUL = """
import numpy as np, pyopencl as cl
SOURCE = '''
#define ROUNDS 9000
kernel void churn(global uint *cells)
{
    uint x = get_global_id(0), sum = x;
    for (int round = 0; round < ROUNDS; round++)
        sum %= cells[x] / 2 + 7 + round;
    cells[x] = sum + 1;
}
'''
queue = cl.CommandQueue(context := cl.create_some_context(interactive=False))
cells = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=np.arange(1021, dtype="I"))
cl.Program(context, SOURCE).build().churn(queue, (1021,), (1,), cells).wait()
"""


def test_tune_hands_back_a_patch_and_changes_no_file(context, tmp_path, monkeypatch, capfd):
    """The gain is some hundred times, which no load on the machine hides."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("benchlib.tuning.search.OPTIONS", ())
    Path("app.py").write_text(WASTEFUL)
    assert (
        main(["tune", "--seconds", "1", "--param", "ROUNDS=1,many", "--param", "NONE=1", "app.py"])
        == 2
    )
    said, errors = capfd.readouterr()
    rewritten = json.loads(Path("tuning/churn/result.json").read_text())["rewritten"]
    assert "ROUNDS=1 instead of 9000" in rewritten["changes"]
    assert "#define ROUNDS 1\n" in Path("tuning/churn/tuned.cl").read_text()
    assert {"-#define ROUNDS 9000", "+#define ROUNDS 1"} <= {*said.splitlines()}
    assert "+#define ROUNDS 1" in Path("tuning/churn/tuned.patch").read_text()
    assert "+#define ROUNDS 1" in Path("tuning/churn/kernel.html").read_text(encoding="utf-8")
    assert "With ROUNDS=many instead of 9000, it does not build." in said
    assert ("--param names NONE" in errors, Path("app.py").read_text()) == (True, WASTEFUL)
