"""The report in a real browser: its sentences, tables and charts."""

import re
from itertools import permutations

import attrs
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchlib.analysis.compare.merge import merge
from benchlib.model import units
from benchlib.model.account import Variant
from benchlib.model.calls import Inside
from benchlib.model.device import Peaks
from benchlib.model.distribution import Distribution
from benchlib.model.frozen import FrozenDict
from benchlib.model.mpi import Mpi, MpiLine, Rank
from benchlib.model.series import Series
from benchlib.model.snapshot import Snapshot
from benchlib.model.source import LibraryLine, Source
from benchlib.model.timeline import Block, Track, Wait
from benchlib.render import code, notes
from tests.pictures import (
    HOSTILE,
    MAIN,
    PROGRAM,
    command,
    details,
    embedded,
    hostile_run,
    imported,
    painted,
    run,
    small_run,
    unedited_run,
    untimed_run,
    with_account,
    with_process,
)
from tests.support import MS


@pytest.fixture
def program(tmp_path):
    (tmp_path / "solver.py").write_text(PROGRAM)
    return unedited_run(tmp_path / "solver.py")


def texts(tab, selector):
    return tab.locator(selector).all_text_contents()


def names(tab):
    return texts(tab, "#totals td:first-child:visible > span:nth-child(2)")


def row(tab, name):
    return tab.locator("#totals tbody tr:visible").filter(has=tab.get_by_text(name, exact=True))


def table(tab, selector):
    cells = "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
    return tab.locator(f"{selector} tr").evaluate_all(cells)


def sections(tab):
    return tab.locator("section:visible").evaluate_all("all => all.map(section => section.id)")


def focused(tab):
    """The cells of the row that has the focus, if it is on the screen."""
    box = tab.locator("tr:focus").bounding_box()
    assert 0 < box["y"] < tab.viewport_size["height"]
    return texts(tab, "tr:focus td")


# ---- The summary


def test_the_page_opens_with_the_verdict_and_the_changes_in_the_terminals_words(show, program):
    tab = show(program)
    said = notes.notes(program)
    kinds = "verdict", "change", "startup"
    expected = [n.text.replace("`", "") for kind in kinds for n in said if n.kind == kind]
    assert texts(tab, "#advice p") == expected
    assert texts(tab, "#bounds li")[:3] == ["kernels 40%", "compiling 29%", "host 29%"]
    assert tab.locator("#advice").bounding_box()["y"] < 100
    assert texts(tab, "#headline") == ["elapsed 1.00 s · Test GPU busy 40% · 2 commands, all timed"]


def test_a_page_without_advice_says_so(show):
    tab = show(
        run([command("k", 0, MS, called=0)], waits=[Wait("", "finish", 0, MS, MAIN, queue=(0, 0))])
    )
    assert texts(tab, "#changes p") == ["No advice: no known change would gain 5% of this run."]


def test_a_change_leads_to_its_row_and_its_line_through_folds_and_filters(show, program):
    tab = show(program)
    tab.click("#fold")
    tab.fill("#filter", "write_report")
    change = tab.locator("#changes li", has_text="jacobi")
    change.get_by_role("button", name="row").click()
    assert focused(tab)[:2] == ["jacobi", "2"]
    tab.fill("#filter", "write_report")
    change.get_by_role("button", name="solver.py:5").click()
    assert focused(tab)[0].startswith("5    jacobi(queue, grid)")


def test_without_source_a_named_line_is_that_of_the_table(show, program):
    tab = show(program, source=False)
    assert "source" not in sections(tab)
    tab.click("#verdict button >> text=solver.py:12")
    assert focused(tab)[:3] == ["solver.py:12", "", "280.0 ms"]


@pytest.mark.parametrize(
    ("ended", "says"),
    [("ZeroDivisionError", "ZeroDivisionError"), ("SIGTERM", "SIGTERM"), ("running", "Partial")],
)
def test_a_run_that_did_not_finish_says_so_first(show, ended, says):
    tab = show(with_process(small_run(), ended=ended))
    assert says in tab.locator("header li").first.inner_text()


def test_a_crash_leads_to_its_line(show, program):
    crashed = Source(program.lines[0].file, 6)
    tab = show(with_process(program, ended="KeyError", error="'grid'", error_at=crashed))
    tab.click("#endings button >> text=solver.py:6")
    assert focused(tab)[0] == "6    grid.swap()"


