import multiprocessing
import os
import re
import signal
import subprocess
import sys
import zipfile

import pytest

import benchlib
from tests.cli.test_endings import with_a_fault
from tests.support import (
    HAS_LAYER,
    HUNG_S,
    IS_WINDOWS,
    NO_PYTHON,
    REPORT,
    attempts,
    cli,
    need,
    needs_signals,
    needs_unix,
    python,
)

SEES = """
import pickle, sys
class Mine: pass
print(sys.argv, sys.path[0], __name__, globals().get("__file__"), __package__, __doc__)
print(sys.executable, sys._base_executable, sys.prefix)
print(__spec__ and __spec__.name, sorted(globals()), sys.stdin.read(), "pyopencl" in sys.modules)
print(type(pickle.loads(pickle.dumps(Mine()))) is sys.modules["__main__"].Mine)
"""
ENDINGS = {
    "normal": "",
    "exit status": "raise SystemExit(7)",
    "exit message": "raise SystemExit('no good')",
    "exception": "def fail():\n    {}['key']\ntry:\n    fail()\nfinally:\n    open('/nowhere')",
    "Ctrl-C": "import signal; signal.raise_signal(signal.SIGINT)",
    "SIGTERM": "import signal; sys.stdout.flush(); signal.raise_signal(signal.SIGTERM)",
    "own hook": "sys.excepthook = lambda *error: print(error[2].tb_lineno)\n1 / 0",
    "syntax error": "def (",
}


def same_as_python(folder, *arguments):
    options = {"cwd": folder, "status": None, "input": "typed"}
    options["preexec_fn"] = None if IS_WINDOWS else default_ctrl_c
    plain, profiled = python(*arguments, **options), cli("run", *arguments, **options)
    assert (profiled.stdout, profiled.returncode) == (plain.stdout, plain.returncode)
    before, report = profiled.stderr[: len(plain.stderr)], profiled.stderr[len(plain.stderr) :]
    assert before == plain.stderr
    assert re.match(REPORT, report)
    assert "\nelapsed " in report


def default_ctrl_c():
    signal.signal(signal.SIGINT, signal.SIG_DFL)


@pytest.mark.parametrize(
    "ending", [pytest.param(e, marks=[needs_signals] * (e == "SIGTERM")) for e in ENDINGS]
)
def test_a_script_runs_and_ends_as_under_python(tmp_path, ending):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/program.py").write_text(SEES + ENDINGS[ending])
    same_as_python(tmp_path, "sub/program.py", "-o", "x", "--", "--help", "-m", "a b")


@pytest.mark.parametrize("target", [["-m", "pkg.mod"], ["-m", "pkg"], ["pkg"], ["app.zip"]])
def test_modules_packages_and_archives_run_as_under_python(tmp_path, target):
    (tmp_path / "pkg").mkdir()
    (tmp_path / "pkg/__init__.py").write_text("import sys; print(sys.argv)")
    for name in ("mod", "__main__"):
        (tmp_path / f"pkg/{name}.py").write_text(SEES + "1 / 0")
    with zipfile.ZipFile(tmp_path / "app.zip", "w") as archive:
        archive.writestr("__main__.py", SEES)
    same_as_python(tmp_path, *target, "--stats", "--", "x")


def test_an_error_of_pyopencl_shows_no_frame_of_ours(context, tmp_path):
    program = """
import pyopencl as cl
context = cl.create_some_context(interactive=False)
cl.enqueue_copy(cl.CommandQueue(context), cl.Buffer(context, 1, 4), bytes(100))
"""
    (tmp_path / "program.py").write_text(program)
    same_as_python(tmp_path, "program.py")


def test_the_table_comes_after_the_programs_threads_and_exit_handlers(tmp_path):
    program = """
import atexit, threading, time, benchlib
threading.Thread(target=benchlib.billed("thread")(time.sleep), args=[0.1]).start()
atexit.register(benchlib.billed("atexit")(time.time))
"""
    (tmp_path / "program.py").write_text(program)
    cli("run", "-o", "run.json.gz", "program.py", cwd=tmp_path)
    snap = benchlib.load(tmp_path / "run.json.gz")
    assert snap["thread"].spans.count == snap["atexit"].spans.count == 1


POOL = """
import multiprocessing, sys
from concurrent.futures import ProcessPoolExecutor

def total(count):
    import pyopencl as cl, pyopencl.array
    context = cl.create_some_context(interactive=False)
    queue = cl.CommandQueue(context)
    return int(cl.array.arange(queue, count, dtype="i4").get().sum())

if __name__ == "__main__":
    with ProcessPoolExecutor(1, multiprocessing.get_context(sys.argv[1])) as pool:
        print(*pool.map(total, [3, 5]))
"""


