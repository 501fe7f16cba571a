import contextlib
import itertools
import json
import re

import attrs
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchlib.analysis.merge import merge
from benchlib.model.snapshot import Snapshot
from benchlib.model.timeline import Block, Track
from benchlib.render import units
from benchlib.render.html import page
from tests.pictures import (
    HOSTILE,
    MAIN,
    chromium,
    command,
    hostile_run,
    imported,
    large_run,
    opened,
    painted,
    run,
    small_run,
    untimed_run,
)
from tests.support import MS

BLOCKS, WAITS, COMPUTE, TRANSFER = range(4)
"""The lanes of the small run."""
BLUE, ORANGE = [0x00, 0x72, 0xB2, 255], [0xE6, 0x9F, 0x00, 255]


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def show(browser, tmp_path):
    numbers = itertools.count()
    with contextlib.ExitStack() as tabs:

        def show(snapshot, **options):
            path = tmp_path / f"{next(numbers)}.html"
            path.write_text(page(snapshot), encoding="utf-8")
            tab = tabs.enter_context(opened(browser, path, **options))
            painted(tab)
            return tab

        yield show


@pytest.fixture
def tab(show):
    return show(small_run())


def embedded(snapshot):
    return re.search(r'type="application/json">(.*?)</script>', page(snapshot))[1]


def names(tab):
    return tab.locator("#tree td:first-child").all_text_contents()


def row(tab, name):
    return tab.locator("#tree tbody tr").filter(has=tab.get_by_text(name, exact=True))


def details(tab):
    return tab.locator("#details > *").all_text_contents()


def view_ms(tab):
    return [ns / MS for ns in tab.evaluate("[timelines[0].from, timelines[0].to]")]


def point(tab, lane, ms):
    """A point on the canvas, below the text of the span that is there."""
    where = "([lane, ns]) => ({x: timelines[0].x(ns), y: timelines[0].lanes[lane].top + 19})"
    return tab.evaluate(where, [lane, ms * MS])


def colour(tab, lane, ms):
    painted(tab)
    pixel = """({x, y}) => {
      const copy = new OffscreenCanvas(1, 1).getContext("2d");
      copy.drawImage(timelines[0].canvas, -Math.round(x), -y);
      return [...copy.getImageData(0, 0, 1, 1).data];
    }"""
    return tab.evaluate(pixel, point(tab, lane, ms))


def sections(tab):
    return [section.get_attribute("id") for section in tab.locator("section:visible").all()]


def test_the_headline_has_the_figures_the_blame_and_the_findings(show):
    tab = show(small_run())
    figures = ["100.0 ms elapsed", "74% Test GPU busy", "5 commands, all timed"]
    assert tab.locator("#headline li").all_text_contents() == figures
    assert "waited 40.0 ms for jacobi, enqueued in solve/step" in tab.inner_text("#notes")
    idle = run([command("k", 0, MS)], [Block("think", 0, 900 * MS, MAIN)])
    assert "The device stood idle" in show(idle).inner_text("#notes")


def test_a_cut_timeline_says_how_much_it_covers():
    snapshot = small_run()
    cut = attrs.evolve(snapshot.timeline, dropped_commands=5, dropped_blocks=6, dropped_waits=7)
    said = re.findall(r"the latest (\d+ of \d+ \w+)", page(attrs.evolve(snapshot, timeline=cut)))
    assert said == ["5 of 10 timed", "4 of 10 blocks", "1 of 8 waits"]


def test_the_tree_folds(tab):
    whole = names(tab)
    row(tab, "solve").locator(".twisty").click()
    assert names(tab) == ["solve", "write", "(unbilled)"]
    row(tab, "solve").locator(".twisty").click()
    assert names(tab) == whole
    tab.click("#fold")
    assert "step" not in names(tab)
    tab.click("#unfold")
    assert names(tab) == whole


def test_the_tree_sorts_siblings_by_value_either_way(tab):
    def order():
        return [name for name in names(tab) if name in ("upload", "step", "download")]

    assert order() == ["step", "download", "upload"]
    tab.click("th >> text=wall")
    assert order() == ["download", "step", "upload"]
    tab.click("th >> text=wall")
    assert order() == ["upload", "step", "download"]
    tab.click("th >> text=account")
    assert order() == ["download", "step", "upload"]


