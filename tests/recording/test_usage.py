import mmap
import sys

import pytest

import benchlib
from benchlib.runtime.usage import Usage
from tests.support import python


def test_the_thread_that_waited_longest_since_the_reset_counts():
    before = Usage(5, None, {"1": 900, "ended": 7})
    assert Usage(8, None, {"1": 910, "new": 30}).since(before) == (3, None, 30)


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
