"""Edits that are wrong only in some launches or builds, and what `replay` says it has tried."""

import shutil

import pytest

from benchlib.cli.inputs import load_merged
from benchlib.tuning.capturing import Capture
from benchlib.tuning.launch import read_launch
from tests.support import HUNG_S
from tests.tuning.test_replay import edit

pytestmark = pytest.mark.device

PROGRAM = """
import numpy as np, pyopencl as cl
from benchlib.tuning.tap import keeping
keeping.LEAST_EXTRA_NS = 10**15
queue = cl.CommandQueue(context := cl.create_some_context(interactive=False))
source = '''
kernel void add(global int *a, int step) { a[1] = a[0] + step * FACTOR; }
kernel void grow(global uint *a) {
    uint x = a[0];
    for (int i = 0; i < (get_global_size(0) == 40 ? 2000000 : 1); i++) x = x * x + i;
    a[1 + get_global_id(0)] = x;
}'''
a = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=bytearray(256))
usual, rare = (cl.Program(context, source).build(f"-DFACTOR={n}") for n in (2, 3))
add, grow = usual.add, usual.grow
for step in range(1, 71):  # Each changes the buffer, whichever is taken as typical.
    add(queue, (1,), None, a, np.int32(step))
rare.add(queue, (1,), None, a, np.int32(1))
for size in range(1, 42):
    grow(queue, (size,), (1,), a)
queue.finish()
"""


@pytest.fixture(scope="module")
def program_run(context, tmp_path_factory):
    capture = Capture(*map(tmp_path_factory.mktemp, ("notes", "staging")))
    assert capture.run(["-c", PROGRAM], None) == 0
    return capture, capture.profile(load_merged(capture.saved_runs()))


@pytest.fixture
def add(captured):
    return captured("add")


@pytest.fixture
def patient(replay, monkeypatch):
    monkeypatch.setattr("benchlib.cli.replay.CHECKING_S", HUNG_S)
    monkeypatch.setattr("benchlib.tuning.checking.REPEAT_S", 0)
    return replay


def test_an_edit_that_is_wrong_in_one_late_launch_is_caught(add, patient):
    edit(add / "kernel.cl", "step * FACTOR", "step * FACTOR + (step == 66)")
    assert patient(add)[0] == 1


def test_an_edit_is_tried_on_the_other_build_however_little_time_there_is(add, replay):
    edit(add / "kernel.cl", "step * FACTOR", "step * 2")
    assert "in the build with -DFACTOR=3: a[1] is 2 instead of 3" in replay(add)[1]


def test_what_was_not_tried_is_told_by_the_run_and_not_by_the_folder(add, replay):
    shutil.rmtree(add / "other_launches")
    told = "on 1 of the kernel's 71 launches.\nNot tried: the build with -DFACTOR=3."
    assert told in replay(add)[1]


def test_a_failure_on_scrambled_contents_alone_is_told_as_that(add, patient):
    edit(add / "kernel.cl", "a[0] + step", "step")
    status, said = patient(add)
    assert status == 1
    assert "only on scrambled contents that the program never had" in said
    assert "they were equal, in all 71 of the kernel's launches." in said


def test_the_costliest_size_is_tuned_among_more_than_a_run_tells_apart(program_run):
    capture, profile = program_run
    assert read_launch(capture.launches("grow", profile)[0]).global_size == (40,)
