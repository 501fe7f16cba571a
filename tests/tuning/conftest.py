"""One run of a program under the tap."""

import shutil

import pytest

from benchlib.cli import main
from benchlib.cli.inputs import load_merged
from benchlib.tuning import folders
from benchlib.tuning.capturing import Capture
from tests.support import HUNG_S, REPOSITORY

PATIENT = """
import runpy, sys
from benchlib.tuning.tap import keeping
keeping.LEAST_EXTRA_NS = 10**15
keeping.MAX_KERNELS = 100
runpy.run_path(sys.argv.pop(1), run_name="__main__")
"""
"""What is captured must not depend on how long that takes."""


@pytest.fixture(scope="session")
def program_run(context, tmp_path_factory):
    notes, staging, headers = map(tmp_path_factory.mktemp, ("notes", "staging", "headers"))
    (headers / "deep").mkdir()
    (headers / "outer.h").write_text('#pragma once\n#include "deep/inner.h"\n')
    (headers / "deep/inner.h").write_text('#include "../outer.h"\n#define INNER 7\n')
    capture, program = Capture(notes, staging), REPOSITORY / "tests/tuning/program.py"
    assert capture.run(["-c", PATIENT, str(program), str(headers)], None) == 0
    shutil.rmtree(headers)
    return capture, capture.profile(load_merged(capture.saved_runs()))


@pytest.fixture
def captured(program_run, tmp_path_factory, tmp_path):
    """Gives a kernel's folder, as `tune` leaves it."""
    capture, profile = program_run

    def install(name, folder=None):
        copies, folder = tmp_path_factory.mktemp("copies"), folder or tmp_path / name
        staged = capture.launches(name, profile)
        folders.install([shutil.copytree(each, copies / each.name) for each in staged], folder)
        return folder

    return install


@pytest.fixture
def twice(captured):
    return captured("twice")


@pytest.fixture
def replay(capsys, monkeypatch):
    for name, seconds in {"RACE_S": 0, "CHECKING_S": 0, "PATIENCE_S": HUNG_S}.items():
        monkeypatch.setattr(f"benchlib.cli.replay.{name}", seconds)
    return lambda *words: (main(["replay", *map(str, words)]), "".join(capsys.readouterr()))
