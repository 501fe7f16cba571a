"""Whether a file's text is what its imported module runs."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Iterable, Iterator
from importlib.machinery import SourceFileLoader
from types import CodeType, FunctionType, ModuleType


def is_compiled_from(file: str, text: str) -> bool:
    """By the module's functions and methods. True if it has none, or was never imported."""
    if not (loaded := {code for code in _loaded(file) if code.co_filename == file}):
        return True
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Python gave them at the import.
            compiled = set(_nested(compile(text, file, "exec", dont_inherit=True)))
    except (SyntaxError, ValueError, RecursionError):
        return False
    # A reload leaves behind the functions that the edit removed.
    names = {code.co_name for code in compiled}
    kept = {code for code in loaded if code.co_name in names}
    return bool(kept) and kept <= compiled


def _loaded(file: str) -> Iterator[CodeType]:
    """Touches nothing that could run the program's code. Other loaders may rewrite theirs."""
    for module in list(sys.modules.values()):
        names = vars(module) if type(module) is ModuleType else {}
        if type(loader := names.get("__loader__")) is SourceFileLoader and loader.path == file:
            values = list(names.values())
            yield from _of_functions(values)
            for cls in (value for value in values if issubclass(type(value), type)):
                yield from _of_functions(list(type.__getattribute__(cls, "__dict__").values()))


def _of_functions(values: Iterable[object]) -> Iterator[CodeType]:
    for value in values:
        wrapped = vars(value).get("__wrapped__") if type(value) is FunctionType else None
        yield from (each.__code__ for each in (value, wrapped) if type(each) is FunctionType)


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)
