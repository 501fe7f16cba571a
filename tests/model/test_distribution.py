import statistics

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchlib.accounts.histogram import Histogram
from benchlib.model.distribution import Distribution
from benchlib.recording.freeze_operations import distribution

samples = st.lists(st.integers(0, 2**63 - 1) | st.integers(0, 10**6), min_size=2, max_size=60)


@given(samples, st.sampled_from([0, 0.25, 0.5, 0.95, 1]))
def test_statistics_agree_with_numpy_and_the_standard_library(values, share):
    summary = Distribution.of(values)
    assert summary.stddev_ns == pytest.approx(statistics.stdev(values))
    exact = np.quantile(np.array(values, float), share, method="inverted_cdf")
    assert summary.quantile_ns(share) == pytest.approx(exact, rel=1 / 64)


@given(samples, samples)
def test_adding_is_exact(left, right):
    assert Distribution.of(left) + Distribution.of(right) == Distribution.of(left + right)


@given(st.lists(st.integers(0, 2**62) | st.integers(0, 200), max_size=15), st.integers(1, 50))
def test_a_histogram_gives_the_same_summary(values, repeats):
    values = [value // repeats for value in values] * repeats
    histogram = Histogram()
    for value in values:
        histogram.add(value)
    assert distribution(histogram) == Distribution.of(values)


def test_nothing_is_known_of_no_samples():
    empty = Distribution()
    assert {empty.min_ns, empty.mean_ns, empty.median_ns, empty.stddev_ns} == {None}
