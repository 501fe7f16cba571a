import random

import pytest

from benchlib.recording.clock import align

EPOCH = 1_798_201_284_973_599_714


def calls(rate, seconds, *, seed=0, blocking=0.1):
    """(true host time of QUEUED, call) for calls of 10 µs, some of which block for 50 ms."""
    rng, now = random.Random(seed), 0
    for _ in range(3000):
        queued = now + rng.randint(500, 9_000)
        returned = now + (50_000_000 if rng.random() < blocking else 10_000)
        yield queued, (EPOCH + round(queued * rate), now, returned)
        now = returned + rng.randint(0, 2 * seconds * 10**9 // 3000)


@pytest.mark.parametrize("seconds", [1, 600, 7 * 86_400])
@pytest.mark.parametrize("drift", [0, 0.6e-6, -2e-5])
def test_a_drifting_clock_stays_aligned_within_the_stated_error(seconds, drift):
    truth = list(calls(1 + drift, seconds))
    clock = align(call for _, call in truth)
    worst = max(abs(clock.to_host(call[0]) - queued) for queued, call in truth)
    assert worst <= min(clock.error_ns + 5_000, 20_000)
    assert all(clock.to_host(stamp) >= called for _, (stamp, called, _) in truth)
    assert clock.rate is None


def test_order_is_kept():
    clock = align(call for _, call in calls(1 - 2e-5, 1))
    times = [clock.to_host(EPOCH + ns) for ns in range(-(10**6), 3 * 10**9, 99_991)]
    assert times == sorted(times)


@pytest.mark.parametrize("rate", [1 / 41.67, 41.67])
def test_a_wrong_rate_is_found(rate):
    assert align(call for _, call in calls(rate, 1)).rate == pytest.approx(rate, rel=0.01)


def test_slow_calls_alone_prove_nothing_about_the_rate():
    assert align(call for _, call in calls(1, 1, blocking=1)).rate is None
    assert align([]) is None
