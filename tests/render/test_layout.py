from collections import Counter
from itertools import pairwise

import attrs
from hypothesis import given
from hypothesis import strategies as st

from benchlib.analysis.critical_path import bounds, graph
from benchlib.model.snapshot import Snapshot
from benchlib.model.timeline import Wait
from benchlib.render.layout import CriticalPath, Span, drawing_order, lanes, panels, queues_cut_ns
from tests.pictures import MAIN, command, run, small_run, unedited_run, with_timeline
from tests.support import MS


def packed(*intervals):
    spans = drawing_order(Span(start, end, None) for start, end in intervals)
    return [[(span.start_ns, span.end_ns) for span in lane] for lane in lanes(spans)]


@given(st.lists(st.tuples(st.integers(0, 30), st.integers(1, 9)), min_size=1))
def test_lanes_hold_every_span_apart_and_are_as_few_as_can_be(starts_and_lengths):
    intervals = [(start, start + length) for start, length in starts_and_lengths]
    found = packed(*intervals)
    assert sorted(interval for lane in found for interval in lane) == sorted(intervals)
    assert all(a[1] <= b[0] for lane in found for a, b in pairwise(lane))
    assert len(found) == max(sum(a <= now < b for a, b in intervals) for now in range(40))


def test_a_nested_span_lies_at_its_depth():
    assert packed((0, 2), (0, 9), (3, 9), (4, 5)) == [[(0, 9)], [(0, 2), (3, 9)], [(4, 5)]]


def test_a_command_that_takes_no_time_needs_no_lane_of_its_own():
    assert packed((0, 5), (5, 9), (5, 5)) == [[(0, 5), (5, 5), (5, 9)]]


def test_threads_and_aligned_devices_share_the_hosts_clock():
    (panel,) = panels(small_run())
    assert panel.on_host_clock
    assert [span.start_ns for span in panel.queues[0, 0]] == [12 * MS, 30 * MS, 50 * MS]
    assert len(panel.threads[MAIN]) == 5


def test_each_device_without_a_clock_starts_at_zero_by_itself():
    snapshot = small_run()
    device = attrs.evolve(snapshot.devices[0], clock=None)
    commands = tuple(attrs.evolve(c, device=c.queue) for c in snapshot.timeline.commands)
    timeline = attrs.evolve(snapshot.timeline, commands=commands)
    host, first, second = panels(attrs.evolve(snapshot, devices=(device,) * 2, timeline=timeline))
    assert (host.queues, first.on_host_clock, second.on_host_clock) == ({}, False, False)
    assert first.queues[0, 0][0].start_ns == second.queues[1, 1][0].start_ns == 0


def test_an_empty_run_has_no_panel():
    assert panels(Snapshot()) == []


def test_the_critical_path_is_split_as_the_verdict_is():
    snapshot = unedited_run()
    times = Counter()
    for span in CriticalPath.of(graph.build(snapshot), snapshot).spans:
        times[span.item.bound] += span.end_ns - span.start_ns
    shares = {bound: times[bound] / snapshot.elapsed_ns for bound in bounds.BOUNDS}
    assert shares == bounds.verdict(snapshot).shares


@given(st.lists(st.tuples(*[st.integers(0, 50)] * 3, st.booleans()), min_size=1, max_size=12))
def test_the_critical_path_has_no_gap_or_overlap_even_if_commands_precede_their_calls(launches):
    commands = [
        command("k", start * MS, (start + length + 1) * MS, queue=int(queue), called=called * MS)
        for called, start, length, queue in launches
    ]
    snapshot = run(commands, waits=[Wait("", "finish", 51 * MS, 120 * MS, MAIN, queue=(0, 0))])
    spans = CriticalPath.of(graph.build(snapshot), snapshot).spans
    assert (spans[0].start_ns, spans[-1].end_ns) == (0, 120 * MS)
    assert all(a.start_ns < a.end_ns == b.start_ns for a, b in pairwise(spans))


def test_a_deep_queue_is_cut_for_longer_than_one_that_was_idle():
    deep = command("k", 800 * MS, 900 * MS, called=100 * MS)
    idle = command("k", 901 * MS, 902 * MS, queue=1, called=900 * MS)
    snapshot = with_timeline(run([deep, idle]), dropped_commands=7)
    assert queues_cut_ns(snapshot, *panels(snapshot)) == {(0, 0): 800 * MS, (0, 1): 101 * MS}
