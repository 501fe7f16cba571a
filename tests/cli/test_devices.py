import os

import pytest

import benchlib
from benchlib.cli import main
from benchlib.runtime import drivers
from tests.support import CRASH, CRASH_NAME, cli, needs_unix, python


def test_a_working_device_is_listed_with_its_driver(context):
    device, text = context.devices[0], cli("devices").stdout
    listed = f"{device.name.strip()}, driver {device.driver_version}\n"
    assert f"{listed}    It builds, runs and times a kernel." in text


@needs_unix("variable that hides its drivers")
def test_without_a_driver_everything_says_what_to_do(tmp_path, monkeypatch):
    monkeypatch.delenv("OCL_ICD_FILENAMES", raising=False)  # An empty one can crash the loader.
    env = {"OCL_ICD_VENDORS": tmp_path}
    listing = cli("devices", env=env, status=None)
    if listing.returncode == 0:
        pytest.skip("pyopencl's wheel holds a driver, which cannot be hidden")
    assert "No OpenCL device works here" in listing.stdout
    assert "OCL_ICD_VENDORS=" in listing.stdout
    assert "benchlib devices" in python("examples/first.py", env=env, status=1).stderr


def test_a_driver_that_cannot_build_gives_its_own_words(context):
    env = {"PYOPENCL_BUILD_OPTIONS": "-Dget_global_id=no_such_function"}
    text = cli("devices", env=env, status=1).stdout
    assert "It cannot build a kernel: " in text


BROKEN_DRIVER = """
import os, time
from benchlib.hardware.isolated import serve, watchdog

class Trials:
    def platforms(self): os.write(1, b"A driver's noise"); return ["Broken (3.0)"]
    def devices(self, platform): return [("cpu", "3.0")]
    def open(self, platform, index): pass
    def build(self):
        {}

serve(Trials(), LookupError)
"""


@pytest.mark.parametrize(
    ("build", "expected"),
    [
        (r"raise LookupError('build failed: X\nerror: unknown target CPU')", "older than the proc"),
        (CRASH, f"cannot build a kernel: it crashed with {CRASH_NAME}"),
        ("with watchdog(1): time.sleep(600)", "kernel: it hung, and was stopped after 1 s"),
        ("os.write(2, b'No licence'); os._exit(3)", "It cannot build a kernel: No licence"),
    ],
)
def test_a_known_failure_has_its_cause(monkeypatch, capsys, tmp_path, build, expected):
    (tmp_path / "broken_driver.py").write_text(BROKEN_DRIVER.format(build))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setattr("benchlib.cli.devices._TRIALS", "broken_driver")
    assert main(["devices"]) == 1
    assert expected in capsys.readouterr().out


def test_measured_limits_are_remembered_and_runs_carry_them(context, tmp_path):
    env = {"XDG_CACHE_HOME": tmp_path}
    run = "run", "-o", tmp_path / "run.json", "examples/first.py"
    assert "single precision" in cli("devices", "--measure", env=env).stdout
    cli(*run, env=env)
    snap = benchlib.load(tmp_path / "run.json")
    assert snap.devices[0].peaks.memory_bytes > 10**8
    assert "of limit" in str(snap)

    for file in tmp_path.glob("benchlib/*.json"):
        file.write_text('{"memory_bytes": "lots"}')
    assert "of limit" not in cli(*run, env=env).stdout


@pytest.mark.parametrize("other", [None, "system", "environment", "chosen"])
@needs_unix("folder of drivers")
def test_the_intel_extra_is_used_where_there_is_no_other_driver(tmp_path, monkeypatch, other):
    intel, own, system = tmp_path / "lib/libintelocl.so", "etc/OpenCL/vendors", tmp_path / "system"
    files = {intel: "", tmp_path / own / "intel-cpu.icd": "/wrong/lib/libintelocl.so"}
    if folder := {"system": system, "environment": tmp_path / own}.get(other):
        files[folder / "pocl.icd"] = "libpocl.so.2\n"
    for file, text in files.items():
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
    environment = {"OCL_ICD_FILENAMES": "libpocl.so.2"} if other == "chosen" else {}
    with monkeypatch.context() as patch:
        patch.setattr("importlib.util.find_spec", lambda name: None)
        patch.setattr(drivers, "SYSTEM_VENDORS", str(system))
        patch.setattr("sys.prefix", str(tmp_path))
        patch.setattr("os.environ", environment)
        drivers.fall_back_on_intel()
    assert environment.get("OCL_ICD_VENDORS") == (None if other else str(intel))
