import mmap
import os
import sys
import threading

import pytest

import benchlib
from benchlib.runtime import usage
from benchlib.runtime.usage import Usage
from tests.support import needs_layer, python


def test_the_thread_that_waited_longest_since_the_reset_counts():
    before = Usage(10, 5, None, {"1": 900, "ended": 7, "unread": None})
    assert Usage(16, 8, None, {"1": 910, "new": 30, "unread": 99}).since(before) == (6, 3, None, 30)


@needs_layer
def test_a_reset_reads_few_of_many_threads():
    end = threading.Event()
    threads = [threading.Thread(target=end.wait) for _ in range(100)]
    for thread in threads:
        thread.start()
    few, every = (usage.now(most).queued_ns for most in (usage.FEW_THREADS, usage.ALL_THREADS))
    end.set()
    read = {thread for thread, ns in few.items() if ns is not None}
    assert str(os.getpid()) in read and usage.FEW_THREADS / 2 <= len(read) <= usage.FEW_THREADS
    assert all(every[str(thread.native_id)] >= 0 for thread in threads)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells")
def test_new_pages_are_counted():
    benchlib.reset()
    for _ in range(100):
        with mmap.mmap(-1, mmap.PAGESIZE) as page:
            page[0] = 1
    assert benchlib.snapshot().processes[0].faulted_bytes >= 100 * mmap.PAGESIZE


def test_a_checkpoint_opens_no_file():
    program = """
import sys, benchlib
from benchlib.recording.freeze import checkpoint
benchlib.reset()
checkpoint(stacks := benchlib.get_benchmark()._stacks)
sys.addaudithook(lambda event, given: event in ("open", "os.listdir") and print(given))
checkpoint(stacks)
"""
    assert python("-c", program).stdout == ""
