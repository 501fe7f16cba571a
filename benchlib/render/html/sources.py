"""Reads the program's source from disk, as far as it is known to be what the run executed.

A saved run can come from a stranger and name any file, and the page may go back to that stranger.
"""

from __future__ import annotations

import ast
import os
import platform
import tokenize
import warnings
from collections.abc import Iterator
from contextlib import nullcontext
from typing import NamedTuple

from benchlib.model.snapshot import Snapshot
from benchlib.runtime import texts

MAX_BYTES = 500_000
"""Of all the files in one page."""
MIN_QUOTED = 12
"""Characters. Anyone could guess a shorter line, such as `return x`."""
LONG_LINE = 100
"""Of a line longer than this, a run may have saved only the start."""

_SCOPES = ast.FunctionDef, ast.AsyncFunctionDef, ast.For, ast.While, ast.With


class Text(NamedTuple):
    lines: dict[int, str]
    """By number."""
    remark: str | None = None
    """Why these are not all the lines of the file."""


class _Unfit(Exception):
    """Why a file is not shown, as the end of a sentence about it."""


class Reader:
    """Reads files until the page has had its fill."""

    def __init__(self, snapshot: Snapshot) -> None:
        pids, hosts = {p.pid for p in snapshot.processes}, {p.host for p in snapshot.processes}
        ours = {os.getpid(), *texts.recorded_by}
        self._recorded_here = not pids.isdisjoint(ours) and hosts == {platform.node()}
        self._bytes_left = MAX_BYTES

    def read(self, path: str, saved: dict[int, str]) -> Text:
        """`saved` holds the lines of this file whose text is in the run."""
        try:
            lines = self._verified(path, saved)
            if self._recorded_here:
                return Text(lines)
            numbers = {*saved, *_quoted_scopes(lines, saved)}
        except _Unfit as why:
            return Text(saved, f"This file {why}, so only the lines saved with the run are shown.")
        return Text(
            {number: lines[number] for number in numbers},
            "This page was made from a saved run, so it holds only the functions and loops "
            "from which that run quotes a line.",
        )

    def _verified(self, path: str, saved: dict[int, str]) -> dict[int, str]:
        copy = texts.copies.get(path) if self._recorded_here else None
        try:
            if not (copy or os.path.isfile(path)):
                raise _Unfit("was not found")
            if not saved:
                raise _Unfit("may have been edited during the run")
            if not (self._recorded_here or os.path.realpath(path).endswith(".py")):
                raise _Unfit("is not known to be the run's source")
            size = sum(map(len, copy.lines)) if copy else os.path.getsize(path)
            if size > self._bytes_left:
                raise _Unfit(f"would take the page's source past {MAX_BYTES // 1000} kB")
            with nullcontext(copy.lines) if copy else tokenize.open(path) as stream:
                lines = {number: line.rstrip() for number, line in enumerate(stream, 1)}
        except (OSError, SyntaxError, ValueError, LookupError):
            raise _Unfit("could not be read") from None
        if not all(_is_same(lines.get(number, ""), text) for number, text in saved.items()):
            raise _Unfit("has changed since the run")
        self._bytes_left -= size
        return lines


def _is_same(line: str, saved: str) -> bool:
    line = line.strip()
    return line.startswith(saved) if len(saved) > LONG_LINE else line == saved


def _quoted_scopes(lines: dict[int, str], saved: dict[int, str]) -> Iterator[int]:
    """The lines of each function, loop and `with` of which the run proves some knowledge.

    A file's first import is easy to guess, so it vouches for no constant beside it.
    """
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Python gave them when the program ran.
            todo: list[ast.AST] = [ast.parse("\n".join(lines.values()))]
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise _Unfit("is not Python that this interpreter can read") from None
    while todo:
        node = todo.pop()
        if not isinstance(node, _SCOPES):
            todo += ast.iter_child_nodes(node)
            continue
        numbers = range(node.lineno, (node.end_lineno or node.lineno) + 1)
        if sum(len(saved.get(number, "")) for number in numbers) >= MIN_QUOTED:
            yield from numbers
