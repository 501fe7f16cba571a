"""Every path through the hot code, again and again, must leave as many objects as it found.

As a program, this is what the leak sanitizer watches.
"""

import asyncio
import contextlib
import functools
import gc
import sys

import pyopencl as cl
import pytest

import benchlib
from benchlib import bill_to, billed
from benchlib.intercept.wrappers import callers
from benchlib.intercept.wrappers import queues as wrapped_queues
from tests.support import python

# Python's attribute cache keeps up to 4,096 names alive, in slots that their addresses choose.
clear_caches = getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache
CACHED = type(functools.cache(int))


@billed("function")
def function(fail):
    if fail:
        raise ValueError


@billed("coroutine")
async def coroutine():
    await asyncio.sleep(0)


def exercise(queues, kernel):
    shared = bill_to(("a", "shared"))
    with benchlib.use_benchmark(benchlib.Benchmark(cpu=True, timeline=50)):
        for number in range(300):
            with shared, shared, bill_to(account="./inner"), contextlib.suppress(ValueError):
                for queue in queues:
                    kernel(queue, (1,), None)
                    cl.enqueue_nd_range_kernel(queue, kernel, [1], local_work_size=None)
                function(fail=number % 2)
            with contextlib.suppress(TypeError):
                cl.enqueue_nd_range_kernel(queues[0], None, (1,), None)
            with benchlib.paused(), bill_to("unbilled"):
                kernel(queues[0], (1,), None)
            list(benchlib.bill_iter("items", range(2)))
            if number == 100:
                with bill_to("open"):
                    benchlib.reset()
        asyncio.run(coroutine())
        for queue in queues:
            queue.finish()
        assert benchlib.snapshot().coverage.timed == 2 * 199


def growth(context):
    """Of allocated blocks and of references to shared objects, over five more rounds."""
    with benchlib.capture(False):
        queues = [cl.CommandQueue(context, properties=flag) for flag in (2, 0)]
    kernel = cl.Program(context, "kernel void nothing() {}").build().nothing

    def census(rounds):
        for _ in range(rounds):
            exercise(queues, kernel)
        benchlib.flush()
        gc.collect()
        clear_caches()
        for thing in gc.get_objects():
            if type(thing) is CACHED and thing.__module__.startswith("benchlib"):
                thing.cache_clear()
        gc.collect()
        for bounded in (callers._cache, wrapped_queues._ids):
            bounded.clear()
        shared = (None, ValueError, kernel, queues[0])
        return [sys.getallocatedblocks(), *map(sys.getrefcount, shared)]

    before = census(3)
    return [after - earlier for after, earlier in zip(census(5), before, strict=True)]


@pytest.mark.device
def test_nothing_piles_up():
    """In a process of its own, since other tests' garbage is freed at moments of its own."""
    changes = python("-m", __name__).stdout.split()
    # A leak on any path of the loop shows at least 750 times.
    assert max(abs(int(change)) for change in changes) < 100


if __name__ == "__main__":
    print(*growth(cl.create_some_context(interactive=False)))
