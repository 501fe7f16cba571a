"""The report's timeline in a real browser."""

import attrs
import pytest

import benchlib
from benchlib.analysis.operations import operations
from benchlib.model.account import Variant
from benchlib.model.distribution import Distribution
from benchlib.model.join import Join
from benchlib.model.kinds import DOWNLOAD
from benchlib.model.snapshot import Snapshot
from benchlib.model.source import Source
from benchlib.model.timeline import Blame, Block, Track, Wait
from benchlib.render.colours import looks
from benchlib.render.html import page
from tests.pictures import (
    MAIN,
    command,
    details,
    embedded,
    large_run,
    painted,
    run,
    small_run,
    unedited_run,
    with_account,
    with_process,
    with_timeline,
)
from tests.support import MS, cli

BLOCKS, WAITS, COMPUTE, TRANSFER = range(4)
"""The lanes of the small run."""
THREAD, QUEUE = range(2)
"""The lanes of a run without blocks."""
JACOBI, READ = (
    [*bytes.fromhex(looks(operations(small_run()))[name].fill[1:]), 255]
    for name in ("jacobi", DOWNLOAD)
)
CUT = [0xFB, 0xEE, 0xDD, 255]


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


def lit_ms(tab):
    """The type and the start of each span that the choice lights."""
    lit = """timelines[0].lanes.flatMap(({ spans }) => spans.filter(choice.lights))
      .map(({ what, start }) => [what.type, start / 1e6])"""
    return [tuple(pair) for pair in tab.evaluate(lit)]


def click_row(tab, name):
    tab.locator("#totals td:visible").get_by_text(name, exact=True).click()


def test_the_timeline_zooms_about_the_pointer_and_pans(tab):
    assert colour(tab, COMPUTE, 29) != JACOBI == colour(tab, COMPUTE, 40)
    before = point(tab, COMPUTE, 40)
    tab.hover("canvas", position=before)
    tab.keyboard.down("Control")
    tab.mouse.wheel(0, -100)
    tab.keyboard.up("Control")
    assert colour(tab, COMPUTE, 29) != JACOBI == colour(tab, COMPUTE, 31)
    start, end = view_ms(tab)
    assert end - start < 70
    assert point(tab, COMPUTE, 40)["x"] == pytest.approx(before["x"], abs=1)

    canvas = tab.locator("canvas")
    canvas.drag_to(canvas, source_position=before, target_position=point(tab, COMPUTE, 30))
    assert view_ms(tab) == pytest.approx([start + 10, end + 10], abs=0.2)
    assert details(tab) == []
    tab.get_by_label("Show all").click()
    assert view_ms(tab) == [0, 100]


def test_plus_zooms_on_the_chosen_command(tab):
    tab.click("canvas", position=point(tab, COMPUTE, 20))
    tab.keyboard.press("+")
    tab.get_by_label("Zoom in").click()
    assert view_ms(tab) == [7.5, 32.5]


def test_the_plus_button_stays_where_the_reader_went_and_leaves_the_keys(tab):
    tab.click("canvas", position=point(tab, COMPUTE, 20))
    for key in "++ddddddddd":
        tab.keyboard.press(key)
    start, end = view_ms(tab)
    tab.get_by_label("Zoom in").click()
    assert view_ms(tab) == pytest.approx([start + 6.25, end - 6.25])
    tab.keyboard.press("Enter")
    assert view_ms(tab) == [4, 36]


@pytest.mark.parametrize("width", [390, 1280])
def test_a_double_click_at_the_foot_of_the_window_reaches_its_span(show, width):
    tab = show(small_run(), width=width)
    box, at = tab.locator("canvas").bounding_box(), point(tab, COMPUTE, 20)
    tab.set_viewport_size({"width": width, "height": round(box["y"] + at["y"]) + 40})
    tab.mouse.dblclick(box["x"] + at["x"], box["y"] + at["y"])
    assert view_ms(tab) == [4, 36]


def test_two_fingers_zoom_about_the_time_between_them(show):
    tab = show(small_run(), width=390)
    tab.locator("canvas").scroll_into_view_if_needed()
    box, middle = tab.locator("canvas").bounding_box(), point(tab, COMPUTE, 50)
    x, y = box["x"] + middle["x"], box["y"] + middle["y"]
    touch = tab.context.new_cdp_session(tab)
    for type, reach in (("touchStart", 30), ("touchMove", 45), ("touchMove", 60), ("touchEnd", 0)):
        fingers = [{"x": x + side * reach, "y": y, "id": side + 1} for side in (-1, 1) if reach]
        touch.send("Input.dispatchTouchEvent", {"type": type, "touchPoints": fingers})
    painted(tab)
    assert view_ms(tab) == pytest.approx([25, 75], abs=1)
    assert details(tab) == []


