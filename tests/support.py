"""What many tests share: a fake clock, real time, child processes and optional peers."""

import importlib
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from benchlib.runtime import compiled

REPOSITORY = Path(__file__).parent.parent
MS = 1_000_000
HUNG_S = 300
"""No load makes anything take this long."""
ATTEMPTS = 6

REPORT = r"\n(line|function|process|elapsed) "
"""How that of a program without accounts begins. Its tables depend on what was sampled."""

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


def until(condition):
    deadline = time.monotonic() + HUNG_S
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def attempts():
    """Repeats an experiment on real time, which a busy machine can spoil by stopping a thread.

    The loop ends once its `with attempt:` block passes, and only the last attempt can fail there.
    So put just the claims about time in that block: all others must hold at every attempt.
    """
    passed = False

    @contextmanager
    def attempt(is_last):
        nonlocal passed
        try:
            yield
            passed = True
        except (Exception, pytest.fail.Exception):
            if is_last:
                raise

    for number in range(1, ATTEMPTS + 1):
        yield attempt(number == ATTEMPTS)
        if passed:
            return


def python(*arguments, env=None, status=0, timeout=HUNG_S, **options):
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
