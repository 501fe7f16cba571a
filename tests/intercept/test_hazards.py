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
from benchlib.intercept import stream
from tests.accounts.test_faults import OPENCL, PRELUDE
from tests.support import needs_fork, needs_layer, python, until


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
    """Its gate is never opened, so whoever runs a destructor that waits for it will hang."""
    program = """
import ctypes
gate = cl.UserEvent(context)
upload = cl.enqueue_copy(queue, buffer, host, wait_for=[gate], is_blocking=False)
assert benchlib.snapshot(timeout=0).coverage.pending == 1
assert sys.getrefcount(upload) == 2, "benchlib holds an event whose destructor waits"
for stuck in (upload, queue, context, gate):
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(stuck))
"""
    python("-c", PRELUDE + OPENCL + program)


def test_a_wait_releases_events_and_so_their_buffers(kernels, queue):
    event = kernels.bump(queue)
    with benchlib.paused():
        unseen = kernels.bump(queue)
        kernels.bump(queue)  # Some drivers keep a queue's last event.
    queue.finish()
    assert len(set(map(sys.getrefcount, (event, unseen)))) == 1
    # A driver's own thread may let go of it a moment later.
    until(lambda: event.reference_count <= unseen.reference_count)


def test_an_enqueue_neither_asks_the_event_for_its_queue_nor_starts_a_thread(
    kernels, new_queue, monkeypatch
):
    monkeypatch.setattr(cl.Event, "command_queue", None)
    monkeypatch.setattr(cl.Event, "set_callback", None)
    queue, threads = new_queue(), set(threading.enumerate())
    kernels.bump(queue)
    mapped, _ = cl.enqueue_map_buffer(queue, kernels.buffer, cl.map_flags.READ, 0, 4, np.int32)
    mapped.base.release()
    assert benchlib.snapshot().coverage.timed == 3
    assert set(threading.enumerate()) <= threads


def test_a_queue_that_has_left_its_with_block_is_not_touched(kernels, new_queue):
    with new_queue() as queue:
        kernels.bump(queue)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        queue.finish()
        assert benchlib.snapshot().coverage.timed == 1


@needs_fork
def test_a_forked_child_leaves_inherited_events_alone(context):
    program = """
gate = cl.UserEvent(context)
kernel(queue, (1,), None, buffer, wait_for=[gate])
if (pid := os.fork()) == 0:
    cl.Event.get_info = cl.CommandQueue.flush = lambda *_: os._exit(1)
    benchlib.flush()
    os._exit(benchlib.snapshot(timeout=3600).coverage.total)
assert os.waitpid(pid, 0)[1] == 0
gate.set_status(cl.command_execution_status.COMPLETE)
assert benchlib.snapshot().coverage.timed == 1
"""
    python("-c", PRELUDE + OPENCL + program)


@needs_layer
def test_a_child_that_is_forked_while_records_are_collected_collects_its_own(context):
    program = """
import sys, threading
from benchlib.intercept import stream
def make_records():
    for _ in range(12_000):
        cl.Buffer(context, cl.mem_flags.READ_WRITE, 4)
benchlib.reset()
sys.setswitchinterval(1000)  # The collecting thread waits for the GIL until after the fork.
make_records()
if (pid := os.fork()) == 0:
    sys.setswitchinterval(0.005)
    benchlib.reset()
    folded = threading.Event()
    stream.readers.append(lambda batch: folded.set())
    make_records()
    os._exit(not folded.wait(120))
assert os.waitpid(pid, 0)[1] == 0
"""
    python("-c", PRELUDE + OPENCL + program)


def test_ctrl_c_during_a_blocking_copy_is_counted(kernels, queue, gate):
    def press():
        until(lambda: threading.main_thread().ident in stream.waiting_threads()[0])
        signal.raise_signal(signal.SIGINT)  # Its handler runs on the main thread.
        gate.set_status(cl.command_execution_status.COMPLETE)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=press).start()
    with pytest.raises(KeyboardInterrupt), benchlib.bill_to("read"):
        cl.enqueue_copy(queue, np.empty(1, np.int32), kernels.buffer, wait_for=[gate])
    signal.signal(signal.SIGINT, previous)
    account = benchlib.snapshot()["read"]
    assert (account.coverage.total, account.waits) == (1, 1)
    assert account.coverage.interrupted + account.coverage.timed == 1


def test_commands_behind_a_failed_user_event_are_counted_as_failed(context):
    program = """
gate = cl.UserEvent(context)
kernel(queue, (1,), None, buffer, wait_for=[gate])
gate.set_status(-1)
snap = benchlib.snapshot()
print(snap.coverage.failed + snap.coverage.invalid_stamps, snap.coverage.total, flush=True)
os._exit(0)
"""
    assert python("-c", PRELUDE + OPENCL + program).stdout == "1 1\n"


def test_a_barrier_adds_no_device_time(kernels, queue):
    event = kernels.slow(queue)
    event.wait()
    benchlib.track(cl.enqueue_barrier(queue))
    snap = benchlib.snapshot()
    assert (snap.coverage.sync, snap[""].device_ns) == (1, event.profile.end - event.profile.start)


def test_a_kernel_outlives_its_program_and_an_event_its_queue(context, queue, kernels, new_queue):
    """On Intel's runtime, a handle that the program has released is invalid."""
    kernel = cl.Program(context, "kernel void orphan(global int *a) { a[0] = 1; }").build().orphan
    kernel(queue, (1,), None, kernels.buffer).wait()
    dropped = new_queue()
    event = kernels.bump(dropped)
    dropped.finish()
    del dropped
    benchlib.track(event, "named")
    snap = benchlib.snapshot()
    named, orphan = snap[""].operations
    assert (named.name, orphan.name, snap.coverage.timed) == ("named", "orphan", 2)
    assert orphan.build_ns == snap[""].build_ns > 0


@pytest.mark.parametrize("held_by", ["wait_for=[gate]", "wait_for=[marker]", "wait_for=None"])
def test_an_upload_that_is_held_back_is_not_read_yet(context, held_by):
    program = f"""
import ctypes, mmap
size = 1 << 16
def protect(closed):
    at = ctypes.c_void_p(frame.ctypes.data)
    if os.name == "nt":
        before = ctypes.byref(ctypes.c_int())
        assert ctypes.windll.kernel32.VirtualProtect(at, size, 1 if closed else 4, before)
    else:
        assert not ctypes.CDLL(None).mprotect(at, size, 0 if closed else 3)
frame = np.frombuffer(mmap.mmap(-1, size), np.uint8)
on_device, gate = cl.Buffer(context, cl.mem_flags.READ_WRITE, size), cl.UserEvent(context)
marker = cl.enqueue_marker(queue, wait_for=[gate])
protect(True)
sent = cl.enqueue_copy(queue, on_device, frame, is_blocking=False, {held_by})
protect(False)
frame[:] = 7
gate.set_status(cl.command_execution_status.COMPLETE)
cl.enqueue_copy(queue, host, on_device)
print(hex(host[0]))
"""
    if "NVIDIA" in context.devices[0].platform.name:
        pytest.skip("the driver itself copies a small upload at once")
    assert python("-c", PRELUDE + OPENCL + program).stdout == "0x7070707\n"
