"""`@billed` and `bill_iter`: billing the work of a function or an iterator, whatever its kind."""

from __future__ import annotations

import functools
import types
from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterable, Iterator
from enum import Enum
from itertools import chain
from typing import Any, NoReturn, TypeVar, overload

from benchlib.model.paths import AccountLike, spell
from benchlib.record.functions import billed_coroutine, billed_function
from benchlib.record.provenance import caller, definition, place_of
from benchlib.record.resumable import billed_async_generator, billed_generator

T = TypeVar("T")
F = TypeVar("F", bound="Callable[..., Any] | classmethod[Any, Any, Any]")

# `inspect` has these too, but takes longer to import than all of benchlib.
_GENERATOR, _COROUTINE, _ITERABLE_COROUTINE, _ASYNC_GENERATOR = 0x20, 0x80, 0x100, 0x200
_CACHE_METHODS = ("cache_clear", "cache_info", "cache_parameters")


@overload
def billed(account: AccountLike, /) -> Callable[[F], F]: ...
@overload
def billed(account: F, /) -> F: ...
@overload
def billed() -> Callable[[F], F]: ...
def billed(account: Any = ..., /) -> Any:
    """Bill each call of a function to `account`; used bare, to the function's qualified name.

    A coroutine is billed while it is awaited, and a generator during each resume.
    """
    if account is ...:
        return billed
    if not isinstance(account, Enum) and (callable(account) or isinstance(account, classmethod)):
        return _decorate(None, account)
    return _Decorator(spell(account))


class _Decorator:
    def __init__(self, spelling: str) -> None:
        self._spelling = spelling

    def __call__(self, function: Any) -> Any:
        return _decorate(self._spelling, function)

    def __enter__(self) -> NoReturn:
        raise TypeError("@billed is for functions: for a block, write `with bill_to(...)`")

    __exit__ = __enter__


def _decorate(spelling: str | None, function: Any) -> Any:
    if isinstance(function, classmethod | staticmethod):
        return type(function)(_decorate(spelling, function.__func__))
    if isinstance(function, type) or not callable(function):
        raise TypeError(f"@billed goes on a function or a method, not on {function!r}")

    inner = function
    while isinstance(inner, functools.partial):
        inner = inner.func
    if spelling is None:
        name = getattr(inner, "__qualname__", type(inner).__qualname__)
        spelling = name.replace(".<locals>", "").replace(".", "/")
    code = getattr(inner, "__code__", None) or getattr(inner.__call__, "__code__", None)
    flags = code.co_flags if code else 0
    while hasattr(getattr(inner, "__wrapped__", None), "__code__"):
        inner = inner.__wrapped__
    place = definition(inner.__code__) if hasattr(inner, "__code__") else None

    wrapper: Callable[..., Any]
    if flags & _GENERATOR:
        wrapper = billed_generator(function, spelling, place)
        if flags & _ITERABLE_COROUTINE:
            wrapper = types.coroutine(wrapper)
    elif flags & _ASYNC_GENERATOR:
        wrapper = billed_async_generator(function, spelling, place)
    elif flags & _COROUTINE:
        wrapper = billed_coroutine(function, spelling, place)
    else:
        wrapper = billed_function(function, spelling, place)
    for name in _CACHE_METHODS:
        if hasattr(function, name):
            setattr(wrapper, name, getattr(function, name))
    return functools.update_wrapper(wrapper, function)


@overload
def bill_iter(account: AccountLike, iterable: Iterable[T]) -> Iterator[T]: ...
@overload
def bill_iter(account: AccountLike, iterable: AsyncIterable[T]) -> AsyncIterator[T]: ...
def bill_iter(account: AccountLike, iterable: Any) -> Any:
    """Iterate, billing the making of each item to `account` and its use to the consumer."""
    spelling, place = spell(account), place_of(caller())
    if isinstance(iterable, AsyncIterable) and not isinstance(iterable, Iterable):
        return billed_async_generator(_async_items, spelling, place)(iterable)
    if not (isinstance(iterable, Iterable) or hasattr(iterable, "__getitem__")):
        raise TypeError(f"bill_iter needs an iterable, not {type(iterable).__name__}")
    return billed_generator(_items, spelling, place)(iterable)


def _items(iterable: Iterable[T]) -> Any:
    # `chain` has no `close`, so leaving the loop early does not close the user's file.
    yield from chain(iterable)


async def _async_items(iterable: AsyncIterable[T]) -> Any:
    async for item in iterable:
        yield item