def test_hovering_gives_a_commands_details(tab):
    tab.hover("canvas", position=point(tab, COMPUTE, 20))
    assert tab.locator("#tooltip > *").all_text_contents() == [
        *("jacobi", "16.0 ms · global size 64×8"),
        *("enqueued in solve/step", "started 2.0 ms after its call", "on the critical path"),
    ]


def test_choosing_an_account_highlights_its_commands_and_those_below_it(tab):
    click_row(tab, "step")
    assert colour(tab, COMPUTE, 40) == JACOBI
    assert colour(tab, TRANSFER, 75) != READ
    click_row(tab, "solve")
    assert (colour(tab, COMPUTE, 40), colour(tab, TRANSFER, 75)) == (JACOBI, READ)
    click_row(tab, "write")
    assert colour(tab, COMPUTE, 40) != JACOBI
    tab.keyboard.press("Escape")
    assert colour(tab, COMPUTE, 40) == JACOBI


def test_choosing_a_function_or_a_line_highlights_what_it_did(show):
    tab = show(unedited_run())
    click_row(tab, "relax")
    assert lit_ms(tab) == [("command", 320), ("command", 500)]
    click_row(tab, "main")
    assert len(lit_ms(tab)) == 4
    tab.click("#source >> text=build(context)")
    assert lit_ms(tab) == [("compiling", 10)]


def test_choosing_a_wait_shows_what_it_waited_for(tab):
    tab.click("canvas", position=point(tab, WAITS, 60))
    assert details(tab) == [
        "solve/download waited 50.0 ms in device→host",
        "40.0 ms for jacobi, enqueued in solve/step",
        "10.0 ms for device→host, enqueued in solve/download",
    ]
    assert (
        colour(tab, COMPUTE, 20) != JACOBI == colour(tab, COMPUTE, 40) == colour(tab, COMPUTE, 60)
    )


def test_a_wait_that_included_compiling_highlights_no_later_launch(show):
    commands = [
        command("k", 50 * MS, 60 * MS, called=0, warmup_ns=49 * MS),
        command("k", 70 * MS, 80 * MS, called=MS),
    ]
    blames = (Blame("", "k", "", True, 48 * MS), Blame("", "k", "", False, 10 * MS))
    tab = show(run(commands, waits=[Wait("", "wait", 2 * MS, 61 * MS, MAIN, blames)]))
    tab.click("canvas", position=point(tab, THREAD, 30))
    assert lit_ms(tab) == [("wait", 2), ("compiling", 1), ("command", 50)]


def test_a_wait_with_many_causes_has_the_largest_in_its_tooltip_and_all_when_chosen(show):
    blames = tuple(Blame("", f"k{n}", "", False, n * MS) for n in range(40, 0, -1))
    tab = show(run(waits=[Wait("", "finish", 0, 820 * MS, MAIN, blames)]))
    tab.hover("canvas", position=point(tab, THREAD, 400))
    lines = tab.locator("#tooltip p").all_text_contents()
    assert (lines[0], lines[-1]) == ("40.0 ms for k40", "595.0 ms for 34 smaller causes")
    box = tab.locator("#tooltip").bounding_box()
    assert 0 <= box["y"] <= tab.viewport_size["height"] - box["height"]
    tab.click("canvas", position=point(tab, THREAD, 400))
    assert len(details(tab)) == 41


def test_the_longest_waits_are_listed_and_lead_to_the_timeline(show):
    waits = [Wait("", "finish", 20 * n * MS, (20 * n + n % 11) * MS, MAIN) for n in range(12)]
    tab = show(run(waits=waits))
    assert tab.locator("#longest p:first-child").all_text_contents() == [
        f"(unbilled) waited {n}.0 ms in finish" for n in range(10, 2, -1)
    ]
    tab.locator("#longest li", has_text="9.0 ms").get_by_text("timeline").click()
    assert view_ms(tab) == [175.5, 193.5]


def test_a_build_lies_on_its_thread(show):
    tab = show(unedited_run())
    tab.click("canvas", position=point(tab, THREAD, 100))
    assert details(tab) == ["Building", "290.0 ms, from 10.0 ms", "solver.py:9"]


def test_the_critical_path_gets_a_row_and_dims_the_commands_that_are_off_it(show):
    commands = [
        command("jacobi", MS, 90 * MS, called=0, id=1),
        command("jacobi", 2 * MS, 50 * MS, queue=1, called=1000, id=2),
    ]
    tab = show(run(commands, waits=[Wait("", "finish", MS, 90 * MS, MAIN, queue=(0, 0))]))
    assert colour(tab, 1, 30) == colour(tab, 2, 30) == JACOBI
    tab.click("#verdict >> text=critical path")
    assert colour(tab, 2, 30) == JACOBI != colour(tab, 3, 30)
    tab.click("canvas", position=point(tab, 0, 30))
    assert details(tab)[:2] == ["Critical path: kernels", "89.0 ms, from 1.0 ms"]
    tab.click("#path")
    assert colour(tab, 2, 30) == JACOBI


