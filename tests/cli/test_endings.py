"""However a long job ends, its figures are kept, and it ends as it would under `python`."""

import os
import re
import select
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

import benchlib
from benchlib.runtime import scratch
from tests.support import (
    CRASH,
    CRASH_NAME,
    CRASH_STATUS,
    HAS_LAYER,
    HUNG_S,
    IS_WINDOWS,
    KILLED,
    NO_PYTHON,
    REPORT,
    attempts,
    cli,
    need,
    needs_fork,
    needs_full_device,
    needs_signals,
    needs_unix,
    python,
    until,
)

LOOP = """
import os, signal, sys, time, benchlib
{setup}
for number in range(10**9):
    with benchlib.bill_to("step"):
        time.sleep(0.001)
    if number == 3:
        print("ready", flush=True)
"""
RUN = ("-m", "benchlib", "run", "-o", "run.json")
PATIENT_RUN = (
    "-c",
    "import sys, benchlib.cli.supervisor as s, benchlib.cli as c; s.ECHO_S = 2; sys.exit(c.main())",
    "run",
)
"""A busy machine can hold up the witness for longer than usual."""
WAYS = {"run": (RUN, {}), "variable": ((), {"BENCHLIB_OUTPUT": "run.json"})}
DEFAULT_SIGNALS = {
    "start_new_session": True,
    "preexec_fn": lambda: [
        signal.signal(n, signal.SIG_DFL) for n in (signal.SIGHUP, signal.SIGINT)
    ],
}
if IS_WINDOWS:
    DEFAULT_SIGNALS.clear()


def with_a_fault(statement, *words, **options):
    """`benchlib run`, after this statement has broken it."""
    launcher = f"import os, sys, benchlib.cli\n{statement}\nsys.exit(benchlib.cli.main())"
    return python("-c", launcher, "run", *words, **options)


@pytest.fixture
def start(tmp_path):
    processes = []

    def start(program, words=RUN, env=()):
        (tmp_path / "job.py").write_text(program)
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
        command, env = [sys.executable, *words, "job.py"], os.environ | dict(env)
        processes.append(
            subprocess.Popen(command, cwd=tmp_path, env=env, **pipes, **DEFAULT_SIGNALS)
        )
        assert processes[-1].stdout.readline() == "ready\n", processes[-1].stderr.read()
        if words == PATIENT_RUN:  # Until its thread starts, it passes every signal on.
            until(lambda: len(os.listdir(f"/proc/{processes[-1].pid}/task")) > 1)
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.communicate()


def state_and_parent(pid):
    state, parent, *_ = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return state, int(parent)


def children_of(pid):
    for entry in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError):
            if state_and_parent(entry)[1] == pid:
                yield int(entry)


def saved(folder):
    return benchlib.load(folder / "run.json")


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
@needs_signals
def test_a_signal_saves_the_run_and_still_kills(start, tmp_path, way, name):
    job, number = start(LOOP.format(setup=""), *WAYS[way]), signal.Signals[name]
    job.send_signal(number)
    assert job.wait(HUNG_S) == -number
    snap = saved(tmp_path)
    assert (snap["step"].calls > 3, snap.processes[0].ended) == (True, number.name)
    assert f"The program was stopped by {number.name}." in str(snap)


HANDLERS = {
    "if there is none": ("lambda *_: sys.exit(3)", 3, "exit status 3"),
    "that kills again": (
        "lambda n, _: (signal.signal(n, signal.SIG_DFL), os.kill(os.getpid(), n))",
        -signal.SIGTERM,
        "SIGTERM",
    ),
}


@pytest.mark.parametrize("case", HANDLERS)
@needs_signals
def test_the_programs_own_handler_decides(start, tmp_path, case):
    if not HAS_LAYER:
        pytest.skip("without the compiled parts, the program sees a handler of ours")
    handler, status, ended = HANDLERS[case]
    setup = f"assert signal.signal(signal.SIGTERM, {handler}) == signal.SIG_DFL"
    job = start(LOOP.format(setup=setup))
    job.terminate()
    assert (job.wait(HUNG_S), saved(tmp_path).processes[0].ended) == (status, ended)


