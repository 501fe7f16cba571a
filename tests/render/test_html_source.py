"""Which of the program's source a page holds."""

import importlib
import os
import sys
import time

import attrs
import pytest

import benchlib
from benchlib.analysis.compare.merge import merge
from benchlib.model.calls import Line
from benchlib.model.frozen import FrozenDict
from benchlib.render.html import page, sources
from benchlib.render.table import table
from benchlib.runtime import texts
from tests.pictures import PROGRAM, embedded, unedited_run, with_process
from tests.support import MS, attempts, cli, needs_unix

SAVED = {1, 5, 9, 11, 12}
"""The lines of PROGRAM whose text is in its run."""


@pytest.fixture
def file(tmp_path):
    (tmp_path / "solver.py").write_text(PROGRAM)
    return tmp_path / "solver.py"


def listed(snapshot):
    """Of the only file: the numbers of the lines that have text, and the remark."""
    file, *rows = source_rows(snapshot)
    return {int(row["label"]) for row in rows if "code" in row}, file.get("notes", [None])[0]


def source_rows(snapshot):
    return embedded(snapshot)["tables"]["source"]["rows"]


def test_a_file_that_is_unchanged_is_embedded_whole(file):
    assert listed(unedited_run(file)) == (set(range(1, 16)) - {3, 7, 13}, None)


def test_a_run_of_an_older_release_gets_only_its_own_lines(file):
    numbers, remark = listed(with_process(unedited_run(file), file_digests=FrozenDict()))
    assert numbers == SAVED
    assert "not known to be what ran" in remark
    older = with_process(unedited_run(file), id="older", file_digests=FrozenDict())
    assert listed(merge([older, unedited_run(file)]))[0] == SAVED


def test_runs_from_before_and_after_an_edit_show_only_the_lines_that_they_share(file):
    before = unedited_run(file)
    after = with_process(before, id="later", file_digests=FrozenDict({str(file): "other"}))
    edited = attrs.evolve(before.lines[-1], text="save(grid)")
    both = merge([before, attrs.evolve(after, lines=(*before.lines[:-1], edited))])
    numbers, remark = listed(both)
    assert numbers == SAVED - {12}
    assert "edited between the runs" in remark
    for text in page(both), table(both, view="lines"):
        assert "write_report" not in text
        assert "save(grid)" not in text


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


@pytest.mark.parametrize(
    ("spoil", "says"),
    [
        (lambda file: file.write_text("\n" + PROGRAM), "has changed since the run"),
        (lambda file: file.write_text(PROGRAM.replace("swap", "copy")), "has changed"),
        (lambda file: file.unlink(), "was not found"),
        pytest.param(
            lambda file: (file.unlink(), os.mkfifo(file)),
            "was not found",
            marks=needs_unix("FIFOs"),
        ),
        (lambda file: file.write_bytes(PROGRAM.encode() + b"\xff"), "could not be read"),
        (lambda file: file.write_text("# coding: rot13\n"), "could not be read"),
        (lambda file: file.write_text(PROGRAM + "#" * sources.MAX_BYTES), "past 500 kB"),
    ],
)
def test_a_file_that_cannot_be_used_gives_way_to_the_saved_lines(file, spoil, says):
    spoil(file)
    numbers, remark = listed(unedited_run(file))
    assert numbers == SAVED
    assert says in remark


def test_the_size_is_that_of_all_files_and_the_costliest_come_first(tmp_path):
    lines, digests = [], {}
    for folder, ms in (("a", 50), ("b", 900), ("cheap", 1)):
        path = tmp_path / folder / "work.py"
        path.parent.mkdir()
        path.write_text("work()\n" + "#" * (sources.MAX_BYTES * 2 // 3))
        lines.append(Line(str(path), 1, "<module>", "work()", host_ns=ms * MS))
        digests[str(path)] = texts.digest(path.read_text())
    snapshot = attrs.evolve(unedited_run(), lines=tuple(lines))
    snapshot = with_process(snapshot, file_digests=FrozenDict(digests))
    labels = [row["label"] for row in source_rows(snapshot)]
    assert labels == ["b/work.py", "1", "2", "a/work.py", "1"]


def test_a_line_in_two_functions_is_listed_once_with_both_times(file):
    snapshot = unedited_run(file)
    inner = attrs.evolve(snapshot.lines[-1], function="main.<locals>.<genexpr>", host_ns=20 * MS)
    rows = source_rows(attrs.evolve(snapshot, lines=(*snapshot.lines, inner)))
    assert [row["cells"]["host"][0] for row in rows if row["label"] == "12"] == ["300.0 ms"]


def test_without_source_the_page_holds_no_line_of_the_program(file):
    snapshot = unedited_run(file)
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


@pytest.mark.parametrize("was_copied", [True, False])
def test_an_edit_counts_only_once_its_module_is_reloaded(tmp_path, monkeypatch, was_copied):
    path, old = tmp_path / "edited_module.py", "    def step(self): return 1\n"
    path.write_text("class Solver:\n" + old)
    monkeypatch.syspath_prepend(tmp_path)
    module = importlib.import_module(path.stem)
    if was_copied:
        texts.keep(str(path))
    path.write_text("class Solver:\n" + (new := old.replace("1", "22")))
    os.utime(path, (0, later := time.time() + 5))
    assert texts.line_at(str(path), 2, date=later + 1) == (old if was_copied else "")
    importlib.reload(module)
    assert texts.line_at(str(path), 2, date=later + 1) == new
    del sys.modules[path.stem]


def test_an_export_shows_the_file_until_any_of_it_is_edited(tmp_path):
    program = tmp_path / "count.py"
    program.write_text(
        "import time\ndef count():\n    n = 0.2  # old\n    time.sleep(n)\ncount()\n"
    )
    for attempt in attempts():
        cli("run", "-o", "run.json", "count.py", cwd=tmp_path)
        with attempt:
            assert "# old" in page(benchlib.load(tmp_path / "run.json"))
    program.write_text(program.read_text().replace("0.2  # old", "9  # newer"))
    assert "# newer" not in page(benchlib.load(tmp_path / "run.json"))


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
