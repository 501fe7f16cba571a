"""`--bill`: accounts for functions, without editing them.

A module is billed as its import ends, before anyone can copy a name out of it. The main program
never finishes importing, so its functions get an outermost decorator as it is compiled. Either way,
`_billed` meets the same object.
"""

from __future__ import annotations

import ast
import builtins
import functools
import inspect
import os
import re
import runpy
import sys
from contextlib import suppress
from fnmatch import fnmatchcase
from importlib.machinery import SourceFileLoader
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType
from typing import Any

from benchlib.accounts.decorators import billed
from benchlib.cli.program import Program
from benchlib.model.errors import BenchlibError
from benchlib.runtime import texts
from benchlib.runtime.imports import on_every_import, replace_everywhere

_DECORATOR = "__benchlib_billed__"
_FUNCTIONS = (FunctionType, BuiltinFunctionType, type(functools.cache(int)))
"""Another callable object, such as a jitted function, may have state that a wrapper would hide."""
_JIT = re.compile("jit|vectorize|overload")


_RUN_MAIN = "__import__('benchlib.cli.billing').cli.billing.run_main()"

_started: list[Billing] = []


def with_main_billed(main: Program, globs: list[str]) -> Program:
    """Python offers no way into its compiling of a script, so one that is billed is run by us."""
    for glob in globs:
        if "." not in glob.strip("."):
            raise BenchlibError(f"--bill {glob}: name a module and a function, as in pkg.solve")
    billing = Billing(globs, main.name)
    if main.uses_runpy or not (billing.may_hold(main.name) or billing.may_hold("__main__")):
        return main
    return main._replace(words=["-c", _RUN_MAIN, *main.words])


def start(globs: list[str], main: str) -> set[str]:
    """In a process of the run. Returns the globs that match something, as they come to."""
    _started.append(billing := Billing(globs, main))
    setattr(builtins, _DECORATOR, lambda account: functools.partial(_billed, account))
    on_every_import(billing.may_hold, billing.bill_module)
    if main != "__main__":
        _compile_next_module(billing)
    return billing.matched


def run_main() -> None:
    """Run the script or the string that follows on the command line."""
    namespace = vars(sys.modules["__main__"])
    del sys.argv[: 2 if sys.argv[1] == "--" else 1]
    if sys.argv[0] == "-c":
        source, file = os.fsencode(sys.argv.pop(1)), "<string>"
    else:
        file = os.path.abspath(sys.argv[0])
        loader = SourceFileLoader("__main__", file)
        namespace.update(__file__=file, __loader__=loader)
        if sys.version_info < (3, 15):
            namespace["__cached__"] = None
        sys.path[0] = os.path.dirname(os.path.realpath(file)) if sys.path[0] == "" else sys.path[0]
        texts.keep(file)
        with open(file, "rb") as stream:
            source = stream.read()
    exec(
        _started[0].compile(source, file) if _started else compile(source, file, "exec"), namespace
    )


def _compile_next_module(billing: Billing) -> None:
    """For the program under `python -m`, and for its copy in a spawned child."""
    private: Any = runpy
    run_code = private._run_code

    def run_billed(code: CodeType, namespace: Any, given: Any, name: str, *rest: Any) -> Any:
        private._run_code = run_code
        imported_as = getattr(rest[0], "name", "").removesuffix(".__main__")
        is_program = name == "__mp_main__" or imported_as in (billing.main, "__main__")
        if is_program and os.path.isfile(code.co_filename):
            with open(code.co_filename, "rb") as stream:
                code = billing.compile(stream.read(), code.co_filename)
        return run_code(code, namespace, given, name, *rest)

    private._run_code = run_billed