@needs_signals
def test_an_ignored_signal_stays_ignored(tmp_path):
    program = "import os, signal; os.kill(os.getpid(), signal.SIGHUP); print('alive')"
    nohup = {"preexec_fn": lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN)}
    assert cli("run", "-c", program, **nohup).stdout == "alive\n"


@needs_signals
def test_a_handler_that_was_set_from_c_stays():
    program = """
import faulthandler, os, signal
faulthandler.register(signal.SIGTERM)
import benchlib
os.kill(os.getpid(), signal.SIGTERM)
print("alive")
"""
    assert python("-c", program, env={"BENCHLIB": "print"}).stdout == "alive\n"


@pytest.mark.parametrize("to", ["us", "the group", "all that name the script"])
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGXCPU"])
@needs_signals
def test_the_program_gets_each_signal_once(start, monkeypatch, to, name):
    number = signal.Signals[name]
    program = f"""
import signal, time
got = []
signal.signal({number:d}, lambda number, _: got.append(number))
signal.signal(signal.SIGUSR2, lambda *_: exit(len(got)))
print("ready", flush=True)
while not got:
    time.sleep(0.01)
print("got", flush=True)
time.sleep(60)
"""
    job = start(program, PATIENT_RUN)
    if to == "all that name the script":  # As by `pkill -f`.
        for pid in [job.pid, *children_of(job.pid)]:
            if b"job.py" in Path(f"/proc/{pid}/cmdline").read_bytes():
                os.kill(pid, number)
    else:
        (os.kill if to == "us" else os.killpg)(job.pid, number)
    assert job.stdout.readline() == "got\n"
    job.send_signal(signal.SIGUSR2)
    assert job.wait(HUNG_S) == 1


@needs_signals
def test_signals_that_come_together_are_each_passed_on_once(start):
    program = """
import signal, time
got = []
for number in signal.SIGUSR1, signal.SIGUSR2, signal.SIGTERM:
    signal.signal(number, lambda number, _: got.append(signal.Signals(number).name))
signal.signal(signal.SIGINT, lambda *_: exit(" ".join(sorted(got))))
print("ready", flush=True)
while True:
    time.sleep(0.01)
"""
    job = start(program, PATIENT_RUN)
    job.send_signal(signal.SIGSTOP)
    until(lambda: is_stopped(job.pid))
    os.killpg(job.pid, signal.SIGTERM)
    job.send_signal(signal.SIGUSR1)
    job.send_signal(signal.SIGUSR2)
    job.send_signal(signal.SIGCONT)
    time.sleep(2.5)
    job.send_signal(signal.SIGINT)
    assert job.stderr.readline() == "SIGTERM SIGUSR1 SIGUSR2\n"


@needs_signals
def test_a_signal_that_does_not_interrupt_our_wait_is_passed_on(tmp_path):
    """Such is one that comes just before the wait. Here another thread takes it."""
    fault = """
import signal, threading, time
def take():
    while not os.path.exists("ready"):
        time.sleep(0.01)
    signal.pthread_kill(threading.get_ident(), signal.SIGTERM)
threading.Thread(target=take).start()
"""
    program = f"import time; open('ready', 'w'); time.sleep({HUNG_S})"
    with_a_fault(fault, "-c", program, cwd=tmp_path, status=-signal.SIGTERM)


@pytest.fixture
def stoppable(start, monkeypatch):
    """The pids of `benchlib run` and of its program."""
    monkeypatch.setitem(DEFAULT_SIGNALS, "start_new_session", False)  # Or Linux would ignore it.
    monkeypatch.setitem(DEFAULT_SIGNALS, "preexec_fn", os.setpgrp)
    job = start(LOOP.format(setup="open('pid', 'w').write(str(os.getpid()))"), PATIENT_RUN)
    return job.pid, int(Path(f"/proc/{job.pid}/cwd/pid").read_text())


def is_stopped(pid):
    return state_and_parent(pid)[0] == "T"


