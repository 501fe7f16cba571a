"""`%load_ext benchlib` and the `%%benchlib` cell magic."""

from __future__ import annotations

import argparse
import ast
import io
import keyword
import shlex
import tokenize
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from inspect import CO_COROUTINE
from types import CodeType
from typing import Any, NoReturn

from benchlib import api
from benchlib.runtime import notebook

_CALL = "get_ipython().run_cell_magic('benchlib', "
"""How IPython's code for the magic begins."""
_transformers: dict[object, object] = {}


def load_ipython_extension(shell: Any) -> None:
    def magic(line: str, cell: str) -> object:
        """Profile this cell on a benchmark of its own, and display its report.

        %%benchlib [NAME] [-o FILE] [--view lines] [--no-advice] ...

        NAME is a variable that receives the snapshot, and FILE is saved as by `benchlib.save`.
        The other flags are those of `benchlib show`.
        """
        __tracebackhide__ = True
        arguments, parts = _parse(line), _compile(shell, cell)
        awaits = any(code.co_flags & CO_COROUTINE for code in parts)
        return (_profile_awaiting if awaits else _profile)(shell, arguments, parts)

    shell.register_magic_function(magic, "cell", "benchlib")
    shell.input_transformers_post.append(_transformers.setdefault(shell, partial(_await, shell)))


def unload_ipython_extension(shell: Any) -> None:
    del shell.magics_manager.magics["cell"]["benchlib"]
    shell.input_transformers_post.remove(_transformers.pop(shell))


def _await(shell: Any, lines: list[str]) -> list[str]:
    """A magic cannot await. So IPython is made to await the magic, where its cell does."""
    if not (len(lines) == 1 and lines[0].startswith(_CALL)):
        return lines
    _, cell = ast.literal_eval("(" + lines[0].removeprefix(_CALL))
    source = _source(shell, cell)
    try:
        shell.compile.ast_parse(source)
    except SyntaxError:  # IPython shows that without the magic's frames, if it meets it itself.
        return source.splitlines(keepends=True)
    return [f"await {lines[0]}"] if shell.should_run_async(cell, transformed_cell=source) else lines


def _source(shell: Any, cell: str) -> str:
    """IPython drops blank lines at the top, and the magic's own. The notebook counts them."""
    skipped = 1 + cell[: len(cell) - len(cell.lstrip())].count("\n")
    return "\n" * skipped + str(shell.transform_cell(cell))


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        from IPython.core.error import UsageError

        raise UsageError(f"{message}. {' '.join(self.format_usage().split())}") from None


def _parse(line: str) -> argparse.Namespace:
    from benchlib.formats.writing import check_writable
    from benchlib.render import options

    parser = _Parser(prog="%%benchlib", add_help=False)
    parser.add_argument("name", nargs="?", metavar="NAME")
    parser.add_argument("-o", dest="output", metavar="FILE")
    options.add_view(parser)
    options.add(parser)
    try:
        # Not by POSIX rules, which would take the backslashes out of a Windows path.
        arguments = parser.parse_args([w.strip("\"'") for w in shlex.split(line, posix=False)])
        if arguments.output is not None:
            check_writable(arguments.output)
    except (ValueError, OSError) as error:
        parser.error(str(error))
    if (name := arguments.name) and (not name.isidentifier() or keyword.iskeyword(name)):
        parser.error(f"{name!r} cannot be the name of a variable")
    return arguments


# runtime/provenance.py knows these two by name: a call path begins below them.


def _profile(shell: Any, arguments: argparse.Namespace, parts: list[CodeType]) -> object:
    __tracebackhide__ = True
    with _reporting(shell, arguments):
        for code in parts:
            value = eval(code, shell.user_global_ns, shell.user_ns)
    return value


async def _profile_awaiting(
    shell: Any, arguments: argparse.Namespace, parts: list[CodeType]
) -> object:
    __tracebackhide__ = True
    with _reporting(shell, arguments):
        for code in parts:
            value = eval(code, shell.user_global_ns, shell.user_ns)
            value = await value if code.co_flags & CO_COROUTINE else value
    return value


@contextmanager
def _reporting(shell: Any, arguments: argparse.Namespace) -> Iterator[None]:
    from IPython.display import display

    from benchlib.render import options
    from benchlib.render.notebook import html_table
    from benchlib.render.sheet import Sheet
    from benchlib.render.table import table

    with api.use_benchmark(api.Benchmark(sample=True)) as benchmark:
        benchmark.reset()
        timeout = 0.0  # After Ctrl-C or an error, nobody wants to wait for the device.
        try:
            yield
            timeout = api.TIMEOUT_S
        finally:
            snapshot, chosen = benchmark.snapshot(timeout), options.chosen(arguments)
            if arguments.name:
                shell.user_ns[arguments.name] = snapshot
            text = table(snapshot, Sheet(chosen.pop("width", Sheet().width)), **chosen)
            shown = {"text/plain": text, "text/html": html_table(snapshot, **chosen)}
            display(shown, raw=True)  # type: ignore[no-untyped-call]
            if arguments.output:
                api.save(arguments.output, snapshot)


def _compile(shell: Any, cell: str) -> list[CodeType]:
    """The cell's statements, and apart from them the last expression, whose value is shown."""
    source, number = _source(shell, cell), len(notebook.history()) - 1
    file = shell.compile.cache(source, number, raw_code=f"%%benchlib\n{cell}")
    notebook.magic_cells[file] = number
    tree = shell.transform_ast(shell.compile.ast_parse(source, file))
    last: ast.expr = ast.Constant(None)
    if tree.body and isinstance(tree.body[-1], ast.Expr) and not _ends_in_semicolon(source):
        last = tree.body.pop().value
    expression = ast.fix_missing_locations(ast.Expression(last))
    with shell.compile.extra_flags(ast.PyCF_ALLOW_TOP_LEVEL_AWAIT if shell.autoawait else 0):
        return [shell.compile(tree, file, "exec"), shell.compile(expression, file, "eval")]


def _ends_in_semicolon(source: str) -> bool:
    """That hides a cell's value. IPython 7 has no way for a magic to ask for this."""
    tokens = tokenize.generate_tokens(io.StringIO(source).readline)
    code = [token.string for token in tokens if token.type != tokenize.COMMENT]
    return "".join(code).rstrip().endswith(";")
