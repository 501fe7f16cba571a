import pytest

from benchlib.analysis.compare.merge import merge
from benchlib.analysis.compare.spread import spreads
from tests.runs import account, kernel, run


def figures(snapshot, time="wall"):
    return {
        s.account: (s.processes, s.min_ns, s.mean_ns, s.max_ns, s.slowest.pid, s.imbalance)
        for s in spreads(snapshot, time)
    }


def test_wall_and_device_time_each_have_their_own_slowest():
    merged = merge(
        run(account("a/b", [wall], kernel("k", [device])), pid=pid)
        for pid, (wall, device) in enumerate([(10, 8), (20, 2), (30, 2)])
    )
    assert figures(merged) == dict.fromkeys(["", "a", "a/b"], (3, 10, 20, 30, 2, 0.5))
    assert figures(merged, "device")["a"] == (3, 2, 4, 8, 0, 1)


def test_a_rank_that_skips_an_account_counts_as_zero():
    merged = merge([run(account("io", [8]), rank=0, pid=5), run(account("x", [1]), rank=1)])
    assert figures(merged)["io"] == (2, 0, 4, 8, 5, 1)


def test_a_parent_does_not_count_in_its_workers_accounts():
    merged = merge([run(account("map", [9])), *(run(account("x", [4]), pid=p) for p in (1, 2))])
    assert figures(merged)["x"] == (2, 4, 4, 4, 1, 0)


def test_one_process_has_no_spread():
    assert spreads(run(account("a", [1]), rank=0)) == []


def test_an_unknown_kind_of_time_is_named():
    with pytest.raises(ValueError, match="'cpu'"):
        spreads(run(account("a")), "cpu")
