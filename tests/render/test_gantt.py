import re
from xml.etree import ElementTree

import attrs
import pytest

from benchlib.analysis.compare.merge import merge
from benchlib.model.errors import BenchlibError
from benchlib.render.gantt import gantt
from tests.pictures import (
    HOSTILE,
    chromium,
    command,
    hostile_run,
    imported,
    large_run,
    opened,
    run,
    small_run,
    untimed_run,
)
from tests.support import MS


def parse(snapshot):
    return ElementTree.fromstring(gantt(snapshot).encode())


def texts(svg):
    return {"".join(text.itertext()): text for text in svg.iterfind(".//{*}text")}


def bars(svg):
    return [rect for rect in svg.iterfind(".//{*}rect") if len(rect)]


@pytest.mark.parametrize("snapshot", [small_run(), imported(small_run())])
def test_bars_lie_where_the_axis_says(snapshot):
    svg = parse(snapshot)
    labels = texts(svg)
    zero, fifty = (float(labels[tick].get("x")) for tick in ("0", "50"))
    ms = (fifty - zero) / 50
    found = [((float(b.get("x")) - zero) / ms, float(b.get("width")) / ms) for b in bars(svg)]
    expected = [(0, 8), (11, 16), (29, 20), (49, 20), (69, 10)]
    assert sorted(found) == [pytest.approx(pair, abs=0.05) for pair in expected]
    assert {"compute", "transfer", "Test GPU", "time since the first command (ms)"} <= set(labels)


def test_the_legend_gives_each_colour_its_name_and_totals():
    svg = parse(small_run())
    children = list(svg)
    key = children[children.index(texts(svg)["jacobi 56.0 ms, 3 commands"]) - 1]
    same = [bar[0].text for bar in bars(svg) if bar.get("fill") == key.get("fill")]
    assert same == ["jacobi: 16.0 ms", "jacobi: 20.0 ms", "jacobi: 20.0 ms"]


def test_commands_that_run_at_once_on_one_queue_do_not_hide_each_other():
    first, second = bars(parse(run([command("a", 0, 9), command("b", 3, 12)])))
    assert float(first.get("y")) + float(first.get("height")) <= float(second.get("y"))


def test_pooled_commands_keep_the_file_small_and_the_totals_whole():
    snapshot = large_run(12_000)
    assert len(gantt(snapshot)) < 200_000
    legend = " ".join(texts(parse(snapshot)))
    counts = [int(number.replace(",", "")) for number in re.findall(r"([\d,]+) commands", legend)]
    assert sum(counts) == 12_000
    assert "are pooled" in legend


def test_a_pool_covers_as_much_as_the_queue_was_busy():
    def area(busy_ns):
        svg = parse(run([command("k", at, at + busy_ns) for at in range(0, 800_000, 100)]))
        (pools,) = (path.get("d") for path in svg.iterfind("{*}g/{*}path"))
        return sum(map(float, re.findall(r"v([\d.]+)", pools)))

    assert area(50) / area(100) == pytest.approx(0.5, abs=0.03)


def test_a_few_tiny_commands_are_drawn_one_by_one():
    found = bars(parse(run([command("tiny", at, at + 1) for at in (0, MS, 2 * MS)])))
    assert [float(bar.get("width")) for bar in found] == [1, 1, 1]


def test_commands_that_take_no_time_still_give_a_chart():
    assert "k 0 ns, 1 command" in texts(parse(run([command("k", 5, 5)])))


def test_a_cut_timeline_says_how_much_it_covers():
    snapshot = small_run()
    cut = attrs.evolve(snapshot, timeline=attrs.evolve(snapshot.timeline, dropped_commands=95))
    assert "The timeline covers the latest 5 of 100 timed commands." in texts(parse(cut))


def test_hostile_names_stay_text():
    found = {bar[0].text for bar in bars(parse(hostile_run()))}
    assert found == {f"{name}: 8.0 ms" for name in HOSTILE.values()}


@pytest.mark.peer
def test_a_browser_shows_all_text_inside_the_picture_and_apart(tmp_path):
    long = run([command("核" * 300, 0, MS), command("k" * 300, 0, 9 * MS, queue=1)], queues="ab")
    long = attrs.evolve(long, devices=run(long.timeline.commands, queues=["q" * 300] * 2).devices)
    boxes = "[...document.querySelectorAll('text')].map(text => text.getBoundingClientRect())"
    with chromium() as browser:
        for snapshot in (hostile_run(), large_run(100), long):
            (path := tmp_path / "chart.svg").write_text(gantt(snapshot), encoding="utf-8")
            with opened(browser, path) as tab:
                found = tab.evaluate(boxes)
                height = tab.evaluate("document.documentElement.height.baseVal.value")
            assert all(
                b["left"] >= 0 and b["right"] <= 900 and b["bottom"] <= height for b in found
            )
            for index, a in enumerate(found):
                for b in found[:index]:
                    beside = a["left"] >= b["right"] or b["left"] >= a["right"]
                    assert beside or a["top"] >= b["bottom"] or b["top"] >= a["bottom"]


@pytest.mark.parametrize(
    ("snapshot", "reason"),
    [
        (merge([small_run(0), small_run(1)]), "merged run"),
        (imported(small_run(), stamps=False), "no stamps"),
        (untimed_run(), "profiling was off"),
        (run(blocks=small_run().timeline.blocks), "no timed command"),
    ],
)
def test_a_run_with_nothing_to_draw_is_refused_with_the_reason(snapshot, reason):
    with pytest.raises(BenchlibError, match=reason):
        gantt(snapshot)
