import attrs

from benchlib.analysis import findings
from benchlib.model.device import Device
from benchlib.model.process import Build
from benchlib.model.timeline import Blame
from benchlib.render.table import table
from tests.render.test_table import JACOBI, account, operation, run
from tests.support import MS


def said(snap):
    return " ".join(table(snap).split())


def found(snap):
    return [(finding.kind, finding.subject, finding.cost_ns // MS) for finding in findings(snap)]


def test_a_healthy_run_has_none():
    assert found(JACOBI) == []


def test_rebuilding_counts_only_where_it_is_material():
    def rebuilt(ms):
        return attrs.evolve(JACOBI, builds=(Build("d", "jacobi", 9, 0, 8, ms * MS),))

    assert found(rebuilt(20)) == []
    assert found(rebuilt(200)) == [("rebuilds", "jacobi", 200)]
    assert "8 builds repeat the source of jacobi. Build each program once" in said(rebuilt(200))


def test_tiny_transfers_are_not_charged_with_the_kernels_that_they_waited_for():
    def polling(nbytes, explained_ms):
        reads = operation("device→host", "transfer", 2, 1000, nbytes)
        blame = Blame("poll", "k", "step", False, explained_ms * MS)
        return run(account("poll", 100, reads, wait=90, waits=1000), blames=(blame,))

    assert found(polling(4000, 30)) == [("tiny transfers", "poll", 60)]
    assert found(polling(4000, 88)) == []
    assert found(polling(10**9, 30)) == []


def test_host_work_is_idle_time_unless_the_device_ran_beside_it():
    def program(waited_ms, **missing):
        return run(
            account("step", waited_ms, operation("k", "kernel", 400, **missing), wait=waited_ms),
            account("plot", 500),
            device=Device("GPU", busy_ns=400 * MS),
            blames=(Blame("step", "k", "step", False, waited_ms * MS),),
        )

    assert found(program(400)) == [("idle device", "plot", 500)]
    assert found(program(0)) == []
    assert found(attrs.evolve(program(400), left_out={"stretches": 1})) == []
    assert found(program(400, no_profiling=1)) == []


def test_a_device_that_an_unbilled_thread_keeps_busy_is_not_idle():
    snap = run(
        account("", 500, operation("k", "kernel", 450)),
        device=Device("GPU", busy_ns=450 * MS, span_ns=500 * MS),
        blames=(Blame("", "k", "", False, 450 * MS),),
    )
    assert found(snap) == []


def test_start_up_is_not_idle_time():
    kernel = operation("k", "kernel", 10)
    early = run(account("", 900, kernel), device=Device("GPU", busy_ns=10 * MS, span_ns=20 * MS))
    spread = run(account("", 900, kernel), device=Device("GPU", busy_ns=10 * MS, span_ns=800 * MS))
    assert (found(early), found(spread)) == ([], [("idle device", "", 790)])


def test_our_own_cost_is_owned_up_to():
    snap = run(account("hot", 100, overhead_ns=40 * MS), account("calm", 100, overhead_ns=3 * MS))
    assert found(snap) == [("overhead", "hot", 40)]
    assert "Some of hot is benchlib's own cost" in said(snap)
