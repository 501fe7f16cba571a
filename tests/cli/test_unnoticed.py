"""What a program can see of its own process is the same under `benchlib run`."""

import gc
import shutil
import signal
import sys
import venv
from pathlib import Path

import attrs
import pytest

from benchlib.runtime.background import no_collection
from tests.support import HAS_LAYER, IS_WINDOWS, REPOSITORY, attempts, cli, needs_fork, python

LOOKS_AROUND = """
import os, pickle, signal, subprocess, sys, tempfile, threading, warnings
print(os.open(os.devnull, os.O_RDONLY), os.execve in os.supports_fd)
print([pickle.loads(pickle.dumps(f)) is f for f in (os._exit, os.execv, os.execve)])
print(os._exit is sys.modules["posix"]._exit, os.execv is sys.modules["posix"].execv)
class Child:
    leave = os._exit
print(os.waitpid(os.fork() or Child().leave(3), 0)[1])
os.environ["TMPDIR"] = os.getcwd()
print(tempfile.gettempdir())
with warnings.catch_warnings(record=True) as caught:
    subprocess.run([next(e for e in os.scandir(b"/bin") if e.name == b"true")])
    subprocess.run(["true"], stdin=subprocess.PIPE, bufsize=1)
    os.waitpid(os.fork() or os._exit(0), 0)
print([(each.category, each.filename) for each in caught])

# Both threads are inside `fork` at once, and the first to enter is the first to leave.
entered, second_entered, left = (threading.Event() for _ in range(3))
def fork(blocked):
    signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
    os.waitpid(os.fork() or os._exit(0), 0)
    print(signal.pthread_sigmask(signal.SIG_BLOCK, []))
    left.set()
threads = [threading.Thread(target=fork, args=[mask]) for mask in ([signal.SIGUSR1], [])]
def first_waits():
    if threading.current_thread() is threads[0]:
        entered.set(), second_entered.wait()
    else:
        second_entered.set(), left.wait()
import meet; meet.before = first_waits
threads[0].start(), entered.wait(), threads[1].start()
"""


@needs_fork
def test_descriptors_masks_warnings_and_the_functions_of_os_are_as_under_python(tmp_path):
    # A hook that is registered before benchlib's runs after it.
    hook = "import os\nbefore = int\nos.register_at_fork(before=lambda: before())"
    (tmp_path / "meet.py").write_text(hook)
    (tmp_path / "sitecustomize.py").write_text("import meet")
    options = {"cwd": tmp_path, "env": {"PYTHONPATH": tmp_path}}
    plain = python("-c", LOOKS_AROUND, **options).stdout
    assert plain.endswith("SIGUSR1: 10>}\nset()\n")
    assert cli("run", "-c", LOOKS_AROUND, **options).stdout == plain


def test_our_threads_have_no_frames_while_they_wait():
    program = """
import sys, time
counts = [(time.sleep(0.05), len(sys._current_frames()))[1] for _ in range(20)]
print(min(counts[5:]))
"""
    sampling = [] if HAS_LAYER else ["--no-sample"]
    for attempt in attempts():
        fewest = cli("run", *sampling, "-c", program).stdout
        with attempt:
            assert fewest == "1\n"


@needs_fork
def test_files_that_take_the_numbers_of_closed_descriptors_are_left_alone(tmp_path):
    program = """
import os, signal, time
os.closerange(1, 1024)
files = [open(f"{number}.txt", "w", buffering=1) for number in range(8)]
if os.fork() == 0:
    [print("child", file=file) for file in files]
    os._exit(0)
os.wait()
os.kill(os.getpid(), signal.SIGTERM)
time.sleep(60)
"""
    outputs = "-o", "/dev/stdout", "-o", "run.json"
    cli("run", *outputs, "-c", program, cwd=tmp_path, status=-signal.SIGTERM)
    assert [file.read_text() for file in tmp_path.glob("*.txt")] == ["child\n"] * 8
    assert (tmp_path / "run.json").exists() or not HAS_LAYER


