"""The rules that work from totals, or from accounts. Each also has to stay silent."""

import random

import attrs
import pytest

from benchlib.analysis import advice, findings
from benchlib.analysis.compare.merge import merge
from benchlib.model.account import Variant
from benchlib.model.calls import Call, Line
from benchlib.model.coverage import Coverage
from benchlib.model.device import Device, Peaks
from benchlib.model.distribution import Distribution
from benchlib.model.series import Series
from benchlib.render.details import variants
from tests.advice.test_findings import said
from tests.analysis.made_up import Run
from tests.pictures import embedded, with_process
from tests.render.test_table import account, operation, run
from tests.support import MS

GB = 10**9
PEAKS = Peaks(1000 * GB, 10_000 * GB, None, 50 * GB, 50 * GB, 10 * GB, 10 * GB, 9000)


def changes(snap):
    return [(c.kind, c.gain_ns / MS) for c in advice(snap)]


def kinds(snap):
    return {finding.kind for finding in findings(snap)}


def test_changes_are_ranked_by_their_gain_and_name_their_line():
    made = Run()
    for step in range(0, 1000, 100):
        made.command("k", step, step, step + 20, line=7)
        made.download(step, step + 20, step + 88, step + 88, line=31)
        made.block("plot", step + 88, step + 98)
    snap = made.snapshot(1000)
    assert changes(snap) == [
        ("transfer", 680),
        ("kernel", 200),
    ]
    assert (
        "Bound by transfers (68%), then kernels (20%) and work on the host (12%). "
        "1. 10 downloads at solver.py:31 take 680.0 ms."
    ) in said(snap)
    assert "PROGRAM`: 1.00 s → 900.0 ms at twice the speed, at best 800.0 ms." in said(snap)


def test_work_that_is_hidden_or_small_gets_no_advice():
    made = Run()
    made.command("hidden", 0, 0, 900, queue=1)
    made.command("small", 0, 0, 20)
    made.wait(0, 20, queue=0)
    made.block("think", 20, 1000)
    assert changes(made.snapshot(1000)) == []


def test_a_sampled_line_counts_unless_a_kernel_may_have_hidden_it():
    def program(kernel_ms):
        made = Run()
        made.command("k", 0, 0, kernel_ms)
        made.wait(800, max(kernel_ms, 800), queue=0)
        lines = (
            Line("solver.py", 1, "<module>", "import numpy", host_ns=200 * MS, import_ns=200 * MS),
            Line("solver.py", 9, "", "tidy()", host_ns=600 * MS),
        )

        calls = (Call(("",), "", "solver.py", 1, host_ns=800 * MS),)
        return attrs.evolve(made.snapshot(max(kernel_ms, 800)), lines=lines, calls=calls)

    assert "look at solver.py:9." in said(program(1))
    assert "look at" not in said(program(1000))
    assert [kind for kind, _ in changes(program(1000))] == ["kernel"]


def on_gpu(*accounts, busy_ms=100, peaks=PEAKS):
    device = Device(
        "GPU", sum_ns=100 * MS, busy_ns=busy_ms * MS, compute_units=100, gpu=True, peaks=peaks
    )
    return run(*accounts, device=device)


def test_a_costly_kernel_whose_grid_is_too_small():
    def program(whole, local, launches=10, **device):
        kernel = operation("k", "kernel", 100, launches)
        variant = Variant("p", "", whole, local, kernel.durations)
        return on_gpu(
            account("a", 100, attrs.evolve(kernel, variants=(variant,)), wait=100), **device
        )

    (finding,) = findings(program((1024,), (256,)))
    assert (finding.kind, finding.factor, finding.cost_ns) == ("small grid", 25, 96 * MS)
    assert kinds(program((64,), None)) == {"small grid"}
    assert kinds(program((256 * 100,), (256,))) == kinds(program((4096,), None)) == set()
    assert kinds(program((1024,), (256,), launches=10_000)) == set()
    assert kinds(program((1024,), (256,), busy_ms=10)) == set()  # It shares the device.


def test_large_transfers_far_below_the_pinned_rate():
    def program(nbytes, count=10, **device):
        copies = operation("host→device", "transfer", 100, count, nbytes)
        return on_gpu(account("a", 100, copies, wait=100), **device)

    (finding,) = findings(program(GB))
    assert (finding.kind, finding.factor, finding.cost_ns) == ("slow transfers", 5, 80 * MS)
    assert "host→device in a 1.0 GB 10.0 GB/s 20%" in said(program(GB))
    assert kinds(program(4 * GB)) == kinds(program(GB, peaks=None)) == set()
    assert kinds(program(GB, count=10_000)) == set()
    assert kinds(program(GB, peaks=attrs.evolve(PEAKS, pageable_upload_bytes=45 * GB))) == set()


@pytest.mark.parametrize(
    ("flops", "nbytes", "expected"), [(100, 80, "80% memory"), (500, 1, "50% arithmetic")]
)
def test_declared_work_shows_its_share_of_the_limit(flops, nbytes, expected):
    work = account("a", 100, operation("k", "kernel", 100), flops=flops * GB, nbytes=nbytes * GB)
    assert expected in said(on_gpu(work))