def test_waiting_in_mpi_is_no_host_work_on_the_critical_path_or_on_its_thread(show):
    def path(snapshot):
        tab = show(snapshot)
        tab.click("#path")
        titles = "timelines[0].lanes[0].spans.map((span) => describeSpan(span).slice(0, 2))"
        return tab, [(title.partition(": ")[2], when) for title, when in tab.evaluate(titles)]

    rank = with_account(unedited_run(), "", mpi_ns=200 * MS)
    assert path(rank)[1][-1] == ("host or MPI", "280.0 ms, from 720.0 ms")
    tab, stretches = path(with_timeline(rank, in_mpi=((750 * MS, 950 * MS),)))
    assert stretches[-3:] == [
        ("host", "30.0 ms, from 720.0 ms"),
        ("MPI", "200.0 ms, from 750.0 ms"),
        ("host", "50.0 ms, from 950.0 ms"),
    ]
    tab.click("canvas", position=point(tab, 1, 800))
    assert details(tab)[0] == "Waiting for MPI"


@pytest.mark.parametrize(
    ("change", "lit", "view"),
    [
        ("jacobi", [("command", 320), ("command", 500)], [300, 740]),
        ("solver.py:12", None, [0, 1000]),
    ],
)
def test_a_change_leads_to_its_place_on_the_timeline(show, change, lit, view):
    tab = show(unedited_run())
    tab.locator("#changes li, #verdict li", has_text=change).last.get_by_text("timeline").click()
    assert view_ms(tab) == pytest.approx(view)
    assert lit_ms(tab) == lit if lit else ("path", 720) in lit_ms(tab)


def test_a_line_that_the_verdict_names_leads_to_its_samples(show):
    snapshot = unedited_run()
    costly = attrs.evolve(snapshot.lines[-1], moments=((1, 750 * MS), (1, 950 * MS)))
    tab = show(attrs.evolve(snapshot, lines=(*snapshot.lines[:-1], costly)))
    tab.locator("#verdict li", has_text="solver.py:12").get_by_text("timeline").click()
    assert lit_ms(tab) == [("sample", 750), ("sample", 950)]


def test_a_single_wait_names_the_line_that_enqueued_its_command(show):
    tab = show(unedited_run())
    assert tab.inner_text("#longest .cause") == "400.0 ms for jacobi, enqueued at solver.py:5"


def test_a_wait_is_put_down_to_what_took_its_time(show):
    ends = {7: (0, 1000), 8: (1000, 500 * MS), 9: (500 * MS, 500 * MS + 1000)}
    commands = [command("k", *times, source=Source("a.py", line)) for line, times in ends.items()]
    commands.append(command("tiny", 1600 * MS - 10_900, 1600 * MS))
    waits = [
        Wait("", "finish", 0, 501 * MS, MAIN, (Blame("", "k", "", False, 500 * MS),)),
        Wait("", "wait", 600 * MS, 1600 * MS, MAIN, (Blame("", "tiny", "", False, 10_900),)),
    ]
    assert show(run(commands, waits=waits)).locator("#longest .cause").all_text_contents() == [
        "1.00 s in which no timed command ran",
        "500.0 ms for k, enqueued at a.py:8",
    ]


def test_a_variant_lights_its_own_launches_which_give_their_build_options(show):
    shapes = [("a", (8,)), ("b", (8,)), ("a", (16,)), ("a", (32,))]
    commands = [
        command("k", 10 * n * MS, (10 * n + 9) * MS, program=program, global_size=size)
        for n, (program, size) in enumerate(shapes)
    ]
    variants = tuple(
        Variant(program, program and f"-D{program}", size, None, Distribution.of([ms * MS]))
        for ms, (program, size) in enumerate([*shapes[:3], (None, None)], 1)
    )
    tab = show(with_account(run(commands), "", {"variants": variants}))
    for n in range(4):
        tab.locator("#variants-table tr.remark").nth(n).click()
        assert lit_ms(tab) == [("command", 10 * n)]
    tab.click("canvas", position=point(tab, 0, 15))
    assert details(tab)[1] == "9.0 ms · global size 8 · built with -Db"


