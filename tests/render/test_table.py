import io
import os
import re

import attrs
import numpy as np
import pyopencl as cl
import pytest

import benchlib
from benchlib import bill_to
from benchlib.model.account import Account, Operation, Variant, grow_tree
from benchlib.model.calls import Call, Inside, Line
from benchlib.model.coverage import Coverage
from benchlib.model.device import Clock, Device, Peaks, Queue
from benchlib.model.distribution import Distribution
from benchlib.model.process import Process
from benchlib.model.series import Series
from benchlib.model.snapshot import Snapshot
from benchlib.model.source import LibraryLine, Source
from benchlib.model.timeline import Blame, LineBlame
from benchlib.render import notes
from benchlib.render.sheet import Sheet
from benchlib.render.table import show, table
from benchlib.render.text import width
from tests.analysis.made_up import Run
from tests.support import MS, needs_unix


def operation(name, kind, ms, count=1, nbytes=None, **missing):
    durations = Distribution.of([ms * MS // count] * count) if ms else Distribution()
    coverage = Coverage(timed=durations.count, **missing)
    return Operation(name, kind, coverage, durations, nbytes, timed_bytes=nbytes or 0)


def account(path, ms, *operations, calls=1, wait=0, **more):
    coverage = sum((op.coverage for op in operations), Coverage())
    return Account(
        path,
        calls,
        self_ns=ms * MS,
        wait_ns=wait * MS,
        operations=operations,
        coverage=coverage,
        **more,
    )


def run(*accounts, device=None, blames=()):
    tree = grow_tree(accounts)
    devices = (attrs.evolve(device, process="p"),) if device else ()
    return Snapshot((Process("p", elapsed_ns=tree[0].total_ns),), tree, devices, blames)


JACOBI = run(
    account("", 1, calls=0),
    account("kernel/upload", 22, operation("host→device", "transfer", 5, 1, 64_000_000), wait=21),
    account("kernel/step", 2, operation("jacobi", "kernel", 690, 100), calls=100),
    account(
        "kernel/download", 688, operation("device→host", "transfer", 4, 1, 64_000_000), wait=687
    ),
    device=Device("GPU", busy_ns=699 * MS),
    blames=(
        Blame("kernel/download", "jacobi", "kernel/step", False, 683 * MS),
        Blame("kernel/upload", "host→device", "kernel/upload", False, 15 * MS),
    ),
)


def names(text):
    rows = text.split("\n\n")[0].splitlines()[1:]
    return [row.lstrip("│├└─ ").split()[0] for row in rows]


def test_the_whole_table():
    assert table(JACOBI) == (
        """\
account           calls           wall      self   waiting         device
kernel                   712.0 ms 100%                      699.0 ms 100%
├─ step             100    2.0 ms  <1%    2.0 ms            690.0 ms  99%
│    jacobi         100                                     690.0 ms  99%
├─ download           1  688.0 ms  96%  688.0 ms  687.0 ms    4.0 ms   1%
│    device→host      1                                       4.0 ms   1%
└─ upload             1   22.0 ms   3%   22.0 ms   21.0 ms    5.0 ms   1%
     host→device      1                                       5.0 ms   1%
(unbilled)                 1.0 ms  <1%    1.0 ms

data                              bytes       rate
device→host in kernel/download  64.0 MB  16.0 GB/s
host→device in kernel/upload    64.0 MB  12.8 GB/s

elapsed 713.0 ms · GPU busy 98% · 102 commands, all timed
kernel/download waited 683.0 ms for jacobi, enqueued in kernel/step

Bound by kernels (96%), as estimated from totals."""
    )


def test_without_opencl_it_is_a_wall_time_table(clock, capsys):
    with bill_to("parse"):
        clock.tick(3 * MS)
    clock.tick(MS)
    benchlib.print()
    assert capsys.readouterr().out.startswith(
        "account     calls         wall    self\n"
        "parse           1  3.0 ms  75%  3.0 ms\n"
        "(unbilled)         1.0 ms  25%  1.0 ms\n"
        "\n"
        "elapsed 4.0 ms\n"
        "No OpenCL command was seen. "
    )


@pytest.mark.parametrize(
    ("sort", "order"),
    [
        ("wall", ["download", "upload", "step"]),
        ("device", ["step", "upload", "download"]),
        ("calls", ["step", "download", "upload"]),
        ("name", ["download", "step", "upload"]),
    ],
)
def test_sorting(sort, order):
    assert names(table(JACOBI, sort=sort))[1:-1:2] == order


def test_a_threshold_and_a_depth_say_what_they_hid():
    assert "Hidden: 2 rows, 22.0 ms of wall time, 9.0 ms of device" in table(JACOBI, threshold=5)
    assert "time,\n  9.0 ms" in table(JACOBI, Sheet(42), threshold=5), "with its unit"
    shallow = table(JACOBI, depth=1)
    assert names(shallow)[:2] == ["kernel", "(unbilled)"]
    assert "Hidden: 3 rows" in shallow


def test_statistics():
    lines = table(JACOBI, stats=True).split("\n\n")[2].splitlines()
    assert lines[0].split() == ["account", "min", "median", "mean", "p95", "max", "stddev"]
    assert lines[3].split()[1:] == ["jacobi", *["6.9", "ms"] * 5, "0", "ns"]
    assert re.search(r"mean queue delay\njacobi in kernel/step +0 ns", table(JACOBI, stats=True))


def test_statistics_say_why_a_call_can_outlast_its_account(clock):
    with bill_to("solve"):
        clock.tick(1)
    assert "entry to exit" not in table(benchlib.snapshot(), stats=True)
    with bill_to("solve"), bill_to("io"):
        clock.tick(5)
    assert "entry to exit" in table(benchlib.snapshot(), stats=True)


@pytest.mark.parametrize("option", [{"sort": "size"}, {"depth": 0}, {"threshold": 101}])
def test_a_bad_option_is_named(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        table(JACOBI, **option)


@pytest.mark.parametrize(
    ("outcome", "reason"),
    [
        ("no_profiling", "profiling is off on plain"),
        ("invalid_stamps", "invalid stamps"),
        ("interrupted", "Ctrl-C"),
        ("over_limit", "queue.finish()"),
        ("failed", "failed on the device"),
        ("pending", "still pending"),
    ],
)
def test_unknown_time_is_marked_with_its_reason_and_never_hidden(outcome, reason):
    snap = run(
        account("a/none", 0, operation("k", "kernel", 0, **{outcome: 2})),
        account("a/some", 9, operation("k", "kernel", 8)),
        device=Device("GPU", busy_ns=8 * MS, queues=(Queue("plain", profiling=False),)),
    )
    text = table(snap, threshold=50)
    rows = text.splitlines()
    assert rows[1].endswith("≥8.0 ms 100%")
    assert re.search(r"none .* \?\n +k +2 +\?\n", text)
    assert "GPU busy ≥89% · 3 commands, 1 timed" in text
    assert reason in " ".join(text.split())


@pytest.mark.parametrize(("exact", "figure"), [(True, "89%"), (False, "≥89%")])
def test_a_busy_time_that_is_only_a_bound_is_marked_though_all_was_timed(exact, figure):
    device = Device("GPU", busy_ns=8 * MS, exact=exact)
    assert f"GPU busy {figure}" in table(
        run(account("a", 9, operation("k", "kernel", 8)), device=device)
    )


def test_a_wrong_clock_rate_is_warned_of():
    device = Device("M1", busy_ns=1, clock=Clock(((0, 0),), 0, rate=0.024))
    assert "The clock of M1 runs at 0.024 times" in table(run(account("a", 1), device=device))


def test_declared_work_is_a_rate_over_device_time_where_there_is_any():
    text = table(
        run(
            account("gpu", 1, operation("k", "kernel", 2), flops=4_000_000_000),
            account("cpu", 10, nbytes=30_000_000),
        )
    )
    assert "2.0 TFLOP/s" in text
    assert "3.0 GB/s" in text


LONG = [
    "数値計算/行列の積を計算する長い名前の段階",
    "решение/" + "шаг" * 40,
    "/".join("deep" * 9),
    "e\u0301",
]


@pytest.mark.parametrize("encoding", ["utf-8", "ascii"])
def test_long_and_wide_names_stay_whole_within_80_columns(encoding):
    kernel = operation("a_generated_kernel_" * 5, "kernel", 5)
    snap = run(*(account(name, 999, kernel, wait=1, calls=10**6, cpu_ns=None) for name in LONG))
    stream = io.TextIOWrapper(io.BytesIO(), encoding)
    show(snap, stream, stats=True)
    text = stream.buffer.getvalue().decode(encoding)
    assert max(map(width, text.splitlines())) <= 80
    joined = re.sub(r"[\s│|]", "", text)
    for name in (LONG[0].split("/")[1], "шаг" * 40, kernel.name):
        assert name.encode(encoding, "backslashreplace").decode() in joined
    rows = [row for row in text.split("\n\n")[0].splitlines() if row.endswith("ms  25%")]
    assert len({width(row) for row in rows}) == 1


def test_control_characters_are_shown_and_not_obeyed():
    text = table(run(account("a\x1b[2J\nb\t\u202e", 1)))
    assert r"a\x1b[2J\nb\t\u202e" in text


@pytest.mark.parametrize(("no_color", "colored"), [("", True), ("1", False)])
@needs_unix("pseudo-terminals")
def test_colour_is_for_terminals_only(monkeypatch, no_color, colored):
    monkeypatch.setenv("NO_COLOR", no_color)
    monkeypatch.setenv("TERM", "xterm")
    screen, terminal = os.openpty()
    with open(terminal, "w", encoding="utf-8") as stream:
        show(JACOBI, stream)
        assert (b"\x1b[" in os.read(screen, 4096)) == colored
    os.close(screen)
    piped = io.StringIO()
    show(JACOBI, piped)
    assert "\x1b" not in piped.getvalue()


def launches(name, *variants):
    """Each variant is a program, a global size, and the ms of its launches."""
    made = [
        Variant(program, "", (size,), None, Distribution.of(each * MS for each in ms))
        for program, size, ms in variants
    ]
    durations = Distribution.sum(variant.durations for variant in made)
    return Operation(name, "kernel", Coverage(durations.count), durations, variants=tuple(made))


def test_a_large_program_without_accounts_fits_one_screen():
    kernels = [launches(f"k{n}", ("p", 4096, [n] * 9), ("p", 64, [1, 1])) for n in range(1, 23)]
    library = LibraryLine("tinygrad", "compile_cached", "/site/tinygrad/device.py", 283)
    inside = (Inside(90 * MS, library),)
    lines = [
        Line("a.py", n, f"f{n}", f"f{n + 1}()", inside, host_ns=100 * MS) for n in range(1, 21)
    ]
    calls = [Call(("main", n.function), "", "a.py", n.line, host_ns=n.host_ns) for n in lines]
    blames = [
        LineBlame("", f"k{n}", "", False, 200 * MS, Source("a.py", 1), Source("a.py", n), 9)
        for n in (2, 3, 4)
    ]
    snap = run(account("", 2000, *kernels, calls=0), device=Device("GPU", busy_ns=MS))
    text = table(attrs.evolve(snap, lines=lines, calls=calls, line_blames=blames))
    assert len(text.splitlines()) <= 40
    assert max(map(width, text.splitlines())) <= 80
    assert not re.search("account|unbilled", text)
    assert re.search(r"\nk22 .*\n    mostly global size 4,096, local size None\n", text)
    assert "\n    90.0 ms in tinygrad compile_cached (device.py:283)\n" in text
    counts = re.findall(r"(?m)^(?:k\d+|\d+ others \S+ \S+) +(\d+) ", text.split("\n\n")[0])
    assert sum(map(int, counts)) == 22 * 11


@pytest.mark.parametrize(
    ("variants", "shown"),
    [
        ([("p", 8, [9, 9]), ("p", 4, [1, 1])], True),
        ([("p", 8, [9]), ("p", 4, [1])], False),
        ([("p", 8, [9, 9]), ("q", 8, [1, 1])], False),
    ],
)
def test_variants_show_if_they_repeat_and_differ_by_more_than_a_digest(variants, shown):
    text = table(run(account("a", 20, launches("k", *variants))))
    assert ("by variant" in text) == shown
    assert "global size 8, local size None" in text


@pytest.mark.parametrize(("step", "shown"), [(1, True), (-1, False)])
def test_only_a_cost_that_grows_has_a_trend(step, shown):
    series = Series(MS, (1,) * 20, tuple(range(MS, 21 * MS, MS))[::step])
    assert ("cost per call" in table(run(account("a", 210, series=series)))) == shown


@pytest.mark.parametrize(
    ("waiter", "enqueuer", "warmup", "said"),
    [
        (("", 87), ("", 87), False, []),
        (("", None), ("", None), False, []),
        (("", 87), ("", 87), True, ["a.py:87 waited 50.0 ms for the driver to compile k"]),
        (("", 87), ("", 80), False, ["a.py:87 waited 50.0 ms for k, enqueued at a.py:80"]),
        (("", None), ("a", None), False, ["The program waited 50.0 ms for k, enqueued in a"]),
        (("a", None), ("", None), False, ["a waited 50.0 ms for k, enqueued in no account"]),
    ],
)
def test_a_wait_has_a_sentence_if_its_cause_is_elsewhere(waiter, enqueuer, warmup, said):
    at = [line and Source("a.py", line, n) for n, (_, line) in enumerate((waiter, enqueuer), 1)]
    blame = LineBlame(waiter[0], "k", enqueuer[0], warmup, 50 * MS, *at, 1)
    found = notes.notes(attrs.evolve(run(account("a", 100)), line_blames=(blame,)))
    assert [note.text for note in found if note.kind == "wait"] == said


def test_untimed_commands_explain_waits_before_native_libraries_do():
    snap = run(account("a", 99, operation("k", "kernel", 0, over_limit=1), unexplained_ns=99 * MS))
    snap = attrs.evolve(snap, processes=(Process("p", sources=("wrappers",)),))
    assert next(notes.blind_spots(snap)).endswith("for the commands that were not timed.")


def test_queues_past_the_limit_are_not_blamed_on_their_names():
    (said,) = notes.caveats(attrs.evolve(JACOBI, left_out={"queues": 9}))
    assert "name" not in said


def test_workers_that_a_finished_program_stopped_are_no_news():
    def said(ended):
        child = Process("c", pid=2, parent_pid=1, ended="SIGTERM")
        family = Process("p", pid=1, ended=ended), child
        return " ".join(note.text for note in notes.endings(attrs.evolve(JACOBI, processes=family)))

    assert not said("exit")
    assert "SIGTERM" in said("running")


def test_the_median_of_two_calls_lies_between_them():
    assert Distribution.of([MS, 9 * MS]).median_ns == 5 * MS


def test_an_outer_rate_counts_the_work_under_it_and_a_share_over_the_limit_is_explained():
    snap = run(
        account("a", 1, operation("k", "kernel", 1), flops=10**9),
        account("a/b", 1, operation("k", "kernel", 5), flops=5 * 10**9),
        device=Device("GPU", sum_ns=6 * MS, peaks=Peaks(1e9, 5e11, None, *[1e9] * 4, 1)),
    )
    assert re.search(r"\(work\) in a +1.0 TFLOP/s +200%", table(snap))
    assert "Over 100% of the limit" in table(snap)


def test_a_transfer_too_fast_to_have_copied_has_no_rate():
    text = table(run(account("a", 1, operation("device→host", "transfer", 1, 1, 10**11))))
    assert re.search(r"100.0 GB +\?\nA rate of \?: .* copied nothing", text)


def test_a_download_into_a_buffers_own_memory_has_no_rate(context):
    with benchlib.capture():
        queue = cl.CommandQueue(context)
    host = np.zeros(1000, np.float32)
    benchlib.reset()
    cl.enqueue_copy(queue, host, cl.Buffer(context, cl.mem_flags.USE_HOST_PTR, hostbuf=host))
    snap = benchlib.snapshot()
    if not snap.timeline.objects:
        pytest.skip("the wrappers do not see a buffer's flags")
    assert re.search(r"device→host .* 4.0 kB +\?\n", table(snap))


def test_without_accounts_cpu_time_is_in_the_headline():
    assert table(run(account("", 9, cpu_ns=4 * MS))).startswith("elapsed 9.0 ms · CPU 4.0 ms")


@pytest.mark.parametrize(("kernel_ms", "ending"), [(1, "To find the host's"), (3, "No advice")])
def test_a_report_without_advice_still_ends_with_what_to_do(kernel_ms, ending):
    short = Run()
    short.command("k", 0, 0, kernel_ms)
    short.wait(0, kernel_ms, queue=0)
    assert table(short.snapshot(4)).splitlines()[-1].startswith(ending)


def test_a_loader_that_was_not_watched_is_named():
    processes = (Process("p", sources=("layer", "unseen loader")),)
    assert "are missing" in " ".join(notes.blind_spots(attrs.evolve(JACOBI, processes=processes)))


def test_a_phase_says_how_long_it_lasted_and_where_that_went(clock):
    with bill_to("phase"):
        clock.tick(3 * MS)
        with bill_to("./own"):
            clock.tick(7 * MS)
        for number, ms in enumerate([900, 50, 20, 12, 8]):
            with bill_to(f"kernel/{number}"):
                clock.tick(ms * MS)
    text = table(benchlib.snapshot())
    assert re.findall(r"\((entry to exit|of that, .*)\) +(\S+ m?s)", text) == [
        ("entry to exit", "1.00 s"),
        ("of that, kernel/0", "900.0 ms"),
        ("of that, kernel/1", "50.0 ms"),
        ("of that, kernel/2", "20.0 ms"),
        ("of that, 2 others", "20.0 ms"),
    ]


def test_a_phase_whose_blocks_are_all_below_it_needs_no_such_rows(clock):
    with bill_to("phase"), bill_to("./step"):
        clock.tick(MS)
    assert "entry to exit" not in table(benchlib.snapshot())


def test_kernels_that_each_take_a_fair_share_are_not_pooled():
    big = [operation(f"stage{n}", "kernel", 100 - n) for n in range(9)]
    small = [operation(f"tiny{n}", "kernel", 1) for n in range(20)]
    tree = grow_tree([account("", 1000, *big, *small, calls=0)])
    call = Call(("main",), "", "app.py", 1)
    text = table(Snapshot((Process("id", elapsed_ns=1000 * MS),), tree, calls=(call,)))
    assert all(f"stage{n} " in text for n in range(9))
    assert "20 others" in text


def test_without_advice_the_tables_stand_alone(queue, nothing):
    with bill_to("step"):
        nothing(queue, (1,), None).wait()
    whole, tables = io.StringIO(), io.StringIO()
    benchlib.print(whole)
    benchlib.print(tables, advice=False)
    assert "Bound by" in whole.getvalue() and "elapsed" in whole.getvalue()
    assert "nothing" in tables.getvalue()
    assert "Bound by" not in tables.getvalue() and "elapsed" not in tables.getvalue()


@pytest.mark.parametrize("on", [True, False])
def test_an_unknown_option_is_told_the_known_ones(clock, on):
    if not on:
        benchlib.disable()
    with pytest.raises(TypeError, match=r"no option 'order'. It has view, sort, .*advice"):
        benchlib.print(order="wall")


def test_no_time_is_predicted_while_any_queue_is_untimed(queue, plain_queue, nothing):
    with bill_to("step"):
        nothing(queue, (1,), None).wait(), nothing(plain_queue, (1,), None)
        sum(range(5_000_000))
    assert not re.search("→|No advice", table(benchlib.snapshot()))


def test_unknown_device_times_get_one_remedy_and_no_verdict(plain_queue, nothing):
    with bill_to("step"):
        for _ in range(200):
            nothing(plain_queue, (1,), None).wait()
    snapshot = benchlib.snapshot()
    _, remedy = table(snapshot).split("200 commands, 0 timed\n")
    assert remedy.startswith("200 commands not timed") and "`import benchlib`" in remedy
    assert not re.search("verdict|advice|Bound|unexplained|→", table(snapshot))
    with pytest.raises(benchlib.BenchlibError, match="profiling was off"):
        benchlib.analysis.verdict(snapshot)


def test_a_long_name_without_figures_has_no_blank_line_after_it():
    rows = [["kernel", "calls"], ["k" * 39, ""], ["global 8", "50"]]
    assert Sheet(40).table(rows) == ["kernel    calls", "k" * 39, "global 8     50"]
