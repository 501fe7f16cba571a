"""How accurate the samples are is measured in tests/benchmarks/sampling.py."""

import re
import sys

import pytest

import benchlib
from benchlib.model.calls import MAX_INSIDE, MAX_MOMENTS, Inside, Line, pool_lines
from benchlib.model.source import LibraryLine
from benchlib.recording.samples import Moments
from benchlib.runtime import compiled
from tests.support import MS, attempts, cli, need, python

without_gil = pytest.mark.skipif(
    compiled.load("benchlib.runtime._sampler") is None, reason="needs the sampler in C"
)

PROGRAM = """
import threading, time
def spin():
    end = time.perf_counter() + 0.4
    while time.perf_counter() < end: pass
def nap():
    time.sleep(0.4)
def worker():
    nap()
def main():
    spin()
    thread = threading.Thread(target=worker)
    thread.start()
    nap()
    thread.join()
main()
"""


@pytest.fixture
def program(tmp_path):
    (tmp_path / "solver.py").write_text(PROGRAM)
    return tmp_path


def sampled(folder, *words):
    result = cli("run", "-o", "run.json", *words, cwd=folder)
    return benchlib.load(folder / "run.json"), result.stderr


def test_working_and_sleeping_are_sampled_in_every_thread(program):
    for attempt in attempts():
        snap, text = sampled(program, "solver.py")
        on_main = sum(call.host_ns for call in snap.calls if call.path[:1] != ("worker",))
        assert on_main == pytest.approx(snap[""].host_ns, abs=len(snap.lines))
        with attempt:
            seen = {call.path for call in snap.calls if call.host_ns + call.idle_ns > 30_000_000}
            assert {("<module>", "main", "spin"), ("<module>", "main", "nap")} <= seen
            assert ("worker", "nap") in seen
            assert "solver.py:7" in text
            assert "    time.sleep(0.4)\n" in text


def test_without_sampling_host_time_is_unknown(program):
    snap, text = sampled(program, "--no-sample", "solver.py")
    assert (snap.calls, "function" in text) == ((), False)


def test_named_accounts_lead_and_a_large_rest_is_broken_down(program):
    for attempt in attempts():
        _, text = sampled(program, "--bill", "solver.spin", "solver.py")
        with attempt:
            assert text.index("spin") < text.index("(unbilled) by function") < text.index("nap")
    for attempt in attempts():
        _, text = sampled(program, "--bill", "solver.main", "solver.py")
        with attempt:
            assert "by function" not in text


def test_views_exports_and_merges(program):
    for attempt in attempts():
        snap, _ = sampled(program, "-o", "run.folded", "solver.py")
        with attempt:
            assert {line.line for line in snap.lines if line.host_ns > 100 * MS} >= {5, 7}
    assert "(unbilled);<module> solver.py;main;spin " in (program / "run.folded").read_text()
    assert "└─ nap" in cli("show", "run.json", "--view", "calls", cwd=program).stdout
    assert "solver.py:5" in cli("show", "run.json", "--view", "lines", cwd=program).stdout
    table = cli("export", "run.json", "--format", "csv", "--view", "calls", cwd=program).stdout
    assert "\n<module> solver.py > main > spin,(unbilled)," in table
    merged = benchlib.merge([snap, again := sampled(program, "solver.py")[0]])
    total = sum(line.host_ns for line in (*snap.lines, *again.lines))
    assert sum(line.host_ns for line in merged.lines) == total
    assert len({(line.file, line.line, line.function) for line in merged.lines}) == len(
        merged.lines
    )


@pytest.mark.parametrize("tool", ["cProfile", "coverage run", "pdb -c continue -c quit"])
@pytest.mark.peer
def test_it_works_beside_other_tools(program, tool):
    need(tool.split()[0])
    words = ("run", "-o", "run.json", "-m", *tool.split(), "solver.py")
    for attempt in attempts():
        cli(*words, cwd=program, input="quit\n")
        snap = benchlib.load(program / "run.json")
        functions = {call.path[-1:] for call in snap.calls if call.host_ns}
        # The coarse sampler cannot tell one traced call from the next.
        is_traced = tool == "coverage run" and not snap.processes[0].sampled_without_gil
        with attempt:
            assert ({("<module>",)} if is_traced else {("spin",), ("nap",)}) <= functions


def test_the_program_sees_nothing_of_it():
    program = """
import gc, signal, sys, threading, time, benchlib
def state():
    timers = [signal.getitimer(which) for which in range(3) if hasattr(signal, "getitimer")]
    return sys.getswitchinterval(), sys.gettrace(), sys.getprofile(), threading.enumerate(), timers
before = state()
benchlib.reset(sample=True)
end = time.perf_counter() + 0.3
while time.perf_counter() < end or not any(call.host_ns for call in benchlib.snapshot().calls):
    assert state() == before
assert state() == before
benchlib.reset(sample=False)
while len(sys._current_frames()) > 1:
    time.sleep(0.01)
assert gc.isenabled()
"""
    python("-c", program)


