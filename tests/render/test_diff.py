import re

from benchlib.analysis.compare.diff import diff
from benchlib.analysis.compare.merge import merge
from benchlib.model.timeline import Blame
from benchlib.render.diff import diff_table
from benchlib.render.sheet import Sheet
from benchlib.render.text import width
from tests.analysis.test_diff_code import line, program
from tests.runs import account, kernel, run, upload
from tests.support import MS


def test_the_table_marks_noise_and_names_the_innermost_slowdown():
    old = run(
        account("a", [50 * MS], kernel("k", [MS] * 10), upload([MS], 100)),
        account("b", [MS], kernel("j", [], no_profiling=2)),
    )
    new = run(
        account("a", [60 * MS], kernel("k", [2 * MS] * 10), upload([MS], 4_000_100)),
        account("c", [MS]),
    )
    assert str(diff(old, new)).splitlines() == [
        "account           wall  change   device  change  launches    bytes",
        "(total)        61.0 ms   ~+20%  21.0 ms    +91%        -2  +4.0 MB",
        "a              60.0 ms   ~+20%  21.0 ms    +91%      same  +4.0 MB",
        "  host→device                    1.0 ms    same            +4.0 MB",
        "  k                             20.0 ms   +100%      same",
        "b                         gone             gone        -2",
        "  j                                        gone        -2",
        "c               1.0 ms   added",
        "",
        "~ marks a change that is within the noise, or due to first compilations.",
        "Warning: The coverage differs: 11 of 13 timed before, all timed now.",
        "Slower by 100% without noise: k in a, device 10.0 ms → 20.0 ms",
    ]


def test_a_run_without_opencl_has_no_device_columns():
    one = run(account("a", [MS]))
    assert str(diff(one, one)).splitlines() == [
        "account    wall  change",
        "(total)  1.0 ms    same",
        "a        1.0 ms    same",
        "",
        "No real slowdown.",
    ]


def test_columns_line_up_on_an_ascii_stream():
    one = run(account("計", [MS], upload([MS], 1)))
    lines = diff_table(diff(one, one), sheet=Sheet(encoding="ascii")).splitlines()[:4]
    assert all(line.isascii() and len(line) == len(lines[0]) for line in lines)


def test_long_and_hostile_names_fit_and_stay_text():
    def named(ms):
        return run(account("計" * 70, [MS], kernel("k\x1b\n", [ms * MS])), device=f"\x07{ms}")

    lines = str(diff(named(50), named(500))).splitlines()
    assert max(map(width, lines)) <= 80
    assert all(line.isprintable() for line in lines)
    assert any(r"k\x1b\n" in line for line in lines)


def launching(*runs_ms):
    return merge(run(account("a", [MS], kernel("k", [int(ms * MS)] * 5))) for ms in runs_ms)


def notes(old, new, fail_over=None):
    return diff_table(diff(old, new), fail_over, Sheet(200)).split("\n\n")[-1].splitlines()


def test_the_table_says_how_many_runs_its_figures_are_of():
    assert (
        notes(launching(3, 3, 3), launching(3, 3, 3))[0] == "Figures are the sums of 3 runs a side."
    )
    assert (
        notes(launching(3, 3, 3), launching(3))[0]
        == "Figures are the means of one run: of 3 runs before, and of 1 now."
    )


def test_where_the_runs_disagree_it_says_so_and_what_to_do():
    assert notes(launching(3, 6), launching(6, 6), 25)[2:] == [
        "No real slowdown over 25%.",
        "Cannot tell from noise: k in a, device 45.0 ms → 60.0 ms",
        "To decide, run each side 5 times in turns, and compare the merged files.",
    ]
    assert "quieter machine" in notes(launching(3, 3, 3, 6, 6), launching(*[6] * 5), 25)[-1]
    assert notes(launching(3, 6), launching(6, 6), 40)[-1] == "No real slowdown over 40%."


def test_a_gate_that_fails_on_few_runs_says_what_else_it_could_be():
    assert notes(launching(3), launching(6), 25)[-1].startswith("A busier machine can")
    assert notes(launching(*[3] * 5), launching(*[6] * 5), 25)[-1].startswith("Slower by 100%")


def test_compiling_raises_no_doubt():
    warm = run(account("a", [20 * MS], builds=1, build_ns=15 * MS))
    cold = run(
        account("a", [900 * MS], builds=1, build_ns=395 * MS),
        blames=[Blame("a", "k", "a", True, 500 * MS)],
    )
    assert notes(warm, cold, 10)[-1] == "No real slowdown over 10%."


def test_the_functions_and_lines_that_changed_have_tables():
    old = program(line("main/load", "parse(text)", 200), line("main/step", "x += 1", 100))
    new = program(
        line("main/load", "parse(text)", 600, at=9),
        line("main/step", "x += 1", 130),
        line("main/step", "print(x\x1b)", 25, at=7),
    )
    _, functions, lines, sentences = str(diff(old, new)).split("\n\n")
    assert functions.splitlines() == [
        "function         host  change",
        "main → load  600.0 ms   +200%",
        "main → step  155.0 ms   ~+55%",
    ]
    assert lines.splitlines() == [
        "line        host  change",
        "p.py:9  600.0 ms   +200%",
        "    parse(text)",
        "p.py:1  130.0 ms   ~+30%",
        "    x += 1",
        "p.py:7   25.0 ms  ~added",
        r"    print(x\x1b)",
    ]
    assert "are sampled" in sentences


def test_only_the_largest_changes_in_code_are_shown():
    old, new = (program(*(line(f"f{n}", "", ms) for n in range(11))) for ms in (100, 300))
    assert "\nand 3 more\n" in str(diff(old, new))


def test_fewer_builds_are_shown_and_are_a_real_gain():
    old, new = (
        run(account("", [], self_ns=(480 + 10 * n) * MS, builds=n, build_ns=10 * n * MS))
        for n in (45, 5)
    )
    assert re.search(r"\n\(building\) +50.0 ms +-89%\n", str(diff(old, new)))
    assert notes(old, new)[-2:] == [
        "Building: 45 builds in 450.0 ms before, 5 in 50.0 ms now.",
        "The whole run takes 43% less time: 930.0 ms → 530.0 ms.",
    ]


def test_a_gain_says_whether_it_is_more_than_noise():
    old, new = (run(account("", [], self_ns=ms * MS)) for ms in (100, 80))
    assert notes(old, new)[-1].startswith("The whole run takes 20% less time, which may be noise")
    assert notes(launching(*[6] * 5), launching(*[3] * 5), 25)[-2:] == [
        "Faster by 50% without noise: k in a, device 150.0 ms → 75.0 ms",
        "No real slowdown over 25%.",
    ]


def test_growth_from_next_to_nothing_is_a_time():
    text = str(diff(run(account("a", [MS])), run(account("a", [1501 * MS]))))
    assert "+1.50 s" in text
    assert "%" not in text
