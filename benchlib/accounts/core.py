"""The switch between the Python hot path of a block and its compiled twin in `_core.c`.

The Python code is the reference. The core replaces what is marked `@twin`, calls back into
what is marked `@slow_path`, and stores the fields that it reads in the `*Fields` base classes.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar, cast

from benchlib.runtime import compiled
from benchlib.runtime.originals import time

F = TypeVar("F", bound=Callable[..., Any])

core = compiled.load("benchlib.accounts._core")


def twin(reference: F) -> F:
    return cast(F, getattr(core, reference.__name__)) if core else reference


def slow_path(function: F) -> F:
    if core:
        setattr(core, function.__name__, function)
    return function


slow_path(time.thread_time_ns)

if TYPE_CHECKING or core is None:
    BilledFields = object
    NestingFields = object
    StackFields = object
    TotalsFields = object
    TreeFields = object
else:
    BilledFields = core.BilledFields
    NestingFields = core.NestingFields
    StackFields = core.StackFields
    TotalsFields = core.TotalsFields
    TreeFields = core.TreeFields
