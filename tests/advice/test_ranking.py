"""Host work, and what the ranking does to every gain."""

import attrs
import pytest

from benchlib.analysis import advice, verdict
from benchlib.analysis.advisor.ranking import assess
from benchlib.analysis.critical_path.replay import Replay
from benchlib.model.series import Series
from benchlib.model.timeline import pool_blames
from tests.advice.simulated import Program, comes_true
from tests.advice.test_findings import said
from tests.advice.test_launches import steps
from tests.support import MS


def beside_a_kernel(hidden=60, exposed=20, part=None):
    program = Program()
    program.work(1, 300, part="import_ns")
    program.work(2, 100, text="context = cl.create_some_context()")
    for _ in range(10):
        program.launch(3, "k", 80)
        program.work(4, hidden)
        program.download(5, 0)
        program.work(6, exposed, part=part)
    return program


def host_work(program):
    return [(each.name, each.gain_ns) for each in assess(program.snapshot()).host]


def test_only_host_work_that_holds_the_run_up_is_named():
    slow, fixed = beside_a_kernel(), beside_a_kernel(exposed=0)
    assert host_work(slow) == [("app.py:6", slow.now - fixed.now)]
    assert "On the host, look at app.py:6." in said(slow.snapshot())
    assert host_work(fixed) == []


def test_work_that_outlasts_a_kernel_gains_only_the_difference():
    slow, fixed = beside_a_kernel(100, 0), beside_a_kernel(0, 0)
    assert host_work(slow) == [("app.py:4", pytest.approx(slow.now - fixed.now, rel=0.06))]


def test_start_up_is_said_once_and_takes_no_place():
    found = assess(beside_a_kernel().snapshot())
    assert found.startup == "Start-up takes 400.0 ms: imports 300.0 ms, the first context 100.0 ms."
    assert [change.kind for change in found.changes] == ["kernel"]


def test_the_garbage_collector_and_sleep_are_no_host_work():
    slow, fixed = beside_a_kernel(0, part="gc_ns"), beside_a_kernel(0, 0)
    comes_true(slow, fixed, "garbage collection", "at most")
    assert slow.kinds() == ["kernel", "garbage collection"]
    assert host_work(slow) == host_work(beside_a_kernel(0, part="asleep_ns")) == []


@pytest.mark.parametrize(("first_ms", "name"), [(4, "the function analyse"), (200, "app.py:10")])
def test_a_cost_that_is_spread_over_a_function_is_named_as_one(first_ms, name):
    program = Program()
    for line in range(10, 35):
        program.work(line, first_ms if line == 10 else 4, "analyse")
    program.download(40, 0)
    assert host_work(program) == [(name, max(first_ms, 100) * MS)]


def test_at_most_three_changes_and_none_under_a_twentieth_of_the_run():
    def gains_ms(*times):
        program = Program()
        for line, ms in enumerate(times, 1):
            program.launch(line, f"k{line}", ms)
        program.finish(9)
        return [round(change.gain_ns / MS) for change in advice(program.snapshot())]

    assert gains_ms(10, 40, 20, 30) == [40, 30, 20]
    assert (gains_ms(940, 60), gains_ms(960, 40), gains_ms(4)) == ([940, 60], [960], [])


def test_our_own_cost_is_no_part_of_a_gain():
    program = Program()
    for _ in range(1000):
        program.work(3, 0.01)
        program.upload(3, 0.01, nbytes=4)
    gains = [program.advice("tiny transfers", call_overhead_ns=ns).gain_ns for ns in (0, 4000)]
    assert gains[0] - gains[1] == pytest.approx(4 * MS, rel=0.01)


@pytest.mark.parametrize(
    ("platform", "added", "charge_ms"),
    [("NVIDIA CUDA", True, 6), ("NVIDIA CUDA", False, 0), ("", True, 0)],
)
def test_nor_is_nvidia_s_charge_for_the_profiling_that_we_added(platform, added, charge_ms):
    program = Program()
    for _ in range(1000):
        program.launch(3, "k", 0, call=0.02)
    program.finish(4)
    plain = program.snapshot()
    queues = (attrs.evolve(plain.devices[0].queues[0], profiling_added=added),)
    device = attrs.evolve(plain.devices[0], platform=platform, queues=queues)
    gains = [advice(snap)[0].gain_ns for snap in (plain, attrs.evolve(plain, devices=(device,)))]
    assert gains[0] - gains[1] == pytest.approx(charge_ms * MS, rel=0.01)


def test_nor_is_that_charge_gained_by_removing_a_command_between_other_work():
    program = Program()
    for _ in range(1000):
        program.work(2, 0.03)
        program.launch(3, "k", 0, call=0.02)
    program.finish(4)
    snap = program.snapshot()
    queues = (attrs.evolve(snap.devices[0].queues[0], profiling_added=True),)
    device = attrs.evolve(snap.devices[0], platform="NVIDIA CUDA", queues=queues)
    unobserved = Replay(attrs.evolve(snap, devices=(device,)), Replay.remove_own_cost)
    without = unobserved.edited(lambda replay: replay.remove(snap.timeline.commands))
    assert without.gain_ns() == pytest.approx(14 * MS, rel=0.01)