def test_a_wait_that_is_a_sum_says_of_how_many(show):
    tab = show(unedited_run())
    assert "waited 400.0 ms in 24 waits for jacobi" in tab.inner_text("#all-waits")


def test_a_merged_page_splits_the_time_in_mpi(show):
    def rank(number, ms):
        snapshot = run([command("k", 0, 100 * MS)], rank=number)
        line = MpiLine("", Source("halo.py", 7), 1, ms * MS, ms * MS, (ms * MS,))
        own = Rank(snapshot.processes[0].id, ms * MS, FrozenDict())
        return attrs.evolve(snapshot, mpi=Mpi((line,), (own,)))

    tab = show(merge([rank(0, 80), rank(1, 5)]))
    assert table(tab, "#mpi-table")[1] == ["halo.py:7", "85.0 ms", "75.0 ms", "10.0 ms"]


def test_a_merged_page_names_the_slowest_rank_in_wall_and_in_device_time(show):
    def rank(number, wall_s, device_ms):
        snapshot = run([command("k", 0, device_ms * MS)], rank=number)
        snapshot = with_account(snapshot, "", self_ns=wall_s * 1000 * MS)
        return with_process(snapshot, elapsed_ns=wall_s * 1000 * MS)

    tab = show(merge([rank(0, 1, 10), rank(1, 1, 480), rank(2, 16, 10)]))
    assert table(tab, "#processes-table")[1:] == [
        ["rank 2", "16.00 s", "10.0 ms"],
        ["rank 0", "1.00 s", "10.0 ms"],
        ["rank 1", "1.00 s", "480.0 ms"],
    ]
    assert [[cells[0], *cells[-2:]] for cells in table(tab, "[id$=Spread-table]")] == [
        ["wall by process", "slowest", "imbalance"],
        ["(total)", "rank 2", "167%"],
        ["device by process", "slowest", "imbalance"],
        ["(total)", "rank 1", "188%"],
    ]
    assert "are sums" in tab.inner_text("#sums")
    after = "heading => getComputedStyle(heading, '::after').content"
    assert "summed over the processes" in tab.locator("#totals h2").evaluate(after)


# ---- The tables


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
    tab.click("#totals th >> text=wall")
    assert order() == ["download", "step", "upload"]
    tab.click("#totals th >> text=wall")
    assert order() == ["upload", "step", "download"]
    tab.click("#totals th >> text=account")
    assert order() == ["download", "step", "upload"]


@pytest.mark.parametrize("column", ["waiting", "self"])
def test_a_branch_sorts_by_the_largest_value_in_it(show, column):
    tab = show(with_account(small_run(), "write", wait_ns=MS))
    tab.click(f"#totals th >> text={column}")
    assert names(tab)[:2] == ["solve", "download"]


def test_the_filter_keeps_the_matches_and_the_way_to_them(tab):
    tab.click("#fold")
    tab.fill("#filter", "JACO")
    assert names(tab) == ["solve", "step", "jacobi"]
    tab.fill("#filter", "solve/up")
    assert names(tab) == ["solve", "upload", "host→device"]
    tab.fill("#filter", "(.*")
    assert (names(tab), tab.inner_text("#matches")) == ([], "0 of 9 rows match")


def test_filtering_a_large_tree_shows_the_matches_and_keeps_the_readers_folds(show):
    paths = [f"job/part {n}/{leaf}" for n in range(200) for leaf in ("load", "store")]
    tab = show(run(blocks=[Block(path, 0, MS, MAIN) for path in paths]))
    row(tab, "part 1").locator(".twisty").click()
    before = names(tab)
    assert before.count("store") == 1
    tab.fill("#filter", "store")
    tab.click("#totals >> text=Show all")
    assert names(tab).count("store") == 200
    assert tab.inner_text("#matches") == "200 of 601 rows match"
    tab.fill("#filter", "")
    assert names(tab) == before


def test_an_unedited_program_opens_on_the_functions_that_the_terminal_has(show, program):
    tab = show(program)
    expected = code.calls(program)
    assert table(tab, "#functions-table:visible")[1:] == [
        [one.label, *(one.cells[c].text if c in one.cells else "" for c in expected.columns)]
        for one in expected.rows
    ]


