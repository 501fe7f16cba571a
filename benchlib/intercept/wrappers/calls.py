"""The wrappers of the functions that enqueue, wait and flush."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import pyopencl as cl

from benchlib.intercept import writer
from benchlib.intercept.records import UNKNOWN_SIZE, Caller, Outcome, Record, Site
from benchlib.intercept.wrappers import callers, queues, specs
from benchlib.intercept.wrappers.queues import Held, PendingQueue
from benchlib.intercept.wrappers.specs import Arguments
from benchlib.model.kinds import classify
from benchlib.runtime.faults import absorb, raise_unless_ours
from benchlib.runtime.originals import now_ns

Function = Callable[..., Any]

_FAILED_IN_WAIT_LIST = -14

_site = functools.lru_cache(maxsize=4_096)(Site)


def enqueueing(original: Function, type: str, parameters: str) -> Function:
    names = parameters.split()

    @functools.wraps(original)
    def enqueue(*args: Any, **kwargs: Any) -> Any:
        if (caller := callers.current()) is None:
            return original(*args, **kwargs)
        arguments = dict(zip(names, args), **kwargs)  # noqa: B905 - The keyword is slow.
        blocking = arguments.get("is_blocking", "is_blocking" in names)
        call = _Enqueue(type, caller, arguments, isinstance(blocking, int) and bool(blocking))
        try:
            call.begin()
            arguments["result"] = result = original(*args, **kwargs)
            call.record("timed")
        except BaseException as error:
            call.abort(error)
            if isinstance(error, cl.Error) and error.__traceback__:  # This frame is no part of it.
                error.__traceback__ = error.__traceback__.tb_next
            raise
        finally:
            writer.end_wait(call)
        queues.after_call(call.queue if call.blocking else None)
        return result

    return enqueue


class _Enqueue:
    """One call that enqueues. Whatever interrupts it, its command is counted once."""

    __slots__ = ("arguments", "blocking", "called", "caller", "queue", "recorded", "type")

    def __init__(self, type: str, caller: Caller, arguments: Arguments, blocking: bool) -> None:
        self.type, self.caller, self.arguments, self.blocking = type, caller, arguments, blocking
        self.queue: PendingQueue | None = None
        self.recorded: list[Held] = []
        self.called = now_ns()

    def begin(self) -> None:
        if isinstance(queue := self.arguments.get("queue"), cl.CommandQueue):
            try:
                queues.pending_queue(queue)  # It may turn profiling on.
            except Exception as error:
                raise_unless_ours(error)  # Else `record` meets it again.
        if self.blocking:
            site = Site(self.caller, "wait", classify(self.type)[1], blocking=True)
            writer.begin_wait(self, site, self.called)

    def record(self, outcome: Outcome) -> None:
        returned, arguments = now_ns(), self.arguments
        result = arguments.get("result")
        event = result[1] if isinstance(result, tuple) else result
        try:
            queue = self.queue = self._queue(event)
            site, nbytes = self._describe(queue, outcome)
            address = 0 if event is None else event.int_ptr
            record = writer.new_id(), self.called, returned, nbytes, address
            held = site, record, queues.ids_of(arguments.get("wait_for")), queues.plain(event)
            queue.admit(held, self.recorded)
            if isinstance(result, tuple):
                result[0].base._benchlib = queue  # Its unmap goes to this queue by default.
            if type(event) is cl.NannyEvent and not self.blocking:
                with suppress(AttributeError):  # Old ones have no `__dict__`.
                    event._benchlib = _DropNotice(queue, held[-1], record)  # type: ignore[attr-defined]
        except Exception as error:
            absorb(error)
            self._lose("internal_error")

    def abort(self, error: BaseException) -> None:
        """An enqueue that raises is no command, but a signal's handler may raise as it returns."""
        trace = error.__traceback__
        directly = (trace is None or trace.tb_next is None) and isinstance(error, Exception)
        if "result" in self.arguments or not (directly or isinstance(error, cl.Error | TypeError)):
            self._lose("interrupted")
        elif self.blocking and isinstance(error, cl.Error) and error.code == _FAILED_IN_WAIT_LIST:
            self.record("failed")

    def _queue(self, event: Any) -> PendingQueue:
        if (queue := self.arguments.get("queue")) is not None:
            return queues.pending_queue(queue)
        # The event is the last resort, since dropping the queue that it returns is a flush.
        known: PendingQueue | None = getattr(self.arguments["self"], "_benchlib", None)
        return known or queues.pending_queue(event.command_queue)

    def _describe(self, queue: PendingQueue, outcome: Outcome) -> tuple[Site, int]:
        try:
            subject = specs.subject(self.type, self.arguments)
            is_sized = outcome == "timed" and subject[0] != "kernel"
            nbytes = specs.nbytes(self.arguments) if is_sized else UNKNOWN_SIZE
        except Exception as error:  # It is timed all the same.
            absorb(error)
            subject, nbytes = (*classify(self.type), self.type, None, None, None), UNKNOWN_SIZE
        kind, name, type, program, whole, local = subject
        alone, kernel = self.blocking and not queues.busy, name if program else None
        fields = self.caller, kind, name, type, outcome, queue.label, program, whole, local
        return _site(*fields, self.blocking, alone, kernel=kernel), nbytes

    def _lose(self, outcome: Outcome) -> None:
        if not self.recorded:
            site = Site(self.caller, *classify(self.type), self.type, outcome)
            record = Record(writer.new_id(), self.called, now_ns())
            writer.write(site._replace(blocking=self.blocking), record)
            self.recorded.append((site, record, (), None))


class _DropNotice:
    """Kept in a `NannyEvent`'s `__dict__`, which is cleared just before its destructor waits."""

    __slots__ = ("_event", "_queue", "_record")

    def __init__(self, queue: PendingQueue, event: Any, record: tuple[int, ...]) -> None:
        self._queue, self._event, self._record = queue, event, record

    def __del__(self, finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if not finalizing() and queues.is_running(self._event) and (caller := callers.current()):
            site = Site(caller, "wait", "dropped event", queue=self._queue.label, blocking=True)
            self._queue.admit_wait(site, self._record, self._event)


def waiting(original: Function, name: str) -> Function:
    @functools.wraps(original)
    def wait(*args: Any, **kwargs: Any) -> Any:
        if (caller := callers.current()) is None:
            return original(*args, **kwargs)
        awaited = next(iter((*args, *kwargs.values())), None)
        queue = queues.known_queue(awaited)
        site = Site(caller, "wait", name, queue=queue.label if queue else None, blocking=True)
        wait_list = queues.ids_of([awaited] if isinstance(awaited, cl.Event) else awaited)
        token, called = object(), now_ns()
        try:
            writer.begin_wait(token, site, called)
            return original(*args, **kwargs)
        finally:
            try:
                writer.write(site, Record(writer.new_id(), called, now_ns()), wait_list)
            finally:
                writer.end_wait(token)
            queues.after_call(*([queue] if queue else queues.some_busy()), waited=True)

    return wait


def flushing(original: Function) -> Function:
    @functools.wraps(original)
    def flush(self: Any) -> None:
        original(self)
        queues.after_call(queues.known_queue(self))

    return flush
