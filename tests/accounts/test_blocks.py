import contextlib
import enum
import pickle
import time

import pytest

import benchlib
from benchlib import bill_to, current_account, paused
from tests.support import attempts


class Phase(enum.Enum):
    UPLOAD = "kernel/upload"
    SOLVE = 3


class Named(str, enum.Enum):
    IO = "io"


def self_times():
    return {a.path: a.self_ns for a in benchlib.snapshot().accounts if a.self_ns}


def test_entering_a_block_stops_the_enclosing_clock(clock):
    with bill_to("Typing"):
        clock.tick(100)
        with bill_to("Parsing"):
            clock.tick(50)
        with bill_to("Typing/CheckLHS"):
            clock.tick(30)
    clock.tick(7)
    snap = benchlib.snapshot()
    assert self_times() == {"Typing": 100, "Parsing": 50, "Typing/CheckLHS": 30, "": 7}
    assert (snap["Typing"].total_ns, snap["Typing"].spans.max_ns) == (130, 180)
    assert snap.elapsed_ns == snap.billed_ns == 187


@pytest.mark.parametrize(
    ("account", "path"),
    [
        ("/kernel//upload/", "kernel/upload"),
        (("kernel", "upload"), "kernel/upload"),
        (Phase.UPLOAD, "kernel/upload"),
        (Phase.SOLVE, "SOLVE"),
        (Named.IO, "io"),
        ((Phase.SOLVE, "a/b"), "SOLVE/a/b"),
        ("", ""),
        ("./step", "outer/step"),
        ((".", "step"), "outer/step"),
        (".", "outer"),
        (".hidden", ".hidden"),
    ],
)
def test_spellings(clock, account, path):
    with bill_to("outer"), bill_to(account):
        assert current_account() == path
        assert type(current_account()) is str


@pytest.mark.parametrize("account", [3, None, b"io", ["a"], ("a", 1)])
def test_an_account_of_the_wrong_type_is_named(clock, account):
    with pytest.raises(TypeError, match="an account is a str") as caught:
        bill_to(account)
    assert repr(account) in str(caught.value)


def test_direct_recursion_stays_on_one_account(clock):
    with bill_to("solve"), bill_to("./step"), bill_to("./step"):
        clock.tick(5)
    assert list(benchlib.snapshot()) == ["", "solve", "solve/step"]
    assert benchlib.snapshot()["solve/step"].calls == 2


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt, SystemExit])
def test_any_exception_restarts_the_enclosing_clock(clock, error):
    with bill_to("outer"):
        with pytest.raises(error), bill_to("inner"):
            clock.tick(3)
            raise error
        clock.tick(4)
    snap = benchlib.snapshot()
    assert self_times() == {"inner": 3, "outer": 4}
    assert (snap["inner"].errors, snap["outer"].errors) == (1, 0)


def test_closing_a_generator_in_a_block_is_no_error(clock):
    def frames():
        with bill_to("load"):
            yield

    next(unfinished := frames())
    unfinished.close()
    load = benchlib.snapshot()["load"]
    assert (load.spans.count, load.errors) == (1, 0)


def test_one_block_object_can_be_reused_and_nested(clock):
    block = bill_to("a")
    for _ in range(2):
        with block:
            clock.tick(1)
            with bill_to("b"), block:
                clock.tick(10)
            assert current_account() == "a"
    account = benchlib.snapshot()["a"]
    assert (account.calls, account.self_ns, account.spans.total_ns) == (4, 22, 42)


def test_blocks_work_in_an_exit_stack(clock):
    with contextlib.ExitStack() as stack:
        stack.enter_context(bill_to("a"))
        clock.tick(2)
    assert (self_times(), current_account()) == ({"a": 2}, "")


def test_a_block_is_left_by_identity(clock):
    def holder():
        with bill_to("held"):
            yield

    generator = holder()
    next(generator)
    clock.tick(1)
    with bill_to("later"):
        generator.close()
        clock.tick(10)
        assert current_account() == "later"
    assert (self_times(), current_account()) == ({"held": 1, "later": 10}, "")


def test_a_snapshot_includes_open_blocks_and_changes_nothing(clock):
    with bill_to("open"):
        clock.tick(5)
        early = benchlib.snapshot()
        clock.tick(5)
    assert (early["open"].self_ns, early["open"].calls, early["open"].spans.count) == (5, 1, 0)
    assert [(b.account, b.start_ns, b.end_ns) for b in early.timeline.blocks] == [("open", 0, 5)]
    assert self_times() == {"open": 10}


def test_a_block_goes_on_from_zero_after_a_reset(clock):
    with bill_to("outer"), bill_to("inner"):
        clock.tick(100)
        before = benchlib.snapshot()
        benchlib.reset()
        clock.tick(3)
    snap = benchlib.snapshot()
    assert (snap["inner"].self_ns, snap["inner"].spans.max_ns, snap["inner"].calls) == (3, 3, 1)
    assert snap.elapsed_ns == 3
    assert snap.processes[0].id != before.processes[0].id


