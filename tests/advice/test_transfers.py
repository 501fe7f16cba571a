"""The rules about copies: each one's gain, and what it must keep quiet about."""

import itertools

import pytest

from benchlib.analysis import advice, findings
from benchlib.model.join import Join
from benchlib.model.source import LibraryLine
from tests.advice.simulated import MB, Program, at, comes_true
from tests.support import MS


def table(checks=("equal",), fixed=False, access="r", gpu=True, **upload):
    program, twin = Program(gpu), None
    for step in range(20):
        if not (step and fixed):
            likeness = checks[step % len(checks)] if step % 3 == 0 else "alike"
            twin = program.upload(
                4, 8, likeness if step or "uniform" in checks else "new", twin, **upload
            )
        program.launch(5, "look", 1, (1,), access)
    program.finish(6)
    return program


def test_a_table_that_goes_up_again_and_again():
    found = comes_true(table(), table(fixed=True), "repeated uploads")
    assert found.sources == (at(4),)
    assert found.text == (
        "app.py:4 uploads the same 67.1 MB 20 times. If the host never changes that array "
        "(unchanged in the 6 of 19 checked), upload it once, the first time: "
        "180.4 ms → about 28.0 ms."
    )
    assert "transfer" not in table().kinds()
    assert [(f.kind, f.count) for f in findings(table().snapshot())] == [("repeated uploads", 19)]


@pytest.mark.parametrize("checks", [("alike",), ("equal", "equal", "equal", "equal", "changed")])
def test_uploads_that_were_not_checked_or_once_differed_are_no_repeats(checks):
    assert table(checks).kinds() == ["transfer", "kernel"]


def test_the_change_suits_what_the_kernels_do_to_the_buffer():
    def change(**options):
        found = table(**options).advice("repeated uploads")
        return found and found.change

    assert "restore it from there" in change(access="u") == change(access="?")
    assert change(access="u", gpu=False) is None
    assert "enqueue_fill_buffer" in change(access="u", checks=("uniform",))


def test_tables_that_take_turns_in_one_buffer_cannot_just_stay_there():
    program, twins = Program(), [None, None]
    for step in range(20):
        twin = twins[step % 2]
        likeness, address = "equal" if twin else "new", 4096 * (1 + step % 2)
        twins[step % 2] = program.upload(4, 8, likeness, twin, host_address=address)
    assert "give each a buffer of its own" in program.advice("repeated uploads").change


def test_a_buffer_that_a_fill_changes_is_overwritten():
    program, twin = Program(), None
    for _ in range(20):
        twin = program.upload(4, 8, "equal" if twin else "new", twin)
        program.enqueue(5, "fill", "memory", 0.1, buffers=(1,), type="FILL_BUFFER", nbytes=4)
    assert "restore it from there" in program.advice("repeated uploads").change


def test_a_mistake_inside_a_library_names_its_line():
    program = table(within=LibraryLine("fastlib", "Filter.run", "/lib/fastlib/filter.py", 88))
    assert (
        "(inside fastlib's Filter.run at filter.py:88)" in program.advice("repeated uploads").cause
    )


def test_equal_rows_that_go_to_different_places_are_to_be_gathered():
    def rows(fixed=False):
        program, twin = Program(), None
        for row in range(1 if fixed else 500):
            twin = program.upload(3, 0.01, "equal", twin, nbytes=500, offset=512 * row)
        return program

    assert rows().kinds() == ["tiny transfers"]
    assert (
        "500 uploads of 500 B at app.py:3" in comes_true(rows(), rows(True), "tiny transfers").cause
    )


def test_a_copy_host_ptr_is_advised_once_and_with_its_line():
    def program(fixed=False):
        program, twin = Program(), None
        for step in range(20):
            if not (step and fixed):
                copied = {"likeness": "equal" if step else "new", "twin": twin}
                twin = program.make(7, "buffer", 8, flags=32 | 4, nbytes=MB, **copied)
            program.launch(8, "look", 0.1, (twin,), "r")
            program.finish(9)
            if not fixed:
                program.release(7, "buffer", twin, 1)
        return program

    assert program().kinds() == ["repeated uploads"]
    assert comes_true(program(), program(True), "repeated uploads").sources == (at(7),)


def trips(likeness="equal", reading=0, down=True, up=True):
    program = Program()
    for _ in range(10):
        program.launch(3, "step", 1)
        download = down and program.download(4, 8)
        program.work(5, reading)
        if up:
            program.upload(6, 8, likeness, download)
    program.finish(7)
    return program


def test_a_round_trip_is_one_edit_on_two_lines():
    found = comes_true(trips(), trips(down=False, up=False), "round trips")
    assert (found.sources, trips().kinds()) == ((at(4), at(6)), ["round trips", "kernel"])


def test_a_round_trip_that_the_host_reads_loses_only_its_upload():
    found = comes_true(trips(reading=5), trips(reading=5, up=False), "round trips")
    assert found.change.endswith("checked), leave the upload out")


