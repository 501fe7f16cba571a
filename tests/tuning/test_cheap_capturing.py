"""Programs with very many launches, and with large buffers."""

import os
from array import array

import numpy as np
import pyopencl as cl
import pytest

from benchlib.cli.inputs import load_merged
from benchlib.tuning.capturing import Capture
from benchlib.tuning.launch import read_launch
from benchlib.tuning.profile import Profile
from benchlib.tuning.tap.arguments import Span, View
from benchlib.tuning.tap.digests import LARGE_BYTES, digest_of
from tests.intercept.test_older_queues import NVIDIA, compile_c
from tests.support import needs_layer

pytestmark = pytest.mark.device

START = """
import sys, numpy as np, pyopencl as cl
context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
program = cl.Program(context, '''
kernel void cheap(global int *a) { a[0]++; }
kernel void costly(global int *a) {
    uint x = a[1];
    for (int i = 0; i < 9000000; i++) x = x * x + i;
    a[0]++, a[1] = x;
}''').build()
cheap, costly = program.cheap, program.costly
def zeros(size):
    return cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=bytearray(size))
"""
MANY = f"""{START}
a, flags = zeros(64), []
cheap.set_args(a)
for step in range(60_000):
    cl.enqueue_nd_range_kernel(queue, cheap, (1,), None)
    if step % 10 == 0:
        queue.finish()
        flags.append(queue.properties)
cheap(queue, (3,), None, zeros(64))
cl.enqueue_copy(queue, found := np.empty(1, "i"), a)
print(found[0], context.devices[0].platform.name == "NVIDIA CUDA", 0 in flags)
"""
LARGE = f"""{START}
from benchlib.tuning.tap import contents, keeping
contents.has_own_memory, keeping.LEAST_EXTRA_NS = lambda _: True, 10**15
a = zeros({2 * LARGE_BYTES + 12})
for step in range(4):
    cheap(queue, (1,), None, a)
    costly(queue, (1,), None, a)
queue.finish()
import glob
print(len(glob.glob(sys.argv[1] + "/*/*.bin")))
if sys.argv[2:]:
    contents.USABLE_SHARE = 0
    cl.enqueue_fill_buffer(queue, cl.Buffer(context, 0, 64 << 20), b"0", 0, 1)
    print(len(glob.glob(sys.argv[1] + "/*/*.bin")) == 2 * len(glob.glob(sys.argv[1] + "/*")))
"""


@pytest.fixture
def run(context, tmp_path, capfd):
    def capture(program, *words):
        (notes := tmp_path / "notes").mkdir()
        (staging := tmp_path / "staging").mkdir()
        capture = Capture(notes, staging)
        assert capture.run(["-c", program, str(staging), *words], None) == 0
        snapshot = load_merged(capture.saved_runs())
        return capture, snapshot, capture.profile(snapshot), capfd.readouterr().out.split()

    return capture


@needs_layer
def test_launches_that_are_not_recorded_are_still_counted(run):
    capture, snapshot, profile, said = run(MANY)
    assert said[0] == "60000"
    assert snapshot.coverage.total < 30_000
    assert profile.kernels["cheap"].count == 60_001
    facts = profile.facts(read_launch(capture.launches("cheap", profile)[0]))
    assert facts.kernel.variants[-1].global_size == (3,)
    assert facts.device_ns > Profile(snapshot).kernels["cheap"].device_ns
    assert profile.run_ns("cheap", 0) is None


@needs_layer
def test_on_nvidia_a_queue_is_profiled_only_while_it_is_recorded(
    run, context, tmp_path, monkeypatch
):
    if context.devices[0].platform.name != "NVIDIA CUDA":
        layer = compile_c(tmp_path, NVIDIA, "-shared", "-fPIC", "-Wl,-Bsymbolic", "-fpermissive")
        layers = f"{layer}:{os.environ.get('OPENCL_LAYERS', '')}".rstrip(":")
        monkeypatch.setenv("OPENCL_LAYERS", layers)
        monkeypatch.setenv("PYOPENCL_CTX", "")
    _, snapshot, _, (_, is_nvidia, was_off) = run(MANY)
    if is_nvidia == "False":
        pytest.skip("pyopencl's loader takes no layers")
    assert was_off == "True"
    assert snapshot.coverage.timed == snapshot.coverage.total


@needs_layer
def test_large_buffers_wait_on_the_device_and_only_those_that_are_tuned_are_written(run, tmp_path):
    capture, _, profile, said = run(LARGE)
    assert (said, profile.costliest()) == (["0"], ["costly"])
    folders = capture.launches("costly", profile)
    assert {file.parent for file in tmp_path.glob("staging/*/*.bin")} == {*folders}
    for folder in folders:
        before, after = (
            array("i", (folder / f"memory0.{when}.bin").read_bytes())
            for when in ("before", "after")
        )
        assert (before[0], after[0]) == (2 * (n := read_launch(folder).number) - 1, 2 * n)
        assert len(after) == LARGE_BYTES // 2 + 3
        assert after[1] and not any(after[2:])


@needs_layer
def test_they_are_written_at_once_if_the_program_needs_the_memory(run):
    assert run(LARGE, "allocate")[-1] == ["0", "True"]


def test_a_kernel_that_runs_once_is_captured_though_the_time_for_that_is_spent(run):
    program = f"""{START}
from benchlib.tuning.tap import keeping
keeping.LEAST_EXTRA_NS, keeping.EXTRA_SHARE = 1, 0
for kernel in cheap, costly:
    kernel(queue, (1,), None, zeros(64))
"""
    capture, _, profile, _ = run(program)
    assert read_launch(capture.launches("costly", profile)[0]).is_first


def test_a_digest_on_the_device_shows_any_change(context):
    queue, size = cl.CommandQueue(context), 2 * LARGE_BYTES + 5

    def digest(changes):
        values = np.zeros(size, "B")
        values[list(changes)] = list(changes.values())
        buffer = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=values)
        return digest_of(Span([View(1, 0, size, buffer)]), queue)

    signs = {7: 128, 35: 128, 39: 128}
    changes = {}, {0: 1}, {32: 1}, {LARGE_BYTES: 1}, {LARGE_BYTES - 1: 1}, {size - 1: 1}, signs
    digests = list(map(digest, changes))
    assert len({each.value for each in digests}) == len(changes)
    assert [each.is_zero for each in digests] == [not each for each in changes]
    assert digest(signs) == digests[-1]
