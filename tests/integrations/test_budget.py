import gc
import sys
import threading
import weakref
from contextlib import contextmanager

import numpy as np
import pyopencl as cl
import pyopencl.array
import pytest

import benchlib
from benchlib import BudgetExceeded, bill_to, budget
from tests.support import python

SOURCE = "__kernel void bump(__global int *a) { a[get_global_id(0)]++; }"


@pytest.fixture(scope="module")
def bump(context):
    return cl.Program(context, SOURCE).build().bump


@pytest.fixture
def buffer(context):
    return cl.Buffer(context, cl.mem_flags.READ_WRITE, 64)


@pytest.fixture
def launch(plain_queue, bump, buffer):
    """One launch on a queue without profiling."""
    yield lambda: bump(plain_queue, (16,), None, buffer)
    plain_queue.finish()


@contextmanager
def off():
    benchlib.disable()
    yield


@pytest.mark.parametrize(
    ("name", "spent"),
    [("launches", 3), ("transfers", 2), ("nbytes", 96), ("builds", 1), ("waits", 5)],
)
def test_a_limit_may_be_met_but_not_passed(context, queue, bump, buffer, name, spent):
    def work():
        cl.Program(context, SOURCE).build()
        cl.enqueue_copy(queue, buffer, np.zeros(16, np.int32))
        cl.enqueue_fill_buffer(queue, buffer, np.int32(0), 0, 64)
        events = [bump(queue, (16,), None, buffer) for _ in range(3)]
        bump(queue, (0,), None, buffer, allow_empty_ndrange=True)
        cl.enqueue_copy(queue, np.empty(8, np.int32), buffer, is_blocking=False).wait()
        cl.wait_for_events(events)
        cl.enqueue_map_buffer(queue, buffer, cl.map_flags.READ, 0, 4, np.int32)[0].base.release()
        queue.finish()

    with budget(**{name: spent}):
        work()
    with (
        pytest.raises(BudgetExceeded, match=rf"^{spent} \w+, over the budget of {spent - 1}:"),
        budget(**{name: spent - 1}),
    ):
        work()


def test_a_broken_budget_lists_the_commands_and_the_users_lines(queue, bump):
    array = cl.array.zeros(queue, 16, np.int32)
    line = sys._getframe().f_lineno + 3
    with pytest.raises(AssertionError) as caught, budget(launches=1, nbytes=0, transfers=1):
        for _ in range(2):
            bump(queue, (16,), None, array.data)
        array.get()
    assert str(caught.value).splitlines() == [
        "2 launches, over the budget of 1:",
        f"  2  bump at {__file__}:{line}",
        "       bump(queue, (16,), None, array.data)",
        "64 bytes, over the budget of 0:",
        f"  64  device→host at {__file__}:{line + 1}",
        "        array.get()",
    ]


def test_the_block_stays_in_the_benchmark_with_the_same_counts(queue):
    with pytest.raises(BudgetExceeded) as caught, bill_to("sum"), budget(launches=0, waits=0):
        cl.array.sum(cl.array.arange(queue, 100, dtype=np.int32) * 2).get()
    account = benchlib.snapshot()["sum"]
    launches = sum(op.count for op in account.operations if op.kind == "kernel")
    assert account.device_ns > 0
    assert all(op.source.file == __file__ for op in account.operations)
    assert f"{launches} launches," in str(caught.value)
    assert f"\n{account.waits} wait" in str(caught.value)


@pytest.mark.parametrize(
    "state", [off, benchlib.paused, lambda: benchlib.use_benchmark(benchlib.Benchmark())]
)
def test_commands_count_whatever_the_benchmark_is_doing(launch, state):
    with pytest.raises(BudgetExceeded, match="2 launches"), budget(launches=1):
        launch()
        benchlib.reset()
        with state():
            launch()
            benchlib.reset()


def test_budgets_nest_and_count_only_their_own_stretch(launch):
    launch()
    with pytest.raises(BudgetExceeded, match="2 launches"), budget(launches=1):
        launch()
        with budget(launches=1):
            launch()


def test_a_budget_starts_from_zero_each_time_but_cannot_nest_in_itself(launch):
    once = budget(launches=1)
    for _ in range(2):
        with once:
            launch()
    with once, pytest.raises(RuntimeError, match="already open"), once:
        pass


def test_other_threads_count(launch):
    thread = threading.Thread(target=launch)
    with pytest.raises(BudgetExceeded), budget(launches=0):
        thread.start()
        thread.join()


def test_the_blocks_own_exception_is_not_masked(launch):
    with pytest.raises(ZeroDivisionError), budget(launches=0):
        launch()
        raise ZeroDivisionError


def test_a_budget_keeps_no_array_alive(queue, buffer):
    host = np.zeros(16, np.int32)
    reference = weakref.ref(host)
    with budget(transfers=1):
        cl.enqueue_copy(queue, buffer, host, is_blocking=False)
        del host
        gc.collect()
        assert reference() is None


def test_a_long_listing_says_what_it_leaves_out(queue):
    with pytest.raises(BudgetExceeded, match=r"and 5 more lines$"), budget(waits=0):
        exec(compile("queue.finish()\n" * 25, "generated.py", "exec"), {"queue": queue})


@pytest.mark.device
def test_it_needs_neither_pytest_nor_benchlib_on_nor_pyopencl_imported_first():
    program = """
import sys, benchlib
with benchlib.budget(waits=0):
    assert "pyopencl" not in sys.modules
    import pyopencl as cl
    cl.CommandQueue(cl.create_some_context(interactive=False)).finish()
"""
    result = python("-c", program, env={"BENCHLIB": "off"}, status=1)
    assert (
        "BudgetExceeded: 1 wait, over the budget of 0:\n  1  finish at <string>:6" in result.stderr
    )


def test_a_pyopencl_that_cannot_be_observed_does_not_pass():
    program = """
import benchlib, pyopencl
del pyopencl._cl.enqueue_nd_range_kernel
with benchlib.budget(launches=0): pass
"""
    result = python("-c", program, status=1, env={"BENCHLIB_CORE": "python"})
    assert "the budget cannot be checked" in result.stderr


@pytest.mark.parametrize(
    ("limits", "error", "message"),
    [
        ({}, TypeError, "at least one"),
        ({"waits": -1}, ValueError, "waits cannot be negative"),
        ({"nbytes": "4k"}, TypeError, "nbytes is a whole number, not '4k'"),
    ],
)
def test_a_limit_that_could_never_fail_or_never_hold_is_refused(limits, error, message):
    with pytest.raises(error, match=message):
        budget(**limits)


def test_allocations_count_but_views_and_releases_do_not(context, live):
    earlier = cl.Buffer(context, cl.mem_flags.READ_WRITE, 4096)
    with budget(allocations=0):
        earlier.get_sub_region(0, 64).release()
        earlier.release()
    with pytest.raises(BudgetExceeded) as caught, budget(allocations=2):
        for _ in range(3):
            cl.Buffer(context, cl.mem_flags.READ_WRITE, 64)
    assert str(caught.value).startswith("3 allocations, over the budget of 2:\n  3  allocation at ")
    assert str(caught.value).endswith("cl.Buffer(context, cl.mem_flags.READ_WRITE, 64)")
