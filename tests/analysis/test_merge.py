import weakref

import attrs
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchlib.analysis.compare.merge import merge
from benchlib.model.device import Clock
from benchlib.model.distribution import Distribution
from benchlib.model.errors import BenchlibError
from benchlib.model.frozen import FrozenDict
from benchlib.model.process import Build
from benchlib.model.snapshot import Snapshot
from benchlib.model.source import Source
from benchlib.model.timeline import Blame, Command, Timeline
from tests.runs import account, kernel, run

PATHS = st.sampled_from(["", "a", "a/b", "a/b/c", "a b", "d"])
NAMES = st.sampled_from(["j", "k"])
SMALL = st.integers(0, 3)
TIMES = st.lists(st.integers(0, 10**12), max_size=3)
SOURCES = st.none() | st.builds(Source, NAMES, SMALL)
ACCOUNTS = st.builds(
    lambda path, spans, kernels, **figures: account(path, spans, *kernels, **figures),
    PATHS,
    TIMES,
    st.lists(st.builds(kernel, NAMES, TIMES, pending=SMALL), max_size=2),
    self_ns=st.none() | SMALL,
    cpu_ns=st.none() | SMALL,
    errors=SMALL,
    source=SOURCES,
)


@st.composite
def snapshots(draw):
    if not draw(st.integers(0, 9)):
        return Snapshot()
    one = run(*draw(st.lists(ACCOUNTS, min_size=1, max_size=3)), rank=draw(st.none() | SMALL))
    aligned = attrs.evolve(one.devices[0], name="gpu", clock=Clock(((0, 0), (5, 6)), 1))
    blames = st.builds(Blame, PATHS, NAMES, PATHS, st.booleans(), SMALL)
    builds = st.builds(Build, NAMES, NAMES, SMALL, SMALL, SMALL, SMALL, SOURCES)
    return attrs.evolve(
        one,
        devices=(aligned, *one.devices),
        blames=tuple(draw(st.lists(blames, max_size=2))),
        builds=tuple(draw(st.lists(builds, max_size=2))),
        left_out=FrozenDict(draw(st.dictionaries(NAMES, SMALL))),
        timeline=Timeline((Command("k", "kernel", 1),) * draw(SMALL), dropped_blocks=draw(SMALL)),
    )


@settings(max_examples=60)
@given(st.lists(snapshots(), min_size=2, max_size=5), st.data())
def test_order_and_grouping_make_no_difference(parts, data):
    groups = list(data.draw(st.permutations(parts)))
    while len(groups) > 1:
        at = data.draw(st.integers(0, len(groups) - 2))
        groups[at : at + 2] = [merge(groups[at : at + 2])]
    assert groups[0] == merge(parts)


def test_every_figure_of_an_account_is_added():
    plain = [f.name for f in attrs.fields(type(account(""))) if f.type in ("int", "int | None")]
    figures = {name: 3 for name in plain if "total" not in name}
    merged = merge(run(account("a", **figures)) for _ in range(2))["a"]
    assert {name: getattr(merged, name) for name in figures} == dict.fromkeys(figures, 6)


def test_statistics_are_those_of_all_the_calls_together():
    merged = merge(
        [
            run(account("a/b", [10, 7000], kernel("k", [5]))),
            run(account("a/b", [300], kernel("k", [90, 2])), account("c", [1])),
        ]
    )
    assert merged["a/b"].spans == Distribution.of([10, 7000, 300])
    assert merged["a/b"].operations == (kernel("k", [5, 90, 2]),)
    assert (merged["a"].total_ns, merged["a"].device_total_ns) == (7310, 97)
    assert (merged.billed_ns, merged.elapsed_ns) == (7311, 7010)


def test_a_figure_that_one_process_lacks_is_unknown():
    assert merge([run(account("a", cpu_ns=5)), run(account("a"))])["a"].cpu_ns is None


def test_each_process_keeps_its_identity_its_totals_and_its_devices():
    second = run(account("a", [7], kernel("k", [3])), rank=1, host="n2")
    first = run(account("b", [9]), rank=0, host="n1")
    merged = merge([second, first])
    assert [(p.rank, p.host, p.totals) for p in merged.processes] == [
        (0, "n1", {"": (9, 0), "b": (9, 0)}),
        (1, "n2", {"": (7, 3), "a": (7, 3)}),
    ]
    assert merged.devices == first.devices + second.devices


def test_timelines_are_counted_as_dropped():
    timeline = Timeline((Command("k", "kernel", 1),) * 2, dropped_commands=5)
    merged = merge(attrs.evolve(run(account("a")), timeline=timeline) for _ in range(3))
    assert merged.timeline == Timeline(dropped_commands=21)


def test_snapshots_are_let_go_as_they_are_merged():
    held = []

    def made():
        assert len(held) < 2 or not any(reference() for reference in held)
        snapshot = run(account("a", [1]))
        held.append(weakref.ref(snapshot))
        return snapshot

    assert merge(made() for _ in range(5))["a"].calls == 5


def test_one_snapshot_is_returned_as_it_is_and_none_give_an_empty_one():
    one = run(account("a", [1]))
    assert merge([one]) is merge([Snapshot(), one]) is one
    assert merge([]) == Snapshot()


def test_a_recording_is_refused_twice_even_inside_a_merge():
    one, other = run(account("a", [1]), id="abc"), run(account("a", [1]))
    with pytest.raises(BenchlibError, match=r"snapshot 1 and snapshot 2 .* same recording \(abc"):
        merge([merge([one, other]), one])


def test_paths_are_refused_with_the_remedy():
    with pytest.raises(TypeError, match=r"not of str.*load"):
        merge(["run.json"])
