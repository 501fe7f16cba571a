"""Sleeps and their wakers, from made-up samples that are 10 ns apart."""

from benchlib.recording.sleep_log import MAX_WAKERS, SleepLog

SLEEPER, OTHER, THIRD = 1, 2, 3


def sleeps(*stretches, asked=None, relays=()):
    """Each stretch is a thread, what it did, its first and last sample, and its CPU time."""
    log, end = SleepLog(100, 0), max(last for *_, last, _ in stretches)
    log.relays.update(relays)
    for now in range(10, end + 1, 10):
        found = {
            thread: (doing, cpu_ns if now == first else 10 * (doing == "working"))
            for thread, doing, first, last, cpu_ns in stretches
            if first <= now <= last
        }
        if found:
            log.add(now - 10, now, found)
    joins = log.joins(asked or end)
    return [(j.thread, j.start_ns, j.end_ns, j.until, j.other or j.running) for j in joins]


def woken(until="woken"):
    return (SLEEPER, until, 10, 50, 1), (SLEEPER, "working", 60, 90, 5)


def test_a_sleep_ends_where_its_thread_has_used_the_processor():
    found = sleeps((1, "timer", 10, 30, 1), (1, "timer", 40, 50, 0), (1, "timer", 60, 90, 1))
    assert found == [(1, 1, 60, "timer", ()), (1, 60, 90, "timer", ())]


def test_a_sleep_that_the_last_sample_saw_lasts_until_the_snapshot():
    assert sleeps((1, "unknown", 10, 30, 1), asked=38) == [(1, 1, 38, "unknown", ())]


def test_a_thread_that_hardly_ran_between_two_samples_slept_as_it_lately_did():
    def last_sleep(at, cpu_ns):
        awake = (1, "working", 60, at - 10, 5), (1, "working", at, at, cpu_ns)
        return sleeps((1, "woken", 10, 50, 1), *awake)[-1][1:4]

    assert last_sleep(70, 1) == (60, 70, "woken")
    assert last_sleep(70, 5) == last_sleep(200, 1) == (1, 60, "woken")


def test_a_sleep_begins_where_the_cpu_time_ends():
    assert sleeps((1, "working", 10, 20, 10), (1, "timer", 30, 50, 3))[0][1] == 23


def test_a_sleeper_that_ran_between_two_samples_is_the_waker():
    loader = (OTHER, "timer", 10, 50, 1), (OTHER, "timer", 60, 90, 1)
    assert (SLEEPER, 1, 60, "woken", OTHER) in sleeps(*woken(), *loader, (3, "timer", 10, 90, 1))


def test_a_waker_may_be_found_done_one_sample_before_the_sleeper_is_found_awake():
    def waker(done):
        loader = (OTHER, "working", 10, done - 10, 10), (OTHER, "timer", done, 90, 1)
        return sleeps(*woken(), *loader)[0][-1]

    assert (waker(50), waker(40)) == (OTHER, ())


def test_a_thread_that_stopped_just_then_is_likelier_than_one_that_works_on():
    others = (OTHER, "working", 10, 50, 10), (THIRD, "working", 10, 90, 10)
    assert (SLEEPER, 1, 60, "woken", OTHER) in sleeps(*woken("unknown"), *others)


def test_a_thread_that_works_on_does_not_explain_a_timeout():
    found = sleeps(*woken("unknown"), (OTHER, "working", 10, 90, 10))
    assert found == [(SLEEPER, 1, 60, "unknown", (OTHER,))]


def test_among_many_threads_the_cause_is_unknown():
    others = [(2 + n, "working", 10, 90, 10) for n in range(MAX_WAKERS + 1)]
    assert sleeps(*woken(), *others)[0][3] == "unknown"


def test_a_thread_exits_at_the_first_sample_that_misses_it():
    waiter = (OTHER, "in OpenCL", 10, 500, 5), (OTHER, "working", 510, 510, 5)
    found = sleeps((SLEEPER, "timer", 10, 50, 1), *waiter)
    assert found == [(SLEEPER, 1, 60, "timer", ()), (SLEEPER, 60, 60, "exited", ())]


def test_no_sleep_spans_samples_that_found_no_thread():
    found = sleeps((1, "timer", 10, 20, 1), (1, "timer", 90, 100, 1))
    assert [sleep[1:4] for sleep in found] == [
        (1, 30, "timer"),
        (30, 30, "exited"),
        (81, 100, "timer"),
    ]


def test_what_a_process_sent_may_reach_the_sleeper_a_few_samples_after_its_relay():
    def cause(relayed):
        relay = (OTHER, "process", 10, relayed - 10, 1), (OTHER, "process", relayed, 600, 1)
        sleeper = (SLEEPER, "woken", 10, 500, 1), (SLEEPER, "working", 510, 600, 9)
        return next(s[3] for s in sleeps(*relay, *sleeper, relays=[OTHER]) if s[0] == SLEEPER)

    assert (cause(480), cause(300)) == ("process", "woken")