def test_waiting_for_a_device_is_not_host_time(context):
    program = """
import threading, pyopencl as cl, benchlib
gate = cl.UserEvent(cl.create_some_context(interactive=False))
benchlib.reset(sample=True)
threading.Timer(0.3, gate.set_status, [0]).start()
gate.wait()
(line,) = (line for line in benchlib.snapshot().lines if line.line == 6)
print(line.wait_ns, line.host_ns)
"""
    for attempt in attempts():
        wait_ns, host_ns = map(int, python("-c", program).stdout.split())
        with attempt:
            assert wait_ns > 5 * host_ns


def test_a_wait_for_a_device_takes_no_share_of_the_host_s_time(context):
    program = """
import threading, time, pyopencl as cl, benchlib
gate = cl.UserEvent(cl.create_some_context(interactive=False))
benchlib.reset(sample=True)
threading.Timer(1, gate.set_status, [0]).start()
gate.wait()
time.sleep(0.8)
host_ns = {line.line: line.host_ns for line in benchlib.snapshot().lines}
print(host_ns[6], host_ns.get(7, 0))
"""
    for attempt in attempts():
        waiting_ns, sleeping_ns = map(int, python("-c", program).stdout.split())
        with attempt:
            assert sleeping_ns > 2 * waiting_ns


def test_a_sample_keeps_no_variable_alive():
    program = """
import gc, time, weakref, benchlib
gc.disable()
benchlib.reset(sample=True)
def work():
    thing = set()
    time.sleep(0.05)
    return weakref.ref(thing)
reference = work()
time.sleep(0.05)
print(reference())
"""
    for attempt in attempts():
        left = python("-c", program).stdout
        with attempt:
            assert left == "None\n"


def lines_of(folder, source, name="app.py"):
    """By their text."""
    (folder / name).write_text(source, encoding="utf-8")
    snap, report = sampled(folder, "--width", "200", name)
    return {line.text: line for line in snap.lines}, report


@without_gil
def test_a_line_of_operators_keeps_its_time(tmp_path):
    """Far from its neighbours, deep in a stack and in wide characters, for the decoding."""
    gap = "\n" * 300
    source = f"""
def cheap(): pass
def größe(depth, seen):
    if depth: return größe(depth - 1, seen)
    for key in range(150):{gap}
        found = -1 in seen{gap}
        cheap()
größe(250, [0] * 500_000)
"""
    for attempt in attempts():
        lines, report = lines_of(tmp_path, source, "\N{SNAKE}.py")
        assert "are coarse" not in report
        with attempt:
            costly = lines["found = -1 in seen"]
            assert (costly.function, costly.line) == ("größe", 306)
            in_function = (line for line in lines.values() if line.function != "<module>")
            assert costly.work_ns > 0.9 * sum(line.work_ns for line in in_function)
            assert 0 < len(costly.moments) <= MAX_MOMENTS


@without_gil
def test_a_line_says_what_it_was_doing(tmp_path):
    library = tmp_path / "site-packages" / "tiny"
    library.mkdir(parents=True)
    (library / "slow.py").write_text("sum(range(40_000_000))")
    (library / "__init__.py").write_text(
        "def run(): compile()\n"
        "def compile(): wrapper()\n"
        "def wrapper(): sum(range(40_000_000))\n"
        "def load(): import tiny.slow\n"
    )
    source = """
import gc, sys, threading, time
sys.path.append(sys.path[0] + "/site-packages")
import tiny
def heartbeat():
    while True: time.sleep(0.3)
threading.Thread(target=heartbeat, daemon=True).start()
tiny.run()
tiny.load()
time.sleep(0.5)
kept = [[] for _ in range(200_000)]
for _ in range(60): gc.collect()
"""
    for attempt in attempts():
        lines, report = lines_of(tmp_path, source)
        with attempt:
            for text, part in (
                ("tiny.run()", "work_ns"),
                ("tiny.load()", "import_ns"),
                ("time.sleep(0.5)", "asleep_ns"),
                ("for _ in range(60): gc.collect()", "gc_ns"),
            ):
                assert getattr(lines[text], part) > lines[text].host_ns / 2, text
            inside = lines["tiny.run()"].inside[0]
            assert inside.library == LibraryLine("tiny", "compile", str(library / "__init__.py"), 2)
            assert inside.innermost.function == "wrapper"
            assert lines["while True: time.sleep(0.3)"].idle_ns > 0
            table = report[report.index("\nline ") :]
            assert "tiny compile (__init__.py:2)" in table
            assert "\n(garbage collector), on all lines " in table
            assert "app.py:6" not in table


