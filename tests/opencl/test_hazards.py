"""Holding events must not change the program, and stamps that lie must not reach the figures."""

import signal
import sys
import threading
import warnings
import weakref

import numpy as np
import pyopencl as cl
import pytest

import benchlib
from benchlib.opencl import enqueue, fold, lanes
from benchlib.record.commands import Command
from benchlib.record.stack import find_stack
from tests.record.test_faults import OPENCL, PRELUDE
from tests.support import python


def test_a_dropped_copy_event_still_waits_and_frees_its_array(kernels, queue, context):
    buffer, host = cl.Buffer(context, cl.mem_flags.READ_WRITE, 4096), np.full(1024, 7, np.int32)
    kernels.slow(queue)
    cl.enqueue_copy(queue, buffer, host, is_blocking=False)
    host[:] = 9
    array = weakref.ref(host)
    del host
    assert array() is None
    seen = np.empty(1024, np.int32)
    cl.enqueue_copy(queue, seen, buffer)
    assert (seen == 7).all()


def test_the_program_gets_the_original_event(kernels, queue):
    host = np.zeros(4, np.int32)
    event = cl.enqueue_copy(queue, kernels.buffer, host, is_blocking=False)
    assert type(event) is cl.NannyEvent
    assert event.get_ward() is host


def test_a_held_event_does_not_hang_the_exit(context):
    program = """
gate = cl.UserEvent(context)
upload = cl.enqueue_copy(queue, buffer, host, wait_for=[gate], is_blocking=False)
benchlib.snapshot(timeout=0)
gate.set_status(cl.command_execution_status.COMPLETE)
"""
    python("-c", PRELUDE + OPENCL + program, timeout=60)


def test_a_fold_releases_events_and_so_their_buffers(kernels, queue):
    event = kernels.bump(queue)
    queue.finish()
    assert sys.getrefcount(event) == 2
    assert not lanes.busy


def test_an_enqueue_neither_asks_the_event_for_its_queue_nor_starts_a_thread(
    kernels, new_queue, monkeypatch
):
    monkeypatch.setattr(cl.Event, "command_queue", None)
    monkeypatch.setattr(cl.Event, "set_callback", None)
    queue, threads = new_queue(), threading.active_count()
    kernels.bump(queue)
    mapped, _ = cl.enqueue_map_buffer(queue, kernels.buffer, cl.map_flags.READ, 0, 4, np.int32)
    mapped.base.release()
    assert (benchlib.snapshot().coverage.timed, threading.active_count()) == (3, threads)


def test_a_queue_that_has_left_its_with_block_is_not_touched(kernels, new_queue):
    with new_queue() as queue:
        kernels.bump(queue)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        queue.finish()
        assert benchlib.snapshot().coverage.timed == 1


def test_a_forked_child_leaves_inherited_events_alone(context):
    program = """
gate = cl.UserEvent(context)
kernel(queue, (1,), None, buffer, wait_for=[gate])
if (pid := os.fork()) == 0:
    cl.Event.get_info = cl.CommandQueue.flush = lambda *_: os._exit(1)
    benchlib.opencl.fold.fold()
    os._exit(benchlib.snapshot(timeout=60).coverage.total)
assert os.waitpid(pid, 0)[1] == 0
gate.set_status(cl.command_execution_status.COMPLETE)
assert benchlib.snapshot().coverage.timed == 1
"""
    python("-c", PRELUDE + OPENCL + program, timeout=30)


def test_ctrl_c_during_a_blocking_copy_is_counted(kernels, queue, gate):
    def press():
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        gate.set_status(cl.command_execution_status.COMPLETE)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(0.2, press).start()
    with pytest.raises(KeyboardInterrupt), benchlib.bill_to("read"):
        cl.enqueue_copy(queue, np.empty(1, np.int32), kernels.buffer, wait_for=[gate])
    signal.signal(signal.SIGINT, previous)
    account = benchlib.snapshot()["read"]
    assert (account.coverage.total, account.coverage.interrupted, account.waits) == (1, 1, 1)


