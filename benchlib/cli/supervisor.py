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
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from queue import SimpleQueue
from threading import Lock, Thread

from benchlib.runtime.children import start_python

Finish = Callable[[int, int], int]
"""Takes the pid and the exit status of the program, which has ended. Returns the status for us."""

ECHO_S = 0.1
"""A signal to the whole group reaches the witness within this time of reaching us."""

_ENDING = ("SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM")
_FAULTS = ("SIGSEGV", "SIGBUS", "SIGFPE", "SIGILL", "SIGTRAP", "SIGSYS")
_NOT_PASSED_ON = ("SIGKILL", "SIGSTOP", "SIGCHLD", "SIGTTIN", "SIGTTOU", *_FAULTS)
_WITNESS = """import _signal as signal, os, sys, time
for number in sys.argv[1].split():
    signal.signal(int(number), lambda n, _: os.write(1, b"%d %f\\n" % (n, time.monotonic())))
signal.pthread_sigmask(signal.SIG_SETMASK, [])
os.read(0, 1)
"""
"""It has the program's command line and not ours, so `pkill -f` reaches both of them or neither."""


def supervise(
    words: list[str],
    environment: Mapping[str, str],
    started: Callable[[int], None],
    finish: Finish,
    needed: Collection[int],
) -> int:
    """Runs Python with these words, and returns the status of `finish`.

    Of inherited descriptors, we keep 2 and the `needed`.
    """
    if not hasattr(os, "fork"):  # The console sends Ctrl-C and Ctrl-Break to the child too.
        for number in _numbers(["SIGINT", "SIGBREAK"]):
            signal.signal(number, signal.SIG_IGN)
        program = start_python(words, environment, close_fds=False)
        started(program.pid)
        return finish(program.pid, program.wait())

    command = [sys.executable, *words]
    with _guarded(finish, needed) as tell_guardian, closing(_Relay(command)) as relay:
        program = start_python(words, environment, close_fds=False)
        tell_guardian(program.pid)
        relay.pass_on_to(program)
        _let_go_of_streams(needed)
        started(program.pid)
        tell_guardian(_wait_for(program))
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


def _wait_for(program: subprocess.Popen[bytes]) -> int:
    """A program that has left our process group is lent the terminal as it stops for it."""
    lent = False
    while os.WIFSTOPPED(status := _next_status(program.pid)):
        if (group := os.getpgid(program.pid)) == os.getpgrp():
            continue
        number = os.WSTOPSIG(status)
        if number in (signal.SIGTTIN, signal.SIGTTOU) and _move_terminal(os.getpgrp(), group):
            lent = True
            os.killpg(group, signal.SIGCONT)
        elif number == signal.SIGTSTP and _move_terminal(group, os.getpgrp()):
            os.killpg(0, signal.SIGTSTP)  # Ctrl-Z, which the shell must see.
    if lent:
        _move_terminal(group, os.getpgrp())
    program.returncode = os.waitstatus_to_exitcode(status)
    return program.returncode


def _next_status(pid: int) -> int:
    """A `waitpid` that blocks would hold up the handler of a signal that came just before it."""
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGCHLD])
    with open(reader, "rb", 0) as signals, open(writer, "wb", 0):
        before = signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
        try:
            while not (found := os.waitpid(pid, os.WUNTRACED | os.WNOHANG))[0]:
                signals.read(1)
        finally:
            signal.set_wakeup_fd(before)
    return found[1]


def _move_terminal(holder: int, group: int) -> bool:
    with suppress(OSError), _blocking([signal.SIGTTOU]), open("/dev/tty", "rb", 0) as terminal:
        if os.tcgetpgrp(terminal.fileno()) == holder:
            os.tcsetpgrp(terminal.fileno(), group)
            return True
    return False


@contextmanager
def _blocking(numbers: Iterable[int]) -> Iterator[None]:
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, numbers)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _let_go_of_streams(needed: Collection[int]) -> None:
    """Whoever is at the other end of a pipe must notice when the program closes it."""
    held = os.listdir("/dev/fd") if os.path.isdir("/dev/fd") else ["0", "1"]
    with open(os.devnull, "r+b") as nothing:
        for number in {*map(int, held)} - {2, *needed}:
            with suppress(OSError):  # It is closed.
                if os.get_inheritable(number):
                    os.dup2(nothing.fileno(), number)


