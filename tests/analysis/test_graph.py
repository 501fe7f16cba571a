"""The verdict and what-if, on schedules with exact answers."""

import math
import random

import attrs
import pytest

import benchlib
from benchlib.analysis import verdict, what_if
from benchlib.analysis.compare.merge import merge
from benchlib.analysis.critical_path import graph
from benchlib.analysis.critical_path.replay import Replay
from benchlib.model.coverage import Coverage
from benchlib.model.errors import BenchlibError
from benchlib.model.timeline import Blame
from tests import runs
from tests.analysis.made_up import Run
from tests.support import MS

INF = math.inf


def ms(snap, accounts=None, **operations):
    return what_if(snap, operations, accounts) / MS


def path_ms(snap):
    found = verdict(snap)
    return {
        name: round(share * found.covered_ns / MS, 6)
        for name, share in found.shares.items()
        if share
    }


def test_a_path_is_split_five_ways():
    run = Run()
    run.wait(5, 25, call="build")
    run.command("k", 30, 41, 81, warmup_ns=10 * MS, call=1)
    run.download(35, 82, 90, 92)
    snap = run.snapshot(100)
    assert path_ms(snap) == {
        "kernels": 40,
        "transfers": 8,
        "compiling": 30,
        "launches": 4,
        "host": 18,
    }
    assert verdict(snap).bound == "kernels"
    assert (ms(snap), ms(snap, k=2), ms(snap, k=INF), ms(snap, k=0.5)) == (100, 80, 60, 140)


def test_host_work_behind_a_kernel_gains_nothing_until_it_shows():
    run = Run()
    run.command("k", 0, 0, 50)
    run.block("io/write", 10, 40)
    run.wait(40, 50, queue=0)
    run.block("io", 50, 60)
    snap = run.snapshot(60)
    assert path_ms(snap) == {"kernels": 50, "host": 10}
    assert ms(snap, {"io/write": INF}) == 60
    assert ms(snap, {"io": 2}) == 55
    assert ms(snap, k=10) == 50
    assert ms(snap, {"io": 2, "io/write": 3}, k=10) == 20
    assert ms(snap, {"": 2}, k=INF) == 25


def test_a_wait_list_binds_even_where_it_did_not_in_the_run():
    run = Run()
    early = run.command("early", 0, 0, 10)
    run.block("think", 0, 30)
    run.command("late", 30, 30, 40, queue=1, after=(early,))
    run.wait(30, 40, queue=1)
    assert ms(run.snapshot(40), {"think": INF}) == 20


def test_an_out_of_order_queue_runs_side_by_side_up_to_a_barrier():
    run = Run()
    run.command("long", 0, 0, 30, queue=2)
    run.command("short", 0, 0, 20, queue=2)
    run.command("barrier", 1, None, None, queue=2)
    run.command("last", 2, 30, 35, queue=2)
    run.wait(3, 35, queue=2)
    snap = run.snapshot(35)
    assert (ms(snap, short=INF), ms(snap, long=3), ms(snap, long=3, short=4)) == (35, 25, 15)


@pytest.mark.parametrize("queues", [(0, 1), (2, 2)])
def test_a_command_that_started_as_another_ended_was_waiting_for_the_device(queues):
    run = Run()
    run.command("first", 0, 0, 30, queues[0])
    second = run.command("second", 1, 30, 40, queues[1])
    run.wait(2, 40, after=[second])
    snap = run.snapshot(40)
    assert (path_ms(snap), ms(snap, first=3)) == ({"kernels": 40}, 20)


def test_a_wait_that_ended_late_with_another_command_was_held_up_by_it():
    run = Run()
    run.command("other", 0, 0, 30, queue=1)
    run.wait(2, 30, after=[run.command("awaited", 1, 1, 10)])
    snap = run.snapshot(40)
    assert (path_ms(snap), ms(snap, other=6)) == ({"kernels": 30, "host": 10}, 20)


