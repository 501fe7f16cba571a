import attrs
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchlib.formats import saved
from benchlib.formats.reading import loads
from benchlib.model.coverage import Coverage
from benchlib.model.device import Clock
from benchlib.model.errors import BenchlibError, FormatError
from benchlib.peers import cf4ocl_files as cf4ocl
from benchlib.peers import imported
from benchlib.render.text import visible
from tests.runs import account, run
from tests.schedules import PIPELINE, rows, rows_of, schedule

ROWS = [("comms", 0, 40, "WRITE_BUFFER"), ("queue 2", 20, 120, "life step"), ("0", 99, 130, "7")]


def spelled(line, top="", end="\n"):
    return top + "".join(line.format(*row) + end for row in ROWS)


CLEAN = spelled("{}\t{}\t{}\t{}")


def test_the_export_starts_at_zero_and_has_no_header():
    assert cf4ocl.dumps(PIPELINE) == (
        "comms\t0\t40\tcopy in\ncompute\t20\t120\tstep\n"
        "comms\t100\t130\tcopy out\ncompute\t120\t200\tstep\n"
    )


def test_the_five_options():
    options = {"queue_delimiter": "'", "name_delimiter": '"', "zero_start": False}
    text = cf4ocl.dumps(PIPELINE, separator="; ", newline="\r\n", **options)
    assert text.startswith("""'comms'; 100; 140; "copy in"\r\n'compute'; 120; """)


def test_names_cannot_break_a_line_or_run_in_a_spreadsheet():
    snapshot = schedule(("=1+1", 0, 1, "a\tb\n\x1b"), ("q", 1, 2, "a,b"))
    assert cf4ocl.dumps(snapshot, separator=",") == '\'=1+1,0,1,a\\tb\\n\\x1b\nq,1,2,"a,b"\n'


def test_a_name_with_a_lone_quote_is_read_back():
    row = ("q", 0, 1, 'tile 5"')
    assert rows_of(loads(cf4ocl.dumps(schedule(row)))) == [row]


def test_a_name_that_ends_in_part_of_the_separator_is_read_back():
    row = ("gpu:", 0, 1, ":k")
    assert rows_of(loads(cf4ocl.dumps(schedule(row), separator="::"))) == [row]


def test_several_devices_are_put_on_the_hosts_clock():
    one = schedule(("q", 1000, 1010, "a"), ("q", 9005, 9025, "b"))
    first, second = one.timeline.commands
    devices = [attrs.evolve(one.devices[0], clock=Clock(((z, 0),), 0)) for z in (1000, 9000)]
    timeline = attrs.evolve(one.timeline, commands=(first, attrs.evolve(second, device=1)))
    text = cf4ocl.dumps(attrs.evolve(one, devices=tuple(devices), timeline=timeline))
    assert text == "q (device 0)\t0\t10\ta\nq (device 1)\t5\t25\tb\n"


def test_a_run_without_stamps_cannot_be_exported():
    with pytest.raises(BenchlibError, match="needs commands with stamps"):
        cf4ocl.dumps(run(account("a", [1])))


@given(
    st.lists(rows().filter(lambda row: row[2]), min_size=1, max_size=5),
    st.sampled_from(["\t", ",", ";", " ", ", ", " | ", "::"]),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["", '"']),
)
def test_an_export_survives_a_round_trip(rows, separator, newline, delimiter):
    text = cf4ocl.dumps(
        schedule(*rows),
        separator=separator,
        newline=newline,
        queue_delimiter=delimiter,
        name_delimiter=delimiter,
        zero_start=False,
    )
    expected = [(visible(queue), start, end, visible(name)) for queue, start, end, name in rows]
    assert sorted(rows_of(loads(text))) == sorted(expected)


def test_a_file_is_one_device_billed_to_the_root():
    snapshot = loads(CLEAN)
    assert rows_of(snapshot) == ROWS
    assert (list(snapshot), snapshot[""].device_ns, snapshot[""].commands) == ([""], 171, 3)
    assert snapshot.elapsed_ns is snapshot[""].self_ns is None
    (device,) = snapshot.devices
    assert (device.busy_ns, device.kernel_busy_ns) == (130, 110)
    assert device.overlaps == {("WRITE_BUFFER", "life step"): 20, ("7", "life step"): 21}
    first = snapshot.timeline.commands[0]
    assert (first.kind, first.type) == ("transfer", "WRITE_BUFFER")


