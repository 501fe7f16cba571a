"""The compiled loops over columns give what their references in Python give."""

import random
from array import array
from itertools import chain, cycle

import pytest

from benchlib.intercept import columns
from benchlib.model.timeline import Track
from tests.support import needs_layer


def agreed(name, *arguments):
    compiled, reference = getattr(columns, name), columns.references[name]
    assert compiled is not reference
    assert compiled(*arguments) == reference(*arguments)
    return compiled(*arguments)


@needs_layer
@pytest.mark.parametrize("seed", range(10))
def test_each_twin_agrees_with_its_reference(seed):
    rng, parts = random.Random(seed), []
    for number in range(3):
        records = array("q")
        for start in rng.choices(range(1_000), k=rng.randint(1, 40)):
            call = start, rng.randrange(99), rng.randrange(99, 199), rng.choice((-1, 0, 4)), 0
            earlier = (max(start - rng.randint(-5, 50), 0) for _ in range(2))
            records.extend((*call, *earlier, start, start + rng.randint(0, 4 + 5 * seed)))
        agreed("sum_records", records)
        parts.append(columns.intervals_of(records, number))
    intervals = agreed("sort_intervals", b"".join(parts))
    agreed("without_lone", intervals, rng.randrange(300), b"\0\1\1")

    gaps = array("q", sorted(rng.sample(range(1_200), 20))).tobytes()
    ours, theirs = {1: 7}, {1: 7}
    left = columns.claim(intervals, 100, gaps, ours)
    assert (left, ours) == (columns.references["claim"](intervals, 100, gaps, theirs), theirs)
    free = [set(chain(*map(range, array("q", g)[::2], array("q", g)[1::2]))) for g in (gaps, left)]
    ran = {ns + 100 for row in columns.INTERVAL.iter_unpack(intervals) for ns in range(*row[:2])}
    assert (free[1], sum(ours.values()) - 7) == (free[0] - ran, len(free[0] & ran))


@pytest.mark.parametrize("fill", [columns.fill, columns.references["fill"]])
def test_fill_sets_a_frozen_field_and_passes_errors_on(fill):
    tracks = [Track(thread, "") for thread in range(3)]
    fill(Track.name, tracks, cycle("ab"))
    assert tracks == [Track(0, "a"), Track(1, "b"), Track(2, "a")]
    with pytest.raises(ZeroDivisionError):
        fill(Track.thread, tracks, (6 // n for n in (1, 0)))
    with pytest.raises(TypeError, match="doesn't apply"):
        fill(Track.name, [*tracks, 3], "wxyz")
    assert tracks == [Track(6, "w"), Track(1, "x"), Track(2, "y")]
