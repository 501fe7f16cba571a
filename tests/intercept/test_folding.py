import io
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyopencl as cl
import pytest

import benchlib
from benchlib import bill_to
from benchlib.intercept import stream
from benchlib.intercept.records import MAX_UNFINISHED
from tests.support import HUNG_S, python, unavailable

COMPLETE = cl.command_execution_status.COMPLETE


def duration(event):
    return event.profile.end - event.profile.start


def test_a_command_is_billed_where_it_was_enqueued(kernels, queue):
    with bill_to("a"):
        first = kernels.slow(queue)
    with bill_to("a/b"):
        second = kernels.bump(queue)
    with bill_to("waiting"):
        queue.finish()
    snap = benchlib.snapshot()
    assert (snap["a"].device_ns, snap["a/b"].device_ns) == (duration(first), duration(second))
    assert snap["a"].device_total_ns == snap.devices[0].sum_ns == snap.devices[0].busy_ns
    assert snap["waiting"].commands == 0
    command = snap.timeline.commands[1]
    stamps = (command.queued_ns, command.submit_ns, command.start_ns, command.end_ns)
    profile = second.profile
    assert stamps == (profile.queued, profile.submit, profile.start, profile.end)
    assert (command.global_size, command.local_size, command.number) == ((1,), None, 1)


@pytest.mark.parametrize(
    "trigger",
    [
        lambda queue, event, buffer: queue.flush(),
        lambda queue, event, buffer: queue.finish(),
        lambda queue, event, buffer: event.wait(),
        lambda queue, event, buffer: cl.wait_for_events([event]),
        lambda queue, event, buffer: cl.enqueue_copy(queue, np.empty(1, np.int32), buffer),
    ],
    ids=["flush", "finish", "wait", "wait_for_events", "blocking copy"],
)
def test_an_observer_has_heard_of_finished_commands_after(kernels, queue, trigger):
    reports = []
    with benchlib.observe(reports.append):
        event = kernels.bump(queue)
        with benchlib.paused():
            while event.command_execution_status:
                time.sleep(0.001)
        trigger(queue, event, kernels.buffer)
        assert len(reports) == 1


def test_a_program_that_never_flushes_is_folded_as_it_goes(kernels, queue, monkeypatch):
    folded = threading.Event()
    monkeypatch.setattr(stream, "readers", [*stream.readers, lambda batch: folded.set()])
    for _ in range(12_000):
        kernels.bump(queue)
    assert folded.wait(HUNG_S)
    queue.finish()  # Or they would hold up the next test's commands.


def test_what_is_still_running_is_pending_and_is_folded_later(kernels, queue, gate):
    kernels.bump(queue).wait()
    for _ in range(5000):  # Folding must not block on any of these.
        kernels.bump(queue, wait_for=[gate])
    coverage = benchlib.snapshot(timeout=0.01).coverage
    assert (coverage.timed, coverage.pending) == (1, 5000)
    gate.set_status(COMPLETE)
    assert benchlib.snapshot(timeout=HUNG_S).coverage.timed == 1 + 5000


def test_commands_in_flight_at_a_reset_are_not_billed_to_what_follows(kernels, queue, gate):
    kernels.bump(queue, wait_for=[gate])
    benchlib.reset()
    gate.set_status(COMPLETE)
    later = kernels.bump(queue)
    snap = benchlib.snapshot()
    assert (snap.coverage.total, snap[""].device_ns) == (1, duration(later))


def test_a_command_belongs_to_the_benchmark_in_which_it_was_enqueued(kernels, queue):
    with benchlib.use_benchmark(benchlib.Benchmark()) as other:
        kernels.slow(queue)
    with benchlib.paused():
        kernels.bump(queue)
    queue.finish()
    assert (other.snapshot().coverage.timed, benchlib.snapshot().coverage.total) == (1, 0)


def test_an_out_of_order_queue_is_folded_past_a_stalled_command(kernels, new_queue, gate, context):
    queue = new_queue(cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE)
    if "NVIDIA" in context.devices[0].platform.name:
        pytest.skip("NVIDIA runs nothing past a command that waits for a user event")
    buffers = [cl.Buffer(context, cl.mem_flags.READ_WRITE, 4) for _ in range(2)]
    cl.enqueue_fill_buffer(queue, buffers[0], np.int32(0), 0, 4, wait_for=[gate])
    cl.enqueue_fill_buffer(queue, buffers[1], np.int32(0), 0, 4).wait()
    coverage = benchlib.snapshot(timeout=0).coverage
    assert (coverage.timed, coverage.pending) == (1, 1)