def test_the_filter_finds_functions_files_and_lines(show, program):
    tab = show(program)

    def found(text):
        tab.fill("#filter", text)
        return names(tab), texts(tab, "#source [aria-level='2'] .twisty + span")

    assert found("relax") == (["<module> solver.py", "main", "relax", "jacobi"], ["4", "5", "10"])
    assert found("solver.py:11") == (["solver.py:11"], ["11"])
    assert found("write_rep") == (["solver.py:12"], ["12"])
    assert len(found("solver.py")[0]) == 5


def test_the_source_has_each_lines_figures_beside_it(show, program):
    tab = show(program)
    lines = {cells[0]: cells[1:] for cells in table(tab, "#source")}
    assert lines["line"] == ["commands", "host", "waiting", "building", "device"]
    assert lines[f"5{PROGRAM.splitlines()[4]}"] == ["2", "10.0 ms", "", "", "400.0 ms"]
    assert lines["11    queue.finish()"] == ["", "", "410.0 ms", "", ""]
    assert tab.locator("img").count() == 0


def test_lines_far_from_any_cost_start_folded(show, tmp_path):
    longer = PROGRAM.replace("\n\ndef unused", "\n    pass" * 20 + "\ndef u")
    (tmp_path / "solver.py").write_text(longer)
    tab = show(unedited_run(tmp_path / "solver.py", longer))
    assert texts(tab, "#source code").count("    pass") == 2
    tab.click("#source >> text=15 to 34")
    assert texts(tab, "#source code").count("    pass") == 20


def test_the_chosen_row_gives_its_statistics_and_its_line(show):
    launches = {"queued_ns": 6 * MS, "submitted_ns": 5 * MS, "warmup_ns": 5 * MS}
    spans, source = Distribution.of([MS, MS, 9 * MS]), Source("solver.py", 7)
    tab = show(with_account(small_run(), "solve/step", launches, spans=spans, source=source))
    row(tab, "step").click()
    assert details(tab)[2:] == ["median call 1.0 ms, p95 9.0 ms", "at solver.py:7"]
    row(tab, "jacobi").click()
    assert details(tab)[2].endswith("mean queue delay 2.0 ms · compiling at launch 5.0 ms")


def test_on_a_phone_every_figure_is_in_sight_and_every_link_takes_a_finger(show, program):
    tab = show(program, width=360)
    cells = row(tab, "main").locator("td")
    cells.first.scroll_into_view_if_needed()
    on_top = """cells => cells.filter(cell => cell.textContent).map(cell => {
      const { left, right, top } = cell.getBoundingClientRect();
      return [left + 2, right - 2].every(x => cell.contains(document.elementFromPoint(x, top + 9)));
    })"""
    assert cells.evaluate_all(on_top) == [True] * 5
    sizes = "all => all.map(link => Math.min(link.offsetWidth, link.offsetHeight))"
    assert min(tab.locator(".link, nav a").evaluate_all(sizes)) >= 40


def test_on_a_phone_a_table_of_many_columns_names_each_figure(show, program):
    sleeper = attrs.evolve(program.calls[0], asleep_ns=MS)
    tab = show(attrs.evolve(program, calls=(sleeper, *program.calls[1:])), width=360)
    seen = """cells => cells.map(cell =>
      [getComputedStyle(cell, "::before").content, cell.textContent, cell.offsetTop])"""
    count, time = row(tab, "jacobi").locator("td[data-column]:visible").evaluate_all(seen)
    assert (count[:2], time) == (['"commands "', "2"], ['"device "', "400.0 ms", count[2]])


def test_long_names_keep_the_ends_that_tell_them_apart(show):
    long = "advect_" * 12
    tab = show(run([command(long + end, 0, MS) for end in "xy"]), width=390)
    ends = """(all, name) => all.flatMap(button => {
      const texts = document.createTreeWalker(button, NodeFilter.SHOW_TEXT);
      if (!texts.nextNode().data.startsWith(name)) return [];
      const range = new Range();
      range.selectNodeContents(texts.currentNode);
      range.setStart(texts.currentNode, name.length);
      return range.getBoundingClientRect().right <= button.getBoundingClientRect().right;
    })"""
    tab.click("#times >> text=device")
    buttons = tab.locator(":is(#legend, #frames, #histograms) button")
    assert buttons.evaluate_all(ends, long) == [True] * 6


def test_a_window_of_any_width_is_drawn(show):
    tab = show(small_run())
    for width in (160, 128, 127, 100, 30):
        tab.set_viewport_size({"width": width, "height": 720})
        painted(tab)
        assert tab.evaluate("timelines[0].gutter <= timelines[0].width / 3")


