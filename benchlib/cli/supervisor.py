"""Runs a program as a child, in such a way that it makes no difference to whoever started us.

The child shares our process group, and so the terminal. Two idle helpers make up for the rest: a
witness tells which signals the whole group got, and a guardian takes over if we are killed.
"""

from __future__ import annotations

import os
import select
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress

Finish = Callable[[int, int], int]
"""Takes the pid and the exit status of the program, which has ended. Returns the status for us."""

ECHO_S = 0.1
"""A signal to the whole group reaches the witness within this time of reaching us."""

_ENDING = ("SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM")
_PASSED_ON = (*_ENDING, "SIGUSR1", "SIGUSR2", "SIGALRM", "SIGWINCH", "SIGURG")
_WITNESS = """import _signal as signal, os, sys
for number in sys.argv[1:]:
    signal.signal(int(number), lambda number, _: os.write(1, bytes([number])))
signal.pthread_sigmask(signal.SIG_SETMASK, [])
os.read(0, 1)
"""
"""It is no fork of ours, since `pkill benchlib` would reach that."""


def supervise(
    command: list[str],
    environment: Mapping[str, str],
    started: Callable[[int], None],
    finish: Finish,
    needed: Collection[int],
) -> int:
    """Returns the status of `finish`. We keep only those of 0 and 1 open that are `needed`."""
    if not hasattr(os, "fork"):  # There, the console sends Ctrl-C to the child too.
        program = subprocess.Popen(command, env=environment, close_fds=False)
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        started(program.pid)
        return finish(program.pid, program.wait())

    with _guarded(finish, needed) as tell_guardian, _Relay() as relay:
        program = subprocess.Popen(command, env=environment, close_fds=False)
        tell_guardian(program.pid)
        relay.pass_on_to(program)
        _let_go_of_streams(needed)
        started(program.pid)
        tell_guardian(program.wait())
        status = finish(program.pid, program.returncode)
    return -relay.put_off if relay.put_off else status


def end_with(status: int) -> int:
    """Die of the signal that a negative status stands for, but leave no core dump of our own."""
    if status < 0:
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with suppress(OSError):  # SIGKILL has no other action.
            signal.signal(-status, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [-status])
        os.kill(os.getpid(), -status)
    return status if status >= 0 else 128 - status


def _let_go_of_streams(needed: Collection[int]) -> None:
    """Whoever is at the other end of a pipe must notice when the program closes it."""
    with open(os.devnull, "r+b") as nothing:
        for number in {0, 1} - {*needed}:
            with suppress(OSError):  # It was closed from the start.
                if os.get_inheritable(number):
                    os.dup2(nothing.fileno(), number)


class _Relay:
    """Passes on the signals that only we have got. After the program's end, it puts one off."""

    def __init__(self) -> None:
        self.put_off = 0
        self._program: subprocess.Popen[bytes] | None = None
        self._early: list[int] = []
        self._witnessed_at: dict[int, float] = {}

    def __enter__(self) -> _Relay:
        numbers = [getattr(signal, name) for name in _PASSED_ON]
        numbers = [n for n in numbers if signal.getsignal(n) != signal.SIG_IGN]  # As by `nohup`.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, numbers)
        command = [sys.executable, "-I", "-S", "-c", _WITNESS, *(f"{n:d}" for n in numbers)]
        pipe, nothing = subprocess.PIPE, subprocess.DEVNULL
        self._witness = subprocess.Popen(command, 0, stdin=pipe, stdout=pipe, stderr=nothing)
        for number in numbers:
            signal.signal(number, self._receive)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        return self

    def __exit__(self, *exception: object) -> None:
        self._witness.kill()
        self._witness.__exit__(None, None, None)

    def pass_on_to(self, program: subprocess.Popen[bytes]) -> None:
        self._program = program
        for number in self._early:
            program.send_signal(number)

    def _receive(self, number: int, _: object) -> None:
        if self._program is None:
            self._early.append(number)
        elif self._program.returncode is None:
            if not self._reached_the_group(number):
                self._program.send_signal(number)
        elif signal.Signals(number).name in _ENDING:
            self.put_off = number
            signal.signal(number, signal.SIG_DFL)  # The user may insist.

    def _reached_the_group(self, number: int) -> bool:
        assert self._witness.stdout is not None
        now, pipe = time.monotonic(), self._witness.stdout.fileno()
        while self._witnessed_at.get(number, 0) < now - ECHO_S:
            left_s = max(now + ECHO_S - time.monotonic(), 0)
            if not (select.select([pipe], [], [], left_s)[0] and (numbers := os.read(pipe, 64))):
                return False
            self._witnessed_at.update(dict.fromkeys(numbers, time.monotonic()))
        return True


@contextmanager
def _guarded(finish: Finish, needed: Collection[int]) -> Iterator[Callable[[int], None]]:
    """If we are killed inside this block, the program is killed too, and `finish` still runs.

    That is how `mpiexec` ends ranks after an abort. Tell it the program's pid, and then its status.
    """
    reader, writer = os.pipe()
    if (guardian := os.fork()) == 0:
        try:
            os.setsid()
            os.close(writer)
            _let_go_of_streams(needed)
            with open(reader, "rb") as pipe:
                pid, *status = map(int, pipe.read().split())
            if not status:
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            finish(pid, status[0] if status else -signal.SIGKILL)
        finally:
            os._exit(0)

    def tell(number: int) -> None:
        with suppress(OSError):
            os.write(writer, b"%d " % number)

    os.close(reader)
    try:
        yield tell
    finally:
        os.kill(guardian, signal.SIGKILL)
        os.waitpid(guardian, 0)
        os.close(writer)
