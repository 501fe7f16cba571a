"""Loads the parts that are written in C. Each is optional, and has a stand-in in Python."""

from __future__ import annotations

import os
import sys
from importlib import import_module
from typing import Any

NEWEST_PYTHON = 3, 15
"""As in cpython.h."""
REINSTALL = "reinstall benchlib with pip's --force-reinstall --no-cache-dir"
"""Or pip would use the build that it has kept."""

_missing: dict[str, str] = {}


def load(name: str) -> Any:
    """The extension module, or None if it was not built or is not wanted."""
    if os.environ.get("BENCHLIB_CORE", "").strip().lower() == "python":
        _missing[name] = "BENCHLIB_CORE=python is set. Unset it"
    elif name not in _missing:
        try:
            return import_module(name)
        except ImportError as error:
            _missing[name] = _unsupported() or _why_not_loaded(error)
    return None


def why_missing() -> str | None:
    """Why a part is missing, and what to do about it. The layer counts first."""
    names = sorted(_missing, key=lambda name: not name.endswith("_layer"))
    return _missing[names[0]] if names else None


def _unsupported() -> str | None:
    if sys.platform != "linux" or sys.maxsize < 2**32:
        return "its compiled parts need 64-bit Linux. Run the program there to have them"
    if sys.implementation.name != "cpython" or "t" in getattr(sys, "abiflags", ""):
        return "its compiled parts need a CPython that is not free-threaded. Install it in one"
    if sys.version_info[:2] > NEWEST_PYTHON:
        newest, running = (f"{v[0]}.{v[1]}" for v in (NEWEST_PYTHON, sys.version_info))
        return (
            f"its compiled parts do not support Python {running}. "
            f"Use Python {newest}, or upgrade benchlib"
        )
    return None


def _why_not_loaded(error: ImportError) -> str:
    if not isinstance(error, ModuleNotFoundError):
        if error.path or str(error).startswith("built for"):
            return f"a compiled part did not load ({error}). To rebuild it, {REINSTALL}"
        return str(error)  # The part itself has said why it cannot work here.
    version = f"{sys.version_info[0]}.{sys.version_info[1]}{getattr(sys, 'abiflags', '')}"
    if not os.path.exists(f"{sys.base_prefix}/include/python{version}/Python.h"):
        lacking = "Python's headers are missing. Install them (python3-dev) and a C compiler"
    elif not any(os.path.exists(f"{at}/{cc}") for at in os.get_exec_path() for cc in ("cc", "gcc")):
        lacking = "there is no C compiler. Install one"
    else:
        return (
            f"its compiled parts were not built for Python {version}. To build them, {REINSTALL}; "
            "-v shows the C compiler's errors"
        )
    return f"its compiled parts were not built, and {lacking}, then {REINSTALL}"