@pytest.mark.parametrize("to", ["us", "the group"])
@needs_signals
def test_a_request_to_stop_stops_the_program_too(stoppable, to):
    send = os.kill if to == "us" else os.killpg
    for _ in range(2):
        send(stoppable[0], signal.SIGTSTP)
        until(lambda: all(map(is_stopped, stoppable)))
        send(stoppable[0], signal.SIGCONT)
        until(lambda: not any(map(is_stopped, stoppable)))


@needs_signals
def test_a_request_to_go_on_does_not_undo_a_later_one_to_stop(stoppable):
    """The witness can miss even the group's SIGCONT, since Linux discards it as SIGTSTP comes."""
    ours, programs = stoppable
    os.kill(ours, signal.SIGCONT)
    time.sleep(0.2)  # The fault shows only once the relay is waiting for the witness.
    os.killpg(ours, signal.SIGTSTP)
    until(lambda: is_stopped(ours))
    until(lambda: is_stopped(programs))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=str)
@needs_signals
def test_a_signal_during_the_report_waits_for_it(tmp_path, number):
    statement = f"os.fsync = lambda _: os.kill(os.getpid(), {number:d})"
    words = "-o", "run.json", "-c", "pass"
    result = with_a_fault(statement, *words, cwd=tmp_path, status=-number, **DEFAULT_SIGNALS)
    assert (saved(tmp_path).processes[0].ended, "elapsed" in result.stderr) == ("exit", True)


def test_ctrl_c_during_the_programs_last_save_leaves_the_totals(tmp_path):
    program = """
import benchlib, benchlib.integrations.ending as ending
def interrupted(*_, **__): raise KeyboardInterrupt
with benchlib.bill_to("work"):
    ending.freeze = interrupted
"""
    assert "no timeline" in python(*RUN, "-c", program, cwd=tmp_path, status=120).stderr
    assert saved(tmp_path)["work"].calls == 1


@needs_unix("limits on resources")
def test_a_temporary_folder_without_room_for_the_timeline_is_said(tmp_path):
    program = """
import benchlib, resource
for _ in range(20_000):
    with benchlib.bill_to("work"):
        pass
resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))
"""
    assert "is full" in python(*RUN, "-c", program, cwd=tmp_path, status=120).stderr
    assert saved(tmp_path)["work"].calls == 20_000


LATE_CHECKPOINT = """
import contextlib
def rmdir(path, remove=os.rmdir, **options):
    with contextlib.suppress(OSError):
        open(open("family").read() + "/late.tmp", "w").close()
    remove(path, **options)
os.rmdir = rmdir
"""
"""One that comes just as the family's folder has been emptied."""


@needs_fork
def test_a_child_that_outlives_us_saves_its_own_file(tmp_path):
    program = """
import os, pathlib, time, benchlib
pathlib.Path("family").write_text(os.environ["BENCHLIB_FAMILY"])
if os.fork() == 0:
    os.chdir("/")
    while os.path.exists(os.environ["BENCHLIB_FAMILY"]):
        time.sleep(0.01)
    with benchlib.bill_to("late"):
        pass
"""
    # The child holds the pipes until it ends.
    with_a_fault(LATE_CHECKPOINT, "-o", "run.json", "-c", program, cwd=tmp_path)
    (child,) = map(benchlib.load, tmp_path.glob("run-pid*.json"))
    assert child["late"].calls == 1
    assert child.processes[0].run == saved(tmp_path).processes[0].run


@needs_unix("inherited descriptors beyond the first three")
def test_a_descriptor_that_the_program_closes_is_closed(tmp_path):
    reader, writer = os.pipe()
    command = [sys.executable, *RUN, "-c", f"import os; os.close({writer}); input()"]
    with subprocess.Popen(command, cwd=tmp_path, stdin=subprocess.PIPE, pass_fds=[writer]) as job:
        os.close(writer)
        has_ended = select.select([reader], [], [], 60)[0]
        job.communicate(b"\n")
    os.close(reader)
    assert has_ended


