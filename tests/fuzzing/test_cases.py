"""What the fuzzer has found, each in its smallest program. The advice is followed here too."""

from collections import defaultdict
from zlib import crc32

import pytest

from benchlib.analysis.dataflow.flow import Flow, Loss
from benchlib.intercept import sources
from tests.fuzzing import device
from tests.fuzzing.generator import generate
from tests.fuzzing.noise import mapped
from tests.fuzzing.simulation import simulate
from tests.fuzzing.steps import (
    Program,
    command,
    copy,
    download,
    finish,
    host,
    launch,
    make,
    other,
    upload,
    wait_for,
)
from tests.fuzzing.trial import Tally, low_thresholds, try_program
from tests.support import needs_layer

pytestmark = [
    needs_layer,
    pytest.mark.filterwarnings("ignore:Kernel .* has been retrieved more than once"),
]
BLEND, BUMP, ADD = launch("blend", "a1", "b1"), launch("bump", "a1"), launch("add", "a1", "c1")
RESULT = download("o1", "c1"), host("look(o1)")
REPORT = other("report()")
BUILD = other("cl.Program(context, WITH_HEADER).build(INCLUDE).bump", "l1").but(when="i == 0")
NAMESAKE = BUILD, BUMP.but(function="l1", when="i == 0"), download("g1", "a1").but(when="i == 0")


@pytest.fixture(autouse=True, scope="module")
def small_programs_get_advice(context):
    with low_thresholds():
        yield
    device.close()


@pytest.fixture
def tried(request):
    """The tally of a program with this loop, and the sentences of its advice by kind."""

    def run(*loop, setup=(), ending=(*RESULT, REPORT), size=32, timeline="", is_steady=True):
        seeds = (f"array({crc32(f'{request.node.name}{n}'.encode()) // 4}, N)" for n in range(6))
        made = [other(next(seeds), name) for name in ("h1", "g1", "o1")]
        made += (make(name, next(seeds)) for name in ("a1", "b1", "c1"))
        setup = [other(str(size), "N"), *made, *setup, other(f"reset({timeline})")]
        ending = [finish("q0"), finish("q1"), *ending]
        program = Program(setup, list(loop), ending, 8, is_steady).rewritten(
            lambda step: step.but()
        )
        for key, step in enumerate(program.steps, 100):
            step.key = step.key or key
        simulated = simulate(program)
        assert not simulated.faults
        tally, said = Tally(), defaultdict(str)
        for piece in try_program(program, simulated, tally):
            said[piece.kind] += f"{piece.change}. "
        return tally, said

    return run


@pytest.fixture
def advised(tried):
    def run(*loop, **more):
        tally, said = tried(*loop, **more)
        assert not tally.failures, tally.failures[0]
        return said

    return run


def on(queue, *steps):
    return [step.but(queue=queue) for step in steps]


# ---- The fuzzer itself


def test_a_wrong_result_is_noticed(tried, monkeypatch):
    monkeypatch.setattr(Flow, "is_unchanged", lambda *_: True)
    tally, _ = tried(BUMP, download("h1", "a1"), BUMP, upload("a1", "h1"), ADD)
    assert "the results change" in tally.failures[0]


def test_a_race_is_noticed_without_luck(tried, monkeypatch):
    monkeypatch.setattr(Flow, "loss_without", lambda *_: Loss.NOTHING)
    tally, _ = tried(BUMP, finish("q0"), *on("q1", ADD), finish("q1"))
    assert "the edit makes a race" in tally.failures[0]


@pytest.mark.parametrize("seed", [197, 262])
def test_a_device_without_fine_grained_svm_gets_programs_without_it(seed):
    assert "svm(" in generate(seed, True, has_svm=True)[0].text
    tally = Tally()
    try_program(*generate(seed, True, has_svm=False), tally)
    assert tally.edits["early waits", "wait later", True] and not tally.failures


# ---- Swaps