def test_a_pause_leaves_out_its_time_and_its_blocks(clock):
    with bill_to("a"):
        clock.tick(1)
        with paused(), bill_to("b"):
            clock.tick(10)
            benchlib.add_work(flops=5)
            assert current_account() == "a"
    snap = benchlib.snapshot()
    assert (list(snap), snap.billed_ns, snap.elapsed_ns, snap["a"].flops) == (["", "a"], 1, 11, 0)
    assert [block.account for block in snap.timeline.blocks] == ["a"]


def test_span_statistics(clock):
    for ns in range(1000, 101_000, 1000):
        with bill_to("a"):
            clock.tick(ns)
    spans = benchlib.snapshot()["a"].spans
    assert (spans.min_ns, spans.mean_ns, spans.max_ns) == (1000, 50_500, 100_000)
    assert spans.median_ns == pytest.approx(50_000, rel=0.016)
    assert spans.p95_ns == pytest.approx(95_000, rel=0.016)


def test_work_adds_up_and_bad_amounts_are_named(clock):
    with bill_to("a"):
        benchlib.add_work(flops=2e9, nbytes=8)
        benchlib.add_work(flops=1)
        with pytest.raises(ValueError, match="nbytes"):
            benchlib.add_work(nbytes=float("nan"))
        with pytest.raises(TypeError, match="flops"):
            benchlib.add_work(flops="many")
    account = benchlib.snapshot()["a"]
    assert (account.flops, account.nbytes) == (2_000_000_001, 8)


def test_cpu_time_is_an_option(live):
    assert benchlib.snapshot()[""].cpu_ns is None
    for attempt in attempts():
        benchlib.reset(cpu=True)
        with bill_to("spin/hot"):
            until = time.thread_time_ns() + 20_000_000
            while time.thread_time_ns() < until:
                pass
            with bill_to("sleep"):
                time.sleep(0.02)
        snap = benchlib.snapshot()
        assert snap["spin/hot"].cpu_ns >= 20_000_000
        assert snap["spin"].cpu_ns == 0
        with attempt:
            assert snap["sleep"].cpu_ns < 10_000_000


def test_an_account_has_the_cpu_time_of_its_blocks_wherever_they_were_nested(live):
    benchlib.reset(cpu=True)
    for outer in "ab":
        with bill_to(outer), bill_to("spin"):
            until = time.thread_time_ns() + 20_000_000
            while time.thread_time_ns() < until:
                pass
    assert benchlib.snapshot()["spin"].cpu_ns >= 40_000_000


def test_an_account_knows_the_line_that_first_entered_it(clock):
    with bill_to("here"):  # the line
        pass
    source = benchlib.snapshot()["here"].source
    with open(source.file, encoding="utf-8") as file:
        assert file.readlines()[source.line - 1].endswith("# the line\n")


def test_the_timeline_keeps_the_latest_blocks_and_counts_the_rest(clock):
    benchlib.reset(timeline=3)
    for number in range(10):
        with bill_to(f"n{number}"):
            clock.tick(1)
    snap = benchlib.snapshot()
    assert [block.account for block in snap.timeline.blocks] == ["n7", "n8", "n9"]
    assert (snap.timeline.dropped_blocks, snap.billed_ns) == (7, 10)


def test_a_snapshot_is_frozen_data(clock):
    with bill_to("a/b"):
        clock.tick(4)
    snap = benchlib.snapshot()
    assert pickle.loads(pickle.dumps(snap)) == snap
    assert hash(snap) == hash(benchlib.snapshot())
    assert snap[("a", "b")].self_ns == 4
    assert [(row["account"], row["total_ns"]) for row in snap.rows()][1:] == [("a", 4), ("a/b", 4)]
    assert ("a" in snap, "c" in snap) == (True, False)
    with pytest.raises(KeyError, match="'c'"):
        snap["c"]
    with pytest.raises(AttributeError):
        snap["a"].calls = 1
    with pytest.raises(TypeError):
        snap.processes[0].versions["python"] = "2"


def test_the_estimate_of_our_own_cost_falls_on_both_sides_of_a_block(live):
    for attempt in attempts():
        benchlib.reset()
        with bill_to("outer"):
            for _ in range(1000):
                with bill_to("inner"):
                    pass
        with bill_to("calm"):
            time.sleep(0.01)
        snap = benchlib.snapshot()
        with attempt:
            for name in ("outer", "inner"):
                assert 100 * snap["calm"].overhead_ns < snap[name].overhead_ns <= snap[name].self_ns


def test_an_account_knows_how_long_it_was_open_and_where_that_went(clock):
    def phase(levels):
        with bill_to("phase"):
            clock.tick(1)
            with bill_to("kernel/step"):
                clock.tick(10)
                if levels:
                    phase(levels - 1)

    phase(1)
    with bill_to("kernel/step"):
        clock.tick(500)
    account = benchlib.snapshot()["phase"]
    assert (account.total_ns, account.open_ns, account.nested_ns) == (2, 22, {"kernel/step": 20})


def test_a_block_that_closes_out_of_turn_no_longer_encloses_the_others(clock):
    first, second = bill_to("first"), bill_to("second")
    first.__enter__(), second.__enter__()
    clock.tick(3)
    first.__exit__(None, None, None)
    clock.tick(40)
    second.__exit__(None, None, None)
    assert benchlib.snapshot()["first"].open_ns == 3
