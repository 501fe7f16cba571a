import attrs
import pytest

import benchlib
from benchlib.cli import main
from benchlib.model.calls import Call, Line
from tests.analysis.made_up import MAIN, Run
from tests.support import MS


@pytest.mark.parametrize(
    ("changes", "status", "said"),
    [
        ("smooth=2 io=inf", 0, "The run would take 40.0 ms instead of 100.0 ms (-60%)."),
        ("device->host=inf", 0, "would take 90.0 ms"),
        ("account:both=2", 0, "would take 95.0 ms"),
        ("both=2", 2, "write operation:both or account:both"),
        ("smoth=2", 2, "Did you mean smooth"),
        ("smooth", 2, "as in smooth=2"),
        ("smooth=-1", 2, "above 0"),
    ],
)
def test_what_if(tmp_path, capsys, changes, status, said):
    run = Run()
    run.command("smooth", 0, 0, 40)
    run.command("both", 0, 0, 1, queue=1)
    run.download(0, 40, 50, 50)
    run.block("io", 50, 90)
    run.block("both", 90, 100)
    benchlib.save(tmp_path / "run.json", run.snapshot(100))
    assert main(["what-if", str(tmp_path / "run.json"), *changes.split()]) == status
    assert said in "".join(capsys.readouterr())


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ("building=inf", "would take 80.0 ms"),
        ("download=inf", "would take 90.0 ms"),
        ("solver.py:1=3", "would take 80.0 ms"),
        ("solver.py:5=2", "would take 85.0 ms"),
        ("solver.py:6=inf", "would take 100.0 ms"),
        ("check=inf", "would take 70.0 ms"),
        ("(imports)=inf", "would take 90.0 ms"),
        ("building=2 smooth=inf check=2", "would take 50.0 ms"),
        ("solver.py:2=inf", "solver.py:2 mostly waits"),
        ("solver.py:7=2", "Did you mean solver.py:"),
    ],
)
def test_lines_functions_and_phases(tmp_path, capsys, changes, said):
    """Imports, a build, a kernel beside line 6, a download, and `check`, which calls line 5."""
    run = Run()
    run.wait(10, 30, call="build", line=4)
    run.command("smooth", 30, 30, 60)
    run.wait(35, 60, queue=0)
    run.download(60, 60, 70, 70)

    def line(number, function, ms, at=(), **more):
        moments = tuple((MAIN, moment * MS) for moment in at)
        return Line("solver.py", number, function, host_ns=ms * MS, moments=moments, **more)

    lines = (
        line(1, "<module>", 0),
        line(2, "<module>", 0, wait_ns=25 * MS),
        line(5, "norm", 30, at=(75, 85, 95)),
        line(6, "<module>", 5, at=(32,)),
        line(9, "<module>", 10, import_ns=10 * MS),
    )
    calls = (Call(("<module>", "check", "norm"), "", "solver.py", 4, host_ns=30 * MS),)
    benchlib.save(tmp_path / "run.json", attrs.evolve(run.snapshot(100), lines=lines, calls=calls))
    main(["what-if", str(tmp_path / "run.json"), *changes.split()])
    assert said in "".join(capsys.readouterr())


def test_work_and_collection_beside_one_kernel_do_not_both_gain_its_slack(tmp_path, capsys):
    run = Run()
    run.command("k", 0, 0, 80)
    run.wait(120, 120, queue=0)
    moments = tuple((MAIN, moment * MS) for moment in (10, 60, 110))
    line = Line("solver.py", 5, "f", moments=moments, host_ns=120 * MS, gc_ns=60 * MS)
    benchlib.save(tmp_path / "run.json", attrs.evolve(run.snapshot(120), lines=(line,)))
    main(["what-if", str(tmp_path / "run.json"), "solver.py:5=inf"])
    assert "would take 80.0 ms" in capsys.readouterr().out