def test_a_costly_line_says_what_it_was_doing_and_the_collector_has_a_row(show, program):
    sort = Inside(200 * MS, LibraryLine("numpy", "sort", "numpy/core.py", 9))
    costly = attrs.evolve(program.lines[-1], inside=(sort,), gc_ns=60 * MS)
    tab = show(attrs.evolve(program, lines=(*program.lines[:-1], costly)))
    parts = ["200.0 ms in numpy sort (core.py:9)", "60.0 ms in (garbage collector)"]
    assert texts(tab, "#source [aria-level='2'] p") == parts
    assert table(tab, "#lines-table")[-1][:3] == [f"{code.COLLECTOR}, on all lines", "", "60.0 ms"]


def test_a_kernels_row_under_its_function_names_the_line_that_launched_it(program):
    rows = embedded(program)["tables"]["functions"]["rows"]
    assert [row["at"] for row in rows[-2:]] == ["solver.py:4", "solver.py:5"]


@pytest.mark.parametrize("import_ms", [100, 270])
def test_a_line_that_happens_to_import_reads_alike_in_the_terminal(program, import_ms):
    lazy = attrs.evolve(program.lines[-1], import_ns=import_ms * MS)
    program = attrs.evolve(program, lines=(*program.lines[:-1], lazy))
    note = f"{import_ms}.0 ms in (imports)"
    assert f"solver.py:12 280.0 ms write_report(grid) {note}" in " ".join(str(program).split())
    for name in "lines", "source":
        rows = embedded(program)["tables"][name]["rows"]
        (row,) = (row for row in rows if row.get("at") == "solver.py:12")
        assert (row["cells"]["host"][0], row["notes"]) == ("280.0 ms", [note])


def test_a_helpers_line_in_the_source_names_its_callers(show, program):
    file = program.lines[0].file
    callers = {"callers_ns": FrozenDict({(Source(file, 5), Source(file, 10)): 400 * MS})}
    tab = show(with_account(program, "", callers))
    assert "400.0 ms in calls from solver.py:10" in tab.inner_text("#source")


def test_the_keyboard_alone_works_the_tree(tab):
    tab.focus("#fold")
    for _ in range(12):
        if not tab.locator("tr:focus").count():
            tab.keyboard.press("Tab")
    tab.keyboard.press("ArrowLeft")
    assert names(tab) == ["solve", "write", "(unbilled)"]
    for key in ("ArrowRight", "ArrowDown", "Enter"):
        tab.keyboard.press(key)
    assert details(tab)[0] == "solve/step"


# ---- The charts


def frame_share(tab, name):
    frame = tab.locator("#frames button").filter(has_text=re.compile(f"^{re.escape(name)} "))
    return frame.bounding_box()["width"] / tab.locator("#frames").bounding_box()["width"]


def test_the_flame_chart_switches_between_wall_and_device_time_and_widens(tab):
    assert frame_share(tab, "step") == pytest.approx(19 / 100, abs=0.002)
    tab.click("#times >> text=device")
    assert frame_share(tab, "jacobi") == pytest.approx(56 / 74, abs=0.002)
    tab.click("#frames >> text=step")
    assert (frame_share(tab, "jacobi"), details(tab)[0]) == (1, "solve/step")


def test_the_flame_chart_has_functions_and_takes_a_remark_for_no_command(show):
    tab = show(unedited_run())
    shares = [frame_share(tab, name) for name in ("main", "waiting", "building")]
    assert shares == pytest.approx([0.99, 0.41, 0.29], abs=0.002)
    tab.click("#stacks >> text=accounts")
    assert frame_share(tab, "(building)") == pytest.approx(0.29, abs=0.002)
    tab.click("#tabs >> text=accounts")
    assert [row(tab, name).locator(".swatch").count() for name in ("jacobi", "(building)")] == [
        1,
        0,
    ]


def bars(tab):
    """Of each bar of the series, its left edge and its height, in percent."""
    measure = """all => all.map(bar => [
      100 * (bar.offsetLeft - bar.parentNode.offsetLeft) / bar.parentNode.offsetWidth,
      bar.style.getPropertyValue("--share"),
    ])"""
    found = tab.locator("#strips .bars div").evaluate_all(measure)
    return [(round(left), height) for left, height in found if height != "0%"]


