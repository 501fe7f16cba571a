"""The page and the trace of several processes."""

import json
import random
from datetime import datetime, timedelta

import attrs
import pytest

import benchlib
from benchlib.analysis.compare import members
from benchlib.analysis.compare.diff import diff
from benchlib.analysis.compare.kinship import in_order, separate_runs
from benchlib.analysis.compare.merge import merge
from benchlib.cli import main
from benchlib.formats import chrome, saved
from benchlib.formats.reading import loads
from benchlib.model.errors import FormatError
from benchlib.model.process import FailedThread
from benchlib.model.run import Run
from benchlib.model.series import Series
from benchlib.render.html import change, page
from tests.pictures import (
    HOSTILE,
    details,
    embedded,
    large_run,
    small_run,
    unedited_run,
    with_account,
    with_process,
)
from tests.support import MS, cli


def process(pid, at_ms, snapshot=None, **facts):
    """A run of 100 ms, unless another is given."""
    started = (datetime(2026, 1, 1) + timedelta(milliseconds=at_ms)).isoformat() + "+00:00"
    facts = {"id": str(pid), "host": "a", "pid": pid, "started": started} | facts
    snapshot = with_process(snapshot or small_run(), **facts)
    devices = tuple(attrs.evolve(device, process=facts["id"]) for device in snapshot.devices)
    return attrs.evolve(snapshot, devices=devices)


def pool():
    """The second worker is the first to start, and the pids have wrapped round."""
    worker = {"parent_pid": 900, "ended": "SIGTERM"}
    return [
        process(7, 210, name="ForkPoolWorker-10", **worker),
        process(901, 250, name="ForkPoolWorker-9", **worker),
        process(900, 0, unedited_run(), ended="exit"),
    ]


def starts_ms(snapshot, row="process"):
    """For each time axis, where each process's row of this name begins."""
    return [
        [(r["group"], r["lanes"][0][0][0] / MS) for r in panel["rows"] if r["name"] == row]
        for panel in embedded(snapshot)["timeline"]["panels"]
    ]


POOL = [[("solver.py", 0), ("ForkPoolWorker-9", 250), ("ForkPoolWorker-10", 210)]]


def test_a_family_is_drawn_in_order_on_one_clock():
    assert starts_ms(merge(pool())) == POOL
    ((_, first), (_, second), (_, third)) = starts_ms(merge(pool()), "compute")[0]
    assert (first, second, third) == (320, 250 + 12, 210 + 12)


def test_a_family_is_called_after_its_parent():
    child = process(5, 10, parent_pid=900, argv=("child.py",))
    assert "<h1>solver.py, 2 processes</h1>" in page(merge([child, process(900, 0)]))


def test_recordings_of_one_pid_have_rows_of_their_own():
    both = merge([process(5, 0, id="b"), process(5, 900, id="a")])
    assert starts_ms(both) == [[("solver.py pid 5", 0)], [("solver.py pid 5 (2)", 0)]]


