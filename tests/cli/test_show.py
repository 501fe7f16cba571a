import pytest

from benchlib.cli import main
from benchlib.formats.writing import write
from tests.formats import samples
from tests.schedules import PIPELINE, cut, schedule
from tests.support import cli

VIEWS = ("tree", "agda", "queues", "summary", "launches")


@pytest.fixture
def show(tmp_path, capsys):
    def run(*arguments, runs=(PIPELINE,)):
        files = [str(tmp_path / f"{i}.json") for i in range(len(runs))]
        for snapshot, file in zip(runs, files, strict=True):
            write(snapshot, file)
        assert main(["show", *files, *arguments]) == 0
        return capsys.readouterr().out

    return run


def test_the_default_view_is_the_table(show):
    assert show().splitlines() == str(PIPELINE).splitlines()


def test_the_queues_view(show):
    assert show("--view", "queues").splitlines() == [
        "command   count    time  share",
        "step          2  180 ns    72%",
        "copy in       1   40 ns    16%",
        "copy out      1   30 ns    12%",
        "",
        "overlap           time",
        "copy out + step  30 ns",
        "copy in + step   20 ns",
        "",
        "summed device time     250 ns",
        "effective device time  200 ns",
        "elapsed                400 ns",
        "  on the device           50%",
        "  on the host alone       50%",
    ]


def test_each_table_of_the_queues_view_has_its_own_order(show):
    lines = show("--view=queues", "--sort-aggregates=name-desc", "--sort-overlaps=duration-asc")
    names = [line[:8].strip() for line in lines.splitlines()]
    assert (names[1:4], names[6:8]) == (["step", "copy out", "copy in"], ["copy in", "copy out"])


def test_only_the_view_of_single_launches_says_that_the_timeline_is_cut(show):
    runs = [cut(PIPELINE, 1)]
    text = show("--view", "launches", runs=runs)
    assert text.splitlines()[1].split() == ["step", "2", "?", "?", "?", "180", "ns", "?"]
    assert "The timeline covers the latest 1 of 4 timed commands." in text
    for view in ("queues", "summary"):
        assert show("--view", view, runs=runs) == show("--view", view)


def test_several_files_are_merged(show):
    text = show("--view", "summary", runs=[PIPELINE, schedule(("q", 0, 120, "step"))])
    assert text.splitlines()[-1].split() == ["step", "3", "300", "ns", "100", "ns"]


@pytest.mark.parametrize("view", ["queues", "summary", "launches"])
def test_names_stay_text(show, view):
    snapshot = schedule(("q", 0, 9, "\x1b[2J\n\udc80"), ("r", 0, 9, "k"))
    text = show("--view", view, runs=[snapshot])
    assert "\\x1b[2J\\n\\udc80" in text and "\x1b" not in text


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("text", samples.ALL.values(), ids=samples.ALL)
def test_every_view_of_every_kind_of_file_fits_80_columns(tmp_path, capsys, view, text):
    (tmp_path / "run").write_text(text, encoding="utf-8")
    assert main(["show", str(tmp_path / "run"), "--view", view]) == 0
    assert 0 < max(map(len, capsys.readouterr().out.splitlines())) <= 80


def test_an_ascii_stream_gets_ascii(tmp_path):
    (tmp_path / "run").write_text(samples.SAVED, encoding="utf-8")
    result = cli("show", tmp_path / "run", "--view=queues", env={"PYTHONIOENCODING": "ascii"})
    assert "host->device      3    9.3 ms     5%" in result.stdout.splitlines()
    assert "blur              2  176.6 ms    95%" in result.stdout.splitlines()


@pytest.mark.parametrize("flags", ["--sort-overlaps=name", "--view=agda --depth=1"])
def test_a_flag_of_another_view_is_refused(capsys, flags):
    assert main(["show", "run.json", *flags.split()]) == 2
    assert "with --view" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("text", "cause"), [(None, "No such file or directory"), (samples.SAVED[:500], "cut short")]
)
def test_a_bad_file_is_one_line_and_status_2(tmp_path, text, cause):
    if text:
        (tmp_path / "run").write_text(text, encoding="utf-8")
    result = cli("show", tmp_path / "run", status=2)
    (line,) = result.stderr.splitlines()
    assert line.startswith(f"benchlib: {tmp_path / 'run'}: ") and line.endswith(cause)
