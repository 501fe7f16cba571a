"""The page of a comparison, in a real browser."""

import pytest

from benchlib.analysis.compare.diff import diff
from benchlib.render.html import change
from tests.pictures import HOSTILE, command, details, hostile_run, imported, run, small_run
from tests.support import MS


def after(old):
    return lambda new: change.page(old, new, diff(old, new), None, source=True)


def launches(ms):
    return run([command("k", n * ms * MS, (n + 1) * ms * MS, "step") for n in range(10)])


@pytest.mark.parametrize("width", [1280, 360])
def test_before_and_after_stand_side_by_side_on_one_scale(show, width):
    tab = show(launches(1), width, page=after(launches(4)))
    assert "k in step, device 40.0 ms → 10.0 ms" in tab.inner_text("#verdict")
    row = tab.locator("#deviceChange-table tr.command")
    assert row.locator("td").all_text_contents() == ["k", "40.0 ms", "10.0 ms", "-75%", "same"]
    bars = """cells => cells.map(cell => {
      const { y, width } = cell.getBoundingClientRect();
      return [y, (width * parseFloat(cell.style.getPropertyValue("--share"))) / 100];
    })"""
    (old_y, old), (new_y, new) = row.locator("td[style]").evaluate_all(bars)
    assert (old_y, old) == (new_y, pytest.approx(4 * new, abs=1))

    assert tab.evaluate("timelines.map(({ from, to }) => [from, to])") == [[0, 40 * MS]]
    assert tab.evaluate("timelines[0].groups.map(({ name }) => name)") == ["before", "after"]
    row.click()
    assert (
        tab.evaluate("allLanes().flatMap(({ spans }) => spans.filter(choice.lights)).length") == 20
    )
    tab.click("#legend button")
    assert details(tab) == ["k"]
    assert tab.evaluate("document.documentElement.scrollWidth") == width


def test_hostile_names_stay_text(show):
    tab = show(hostile_run(), page=after(imported(small_run())))
    names = tab.locator("#deviceChange-table tr.command td:first-child").all_text_contents()
    assert set(HOSTILE.values()) < set(names)
    assert (tab.locator("img").count(), tab.locator("script").count()) == (0, 2)