def test_a_thread_that_waits_names_the_one_that_woke_it_though_idents_are_reused(show):
    blocks = [Block("a", n * MS, (n + 9) * MS, Track(2, f"worker {n}")) for n in (0, 10)]
    joins = Join(1, 0, 9 * MS, 2), Join(1, 10 * MS, 19 * MS, 2)
    tab = show(with_timeline(with_process(run(blocks=blocks), thread=1), joins=joins))
    for ms, name in ((5, "worker 0"), (15, "worker 10")):
        tab.click("canvas", position=point(tab, 0, ms))
        assert details(tab)[0] == f"Waiting for {name}"


def test_the_cut_part_is_marked_and_leaves_room_for_what_was_kept(show):
    kept = run([command("k", 900 * MS, 1000 * MS, called=100 * MS)], [Block("a", 0, MS, MAIN)])
    tab = show(with_timeline(kept, dropped_commands=5))
    assert view_ms(tab) == [875, 1000]
    assert colour(tab, QUEUE, 898) == CUT != colour(tab, THREAD, 898)
    assert "the latest 1 of 6 timed commands" in tab.inner_text("#timeline")
    tab.get_by_label("Show all").click()
    assert colour(tab, QUEUE, 510) == CUT


def test_a_cut_timeline_says_how_much_it_covers(show):
    tab = show(with_timeline(small_run(), dropped_blocks=6, dropped_waits=7))
    assert tab.locator("#cuts li").all_text_contents() == [
        "The timeline has the latest 4 of 10 blocks.",
        "The timeline has the latest 1 of 8 waits.",
    ]
    assert colour(tab, WAITS, 25) == CUT != colour(tab, WAITS, 85)


def test_the_keyboard_alone_works_the_timeline(tab):
    def press(keys):
        for key in keys.split():
            tab.keyboard.press(key)

    tab.focus("#path")
    press("Tab Tab Tab Tab ArrowRight ArrowRight")
    assert details(tab)[0] == "solve/step"
    press("ArrowDown Enter s 0 w d")
    assert details(tab)[0].startswith("solve/download waited")
    assert view_ms(tab)[0] > 30


def test_the_theme_follows_the_system(show):
    tab = show(small_run(), scheme="dark")
    assert max(colour(tab, COMPUTE, 95)[:3]) < 64
    tab.emulate_media(color_scheme="light")
    painted(tab)
    assert min(colour(tab, COMPUTE, 95)[:3]) > 192


def test_times_survive_packing_to_the_nanosecond(show):
    times = [(-45, 0), (22, 23), (23, 2**31 + 23), (2**40, 2**50 + 1)]
    tab = show(run([command("k", start, end) for start, end in times]))
    unpacked = tab.evaluate("timelines[0].lanes[0].spans.map(({ start, end }) => [start, end])")
    assert list(map(tuple, unpacked)) == times


def test_one_command_among_thousands_can_be_reached(show):
    snapshot = large_run(3000)
    assert len(page(snapshot)) - len(page(Snapshot())) < 100 * 3000
    tab = show(snapshot)
    tab.dblclick("canvas", position=point(tab, COMPUTE, 1000))
    start, end = view_ms(tab)
    assert end - start < 20
    assert details(tab)[0].startswith("stage_")


def test_thousands_of_tasks_and_accounts_scroll_and_start_folded(show):
    tasks = [Track(1, f"Task-{n}", task=True) for n in range(2000)]
    tab = show(run(blocks=[Block(f"job/{task.name}", 0, MS, task) for task in tasks]))
    assert tab.locator("#totals td:first-child").all_text_contents() == ["job"]
    tab.locator(".window").evaluate("window => window.scrollTo(0, 1e9)")
    painted(tab)
    tab.click("canvas", position={"x": 500, "y": 545})
    assert details(tab)[0] == "job/Task-1999"


@pytest.mark.device
def test_threads_that_have_ended_go_by_their_names(tmp_path):
    (tmp_path / "two.py").write_text(
        "import threading, pyopencl as cl\n"
        "context = cl.create_some_context(interactive=False)\n"
        "queue = cl.CommandQueue(context)\n"
        "def work(): cl.enqueue_marker(queue), queue.finish()\n"
        "for name in 'loader', 'saver':\n"
        "    thread = threading.Thread(target=work, name=name)\n"
        "    thread.start(), thread.join()\n"
    )
    cli("run", "-o", "two.json", "two.py", cwd=tmp_path)
    (panel,) = embedded(benchlib.load(tmp_path / "two.json"))["timeline"]["panels"]
    assert {"loader", "saver"} <= {row["name"] for row in panel["rows"]}


@pytest.mark.parametrize("width", [390, 800])
def test_the_zoom_buttons_do_not_cover_the_axis(show, width):
    tab = show(small_run(), width=width)
    buttons = tab.locator(".panel .buttons").bounding_box()
    is_above = buttons["y"] + buttons["height"] <= tab.locator("canvas").bounding_box()["y"]
    assert is_above or buttons["width"] <= tab.evaluate("timelines[0].x(0)")