def test_unexplained_waiting_leaves_the_advice_and_takes_the_prediction():
    def waits(unexplained, source="layer"):
        program = Program(sources=(source,))
        for _ in range(1000):
            program.launch(3, "k", 0.001)
            program.finish(4, unexplained)
        program.download(5, 0)
        return program.advice("blocking launches")

    assert (waits(0).basis, waits(1).basis) == ("predicted", "at most")
    assert waits(1, "wrappers") is None  # It may have waited for a native library.


def test_with_a_cut_timeline_a_gain_is_that_of_the_part_that_was_kept():
    whole = steps(number=20).snapshot()
    kept = attrs.evolve(
        whole.timeline,
        commands=whole.timeline.commands[10:],
        waits=whole.timeline.waits[10:],
        dropped_commands=10,
        dropped_waits=10,
    )
    texts = [change.text for change in advice(attrs.evolve(whole, timeline=kept))]
    assert texts[0].endswith(": the last 100.2 ms → about 64.2 ms.")  # The first launch is cut.


def test_no_gain_is_longer_than_the_run():
    snapshot = steps().snapshot()
    rising = Series(1 << 30, (10,) * 40, tuple(step**2 * MS for step in range(40)))
    account = attrs.evolve(snapshot.accounts[0], series=rising)
    first = advice(attrs.evolve(snapshot, accounts=(account,)))[0]
    assert (first.kind, first.gain_ns) == ("drift", snapshot.elapsed_ns)


def test_two_mistakes_in_one_account_both_get_their_advice():
    program, twins = Program(), {4: None, 5: None}
    for _ in range(20):
        for line, twin in twins.items():
            twins[line] = program.upload(line, 8, "equal" if twin else "new", twin, buffer=line)
        program.release(7, "buffer", program.make(6, "buffer", 4, nbytes=4096))
    assert program.kinds() == ["repeated uploads", "repeated uploads", "allocations"]


def test_a_faster_kernel_still_has_to_be_compiled():
    program = Program()
    program.launch(3, "k", 100, warmup=300)
    program.finish(4)
    assert program.advice("kernel").gain_ns == 100 * MS


def test_so_has_the_one_launch_that_replaces_many():
    program = Program()
    for step in range(2000):
        program.launch(3, "k", 0.005, call=0.02, warmup=0 if step else 200)
        if not step:
            program.finish(4)
    program.finish(5)
    assert program.advice("tiny launches").gain_ns == pytest.approx(40 * MS, rel=0.01)


def cut(program, kept):
    whole = program.snapshot()
    commands, dropped = whole.timeline.commands[-kept:], len(whole.timeline.commands) - kept
    timeline = attrs.evolve(whole.timeline, commands=commands, dropped_commands=dropped)
    blames = pool_blames(blame for wait in whole.timeline.waits for blame in wait.blames)
    return attrs.evolve(whole, timeline=timeline, blames=blames)


def test_a_cost_before_the_cut_still_gets_its_advice():
    program = Program()
    for _ in range(10):
        program.launch(3, "spin", 100)
        program.finish(4)
        program.download(5, 30)
    for _ in range(20):
        program.launch(6, "last", 1)
        program.finish(7)
    found = [
        (each.kind, round(each.gain_ns / MS), each.before_ns) for each in advice(cut(program, 10))
    ]
    assert found[:2] == [("kernel", 1000, None), ("transfer", 300, None)]


def test_kernels_that_were_enqueued_before_the_cut_are_no_latency():
    program = Program()
    for _ in range(100):
        program.launch(3, "spin", 10)
    program.finish(4)
    assert verdict(cut(program, 10)).shares["kernels"] > 0.99


def test_a_download_behind_another_queues_later_kernels_waits_for_those():
    def play(ms):
        program = Program()
        download = program.download(2, 0, blocking=False)
        for _ in range(4):
            program.launch(3, "life", ms)
        program.now = end_ns = program.idle_from + MS
        first, *kernels = program.items["commands"]
        held = attrs.evolve(first, queue=1, start_ns=end_ns - MS, end_ns=end_ns, duration_ns=MS)
        program.items["commands"] = [*kernels, held]
        program._wait(4, "wait", 10, after=(download,))
        whole = program.snapshot()
        device = attrs.evolve(whole.devices[0], queues=whole.devices[0].queues * 2)
        return attrs.evolve(whole, devices=(device,))

    assert verdict(play(25)).shares["kernels"] > 0.98
    assert advice(play(25))[0].half_gain_ns == pytest.approx(50 * MS, rel=0.01)