def test_the_last_copy_stays_for_what_follows_the_report(advised):
    ending = REPORT, download("o1", "b1"), host("look(o1)")
    assert "but for the last time" in advised(BLEND, copy("a1", "b1"), ending=ending)["copies"]


def test_a_buffer_with_a_sub_buffer_is_not_swapped(advised):
    setup = [other("a1.get_sub_region(0, 64)", "a1_part"), other("h1[:8]", "h1_part")]
    said = advised(upload("a1_part", "h1_part"), BLEND, copy("a1", "b1"), ADD, setup=setup)
    assert not said["copies"]


def test_swapped_buffers_get_the_same_flags(advised):
    setup = make("a1", "h1", "READ_ONLY"), make("b1", "g1", "WRITE_ONLY")
    assert "make both READ_WRITE" in advised(BLEND, copy("a1", "b1"), ADD, setup=setup)["copies"]


def test_a_copy_whose_wait_list_orders_others_stays(advised):
    setup = [make("d1", "h1")]
    first = launch("bump", "d1").but(queue="q1", key=1, after=(2,))
    last = launch("add", "d1", "c1").but(key=2)
    assert not advised(first, BLEND, copy("a1", "b1").but(after=(1,)), last, setup=setup)["copies"]


def test_a_source_that_only_a_needless_upload_overwrites_is_not_swapped(advised):
    said = advised(BUMP, download("h1", "a1"), copy("b1", "a1"), upload("a1", "h1"), ADD)
    assert said["round trips"] and not said["copies"]


def test_a_buffer_is_swapped_in_one_edit_only(advised):
    kept = copy("c1", "a1").but(when="i % 2")
    first = launch("blend", "a1", "b1", size="(16,)", n="i % 2 * 8")
    ending = *RESULT, download("o1", "a1"), host("look(o1)"), REPORT
    assert advised(first, kept, copy("a1", "b1"), launch("by_helper", "a1", "c1"), ending=ending)[
        "copies"
    ]


def test_a_buffer_that_is_still_held_is_not_handed_on(advised):
    trip = make("b1"), BLEND, download("h1", "b1"), make("a1", "h1"), BUMP
    ending = REPORT, download("o1", "b1"), host("look(o1)")
    assert "pass the buffer on" not in advised(*trip, ending=ending)["round trips"]


# ---- Uploads and round trips


def test_a_copy_in_place_of_a_blocking_upload_blocks_where_queues_share_the_buffer(advised):
    first = BUMP.but(queue="q1", after=(1,))
    said = advised(upload("a1", "h1").but(key=1), first, *on("q1", ADD), finish("q1"))
    assert "cl.enqueue_copy(…).wait()" in said["repeated uploads"]


def test_no_range_is_copied_onto_itself(advised):
    trip = download("h1_part", "a1"), upload("a1", "h1_part", dst_offset=16)
    assert not advised(BUMP, *trip, ADD, setup=[other("h1[:8]", "h1_part")])["round trips"]


def test_an_array_that_was_seen_to_change_gets_no_buffer_of_its_own(advised):
    edit = host("edit(h1, 0, i)").but(when="i == 4")
    assert not advised(edit, upload("a1", "(h1, g1)[i % 2]"), ADD)["repeated uploads"]


@pytest.mark.parametrize("is_written", [False, True])
def test_two_buffers_become_one_only_if_they_are_only_read(advised, is_written):
    turn = other("b1, a1", assigns="a1, b1").but(when="i % 3 == 1")
    ending = *[BUMP] * is_written, download("o1", "b1"), host("look(o1)"), *RESULT, REPORT
    said = advised(upload("a1", "(h1, g1)[i % 2]"), ADD, turn, ending=ending)
    assert ("a buffer of its own" in said["repeated uploads"]) != is_written


def test_an_upload_like_its_twin_is_not_all_one_value(advised):
    edits = host("level(h1, 0)"), host("edit(h1, 0, i)").but(when="i == 4")
    uploads = upload("b1", "h1"), upload("a1", "h1")
    assert "fill" not in advised(*edits, *uploads, BUMP, ADD, size=64)["repeated uploads"]


