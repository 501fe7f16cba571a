"""Runs a script, a module or a string as `__main__`, the way that the `python` command does."""

from __future__ import annotations

import builtins
import linecache
import os
import pkgutil
import re
import runpy
import shutil
import sys
from collections.abc import Callable
from importlib.machinery import BuiltinImporter, PathFinder, SourceFileLoader
from types import CodeType, ModuleType, TracebackType
from typing import Any

from benchlib.model.errors import BenchlibError
from benchlib.runtime import texts
from benchlib.runtime.provenance import LIBRARY, is_benchlib, origin

Prepare = Callable[[bytes, str], CodeType]
"""Makes code of a file's source."""

_ENTRY_POINT = re.compile(rb"^from ([\w.]+) import \w+\nif __name__ == .__main__.:", re.MULTILINE)
"""The script that pip writes for a command."""
_RUNNERS = ("pytest", "_pytest", "coverage", "mpi4py", "IPython")
"""These run the user's code, rather than being it."""


class Program:
    def __init__(self, name: str, argv: list[str], path: str, start: Callable[[Program], None]):
        self.name = name
        """What the program would be imported as."""
        self.argv = argv
        self.path = path
        self.start = start
        self.namespace = ModuleType("__main__")
        vars(self.namespace).update(__builtins__=builtins, __loader__=BuiltinImporter)
        if sys.version_info < (3, 14):  # From then on, a module makes its annotations on demand.
            self.namespace.__annotations__ = {}
        self.package: str | None = None
        """Where its code is, if that is installed."""
        self.prepare: Prepare | None = None


def _compile(source: bytes, file: str) -> CodeType:
    return compile(source, file, "exec", dont_inherit=True)


def script(argv: list[str]) -> Program:
    """A file, a folder or a zip file; else a command on PATH."""
    if not os.path.exists(argv[0]) and (command := shutil.which(argv[0])):
        argv = [command, *argv[1:]]
        with open(command, "rb") as stream:
            if not re.match(rb"#!.*\n?.*python", stream.read(1000)):
                raise BenchlibError(
                    f"{command} is not a Python script. Give run the script itself."
                )
    file = os.path.join(os.getcwd(), argv[0])
    name = os.path.splitext(os.path.basename(os.path.normpath(file)))[0]
    if pkgutil.get_importer(file) is not None:  # A folder or a zip file, with a `__main__.py`.
        return Program(name, argv, file, lambda program: _run_module(program, "__main__"))
    with open(argv[0], "rb") as stream:
        source = stream.read()
    texts.keep(file)

    def start(program: Program) -> None:
        loader = SourceFileLoader("__main__", file)
        vars(program.namespace).update(__file__=file, __cached__=None, __loader__=loader)
        exec((program.prepare or _compile)(source, file), vars(program.namespace))

    program = Program(name, argv, os.path.dirname(os.path.realpath(file)), start)
    if entry_point := _ENTRY_POINT.search(source):
        program.package = _installed_at(entry_point[1].decode())
    return program


def code(argv: list[str]) -> Program:
    def start(program: Program) -> None:
        source = argv[0].encode(errors="surrogateescape") + b"\n"
        compiled = (program.prepare or _compile)(source, "<string>")
        if register := getattr(linecache, "_register_code", None):  # For tracebacks, from 3.13 on.
            first = compiled if sys.version_info >= (3, 13, 3) else "<string>"
            register(first, argv[0] + "\n", "<string>")
        exec(compiled, vars(program.namespace))

    return Program("__main__", ["-c", *argv[1:]], "", start)


def _installed_at(module: str) -> str | None:
    """The package or the file that is installed under this name, without importing it."""
    spec = PathFinder.find_spec(module.partition(".")[0], sys.path[1:])
    if spec is None or spec.origin is None or origin(spec.origin) != LIBRARY:
        return None
    if spec.name in _RUNNERS:
        return None
    return os.path.dirname(spec.origin) if spec.submodule_search_locations else spec.origin


def module(argv: list[str]) -> Program:
    name = argv[0]
    program = Program(name, ["-m", *argv[1:]], os.getcwd(), lambda p: _run_module(p, name))
    program.package = _installed_at(name)
    return program


def _run_module(program: Program, name: str) -> None:
    """Through the function that the interpreter itself calls, for its errors and tracebacks."""
    if program.prepare:
        prepare_next_module(program.prepare)
    private: Any = runpy
    private._run_module_as_main(name, alter_argv=name != "__main__")


def prepare_next_module(prepare: Prepare, only: str = "__main__") -> None:
    """Have `prepare` compile the next file that `runpy` runs under this name."""
    private: Any = runpy
    run_code = private._run_code

    def run_prepared(code: CodeType, *args: Any, **kwargs: Any) -> Any:
        if only not in (*args, *kwargs.values()):
            return run_code(code, *args, **kwargs)
        private._run_code = run_code
        if os.path.isfile(code.co_filename):
            with open(code.co_filename, "rb") as stream:
                code = prepare(stream.read(), code.co_filename)
        return run_code(code, *args, **kwargs)

    private._run_code = run_prepared


def run(program: Program, on_start: Callable[[], None]) -> None:
    """Whatever the program raises goes on to the interpreter, which knows how to end on it."""
    sys.argv = program.argv
    origin.cache_clear()
    if not (sys.flags.isolated or getattr(sys.flags, "safe_path", False)):
        sys.path[0] = program.path
    elif os.path.basename(program.path) == os.path.basename(program.argv[0]):
        sys.path.insert(0, program.path)
    forget_shadowed(program.path)
    _launchers.append(sys.modules["__main__"])
    sys.modules["__main__"] = program.namespace
    on_start()
    try:
        program.start(program)
    except SystemExit:
        raise
    except BaseException as error:
        _show_without_benchlib(error)
        raise


def forget_shadowed(folder: str) -> None:
    """The program's own `attr.py` or `platform.py` must win over the one that we have loaded."""
    for name in {name.partition(".")[0] for name in sys.modules} - {"benchlib", "__main__"}:
        loaded = getattr(sys.modules.get(name), "__spec__", None)
        own = PathFinder.find_spec(name, [folder]) if loaded and loaded.has_location else None
        if loaded and own and own.has_location and own.origin != loaded.origin:
            for module in [module for module in sys.modules if module.partition(".")[0] == name]:
                del sys.modules[module]


_launchers: list[ModuleType] = []
"""Keeps alive the `__main__` whose code is still running us."""


def _show_without_benchlib(error: BaseException) -> None:
    hook, trace = sys.excepthook, _without_benchlib(error)

    def show(kind: type[BaseException], value: BaseException, _: TracebackType | None) -> None:
        sys.excepthook = hook
        hook(kind, value.with_traceback(trace), trace)

    sys.excepthook = show


def _without_benchlib(error: BaseException) -> TracebackType | None:
    seen: dict[int, BaseException] = {}
    todo: list[BaseException | None] = [error]
    while todo:
        if (each := todo.pop()) is not None and id(each) not in seen:
            seen[id(each)] = each
            todo += [each.__cause__, each.__context__]
            if isinstance(group := getattr(each, "exceptions", ()), tuple):
                todo += [member for member in group if isinstance(member, BaseException)]
    for each in seen.values():
        steps, trace = [], each.__traceback__
        while trace is not None:
            steps.append(trace)
            trace = trace.tb_next
        for step in reversed(steps):
            if not is_benchlib(step.tb_frame.f_code.co_filename):
                trace = TracebackType(trace, step.tb_frame, step.tb_lasti, step.tb_lineno)
        each.__traceback__ = trace
    return error.__traceback__