def test_namesakes_in_different_files_have_their_own_rows(tmp_path):
    for package in "ab":
        (tmp_path / package).mkdir()
        source = "import time\ndef step(): rest()\ndef rest(): time.sleep(0.5)"
        (tmp_path / package / "work.py").write_text(source)
    for attempt in attempts():
        _, report = lines_of(tmp_path, "import a.work, b.work\na.work.step(); b.work.step()")
        calls = cli("show", "--view", "calls", "run.json", cwd=tmp_path).stdout
        with attempt:
            assert sorted(re.findall(r"─ (step \S+)", calls)) == [
                "step a/work.py",
                "step b/work.py",
            ]
            assert "\na/work.py:3 " in report


@without_gil
def test_code_and_threads_that_come_and_go_are_read_safely():
    program = """
import os, threading, benchlib
from benchlib.recording import sampler
sampler.SHORTEST_NS = 20_000
before = os.listdir("/proc/self/fd")
benchlib.reset(sample=True)
source = "def f(n): yield from f(n - 1) if n else range(300)\\nlist(f(20))"
def churn(n):
    exec(compile(source, f"made{n}", "exec"), {})
for start in range(0, 30_000, 600):  # Until there are enough samples, which are rationed.
    for n in range(start, start + 600):
        thread = threading.Thread(target=churn, args=[n]); thread.start(); churn(n); thread.join()
        assert os.listdir("/proc/self/fd") == before
    calls = [call for call in benchlib.snapshot().calls if call.path[-1:] == ("f",)]
    if len({call.file for call in calls}) > 10:
        break
assert len({call.file for call in calls}) > 10
assert {call.path[0] for call in calls} <= {"<module>", "churn"}
"""
    python("-c", program)


@without_gil
def test_a_thread_that_is_just_starting_is_not_sampled_as_the_one_that_started_it():
    """The idle threads are sampled first, which gives a new one the time to start meanwhile."""
    program = """
import threading, time, benchlib
from benchlib.recording import sampler
sampler.SHORTEST_NS = 20_000
for _ in range(5):
    threading.Thread(target=threading.Event().wait, daemon=True).start()
benchlib.reset(sample=True)
def worker(): time.sleep(0.0003)
accounts = set()
while not accounts:
    with benchlib.bill_to("starter"):
        for _ in range(1000):
            thread = threading.Thread(target=worker); thread.start(); thread.join()
    accounts = {call.account for call in benchlib.snapshot().calls if call.path == ("worker",)}
print(accounts)
"""
    assert python("-c", program).stdout == "{''}\n"


@pytest.mark.skipif(sys.version_info < (3, 12), reason="the faults came with 3.12")
def test_a_subinterpreter_changes_nothing(context):
    program = """
import importlib, sys, threading, numpy, pyopencl as cl, benchlib
benchlib.reset(sample=True)
name = "_interpreters" if sys.version_info >= (3, 13) else "_xxsubinterpreters"
module = importlib.import_module(name)
other = module.create()
module.run_string(other, "for _ in range(300): sum(range(10_000))")
module.destroy(other)
queue = cl.CommandQueue(cl.create_some_context(interactive=False))
buffer, gate = cl.Buffer(queue.context, 0, 4), cl.UserEvent(queue.context)
copy = cl.enqueue_copy(queue, numpy.zeros(1, "i"), buffer, is_blocking=False, wait_for=[gate])
threading.Timer(0.1, gate.set_status, [0]).start()
copy.wait()
assert benchlib.snapshot().timeline.waits[0].call == "wait"
"""
    python("-c", program)


def test_moments_stay_few_and_evenly_spread():
    moments = Moments()
    for start in range(0, 10**10, 10**7):
        moments.add(1, start, start + (3 if start < 5 * 10**9 else 1) * 10**6)
    early = sum(ns < 5 * 10**9 for _, ns in moments.kept)
    assert MAX_MOMENTS / 2 <= len(moments.kept) <= MAX_MOMENTS
    assert early / len(moments.kept) == pytest.approx(0.75, abs=0.05)


def test_a_line_keeps_few_places_and_all_their_time():
    places = [LibraryLine("tiny", "f", "tiny.py", n) for n in range(1, 200)]
    lines = [Line("a.py", 1, "f", inside=(Inside(at.line, at),)) for at in places]
    (line,) = pool_lines(lines)
    assert len(line.inside) == MAX_INSIDE + 1
    assert sum(part.host_ns for part in line.inside) == sum(at.line for at in places)
    assert Inside(199, places[-1]) in line.inside


def test_a_call_site_names_the_function_of_pyopencl(context):
    program = """
import pyopencl as cl, pyopencl.array, benchlib
benchlib.capture()
context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
cl.Program(context, "kernel void k() {}").build().k(queue, (1,), None).wait()
pyopencl.array.empty(queue, 4, "f").get()
launch, copy = benchlib.snapshot().timeline.commands
assert launch.within is None
assert (copy.within.library, copy.within.function.split(".")[-1]) == ("pyopencl", "get")
"""
    python("-c", program)
