"""Comparing on the device, against numpy."""

import itertools
import shutil
from pathlib import Path

import numpy as np
import pyopencl as cl
import pytest

from benchlib.tuning.launch import read_launch
from benchlib.tuning.trials import Input
from benchlib.tuning.worker.__main__ import Worker
from benchlib.tuning.worker.device import Device
from benchlib.tuning.worker.loaded import Loaded
from benchlib.tuning.worker.memory import Memory, Parameter

pytestmark = pytest.mark.device

RELEASED = Path(__file__).with_name("version1")


@pytest.fixture(scope="module")
def device(context):
    return Device(read_launch(RELEASED), None)


@pytest.fixture
def loaded(device, tmp_path):
    def load(values, code):
        memory = Memory(device, values.nbytes, None, 0, has_room=True)
        memory.parameter = Parameter("a", code)
        values.tofile(tmp_path / "input")
        memory.load_input(tmp_path / "input")
        return memory

    return load


@pytest.fixture
def compare(device, loaded):
    def differences(got, expected, is_known=True):
        memory = loaded(expected, expected.dtype.char if is_known else None)
        memory.restore(with_guards=True)
        cl.enqueue_copy(device.queue, memory.argument(0, got.nbytes), got)
        inside, outside = memory.differences()
        assert outside is None
        return inside

    return differences


@pytest.mark.parametrize("code", "efd")
def test_the_largest_relative_difference_and_its_place_are_numpys(compare, code):
    random = np.random.default_rng(0)
    expected = (10 ** random.uniform(-3, 3, 100_001)).astype(code)
    got = (expected * (1 + random.normal(size=100_001) / 100)).astype(code)
    relative = abs(got.astype("d") - expected) / expected
    found = compare(got, expected)
    assert found.relative == pytest.approx(relative.max(), rel=1e-5)
    assert found.text.startswith(f"a[{relative.argmax()}] is ")
    assert compare(expected, expected) is None


@pytest.mark.parametrize(
    ("got", "expected", "text", "is_near"),
    [
        ([np.nan, 1], [1, 1], "a[0] is nan instead of 1", False),
        ([np.nan, np.inf], [np.nan, 1], "a[1] is inf instead of 1", False),
        ([1e9, 1e-9], [1e9, 0], "a[1] is 9.99999972e-10 instead of 0", False),
        ([np.inf, -0.0], [np.inf, 0], "a[1] is -0 instead of 0", True),
        ([-np.nan], [np.nan], "a[0] is a NaN with other bits", True),
    ],
)
def test_only_equal_bits_are_equal(compare, got, expected, text, is_near):
    found = compare(np.array(got, "f"), np.array(expected, "f"))
    assert (found.text, 0 < found.relative < 1e-30) == (text, is_near)


def test_no_tolerance_covers_an_integer_or_an_unknown_type(compare):
    expected = np.full(3, 10**9, "i")
    got = expected + np.array([0, 1, 1], "i")
    assert compare(got, expected) == (np.inf, "a[1] is 1000000001 instead of 1000000000")
    assert compare(got, expected, is_known=False) == (np.inf, "byte 4 of a is 1 instead of 0")


@pytest.mark.parametrize("code", "efdbiq")
def test_scrambling_changes_every_element_but_not_by_much(device, loaded, code):
    values = np.arange(-50, 51).astype(code)
    memory, scrambled = loaded(values, code), np.empty_like(values)
    memory.scramble_input()
    memory.restore(with_guards=True)
    cl.enqueue_copy(device.queue, scrambled, memory.argument(0, values.nbytes))
    gaps = abs(scrambled - values)
    assert ((gaps > 0) & (gaps <= np.maximum(abs(values) / 2, 3))).all()


@pytest.mark.parametrize("code", "bHiq")
@pytest.mark.parametrize(("low", "high"), [(0, 2), (0, 4), (1, 9), (5, 100)])
def test_scrambled_integers_stay_valid_indices_and_equal_ones_come_apart(
    device, loaded, code, low, high
):
    values = np.tile(np.arange(low, high + 1), 50).astype(code)
    memory, scrambled = loaded(values, code), np.empty_like(values)
    memory.scramble_input()
    memory.restore(with_guards=True)
    cl.enqueue_copy(device.queue, scrambled, memory.argument(0, values.nbytes))
    assert ((scrambled != values) & (low <= scrambled) & (scrambled <= high)).all()
    assert all(len({*scrambled[values == each]}) > 1 for each in values)


@pytest.mark.parametrize(("step", "is_erratic"), [(1e-7, False), (0.1, True)])
def test_an_original_that_varies_is_allowed_ten_times_its_rounding(
    context, monkeypatch, tmp_path, step, is_erratic
):
    """No race is sure to show, so each run is made to change `out[0]`."""
    folder = shutil.copytree(RELEASED, tmp_path / "scale")
    for name in "original.cl", "kernel.cl":
        (folder / name).write_text("kernel void scale(global int *a, global float *out, int c) {}")
    out, values = np.array([1e6, 1], "f"), itertools.cycle([1e6, 1e6 * (1 + step)])
    np.array([1e6, 1, *range(6)], "f").tofile(folder / "memory1.after.bin")

    def run(loaded, *_):
        out[0], queue = next(values), worker._device.queue
        results = np.array([*out, *range(6)], "f")
        cl.enqueue_copy(queue, loaded.memories[1].argument(0, 32), results)
        return 1

    monkeypatch.setattr(Loaded, "run", run)
    worker, launch = Worker(), read_launch(folder)
    worker.start(folder, launch, None, 0)
    baseline = worker.open(Input(folder, launch, is_main=True), 0)
    assert (baseline.is_erratic, baseline.noise.text[:7]) == (is_erratic, "out[0] ")
    assert worker.trial(launch.as_edited, 1, thorough=False).agrees
    out[1] = 1.001  # Far less than the noise of the large element.
    assert (worker.check(launch.as_edited) is None) == is_erratic