def test_commands_behind_a_failed_user_event_are_counted_as_failed(context):
    program = """
gate = cl.UserEvent(context)
kernel(queue, (1,), None, buffer, wait_for=[gate])
gate.set_status(-1)
snap = benchlib.snapshot()
print(snap.coverage.failed + snap.coverage.invalid_stamps, snap.coverage.total, flush=True)
os._exit(0)
"""
    assert python("-c", PRELUDE + OPENCL + program, timeout=60).stdout == "1 1\n"


def test_a_barrier_adds_no_device_time(kernels, queue):
    event = kernels.slow(queue)
    event.wait()
    benchlib.track(cl.enqueue_barrier(queue))
    snap = benchlib.snapshot()
    assert (snap.coverage.sync, snap[""].device_ns) == (1, event.profile.end - event.profile.start)


class Recorded:
    """An event that answers as a driver was seen to."""

    def __init__(self, status, stamps):
        self.status, self.stamps, self.asked, self.int_ptr = status, stamps, 0, id(self)

    def get_info(self, _):
        return self.status

    def get_profiling_info(self, code):
        self.asked += 1
        if self.stamps is None:
            raise cl.RuntimeError("PROFILING_INFO_NOT_AVAILABLE")
        return self.stamps[code - cl.profiling_info.QUEUED]


def replay(queue, *events, kind="kernel"):
    stack, lane = find_stack(), lanes.lane_of(queue)
    route = enqueue.new_route(stack, stack.top.tally, lane, "NDRANGE_KERNEL", kind, "k")
    route.track = None
    for event in events:
        command = Command()
        command.route, command.event = route, event
        route.operation.count += 1
        route.operation.pending += 1
        lane.pending.append(command)
        lanes.busy[lane] = None
    fold.fold()
    return benchlib.snapshot(timeout=0)


EPOCH = 1_798_201_284_973_599_714


@pytest.mark.parametrize(
    ("event", "outcome"),
    [
        pytest.param(Recorded(-1, None), "failed", id="PoCL, behind a failed user event"),
        pytest.param(Recorded(0, (10, 20, 0, 99)), "invalid_stamps", id="Intel, the same"),
        pytest.param(Recorded(0, (0, 0, 0, 0)), "invalid_stamps", id="Intel, an empty range"),
        pytest.param(Recorded(-1, (0, 1, EPOCH, EPOCH + 9)), "failed", id="NVIDIA, failed"),
        pytest.param(Recorded(0, (0, 0, EPOCH, EPOCH + 9)), "invalid_stamps", id="NVIDIA, stale"),
        pytest.param(Recorded(0, (1, 2, 9, 3)), "invalid_stamps", id="an end before its start"),
        pytest.param(Recorded(0, (1, 2, 3, 2**64 - 1)), "invalid_stamps", id="all bits set"),
        pytest.param(Recorded(0, None), "invalid_stamps", id="no stamps"),
    ],
)
def test_stamps_that_lie_are_counted_and_not_summed(queue, event, outcome):
    snap = replay(queue, event, Recorded(0, (100, 101, 102, 107)))
    assert (getattr(snap.coverage, outcome), snap.coverage.timed, snap[""].device_ns) == (1, 1, 5)
    assert snap.devices[0].busy_ns == 5


def test_stamps_from_1970_keep_every_nanosecond(queue, tmp_path):
    snap = replay(queue, Recorded(0, (EPOCH, EPOCH + 1, EPOCH + 3, EPOCH + 10)))
    benchlib.save(tmp_path / "run.json", snap)
    (command,) = benchlib.load(tmp_path / "run.json").timeline.commands
    assert (command.start_ns, command.duration_ns) == (EPOCH + 3, 7)
    assert (snap[""].operations[0].queued_ns, snap[""].operations[0].submitted_ns) == (1, 2)


def test_a_running_event_is_not_asked_for_stamps(queue):
    running = Recorded(cl.command_execution_status.RUNNING, None)
    assert replay(queue, running).coverage.pending == 1
    assert running.asked == 0
    running.status = -1
    fold.fold()


def test_an_event_that_another_thread_appended_early_stays_pending(queue):
    late = Recorded(cl.command_execution_status.QUEUED, None)
    coverage = replay(queue, late, Recorded(0, (1, 2, 3, 4))).coverage
    assert (coverage.timed, coverage.pending) == (1, 1)
    late.status, late.stamps = 0, (1, 5, 6, 8)
    assert benchlib.snapshot()[""].device_ns == 3
