"""Imports go down only, also inside functions and by name in a string."""

import ast
import re
import sys

import pytest

import benchlib
from tests.support import REPOSITORY

PACKAGE = REPOSITORY / "benchlib"
RIGHT_ABOVE = {
    "model": [],
    "runtime": ["model"],
    "opencl_c": ["model"],
    "accounts": ["runtime"],
    "intercept": ["runtime", "opencl_c"],
    "analysis": ["runtime"],
    "hardware": ["runtime"],
    "render": ["analysis"],
    "peers": ["render"],
    "formats": ["peers"],
    "recording": ["accounts", "intercept", "analysis"],
    "api": ["recording", "formats"],
    "integrations": ["api"],
    "tuning": ["accounts", "intercept", "formats", "hardware"],
    "explaining": ["tuning"],
    "editing": ["explaining"],
    "cli": ["integrations", "editing"],
    "public": ["cli"],
}
PUBLIC = {"__init__.py", "__main__.py", "analysis/__init__.py"}
"""The files that gather public names. They stand on top, wherever they lie."""
THIRD_PARTY = {
    "": {"attrs"},
    "intercept/wrappers/": {"pyopencl"},
    "hardware/": {"pyopencl"},
    "tuning/tap/": {"pyopencl"},
    "tuning/worker/": {"pyopencl"},
    "explaining/worker.py": {"pyopencl"},
    "integrations/ipython.py": {"IPython"},
    "integrations/pytest_benchlib/": {"pytest", "_pytest"},
}


def below(layer):
    return {layer}.union(*map(below, RIGHT_ABOVE[layer]))


def file_of(module):
    """The file that defines this dotted name, relative to the package."""
    parts = module.split(".")[1:]
    for length in range(len(parts), -1, -1):
        stem = "/".join(parts[:length])
        for file in (f"{stem}.py", f"{stem}/__init__.py".lstrip("/")):
            if (PACKAGE / file).is_file():
                return file
    raise LookupError(module)


def layer_of(file):
    return "public" if file in PUBLIC else file.partition("/")[0].removesuffix(".py")


def imports(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Constant) and re.fullmatch(
            r"benchlib(\.\w+){2,}", str(node.value)
        ):
            yield node.value


@pytest.mark.parametrize(
    "file", sorted(p.relative_to(PACKAGE).as_posix() for p in PACKAGE.rglob("*.py"))
)
def test_imports_go_down(file):
    outside = set().union(*(names for at, names in THIRD_PARTY.items() if file.startswith(at)))
    for module in imports(ast.parse((PACKAGE / file).read_text(encoding="utf-8"))):
        if (top := module.partition(".")[0]) == "benchlib":
            assert layer_of(file_of(module)) in below(layer_of(file)), module
        else:
            assert top in (sys.stdlib_module_names - {"contextvars"}) | outside


def test_every_public_name_exists_and_is_in_the_manual():
    manual = "".join(page.read_text(encoding="utf-8") for page in REPOSITORY.glob("docs/*.md"))
    for module in (benchlib, benchlib.analysis):
        for name in module.__all__:
            assert getattr(module, name).__doc__, name
            assert name in manual
