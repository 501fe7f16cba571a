"""Without the sampler in C, host time is billed only where it surely was."""

import ctypes
import sys
import threading
import time
from types import SimpleNamespace

import pytest

from benchlib.model.calls import UNPLACED
from benchlib.recording.coarse_sampler import CoarseSampler, calls_of, held_throughout
from benchlib.runtime import cpu_times, usage
from tests.recording.test_sampler import sampled
from tests.support import MS, attempts, python


def look():
    return calls_of(sys._getframe(1))


def held(before, now, has_run=True):
    """The innermost function, and whether its line is known."""
    last = held_throughout(before, now, has_run)[-1]
    return last.function.rpartition(".")[2], bool(last.line)


def test_two_calls_of_one_function_are_not_one():
    def short():
        return look()

    def caller():
        return [short(), short()]

    assert held(*caller()) == ("caller", False)


def test_two_traced_calls_of_one_function_are_not_one():
    def short():
        sys._getframe().f_trace = lambda *_: None  # As under coverage.
        return look()

    def caller():
        return [short(), short()]

    before, now = caller()
    now[-1] = now[-1]._replace(address=before[-1].address)
    assert held(before, now) == ("caller", False)


def test_a_line_in_a_loop_is_known_only_of_a_thread_that_has_not_run():
    def loop():
        looks = []
        for _ in range(2):
            looks.append(look())
        return looks

    assert held(*loop()) == ("loop", False)
    assert held(*loop(), has_run=False) == ("loop", True)


def test_a_line_that_is_in_no_loop_is_known():
    def straight():
        return list(map(calls_of, [sys._getframe()] * 2))

    assert held(*straight()) == ("straight", True)


def test_a_loop_on_one_line_is_known():
    names = {"look": look, "looks": []}
    exec("while len(looks) < 2: looks.append(look())", names)
    assert held(*names["looks"]) == ("<module>", True)


def test_a_generator_may_have_been_suspended():
    def generator():
        while True:
            yield look()

    def consumer():
        looks = generator()
        return next(looks), next(looks)

    assert held(*consumer()) == ("consumer", False)


def test_a_marked_frame_can_still_be_traced():
    program = """
import bdb, sys
from benchlib.recording.coarse_sampler import calls_of
class Debugger(bdb.Bdb):
    def user_line(self, frame): print(frame.f_lineno); self.set_continue()
calls_of(sys._getframe())
sys.settrace(lambda *_: None)
sys.settrace(None)
Debugger().set_trace()
pass
"""
    assert python("-c", program).stdout in ("9\n", "10\n")


@pytest.fixture
def run(tmp_path, monkeypatch):
    def run(source):
        (tmp_path / "app.py").write_text(source)
        return sampled(tmp_path, "--width", "200", "-o", "run.html", "app.py")

    monkeypatch.setenv("BENCHLIB_CORE", "python")
    return run


def test_time_never_goes_to_the_next_call(run):
    source = """
import time
seen = [0] * 100_000
def has(): return -1 in seen
def lets_go_of_the_gil(): time.sleep(0)
def search():
    end = time.monotonic() + 1
    while time.monotonic() < end:
        has()
        lets_go_of_the_gil()
search()
"""
    for attempt in attempts():
        snap, report = run(source)
        assert "Host times are coarse" in report
        assert "BENCHLIB_CORE=python is set" in report
        whole_ns = sum(line.host_ns for line in snap.lines)
        assert whole_ns == pytest.approx(snap[""].host_ns, abs=len(snap.lines))
        with attempt:
            costliest = max(snap.lines, key=lambda line: line.host_ns)
            assert (costliest.function, costliest.line) == ("search", 0)
            assert costliest.host_ns > 700 * MS
            assert "\napp.py search " in report
            assert "look at the function search" in report or "Bound by" not in report


def test_sleep_is_no_work(run):
    source = """
import threading, time
def heartbeat():
    while True: time.sleep(0.2)
def spin():
    end = time.thread_time() + 0.5
    while time.thread_time() < end: pass
threading.Thread(target=heartbeat, daemon=True).start()
spin()
time.sleep(0.5)
"""
    for attempt in attempts():
        snap, _ = run(source)
        calls = {call.path[-1:]: call for call in snap.calls}
        with attempt:
            assert calls["heartbeat",].idle_ns > 10 * calls["heartbeat",].host_ns
            assert calls["spin",].work_ns > 300 * MS
            (nap,) = (line for line in snap.lines if line.line == 10)
            assert nap.asleep_ns > max(300 * MS, 5 * nap.work_ns)


def test_a_thread_without_a_clock_gets_no_figure():
    program = """
import time, benchlib
from benchlib.runtime import cpu_times
cpu_times.of_thread = lambda *_: None
benchlib.reset(sample=True)
time.sleep(0.1)
print(*(line.function for line in benchlib.snapshot().lines))
"""
    assert python("-c", program, env={"BENCHLIB_CORE": "python"}).stdout == f"{UNPLACED}\n"


@pytest.mark.parametrize(
    ("step_ns", "cpu_ms", "queued_ms", "runnable", "work_ms"),
    [
        (0, 19, 0, False, 20),
        (0, 8, 0, False, 8),
        (0, 2, 17, False, 20),
        (0, 0, 0, True, 20),
        (0, 0, 0, False, 0),
        (15 * MS, 15, 0, False, 20),
        (15 * MS, 0, 0, False, 0),
    ],
)
def test_the_work_in_20_ms(monkeypatch, step_ns, cpu_ms, queued_ms, runnable, work_ms):
    sampler, queued = CoarseSampler(), iter([0, queued_ms * MS])
    monkeypatch.setattr(cpu_times, "STEP_NS", step_ns)
    monkeypatch.setattr(usage, "queued_ns", lambda _: next(queued))
    monkeypatch.setattr(usage, "is_runnable", lambda _: runnable)
    sampler._work_ns(1, 1, 20 * MS, MS)
    assert sampler._work_ns(1, 1, 20 * MS, cpu_ms * MS) == work_ms * MS


def test_this_system_tells_a_threads_cpu_time():
    end = time.thread_time_ns() + 50 * MS
    while (before := time.thread_time_ns()) < end:
        pass
    told = cpu_times.of_thread(threading.get_ident(), threading.get_native_id())
    assert before - cpu_times.STEP_NS <= told <= time.thread_time_ns() + cpu_times.STEP_NS


@pytest.mark.parametrize(
    ("port", "status", "ns"), [(7, 0, 4_000_006_000), (0, 0, None), (7, 4, None)]
)
def test_the_cpu_time_on_a_simulated_macos(monkeypatch, port, status, ns):
    def thread_info(port, flavour, fields, count):
        fields[:4] = 1, 2, 3, 4
        return status

    system = SimpleNamespace(pthread_mach_thread_np=lambda _: port, thread_info=thread_info)
    monkeypatch.setattr(cpu_times, "ctypes", ctypes, raising=False)
    monkeypatch.setattr(cpu_times, "_system", lambda: system)
    assert cpu_times._on_macos(1) == ns
