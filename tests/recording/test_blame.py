"""How much of a wait is a command's, and how much of it nothing explains."""

import pytest

import benchlib
from benchlib.intercept import writer
from benchlib.intercept.records import Record, Site
from benchlib.recording import blame, fold
from tests.recording import feed
from tests.support import MS

pytestmark = pytest.mark.usefixtures("live")

ALLOWED_NS = blame.LATENCY_NS + blame.GAP_NS


@pytest.mark.parametrize(
    ("device_ms", "blamed_ms", "unexplained_ns"),
    [(4, 4, 6 * MS - ALLOWED_NS), (10, 10, 0), (25, 10, 0)],
)
def test_a_lone_blocking_copy_gets_its_own_time_up_to_that_of_the_call(
    device_ms, blamed_ms, unexplained_ns
):
    names = "device→host", "READ_BUFFER"
    site = Site(feed.caller(), "transfer", *names, queue=feed.queue(), blocking=True, alone=True)
    writer.write(site, Record(writer.new_id(), 1, 1 + 10 * MS, -1, 0, 1, 1, 1, 1 + device_ms * MS))
    snap = benchlib.snapshot()
    assert [each.wait_ns for each in snap.blames] == [blamed_ms * MS]
    assert snap[""].unexplained_ns == unexplained_ns


def unexplained_of_a_wait(start, name="finish"):
    """It lasts for 10 ms, and a kernel runs during the first 4."""
    queue = feed.queue()
    feed.launch(queue, (start, start, start, start + 4 * MS))
    site = Site(feed.caller(), "wait", name, queue=queue, blocking=True)
    writer.write(site, Record(writer.new_id(), start, start + 10 * MS))
    return benchlib.snapshot()[""].unexplained_ns


@pytest.mark.parametrize(
    ("name", "expected"), [("finish", 6 * MS - ALLOWED_NS), ("flush", 0), ("poll", 0)]
)
def test_only_a_call_that_waits_for_commands_can_be_unexplained(name, expected):
    assert unexplained_of_a_wait(100, name) == expected


@pytest.mark.parametrize(("start", "expected"), [(99, 0), (100, 6 * MS - ALLOWED_NS)])
def test_a_wait_is_not_unexplained_if_its_commands_may_be_forgotten(start, expected, live):
    fold.activity_of(live._recording).window.missing_until = 100
    assert unexplained_of_a_wait(start) == expected
