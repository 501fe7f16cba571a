"""Which launches are captured, in made-up runs on a made-up clock."""

import pytest

from benchlib.tuning.tap.keeping import MAX_SPARE_BYTES, Captured, Keeping
from tests.support import MS

LARGE = MAX_SPARE_BYTES + 1


def play(tmp_path, launches, cost_ms, nbytes=LARGE):
    """Each launch is a kernel's name and its ms. Returns what is kept, and capturing's share."""
    keeping, spent_ns, own_ns = Keeping(), 0, 0
    for name, ms in launches:
        variant = keeping.variant(name, ())
        variant.launches += 1
        is_wanted = keeping.wants(variant, False, spent_ns, own_ns)
        variant.add_time(ms * MS)
        own_ns += ms * MS
        if is_wanted:
            variant.tried_at, variant.nbytes = variant.launches, nbytes
            spent_ns += cost_ms * MS
            (folder := tmp_path / f"{name}{variant.launches}").mkdir()
            captured = Captured(folder, ms * variant.launches, False, nbytes, cost_ms * MS)
            keeping.keep(variant, captured, variant.launches == 1, False)
    return {folder.name for folder in tmp_path.iterdir()}, spent_ns / MS


def test_the_first_and_a_late_launch_are_kept(tmp_path):
    assert play(tmp_path, [("k", 10)] * 100, 1)[0] == {"k1", "k64"}


def test_a_late_launch_that_is_idle_does_not_replace_one_that_works(tmp_path):
    assert play(tmp_path, [("k", 100)] * 28 + [("k", 1)] * 12, 1)[0] == {"k1", "k16"}


def test_small_launches_are_kept_up_to_a_limit(tmp_path):
    kept, _ = play(tmp_path, [("k", 10)] * 100, 0, MAX_SPARE_BYTES // 10)
    assert kept == {*(f"k{n}" for n in range(1, 12)), "k96"}


@pytest.mark.parametrize("cost_ms", [50, 400, 3_000])
def test_capturing_adds_half_the_run_beyond_the_launches_that_are_tuned(tmp_path, cost_ms):
    step = [(name, 30 if name == "g" else 1) for name in "abcdefghijk"]
    kept, spent_ms = play(tmp_path, step * 100, cost_ms)
    assert any(name.startswith("g") and name != "g1" for name in kept)
    # Until the costly kernel has run, three others seem to be the costliest.
    assert spent_ms <= 4_000 / 2 + (2 + 4) * cost_ms
