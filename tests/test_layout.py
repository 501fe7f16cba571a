"""Data flows one way: record → snapshot → analysis → text, picture or file."""

import ast
import sys

import pytest

import benchlib
from tests.support import REPOSITORY

MAY_IMPORT = {
    "model": {"model"},
    "analysis": {"model", "analysis"},
    "render": {"model", "analysis", "render"},
    "formats": {"model", "analysis", "render", "formats"},
}
HOSTS = {"pytest_plugin.py": {"pytest"}, "ipython.py": {"IPython"}}
"""An integration may import the tool that loads it."""


def imports(node, function=None):
    """(module, the function that imports it), for what is imported at run time."""
    if isinstance(node, ast.Import):
        yield from ((alias.name, function) for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        yield from ((f"{node.module}.{alias.name}", function) for alias in node.names)
    elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
        inside = node.name if isinstance(node, ast.FunctionDef) else function
        for child in ast.iter_child_nodes(node):
            yield from imports(child, inside)


@pytest.mark.parametrize(
    "path", sorted(REPOSITORY.glob("benchlib/**/*.py")), ids=lambda p: f"{p.parent.name}/{p.name}"
)
def test_imports_follow_the_arrows(path):
    package = path.relative_to(REPOSITORY / "benchlib").parts[0]
    outside = {"attrs", *HOSTS.get(path.name, ()), *(["pyopencl"] if package == "opencl" else [])}
    for module, function in imports(ast.parse(path.read_text(encoding="utf-8"))):
        top, inner, *_ = [*module.split("."), None]
        if top != "benchlib":
            assert top in (sys.stdlib_module_names - {"contextvars"}) | outside
        elif package in MAY_IMPORT:
            displays = function in ("__str__", "_repr_html_", "format_report") and inner == "render"
            assert inner in MAY_IMPORT[package] or displays, module


def test_every_public_name_exists_and_is_in_the_manual():
    manual = "".join(page.read_text(encoding="utf-8") for page in REPOSITORY.glob("docs/*.md"))
    for module in (benchlib, benchlib.analysis):
        for name in module.__all__:
            assert getattr(module, name).__doc__, name
            assert name in manual