def test_the_report_goes_to_the_stderr_that_the_program_started_with():
    program = "import os, sys; sys.stderr = sys.stdout; os.dup2(1, 2); print('result')"
    result = cli("run", "--bill", "no.such", "-c", program)
    assert result.stdout == "result\n"
    assert "elapsed" in result.stderr
    assert "no.such" in result.stderr


def test_collection_is_postponed_without_its_switch():
    finalized = []

    class Garbage:
        def __init__(self):
            self.cycle = self

        def __del__(self):
            finalized.append(1)

    def litter():
        for _ in range(10_000):
            Garbage()

    before = gc.get_threshold(), gc.callbacks[:]
    try:
        with no_collection():
            litter()
            assert (gc.isenabled(), finalized) == (True, [])
            gc.collect()
            litter()
            assert len(finalized) == 10_000
            gc.disable()
        assert not gc.isenabled()
    finally:
        gc.enable()
    litter()
    assert len(finalized) > 10_000
    assert (gc.get_threshold(), gc.callbacks) == before


def test_a_collection_that_the_program_asks_for_sees_the_true_count():
    counts = []
    gc.callbacks.append(lambda phase, _: phase == "start" and counts.append(gc.get_count()[0]))
    try:
        with no_collection():
            gc.collect(1)
    finally:
        gc.callbacks.pop()
    assert min(counts) >= 0


@needs_fork
def test_a_child_that_is_forked_while_collection_is_postponed_collects():
    program = """
import gc, os, threading
from benchlib.runtime.background import no_collection
inside, forked = threading.Event(), threading.Event()
def fold():
    with no_collection():
        inside.set(), forked.wait()
threading.Thread(target=fold).start(), inside.wait()
if os.fork() == 0:
    gc.callbacks.append(lambda *_: os._exit(0))
    lists = [[] for _ in range(10_000)]
    os._exit(1)
forked.set()
print(os.wait()[1])
"""
    assert python("-W", "ignore", "-c", program).stdout == "0\n"


def test_a_child_in_another_environment_takes_nothing_from_the_parents(tmp_path):
    site = tmp_path / "site-packages"
    site.mkdir()
    installed = Path(attrs.__file__).parents[1]
    for package in (REPOSITORY / "benchlib", installed / "attrs", installed / "attr"):
        shutil.copytree(package, site / package.name)
    venv.create(tmp_path / "bare", symlinks=not IS_WINDOWS)
    bare = tmp_path / "bare" / ("Scripts/python.exe" if IS_WINDOWS else "bin/python")
    child = [str(bare), "-c", "import sys; print('attrs' in sys.modules)"]
    launcher = f"import sys; sys.path.insert(1, {str(site)!r}); import benchlib.cli as c; c.main()"
    program = f"import subprocess; subprocess.run({child!r})"
    result = python("-c", launcher, "run", "-c", program, cwd=tmp_path, env={"PYTHONPATH": ""})
    assert result.stdout == "False\n"
    assert "No figures from 1 child process" in result.stderr


def test_a_subinterpreter_is_no_child():
    pytest.importorskip("_testcapi")
    inside = "import sys; print('benchlib' in sys.modules, flush=True)"
    child = [sys.executable, "-c", f"import _testcapi; _testcapi.run_in_subinterp({inside!r})"]
    assert cli("run", "-c", f"import subprocess; subprocess.run({child!r})").stdout == "False\n"


def test_a_child_with_another_release_of_benchlib_says_nothing(tmp_path):
    (tmp_path / "benchlib" / "cli").mkdir(parents=True)
    (tmp_path / "benchlib" / "__init__.py").touch()
    (tmp_path / "benchlib" / "cli" / "member.py").write_text("def join(): raise TypeError")
    options = f"env={{'PYTHONPATH': {str(tmp_path)!r}}}, cwd='/', stderr=1"
    program = f"import subprocess, sys; subprocess.run([sys.executable, '-c', ''], {options})"
    result = cli("run", "-c", program)
    assert (result.stdout, "No figures from 1 child" in result.stderr) == ("", True)