@pytest.mark.device
@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_children_are_profiled_however_they_start(tmp_path, method):
    (tmp_path / "program.py").write_text(POOL)
    flags = ("-o", "run.json", "--bill", "program.*", "--cpu")
    result = cli("run", *flags, "program.py", method, cwd=tmp_path)
    assert (result.stdout, result.stderr.count(" · elapsed ")) == ("3 10\n", 1)
    assert "2 processes" in result.stderr
    assert "No figures" not in result.stderr
    assert benchlib.load(tmp_path / "run.json").coverage.total == 0
    (child,) = map(benchlib.load, tmp_path.glob("run-pid*.json"))
    account = child["program/total"]
    assert (account.calls, account.commands, child.coverage.missing) == (2, 4, 0)
    assert account.cpu_ns > 0


def test_an_output_that_stays_as_it_was_while_off_is_pointed_out(tmp_path):
    (tmp_path / "program.py").write_text("print('ran')")
    result = cli("run", "-o", "run.json", "program.py", cwd=tmp_path, env={"BENCHLIB": "off"})
    assert (result.stdout, (tmp_path / "run.json").exists()) == ("ran\n", False)
    assert "nothing will be saved to run.json" in result.stderr


LIBRARY = """
import functools
from os.path import join
def solve(): return helper()
def helper(): return 1
@functools.lru_cache
def cached(): return 2
class Grid:
    def __hash__(self): return 0
    def step(self): return hash(self), join("a", "b")
    @staticmethod
    def make(): return Grid()
"""
MAIN = """
from pkg.library import Grid, cached, solve
def main():
    cached.cache_clear()
    return solve(), cached(), Grid.make().step()
def other(): pass
print(main(), other())
"""


@pytest.mark.parametrize("target", [["main.py"], ["-m", "main"]])
def test_bill_makes_accounts_of_unedited_functions(tmp_path, target):
    (tmp_path / "pkg").mkdir()
    (tmp_path / "pkg/library.py").write_text(LIBRARY)
    (tmp_path / "main.py").write_text(MAIN)
    globs = ["pkg.library.*", "pkg.library.solve", "__main__.main", "pkg.typo"]
    result = cli("run", *(f"--bill={g}" for g in globs), "-o", "r.json", *target, cwd=tmp_path)
    assert result.stdout == f"(1, 2, (0, {os.path.join('a', 'b')!r})) None\n"
    assert result.stderr.count("matched no function") == 1
    assert "--bill pkg.typo matched no function" in result.stderr
    snap = benchlib.load(tmp_path / "r.json")
    names = ["Grid/make", "Grid/step", "cached", "helper", "solve"]
    expected = {"main/main": 1} | {f"pkg.library/{name}": 1 for name in names}
    assert {account.path: account.calls for account in snap.accounts if account.calls} == expected
    assert snap["main/main"].source.line == 3


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["-o", "no/run.json", "program.py"], "no/run.json"),
        (["-o", ".", "program.py"], "directory"),
        (["-o", "{nope}.json", "program.py"], "{nope}"),
        (["-o", "program.py", "data.json"], "program.py: is source code"),
        (["-o", "./data.json", "program.py", "data.json"], "data.json: is also an input"),
        (["-o", "data.json", "program.py", "--config=data.json"], "data.json: is also an input"),
        (["-o", "data.json", "program.py", "-cdata.json"], "data.json: is also an input"),
        (["--depth", "0", "program.py"], "--depth"),
        (["--bill", "solve", "program.py"], "--bill solve"),
        (["missing.py"], "missing.py"),
        ([], "give a script"),
    ],
)
def test_bad_input_is_one_line_before_the_program_runs(tmp_path, arguments, named):
    (tmp_path / "program.py").write_text("print('ran')")
    (tmp_path / "data.json").write_text("{}")
    result = cli("run", *arguments, cwd=tmp_path, status=2)
    assert (result.stdout, len(result.stderr.splitlines())) == ("", 1)
    assert named in result.stderr


def test_a_failed_save_leaves_the_old_file_and_still_prints_the_table(tmp_path):
    (tmp_path / "program.py").touch()
    (tmp_path / "run.json").write_text("old")
    fault = "os.fsync = lambda file: os.fstat(file).st_size > 200 and os.close(-1)"
    result = with_a_fault(fault, "-o", "run.json", "program.py", cwd=tmp_path, status=120)
    assert "elapsed" in result.stderr
    assert "was not saved" in result.stderr
    assert {path.name for path in tmp_path.iterdir()} == {
        "program.py",
        "run.json",
        "run.json.stale",
    }
    assert (tmp_path / "run.json").read_text() == "old"


