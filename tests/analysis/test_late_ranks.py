"""Made-up jobs, in which each step's work and each call's own cost are known."""

import random

import attrs
import pytest

import benchlib
from benchlib.analysis.compare.late_ranks import lateness, waiting_ns
from benchlib.model.account import Account, grow_tree
from benchlib.model.frozen import FrozenDict
from benchlib.model.mpi import Mpi, MpiLine, Rank, Work
from benchlib.model.process import Process
from benchlib.model.snapshot import Snapshot
from benchlib.model.source import Source
from tests.support import MS

KERNEL = Work("command", "stencil", Source("job.py", 3))
LOGGING = Work("line", "", Source("job.py", 5))
TAIL = Work("line", "", Source("job.py", 20))


def rank(number, work, lines):
    """`lines` has the durations of each line's calls."""
    made = tuple(
        MpiLine("", Source("job.py", line), len(ns), sum(ns), sum(ns), tuple(ns))
        for line, ns in lines.items()
    )
    mpi_ns = sum(line.total_ns for line in made)
    elapsed_ns = mpi_ns + sum(work.values())
    process = Process(f"id{number}", rank=number, elapsed_ns=elapsed_ns)
    return Snapshot(
        (process,),
        grow_tree([Account("", self_ns=elapsed_ns, mpi_ns=mpi_ns)]),
        mpi=Mpi(made, (Rank(process.id, mpi_ns, FrozenDict(work)),)),
    )


def ranks(*steps_by_rank, tail=0):
    """Each step is a rank's work in ms, and then a reduction that itself takes 1 ms."""
    longest = [max(sum(s.values()) for s in same) for same in zip(*steps_by_rank, strict=True)]
    for number, steps in enumerate(steps_by_rank):
        work = {w: sum(step.get(w, 0) for step in steps) * MS for w in (KERNEL, LOGGING)}
        calls = [(end - sum(s.values()) + 1) * MS for end, s in zip(longest, steps, strict=True)]
        yield rank(number, work | {TAIL: tail * MS * (number == 0)}, {9: calls})


def steady(*step_by_rank, **options):
    return benchlib.merge(ranks(*([step] * 10 for step in step_by_rank), **options))


def advised(snapshot):
    return [each for each in benchlib.analysis.advice(snapshot) if each.kind == "late rank"]


def test_a_rank_with_more_of_the_kernel_is_named_with_the_gain_of_balance():
    job = steady({KERNEL: 10}, {KERNEL: 10}, {KERNEL: 40})
    assert list(waiting_ns(job).values()) == [600 * MS]
    (advice,) = advised(job)
    assert (advice.gain_ns, advice.basis) == (200 * MS, "at most")
    assert advice.sources == (KERNEL.source, Source("job.py", 9))
    assert "wait for rank 2: 300.0 ms each" in advice.text
    assert "400.0 ms waiting for stencil at job.py:3, and they spend 100.0 ms" in advice.text


def test_without_one_ranks_own_work_the_next_latest_sets_the_pace():
    job = steady({KERNEL: 10}, {KERNEL: 10, LOGGING: 30}, {KERNEL: 14}, {KERNEL: 10}, tail=900)
    (advice,) = advised(job)
    assert (advice.sources[0], advice.gain_ns) == (LOGGING.source, 260 * MS)
    assert "wait for rank 1" in advice.text


def test_what_the_late_rank_does_after_the_last_call_is_not_the_cause():
    job = steady({KERNEL: 10, LOGGING: 30}, {KERNEL: 10}, tail=900)
    assert lateness(job).cause.work == LOGGING


def test_ranks_that_take_turns_wait_too_and_none_is_blamed():
    steps = [{KERNEL: 10}, {KERNEL: 30}] * 5
    late = lateness(benchlib.merge(ranks(steps, steps[::-1])))
    assert (late.ranks, late.balance_gain_ns) == ((), 100 * MS)


def test_a_receive_waits_for_a_send_on_another_line():
    sender = rank(0, {KERNEL: 500 * MS}, {7: [MS] * 10})
    receiver = rank(1, {KERNEL: 100 * MS}, {8: [41 * MS] * 10})
    job = benchlib.merge([sender, receiver])
    assert sum(waiting_ns(job).values()) == pytest.approx(400 * MS, abs=2)
    assert lateness(job).ranks == (0,)


def test_slow_communication_is_no_waiting():
    job = benchlib.merge(rank(n, {KERNEL: MS}, {9: [MS, 500 * MS]}) for n in range(3))
    assert not any(waiting_ns(job).values())
    assert not advised(job)


def test_repeats_of_a_rank_do_not_wait_for_each_other():
    first, second = ranks([{KERNEL: 10}], [{KERNEL: 900}])
    again = attrs.evolve(second, processes=(attrs.evolve(second.processes[0], rank=0),))
    assert lateness(benchlib.merge([first, again])) is None


def test_order_grouping_and_saving_make_no_difference(tmp_path):
    numbers = random.Random(0)
    parts = list(ranks(*([{KERNEL: numbers.randrange(50)} for _ in range(5)] for _ in range(70))))
    whole = benchlib.merge(parts)
    numbers.shuffle(parts)
    benchlib.save(tmp_path / "some.json", benchlib.merge(parts[:40]))
    grouped = benchlib.merge([benchlib.load(tmp_path / "some.json"), *parts[40:]])
    assert grouped.mpi == whole.mpi
