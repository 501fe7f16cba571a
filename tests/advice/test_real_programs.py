"""The layer's evidence, on real OpenCL. Counts are checked here, and gains by the benchmark."""

import contextlib
import gc
import itertools

import numpy as np
import pyopencl as cl
import pyopencl.array as cl_array
import pyopencl.tools
import pytest

import benchlib
from benchlib.analysis.advisor import rule
from benchlib.analysis.advisor.case import Case
from tests.support import attempts, needs_layer

pytestmark = needs_layer
STEPS = 12
SIZES = itertools.count(5000, 8)
"""The layer checks a line's uploads of one size ever more rarely, so each test has its own."""


def suggested():
    """The count of each kind that a rule sees, however little it costs."""
    case = Case(benchlib.snapshot())
    case.floor_ns = 0
    found = ((name, each) for name in rule.RULES for each in rule.load(name).suggest(case))
    return {name.replace("_", " "): each.topic.count for name, each in found}


@pytest.fixture
def data(context):
    host = np.random.default_rng().random(next(SIZES), np.float32)
    return host, cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=host[::-1].copy())


@pytest.mark.parametrize("changed", [None, 1, 2777, 4998])
def test_one_changed_element_tells_uploads_apart(queue, data, changed):
    host, buffer = data
    for _ in range(STEPS):
        if changed:
            host[changed] += 1
        cl.enqueue_copy(queue, buffer, host)
    assert suggested().get("repeated uploads") == (None if changed else STEPS - 1)


@pytest.mark.parametrize(("when", "advised"), [(0, True), (5, False), (STEPS, True)])
def test_an_upload_may_restore_what_another_benchmark_recorded(queue, data, when, advised):
    host, buffer = data
    for step in range(STEPS + 1):
        if step == when:
            with benchlib.use_benchmark(benchlib.Benchmark()):
                cl.enqueue_fill_buffer(queue, buffer, np.float32(0), 0, 4).wait()
            gc.collect()
        if step < STEPS:
            cl.enqueue_copy(queue, buffer, host)
    assert ("repeated uploads" in suggested()) == advised


@pytest.mark.parametrize("edit", [0, 1])
def test_a_round_trip_unless_the_host_edits_it(queue, data, edit):
    host, buffer = data
    for step in range(STEPS):
        cl.enqueue_fill_buffer(queue, buffer, np.float32(step), 0, 4)
        cl.enqueue_copy(queue, host, buffer)
        host[1234] += edit
        cl.enqueue_copy(queue, buffer, host)
    found = suggested()
    assert (found.get("round trips"), found.get("repeated uploads")) == (
        None if edit else STEPS,
        None,
    )


def test_bytes_are_not_compared_while_they_are_on_their_way_down(context, queue, data):
    host, buffer = data
    spin = "kernel void k(global float *a) { for (int i = 0; i < 300000; i++) *a = sin(*a); }"
    for attempt in attempts():
        benchlib.reset()
        cl.Program(context, spin).build().k(queue, (1,), None, buffer)
        events = [cl.enqueue_copy(queue, *sides, is_blocking=False) for sides in [data, data[::-1]]]
        queue.finish()
        events.append(cl.enqueue_copy(queue, buffer, host, is_blocking=False))
        uploads = [c for c in benchlib.snapshot().timeline.commands if c.type == "WRITE_BUFFER"]
        with attempt:
            assert [upload.likeness for upload in uploads] == ["unknown", "new"]


@pytest.mark.filterwarnings("ignore:Kernel 'k' has been retrieved")
def test_objects_that_are_made_again_and_again(context, queue):
    program = cl.Program(context, "kernel void k(global int *a) { *a = 1; }").build()
    for _ in range(STEPS):
        own = cl.CommandQueue(context)
        program.k(own, (1,), None, cl.Buffer(context, cl.mem_flags.READ_WRITE, 64)).wait()
    found = suggested()
    counts = [found.get(kind) for kind in ("allocations", "kernel lookups", "repeated setup")]
    assert counts == [STEPS, STEPS - 1, STEPS - 1]


def test_array_arithmetic_could_be_one_kernel(queue):
    x = cl_array.zeros(queue, 1000, np.float32)
    for _ in range(STEPS):
        (x * x + x).get()
    assert suggested()["fusable launches"] == 2 * STEPS


def changes(kind):
    case = Case(benchlib.snapshot())
    case.floor_ns = -(10**9)
    return [each.change.text for each in rule.load(kind).suggest(case)]


def kernel(context, text):
    return cl.Program(context, f"#define i get_global_id(0)\nkernel void k{text}").build().k


@pytest.mark.parametrize("is_read_elsewhere", [False, True])
def test_an_output_is_not_dropped_for_another_line(context, queue, data, is_read_elsewhere):
    host, buffer = data
    errors = cl.Buffer(context, cl.mem_flags.READ_WRITE, host.nbytes)
    relax = kernel(context, "(global float *a, global float *e) { e[i] = a[i] /= 2; }")
    for _ in range(STEPS):
        relax(queue, host.shape, None, buffer, errors)
    if is_read_elsewhere:
        relax(queue, host.shape, None, buffer, errors)
    cl.enqueue_copy(queue, host, errors)
    (change,) = changes("unused_results")
    assert ("in a copy of it" in change) == is_read_elsewhere