@needs_signals
def test_a_program_that_makes_a_group_of_its_own_keeps_the_terminal(tmp_path):
    import fcntl
    import termios

    ours, theirs = os.openpty()
    # Python can sleep through a signal that comes just as it begins one long wait.
    program = "import os, time; os.setpgrp(); print(input(), flush=True)\nwhile 1: time.sleep(0.01)"
    job = subprocess.Popen(
        [sys.executable, *RUN, "-c", program],
        cwd=tmp_path,
        stdin=theirs,
        stdout=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: (
            signal.signal(signal.SIGINT, signal.SIG_DFL),
            fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        ),
    )
    with job, open(ours, "wb", buffering=0) as keyboard, open(theirs):
        keyboard.write(b"typed\n")
        assert job.stdout.readline() == b"typed\n"
        keyboard.write(b"\x03")
        assert job.wait(HUNG_S) == -signal.SIGINT


@needs_signals
def test_a_program_that_has_left_our_group_still_gets_its_signals(start):
    job = start(LOOP.format(setup="os.setpgrp()"))
    os.killpg(job.pid, signal.SIGTERM)
    assert job.wait(HUNG_S) == -signal.SIGTERM


UNTIL_A_CHECKPOINT = """
import ctypes, os, pathlib, sys, time, benchlib
from benchlib.runtime.portable import when_not_in_use
with benchlib.bill_to("work"):
    runs = lambda: pathlib.Path(os.environ["BENCHLIB_FAMILY"]).glob("*.run")
    while not any('"work"' in when_not_in_use(run.read_text) for run in runs()):
        time.sleep(0.02)
"""


@pytest.mark.parametrize(
    ("ending", "status", "ended"),
    [
        (CRASH, CRASH_STATUS, CRASH_NAME),
        ("os.kill(os.getpid(), 9)", KILLED, "exit status 9" if IS_WINDOWS else "SIGKILL"),
        ("os._exit(4)", 4, "exit status 4"),
        (f"ctypes.CDLL({'ucrtbase' if IS_WINDOWS else None!r}).exit(0)", 0, "exit"),
        (f"os.execvp({NO_PYTHON[0]!r}, {NO_PYTHON})", 0, "exit"),
    ],
)
def test_a_program_that_cannot_save_is_reported_from_a_checkpoint(tmp_path, ending, status, ended):
    words = *RUN, "--no-advice", "--every", "600", "-c", UNTIL_A_CHECKPOINT + ending
    result = python(*words, cwd=tmp_path, status=status)
    assert "the figures end at the last checkpoint" in " ".join(result.stderr.split())
    assert (saved(tmp_path)["work"].calls, saved(tmp_path).processes[0].ended) == (1, ended)


@pytest.mark.parametrize("kill", ["kill", "killpg"])
@needs_fork
def test_if_we_are_killed_the_program_is_too_and_still_has_its_report(start, tmp_path, kill):
    program = UNTIL_A_CHECKPOINT + "print('ready', flush=True), time.sleep(600)"
    job = start(program, env={"TMPDIR": str(tmp_path)})
    getattr(os, kill)(job.pid, signal.SIGKILL)
    assert "stopped by SIGKILL" in job.communicate(timeout=HUNG_S)[1]  # No process holds the pipes.
    assert saved(tmp_path)["work"].calls == 1
    assert not list(tmp_path.glob("benchlib-*"))


LEAKS = {
    "OSError": (
        "resource.setrlimit(resource.RLIMIT_NOFILE, (99, 99)); leak = lambda: open(os.devnull)"
    ),
    "MemoryError": (
        "most = int(open('/proc/self/statm').read().split()[0]) * 4096 + (100 << 20)\n"
        "resource.setrlimit(resource.RLIMIT_AS, (most, most)); leak = lambda: bytearray(1 << 16)"
    ),
}


@pytest.mark.parametrize("error", LEAKS)
@pytest.mark.parametrize("way", WAYS)
@needs_unix("limits on resources")
def test_a_program_that_has_used_everything_up_still_saves(tmp_path, way, error):
    if "asan" in os.environ.get("LD_PRELOAD", ""):
        pytest.skip("the sanitizer needs room of its own")
    words, env = WAYS[way]
    program = f"import os, resource, benchlib\nbenchlib.reset(); kept = []\n{LEAKS[error]}\n"
    python(
        *words, "-c", program + "while True: kept.append(leak())", cwd=tmp_path, env=env, status=1
    )
    assert saved(tmp_path).processes[0].ended == error