def test_the_series_lie_where_they_happened_in_windows_of_one_width(show):
    launches = {"series": Series(10 * MS, (0, 0, 1, 1, 1), (0, 0, 16 * MS, 20 * MS, 20 * MS))}
    series = Series(20 * MS, (1, 0, 0, 4), (MS, 0, 0, 8 * MS))
    tab = show(with_account(small_run(), "solve/step", launches, series=series))
    assert texts(tab, "#strips button") == ["jacobi in solve/step", "solve/step"]
    assert bars(tab) == [(20, "90%"), (40, "100%"), (0, "50%"), (60, "100%")]
    tab.click("#measures >> text=calls")
    assert texts(tab, "#strips figcaption p") == ["up to 2", "up to 4"]


def test_a_flame_chart_that_is_longer_than_the_run_says_that_it_is_a_sum(show):
    blocks = [Block("work", 0, MS, Track(n, f"worker {n}")) for n in range(3)]
    frames = texts(show(run(blocks=blocks)), "#frames button")
    assert frames[0] == "wall time, summed over threads · 3.0 ms"


def test_a_slow_first_step_does_not_flatten_its_strip(show):
    series = Series(10 * MS, (1,) * 5, (900 * MS, MS, 2 * MS, MS, MS))
    tab = show(with_account(small_run(), "solve/step", series=series))
    assert [height for _, height in bars(tab)] == ["100%", "50%", "100%", "50%", "50%"]
    assert texts(tab, "#strips figcaption p") == ["up to 2.0 ms; ▲ 900.0 ms"]


@pytest.mark.parametrize(
    ("late", "growth"), [(1, ["grows from 1.0 ms to 10.0 ms a call"]), (10, [])]
)
def test_steps_that_grow_on_the_host_show_without_accounts(show, late, growth):
    counts = (3, *[10] * 10, *[late] * 10, 1)
    launches = {"series": Series(10 * MS, counts, tuple(count * 1000 for count in counts))}
    tab = show(with_account(unedited_run(), "", launches))
    assert texts(tab, "#strips button")[0] == "from one jacobi to the next"
    assert texts(tab, "#strips .growth") == growth


def test_the_strips_that_are_left_out_are_counted(show):
    snapshot = run(blocks=[Block(f"part {n}", 0, MS, MAIN) for n in range(50)])
    for account in snapshot.accounts[1:]:
        snapshot = with_account(snapshot, account.path, series=Series(MS, (1, 1), (MS, MS)))
    assert "10 more are left out" in show(snapshot).inner_text("#series")


def test_each_kernel_has_its_distribution(tab):
    assert texts(
        tab, "#histograms figure:first-child :is(figcaption p:not(:has(code)), .axis span)"
    ) == [*("56.0 ms in 3 commands", "median 20.0 ms · p95 20.0 ms", "16.0 ms", "20.0 ms")]


def test_a_kernel_lists_all_its_variants(show):
    variants = tuple(
        Variant("abc", "", (64,), (size,), Distribution.of([size * MS]))
        for size in range(10, 0, -1)
    )
    tab = show(with_account(small_run(), "solve/step", {"variants": variants}))
    listed = table(tab, "#variants-table")
    assert (listed[2], len(listed)) == (["local 10", "1", "10.0 ms", "10.0 ms"], 12)


def test_the_roofline_puts_work_at_its_intensity_and_its_rate(show):
    # 56 ms at 10 GB/s and 100 GFLOP/s: both peaks at once, which is where the roofs meet.
    snapshot = with_account(small_run(), "solve/step", flops=56 * 10**8, nbytes=56 * 10**7)
    peaks = Peaks(10**10, 10**11, None, 1, 1, 1, 1, 1)
    tab = show(attrs.evolve(snapshot, devices=(attrs.evolve(snapshot.devices[0], peaks=peaks),)))
    dot = [float(tab.get_attribute("#roofs circle", name)) for name in ("cx", "cy")]
    ridge = tab.get_attribute("#roofs .roof", "d").partition("L")[2].partition("H")[0]
    assert dot == pytest.approx([float(number) for number in ridge.split()])
    assert table(tab, "#work-table")[1][-2:] == ["100%", "memory"]
    assert not tab.is_visible("#no-roofs")
    assert "benchlib devices --measure" in show(snapshot).inner_text("#roofline")


