"""What only Windows has: a console, jobs, drives and the registry."""

import os
import signal
import subprocess
import sys
from contextlib import suppress

import pytest

import benchlib
from benchlib.cli import main
from benchlib.hardware import remedies
from benchlib.runtime import drivers, windows
from tests.cli.test_endings import RUN, UNTIL_A_CHECKPOINT, WAYS, with_a_fault
from tests.support import HUNG_S, IS_WINDOWS, python, until

pytestmark = pytest.mark.skipif(not IS_WINDOWS, reason="only Windows has this")

CTRL_C_EXIT = 0xC000013A
PRESS_CTRL_C = """
import ctypes, time
ctypes.windll.kernel32.GenerateConsoleCtrlEvent(0, 0)
while True:
    time.sleep(0.01)
"""


def in_a_console(*words, **options):
    """Of its own, so that a key that is pressed there does not reach the tests."""
    launcher = """
import ctypes, signal, subprocess, sys
ctypes.windll.kernel32.SetConsoleCtrlHandler(None, False)  # We may have inherited a deafness.
for number in signal.SIGINT, signal.SIGBREAK:
    signal.signal(number, signal.SIG_IGN)
sys.exit(ctypes.c_int(subprocess.call([sys.executable, *sys.argv[1:]], stdout=1, stderr=2)).value)
"""
    flags = subprocess.CREATE_NO_WINDOW
    return python("-c", launcher, *words, creationflags=flags, **options)


def test_ctrl_c_ends_the_program_and_the_report_follows(tmp_path):
    done = in_a_console(*RUN, "-c", PRESS_CTRL_C, cwd=tmp_path, status=CTRL_C_EXIT)
    process = benchlib.load(tmp_path / "run.json").processes[0]
    assert (process.ended, process.cut_short) == ("KeyboardInterrupt", False)
    assert done.stderr.count("Traceback") == done.stderr.count("elapsed ") == 1


def test_ctrl_break_kills_the_program_and_the_report_follows(tmp_path):
    """Wine does not deliver that key, so each of the two processes raises its signal by itself."""
    press = f"__import__('signal').raise_signal({signal.SIGBREAK:d})"
    words = "-o", "run.json", "-c", UNTIL_A_CHECKPOINT + press
    done = with_a_fault(f"os.fsync = lambda _: {press}", *words, cwd=tmp_path, status=3)
    assert benchlib.load(tmp_path / "run.json")["work"].calls == 1
    assert "last checkpoint" in " ".join(done.stderr.split())


def test_ctrl_c_reaches_a_parent_that_waits_for_a_driver(tmp_path):
    (tmp_path / "hanging.py").write_text("""
import ctypes
from benchlib.hardware.isolated import serve
class Driver:
    def hang(self):
        ctypes.windll.kernel32.GenerateConsoleCtrlEvent(0, 0)
        ctypes.windll.kernel32.Sleep(-1)
serve(Driver(), LookupError)
""")
    program = """
import time
from benchlib.hardware.isolated import Failure, Isolated
try:
    Isolated("hanging").call("hang")
except Failure:  # The child has heard it first.
    time.sleep(60)
"""
    in_a_console("-c", program, cwd=tmp_path, status=CTRL_C_EXIT)


def test_if_we_are_killed_the_program_is_too_but_not_its_children():
    program = """
import os, subprocess, sys, time
child = subprocess.Popen([sys.executable, "-I", "-c", "print(input())"], stdin=0, stdout=1)
print(os.getppid(), os.getpid(), flush=True)
time.sleep(600)
"""
    command, pipe = [sys.executable, "-m", "benchlib", "run", "-c", program], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe) as job:
        ours, programs = map(int, job.stdout.readline().split())
        os.kill(ours, 9)
        until(lambda: windows.has_ended(programs))
        assert job.communicate(b"alive\n", timeout=HUNG_S)[0].strip() == b"alive"


@pytest.mark.parametrize("way", WAYS)
def test_children_that_get_the_pids_of_earlier_ones_keep_their_own_files(tmp_path, way):
    same_pid = "import os\nif 'SAME_PID' in os.environ: os.getpid = lambda: 4321"
    (tmp_path / "sitecustomize.py").write_text(same_pid)
    child = [sys.executable, "-c", "import benchlib; benchlib.billed(dir)()"]
    program = f"""
import os, subprocess, benchlib
benchlib.reset()
os.environ["SAME_PID"] = "1"
for _ in range(2):
    subprocess.run({child!r})
"""
    words, env = WAYS[way]
    python(*words, "-c", program, cwd=tmp_path, env=env | {"PYTHONPATH": tmp_path})
    children = [benchlib.load(file) for file in tmp_path.glob("run-pid4321*.json")]
    assert [(run["dir"].calls, run.processes[0].ended) for run in children] == [(1, "exit")] * 2


