"""Notes when a thread sleeps, and what woke it. The critical path goes through the waker then.

Only methods that are written in Python are wrapped, since a wrapper is then the same kind of
object as the original. Sleeps in C, such as `time.sleep` and locks, are left to the sampler.
"""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable
from functools import partial, wraps
from types import FunctionType
from typing import TYPE_CHECKING, Any

from benchlib.accounts.stacks import active
from benchlib.capture.attach import name_this_thread
from benchlib.runtime import originals, threads
from benchlib.runtime.imports import when_imported
from benchlib.runtime.originals import get_ident, now_ns

if TYPE_CHECKING:
    from benchlib.model.join import Until

_Method = Callable[..., Any]
_Cause = tuple[int | None, "Until"]

_SHORTEST_NS = 500_000
_MAX_NOTIFIERS = 1_000
_RELAYING = {"Pool._handle_workers", "Pool._handle_results", "_ExecutorManagerThread.run"}
"""The threads that run these only pass on what a pool's workers have done."""

_notifiers: dict[int, _Cause] = {}
"""By the `id` of a condition, who last woke its waiters. Events, queues and futures have one."""
_pool_thread = originals.thread._local()


def install() -> None:
    _wrap("Thread", "join", partial(_timed, _after_join), threading)
    _wrap("Thread", "_set_ident", _introduced, threading)
    _wrap("Condition", "wait", partial(_timed, _after_wait), threading)
    _wrap("Condition", "notify", _signed, threading)
    for thread in threading.enumerate():
        _note_if_relay(thread)
    _wrap_what_is_imported()
    when_imported("pyopencl", lambda _: _wrap_what_is_imported())


def _wrap_what_is_imported() -> None:
    """These matter once another thread or a driver can end a sleep, so no import is watched."""
    for name in list(_unwrapped):
        module = sys.modules.get(name)
        is_ready = module and not getattr(module.__spec__, "_initializing", False)
        if is_ready and (method := _unwrapped.pop(name, None)):
            _wrap(*method, module)


def _wrap(cls: str, name: str, wrapper_of: Callable[[_Method], _Method], module: object) -> None:
    """The module may be the program's own, of the same name."""
    owner = getattr(module, cls, None)
    if original := getattr(owner, name, None):
        setattr(owner, name, wraps(original)(wrapper_of(original)))


def _note(start_ns: int, end_ns: int, cause: _Cause) -> None:
    # Under gevent, it is a greenlet that waits, while its thread goes on.
    if (stacks := active.stacks) and threading.get_ident() == get_ident():
        stacks.tree.recording.joins.woke(get_ident(), start_ns, end_ns, *cause)


def _timed(cause_of: Callable[[Any, Any], _Cause], original: _Method) -> _Method:
    def sleep(self: Any, *args: Any, **kwargs: Any) -> Any:
        start_ns = now_ns()
        try:
            result = original(self, *args, **kwargs)
        except BaseException as error:
            # Without our frame. An exception may be frozen, and refuse an assignment.
            below = error.__traceback__ and error.__traceback__.tb_next
            BaseException.with_traceback(error, below)
            raise
        end_ns = now_ns()
        # A join orders two threads even where it takes no time.
        if end_ns - start_ns > _SHORTEST_NS or cause_of is _after_join:
            _note(start_ns, end_ns, cause_of(self, result))
        return result

    return sleep


def _after_join(thread: threading.Thread, _: None) -> _Cause:
    if thread.is_alive():
        return None, "unknown"
    return _as_cause(thread, "thread")


def _after_wait(condition: threading.Condition, woken: bool) -> _Cause:
    return _notifiers.get(id(condition), (None, "woken")) if woken else (None, "unknown")


def _after_select(_: object, ready: list[object]) -> _Cause:
    return None, "woken" if ready else "unknown"


def _signed(original: _Method) -> _Method:
    def notify(self: Any, n: int = 1) -> None:
        if self._waiters:
            if len(_notifiers) >= _MAX_NOTIFIERS:
                _notifiers.clear()
            _notifiers[id(self)] = _this_thread_as_cause()
        original(self, n)

    return notify


def _this_thread_as_cause() -> _Cause:
    """An event's callback runs on a thread that Python did not start, and that did no work."""
    thread = threads.listed(get_ident())
    if thread is None or isinstance(thread, threading._DummyThread):
        return None, "woken"
    return _as_cause(thread, "woken")


def _as_cause(thread: threading.Thread, until: Until) -> _Cause:
    relays = vars(thread).get("_benchlib_relays")
    return (None, relays) if relays else (thread.ident, until)


def _introduced(original: _Method) -> _Method:
    """A thread may have ended, and another have its ident, by the time its calls are folded."""

    def set_ident(self: threading.Thread) -> None:
        original(self)
        name_this_thread(str(self._name))  # type: ignore[attr-defined]
        _note_if_relay(self)
        _wrap_what_is_imported()

    return set_ident


def _note_if_relay(thread: threading.Thread) -> None:
    """A thread forgets its target as it ends. The workers of a `ThreadPool` are no processes."""
    for work in (vars(thread).get("_target"), type(thread).run):
        if type(work) is FunctionType and work.__qualname__ in _RELAYING:
            children = getattr(sys.modules.get("multiprocessing.process"), "_children", None)
            vars(thread)["_benchlib_relays"] = "process" if children else "woken"


def _task(original: _Method) -> _Method:
    """Between its tasks, an executor's thread sleeps on a queue that is written in C."""

    def run(*args: Any, **kwargs: Any) -> Any:
        now, idle_since = now_ns(), getattr(_pool_thread, "idle_since", None)
        if idle_since is None or now - idle_since > _SHORTEST_NS:
            _note(idle_since or now, now, (None, "woken"))
        try:
            return original(*args, **kwargs)
        finally:
            _pool_thread.idle_since = now_ns()

    return run


_unwrapped: dict[str, tuple[str, str, Callable[[_Method], _Method]]] = {
    "selectors": ("DefaultSelector", "select", partial(_timed, _after_select)),
    "concurrent.futures.thread": ("_WorkItem", "run", _task),
}
