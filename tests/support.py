"""What many tests share: a fake clock, child processes and optional peers."""

import importlib
import os
import subprocess
import sys
from pathlib import Path

import pytest

from benchlib.runtime import compiled

REPOSITORY = Path(__file__).parent.parent
MS = 1_000_000

HAS_LAYER = compiled.load("benchlib.intercept._layer") is not None
MISSING_PEER = "an optional peer is missing"
needs_layer = pytest.mark.skipif(not HAS_LAYER, reason="the wrappers cannot see this")


class FakeClock:
    """Stands still until it is told to move."""

    def __init__(self):
        self.now = 0

    def __call__(self):
        return self.now

    def tick(self, ns):
        self.now += ns


def python(*arguments, env=None, status=0, timeout=300, **options):
    """Run a fresh interpreter, and check its exit status unless that is None."""
    result = subprocess.run(
        [sys.executable, *map(str, arguments)],
        env={**os.environ, **{name: str(value) for name, value in (env or {}).items()}},
        cwd=options.pop("cwd", REPOSITORY),
        capture_output=True,
        encoding="utf-8",
        timeout=timeout,
        **options,
    )
    assert status is None or result.returncode == status, result.stdout + result.stderr
    return result


def cli(*arguments, **options):
    return python("-m", "benchlib", *arguments, **options)


def unavailable(what):
    """Skip for want of a peer, except in the CI run that has installed them all."""
    if os.environ.get("TESTS_REQUIRE_PEERS"):
        pytest.fail(f"{what} is missing")
    pytest.skip(f"{MISSING_PEER}: {what}")


def need(module):
    try:
        return importlib.import_module(module)
    except ImportError:
        unavailable(module)