def test_the_filter_keeps_the_matches_and_the_way_to_them(tab):
    tab.click("#fold")
    tab.fill("#filter", "JACO")
    assert names(tab) == ["solve", "step", "jacobi"]
    tab.fill("#filter", "solve/up")
    assert names(tab) == ["solve", "upload", "host→device"]
    tab.fill("#filter", "(.*")
    assert (names(tab), tab.inner_text("#matches")) == ([], "0 of 9 rows match")


def test_the_flame_chart_switches_between_wall_and_device_time_and_widens(tab):
    def share(name):
        frame = tab.locator(f'#frames [aria-label^="{name} "]')
        return frame.bounding_box()["width"] / tab.locator("#frames").bounding_box()["width"]

    assert share("step") == pytest.approx(19 / 100, abs=0.002)
    tab.click("#times >> text=device")
    assert share("step") == share("jacobi") == pytest.approx(56 / 74, abs=0.002)
    tab.click("#frames >> text=step")
    assert (share("jacobi"), details(tab)[0]) == (1, "solve/step")


def test_the_timeline_zooms_about_the_pointer_and_pans(tab):
    assert colour(tab, COMPUTE, 29) != BLUE == colour(tab, COMPUTE, 40)
    before = point(tab, COMPUTE, 40)
    tab.hover("canvas", position=before)
    tab.keyboard.down("Control")
    tab.mouse.wheel(0, -100)
    tab.keyboard.up("Control")
    assert colour(tab, COMPUTE, 29) != BLUE == colour(tab, COMPUTE, 31)
    start, end = view_ms(tab)
    assert end - start < 70
    assert point(tab, COMPUTE, 40)["x"] == pytest.approx(before["x"], abs=1)

    canvas = tab.locator("canvas")
    canvas.drag_to(canvas, source_position=before, target_position=point(tab, COMPUTE, 30))
    assert view_ms(tab) == pytest.approx([start + 10, end + 10], abs=0.2)
    assert details(tab) == []
    tab.get_by_label("Show all").click()
    assert view_ms(tab) == [0, 100]


def test_hovering_gives_a_commands_details(tab):
    tab.hover("canvas", position=point(tab, COMPUTE, 20))
    assert tab.locator("#tooltip > *").all_text_contents() == [
        *("jacobi", "16.0 ms · global size 64×8"),
        *("enqueued in solve/step", "started 2.0 ms after its call"),
    ]


def test_choosing_an_account_highlights_its_commands_and_those_below_it(tab):
    row(tab, "step").click()
    assert colour(tab, COMPUTE, 40) == BLUE
    assert colour(tab, TRANSFER, 75) != ORANGE
    row(tab, "solve").click()
    assert (colour(tab, COMPUTE, 40), colour(tab, TRANSFER, 75)) == (BLUE, ORANGE)
    row(tab, "write").click()
    assert colour(tab, COMPUTE, 40) != BLUE
    tab.keyboard.press("Escape")
    assert colour(tab, COMPUTE, 40) == BLUE


def test_choosing_a_wait_shows_what_it_waited_for(tab):
    tab.click("canvas", position=point(tab, WAITS, 60))
    assert details(tab) == [
        "solve/download waited 50.0 ms in device→host",
        "40.0 ms for jacobi, enqueued in solve/step",
        "10.0 ms for device→host, enqueued in solve/download",
    ]
    assert colour(tab, COMPUTE, 20) != BLUE == colour(tab, COMPUTE, 40) == colour(tab, COMPUTE, 60)


def test_the_keyboard_alone_works_the_timeline_and_the_tree(tab):
    def press(keys):
        for key in keys.split():
            tab.keyboard.press(key)

    def tab_to(selector):
        for _ in range(30):
            press("Tab")
            if tab.locator(f"{selector}:focus").count():
                return
        pytest.fail(f"Tab does not reach {selector}")

    tab_to("canvas")
    press("ArrowRight ArrowRight")
    assert details(tab)[0] == "solve/step"
    press("ArrowDown Enter s 0 w d")
    assert details(tab)[0].startswith("solve/download waited")
    assert view_ms(tab)[0] > 25
    tab_to("tr")
    press("ArrowLeft")
    assert names(tab) == ["solve", "write", "(unbilled)"]
    press("ArrowRight ArrowDown Enter")
    assert details(tab)[0] == "solve/step"


