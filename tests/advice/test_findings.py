import attrs

from benchlib.analysis import advice, findings
from benchlib.model.device import Device
from benchlib.model.process import Build
from benchlib.render.table import table
from tests.advice.simulated import Program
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


def test_findings_are_the_mistakes_among_the_advice_also_past_its_third():
    program = Program()
    for line, ms in enumerate((400, 300, 200, 100), 1):
        program.launch(line, f"k{line}", ms, local=(1,))
    program.launch(5, "healthy", 2000)
    program.finish(6)
    snap = program.snapshot()
    assert [each.kind for each in advice(snap)] == ["kernel", "work groups", "work groups"]
    assert [each.subject for each in findings(snap)] == ["k1", "k2", "k3"]
    assert [each.finding for each in advice(snap)] == [None, *findings(snap)[:2]]


def test_a_mistake_whose_cure_would_gain_nothing_is_no_finding():
    def program(host_ms):
        program = Program()
        program.launch(1, "k", 100, local=(1,))
        program.work(2, host_ms)
        program.finish(3)
        return program.snapshot()

    assert [[f.kind for f in findings(program(ms))] for ms in (0, 200)] == [["work groups"], []]


def test_totals_alone_lead_to_no_guess():
    reads = operation("device→host", "transfer", 2, 1000, 4000)
    snap = run(
        account("poll", 100, reads, wait=90, waits=1000),
        account("plot", 500, host_copies=100, host_copy_ns=400 * MS),
        account("setup", 700, build_ns=640 * MS, builds=30),
        device=Device("GPU", busy_ns=2 * MS),
    )
    assert advice(snap) == []


def test_our_own_cost_is_owned_up_to():
    snap = run(account("hot", 100, overhead_ns=40 * MS), account("calm", 100, overhead_ns=3 * MS))
    assert found(snap) == [("overhead", "hot", 40)]
    assert "Some of hot is benchlib's own cost" in said(snap)
