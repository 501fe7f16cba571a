from collections import Counter
from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchlib.analysis import sweep
from benchlib.analysis.sweep import Sweep, measure
from benchlib.model.device import Device

DEVICE = Device("d")


def figures(device):
    return device.sum_ns, device.busy_ns, device.kernel_busy_ns, device.span_ns, device.overlaps


def brute_force(intervals):
    def union(chosen):
        return len({ns for start, end, *_ in chosen for ns in range(start, end)})

    pairs = Counter()
    for a, b in combinations(intervals, 2):
        pairs[tuple(sorted((a[2], b[2])))] += max(min(a[1], b[1]) - max(a[0], b[0]), 0)
    return (
        sum(end - start for start, end, *_ in intervals),
        union(intervals),
        union(interval for interval in intervals if interval[3]),
        max(i[1] for i in intervals) - min(i[0] for i in intervals),
        +pairs,
    )


def stream(arrivals, lag):
    """As the recorder does: sort what has finished, and sweep all but the latest `lag`."""
    state, held = Sweep(), []
    for interval in arrivals:
        held.append(interval)
        if len(held) >= 2 * lag:
            held.sort(key=lambda interval: interval[0])
            state.add(held[:-lag])
            del held[:-lag]
    state.add(sorted(held, key=lambda interval: interval[0]))
    return state.describe(DEVICE)


@st.composite
def schedules(draw):
    """Up to eight in-order queues, with touching and empty commands, in any order of completion."""
    command = st.tuples(st.integers(0, 6), st.integers(0, 20), st.sampled_from("abc"))
    intervals = []
    for queue in draw(st.lists(st.lists(command, min_size=1, max_size=8), min_size=1, max_size=8)):
        now = 1_700_000_000_000_000_000
        for gap, length, name in queue:
            intervals.append((now + gap, now := now + gap + length, name, name != "c"))
    return draw(st.permutations(intervals))


@pytest.mark.parametrize(
    ("intervals", "summed", "overlapping", "union"),
    [
        ([(0, 10), (10, 20)], 20, 0, 20),
        ([(0, 10), (5, 15)], 20, 5, 15),
        ([(0, 10), (2, 12), (4, 14)], 30, 22, 14),
        ([(0, 10)] * 4, 40, 60, 10),
    ],
)
def test_worked_examples(intervals, summed, overlapping, union):
    device = measure(DEVICE, [(start, end, "k", True) for start, end in intervals])
    assert (device.sum_ns, device.busy_ns) == (summed, union)
    assert device.overlaps == ({("k", "k"): overlapping} if overlapping else {})


@given(schedules())
def test_all_at_once_equals_brute_force(intervals):
    assert figures(measure(DEVICE, intervals)) == brute_force(intervals)


@given(schedules(), st.integers(1, 6))
def test_batches_in_order_of_start_equal_brute_force(intervals, lag):
    device = stream(sorted(intervals, key=lambda interval: interval[0]), lag)
    assert device.exact
    assert figures(device) == brute_force(intervals)


@given(schedules())
def test_any_order_of_completion_is_exact_while_the_lag_covers_it(intervals):
    overtaken = max(
        sum(earlier[0] > interval[0] for earlier in intervals[:i])
        for i, interval in enumerate(intervals)
    )
    device = stream(intervals, overtaken + 1)
    assert device.exact
    assert figures(device) == brute_force(intervals)


@given(schedules(), st.integers(1, 6))
def test_a_shorter_lag_is_exact_or_a_marked_lower_bound(intervals, lag):
    device = stream(intervals, lag)
    summed, busy, kernels, span, pairs = expected = brute_force(intervals)
    assert (device.sum_ns, device.span_ns) == (summed, span)
    assert device.busy_ns <= busy and device.kernel_busy_ns <= kernels
    assert all(0 < ns <= pairs[pair] for pair, ns in device.overlaps.items())
    assert not device.exact or figures(device) == expected


def test_a_late_command_marks_the_result():
    state = Sweep()
    state.add([(10, 20, "a", True)])
    state.add([(0, 15, "b", True)])
    device = state.describe(DEVICE)
    assert (device.exact, device.sum_ns, device.busy_ns) == (False, 25, 10)


def test_describing_leaves_the_sweep_free_to_go_on():
    state = Sweep()
    state.add([(0, 10, "a", True), (2, 12, "b", True)])
    assert state.describe(DEVICE).overlaps == {("a", "b"): 8}
    state.add([(4, 14, "a", True)])
    assert state.describe(DEVICE).overlaps == {("a", "a"): 6, ("a", "b"): 16}


def test_pairs_past_the_limit_are_pooled_and_keep_their_sum(monkeypatch):
    monkeypatch.setattr(sweep, "MAX_PAIRS", 3)
    device = measure(DEVICE, [(0, 10, name, True) for name in "abcde"])
    assert len(device.overlaps) == 4
    assert device.overlaps["(other)", "(other)"] == 70