def test_a_console_is_told_to_obey_colours_and_the_null_device_is_none():
    program = """
import ctypes, msvcrt, os
from benchlib.render.sheet import Sheet
with open("CONOUT$", "w") as console, open(os.devnull, "w") as nothing:
    handle, mode = msvcrt.get_osfhandle(console.fileno()), ctypes.c_int()
    colors = Sheet.suiting(console).color, Sheet.suiting(nothing).color
    ctypes.windll.kernel32.GetConsoleMode(handle, ctypes.byref(mode))
    print(*colors, mode.value & 4)
"""
    assert in_a_console("-c", program, env={"NO_COLOR": "", "TERM": ""}).stdout == "True False 4\n"


def test_a_run_from_another_drive_takes_a_what_if(tmp_path, capsys):
    program = """
import time, benchlib
def work():
    while not any(at.file.startswith("Q:") and at.line == 5 for at in benchlib.snapshot().lines):
        with benchlib.bill_to("rest"): time.sleep(0.3)
work.__code__ = work.__code__.replace(co_filename=r"Q:\\far\\away.py")
work()
"""
    python(*RUN, "-c", program, cwd=tmp_path)
    assert main(["what-if", str(tmp_path / "run.json"), "Q:/far/away.py:5=2"]) == 0
    assert "would take" in capsys.readouterr().out


@pytest.fixture
def registry(monkeypatch):
    """Sets a value in a key that stands in for HKEY_LOCAL_MACHINE."""
    import winreg

    def delete(parent, name):
        with winreg.OpenKey(parent, name) as key, suppress(OSError):
            while True:
                delete(key, winreg.EnumKey(key, 0))
        winreg.DeleteKey(parent, name)

    def set_value(path, name, value):
        with winreg.CreateKey(machine, path) as key:
            kind = winreg.REG_SZ if isinstance(value, str) else winreg.REG_DWORD
            winreg.SetValueEx(key, name, 0, kind, value)

    own = rf"Software\benchlib-tests-{os.getpid()}"
    with winreg.CreateKey(winreg.HKEY_CURRENT_USER, own) as machine:
        monkeypatch.setattr(winreg, "HKEY_LOCAL_MACHINE", machine)
        yield set_value
    delete(winreg.HKEY_CURRENT_USER, own)


DISPLAYS = r"SYSTEM\CurrentControlSet\Control\Class\{4d36e968-e325-11ce-bfc1-08002be10318}"


@pytest.mark.parametrize("other", [None, "registered", "a GPU's", "Microsoft's", "chosen"])
def test_the_intel_extra_is_used_where_there_is_no_other_driver(
    tmp_path, monkeypatch, registry, other
):
    (intel := tmp_path / "Library/bin/intelocl64.dll").parent.mkdir(parents=True)
    intel.touch()
    registry(drivers.WINDOWS_VENDORS, str(tmp_path / "gone.dll"), 0)
    registry(drivers.WINDOWS_VENDORS, "other.dll", int(other != "registered"))
    registry(rf"{DISPLAYS}\0000", "DriverDesc", "a display without OpenCL")
    if other == "a GPU's":
        registry(rf"{DISPLAYS}\0001", "OpenCLDriverName", "gpu.dll")
    if other == "Microsoft's":
        (tmp_path / "Packages/Microsoft.D3DMappingLayers_x").mkdir(parents=True)
    environment = {"LOCALAPPDATA": str(tmp_path)}
    environment |= {"OCL_ICD_FILENAMES": "mine.dll"} if other == "chosen" else {}
    with monkeypatch.context() as patch:
        patch.setattr("sys.prefix", str(tmp_path))
        patch.setattr("os.environ", environment)
        drivers.fall_back_on_intel()
        advice = remedies.advice_for_no_device()
    assert (environment.get("OCL_ICD_FILENAMES") == str(intel)) == (other is None)
    assert advice.endswith(rf'HKLM\{drivers.WINDOWS_VENDORS} /f /t REG_DWORD /d 0 /v "{intel}"')
