from html.parser import HTMLParser

from benchlib.analysis.compare.merge import merge
from benchlib.model.snapshot import Snapshot
from benchlib.model.timeline import Block
from benchlib.render.notebook import html_table
from tests.pictures import HOSTILE, MAIN, hostile_run, imported, run, small_run, untimed_run
from tests.support import MS


class Table(HTMLParser):
    def __init__(self, snapshot, title="account"):
        super().__init__()
        self.tags, self.cells = set(), []
        tables = html_table(snapshot).replace("\n", "").split("</table>")
        self.feed(next(t[t.index("<table") :] for t in tables if f'left">{title}</th>' in t))
        self.header, *body = self.cells
        self.rows = {row[0].strip(): dict(zip(self.header, row, strict=True)) for row in body}

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        if tag == "tr":
            self.cells.append([])
        elif tag in ("td", "th"):
            self.cells[-1].append("")

    def handle_data(self, data):
        self.cells[-1][-1] += data


def test_the_table_has_the_tree_with_the_costliest_first_and_the_notes_below():
    rows = Table(small_run()).rows
    assert list(rows)[:5] == ["solve", "step", "jacobi", "download", "device→host"]
    assert (rows["solve"]["wall"], rows["solve"]["device"]) == ("80.0 ms", "74.0 ms")
    assert rows["(unbilled)"]["wall"] == "5.0 ms"
    assert Table(small_run(), "data").rows["host→device in solve/upload"]["rate"] == "10.0 GB/s"
    assert "solve/download waited 40.0 ms for jacobi" in html_table(small_run())


def test_columns_that_a_run_lacks_are_left_out():
    assert Table(imported(small_run()), "command").header[:3] == ["command", "calls", "device"]
    assert "<table" not in html_table(Snapshot())


def test_untimed_commands_are_marked_all_the_way_up():
    assert {row["device"] for row in Table(untimed_run()).rows.values()} == {"?"}
    assert Table(merge([untimed_run(), small_run()])).rows["solve"]["device"] == "≥74.0 ms"


def test_a_merged_run_shows_its_imbalance():
    ranks = [run(blocks=[Block("step", 0, ms * MS, MAIN)], rank=ms) for ms in (1, 3)]
    step = Table(merge(ranks), "wall by process").rows["step"]
    assert [step[c] for c in ("min", "max", "slowest", "imbalance")] == [
        "1.0 ms",
        "3.0 ms",
        "rank 3",
        "50%",
    ]


def test_hostile_names_stay_text():
    table = Table(hostile_run())
    assert set(HOSTILE.values()) <= set(table.rows)
    assert table.tags == {"table", "thead", "tbody", "tr", "th", "td", "i"}
    assert "<img" not in html_table(hostile_run())


def test_a_long_table_says_what_it_leaves_out():
    snapshot = run(blocks=[Block(f"a{n}", n, n + 1, MAIN) for n in range(250)])
    assert len(Table(snapshot).rows) == 200
    assert "50 more rows not shown" in html_table(snapshot)