def test_a_marker_passes_its_wait_list_on():
    run = Run()
    first = run.command("first", 0, 0, 30)
    marker = run.command("marker", 1, None, None, queue=1, after=(first,))
    run.wait(2, 30, after=[marker])
    assert ms(run.snapshot(40), first=3) == 20


def test_the_path_goes_through_the_thread_that_was_joined_last():
    run = Run()
    for thread, name, end in ((2, "a", 60), (3, "b", 40)):
        run.command(name, 1, 1, end, queue=thread - 2, thread=thread)
        run.wait(2, end, queue=thread - 2, thread=thread)
    run.exit(3, 40)
    run.join(3, 60, other=2)
    snap = run.snapshot(70)
    assert path_ms(snap) == {"kernels": 59, "host": 11}
    assert ms(snap, b=INF) == 70
    assert ms(snap, a=INF) == pytest.approx(50, abs=0.02)


def test_an_enqueue_that_a_full_queue_held_up_was_waiting():
    run = Run()
    run.command("k", 0, 0, 50)
    run.command("tiny", 1, 50, 51, call=49)
    run.block("think", 50, 100)
    snap = run.snapshot(100)
    assert (path_ms(snap), ms(snap, k=2)) == ({"kernels": 50, "host": 50}, 75)


def test_unexplained_waiting_is_named_and_never_shrinks():
    run = Run()
    run.command("k", 0, 0, 10)
    run.wait(1, 90, queue=0, unexplained_ns=80 * MS)
    snap = run.snapshot(100)
    snap = attrs.evolve(snap, accounts=(attrs.evolve(snap[""], unexplained_ns=80 * MS),))
    assert (verdict(snap).unexplained, ms(snap, k=INF)) == (0.8, 91)


def test_one_slow_wait_for_what_had_ended_does_not_make_the_others_slow():
    run = Run()
    for start in range(0, 100, 10):
        run.download(start, start, start + 9, start + 10)
    run.wait(100, 150, queue=0)
    assert ms(run.snapshot(150), **{"device→host": INF}) == 60


def test_a_start_that_was_slow_once_is_not_taken_for_usual():
    run = Run()
    run.command("k", 0, 0, 1)
    run.command("k", 2, 50, 60)  # Of those that their calls decided, the slow ones are the most.
    run.command("k", 61, 110, 400)
    for number in range(400):
        run.command("k", 120 + number / 2, 400 + number, 401 + number)
    run.wait(320, 800, queue=0)
    assert ms(run.snapshot(800), k=INF) == 320


def test_the_edges_of_one_command_or_wait_can_be_changed_alone():
    run = Run()
    first, second = run.command("k", 0, 0, 30), run.command("k", 5, 30, 40)
    run.wait(6, 40, queue=0)
    snapshot = run.snapshot(50)
    built, commands = graph.build(snapshot), {c.id: c for c in snapshot.timeline.commands}

    def replayed_ms(edit, *arguments):
        return Replay(snapshot, lambda replay: edit(replay, *arguments)).baseline_ns / MS

    assert built.moments[built.call_of[second]] == 5 * MS
    assert [replayed_ms(Replay.speed_up, commands[n], INF) for n in (first, second)] == [25, 40]
    assert replayed_ms(Replay.remove_waits, snapshot.timeline.waits) == 40


def test_of_a_cut_timeline_only_the_kept_part_changes():
    run = Run()
    run.command("k", 900, 900, 980)
    run.wait(901, 980, queue=0)
    snap = run.snapshot(1000, dropped_commands=7)
    assert (path_ms(snap), verdict(snap).covered_ns) == ({"kernels": 80, "host": 20}, 100 * MS)
    with pytest.warns(benchlib.BenchlibWarning, match="timeline was cut"):
        assert ms(snap, k=2) == 960
    assert "The last 100.0 ms, which the timeline kept, are bound by kernels" in str(snap)