@pytest.mark.parametrize(
    "text",
    [
        spelled("{},{},{},{}"),
        spelled("{};{};{};{};;", top=";;;;;\n"),
        spelled("{} | {} | {} | {}"),
        spelled("{}::{}::{}::{}"),
        spelled('"{}" {} {} "{}"'),
        spelled("'{}' {} {} '{}'"),
        spelled('"{}"   {:6} {:6}  "{}"'),
        spelled('"{}","{}","{}","{}"'),
        spelled("'{}','{}','{}','{}'"),
        spelled(',"{}",{},{},"{}"'),
        spelled(';;{};{};{};"{}"'),
        spelled("'{}'\t{}\t{}\t|{}|"),
        spelled("\t{}\t{}.0\t{}.0\t{} "),
        spelled("{}\t{}\t{}\t{}", end="\r\n\r\n"),
        spelled("{}\t{}\t{}\t{}", end="\r"),
        spelled("{},{},{},{}", top="sep=,\nQueue,Start (ns),End (ns),Event\n"),
        spelled("{}\t{}\t{}\t{}", top="Profile of 2026-01-02-03 at 10:20:30:40\n\n"),
        spelled("{},{},{},{}", top="Life, 100 steps, 2026\n"),
        CLEAN + '# the end,\t"as they say\n',
        CLEAN.replace("120", "1.20E+02"),
        spelled('"{}" | {} | {} | "{}" '),
        "\n".join(reversed(CLEAN.splitlines())),
    ],
)
def test_a_file_as_people_save_it_equals_the_clean_one(text):
    assert loads(text) == loads(CLEAN)


def test_a_number_that_ends_a_quoted_name_is_no_stamp():
    assert rows_of(loads("'queue 1' 10 20 'k'")) == [("queue 1", 10, 20, "k")]


@pytest.mark.parametrize(
    "row", [("[0] gpu", 1, 2, "k[1]"), ("{q}", 1, 2, "sum<int,2>"), ("q", 1, 2, "*k*")]
)
def test_names_as_cf4ocl_writes_them_may_hold_brackets_and_separators(row):
    assert rows_of(loads(",".join(map(str, row)))) == [row]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "\nq\t9\t8\tk", "line 5: the end, 8, is before the start, 9"),
        ("q\tNaN\t8\tk", "line 1: the start should be a whole number of nanoseconds"),
        (CLEAN + "q\t-1\t8\tk", "line 4: the start should be a whole number"),
        (CLEAN + "q\t1\t1.23457E+11\tk", "not '1.23457E+11'"),
        (CLEAN + "q\t1\t1.000\tk", "not '1.000'"),
        (CLEAN + "q\t1\t²\tk", "line 4: the end should be"),
        (CLEAN + "q\t1\t" + "9" * 5000 + "\tk", "at most 20 plain digits"),
        (CLEAN + "q\t130\t14", "line 4: should be a queue, a start, an end and a name"),
        ("q\tsoon\t8\tk\n" + CLEAN, "line 1: should be a queue"),
        ("q\t\t8\tk\n" + CLEAN, "line 1: should be a queue"),
        (CLEAN + "q\t1\t2\tk\tnote", "line 4: has more columns"),
        (CLEAN + 'q\t1\t2\t"k', "line 4: the quotes of 'k' are not closed"),
        ("queue 1 20 30 k", "line 1: cannot tell which numbers"),
        ("name,start,end,queue\nk,1,2,q", "line 1: the columns should be queue, start, end"),
        ("queue,start,duration,name\nk,1,2,q", "line 1: the columns should be queue, start, end"),
        ("q\t1\t2\t" + "k" * cf4ocl.MAX_LINE, "line 1 is longer than the limit"),
        ('"q\t1\t2\tk\n' + CLEAN, "line 1: the quotes of 'q' are not closed"),
        ("q\t1\t2\n" + CLEAN, "line 1: should be a queue"),
        ('"a name with\na line break"\t1\t2\tk\n' + CLEAN, "line 1: should be a queue"),
    ],
    ids=range(19),
)
def test_a_wrong_or_ambiguous_line_is_named(text, message):
    with pytest.raises(FormatError) as error:
        loads(text)
    assert message in str(error.value)


def test_a_barriers_stamps_of_zero_are_no_times():
    wrapped = 2**64 - 1_700_000_000 * 10**9
    snapshot = loads(f"q\t{wrapped}\t{wrapped}\tBARRIER\n{CLEAN}")
    assert rows_of(snapshot) == ROWS
    assert snapshot.coverage == Coverage(timed=3, sync=1)
    not_from_zero = loads("q\t0\t0\tMARKER\nq\t7000000000\t7000000040\tk")
    assert rows_of(not_from_zero) == [("q", 7_000_000_000, 7_000_000_040, "k")]
    assert not_from_zero.coverage == Coverage(timed=1, sync=1)


@pytest.mark.parametrize("start", [30, 2**64 - 5])
def test_another_event_with_a_wrapped_stamp_counts_as_untimed(start):
    snapshot = loads(f"q\t{start}\t{2**64 - 5}\tlife step\n{CLEAN}")
    assert (snapshot[""].device_ns, snapshot.coverage) == (171, Coverage(3, invalid_stamps=1))
    assert loads(saved.dumps(snapshot)) == snapshot


def test_an_event_of_no_length_may_be_the_first():
    assert rows_of(loads("q\t0\t0\tk\nq\t5\t9\tk")) == [("q", 0, 0, "k"), ("q", 5, 9, "k")]


def test_too_many_names_at_once_are_refused_before_they_are_paired(monkeypatch):
    monkeypatch.setattr(imported, "MAX_AT_ONCE", 3)
    assert loads("".join(f"q,{i},{i + 3},k{i}\n" for i in range(9))).devices[0].busy_ns == 11
    with pytest.raises(FormatError, match="more events run at once than the limit of 3"):
        loads("".join(f"q,{i},{i + 4},k{i}\n" for i in range(9)))
