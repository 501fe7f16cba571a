"""Runs the trials, and says what to do about those that fail."""

from __future__ import annotations

import json
import os
import signal
import subprocess
import sys
from typing import Any, NamedTuple

from benchlib.runtime.drivers import intel_driver

MARK = "benchlib trial: "
PATIENCE_S = 120

_INSTALL = (
    "Install your GPU's driver, or one for the CPU: on x86-64 Linux, benchlib's `intel` extra; "
    "on Debian and Ubuntu, pocl-opencl-icd; with conda, conda-forge's pocl."
)


class Trial(NamedTuple):
    steps: list[Any]
    failure: str | None
    """The driver's own words, where it left any."""


def attempt(*words: object) -> Trial:
    command = [sys.executable, "-W", "ignore", "-m", "benchlib.hardware.trial", *map(str, words)]
    try:
        done = subprocess.run(
            command,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=PATIENCE_S,
            env={**os.environ, "BENCHLIB": "off", "PYOPENCL_NO_CACHE": "1"},
        )
    except subprocess.TimeoutExpired as hung:
        printed = (hung.stdout or b"").decode(errors="replace")
        return Trial(_steps(printed), f"no answer in {PATIENCE_S} s")
    if done.returncode < 0:
        return Trial(_steps(done.stdout), f"crashed with {signal.Signals(-done.returncode).name}")
    return Trial(_steps(done.stdout), _gist(done.stderr) if done.returncode else None)


def _steps(printed: str) -> list[Any]:
    lines = printed.splitlines()
    return [json.loads(line.removeprefix(MARK)) for line in lines if line.startswith(MARK)]


def _gist(stderr: str) -> str:
    """A compiler's first error says more than the status that follows from it."""
    lines = [line.strip() for line in stderr.splitlines() if line.strip()] or ["no reason given"]
    telling = (line for sign in ("error: ", " failed: ") for line in lines if sign in line)
    return next(telling, lines[-1])


def remedy(failure: str) -> str:
    if "unknown target CPU" in failure:
        return f"This PoCL is older than the processor. {advice_for_no_device()}"
    return "Update this driver, or choose another device with PYOPENCL_CTX."


def advice_for_no_device() -> str:
    if (intel := intel_driver()) and os.environ.get("OCL_ICD_VENDORS") != intel:
        return f"Intel's runtime is installed, but not registered: export OCL_ICD_VENDORS={intel}"
    if (chosen := os.environ.get("OCL_ICD_VENDORS")) and chosen != intel:
        return f"Only drivers in OCL_ICD_VENDORS={chosen} are tried. Unset it, or correct it."
    return _INSTALL