@pytest.mark.parametrize(
    ("ending", "status", "ended"),
    [("1 / 0", 1, "ZeroDivisionError"), ("", 0, "exit")],
)
@pytest.mark.parametrize("way", WAYS)
def test_a_run_records_how_it_ended(tmp_path, way, ending, status, ended):
    words, env = WAYS[way]
    program = f"import os, benchlib; benchlib.reset(); {ending}"
    python(*words, "-c", program, cwd=tmp_path, env=env, status=status)
    assert saved(tmp_path).processes[0].ended == ended
    crash = "ended with ZeroDivisionError at <string>:1."
    assert (crash in str(saved(tmp_path))) == (status == 1)


@needs_full_device
def test_when_the_last_save_fails_the_figures_still_come_and_no_file_is_cut_short(tmp_path):
    program = """
import benchlib
log = open("log", "w")
with benchlib.bill_to("work"):
    log.write("whole")
"""
    full = {"cwd": tmp_path, "env": {"BENCHLIB_OUTPUT": "/dev/full"}}
    assert "work" in python("-c", program, **full).stderr
    assert "work" in cli("run", "-o", "/dev/full", "-c", program, cwd=tmp_path, status=120).stderr
    assert (tmp_path / "log").read_text() == "whole"
    cli("run", "-o", "/dev/full", "-c", "raise SystemExit(5)", status=5)


def test_a_fault_in_one_format_costs_neither_the_other_files_nor_the_table(tmp_path):
    fault = "import benchlib.render.html as html; html.page = lambda *_, **__: 1 / 0"
    done = with_a_fault(
        fault, "-o", "run.html", "-o", "run.json", "-c", "", cwd=tmp_path, status=120
    )
    assert "run.html: division by zero" in done.stderr
    assert "elapsed" in done.stderr
    assert saved(tmp_path).processes[0].ended == "exit"


def test_loading_the_report_is_not_billed_to_the_program():
    program = """
import sys, time
class Witness:
    def find_spec(self, name, *_):
        global loading
        loading = time.time() if name == "benchlib.render.table" else loading
loading = None
sys.meta_path.insert(0, Witness())
import benchlib, datetime
began = datetime.datetime.fromisoformat(benchlib.snapshot().processes[0].started)
print(began.timestamp() > loading)
"""
    assert python("-c", program, env={"BENCHLIB": "print"}).stdout == "True\n"


@pytest.mark.parametrize(
    ("words", "env"),
    [
        ((*RUN, "--every", "0.05"), {}),
        ((), {"BENCHLIB_OUTPUT": "run.json", "BENCHLIB_EVERY": "0.05"}),
    ],
)
def test_a_running_or_killed_job_has_its_last_checkpoint(start, tmp_path, words, env):
    job = start(LOOP.format(setup=""), words, env)
    until((tmp_path / "run.json").exists)
    until(lambda: "step" in (snap := saved(tmp_path)) and snap["step"].calls > 100)
    assert "Partial: the program had not ended" in cli("show", tmp_path / "run.json").stdout
    job.kill()
    job.communicate()
    assert saved(tmp_path)["step"].calls > 100


def test_checkpoints_go_on_while_the_program_hangs_in_the_driver(context, start, tmp_path):
    program = """
import pyopencl as cl
queue = cl.CommandQueue(context := cl.create_some_context(interactive=False))
gate = cl.UserEvent(context)
cl.enqueue_fill_buffer(queue, cl.Buffer(context, 1, 4), bytes(4), 0, 4, wait_for=[gate])
print("ready", flush=True)
queue.finish()
"""
    start(program, (*RUN, "--every", "0.05"))
    until((tmp_path / "run.json").exists)
    until(lambda: saved(tmp_path)[""].wait_ns > 200_000_000)
    snap = saved(tmp_path)
    assert (snap.coverage.pending, max(snap.lines, key=lambda line: line.wait_ns).line) == (1, 7)


