import os
import subprocess
import sys

import pytest

from benchlib.cli import main
from benchlib.formats.writing import write
from benchlib.model.snapshot import Snapshot
from tests.runs import account, kernel, run
from tests.support import HUNG_S, MS


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, ms in (("fast", 1), ("slow", 2)):
        write(run(account("step", [MS], kernel("k", [ms * MS] * 10))), name)
    write(Snapshot(), "off")


@pytest.mark.parametrize(
    ("arguments", "status", "verdict"),
    [
        ("fast slow", 0, "Slower by 100%"),
        ("fast slow --fail-over 50", 1, "k in step"),
        ("fast slow --fail-over 0", 1, "k in step"),
        ("fast slow --fail-over 150%", 0, "No real slowdown over 150%."),
        ("slow fast --fail-over 0", 0, "No real slowdown."),
    ],
)
def test_only_a_real_slowdown_over_the_limit_fails(arguments, status, verdict, capsys):
    assert main(["diff", *arguments.split()]) == status
    assert verdict in capsys.readouterr().out


def test_a_closed_pipe_does_not_turn_a_failure_into_a_pass():
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "benchlib", "diff", "fast", "slow", "--fail-over", "50"]
    result = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, timeout=HUNG_S)
    os.close(writer)
    assert (result.returncode, result.stderr) == (1, b"")


@pytest.mark.parametrize("percent", ["-1", "nan", "inf", "much"])
def test_a_limit_that_is_no_percentage_is_refused(percent, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["diff", "fast", "slow", f"--fail-over={percent}"])
    assert repr(percent) in capsys.readouterr().err


@pytest.mark.parametrize("name", ["missing", "off"])
def test_a_run_that_cannot_be_judged_is_an_error_and_no_pass(name, capsys):
    assert main(["diff", "fast", name, "--fail-over", "10"]) == 2
    assert capsys.readouterr().err.startswith(f"benchlib: {name}: ")
