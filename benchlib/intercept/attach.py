"""Starts the source of records: the layer if it was compiled, and else the wrappers.

It never imports pyopencl, but waits for the program to.
"""

from __future__ import annotations

import os
import sys
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import Any

from benchlib.intercept import stream
from benchlib.runtime import background, compiled, threads
from benchlib.runtime.faults import warn_once
from benchlib.runtime.imports import when_imported

_native: Any = None


def prepare() -> None:
    """What cannot wait for `attach`: queues get profiling, and programs their labels."""
    global _native
    if (_native := compiled.load("benchlib.intercept._layer")) is None:
        if has_gil():
            when_imported("pyopencl", partial(_wrap, "profiling"))
            when_imported("pyopencl", partial(_wrap, "builds"))
        return
    layers = [path for path in os.environ.get("OPENCL_LAYERS", "").split(os.pathsep) if path]
    if _native.__file__ not in layers:
        os.environ["OPENCL_LAYERS"] = os.pathsep.join([*layers, _native.__file__])
    _native.remember_layers()
    threads.on_first_use.append(lambda new: _native.own_thread(new.cell, new.task_cells, new.name))
    threads.current()
    background.on_close.append(_native.close)
    stream.on_change.append(_configure_layer)
    _configure_layer()
    _native.start_other_loaders()


def _configure_layer() -> None:
    wanted = stream.settings
    _native.configure(wanted.profiling, wanted.memory, wanted.everything, wanted.eager)


def has_gil() -> bool:
    return bool(getattr(sys, "_is_gil_enabled", lambda: True)())


def attach() -> None:
    if _native is None:
        when_imported("pyopencl", partial(_wrap, "install"))
        return
    from benchlib.intercept import layer

    stream.source = layer.LayerSource(_native)
    _native.start_other_loaders()


def source_of_pyopencl() -> stream.RecordSource | None:
    """The one that sees pyopencl's calls. The caller has an OpenCL object."""
    return stream.source if _native is None or _native.choose_driver() else None


def sources_in_use() -> tuple[str, ...]:
    """The layer counts once OpenCL is in use. See native/loaders.c for the import tables."""
    if _native is None:  # Also without pyopencl, since a native library may be in use.
        return ("wrappers",)
    if stream.source is None:
        return ()
    return tuple(name for name, holds in _native.describe_loaders().items() if holds)


def live_buffers() -> list[tuple[int, int, int]]:
    """The number, the size and the flags of each, if the layer is there to tell."""
    return _native.live_buffers() if _native else []


def is_blind() -> bool:
    """Whether calls through pyopencl may be passing unseen."""
    return bool(sys.modules.get("pyopencl")) and not stream.source


def _wrap(wrappers: str, pyopencl: ModuleType) -> None:
    if sys.is_finalizing():
        return
    try:
        import_module(f"benchlib.intercept.wrappers.{wrappers}").install()
    except (AttributeError, ImportError, LookupError, TypeError) as error:
        warn_once(
            "internals",
            f"pyopencl {getattr(pyopencl, 'VERSION_TEXT', '')} is not built as benchlib "
            f"expects ({error}). Wall time still works; device figures may be missing.",
        )