def test_each_host_has_its_own_clock():
    ranks = [process(1 + n, 10 * n, rank=3 - n, host="ab"[n // 2]) for n in range(4)]
    assert starts_ms(merge(ranks)) == [
        [("rank 0", 10), ("rank 1", 0)],
        [("rank 2", 10), ("rank 3", 0)],
    ]
    assert "different runs" not in page(merge(ranks))


def test_a_page_that_adds_up_runs_says_so_and_keeps_their_clocks_apart():
    assert "different runs" not in page(merge(pool()))
    both = merge([*pool(), process(950, 60_000, argv=("again.py",))])
    assert "add up 2 different runs, started from 2026-01-01 00:00:00 to " in page(both)
    assert starts_ms(both) == [*POOL, [("again.py", 0)]]


@pytest.mark.parametrize(
    ("facts", "runs"),
    [
        ([{"run": Run("x", "a.py")}] * 2, 1),
        ([{"run": Run("x", "a.py")}, {"run": Run("y", "a.py")}], 2),
        ([{"rank": n % 2, "run": Run(str(n), "a.py", "2", f"-rank{n % 2}")} for n in range(4)], 2),
        ([{"rank": n, "run": Run(str(n), "a.py", f"job {n}", f"-rank{n}")} for n in range(2)], 2),
        ([{"run": Run(str(n), "a.py", "array", f"-task{n}")} for n in range(3)], 1),
        ([{}, {"parent_pid": 1}], 2),  # The first has ended, so this pid is another's.
    ],
)
def test_runs_are_told_apart(facts, runs):
    found = [process(n, 1000 * n, **each).processes[0] for n, each in enumerate(facts, 1)]
    assert len(separate_runs(found)) == runs


def test_children_follow_their_own_parent():
    family = [
        *(process(pid, 0, rank=rank) for pid, rank in ((20, 0), (10, 1))),
        process(30, 5, rank=1, parent_pid=10),
        process(40, 9, rank=0, parent_pid=20),
    ]
    random.Random(0).shuffle(family)
    assert [p.pid for p in in_order(each.processes[0] for each in family)] == [20, 40, 10, 30]


def test_a_workers_own_page_has_its_name_and_no_banner():
    text = page(pool()[0])
    assert "<h1>solver.py, ForkPoolWorker-10</h1>" in text
    assert "stopped by SIGTERM" not in text
    assert "stopped by SIGTERM" in page(with_process(pool()[0], name="Process-1"))


def test_short_timelines_stay_whole_and_long_ones_share_the_rest(monkeypatch):
    monkeypatch.setattr(members, "MAX_ITEMS", 105)
    long = large_run(200)
    merged = merge([process(1, 0), process(2, 0, long), process(3, 0, long)])
    short, cut, _ = (member.timeline for member in merged.members)
    assert short == small_run().timeline
    for name in ("commands", "blocks", "waits"):
        assert getattr(cut, name) == getattr(long.timeline, name)[-50:]
        assert getattr(cut, f"dropped_{name}") == 150
    assert "has 105 of these processes&#x27; 405 commands" in page(merged)


def test_a_page_does_not_grow_with_the_number_of_processes():
    def made(size):
        children = (process(n, n / 100, parent_pid=1) for n in range(2, size + 1))
        return page(merge([*children, process(1, 0, elapsed_ns=50 * MS)]))

    some, many = made(250), made(750)
    assert len(many) < 1.01 * len(some)
    assert "The timeline has 32 of 750 processes: parents first" in many


def test_timelines_survive_saving_merging_and_exporting(tmp_path):
    files = [str(tmp_path / f"{n}.json") for n in range(3)]
    for file, snapshot in zip(files, pool(), strict=True):
        benchlib.save(file, snapshot)
    assert main(["merge", *files[:2], "-o", files[0]]) == 0
    assert main(["merge", files[0], files[2], "-o", files[0]]) == 0
    assert starts_ms(benchlib.load(files[0])) == POOL


def test_a_merged_file_without_members_points_to_no_other_file():
    document = json.loads(saved.dumps(merge(pool())))
    document["members"][0] = json.loads(saved.dumps(small_run()))
    with pytest.raises(FormatError, match=r"members.*one of the run's processes"):
        loads(json.dumps(document))
    del document["members"]
    assert "merged without the timelines" in page(loads(json.dumps(document)))


@pytest.mark.parametrize("name", ["run.json", "run.html", "run.trace.json"])
def test_members_are_as_private_as_the_run(tmp_path, name):
    private = {"argv": ("solver.py", "secret"), "ended": "KeyError", "error": "secret data"}
    merged = merge([*pool(), process(8, 20, unedited_run(), parent_pid=900, **private)])
    benchlib.save(tmp_path / name, merged, source=False)
    text = (tmp_path / name).read_text(encoding="utf-8")
    assert "secret" not in text + json.dumps(embedded(merged, source=False))
    assert "write_report(grid)" not in text
    assert "jacobi" in text
    benchlib.save(tmp_path / "whole.json", merged)
    assert "secret data" not in (tmp_path / "whole.json").read_text(encoding="utf-8")


def slices_ms(text, category):
    events = json.loads(text)["traceEvents"]
    return [(event["name"], event["ts"] / 1e3) for event in events if event.get("cat") == category]


@pytest.mark.parametrize("given", [pool(), [merge(pool())]])
def test_a_trace_has_a_family_in_order_on_one_clock(given):
    assert slices_ms(chrome.dumps(given), "process") == [
        ("solver.py", 0),
        ("solver.py, ForkPoolWorker-9", 250),
        ("solver.py, ForkPoolWorker-10", 210),
    ]
    assert [ms for _, ms in slices_ms(chrome.dumps(given), "transfer")] == [251, 320, 211, 280]


PROGRAM = """
import multiprocessing, benchlib
@benchlib.billed("task")
def task(_):
    pass
if __name__ == "__main__":
    with benchlib.bill_to("before"):
        pass
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        pool.map(task, range(1))
    with benchlib.bill_to("after"):
        pass
"""


def test_a_real_workers_block_lies_between_its_parents(tmp_path):
    (tmp_path / "main.py").write_text(PROGRAM)
    cli("run", "-o", "run.html", "-o", "run.trace.json", "main.py", cwd=tmp_path)
    blocks = slices_ms((tmp_path / "run.trace.json").read_text(encoding="utf-8"), "block")
    assert [name for name, _ in sorted(blocks, key=lambda b: b[1])] == ["before", "task", "after"]
    text = (tmp_path / "run.html").read_text(encoding="utf-8")
    assert '<ul id="endings" class="notes"></ul>' in text
    assert '<ul id="cuts" class="footer"></ul>' in text


def test_a_workers_row_leads_to_what_it_did(show):
    name = next(iter(HOSTILE))[-24:]
    tab = show(merge([*pool(), process(8, 260, name=name, parent_pid=900)]))
    shown = tab.locator("#processes-table td:first-child > span:nth-child(2)")
    assert shown.all_text_contents() == ["solver.py", name, "ForkPoolWorker-9", "ForkPoolWorker-10"]
    shown.nth(2).click()
    assert {"solve/step", "jacobi"} < set(shown.all_text_contents())
    shown.get_by_text("jacobi").click()
    assert details(tab)[:2] == ["jacobi in ForkPoolWorker-9", "device 56.0 ms"]
    lit = "allLanes().flatMap(({ spans }) => spans.filter(choice.lights)).map((s) => s.start / 1e6)"
    assert tab.evaluate(lit) == [262, 280, 300]
    tab.click("#links >> text=timeline")
    assert 250 * MS < tab.evaluate("timelines[0].from") < 262 * MS
    tab.click("#path")
    assert tab.evaluate("timelines[0].rows[2].name") == "ForkPoolWorker-9"


def test_a_banner_says_which_process_failed_and_whose_thread_did():
    thread = FailedThread("loader", "KeyError", None, None)
    workers = (
        process(n, n, name=f"Process-{n}", ended="OSError", failed_threads=(thread,) * (n - 1))
        for n in (1, 2)
    )
    family = merge([process(900, 0), *workers])
    changes = diff(family, family)
    for text in page(family), change.page(family, family, changes, None, True):
        assert "The process Process-1 and 1 other ended with OSError." in text
        assert "The thread loader of Process-2 ended with KeyError." in text


def test_a_workers_advice_names_a_script_that_only_called_the_costly_code():
    worker = with_process(unedited_run("solver.py"), argv=("sweep.py", "8"))
    calls = (attrs.evolve(call, files=("sweep.py", *call.files[1:])) for call in worker.calls)
    assert "--kernel jacobi sweep.py 8`" in str(attrs.evolve(worker, calls=tuple(calls)))


def test_a_kernel_leads_to_the_parents_command_and_to_none_of_different_programs():
    def explain(*others):
        parent = process(900, 0, unedited_run(), argv=("solver.py", "8"))
        return embedded(merge([parent, *others]))["nextSteps"][0][1]

    assert explain(process(5, 10, parent_pid=900, argv=("-c",))).endswith(" solver.py 8")
    assert explain(process(950, 60_000, argv=("other.py",))).endswith(" PROGRAM")


def test_a_childs_costs_over_the_run_begin_where_the_child_did():
    def working(pid, at_ms, **facts):
        series = Series(10 * MS, (1, 1), (5, 7))
        run = with_account(unedited_run(), "", {"series": series})
        return process(pid, at_ms, run, **facts)

    family = merge([working(900, 0), working(901, 50, parent_pid=900)])
    (strip,) = embedded(family)["series"]["strips"]
    assert [ns for _, ns in strip["windows"]] == [5, 7, 0, 0, 0, 5, 7]
    without_members = embedded(attrs.evolve(family, members=()))["series"]
    assert without_members["apart"]
    assert [ns for _, ns in without_members["strips"][0]["windows"]] == [10, 14]
