import json
import os
from pathlib import Path

import pytest

from benchlib.cli import main
from benchlib.formats.reading import load
from benchlib.formats.writing import write
from tests.schedules import PIPELINE, cut, schedule


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(PIPELINE, "a.json")
    write(cut(schedule(("q", 0, 5, "old"), ("q", 5, 9, "new")), 1), "b.json")


def export(line):
    return main(["export", *line.split()])


def test_the_format_comes_from_the_extension():
    assert export("a.json -o out.tsv") == 0
    assert load("out.tsv").devices[0].overlaps == PIPELINE.devices[0].overlaps


def test_cf4ocls_options_are_flags_and_stdout_is_the_default(capsys):
    flags = r"--separator ; --newline \r\n --queue-delimiter ' --name-delimiter | --no-zero-start"
    assert export(f"a.json --format cf4ocl {flags}") == 0
    assert capsys.readouterr().out.startswith("'comms';100;140;|copy in|\r\n")


def test_several_files_are_merged(capsys):
    assert export("a.json b.json --format folded --time device") == 0
    assert {"(unbilled);step 180", "(unbilled);old 5"} < set(capsys.readouterr().out.splitlines())


def test_a_trace_keeps_each_files_timeline_and_says_which_is_cut(capsys):
    assert export("a.json b.json -o out.trace.json") == 0
    events = json.loads(Path("out.trace.json").read_text(encoding="utf-8"))["traceEvents"]
    assert {e["name"] for e in events if e["ph"] == "X"} == {"copy in", "copy out", "step", "new"}
    assert capsys.readouterr().err == (
        "benchlib: b.json: The timeline covers the latest 1 of 2 timed commands.\n"
    )


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("a.json -o out.png", "give --format, one of html, svg"),
        ("a.json b.json -o out.svg", "a.json, b.json: the svg format shows single commands"),
        ("a.json -o out.csv --time device", "--time goes with --format folded"),
        ("a.json -o out.tsv --separator=", "can be empty"),
        ("a.json c.json -o out.trace.json", "c.json: No such file or directory"),
        ("a.json -o missing/out.csv", "missing/out.csv: No such file or directory"),
        ("a.json --format futhark -o ./a.json", "./a.json: is also an input"),
    ],
)
def test_a_refusal_is_one_line_and_writes_nothing(capsys, line, message):
    assert export(line) == 2
    (error,) = capsys.readouterr().err.splitlines()
    assert message in error
    assert (sorted(os.listdir()), load("a.json")) == (["a.json", "b.json"], PIPELINE)
