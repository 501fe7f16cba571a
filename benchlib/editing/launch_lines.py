"""Changes the sizes in the user's Python, where a line plainly launches one kernel."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from fractions import Fraction
from itertools import chain

from benchlib.editing.users_text import NotFound, line_ranges
from benchlib.opencl_c.splices import Splice
from benchlib.tuning.launch import Choice, Launch, Size
from benchlib.tuning.patched import reshaping_of

_ENQUEUE = "enqueue_nd_range_kernel"
_SIZES = "global_work_size", "local_work_size"
_PARAMETERS = "queue", "kernel", *_SIZES, "global_work_offset", "wait_for", "g_times_l"
_ATOMS = ast.Name, ast.Attribute, ast.Subscript, ast.Call, ast.Constant

_Pieces = tuple[str | range, ...]


def parsed(text: str) -> ast.Module:
    try:
        return ast.parse(_legible(text))
    except (SyntaxError, ValueError):
        raise NotFound from None


def _legible(text: str) -> str:
    """Neither a byte order mark nor another encoding's letters can be parsed as text."""
    return re.sub("[\udc80-\udcff]", "_", text.replace("\ufeff", "\f"))


class LaunchLines:
    """Of one file. It raises `NotFound`."""

    def __init__(self, text: str, launch: Launch) -> None:
        self._text, self._tree = _legible(text), parsed(text)
        self._launch, self._lines = launch, line_ranges(text)

    def splices(self, line: int, choice: Choice, is_resized: bool) -> Iterator[Splice]:
        (whole, local), reshaping = self._sizes(line), reshaping_of(choice)
        order, factors = reshaping.order, reshaping.factors
        if order or factors:
            yield Splice(self._range(whole), self._reshaped(whole, order, factors))
        is_new = is_resized and choice.local_size != reshaping.local(self._launch.local_size)
        if is_new or reshaping.local_size:
            yield Splice(self._range(local), (str(choice.local_size),))
        elif order and isinstance(local, ast.Tuple | ast.List):
            yield Splice(self._range(local), self._reshaped(local, order))
        elif order and not isinstance(local, ast.Constant):  # In some run it may be None.
            if _has_call(local):
                raise NotFound
            pieces = *self._operand(local, True), " and ", *self._reshaped(local, order)
            yield Splice(self._range(local), pieces)

    def _sizes(self, line: int) -> tuple[ast.expr, ast.expr]:
        calls = (node for node in ast.walk(self._tree) if isinstance(node, ast.Call))
        there = (call for call in calls if call.lineno <= line <= (call.end_lineno or 0))
        found = [sizes for call in there if (sizes := self._sizes_in(call))]
        if len(found) != 1:
            raise NotFound
        return found[0]

    def _sizes_in(self, call: ast.Call) -> tuple[ast.expr, ast.expr] | None:
        """None unless it is a launch, and always of one kernel."""
        given, named = call.args, {each.arg: each.value for each in call.keywords}
        if getattr(call.func, "attr", getattr(call.func, "id", "")) == _ENQUEUE:
            named |= dict(zip(_PARAMETERS, given, strict=False))
        elif len(given) == 3 + len(self._launch.arguments) or (
            _has_star(given[3:]) and "q" in ast.unparse(given[0]).lower()  # As a queue's name has.
        ):
            given = [given[0], call.func, *given[1:3]]
            named |= dict(zip(_PARAMETERS, given, strict=False))
        is_product = getattr(named.get("g_times_l", ast.Constant(False)), "value", True)
        if _has_star(given) or is_product or None in named or {*_PARAMETERS[:4]} - {*named}:
            return None
        return None if self._may_vary(named["kernel"]) else (named[_SIZES[0]], named[_SIZES[1]])

    def _may_vary(self, kernel: ast.expr) -> bool:
        """Whether another run may launch another kernel there."""
        spelled, values = ast.unparse(kernel), dict[str, ast.expr]()
        for node in ast.walk(self._tree):
            if isinstance(node, ast.Assign):
                if spelled in map(ast.unparse, chain(*map(_names, node.targets))):
                    values[ast.unparse(node.value)] = node.value
            elif isinstance(node, ast.FunctionDef | ast.Lambda | ast.For):
                given = ast.walk(node.target if isinstance(node, ast.For) else node.args)
                names = (getattr(each, "arg", getattr(each, "id", None)) for each in given)
                if spelled in names and kernel in ast.walk(node):
                    return True
        values.pop("None", None)
        parts = chain(*map(ast.walk, (kernel, *values.values())))
        return len(values) > 1 or any(map(_is_choice, parts))

    def _reshaped(self, size: ast.expr, order: Size, factors: tuple[Fraction, ...] = ()) -> _Pieces:
        axes = order or tuple(range(len(factors)))
        scaling = list(map(_times, factors)) or [""] * len(axes)
        if isinstance(size, ast.Tuple | ast.List) and not _has_star(size.elts):
            if len(size.elts) != len(axes):
                raise NotFound
            sides = [(*self._operand(size.elts[at], bool(scaling[at])), scaling[at]) for at in axes]
        elif order and order == tuple(sorted(order, reverse=True)):
            return *self._operand(size, True), "[::-1]"
        elif _has_call(size):
            raise NotFound
        else:
            sides = [(*self._operand(size, True), f"[{at}]{scaling[at]}") for at in axes]
        pieces = [piece for side in sides for piece in (", ", *side)]
        return "(", *pieces[1:], ",)" if len(axes) == 1 else ")"

    def _operand(self, node: ast.expr, binds: bool) -> _Pieces:
        is_bare = isinstance(node, _ATOMS) or not (binds or isinstance(node, ast.NamedExpr))
        return (self._range(node),) if is_bare else ("(", self._range(node), ")")

    def _range(self, node: ast.expr) -> range:
        end = self._offset(node.end_lineno or 0, node.end_col_offset or 0)
        return range(self._offset(node.lineno, node.col_offset), end)

    def _offset(self, line: int, column: int) -> int:
        """The parser counts columns in bytes."""
        at = self._lines[line - 1]
        return at.start + len(self._text[at.start : at.stop].encode()[:column].decode())


def _names(target: ast.expr) -> list[ast.expr]:
    return list(chain(*map(_names, target.elts))) if isinstance(target, ast.Tuple) else [target]


def _has_star(nodes: list[ast.expr]) -> bool:
    return any(isinstance(each, ast.Starred) for each in nodes)


def _has_call(node: ast.expr) -> bool:
    """Such an expression may have effects, and so must not be written twice."""
    return any(isinstance(each, ast.Call) for each in ast.walk(node))


def _is_choice(node: ast.AST) -> bool:
    if isinstance(node, ast.Call) and re.search(r"\b(getattr|Kernel)$", ast.unparse(node.func)):
        return not all(isinstance(each, ast.Constant) for each in node.args[1:])
    is_looked_up = isinstance(node, ast.Subscript) and not isinstance(node.slice, ast.Constant)
    return is_looked_up or isinstance(node, ast.IfExp | ast.BoolOp)


def _times(factor: Fraction) -> str:
    above, below = factor.as_integer_ratio()
    return f" * {above}" * (above > 1) + f" // {below}" * (below > 1)