def test_follow_redraws_with_recent_rates_until_the_job_ends(start, tmp_path):
    stop = "    if os.path.exists('stop'): sys.exit(3)"
    start(LOOP.format(setup="") + stop, (*RUN, "--every", "0.1"))
    command = [sys.executable, "-m", "benchlib", "show", "--follow", "run*.json"]
    with subprocess.Popen(
        command, cwd=tmp_path, stdout=subprocess.PIPE, encoding="utf-8"
    ) as viewer:
        headings = (line for line in viewer.stdout if line.startswith("in the last"))
        assert "calls a second" in next(headings)
        next(headings)
        (tmp_path / "stop").touch()
        assert "ended with exit status 3" in viewer.stdout.read()
    assert viewer.returncode == 0


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["--every", "5"], "checkpoints need an output"),
        (["--every", "5", "-o", "run.svg"], "checkpoints need an output"),
        (["--every", "soon", "-o", "run.json"], "not 'soon'"),
    ],
)
def test_checkpoints_that_cannot_be_are_refused(tmp_path, words, complaint):
    assert complaint in cli("run", *words, "-c", "pass", cwd=tmp_path, status=2).stderr


QUIET = {
    "gevent": "from gevent import monkey; monkey.patch_all(); import time; time.sleep(0.01)",
    "trio": "import trio; trio.run(trio.sleep, 0.01)",
    "os": "import os; os.waitpid(os.fork() or os._exit(0), 0)",
}


@pytest.mark.parametrize("module", ["gevent", "trio", pytest.param("os", marks=needs_fork)])
@pytest.mark.peer
def test_the_watching_is_out_of_the_programs_sight(tmp_path, module):
    need(module)
    words = "-W", "always", *RUN, "--every", "5", "-c", QUIET[module]
    assert re.match(REPORT, python(*words, cwd=tmp_path).stderr)


@pytest.mark.skipif(not HAS_LAYER, reason="needs the compiled parts")
def test_a_program_that_signals_itself_does_no_more_work():
    program = "import os, signal; os.kill(os.getpid(), signal.SIGTERM); print('more', flush=True)"
    assert cli("run", "-c", program, status=-signal.SIGTERM).stdout == ""


GATED = """
import os, signal, pyopencl as cl
queue = cl.CommandQueue(context := cl.create_some_context(interactive=False))
gate = cl.UserEvent(context)
cl.enqueue_fill_buffer(queue, cl.Buffer(context, 1, 4), bytes(4), 0, 4, wait_for=[gate])
"""


@needs_signals
def test_a_stopped_job_saves_before_it_waits_for_the_device(context, tmp_path):
    kill_in_the_wait = """
import benchlib
benchlib.Benchmark.flush = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
os.kill(os.getpid(), signal.SIGTERM)
queue.finish()
"""
    python(*RUN, "-c", GATED + kill_in_the_wait, cwd=tmp_path, status=-signal.SIGKILL)
    snap = saved(tmp_path)
    assert (snap.processes[0].ended, snap.coverage.pending) == ("SIGTERM", 1)


def test_the_wait_at_exit_times_the_last_commands_and_is_not_the_programs(context, tmp_path):
    open_late = """
import benchlib, time
flush = benchlib.Benchmark.flush
def late(*arguments):
    time.sleep(0.5), gate.set_status(0), flush(*arguments)
print(time.perf_counter_ns(), benchlib.snapshot(0).elapsed_ns)
benchlib.Benchmark.flush = lambda *a: (print(time.perf_counter_ns()), late(*a))
"""
    for attempt in attempts():
        result = python(*RUN, "-c", GATED + open_late, cwd=tmp_path)
        then, so_far, wait_began = map(int, result.stdout.split())
        snap = saved(tmp_path)
        assert snap.coverage.timed == 1
        with attempt:
            assert max(snap.elapsed_ns, snap.billed_ns) < so_far + wait_began - then + 400_000_000


