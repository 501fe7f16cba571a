import random

import pytest

from benchlib.analysis.sweep import measure
from benchlib.capture.columns import INTERVAL
from benchlib.model.device import Device
from benchlib.recording.intervals import DeviceIntervals

NAMES = [("a", False), ("b", True), ("c", True)]
LAG = 40


def streamed(intervals):
    device, most = DeviceIntervals(None, 0, LAG, NAMES), 0
    for start, end, number in intervals:
        device.add(INTERVAL.pack(start, end, number, 0), start)
        most = max(most, device.count())
        device.trim()
    return device.copy().sweep().describe(Device("d")), most


@pytest.mark.parametrize("seed", range(20))
def test_commands_folded_in_any_order_within_the_lag_are_exact_in_bounded_space(seed):
    rng, most = random.Random(seed), 8 + 4 * seed
    intervals = [(10 * n + 1, 10 * n + rng.randint(1, most), rng.randrange(3)) for n in range(1000)]
    device, most = streamed(sorted(intervals, key=lambda i: i[0] + rng.randrange(10 * LAG)))
    whole = [(start, end, "abc"[serial], serial > 0) for start, end, serial in intervals]
    assert device == measure(Device("d"), whole)
    assert most <= 3 * LAG


def test_a_command_that_outlasts_the_lag_marks_the_result():
    short = [(10 * n + 5, 10 * n + 9, 1) for n in range(10 * LAG)]
    device, _ = streamed([*short, (1, 100 * LAG, 0)])
    assert not device.exact
    assert device.busy_ns < 100 * LAG - 1
    assert device.sum_ns == 40 * LAG + 100 * LAG - 1