def test_an_upload_that_undoes_a_launch_is_no_edit_by_the_host(advised):
    trip = download("h1", "a1").but(when="i != 3"), upload("a1", "h1")
    assert not advised(BUMP, *trip, ADD)["round trips"]


def test_an_upload_from_memory_that_a_kernel_writes_is_no_repeat(advised):
    steps = upload("a1", "h1", is_blocking=False), launch("add", "a1", "b1")
    setup = [make("b1", "h1", how="USE_HOST_PTR")]
    assert not advised(*steps, ADD, setup=setup, is_steady=False)["repeated uploads"]


def test_the_first_upload_stays_if_it_is_before_the_cut(advised):
    said = advised(upload("a1", "h1"), BUMP, ADD, download("h1", "a1"), timeline=22)
    assert "leave the upload out after the first time" in said["round trips"]


def test_a_cut_may_take_only_the_making_of_buffers(advised):
    written = copy("a1", "b1").but(when="i == 0")
    said = advised(make("a1", "h1"), ADD, written, timeline=14)
    assert "the calls before the cut" in said["repeated uploads"]


# ---- Waits


def test_a_dropped_download_no_longer_waits_for_a_profile(advised):
    said = advised(BUMP.but(key=1), download("h1", "a1"), host("stamps(1)"))
    assert "before reading its profile" in said["unread downloads"]


def test_of_two_calls_that_each_order_two_queues_one_stays(advised):
    first, last = BUMP.but(after=(1,)), ADD.but(queue="q1", key=1)
    said = advised(first, finish(), download("h1", "b1"), last, finish("q1").but(when="i == 7"))
    assert said["unread downloads"] and "wait_for=" in said["blocking launches"]


def test_a_wait_that_fetches_may_also_order(advised):
    first = download("h1", "a1", is_blocking=False).but(when="i == 0", after=(1,))
    steps = first, launch("bump", "b1"), finish(), BUMP.but(queue="q1", key=1)
    assert "wait_for=" in advised(*steps)["blocking launches"]


def test_a_blocking_upload_does_not_stand_in_for_a_wait(advised):
    edit, last = host("edit(h1, 0, i)"), ADD.but(queue="q1", key=1)
    said = advised(BUMP.but(after=(1,)), finish(), edit, upload("b1", "h1"), last)
    assert "wait_for=" in said["blocking launches"]


def test_a_wait_may_fetch_a_blocking_upload_to_the_hosts_memory(advised):
    steps = upload("b1", "g1"), BUMP.but(queue="q1", after=(1,)), finish("q1"), host("look(h1)")
    said = advised(steps[0].but(key=1), *steps[1:], setup=[make("b1", "h1", how="USE_HOST_PTR")])
    assert not (said["early waits"] or said["blocking launches"])


def test_a_download_may_fetch_a_blocking_upload_to_the_hosts_memory(advised):
    steps = upload("b1", "g1"), BUMP, download("o1", "a1"), host("look(h1)")
    assert not advised(*steps, setup=[make("b1", "h1", how="USE_HOST_PTR")])["unread downloads"]


def test_a_wait_for_another_threads_event_orders_their_calls_to_one_queue(advised):
    first = BUMP.but(key=1, thread=1), wait_for(1).but(thread=2)
    second = ADD.but(key=2, thread=2), wait_for(2).but(thread=1)
    assert "wait_for=" in advised(*first, *second)["blocking launches"]


def test_an_upload_that_stays_must_not_count_on_a_download_that_goes(advised):
    steps = upload("a1", "h1"), download("h1", "a1"), *on("q1", ADD), finish("q1")
    assert "Download only" not in advised(*steps)["round trips"]