@needs_unix("exec that keeps the process")
def test_a_program_that_executes_itself_again_keeps_both_parts(tmp_path):
    again = (
        "os.execv(sys.executable, [sys.executable, '-c', 'import benchlib as b; b.billed(dir)()'])"
    )
    result = python(*RUN, "-c", UNTIL_A_CHECKPOINT + again, cwd=tmp_path)
    (first,) = map(benchlib.load, tmp_path.glob("run-exec*.json"))
    assert (list(first), list(saved(tmp_path))) == (["", "work"], ["", "dir"])
    assert "2 processes" in result.stderr


def test_after_a_crash_the_old_run_is_kept_and_marked_until_the_next_clears_up(tmp_path):
    options = {"cwd": tmp_path, "env": {"BENCHLIB_OUTPUT": "run.json"}}
    program = "import os, benchlib; benchlib.reset()\n"
    python("-c", program, **options)
    old = (tmp_path / "run.json").read_bytes()
    killed_while_saving = "os.fsync = lambda _: os.kill(os.getpid(), 9)"
    python("-c", program + killed_while_saving, **options, status=KILLED)
    assert (tmp_path / "run.json").read_bytes() == old
    with pytest.warns(benchlib.BenchlibWarning, match="run.json is from an earlier run"):
        saved(tmp_path)
    assert len(list(tmp_path.glob("*benchlib-*"))) == 1

    alive = tmp_path / f".{scratch.prefix()}1.tmp"
    alive.touch()
    python(*RUN, "-c", "pass", cwd=tmp_path)
    assert set(tmp_path.iterdir()) == {alive, tmp_path / "run.json"}


def test_a_users_file_with_the_name_of_the_mark_is_left_alone(tmp_path):
    (tmp_path / "run.json").touch()
    (tmp_path / "run.json.stale").write_text("mine")
    python(*RUN, "-c", "pass", cwd=tmp_path)
    assert (tmp_path / "run.json.stale").read_text() == "mine"


def test_the_old_run_stays_marked_after_a_save_that_failed(tmp_path):
    python(*RUN, "-c", "pass", cwd=tmp_path)
    fault = "import benchlib.formats.saved as saved; saved.dumps = lambda _: 1 / 0"
    with_a_fault(fault, "-o", "run.json", "-c", "", cwd=tmp_path, status=120)
    with pytest.warns(benchlib.BenchlibWarning, match="run.json is from an earlier run"):
        saved(tmp_path)


def test_a_live_run_that_proc_hides_keeps_its_scratch_file(tmp_path, monkeypatch):
    (alive := tmp_path / f".{scratch.prefix()}1.tmp").touch()
    monkeypatch.setattr(os.path, "exists", lambda path: path != f"/proc/{os.getpid()}")
    scratch.clear_abandoned(str(tmp_path))
    assert alive.is_file()


def test_a_fault_in_the_advice_does_not_cost_the_saved_run(tmp_path, context):
    program = """
import pyopencl as cl
context = cl.create_some_context(interactive=False)
cl.enqueue_copy(cl.CommandQueue(context), cl.Buffer(context, 1, 4), bytes(4))
"""
    fault = "import benchlib.analysis.family as f; f.bounds.by_bound = abs"
    result = with_a_fault(fault, "-o", "run.json", "-c", program, cwd=tmp_path)
    assert "its critical path" in result.stderr
    assert saved(tmp_path).coverage.total == 1


@pytest.mark.parametrize("name", ["a\0b", "\ud800"], ids=["null", "surrogate"])
def test_a_name_that_no_file_can_have_does_not_cost_the_run(tmp_path, name):
    program = f"""
import benchlib
def work():
    while all(line.file != {name!a} for line in benchlib.snapshot().lines):
        sum(range(1_000_000))
work.__code__ = work.__code__.replace(co_filename={name!a})
work()
"""
    cli("run", "-o", "run.json", "-c", program, cwd=tmp_path)
    assert {line.text for line in saved(tmp_path).lines if line.file == name} == {None}


def test_a_run_that_is_lost_shows_in_the_exit_status(tmp_path):
    program = "import os; os.rename(os.environ['BENCHLIB_FAMILY'], 'lost')"
    options = {"cwd": tmp_path, "env": {"TMPDIR": tmp_path}}
    ended = cli("run", "-o", "run.json", "-c", program, **options, status=120)
    assert "there are no figures" in ended.stderr