@pytest.mark.parametrize("width", [390, 1280])
def test_the_rooflines_labels_keep_clear_of_each_other(show, width):
    snapshot = run([command("k", n * MS, (n + 1) * MS, f"stage {n}") for n in range(4)])
    for n in range(4):
        snapshot = with_account(snapshot, f"stage {n}", flops=(90 + n) * 10**6, nbytes=10**6)
    device = attrs.evolve(snapshot.devices[0], peaks=Peaks(10**10, 10**11, None, 1, 1, 1, 1, 1))
    tab = show(attrs.evolve(snapshot, devices=(device,)), width=width)
    assert texts(tab, "#points span") == [f"{n + 1}: stage {n}" for n in range(4)]
    boxes = "all => all.map(text => text.getBoundingClientRect().toJSON())"
    for a, b in permutations(tab.locator("#roofs > text").evaluate_all(boxes), 2):
        assert not (a["left"] <= b["left"] < a["right"] and abs(a["top"] - b["top"]) < a["height"])


@given(st.lists(st.integers(0, 10**12), min_size=1, max_size=30))
def test_a_histogram_counts_every_command_once(durations):
    snapshot = run([command("k", 0, ns) for ns in durations])
    counts = [bin[2] for bin in embedded(snapshot)["histograms"][0]["bins"]]
    assert sum(counts) == len(durations)
    assert min(counts) >= 0


def test_durations_spread_evenly_on_its_scale_give_a_flat_histogram():
    snapshot = run([command("k", 0, round(10_000 * 1.001**n)) for n in range(4000)])
    counts = [bin[2] for bin in embedded(snapshot)["histograms"][0]["bins"]]
    assert max(counts) - min(counts) <= 3


# ---- The whole page


def test_the_script_writes_durations_as_the_table_does(tab):
    samples = [0, 999, 1000, 999_949, 999_951, 123_456_789, 10**9, 10**12, 10**14]
    assert tab.evaluate("all => all.map(duration)", samples) == list(map(units.duration, samples))


def test_hostile_names_stay_text_on_a_narrow_screen(show):
    assert embedded(hostile_run())
    tab = show(hostile_run(), width=360)
    tab.click("#more-histograms")
    assert set(HOSTILE.values()) == set(texts(tab, "#histograms button"))
    for name in HOSTILE.values():
        tab.locator("#totals tr.command").filter(has_text=name).dispatch_event("click")
        assert details(tab)[0].startswith(f"{name} in ")
    assert (tab.locator("img").count(), tab.locator("script").count()) == (0, 2)
    assert tab.evaluate("document.documentElement.scrollWidth") == 360


def test_a_hostile_program_file_device_or_exception_stays_text(show):
    name = "<img src=x><!--"
    snapshot = with_process(unedited_run(name), argv=(name,), versions={name: name}, ended=name)
    device = attrs.evolve(snapshot.devices[0], name=name, driver=name)
    tab = show(attrs.evolve(snapshot, devices=(device,)))
    assert tab.locator("img").count() == 0
    for part in ("h1", "#endings", "#headline", "#changes", "#source", "#waits"):
        assert name in tab.inner_text(part)


@pytest.mark.parametrize(
    ("snapshot", "expected", "says"),
    [
        (merge(map(small_run, (0, 1))), "processes timeline totals flame waits kernels", "rank 1"),
        (imported(small_run()), "timeline totals flame kernels", "all device time"),
        (imported(small_run(), stamps=False), "totals flame kernels", "74.0 ms"),
        (run(blocks=small_run().timeline.blocks), "timeline totals flame", "all wall time"),
        (unedited_run(), "timeline totals source flame waits kernels", "was not found"),
        (untimed_run(), "totals flame", "profiling is off on plain"),
        (Snapshot(), "", "elapsed"),
    ],
)
def test_the_page_leaves_out_what_a_run_lacks(show, snapshot, expected, says):
    tab = show(snapshot)
    assert sections(tab) == expected.split()
    assert says in tab.inner_text("body")


def test_a_costly_kernel_leads_to_the_commands_that_explain_and_tune_it(tab):
    assert tab.locator("#histograms code").all_inner_texts() == [
        explain := "benchlib explain --kernel jacobi PROGRAM"
    ]
    tab.locator("#totals tr.command", has_text="jacobi").first.click()
    commands = tab.locator("#steps code").all_inner_texts()
    assert commands == [explain, explain.replace("explain", "tune")]
    tab.locator("#totals tr.command", has_text="host→device").first.click()
    assert not tab.locator("#steps").is_visible()