def test_relying_on_a_blocking_upload_once_hides_no_later_race(advised):
    """To benchlib a map may write, so only the upload orders it after the first launch."""
    once, reads = launch("add", "c1", "b1").but(when="i == 0"), on("q1", *mapped("c1", "READ"))
    said = advised(
        once, host("edit(h1, 0, i)"), upload("a1", "h1"), *reads, finish("q1"), ADD, finish()
    )
    assert "wait_for=" in said["blocking launches"]


def test_a_wait_may_order_another_thread_that_seems_to_rely_on_a_blocking_upload(advised):
    others = upload("b1", "h1").but(thread=1), ADD.but(thread=1, queue="q1")
    assert not advised(BUMP, finish(), *others, finish("q1"))["early waits"]


def test_a_wait_may_be_for_a_command_before_the_first_recorded_one(advised):
    unseen = BUMP.but(is_paused=True, when="i == 0")
    said = advised(unseen, launch("bump", "b1"), finish(), ADD.but(queue="q1"))
    assert said["blocking launches"].startswith(
        "If no unrecorded command was still running and the unrecorded calls were like these"
    )


def test_a_wait_may_fetch_after_too_many_commands_side_by_side(advised):
    crowd = command("copy", "a1", "b1", byte_count=4, dst_offset="4 * j").but(queue="q2", times=70)
    pending = download("h1", "c1", is_blocking=False), crowd, finish("q2")
    steps = *pending, launch("bump", "c1"), finish(), host("look(h1)")
    assert not advised(*steps, setup=[make("a1", size="512")])["early waits"]


def test_a_marker_does_not_hide_the_paused_launch_before_it(advised):
    said = advised(upload("a1", "h1"), BUMP.but(is_paused=True), command("marker"), ADD)
    assert not said["repeated uploads"]


# ---- Launches and objects


def test_a_last_download_on_another_queue_takes_no_advice_away(advised):
    unused = launch("blend", "c1", "b1").but(queue="q1")
    chain = on("q1", BLEND, launch("add", "b1", "c1"), download("h1", "c1"))
    ending = download("o1", "b1"), *RESULT, REPORT
    said = advised(*on("q1", BUMP.but(times=4)), command("marker"), *chain, unused, ending=ending)
    assert said["loop of launches"] and said["unused results"]
    assert advised(*chain, ending=ending)["fusable launches"]


def test_launches_are_not_fused_across_a_marker_that_another_queue_waits_for(advised):
    reads = launch("by_macro", "b1", "d1").but(queue="q1", after=(1,))
    chain = BLEND, command("marker").but(key=1), launch("add", "b1", "c1")
    said = advised(*chain, reads, finish("q1"), setup=[make("d1")])
    assert not said["fusable launches"]


@pytest.mark.parametrize("timeline", range(17, 20))
def test_no_chain_joins_a_loops_end_with_its_start_after_a_cut(advised, timeline):
    steps = launch("by_helper", "c1", "a1"), launch("by_helper", "a1", "c1"), BUMP
    loop = (each for step in steps for each in (step, finish()))
    assert not advised(*loop, timeline=timeline)["fusable launches"]


def test_the_fuzzer_fuses_no_half_of_a_chain(advised):
    steps = BUMP, other("program.bump", "k1"), BUMP.but(function="k1")
    assert advised(*steps, launch("by_helper", "a1", "c1"))["fusable launches"]


def test_two_threads_can_share_a_pool_for_one_queue(advised):
    first = make("b1"), launch("blend", "a1", "b1"), launch("add", "b1", "a1")
    second = make("d1"), launch("by_macro", "c1", "d1"), launch("by_helper", "d1", "c1")
    steps = (step.but(thread=n) for n, own in [(1, first), (2, second)] for step in own)
    assert "MemoryPool" in advised(*steps)["allocations"]


def test_a_kernel_with_a_namesake_is_fused(advised):
    assert advised(*NAMESAKE, BUMP, ADD, download("h1", "c1"))["fusable launches"]