def test_a_trip_from_one_context_to_another_needs_a_shared_one():
    program = Program()
    for line in 1, 2:
        program.make(line, "context", 0, number=100 + line)
    program.ids = itertools.count(10)  # New buffers get these numbers.
    for _ in range(10):
        twin = program.download(4, 8)
        program.make(5, "buffer", 8, flags=32, nbytes=64 * MB, likeness="equal", twin=twin)
    found = program.advice("round trips")
    assert ("put the queues in one context" in found.change, found.basis) == (True, "at most")


@pytest.mark.parametrize("likeness", ["changed", "alike"])
def test_a_trip_that_the_host_edits_is_needed_both_ways(likeness):
    assert set(trips(likeness).kinds()) == {"transfer", "kernel"}


def jacobi(access="rW", swapped=False, then_read=None):
    program = Program()
    for _ in range(10):
        program.launch(3, "step", 2, (1, 2), access)
        if not swapped:
            program.copy(4, 1, 2, 1)
    program.download(5, 0, buffer=then_read or 1)
    for buffer in 1, 2:
        program.make(9, "buffer", 0, made=False, number=buffer, nbytes=64 * MB)
    return program


def test_a_copy_whose_source_is_overwritten_can_be_a_swap():
    found = comes_true(jacobi(), jacobi(swapped=True), "copies")
    assert found.sources == (at(4),)
    assert found.change == "Swap the two buffers instead, in any views and set_args too"
    assert jacobi(then_read=2).advice("copies").change.endswith("but for the last time")
    assert [jacobi(access).advice("copies") for access in ("rw", "rU", "??")] == [None] * 3


@pytest.mark.parametrize("first_ms", [0.75, 2])
def test_only_advice_that_is_given_keeps_its_buffers_from_another_swap(first_ms):
    """The first copy is off the critical path unless it is the longer one."""
    program = Program()
    for _ in range(10):
        program.launch(3, "step", 2, (1, 2), "rW")
        program.copy(4, first_ms, 2, 1)
        program.work(5, 2.8)
        program.finish(5)
        program.launch(6, "other", 2, (1, 3), "rW")
        program.copy(7, 0.7, 3, 1)
        program.finish(8)
    assert program.advice("copies").sources == (at(4 if first_ms > 1 else 7),)


def frames(reading=0.05, every=1, address=lambda step: 4096):
    program = Program()
    for step in range(1, 21):
        program.launch(3, "step", 1)
        if step % every == 0:
            program.download(4 + step % 2, 8, address(step))
        program.work(6, reading)
    return program


def test_downloads_that_nobody_can_have_read_on_two_lines():
    found = comes_true(frames(), frames(every=20), "unread downloads")
    assert set(found.sources) == {at(4), at(5)}
    assert found.cause.startswith("19 downloads")


def test_only_an_upload_that_follows_a_download_reads_it():
    def program(each_time):
        program = Program()
        for step in range(10):
            if each_time or not step:
                program.upload(3, 8, host_address=4096)
            program.download(4, 8, 4096)
        return program

    assert program(each_time=False).advice("unread downloads").cause.startswith("9 downloads")
    assert program(each_time=True).advice("unread downloads") is None


def test_downloads_that_are_read_or_kept_only_take_their_own_time():
    for program in frames(reading=1.1), frames(address=lambda step: step << 30):
        assert program.advice("unread downloads") is None
        found = program.advice("transfer")
        assert (found.gain_ns, found.half_gain_ns, found.basis) == (160 * MS, 80 * MS, "at most")


def test_a_needed_download_is_not_promised_the_time_of_the_kernel_before_it():
    program = Program()
    for _ in range(10):
        program.launch(3, "step", 40)
        program.download(4, 5)
        program.work(5, 40)
    program.work(5, 0)
    assert program.advice("transfer").gain_ns == 50 * MS


def test_a_count_belongs_to_the_lines_that_are_named():
    program = Program()
    for step in range(200):
        program.download(3, 0.001, step, nbytes=MB)
    for step in range(3):
        program.download(7, 50, -1 - step)
    assert program.advice("transfer").cause.startswith("3 downloads at app.py:7 take 150.0 ms")


def test_a_few_tiny_transfers_and_many_larger_ones_are_not_to_be_gathered():
    for number, nbytes in (99, 4), (500, 16_384):
        program = Program()
        for _ in range(number):
            program.upload(3, 0.1, nbytes=nbytes)
        assert program.advice("tiny transfers") is None


@pytest.mark.parametrize(
    ("work_ms", "woken", "is_idle"), [(0.5, 5, True), (9, 0, False), (0.5, 50, False)]
)
def test_a_thread_that_only_ticks_reads_no_downloads(work_ms, woken, is_idle):
    program = frames()
    program.lines[20, "tick"]["host_ns"], program.texts[20] = round(work_ms * 1e6), None
    program.samples[20, "tick"] = [(77, moment) for moment in range(20)]
    joins = (Join(77, n, n + 1, None, "woken" if n < woken else "unknown") for n in range(100))
    kinds = [each.kind for each in advice(program.snapshot(joins=tuple(joins)))]
    assert ("unread downloads" in kinds) == is_idle
