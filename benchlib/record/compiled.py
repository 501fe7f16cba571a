"""The switch between the Python hot path and its compiled twin in `_core.c`.

The Python code is the reference. The core replaces what is marked `@twin`, calls back into
what is marked `@slow_path`, and stores the fields that it reads in the `*Fields` base classes.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])


def _load() -> ModuleType | None:
    if os.environ.get("BENCHLIB_CORE", "").strip().lower() == "python":
        return None
    try:
        return import_module("benchlib._core")
    except ImportError:
        return None


core = _load()


def twin(reference: F) -> F:
    return cast(F, getattr(core, reference.__name__)) if core else reference


def slow_path(function: F) -> F:
    if core:
        setattr(core, function.__name__, function)
    return function


if TYPE_CHECKING or core is None:
    BilledFields = object
    BooksFields = object
    OperationFields = object
    RouteFields = object
    StackFields = object
    TallyFields = object
else:
    BilledFields = core.BilledFields
    BooksFields = core.BooksFields
    OperationFields = core.OperationFields
    RouteFields = core.RouteFields
    StackFields = core.StackFields
    TallyFields = core.TallyFields
