"""Loads the parts that are written in C. Each is optional, and has a stand-in in Python."""

from __future__ import annotations

import os
import sys
from importlib import import_module
from typing import Any


def load(name: str) -> Any:
    """The extension module, or None if it was not built or is not wanted."""
    if _is_declined():
        return None
    try:
        return import_module(name)
    except ImportError:
        return None


def obstacle() -> str | None:
    """What keeps the compiled parts out of this process, that a C compiler would not cure."""
    if _is_declined():
        return "BENCHLIB_CORE=python is set"
    if "t" in getattr(sys, "abiflags", ""):
        return "its compiled parts do not support a free-threaded Python"
    return None if sys.platform == "linux" else "its compiled parts need Linux"


def _is_declined() -> bool:
    return os.environ.get("BENCHLIB_CORE", "").strip().lower() == "python"