def test_a_kernel_that_depends_on_groups_of_the_drivers_choice_is_not_fused(advised):
    assert not advised(BLEND, launch("by_lane", "b1", "c1"), download("h1", "c1"))[
        "fusable launches"
    ]


def test_a_result_that_is_read_under_paused_is_used(advised):
    last = download("o1", "b1").but(is_paused=True), host("look(o1)"), other("None", "b1")
    said = advised(BUMP, BLEND, ending=(*last, REPORT))
    assert "only when its result is used" in said["unused results"]


def test_a_launch_that_stays_must_not_count_on_the_wait_list_of_one_that_goes(advised):
    first = BUMP.but(queue="q1", key=1, when="i == 0")
    steps = (
        BLEND.but(after=(1,), when="i == 0"),
        launch("blend", "a1", "b1", n="i").but(when="i > 0"),
    )
    used = launch("add", "b1", "c1").but(when="i == 7")
    shared = (step.but(is_shared=True) for step in steps)
    assert not advised(first, *shared, used)["unused results"]


def test_any_launch_of_a_line_may_turn_out_to_be_unused(advised):
    unused = launch("blend_below", "a1", "b1", size="(N - i % 2 * 8,)", n="N - 3 * i")
    second = launch("blend", "c1", "b1", size="(N - i % 2 * 8,)", n="i").but(key=2, after=(1,))
    steps = unused.but(queue="q1", key=1), second, wait_for(2), *on("q1", launch("add", "b1", "c1"))
    assert not advised(*steps, BUMP, finish(), finish("q1").but(when="i > 0"))["unused results"]


def test_a_local_size_suits_all_the_launches_of_a_line(advised):
    steps = launch("add", "c1", "a1"), launch("add", "a1", "c1", size="(24,)", local="(1,)")
    said = advised(*(step.but(is_shared=True) for step in steps))
    assert "pad each global size" in said["work groups"]


def test_a_kernel_that_cannot_be_read_is_given_no_local_size(advised):
    step = launch("bump", "a1", local="(1,)").but(function="l1")
    assert "benchlib tune" in advised(BUILD, other("write_header(5)"), step)["work groups"]


def test_a_local_size_suits_the_launches_under_paused(advised):
    step = launch("add", "a1", "c1", local="(1,)").but(is_shared=True)
    unseen = step.but(arguments=("(24,)", *step.arguments[1:]), is_paused=True)
    assert "pad each global size" in advised(step, unseen)["work groups"]


def test_a_kernel_in_a_variable_that_is_assigned_again_is_found(advised):
    steps = other("program.bump", "k1"), BUMP.but(function="k1")
    assert "Keep the kernel in a variable" in advised(*steps)["kernel lookups"]


def test_a_kernel_that_other_threads_launch_is_not_shared(advised):
    made = other("program.bump", "k1")
    steps = (launch("bump", x).but(function="k1", thread=n) for n, x in [(1, "a1"), (2, "c1")])
    said = advised(*(each for step in steps for each in (made, step)))
    assert "for each thread" in said["kernel lookups"]


def test_a_kernel_that_other_threads_launch_is_not_shared_where_it_has_a_namesake(advised):
    made = other("program.bump", "k1")
    steps = (launch("bump", x).but(function="k1", thread=n) for n, x in [(1, "b1"), (2, "c1")])
    said = advised(*NAMESAKE, *(each for step in steps for each in (made, step)))
    assert "for each thread" in said["kernel lookups"]


def test_a_header_that_changes_between_builds_told_out_of_order(tmp_path):
    (header := tmp_path / "factor.h").write_text("#define FACTOR 3\n")
    text, changed_ns = '#include "factor.h"', header.stat().st_ctime_ns
    sources.keep(str(tmp_path), text, "", str(tmp_path), changed_ns + 1)
    assert not sources.may_differ(str(tmp_path))
    sources.keep(str(tmp_path), text, "", str(tmp_path), changed_ns - 1)
    assert sources.may_differ(str(tmp_path))
