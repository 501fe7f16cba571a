from benchlib.analysis.compare.merge import merge
from benchlib.render import table
from benchlib.render.processes import imbalance as tables
from benchlib.render.sheet import Sheet
from benchlib.render.text import width
from tests.runs import account, kernel, run
from tests.support import MS


def imbalance(snapshot, cells):
    filled = (each for each in tables(snapshot) if each.columns)
    return [line for each in filled for line in ("", *table.lines(each, Sheet(cells)))]


def test_each_account_shows_its_range_its_slowest_and_its_imbalance():
    merged = merge(
        run(account("step", [ms * MS], kernel("k", [MS])), rank=rank)
        for rank, ms in enumerate([10, 40, 10])
    )
    assert imbalance(merged, 80) == [
        "",
        "wall by process  n      min     mean      max  slowest  imbalance",
        "(total)          3  10.0 ms  20.0 ms  40.0 ms   rank 1       100%",
        "step             3  10.0 ms  20.0 ms  40.0 ms   rank 1       100%",
        "",
        "device by process  n     min    mean     max  slowest  imbalance",
        "(total)            3  1.0 ms  1.0 ms  1.0 ms   rank 0         0%",
        "step               3  1.0 ms  1.0 ms  1.0 ms   rank 0         0%",
    ]


def test_processes_without_ranks_of_their_own_go_by_pid_and_host():
    def slowest(*identities):
        runs = (run(account("a", [i + 1]), **who) for i, who in enumerate(identities))
        return imbalance(merge(runs), 80)[-1]

    assert " pid 8 " in slowest({"pid": 7, "rank": 0}, {"pid": 8, "rank": 0})
    assert " n2:7 " in slowest({"pid": 7, "host": "n1.lan"}, {"pid": 7, "host": "n2.lan"})
    assert " digest12 " in slowest({"id": "other"}, {"id": "digest1234"})


def test_long_and_hostile_names_fit_and_stay_whole():
    name = "計" * 70 + "\x1b"
    lines = imbalance(
        merge(run(account(name, [MS]), host="h" * 60 + h, pid=4_000_000) for h in "ab"), 80
    )
    assert max(map(width, lines)) <= 80
    assert "計" * 70 + r"\x1b" in "".join(line.strip() for line in lines)


def test_one_process_has_no_lines():
    assert imbalance(run(account("a", [MS])), 80) == []
