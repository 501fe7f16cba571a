"""The wrappers of plain functions and of coroutines."""

from __future__ import annotations

import sys
from collections.abc import Callable
from types import FunctionType
from typing import Any

from benchlib.accounts.block import block_at
from benchlib.accounts.core import BilledFields, core
from benchlib.runtime.provenance import Frame

Function = Callable[..., Any]


class _Block:
    """A class is pickled by name, so a wrapper sent by value uses the other process's core."""

    at = staticmethod(block_at)


def billed_function(function: Function, raw_path: str, source: Frame | None) -> Function:
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        with _Block.at(raw_path, source):
            return function(*args, **kwargs)

    if core is None or type(function) is not FunctionType or _needs_a_real_function(function):
        return wrapper
    return CompiledWrapper(wrapper, function, raw_path, source)  # type: ignore[call-arg,return-value]


def billed_coroutine(function: Function, raw_path: str, source: Frame | None) -> Function:
    async def wrapper(*args: Any, **kwargs: Any) -> Any:
        with _Block.at(raw_path, source):
            return await function(*args, **kwargs)

    return wrapper


def _needs_a_real_function(function: FunctionType) -> bool:
    """Calls through C nest only some thousands deep, and `type` treats some functions specially."""
    name, code = function.__name__, function.__code__
    recursive = name in (*code.co_names, *code.co_freevars)
    return recursive or name in ("__new__", "__init_subclass__", "__class_getitem__")


_own = object.__getattribute__


class _StandIn:
    """Has every attribute of a wrapper, its class too, but is called or bound in another way."""

    __slots__ = ()

    def __getattribute__(self, name: str) -> Any:
        return _own(self, name) if name == "__reduce_ex__" else getattr(_own(self, "wrapper"), name)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(_own(self, "wrapper"), name, value)

    def __delattr__(self, name: str) -> None:
        delattr(_own(self, "wrapper"), name)

    def __repr__(self) -> str:
        return repr(_own(self, "wrapper"))

    def __reduce_ex__(self, protocol: object) -> Any:
        # dill goes by the true type, and is built on the pickler that is written in Python.
        wrapper = _own(self, "wrapper")
        if "dill" in sys.modules and sys._getframe(1).f_globals["__name__"] == "pickle":
            return _same, (wrapper,)
        return wrapper.__qualname__


def _same(wrapper: Function) -> Function:
    return wrapper


class CompiledWrapper(_StandIn, BilledFields):
    """The core calls the function, since a Python frame alone costs as much as a block."""

    __slots__ = ("__weakref__",)


class UnboundWrapper(_StandIn):
    """For a callable that is not a function, and so takes no `self` as a class attribute."""

    __slots__ = ("__weakref__", "wrapper")

    def __init__(self, wrapper: Function) -> None:
        object.__setattr__(self, "wrapper", wrapper)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return _own(self, "wrapper")(*args, **kwargs)
