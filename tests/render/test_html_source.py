"""Which of the program's source a page holds."""

import os
import platform
import time

import attrs
import pytest

from benchlib.model.calls import Line
from benchlib.render.html import page, sources
from benchlib.runtime import texts
from tests.pictures import PROGRAM, embedded, unedited_run, with_process
from tests.support import MS, attempts, cli

SAVED = {1, 5, 9, 11, 12}
"""The lines of PROGRAM whose text is in its run."""


@pytest.fixture
def file(tmp_path):
    (tmp_path / "solver.py").write_text(PROGRAM)
    return tmp_path / "solver.py"


def recorded_here(snapshot):
    return with_process(snapshot, pid=os.getpid(), host=platform.node())


def listed(snapshot):
    """Of the only file: the numbers of the lines that have text, and the remark."""
    file, *rows = source_rows(snapshot)
    return {int(row["label"]) for row in rows if "code" in row}, file.get("notes", [None])[0]


def source_rows(snapshot):
    return embedded(snapshot)["tables"]["source"]["rows"]


def test_the_process_that_made_the_run_embeds_the_whole_file(file):
    assert listed(recorded_here(unedited_run(file))) == (set(range(1, 16)) - {3, 7, 13}, None)


def test_a_saved_run_gets_only_the_functions_that_it_quotes(file):
    numbers, remark = listed(unedited_run(file))
    assert numbers == {1, 4, 5, 6, 8, 9, 10, 11, 12}
    assert "made from a saved run" in remark


@pytest.mark.parametrize(
    ("name", "content", "guess"),
    [
        ("settings.py", "import os.path\nKEY = 'hunter2'", "import os.path"),
        ("settings.py", "DATABASES = {\n'key': 'hunter2'}", "DATABASES = {"),
        ("login.py", "def main():\n    log_in('hunter2')", "def main():"),
        ("login.py", "def log_in_to_the_server():\n    send('hunter2')", "def log_in_to"),
        ("login.py", "def main():\n    log_in('hunter2')", None),
        ("key", "-----BEGIN PRIVATE KEY-----\nhunter2", "-----BEGIN PRIVATE KEY-----"),
        ("key.py", "-----BEGIN PRIVATE KEY-----\nhunter2", "-----BEGIN PRIVATE KEY-----"),
    ],
)
def test_a_run_that_names_a_file_and_guesses_a_line_gets_no_more(tmp_path, name, content, guess):
    (tmp_path / name).write_text(content)
    path = str(tmp_path / name)
    lines = (Line(path, 1, "main", guess, host_ns=MS), Line(path, 2, "main", host_ns=MS))
    assert "hunter2" not in page(attrs.evolve(unedited_run(), lines=lines))


@pytest.mark.parametrize("recorded", [recorded_here, lambda snapshot: snapshot])
@pytest.mark.parametrize(
    ("spoil", "says"),
    [
        (lambda file: file.write_text("\n" + PROGRAM), "has changed since the run"),
        (lambda file: file.unlink(), "was not found"),
        (lambda file: (file.unlink(), os.mkfifo(file)), "was not found"),
        (lambda file: file.write_bytes(PROGRAM.encode() + b"\xff"), "could not be read"),
        (lambda file: file.write_text("# coding: rot13\n"), "could not be read"),
        (lambda file: file.write_text(PROGRAM + "#" * sources.MAX_BYTES), "past 500 kB"),
    ],
)
def test_a_file_that_cannot_be_used_gives_way_to_the_saved_lines(file, recorded, spoil, says):
    spoil(file)
    numbers, remark = listed(recorded(unedited_run(file)))
    assert numbers == SAVED
    assert says in remark


def test_the_size_is_that_of_all_files_and_the_costliest_come_first(tmp_path):
    lines = []
    for folder, ms in (("a", 50), ("b", 900), ("cheap", 1)):
        path = tmp_path / folder / "work.py"
        path.parent.mkdir()
        path.write_text("work()\n" + "#" * (sources.MAX_BYTES * 2 // 3))
        lines.append(Line(str(path), 1, "<module>", "work()", host_ns=ms * MS))
    snapshot = recorded_here(attrs.evolve(unedited_run(), lines=tuple(lines)))
    labels = [row["label"] for row in source_rows(snapshot)]
    assert labels == ["b/work.py", "1", "2", "a/work.py", "1"]


def test_a_line_in_two_functions_is_listed_once_with_both_times(file):
    snapshot = unedited_run(file)
    inner = attrs.evolve(snapshot.lines[-1], function="main.<locals>.<genexpr>", host_ns=20 * MS)
    rows = source_rows(attrs.evolve(snapshot, lines=(*snapshot.lines, inner)))
    assert [row["cells"]["host"][0] for row in rows if row["label"] == "12"] == ["300.0 ms"]


def test_without_source_the_page_holds_no_line_of_the_program(file):
    snapshot = recorded_here(unedited_run(file))
    text = page(snapshot, source=False) + str(embedded(snapshot, source=False)["timeline"])
    assert "look at solver.py:12" in text
    for word in ("helpers", "hunter2", "grid)", "write_report", "queue.finish", str(file.parent)):
        assert word not in text


def test_a_program_that_is_edited_while_it_runs_is_shown_as_it_ran(tmp_path):
    for attempt in attempts():
        (tmp_path / "count.py").write_text(
            "import pathlib\n"
            "pathlib.Path(__file__).write_text(5 * ('ed' + 'ited()\\n'))\n"
            "sum(n for n in range(3_000_000))\n"
        )
        cli("run", "-o", "count.html", "count.py", cwd=tmp_path)
        text = (tmp_path / "count.html").read_text(encoding="utf-8")
        assert "edited()" not in text
        with attempt:
            assert "3_000_000" in text


def test_a_file_that_is_first_seen_after_an_edit_is_not_taken_for_what_ran(file):
    modified = os.path.getmtime(file)
    texts.keep(str(file))
    assert texts.line_at(str(file), 1, date=modified - 1) == ""
    assert texts.line_at(str(file), 1, date=modified) == "import helpers\n"


def test_a_file_dated_in_the_future_counts_from_when_it_was_read(file):
    os.utime(file, (0, time.time() + 600))
    texts.keep(str(file))
    assert texts.line_at(str(file), 1, date=time.time()) == "import helpers\n"


def test_benchlib_run_embeds_the_program_unless_told_not_to(tmp_path):
    (tmp_path / "count.py").write_text("UNUSED = 'a constant'\nsum(n for n in range(3_000_000))\n")

    def shown(*flags):
        cli("run", *flags, "-o", "count.html", "count.py", cwd=tmp_path)
        text = (tmp_path / "count.html").read_text(encoding="utf-8")
        return "a constant" in text, "3_000_000" in text

    assert shown("--no-source") == (False, False)
    for attempt in attempts():
        found = shown()
        with attempt:
            assert found == (True, True)