def test_each_kernel_has_its_distribution(tab):
    assert tab.locator("figure").first.locator("p span").all_text_contents() == [
        *("56.0 ms in 3 commands", "median 20.0 ms · p95 20.0 ms", "16.0 ms", "20.0 ms")
    ]


@given(st.lists(st.integers(0, 10**12), min_size=1, max_size=30))
def test_a_histogram_counts_every_command_once(durations):
    snapshot = run([command("k", 0, ns) for ns in durations])
    counts = [bin[2] for bin in json.loads(embedded(snapshot))["histograms"][0]["bins"]]
    assert sum(counts) == len(durations)
    assert min(counts) >= 0


def test_durations_spread_evenly_on_its_scale_give_a_flat_histogram():
    snapshot = run([command("k", 0, round(10_000 * 1.001**n)) for n in range(4000)])
    counts = [bin[2] for bin in json.loads(embedded(snapshot))["histograms"][0]["bins"]]
    assert max(counts) - min(counts) <= 3


def test_the_script_writes_durations_as_the_table_does(tab):
    samples = [0, 999, 1000, 999_949, 999_951, 123_456_789, 10**9, 10**12, 10**14]
    assert tab.evaluate("all => all.map(duration)", samples) == list(map(units.duration, samples))


def test_the_theme_follows_the_system_and_the_button(show):
    tab = show(small_run(), color_scheme="dark")
    assert max(colour(tab, COMPUTE, 95)[:3]) < 64
    tab.click("#theme")
    assert min(colour(tab, COMPUTE, 95)[:3]) > 192


def test_hostile_names_stay_text_on_a_narrow_screen(show):
    assert "<" not in embedded(hostile_run())
    tab = show(hostile_run(), viewport={"width": 360, "height": 700})
    assert set(HOSTILE.values()) == set(tab.locator("figcaption").all_text_contents())
    for name in HOSTILE.values():
        tab.locator("tr.operation").filter(has_text=name).dispatch_event("click")
        assert details(tab)[0].startswith(f"{name} in ")
    assert (tab.locator("img").count(), tab.locator("script").count()) == (0, 2)
    assert tab.evaluate("document.documentElement.scrollWidth") == 360


def test_a_hostile_program_or_device_name_stays_text(show):
    name, snapshot = "</title><img src=x>", small_run()
    process = attrs.evolve(snapshot.processes[0], argv=("<img src=x>",), versions={name: name})
    device = attrs.evolve(snapshot.devices[0], name=name, driver=name)
    tab = show(attrs.evolve(snapshot, processes=(process,), devices=(device,)))
    assert tab.locator("img").count() == 0
    assert f"{name} busy" in tab.inner_text("#headline")


@pytest.mark.parametrize(
    ("snapshot", "expected", "says"),
    [
        (merge([small_run(0), small_run(1)]), "accounts flame distributions", "imbalance"),
        (imported(small_run()), "timeline accounts flame distributions", "all device time"),
        (imported(small_run(), stamps=False), "accounts flame distributions", "74.0 ms"),
        (run(blocks=small_run().timeline.blocks), "timeline accounts flame", "all wall time"),
        (untimed_run(), "accounts flame", "profiling is off on plain"),
        (Snapshot(), "", "elapsed"),
    ],
)
def test_the_page_leaves_out_what_a_run_lacks(show, snapshot, expected, says):
    tab = show(snapshot)
    assert sections(tab) == expected.split()
    assert says in tab.inner_text("body")


def test_one_command_among_thousands_can_be_reached(show):
    snapshot = large_run(3000)
    assert len(embedded(snapshot)) < 100 * 3000
    tab = show(snapshot)
    tab.dblclick("canvas", position=point(tab, COMPUTE, 1000))
    start, end = view_ms(tab)
    assert end - start < 20
    assert details(tab)[0].startswith("stage_")


def test_thousands_of_tasks_and_accounts_scroll_and_start_folded(show):
    tasks = [Track(1, f"Task-{n}", task=True) for n in range(2000)]
    tab = show(run(blocks=[Block(f"job/{task.name}", 0, MS, task) for task in tasks]))
    assert names(tab) == ["job"]
    tab.locator(".window").evaluate("window => window.scrollTo(0, 1e9)")
    painted(tab)
    tab.click("canvas", position={"x": 500, "y": 545})
    assert details(tab)[0] == "job/Task-1999"
