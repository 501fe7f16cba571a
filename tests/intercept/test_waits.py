import re
import threading
import time
import uuid

import numpy as np
import pyopencl as cl
import pytest

import benchlib
from benchlib import BudgetExceeded, bill_to, budget
from benchlib.analysis import accumulated_reports, findings, launch_reports
from benchlib.render.notes import largest_blames
from tests.support import attempts

needs_drop_notices = pytest.mark.skipif(
    cl.VERSION < (2024, 2), reason="its events do not say when they are dropped"
)


def read(queue, kernels):
    cl.enqueue_copy(queue, np.empty(1, np.int32), kernels.buffer)


@pytest.mark.parametrize(
    "wait",
    [
        lambda queue, kernels, event: read(queue, kernels),
        lambda queue, kernels, event: queue.finish(),
        lambda queue, kernels, event: event.wait(),
        lambda queue, kernels, event: cl.wait_for_events([event]),
    ],
    ids=["read", "finish", "wait", "wait_for_events"],
)
def test_a_wait_behind_a_slow_kernel_is_blamed_on_it(kernels, queue, wait):
    for attempt in attempts():
        benchlib.reset()
        with bill_to("kernel/step"):
            for _ in range(4):
                event = kernels.slow(queue)
        with bill_to("kernel/download"):
            wait(queue, kernels, event)
        snap = benchlib.snapshot()
        account = snap["kernel/download"]
        assert (account.waits, snap.timeline.waits[0].blames) == (1, snap.blames)
        assert sum(blame.wait_ns for blame in snap.blames) <= account.wait_ns <= account.self_ns
        with attempt:
            blame = snap.blames[0]
            assert (blame.account, blame.name) == (account.path, "slow")
            assert blame.enqueued_in == "kernel/step"
            assert account.wait_ns / 2 < blame.wait_ns <= snap["kernel/step"].device_ns
            assert largest_blames(snap)[0].wait_ns == blame.wait_ns


def test_outside_any_account_the_blame_names_the_line(kernels, queue):
    for attempt in attempts():
        benchlib.reset()
        kernels.slow(queue)
        read(queue, kernels)
        text = " ".join(str(benchlib.snapshot()).split())
        with attempt:
            assert re.search(
                r"test_waits.py:\d+ waited .* for slow, enqueued at conftest.py:\d+", text
            )


def test_a_wait_is_blamed_across_queues(kernels, new_queue):
    compute, transfer = new_queue(), new_queue()
    for attempt in attempts():
        benchlib.reset()
        with bill_to("compute"):
            event = [kernels.slow(compute) for _ in range(3)][-1]
            compute.flush()
        with bill_to("download"):
            cl.enqueue_copy(transfer, np.empty(1, np.int32), kernels.buffer, wait_for=[event])
        with attempt:
            blame = benchlib.snapshot().blames[0]
            assert (blame.account, blame.name, blame.enqueued_in) == ("download", "slow", "compute")


def test_a_command_that_ended_before_the_wait_is_not_blamed(kernels, queue):
    event = kernels.slow(queue)
    queue.flush()
    with benchlib.paused():  # Polling is waiting.
        while event.command_execution_status > 0:
            time.sleep(0.001)
    time.sleep(0.05)
    read(queue, kernels)
    assert {blame.name for blame in benchlib.snapshot().blames} <= {"device→host"}


def test_no_aligned_command_starts_before_the_call_that_enqueued_it(kernels, queue):
    for attempt in attempts():
        benchlib.reset()
        for _ in range(6):  # Over several windows of the alignment.
            for _ in range(50):
                kernels.bump(queue)
            kernels.slow(queue)
            read(queue, kernels)
            time.sleep(0.1)
        snap = benchlib.snapshot()
        clock = snap.devices[0].clock
        assert clock.rate is None
        for command in snap.timeline.commands:
            queued = clock.to_host(command.queued_ns)
            assert (
                command.called_ns - clock.error_ns <= queued <= command.returned_ns + clock.error_ns
            )
            assert clock.to_host(command.start_ns) >= command.called_ns - clock.error_ns
        with attempt:
            assert clock.error_ns < 5_000_000


def fresh_source():
    """One that no driver has cached."""
    return f"kernel void fresh(global long *a) {{ a[0] = {uuid.uuid4().int >> 68}; }}"


def test_building_and_first_launches_stand_apart_from_running(kernels, queue, context):
    for attempt in attempts():
        benchlib.reset()
        with bill_to("setup"):
            kernel = cl.Program(context, fresh_source()).build().fresh
        with bill_to("run"):
            for _ in range(3):
                kernel(queue, (1,), None, kernels.buffer).wait()
        snap = benchlib.snapshot()
        setup, (op,) = snap["setup"], snap["run"].operations
        first, *later = snap.timeline.commands
        assert setup.builds == 1
        assert setup.self_ns >= setup.build_ns == op.build_ns == first.build_ns > 0
        assert setup.host_ns == setup.self_ns - setup.build_ns
        on_pocl = "Portable" in context.devices[0].platform.name
        assert op.warmup_ns == first.warmup_ns == on_pocl * (first.start_ns - first.submit_ns)
        assert [(c.warmup_ns, c.build_ns) for c in later] == [(0, 0)] * 2
        with attempt:
            assert not on_pocl or (snap.blames[0].name, snap.blames[0].warmup) == ("fresh", True)


