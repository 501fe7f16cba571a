"""The wrappers of plain functions and of coroutines."""

from __future__ import annotations

from collections.abc import Callable
from types import FunctionType
from typing import Any, cast

from benchlib.record.block import block_at, pop, push
from benchlib.record.compiled import BilledFields, core
from benchlib.record.provenance import Place
from benchlib.record.stack import Entry


def billed_function(
    function: Callable[..., Any], spelling: str, place: Place | None
) -> Callable[..., Any]:
    if core is None:
        return _without_a_block(function, spelling, place)
    if type(function) is FunctionType and not _needs_a_real_function(function):
        return cast("Callable[..., Any]", BilledFunction(function, spelling, place))

    def wrapper(*args: Any, **kwargs: Any) -> Any:
        with block_at(spelling, place):
            return function(*args, **kwargs)

    return wrapper


def billed_coroutine(
    function: Callable[..., Any], spelling: str, place: Place | None
) -> Callable[..., Any]:
    async def wrapper(*args: Any, **kwargs: Any) -> Any:
        with block_at(spelling, place):
            return await function(*args, **kwargs)

    return wrapper


def _without_a_block(
    function: Callable[..., Any], spelling: str, place: Place | None
) -> Callable[..., Any]:
    """In Python, a `with` statement and its object are a third of the cost."""

    def wrapper(*args: Any, **kwargs: Any) -> Any:
        entry = Entry()
        entry.stack = entry.block = None
        try:
            push(entry, spelling, place, False)
            result = function(*args, **kwargs)
            pop(entry, None, False)
        except BaseException as error:
            pop(entry, type(error), False)
            raise
        return result

    return wrapper


def _needs_a_real_function(function: FunctionType) -> bool:
    """Calls through C nest only some thousands deep, and `type` treats some functions specially."""
    name, code = function.__name__, function.__code__
    recursive = name in (*code.co_names, *code.co_freevars)
    return recursive or name in ("__new__", "__init_subclass__", "__class_getitem__")


class BilledFunction(BilledFields):
    """The wrapper as the core calls it, since a Python frame alone costs as much as a block.

    It passes for the function that it wraps: to `inspect`, to `pickle` and as a method.
    """

    def __init__(self, function: FunctionType, spelling: str, place: Place | None) -> None:
        self.__wrapped__, self._spelling, self._place = function, spelling, place

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return FunctionType

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "__wrapped__"), name)

    def __reduce__(self) -> str:
        return cast(str, self.__qualname__)

    def __repr__(self) -> str:
        return repr(self.__wrapped__)