@needs_signals
def test_sigterm_from_outside_saves_the_run(tmp_path):
    (tmp_path / "program.py").write_text("import time; print(flush=True); time.sleep(60)")
    command = [sys.executable, "-m", "benchlib", "run", "-o", "run.json", "program.py"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, cwd=tmp_path, **pipes) as process:
        process.stdout.readline()
        process.terminate()
        assert b"elapsed" in process.communicate(timeout=HUNG_S)[1]
    assert process.returncode == -signal.SIGTERM
    assert benchlib.load(tmp_path / "run.json").processes[0].argv == ("program.py",)


@pytest.mark.skipif(not HAS_LAYER, reason="a handler in Python waits for the driver to return")
def test_sigterm_stops_a_program_that_hangs_in_the_driver(context, tmp_path):
    program = """
import os, signal, threading, time, benchlib, pyopencl as cl
gate = cl.UserEvent(cl.create_some_context(interactive=False))
def stop():
    while (root := benchlib.snapshot()[""]).wait_ns <= root.self_ns / 5:
        time.sleep(0.05)
    os.kill(os.getpid(), signal.SIGTERM)
threading.Thread(target=stop).start()
gate.wait()
"""
    (tmp_path / "program.py").write_text(program)
    result = cli("run", "program.py", cwd=tmp_path, status=-signal.SIGTERM)
    assert "waiting" in result.stderr