def test_a_build_that_nobody_saw_is_unknown_and_not_zero(kernels, queue, context, tmp_path):
    with benchlib.paused():
        kernel = cl.Program(context, fresh_source()).build().fresh
    for _ in range(2):
        kernel(queue, (1,), None, kernels.buffer)
    benchlib.save(tmp_path / "run.json")
    snap = benchlib.load(tmp_path / "run.json")
    assert [report.conversion_ms for report in launch_reports(snap)] == [None, 0]
    total = accumulated_reports(snap)["fresh"]
    assert total.conversion_ms is None
    assert total.execution_ms == total.queued_ms + total.submitted_ms + total.running_ms


def test_a_program_does_not_inherit_the_build_of_one_that_had_its_address(queue, context):
    for _ in range(5):
        cl.Program(context, "kernel void dropped() {}").build()
        with benchlib.paused():
            program = cl.Program(context, "kernel void unseen() {}").build()
        program.unseen(queue, (1,), None).wait()
    assert [report.conversion_ms for report in launch_reports(benchlib.snapshot())] == [None] * 5


def test_a_failed_build_is_timed_and_raises_as_ever(context, live):
    with pytest.raises(cl.RuntimeError, match="BUILD_PROGRAM_FAILURE"):
        cl.Program(context, "kernel void broken(").build()
    assert benchlib.snapshot()[""].builds == 1


def test_building_one_source_again_and_again_is_a_finding(context, live):
    source = fresh_source()
    for _ in range(12):
        cl.Program(context, source).build()
    cl.Program(context, source).build(options=["-DOTHER"])
    snap = benchlib.snapshot()
    # Where pyopencl has a cache, the layer sees the first build from source and the rest from it.
    builds = sorted((b.kernels, b.count, b.repeats) for b in snap.builds)
    assert builds in (
        [("fresh", 1, 0), ("fresh", 12, 11)],
        [("fresh", 1, 0), ("fresh", 1, 0), ("fresh", 11, 10)],
    )
    repeats = max(build.repeat_ns for build in snap.builds)
    found = [(f.kind, f.cost_ns) for f in findings(snap)]
    material = repeats >= max(5_000_000, snap.billed_ns / 20)
    assert (("rebuilds", repeats) in found) == material


@needs_drop_notices
def test_the_wait_in_a_dropped_copy_events_destructor_is_a_wait(kernels, queue):
    for attempt in attempts():
        benchlib.reset()
        with bill_to("step"):
            for _ in range(3):
                kernels.slow(queue)
        with bill_to("download"):
            event = cl.enqueue_copy(queue, np.empty(1, np.int32), kernels.buffer, is_blocking=False)
        with bill_to("drop"):
            del event
        snap = benchlib.snapshot()
        assert snap["drop"].wait_ns <= snap["drop"].self_ns
        if snap["download"].self_ns > snap["drop"].self_ns:
            pytest.skip("this driver blocks in the enqueue itself")
        with attempt:
            assert snap["drop"].self_ns / 2 < snap["drop"].wait_ns
            assert (snap.blames[0].account, snap.blames[0].name) == ("drop", "slow")


@needs_drop_notices
def test_a_budget_and_a_snapshot_agree_that_a_dropped_copy_waits(kernels, queue):
    host, message = np.zeros(4, np.int32), r"^1 wait, .*\n  1  dropped event"
    for attempt in attempts():
        benchlib.reset()
        gate = cl.UserEvent(queue.context)
        for _ in range(4):
            kernels.slow(queue, wait_for=[gate])
        with attempt:
            with pytest.raises(BudgetExceeded, match=message), budget(waits=0):
                event = cl.enqueue_copy(queue, kernels.buffer, host, is_blocking=False)
                gate.set_status(cl.command_execution_status.COMPLETE)
                del event
            assert benchlib.snapshot()[""].waits == 1


def test_dropping_the_event_of_a_finished_copy_is_no_wait(kernels, queue):
    event = cl.enqueue_copy(queue, np.empty(1, np.int32), kernels.buffer, is_blocking=False)
    queue.flush()
    with benchlib.paused():  # Polling is waiting.
        while event.command_execution_status > 0:
            time.sleep(0.001)
    time.sleep(0.01)
    del event
    assert benchlib.snapshot()[""].waits == 0


def test_a_wait_that_is_going_on_counts_also_across_a_reset(kernels, queue, gate):
    def work():
        with bill_to("worker"):
            gate.wait()

    thread = threading.Thread(target=work)
    thread.start()
    while "worker" not in (snap := benchlib.snapshot()) or not snap["worker"].wait_ns:
        time.sleep(0.001)
    benchlib.reset()
    during = benchlib.snapshot()["worker"]
    gate.set_status(cl.command_execution_status.COMPLETE)
    thread.join()
    assert 0 < during.self_ns == during.wait_ns <= benchlib.snapshot()["worker"].wait_ns
