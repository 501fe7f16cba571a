"""`%load_ext benchlib` and the `%%benchlib` cell magic."""

from __future__ import annotations

import ast
import io
import keyword
import shlex
import tokenize
from typing import Any

from benchlib import api
from benchlib.runtime.undo import Undo

_USAGE = "usage: %%benchlib [NAME] [-o FILE]"
_captures: list[Undo] = []


def load_ipython_extension(shell: Any) -> None:
    """Queues made from now on have profiling on, since a later cell may time them."""

    def magic(line: str, cell: str) -> object:
        """Profile this cell on a benchmark of its own, and display its table.

        %%benchlib [NAME] [-o FILE]

        NAME is a variable that receives the snapshot, and FILE is saved as by `benchlib.save`.
        It times the commands of all queues that were made after `%load_ext benchlib`.
        """
        return _profile(shell, cell, *_parse(line))

    shell.register_magic_function(magic, "cell", "benchlib")
    _captures.append(api.capture())


def unload_ipython_extension(shell: Any) -> None:
    while _captures:
        _captures.pop().undo()


def _parse(line: str) -> tuple[str | None, str | None]:
    from IPython.core.error import UsageError

    from benchlib.formats.writing import check_writable

    output: str | None
    try:
        # Not by POSIX rules, which would take the backslashes out of a Windows path.
        words = [word.strip("\"'") for word in shlex.split(line, posix=False)]
        match words:
            case [*names, "-o", output] | ["-o", output, *names]:
                check_writable(output)
            case names:
                output = None
    except (ValueError, OSError) as error:
        raise UsageError(str(error)) from None
    if names[1:] or any(not name.isidentifier() or keyword.iskeyword(name) for name in names):
        raise UsageError(f"cannot read {line!r}; {_USAGE}")
    return names[0] if names else None, output


def _profile(shell: Any, cell: str, name: str | None, output: str | None) -> object:
    from IPython.display import display

    body, last = _compile(shell, cell)
    with api.use_benchmark(api.Benchmark(sample=True)), api.capture():
        api.reset()
        finished = False
        try:
            exec(body, shell.user_global_ns, shell.user_ns)
            value = eval(last, shell.user_global_ns, shell.user_ns)
            finished = True
            return value
        finally:
            # After Ctrl-C or an error, nobody wants to wait for the device.
            snapshot = api.snapshot() if finished else api.snapshot(timeout=0)
            if name:
                shell.user_ns[name] = snapshot
            display(snapshot)  # type: ignore[no-untyped-call]
            if output:
                api.save(output, snapshot)


def _compile(shell: Any, cell: str) -> tuple[Any, Any]:
    """The cell's statements, and apart from them the last expression, whose value is shown."""
    source = shell.transform_cell(cell)
    filename = shell.compile.cache(source, shell.execution_count, raw_code=cell)
    tree = shell.transform_ast(shell.compile.ast_parse(source, filename))
    last: ast.expr = ast.Constant(None)
    if tree.body and isinstance(tree.body[-1], ast.Expr) and not _ends_in_semicolon(source):
        last = tree.body.pop().value
    expression = ast.fix_missing_locations(ast.Expression(last))
    return shell.compile(tree, filename, "exec"), shell.compile(expression, filename, "eval")


def _ends_in_semicolon(source: str) -> bool:
    """That hides a cell's value. IPython 7 has no way for a magic to ask for this."""
    tokens = tokenize.generate_tokens(io.StringIO(source).readline)
    code = [token.string for token in tokens if token.type != tokenize.COMMENT]
    return "".join(code).rstrip().endswith(";")
