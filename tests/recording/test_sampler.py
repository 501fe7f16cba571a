"""How accurate the samples are is measured in tests/benchmarks/sampling.py."""

import pytest

import benchlib
from tests.support import cli, need, python

PROGRAM = """
import threading, time
def spin():
    end = time.perf_counter() + 0.15
    while time.perf_counter() < end: pass
def nap():
    time.sleep(0.15)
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
    snap, text = sampled(program, "solver.py")
    seen = {call.path for call in snap.calls if call.host_ns + call.idle_ns > 30_000_000}
    assert seen >= {("<module>", "main", "spin"), ("<module>", "main", "nap"), ("worker", "nap")}
    on_main = sum(call.host_ns for call in snap.calls if call.path[:1] != ("worker",))
    assert on_main == pytest.approx(snap[""].host_ns, abs=len(snap.lines))
    assert "<module>" in text
    assert "solver.py:7" in text
    assert "    time.sleep(0.15)\n" in text


def test_without_sampling_host_time_is_unknown(program):
    snap, text = sampled(program, "--no-sample", "solver.py")
    assert (snap.calls, "function" in text) == ((), False)


def test_named_accounts_lead_and_a_large_rest_is_broken_down(program):
    _, text = sampled(program, "--bill", "solver.spin", "solver.py")
    assert text.index("spin") < text.index("(unbilled) by function") < text.index("nap")
    _, text = sampled(program, "--bill", "solver.main", "solver.py")
    assert "by function" not in text


def test_views_exports_and_merges(program):
    snap, _ = sampled(program, "-o", "run.folded", "solver.py")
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
    cli(*words, cwd=program, input="quit\n")
    functions = {call.path[-1:] for call in benchlib.load(program / "run.json").calls}
    assert {("spin",), ("nap",)} <= functions


def test_the_program_sees_nothing_of_it():
    program = """
import gc, signal, sys, threading, time, benchlib
def state():
    timers = [signal.getitimer(which) for which in range(3)]
    return sys.getswitchinterval(), sys.gettrace(), sys.getprofile(), threading.enumerate(), timers
before = state()
benchlib.reset(sample=True)
end = time.perf_counter() + 0.3
while time.perf_counter() < end:
    assert state() == before
assert any(call.host_ns for call in benchlib.snapshot().calls)
benchlib.reset(sample=False)
while len(sys._current_frames()) > 1:
    time.sleep(0.01)
assert gc.isenabled()
"""
    python("-c", program, timeout=60)


def test_waiting_for_a_device_is_not_host_time(context):
    program = """
import threading, pyopencl as cl, benchlib
gate = cl.UserEvent(cl.create_some_context(interactive=False))
benchlib.reset(sample=True)
threading.Timer(0.3, gate.set_status, [0]).start()
gate.wait()
(line,) = (line for line in benchlib.snapshot().lines if line.line == 6)
assert line.wait_ns > 5 * line.host_ns, line
"""
    python("-c", program)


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
assert reference() is None
"""
    python("-c", program)