def test_the_programs_own_modules_win_over_those_that_we_loaded(tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/attr.py").write_text("mine = True")
    (tmp_path / "sub/program.py").write_text("import attr; print(attr.mine)")
    same_as_python(tmp_path, "sub/program.py")


def test_the_widest_glob_changes_nothing(tmp_path):
    program = """
import threading, numpy as np
thread = threading.Thread(target=lambda: print(np.linspace(0, 1, 3).mean()))
thread.start(); thread.join()
"""
    (tmp_path / "program.py").write_text(program)
    assert cli("run", "--bill", "*.*", "program.py", cwd=tmp_path).stdout == "0.5\n"


def test_a_string_runs_as_under_python(tmp_path):
    same_as_python(tmp_path, "-c", SEES + "1 / 0", "-o", "x")


def test_annotations_of_the_main_module_are_kept(tmp_path):
    program = "size: int = 1\nimport __main__; print(__main__.__annotations__)"
    (tmp_path / "program.py").write_text(program)
    same_as_python(tmp_path, "program.py")


def test_a_command_on_the_path_runs_and_its_package_is_the_program(tmp_path):
    site = tmp_path / "site-packages"
    (site / "solver").mkdir(parents=True)
    (site / "solver/__init__.py").write_text("import time\ndef main(): time.sleep(0.1)")
    script = "#!/usr/bin/env python\nimport sys\nfrom solver import main\n"
    script += "if __name__ == '__main__':\n    sys.exit(main())"
    if IS_WINDOWS:  # There pip appends the script to a launcher, as a zip file.
        (tmp_path / "solve.exe").write_bytes(b"MZ" + bytes(2000))
        with zipfile.ZipFile(tmp_path / "solve.exe", "a") as archive:
            archive.writestr("__main__.py", script)
    else:
        (tmp_path / "solve").write_text(script)
        (tmp_path / "solve").chmod(0o755)
    env = {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}", "PYTHONPATH": site}
    assert "is not a Python script" in cli("run", NO_PYTHON[0], status=2).stderr
    for attempt in attempts():
        report = cli("run", "--view", "calls", "solve", env=env).stderr
        with attempt:
            assert "└─ main" in report


def test_each_output_is_written(tmp_path):
    cli("run", "-o", "a.json", "-o", "b.csv", "-c", "pass", cwd=tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.json", "b.csv"]


@pytest.mark.parametrize(("later", "tables"), [("pass", 1), ("with bill_to('b'): pass", 2)])
def test_the_table_is_not_printed_twice(later, tables):
    program = f"from benchlib import *\nwith bill_to('a'): pass\nget_benchmark().print()\n{later}"
    result = cli("run", "-c", program)
    assert (result.stdout + result.stderr).count("\nelapsed ") == tables


DECORATED = """
import contextlib, functools, time
class Grid:
    @property
    def area(self): return 1
    @area.setter
    def area(self, value): pass
    @functools.cached_property
    def stencil(self): return 2
    @functools.lru_cache
    def weights(self): return 3
    @classmethod
    def make(cls): return cls()
@functools.singledispatch
def size(x): return 0
size.register(list, len)
@contextlib.contextmanager
def opened():
    time.sleep(0.02)
    yield
def main():
    with opened():
        grid = Grid.make()
        grid.area = 5
        print(grid.area, grid.stencil, grid.weights(), size([1, 2]))
if __name__ == "__main__":
    main()
"""
JITTED = """
import numba
from numba.extending import register_jitable
@register_jitable
def helper(n): return n
@numba.njit
def depth(n): return 0 if n == 0 else helper(1) + depth(n - 1)
def plain(n): return n
fast = numba.njit(plain)
def main(): print(depth(5), fast(6))
if __name__ == "__main__":
    main()
"""


@pytest.mark.parametrize("target", [["solver.py"], ["-c", "import solver; solver.main()"]])
def test_bill_takes_the_same_things_in_a_script_and_in_an_import(tmp_path, target):
    (tmp_path / "solver.py").write_text(DECORATED)
    assert (
        cli("run", "-o", "r.json", "--bill", "solver.*", *target, cwd=tmp_path).stdout
        == "1 2 3 2\n"
    )
    snap = benchlib.load(tmp_path / "r.json")
    once = ("main", "opened", "size", "Grid/make", "Grid/stencil", "Grid/weights")
    calls = {a.path.removeprefix("solver/"): a.calls for a in snap.accounts if a.calls}
    assert calls == dict.fromkeys(once, 1) | {"Grid/area": 2}
    assert snap["solver/opened"].self_ns >= 20_000_000


@pytest.mark.parametrize("target", [["solver.py"], ["-c", "import solver; solver.main()"]])
@pytest.mark.peer
def test_bill_leaves_jitted_functions_working(tmp_path, target):
    need("numba")
    (tmp_path / "solver.py").write_text(JITTED)
    assert cli("run", "--bill", "solver.*", *target, cwd=tmp_path).stdout == "5 6\n"


def test_an_output_does_not_replace_the_standard_input_or_a_programs_own_argument(tmp_path):
    (data := tmp_path / "data.json").write_text("{}")
    with data.open() as stdin:
        cli("run", "-o", data, "-c", "", stdin=stdin, status=2)
    program = "import benchlib; benchlib.reset()"
    said = python("-c", program, f"--config={data}", env={"BENCHLIB_OUTPUT": data}).stderr
    assert ("is also an input" in said, "elapsed" in said, data.read_text()) == (True, True, "{}")


def test_the_interpreters_flags_are_passed_on():
    program = "import sys; print(sys.flags.optimize)"
    assert python("-I", "-O", "-m", "benchlib", "run", "-c", program).stdout == "1\n"


@needs_unix("inherited descriptors beyond the first three")
def test_descriptors_are_passed_on(tmp_path):
    with open(tmp_path / "side", "w") as side:
        program = f"import os; os.write({side.fileno()}, b'1')"
        cli("run", "-c", program, pass_fds=[side.fileno()])
    assert (tmp_path / "side").read_text() == "1"


@pytest.mark.skipif(
    IS_WINDOWS, reason="the launcher in a venv keeps the pipe open, also for python"
)
def test_a_reader_sees_the_end_of_the_output_when_the_program_closes_it():
    program = "import os; os.write(1, b'all'); os.close(1); os.read(0, 1)"
    command, pipe = [sys.executable, "-m", "benchlib", "run", "-c", program], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL) as job:
        assert job.stdout.read() == b"all"
    assert job.returncode == 0


@needs_unix("pseudo-terminals")
def test_a_debugger_has_the_terminal():
    ours, theirs = os.openpty()
    command = [sys.executable, "-m", "benchlib", "run", "-c", "x = 6; breakpoint(); print(x * 7)"]
    with subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs) as job:
        os.close(theirs)
        shown = b""
        while b"(Pdb)" not in shown:
            shown += os.read(ours, 4096)
        os.write(ours, b"p __import__('sys').stdin.isatty()\nc\n")
        while b"elapsed" not in shown:
            shown += os.read(ours, 4096)
    os.close(ours)
    assert (job.returncode, b"True" in shown, b"42" in shown) == (0, True, True)


def test_a_page_shows_the_source_as_it_was_while_the_program_ran(tmp_path):
    program = (
        "import time; time.sleep(0.2)\n# An aside.\n"
        "open(__file__, 'w').write('# Edited ' + 'since.')"
    )
    for attempt in attempts():
        (tmp_path / "program.py").write_text(program)
        cli("run", "-o", "page.html", "program.py", cwd=tmp_path)
        page = (tmp_path / "page.html").read_text(encoding="utf-8")
        assert "Edited since" not in page
        with attempt:
            assert "An aside" in page