def test_a_wait_that_began_before_the_cut_is_no_host_work():
    run = Run()
    run.wait(10, 980, after=[run.command("k", 900, 900, 980, thread=2)])
    snap = run.snapshot(1000, dropped_commands=7)
    assert path_ms(snap) == {"kernels": 80, "host": 20}


def test_host_work_is_found_before_a_late_finish_of_an_out_of_order_queue():
    run = Run()
    for name in "ab":
        run.command(name, 0, 0, 1, queue=2)
    run.wait(100, 100, queue=2)
    replay = Replay(run.snapshot(110), lambda replay: replay.remove_work(1, 40 * MS, 70 * MS))
    assert replay.baseline_ns == 80 * MS


def test_a_flush_waited_for_the_kernels_though_the_last_seems_to_end_a_little_later():
    run = Run()
    run.command("k", 0, 0, 89)
    run.command("k", 1, 89, 90.001)  # By the error of the clocks.
    run.wait(2, 90, call="flush", blames=(Blame("", "k", "", False, 88 * MS),))
    assert path_ms(run.snapshot(100))["kernels"] == 89


def test_what_if_warns_of_commands_that_it_cannot_see():
    run = Run()
    run.command("k", 0, 0, 10)
    snap = run.snapshot(100)
    root = attrs.evolve(snap[""], coverage=Coverage(1, no_profiling=1))
    with pytest.warns(benchlib.BenchlibWarning, match="profiling was off") as caught:
        what_if(attrs.evolve(snap, accounts=(root,)), {"k": 2})
    assert caught[0].filename == __file__


@pytest.mark.parametrize("seed", range(30))
def test_any_schedule_replays_to_itself_and_no_speed_up_slows_it(seed):
    rng, run, now, free, ends = random.Random(seed), Run(), 0, [0, 0, 0], {}
    for _ in range(60):
        now, queue = now + rng.randint(1, 5), rng.randrange(3)
        after = rng.sample(sorted(ends), min(len(ends), rng.randint(0, 2)))
        if rng.random() < 0.7:
            start = max(now, free[queue] * (queue < 2), *map(ends.get, after)) + rng.randint(0, 2)
            end = start + rng.randint(1, 20)
            ends[run.command(rng.choice("ab"), now, start, end, queue, after=tuple(after))] = end
            free[queue] = max(free[queue], end)
        else:
            began, now = now, max(now, free[queue]) + rng.randint(0, 2)
            run.wait(began, now, queue)
    snap = run.snapshot(now + 1)
    assert ms(snap) == now + 1 == pytest.approx(sum(path_ms(snap).values()))
    assert ms(snap, a=INF, b=INF) <= ms(snap, a=INF) <= ms(snap, a=2) <= ms(snap) <= ms(snap, a=0.5)


def play(seed, speed_ups):
    """A random program on all three queues, whose kernels are so many times as fast."""
    rng, run, now = random.Random(seed), Run(), 0
    ends, barrier, drained = {}, [0, 0, 0], [0, 0, 0]
    for _ in range(80):
        now, queue = now + rng.randint(1, 6), rng.randrange(3)
        after = tuple(rng.sample(sorted(ends), min(len(ends), rng.choice([0, 0, 1, 2]))))
        step = rng.choice([*"aaabbb", "marker", "barrier", "finish", "wait", "build"])
        ready = max(now, barrier[queue], *map(ends.get, after))
        if step in "ab":
            end = ready + rng.randint(1, 20) / speed_ups[step]
            ends[run.command(step, now, ready, end, queue, after=after)] = end
        elif step in ("marker", "barrier"):
            end = ready if after else max(ready, drained[queue])
            ends[run.command(step, now, None, None, queue, after=after)] = end
        else:
            awaited = {"finish": [drained[queue]], "wait": map(ends.get, after), "build": [now + 9]}
            began, now = now, max([now, *awaited[step]])
            what = {"finish": {"queue": queue}, "wait": {"after": after}, "build": {}}[step]
            run.wait(began, now, call=step, **what)
            continue
        drained[queue] = max(drained[queue], end)
        if queue < 2 or step == "barrier":
            barrier[queue] = end
    for queue in range(3):
        began, now = now + 1, max(now + 1, drained[queue])
        run.wait(began, now, queue, call="finish")
    return run.snapshot(now + 1)


