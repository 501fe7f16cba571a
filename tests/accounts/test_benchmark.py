import io
import os

import pytest

import benchlib
from benchlib import Benchmark, bill_to, use_benchmark
from benchlib.accounts import totals
from tests.accounts.test_blocks import self_times
from tests.support import FakeClock, python


@pytest.mark.parametrize("only", ["Typing", ["Ty*"], lambda path: path.startswith("Typing")])
def test_a_rejected_account_leaves_its_time_with_the_enclosing_one(clock, only):
    benchlib.enable(only=only)
    with bill_to("Typing"):
        clock.tick(100)
        with bill_to("Parsing"):
            clock.tick(50)
        with bill_to("Typing/CheckLHS"):
            clock.tick(30)
    assert self_times() == {"Typing": 150, "Typing/CheckLHS": 30}


def test_a_filter_admits_a_name_that_looks_like_a_pattern(clock):
    benchlib.enable(only="layer[0]")
    with bill_to("layer[0]/forward"):
        clock.tick(5)
    assert self_times()["layer[0]/forward"] == 5


def test_switching_in_mid_block_is_safe(clock):
    with bill_to("begun"):
        benchlib.disable()
        with bill_to("ignored"):
            clock.tick(1)
            benchlib.enable()
        clock.tick(2)
    assert self_times() == {"begun": 3}


def test_off_from_the_start_is_empty_and_silent(clock):
    benchlib.disable()
    benchlib.reset()
    with bill_to("a"):
        clock.tick(5)
    snap, stream = benchlib.snapshot(), io.StringIO()
    benchlib.print(stream)
    assert (snap.accounts, snap.rows(), snap.elapsed_ns, stream.getvalue()) == ((), [], 0, "")
    benchlib.enable()
    clock.tick(2)
    assert benchlib.snapshot().elapsed_ns == 2


def test_a_recording_that_a_reset_began_outlasts_being_off(clock):
    benchlib.reset()
    clock.tick(2)
    benchlib.disable()
    clock.tick(1)
    benchlib.enable()
    snap = benchlib.snapshot()
    assert (snap.elapsed_ns, snap.left_out) == (3, {"stretches": 1})


def test_a_block_belongs_to_the_benchmark_in_which_it_began(clock):
    outer, inner = benchlib.get_benchmark(), Benchmark(clock=clock)
    with bill_to("outer"), use_benchmark(inner):
        assert benchlib.get_benchmark() is inner
        with bill_to("inner"):
            clock.tick(4)
    assert benchlib.get_benchmark() is outer
    assert (list(outer.snapshot()), list(inner.snapshot())) == (["", "outer"], ["", "inner"])
    assert outer.snapshot()["outer"].self_ns == inner.snapshot()["inner"].self_ns == 4


def test_options_outlast_a_reset(clock):
    benchlib.reset(cpu=True)
    benchlib.reset()
    assert benchlib.snapshot()[""].cpu_ns is not None


@pytest.mark.parametrize(
    ("call", "named"),
    [
        (lambda: benchlib.reset(timeline=-1), "timeline"),
        (lambda: benchlib.snapshot(timeout=-1), "timeout"),
        (lambda: benchlib.snapshot(timeout=None), "timeout"),
        (lambda: benchlib.print(benchlib.snapshot()), "text file, not to a Snapshot"),
        (lambda: benchlib.save(os.devnull, Benchmark()), "snapshot can be saved, not a Benchmark"),
        (lambda: benchlib.save(os.devnull, time="device"), "json format has no option 'time'"),
        (lambda: benchlib.enable(only=3), "int"),
        (lambda: Benchmark(clock=lambda: 0.5), "integer nanoseconds"),
        (lambda: use_benchmark(FakeClock()).__enter__(), "needs a Benchmark"),
    ],
)
def test_bad_arguments_are_named(clock, call, named):
    with pytest.raises((TypeError, ValueError), match=named):
        call()


def test_accounts_made_in_a_loop_meet_a_limit(clock, warned):
    with warned("accounts past 10,000"):
        for number in range(totals.MAX_ACCOUNTS + 500):
            with bill_to(f"step{number}"):
                clock.tick(1)
    snap = benchlib.snapshot(timeline=False)
    assert (snap["(other)"].self_ns, snap.left_out) == (500, {"blocks": 500})
    assert snap.billed_ns == snap.elapsed_ns


def test_importing_is_light_and_leaves_print_alone():
    python(
        "-c",
        "import sys, builtins; from benchlib import *; assert print is builtins.print\n"
        "assert 'pyopencl' not in sys.modules",
    )
    python("-c", "import sys, benchlib; assert not {'attrs', 'asyncio'} & set(sys.modules)")