@pytest.mark.parametrize(("value", "advised"), [("a[i]", True), ("t[(l + 1) % 8]", False)])
def test_no_loop_in_a_kernel_that_shares_local_memory(context, queue, data, value, advised):
    sharing = "local float t[8]; int l = get_local_id(0); t[l] = a[i]; barrier(1);" * (not advised)
    step = kernel(context, f"(global float *a) {{ {sharing} a[i] = {value} + 1; }}")
    step(queue, (64,), (8,), data[1]).wait()
    benchlib.reset()
    for _ in range(STEPS):
        step(queue, (64,), (8,), data[1])
    assert bool(changes("loop_of_launches")) == advised


def test_a_buffer_that_is_made_once_must_let_the_host_fill_it(context, queue, data):
    flags, read = cl.mem_flags, kernel(context, "(global float *a, global float *b) { *b = *a; }")
    for _ in range(STEPS):
        made = cl.Buffer(context, flags.HOST_NO_ACCESS | flags.COPY_HOST_PTR, hostbuf=data[0])
        read(queue, (1,), None, made, data[1]).wait()
        made.release()
    assert changes("allocations")[0].endswith("without its HOST_ flag")


@pytest.mark.parametrize("is_divided", [False, True])
def test_no_pool_for_buffers_that_have_sub_buffers(context, queue, is_divided):
    write, kept = kernel(context, "(global int *a) { *a = 1; }"), []
    for _ in range(2 * STEPS):
        kept = [*kept[-1:], cl.Buffer(context, cl.mem_flags.READ_WRITE, 4096)]
        for each in kept:
            write(queue, (1,), None, each[:64] if is_divided else each).wait()
    assert any("MemoryPool" in change for change in changes("allocations")) != is_divided


def test_an_expression_of_arrays_on_a_pool_that_still_grows(queue, data):
    pool = cl.tools.MemoryPool(cl.tools.ImmediateAllocator(queue))
    x, a = (cl_array.to_device(queue, data[0], allocator=pool) for _ in range(2))
    for _ in range(STEPS):
        x = (x * a + a) * 0.5 - a
    assert suggested().get("fusable launches") == 4 * STEPS


@pytest.mark.parametrize("is_gate", [False, True])
def test_no_wait_is_dropped_where_a_user_event_may_order_the_program(context, queue, data, is_gate):
    for _ in range(200):
        event = cl.enqueue_fill_buffer(queue, data[1], np.float32(0), 0, 4)
        if is_gate:
            event = cl.UserEvent(context)
            event.set_status(cl.command_execution_status.COMPLETE)  # As another thread would.
        event.wait()
    assert bool(changes("blocking_launches")) != is_gate


def test_contexts_that_are_older_than_the_recording_share_nothing(context, data):
    second = cl.Context(context.devices)
    buffers = {context: data[1], second: cl.Buffer(second, cl.mem_flags.READ_WRITE, 64)}
    benchlib.reset()
    for each in [context, second] * STEPS:
        with cl.CommandQueue(each) as own:
            cl.enqueue_copy(own, buffers[each], data[0][:16])
    (change,) = changes("repeated_setup")
    assert "the queue once for each context, and pass them on" in change


@pytest.mark.parametrize("needs", ["nothing", "with", "user event"])
def test_what_one_queue_in_place_of_many_would_lose(context, queue, data, needs):
    cl.enqueue_marker(queue).wait()  # An earlier test's user event is noted on the next command.
    benchlib.reset()
    for _ in range(STEPS):
        first, second = [cl.CommandQueue(context) for _ in range(2)]
        gates = [cl.UserEvent(context)] if needs == "user event" else []
        held = cl.enqueue_copy(first, *data, wait_for=gates, is_blocking=False)
        cl.enqueue_copy(second, np.empty(1), data[1])  # Behind `held` it would never end.
        for gate in gates:
            gate.set_status(cl.command_execution_status.COMPLETE)
        with first if needs == "with" else contextlib.nullcontext():
            held.wait()
    (change,) = changes("repeated_setup")
    assert change.startswith("If no command waits for a user event") == (needs == "user event")
    assert ("with a finish()" in change) == (needs == "with")


@pytest.mark.parametrize("asks", [False, True])
def test_the_waits_that_an_array_makes_by_itself_are_no_mistake(queue, asks):
    x = cl_array.zeros(queue, 1000, np.float32)
    for _ in range(600):
        x += 1
        if asks:
            x.finish()
    assert bool(changes("blocking_launches") + changes("early_waits")) == asks


def test_baked_constants_keep_their_types_and_their_contexts(context, queue):
    for each in context, cl.Context(context.devices):
        own, buffer = cl.CommandQueue(each), cl.Buffer(each, cl.mem_flags.READ_WRITE, 4)
        for number in "3", "2.5f", "7":  # As floats, 1 / 3 and 1 / 7 would no longer be 0.
            kernel(each, f"(global float *a) {{ *a = 1 / {number}; }}")(own, (1,), None, buffer)
    (change,) = changes("baked_constants")
    assert "of the types that they have" in change and change.endswith("for each context")