class _Relay:
    """Passes on the signals that only we have got. After the program's end, it puts one off.

    A thread waits for the witness. A handler that did would hold up the next signal's, or be
    interrupted by it.
    """

    def __init__(self, command: list[str]) -> None:
        self.put_off = 0
        self._program: subprocess.Popen[bytes] | None = None
        self._received: SimpleQueue[tuple[int, float | None]] = SimpleQueue()
        """Each signal, and when it came. None if the program had yet to start."""
        self._witnessed_at: dict[int, float] = {}
        self._listening = Lock()
        self._stopped_at = 0.0

        numbers = [*signal.valid_signals() - _numbers(_NOT_PASSED_ON)]
        numbers = [n for n in numbers if signal.getsignal(n) != signal.SIG_IGN]  # As by `nohup`.
        listed = " ".join(f"{number:d}" for number in numbers)
        command = [sys.executable, "-I", "-S", "-c", _WITNESS, listed, *command]
        pipe, nothing = subprocess.PIPE, subprocess.DEVNULL
        with _blocking(numbers):
            self._witness = subprocess.Popen(command, 0, stdin=pipe, stdout=pipe, stderr=nothing)
            for number in numbers:
                signal.signal(number, self._receive)

    def close(self) -> None:
        self._witness.kill()
        with self._listening:
            self._witness.communicate()

    def pass_on_to(self, program: subprocess.Popen[bytes]) -> None:
        def serve() -> None:
            while True:
                self._pass_on(program, *self._received.get())

        self._program = program
        with _blocking(signal.valid_signals()):  # Only on the main thread do they end its wait.
            Thread(target=serve, daemon=True).start()

    def _receive(self, number: int, _: object) -> None:
        if self._program is None:
            self._received.put((number, None))
        elif number == signal.SIGTSTP:  # We stop too, once it is passed on.
            signal.signal(number, signal.SIG_DFL)
            self._stopped_at = time.monotonic()
            self._pass_on(self._program, number, self._stopped_at)
            signal.raise_signal(number)
            signal.signal(number, self._receive)
        elif self._program.returncode is None:
            self._received.put((number, time.monotonic()))
        elif number in _numbers(_ENDING):
            self.put_off = number
            signal.signal(number, signal.SIG_DFL)  # The user may insist.

    def _pass_on(self, program: subprocess.Popen[bytes], number: int, at: float | None) -> None:
        with suppress(ProcessLookupError):
            has_left = os.getpgid(program.pid) != os.getpgrp()
            if has_left or at is None or not self._reached_the_group(number, at):
                if number == signal.SIGCONT and (at or 0) < self._stopped_at:
                    return  # Linux too discards one that a request to stop has overtaken.
                os.kill(program.pid, number)
            if has_left and number in _numbers(_ENDING):  # It may be stopped.
                os.kill(program.pid, signal.SIGCONT)

    def _reached_the_group(self, number: int, at: float) -> bool:
        pipe = self._witness.stdout
        with self._listening:
            while pipe and not pipe.closed and self._witnessed_at.get(number, 0) < at - ECHO_S:
                left_s = max(at + ECHO_S - time.monotonic(), 0)
                if not (select.select([pipe], [], [], left_s)[0] and (line := pipe.readline())):
                    return False
                witnessed, when = line.split()
                self._witnessed_at[int(witnessed)] = float(when)
        return True


def _numbers(names: Collection[str]) -> set[int]:
    return {getattr(signal, name) for name in names}


@contextmanager
def _guarded(finish: Finish, needed: Collection[int]) -> Iterator[Callable[[int], None]]:
    """If we are killed inside this block, the program is killed too, and `finish` still runs.

    That is how `mpiexec` ends ranks after an abort. Tell it the program's pid, and then its status.
    """
    reader, writer = os.pipe()
    if (guardian := os.fork()) == 0:
        try:
            os.setsid()
            signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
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