@pytest.mark.parametrize("seed", range(40))
@pytest.mark.parametrize("speed_ups", [{"a": 4, "b": 1}, {"a": 0.25, "b": INF}])
def test_a_prediction_is_the_time_of_the_changed_program(seed, speed_ups):
    snap = play(seed, {"a": 1, "b": 1})
    assert what_if(snap, speed_ups) == play(seed, speed_ups).elapsed_ns


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ({"operations": {"smoth": 2}}, "no kernel or transfer called 'smoth'. Did you mean smooth"),
        ({"accounts": {"write": 2}}, "no account called 'write'. Did you mean io/write"),
        ({"operations": {"smooth": 0}}, "a speed-up is a number above 0"),
        ({"operations": {"smooth": math.nan}}, "a speed-up is a number above 0"),
    ],
)
def test_a_mistake_is_named(arguments, complaint):
    run = Run()
    run.command("smooth", 0, 0, 1)
    run.block("io/write", 0, 1)
    with pytest.raises(BenchlibError, match=complaint):
        what_if(run.snapshot(2), **arguments)


def test_a_merged_run_has_the_verdict_of_its_slowest_process_and_no_what_if():
    ranks = [
        runs.run(
            runs.account("a", [time * MS], runs.kernel("k", [time * MS])), rank=rank, bounds=bounds
        )
        for rank, time, bounds in (
            (0, 100, {"host": 1}),
            (1, 400, {"kernels": 300 * MS, "host": 100 * MS}),
        )
    ]
    job = merge(ranks)
    assert (verdict(job).bound, verdict(job).shares["host"]) == ("kernels", 0.25)
    text = " ".join(str(job).split())
    assert "The slowest process, rank 1, is bound by kernels (75%)" in text
    assert "Perfect balance among the processes could gain at most 150.0 ms" in text
    cut = attrs.evolve(job.processes[1], bounds={"kernels": 50 * MS})
    text = " ".join(str(attrs.evolve(job, processes=(job.processes[0], cut))).split())
    assert "rank 1, is in the last 50.0 ms, which its timeline kept, bound by kernels" in text
    with pytest.raises(BenchlibError, match="timeline of one process"):
        what_if(job, {"k": 2})


@pytest.mark.parametrize(("enqueue_ms", "bound"), [(0.1, "host"), (80, "kernels")])
def test_from_totals_slow_enqueue_calls_count_as_the_kernels_time(enqueue_ms, bound):
    kernel = attrs.evolve(runs.kernel("k", [70 * MS]), enqueue_ns=round(enqueue_ms * MS))
    found = verdict(runs.run(runs.account("a", [100 * MS], kernel)))
    assert (found.bound, found.estimated) == (bound, True)


def test_a_real_run_replays_to_itself_also_from_its_file(context, queue, tmp_path):
    import pyopencl as cl

    buffer = cl.Buffer(context, cl.mem_flags.READ_WRITE, 1 << 20)
    for _ in range(50):
        cl.enqueue_fill_buffer(queue, buffer, bytes(4), 0, 1 << 20)
        cl.enqueue_copy(queue, bytearray(4), buffer)
    benchlib.save(tmp_path / "run.json")
    snap = benchlib.load(tmp_path / "run.json")
    assert what_if(snap) == pytest.approx(snap.elapsed_ns, rel=0.01)
    assert what_if(snap, {"fill": INF}) < what_if(snap)
