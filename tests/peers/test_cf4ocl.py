import attrs
import pytest

from benchlib import analysis
from benchlib.analysis import Aggregate, Durations, Overlap
from benchlib.analysis.compare.merge import merge
from benchlib.model.snapshot import Snapshot
from benchlib.model.timeline import Command
from benchlib.peers.imported import assemble
from tests.runs import account, kernel, run
from tests.schedules import PIPELINE, cut, schedule

STAMPED = assemble(
    [
        Command("b", "kernel", 9, "", "TASK", 0, 2, 2, 5, 10, 19),
        Command("c", "transfer", 1, "", "READ_BUFFER", 0, 0, 3, 4, 11, 12),
        Command("a", "transfer", 2, "", "WRITE_BUFFER", 0, 1, 1, 6, 13, 15),
    ],
    ["x", "y", "z"],
)


@pytest.mark.parametrize(
    ("by", "order"),
    {
        "name": "abc",
        "type": "cba",
        "queue": "cab",
        "queued": "abc",
        "submit": "cba",
        "start": "bca",
        "end": "cab",
    }.items(),
)
def test_events_sort_by_each_field_either_way(by, order):
    assert "".join(e.name for e in analysis.events(STAMPED, by)) == order
    assert "".join(e.name for e in analysis.events(STAMPED, by, descending=True)) == order[::-1]


def test_an_event_has_its_four_stamps():
    assert analysis.events(STAMPED)[0] == analysis.Event(0, "b", "TASK", "z", 0, 2, 5, 10, 19, 9)


def test_events_without_the_stamp_keep_their_order():
    assert [e.id for e in analysis.events(PIPELINE, "queued", descending=True)] == [0, 1, 2, 3]


def test_an_unknown_order_lists_the_known():
    with pytest.raises(ValueError, match="cannot sort by 'size'; choose from name, time"):
        analysis.aggregates(PIPELINE, "size")


def test_instants_sort_by_instant_or_id():
    def instants(*order, **options):
        return [i.instant_ns for i in analysis.instants(STAMPED, *order, **options)]

    assert instants() == [10, 11, 12, 13, 15, 19]
    assert instants(descending=True) == [19, 15, 13, 12, 11, 10]
    assert instants("id") == [10, 19, 11, 12, 13, 15]
    assert instants("id", descending=True) == [15, 13, 12, 11, 19, 10]
    assert analysis.instants(STAMPED)[-1] == analysis.Instant(0, "b", "z", 0, "end", 19)


def test_aggregates_are_looked_up_by_name_and_sorted():
    assert analysis.aggregates(PIPELINE)["step"] == Aggregate("step", 2, 180, 0.72)
    assert list(analysis.aggregates(PIPELINE)) == ["step", "copy in", "copy out"]
    assert list(analysis.aggregates(PIPELINE, descending=False)) == ["copy out", "copy in", "step"]
    assert list(analysis.aggregates(PIPELINE, "name")) == ["copy in", "copy out", "step"]
    assert next(iter(analysis.aggregates(PIPELINE, "name", descending=True))) == "step"


def test_aggregates_pool_the_accounts():
    snapshot = run(account("a", [], kernel("k", [1, 2])), account("b", [], kernel("k", [4])))
    assert analysis.aggregates(snapshot) == {"k": Aggregate("k", 3, 7, 1.0)}


def test_overlaps_sort_by_duration_or_name():
    first, second = Overlap(("copy in", "step"), 20), Overlap(("copy out", "step"), 30)
    assert analysis.overlaps(PIPELINE) == [second, first]
    assert analysis.overlaps(PIPELINE, descending=False) == [first, second]
    assert analysis.overlaps(PIPELINE, "name") == [first, second]
    assert analysis.overlaps(PIPELINE, "name", descending=True) == [second, first]


def test_durations():
    durations = analysis.durations(PIPELINE)
    assert durations == Durations(250, 200, 400, 0.5, exact=True)
    assert durations.host_share == 0.5


@pytest.mark.parametrize("totals", [analysis.aggregates, analysis.overlaps, analysis.durations])
def test_totals_do_not_depend_on_the_timeline(totals):
    assert totals(cut(PIPELINE, 1)) == totals(PIPELINE)


def test_processes_are_never_overlapped_and_their_shares_are_averaged():
    both = merge([schedule(("q", 0, end, "k"), elapsed_ns=100) for end in (20, 60)])
    assert analysis.overlaps(both) == []
    assert analysis.durations(both) == Durations(80, 80, 100, 0.4, exact=True)


def test_without_stamps_overlaps_are_unknown():
    snapshot = assemble([Command("k", "kernel", 5)], ["q"])
    assert analysis.overlaps(snapshot) is None
    assert analysis.instants(snapshot) == []
    assert analysis.durations(snapshot) == Durations(5, None, None, None, exact=True)


def test_untimed_commands_are_not_zero_time():
    snapshot = run(account("a", [9], kernel("k", [], no_profiling=3)))
    assert attrs.astuple(analysis.durations(snapshot))[:4] == (None, None, 9, None)
    assert analysis.aggregates(snapshot) == {}


def test_a_run_without_commands_has_no_device_time():
    assert analysis.durations(run(account("a", [9]))) == Durations(0, 0, 9, 0.0, exact=True)
    assert analysis.events(Snapshot()) == analysis.overlaps(Snapshot()) == []