class Billing:
    def __init__(self, globs: list[str], main: str) -> None:
        """`main` is what the program would be imported as."""
        self._globs, self.main = globs, main
        self.matched: set[str] = set()

    def may_hold(self, module: str) -> bool:
        """Whether some glob could match a name in this module."""
        prefixes = (re.split(r"[*?\[]", glob)[0] for glob in self._globs)
        return module.partition(".")[0] != "benchlib" and any(
            f"{module}.".startswith(prefix) or prefix.startswith(f"{module}.")
            for prefix in prefixes
        )

    def _matches(self, *names: str, exactly: bool = False) -> bool:
        globs = {
            glob
            for glob in self._globs
            for name in names
            if name == glob or (not exactly and fnmatchcase(name, glob))
        }
        self.matched |= globs
        return bool(globs)

    def bill_module(self, module: ModuleType) -> None:
        """A glob takes what the module defines. An exact name also takes what it imports."""
        name, replaced = module.__name__, []
        # benchlib itself runs on the standard library.
        standard = name.partition(".")[0] in sys.stdlib_module_names
        jitted = _used_by_jitted_code(module)
        for attribute, value in list(vars(module).items()):
            if not issubclass(type(value), (type, *_FUNCTIONS)):
                continue
            foreign = standard or getattr(value, "__module__", None) != name
            if isinstance(value, type):
                self._bill_class(value, name, attribute, foreign)
            elif self._matches(f"{name}.{attribute}", exactly=foreign) and attribute not in jitted:
                replaced.append((value, _billed(_account(name, attribute), value)))
        replace_everywhere(replaced)

    def _bill_class(self, cls: type, module: str, name: str, foreign: bool) -> None:
        for attribute, value in list(vars(cls).items()):
            qualified = f"{name}.{attribute}"
            if inspect.isclass(value) and value.__qualname__ == f"{cls.__qualname__}.{attribute}":
                self._bill_class(value, module, qualified, foreign)
            special = foreign or _is_special(attribute)
            if _is_method(value) and self._matches(f"{module}.{qualified}", exactly=special):
                with suppress(TypeError, AttributeError):  # The class may forbid it.
                    setattr(cls, attribute, _billed(_account(module, qualified), value))

    def compile(self, source: bytes, file: str) -> CodeType:
        name = self.main
        tree: Any = compile(source, file, "exec", ast.PyCF_ONLY_AST, dont_inherit=True)
        todo: list[tuple[ast.AST, str]] = [(tree, "")]
        jitted = _given_to_a_jit(tree)
        while todo:
            node, scope = todo.pop()
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                qualified = scope + node.name
                names = (f"{name}.{qualified}", f"__main__.{qualified}")
                if (
                    self._matches(*names, exactly=_is_special(node.name))
                    and node.name not in jitted
                ):
                    account = ast.Constant(_account(name, qualified))
                    call = ast.Call(ast.Name(_DECORATOR, ast.Load()), [account], [])
                    first = node.decorator_list[0] if node.decorator_list else node
                    node.decorator_list.insert(0, ast.copy_location(call, first))
                continue
            inner = f"{scope}{node.name}." if isinstance(node, ast.ClassDef) else scope
            todo += [(child, inner) for child in ast.iter_child_nodes(node)]
        code: CodeType = compile(ast.fix_missing_locations(tree), file, "exec", dont_inherit=True)
        return code


def _account(module: str, qualified: str) -> str:
    return f"{module}/{qualified.replace('.', '/')}"


def _is_method(value: object) -> bool:
    kinds = (property, functools.cached_property, classmethod, staticmethod, *_FUNCTIONS)
    return issubclass(type(value), kinds) and not isinstance(value, BuiltinFunctionType)


def _billed(account: str, value: Any) -> Any:
    """What is neither a function nor made of functions comes back as it is."""
    if type(value) is property:
        get, put, delete = (_billed(account, f) for f in (value.fget, value.fset, value.fdel))
        return property(get, put, delete, value.__doc__)
    if type(value) in (classmethod, staticmethod):
        return type(value)(_billed(account, value.__func__))
    if type(value) is functools.cached_property:
        value.func = _billed(account, value.func)
    elif issubclass(type(value), _FUNCTIONS) and not hasattr(value, _DECORATOR):
        value = billed(account)(value)
        setattr(value, _DECORATOR, True)
    return value


def _used_by_jitted_code(module: ModuleType) -> set[str]:
    """Numba compiles the functions that a jitted one calls, and could not compile a wrapper."""
    jitted = (v for v in vars(module).values() if type(v).__module__.startswith("numba."))
    functions = (getattr(value, "py_func", None) for value in jitted)
    return {name for function in functions if function for name in function.__code__.co_names}


def _given_to_a_jit(tree: ast.AST) -> set[str]:
    """The names in `njit(name)`, and of the functions under `@register_jitable` and its like."""
    names = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef):
            if any(_JIT.search(ast.unparse(decorator)) for decorator in node.decorator_list):
                names.add(node.name)
        elif isinstance(node, ast.Call) and _JIT.search(ast.unparse(node.func)):
            names.update(each.id for each in node.args if isinstance(each, ast.Name))
    return names


def _is_special(name: str) -> bool:
    """A glob leaves out `__hash__`, `__getattr__` and their kin, which run constantly."""
    return name.startswith("__") and name.endswith("__") and name not in ("__init__", "__call__")