def test_busy_time_is_the_union_over_queues(kernels, new_queue):
    queues = [new_queue(), new_queue(cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE)]
    benchlib.name_queue(queues[1], "second")
    events = [kernels.slow(queue) for queue in queues]
    (device,) = benchlib.snapshot().devices
    ends, starts = [e.profile.end for e in events], [e.profile.start for e in events]
    overlap = max(min(ends) - max(starts), 0)
    assert device.sum_ns == sum(map(duration, events)) == device.busy_ns + overlap
    assert device.overlaps.get(("slow", "slow"), 0) == overlap
    assert [(q.name, q.in_order) for q in device.queues] == [("queue 1", True), ("second", False)]


def test_each_device_has_its_own_figures(context):
    program = """
import pyopencl as cl, benchlib
benchlib.reset()
events = []
for device in {device for platform in cl.get_platforms() for device in platform.get_devices()}:
    context = cl.Context([device])
    queue = cl.CommandQueue(context, properties=cl.command_queue_properties.PROFILING_ENABLE)
    events.append(cl.enqueue_copy(queue, cl.Buffer(context, 1, 1 << 20), bytes(1 << 20)))
busy = [device.busy_ns for device in benchlib.snapshot().devices]
print(len(busy), busy == [event.profile.end - event.profile.start for event in events])
"""
    count, equal = python("-c", program, env={"POCL_DEVICES": "pthread basic"}).stdout.split()
    assert equal == "True"
    if count == "1":
        unavailable("a second device")


def test_a_queue_without_profiling_gets_a_remedy_and_no_zero(kernels, plain_queue):
    with bill_to("a"):
        kernels.bump(plain_queue).wait()
    text = io.StringIO()
    benchlib.print(text)
    coverage = benchlib.snapshot()["a"].coverage
    assert (coverage.untimed, coverage.no_profiling, coverage.timed) == (1, 1, 0)
    assert "`import benchlib`" in text.getvalue()
    assert next(line for line in text.getvalue().splitlines() if "bump" in line).endswith("?")


def test_an_enqueue_that_raises_is_no_command(kernels, queue):
    with pytest.raises(cl.Error):
        cl.enqueue_copy(queue, kernels.buffer, bytes(1000))
    with pytest.raises(TypeError):
        cl.enqueue_nd_range_kernel(queue, None, (1,), None)
    assert benchlib.snapshot().coverage.total == 0


def test_threads_lose_no_command_and_number_their_own_launches(context, new_queue):
    program = cl.Program(context, "kernel void nothing() {}").build()
    queues, start = [new_queue(), new_queue()], threading.Barrier(4)
    launchers = [cl.Kernel(program, "nothing") for _ in range(4)]

    def work(number):
        start.wait()
        with bill_to(f"thread{number}"):
            events = [launchers[number](queues[n % 2], (1,), None) for n in range(1000)]
        cl.wait_for_events(events)
        return sum(map(duration, events))

    with ThreadPoolExecutor(4) as pool:
        results = pool.map(work, range(4))
        for _ in range(5):
            assert benchlib.snapshot(timeout=0, timeline=False).coverage.untimed == 0
        expected = list(results)
    snap = benchlib.snapshot()
    assert [snap[f"thread{n}"].device_ns for n in range(4)] == expected
    numbers = [c.number for c in snap.timeline.commands if c.account == "thread0"]
    assert sorted(numbers) == list(range(1, 1001))


def test_a_stalled_queue_meets_a_limit(kernels, queue, new_queue, gate, warned, nothing):
    nothing(queue, (1,), None).wait()
    with warned("100,000 unfinished"):
        nothing(queue, (1,), None, wait_for=[gate])
        for _ in range(MAX_UNFINISHED + 9):
            nothing(queue, (1,), None)
        kernels.bump(new_queue()).wait()
        coverage = benchlib.snapshot(timeout=0, timeline=False).coverage
    assert (coverage.pending, coverage.over_limit, coverage.timed) == (100_000, 10, 2)
    gate.set_status(COMPLETE)
    queue.finish()
    assert benchlib.snapshot(timeout=0, timeline=False).coverage.pending == 0


def test_commands_and_waits_carry_their_wait_lists(kernels, new_queue):
    one, other = new_queue(), new_queue()
    early = kernels.bump(one)
    one.finish()
    benchlib.flush()
    marker = cl.enqueue_marker(one, wait_for=[early])
    late = kernels.slow(other, wait_for=[early, marker])
    cl.enqueue_copy(one, np.empty(1, np.int32), kernels.buffer, wait_for=[late])
    late.wait()
    timeline = benchlib.snapshot().timeline
    (bump, slow, read), (mark,) = timeline.commands, timeline.markers
    assert (mark.after, slow.after, read.after) == ((bump.id,), (bump.id, mark.id), (slow.id,))
    awaited = [(wait.queue, wait.after) for wait in timeline.waits]
    assert awaited == [((0, 0), ()), (None, (read.id,)), (None, (slow.id,))]


def test_with_g_times_l_the_global_size_is_the_product(queue, nothing):
    nothing(queue, (4,), (8,), g_times_l=True)
    (command,) = benchlib.snapshot().timeline.commands
    assert (command.global_size, command.local_size) == ((32,), (8,))