def test_variants_are_shown_where_they_differ():
    def program(*times_ms):
        own = tuple(
            Variant("p", f"-DTILE={n}", (8,), None, Distribution.of([time * MS] * 2))
            for n, time in enumerate(times_ms)
        )
        return run(account("a", 1, attrs.evolve(operation("k", "kernel", 9), variants=own)))

    assert "-DTILE=0 2 17.0 ms 34.0 ms -DTILE=1 2 1.0 ms" in said(program(17, 1))
    assert "TILE" in said(program(10, 13))
    assert "TILE" not in said(program(10, 11))
    assert len(variants(program(10, 11), most=None).rows) == 3


def with_costs(costs_ms, on_device=False):
    series = Series(1 << 30, (10,) * len(costs_ms), tuple(round(10 * MS * c) for c in costs_ms))
    wall_ms = sum(series.totals_ns) // MS
    kernel = attrs.evolve(operation("k", "kernel", wall_ms), series=series)
    return run(account("step", wall_ms, *[kernel] * on_device, series=series, wait=wall_ms))


def test_a_cost_per_call_that_grows_is_a_drift():
    rising = [10] * 11 + list(range(10, 30)) + [30] * 10
    (finding,) = findings(with_costs(rising))
    assert (finding.kind, finding.subject, finding.factor) == ("drift", "step", 3)
    assert finding.cost_ns == 10 * MS * sum(cost - 10 for cost in rising)
    assert "step ▃▃▃▃▃▄▅▅▆▆▇█████ 10.0 ms 30.0 ms" in said(with_costs(rising))
    assert [f.subject for f in findings(with_costs(rising, on_device=True))] == ["k"]


@pytest.mark.parametrize("seed", range(50))
def test_a_steady_noisy_loop_with_a_slow_first_call_has_no_trend(seed):
    rng = random.Random(seed)
    costs = [500] + [10 * rng.lognormvariate(0, 0.2) * rng.choice([1] * 9 + [4]) for _ in range(40)]
    assert "cost per call" not in said(with_costs(costs))


def test_a_kernel_whose_size_grows_is_no_drift():
    snap = with_costs(range(20, 60), on_device=True)
    (kernel,) = snap["step"].operations
    sizes = tuple(Variant("p", "", (n,), None, Distribution.of([n * MS])) for n in (1, 2))
    kernel = attrs.evolve(kernel, variants=sizes, coverage=Coverage(2))
    sweep = run(attrs.evolve(snap["step"], operations=(kernel,)))
    assert ("drift" in dict(changes(snap)), "drift" in dict(changes(sweep))) == (True, False)


@pytest.mark.parametrize(("queued_s", "found"), [(1, {"drift"}), (3, set())])
def test_a_machine_that_becomes_busy_is_no_drift(queued_s, found):
    snap = with_costs([10] * 20 + [30] * 20)
    process = attrs.evolve(snap.processes[0], queued_ns=queued_s * 1000 * MS)
    assert kinds(attrs.evolve(snap, processes=(process,))) == found


def loop(name, counts, start=0):
    """An account that is entered once, with so many cheap launches in each window of 100 ms."""
    counts = (0,) * start + tuple(counts)
    series = Series(100 * MS, counts, tuple(count * 1000 for count in counts))
    return account(name, 4000, attrs.evolve(operation("k", "kernel", 1), series=series))


def test_a_loop_drifts_inside_one_account_and_beside_a_steady_loop():
    snap = run(loop("warm", [50] * 45), loop("solve", [20] * 20 + [5] * 20, start=45))
    assert [(f.kind, f.subject, f.factor) for f in findings(snap)] == [("drift", "solve", 4)]
    assert "from one k to the next in solve ▃" in said(snap)
    (strip, *_) = embedded(snap)["series"]["strips"]
    assert strip["growth"] == [5 * MS, 20 * MS]


def test_a_drift_in_one_of_several_processes_is_shown_but_a_slower_process_is_none():
    def job(*costs):
        return merge(with_process(with_costs(c), id=str(n), rank=n) for n, c in enumerate(costs))

    drifting = job([30] * 40, [10] * 20 + [20] * 20)
    assert "step (rank 1) ▅▅▅▅▅▅▅▅████████ 10.0 ms 20.0 ms" in said(drifting)
    assert embedded(drifting)["series"]["strips"][0]["growth"] == [10 * MS, 20 * MS]
    assert "cost per call" not in said(job([1] * 20, [30] * 40))


def test_a_small_cost_that_grows_steeply_comes_before_many_larger_ones():
    steady, small = with_costs([50] * 40)["step"], with_costs([5] * 20 + [50] * 20)["step"]
    snap = run(small, *(attrs.evolve(steady, path=f"part {n}") for n in range(40)))
    assert "5.0 ms 50.0 ms" in said(snap)
    assert embedded(snap)["series"]["strips"][0]["label"] == "step"


def test_a_cost_that_falls_is_no_finding():
    assert kinds(with_costs(range(60, 20, -1))) == set()
