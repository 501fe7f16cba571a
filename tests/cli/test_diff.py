import html
import os
import subprocess
import sys
from pathlib import Path

import attrs
import pytest

from benchlib.cli import main
from benchlib.formats.writing import write
from benchlib.model.snapshot import Snapshot
from tests.pictures import unedited_run, with_process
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


@pytest.mark.parametrize(
    "words", ["fast slow --fail-over 50", "slow fast --fail-over 0", "off fast"]
)
def test_a_page_changes_neither_the_verdict_nor_the_status(words, capsys):
    status, said = main(["diff", *words.split()]), capsys.readouterr().out
    assert main(["diff", *words.split(), "-o", "change.html"]) == status
    assert capsys.readouterr().out == said
    page = html.unescape(Path("change.html").read_text(encoding="utf-8"))
    for line in said.rpartition("\n\n")[2].splitlines():
        assert line.strip() in page


@pytest.mark.parametrize("name", ["change.json", "missing/change.html"])
def test_a_page_that_cannot_be_written_is_refused_at_once(name, capsys):
    assert main(["diff", "fast", "slow", "-o", name]) == 2
    assert capsys.readouterr().out == ""


def test_a_page_without_source_has_no_line_and_no_message():
    old = with_process(unedited_run(), ended="KeyError", error="a secret")
    write(old, "old")
    write(attrs.evolve(old, lines=old.lines[:-1], calls=old.calls[:1]), "new")
    for flags, has_source in (([], True), (["--no-source"], False)):
        assert main(["diff", "old", "new", "-o", "change.html", *flags]) == 0
        page = Path("change.html").read_text(encoding="utf-8")
        assert ("write_report(grid)" in page) == has_source
        assert "solver.py:12" in page
        assert "ended with KeyError" in page
        assert "a secret" not in page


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
