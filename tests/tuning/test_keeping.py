"""Which launches are captured, in made-up runs on a made-up clock."""

from itertools import pairwise

import pytest

from benchlib.tuning.tap.keeping import MAX_SPARE_BYTES, STEP, Captured, Keeping
from tests.support import MS

LARGE = MAX_SPARE_BYTES + 1


def play(tmp_path, launches, cost_ms, nbytes=LARGE):
    """Each launch is a kernel's name, its ms, and maybe its size.

    Returns what is kept, and capturing's ms.
    """
    keeping, spent_ns, own_ns = Keeping(), 0, 0
    for name, ms, *size in launches:
        variant = keeping.count((name, None), (tuple(size), None), 1)
        is_wanted = keeping.wants(variant, False, spent_ns, own_ns)
        variant.add_time(ms * MS)
        own_ns += ms * MS
        if is_wanted:
            kernel = variant.kernel
            variant.tried_at, kernel.tried_at = variant.launches, kernel.launches
            kernel.nbytes = nbytes
            spent_ns += cost_ms * MS
            (folder := tmp_path / f"{name}{kernel.launches}").mkdir()
            weight = ms * variant.launches
            keeping.keep(Captured(folder, variant, kernel.launches, weight, nbytes, cost_ms * MS))
    return {folder.name for folder in tmp_path.iterdir()}, spent_ns / MS


def test_the_first_and_a_late_launch_are_kept(tmp_path):
    assert play(tmp_path, [("k", 10)] * 100, 1)[0] == {"k1", "k64"}


def test_a_late_launch_that_is_idle_does_not_replace_one_that_works(tmp_path):
    assert play(tmp_path, [("k", 100)] * 28 + [("k", 1)] * 12, 1)[0] == {"k1", "k16"}


def positions(kept):
    return sorted(int(name[1:]) for name in kept)


def test_every_launch_is_kept_while_time_and_room_allow(tmp_path):
    assert positions(play(tmp_path, [("k", 1)] * 200, 1, 1_000)[0]) == [*range(1, 201)]


def test_without_room_they_are_thinned_evenly(tmp_path):
    kept = positions(play(tmp_path, [("k", 10)] * 100, 0, MAX_SPARE_BYTES // 10)[0])
    assert len(kept) == 1 + 10 + 1
    assert max(b - a for a, b in pairwise([*kept, 100])) <= 2 * 100 / 10


@pytest.mark.parametrize("nbytes", [1_000, LARGE])
def test_growing_launches_leave_time_for_the_large_ones(tmp_path, nbytes):
    kept, _ = play(tmp_path, [("k", 1, size) for size in range(1, 81)], 20, nbytes)
    assert positions(kept)[-1] >= 80 / STEP


def test_the_largest_launch_is_kept_though_it_is_not_costly(tmp_path):
    costly = [("k", 10, size) for size in (1, 2, 3)]
    assert "k31" in play(tmp_path, [*costly * 10, ("k", 1, 999), *costly * 10], 1)[0]


def test_a_small_launch_with_an_unusual_scalar_is_kept_when_spare_ones_are_not(tmp_path):
    keeping = Keeping()
    for position in range(1, 7):
        variant = keeping.count(("k", None), ((1,), None), 1)
        assert keeping.wants(variant, True, 900 * MS, 0)
        variant.tried_at = position
        keeping.keep(Captured(tmp_path / str(position), variant, position, 1, 8, 0, False, True))
    assert len(variant.kernel.captures) == 6


@pytest.mark.parametrize("cost_ms", [50, 400, 3_000])
def test_capturing_adds_half_the_run_beyond_the_launches_that_are_tuned(tmp_path, cost_ms):
    step = [(name, 30 if name == "g" else 1) for name in "abcdefghijk"]
    kept, spent_ms = play(tmp_path, step * 100, cost_ms)
    assert any(name.startswith("g") and name != "g1" for name in kept)
    # Until the costly kernel has run, three others seem to be the costliest.
    assert spent_ms <= 4_000 / 2 + (2 + 4) * cost_ms
