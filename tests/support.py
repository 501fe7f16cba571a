"""What many tests share: a fake clock, real time, child processes and optional peers."""

import importlib
import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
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

IS_WINDOWS = os.name == "nt"


def needs_unix(what):
    return pytest.mark.skipif(IS_WINDOWS, reason=f"Windows has no {what}")


needs_fork, needs_signals = needs_unix("fork"), needs_unix("POSIX signals")
needs_full_device = pytest.mark.skipif(
    sys.platform != "linux", reason="needs a device that is always full"
)
FORK_IF_ANY = "spawn" if IS_WINDOWS else "fork"
CRASH, CRASH_STATUS, CRASH_NAME = (
    (
        "import faulthandler as f; f._raise_exception(-0x3FFFFFFB)",
        0xC0000005,
        "STATUS_ACCESS_VIOLATION",
    )
    if IS_WINDOWS
    else ("import faulthandler as f; f._sigsegv()", -signal.SIGSEGV, "SIGSEGV")
)
"""A statement that crashes Python and leaves no core dump, and how that shows."""
KILLED = 9 if IS_WINDOWS else -9
"""The status after `os.kill(pid, 9)`."""
NO_PYTHON = ["cmd", "/c", "exit"] if IS_WINDOWS else ["true"]
"""A command that does nothing."""


def _can_link():
    """Windows lets only some users make symbolic links, and Wine only pretends to."""
    with tempfile.TemporaryDirectory() as folder, suppress(OSError):
        (link := Path(folder, "link")).symlink_to("nothing")
        return link.is_symlink()
    return False


CAN_LINK = _can_link()
needs_links = pytest.mark.skipif(not CAN_LINK, reason="symbolic links cannot be made here")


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
    said = f"It ended with {result.returncode}:\n{result.stdout}{result.stderr}"
    assert status is None or result.returncode == status, said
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
