"""Changes the sizes in the user's Python, where a line plainly launches one kernel."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from fractions import Fraction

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

    def splices(
        self, line: int, choice: Choice, is_resized: bool, usual: Size | None
    ) -> Iterator[Splice]:
        """`usual` is the local size of all launches, or empty if that varies."""
        (whole, local), reshaping = self._sizes(line), reshaping_of(choice)
        order, factors = reshaping.order, reshaping.factors
        if order or factors:
            yield Splice(self._range(whole), self._reshaped(whole, order, factors))
        is_new = is_resized and choice.local_size != reshaping.local(self._launch.local_size)
        if is_new or reshaping.local_size:
            yield Splice(self._range(local), (str(choice.local_size),))
        elif order and usual is not None and not isinstance(local, ast.Constant):
            if not usual and not isinstance(local, ast.Tuple | ast.List):  # It may be None.
                raise NotFound
            yield Splice(self._range(local), self._reshaped(local, order))

    def _sizes(self, line: int) -> tuple[ast.expr, ast.expr]:
        calls = (node for node in ast.walk(self._tree) if isinstance(node, ast.Call))
        there = (call for call in calls if call.lineno <= line <= (call.end_lineno or 0))
        found = [sizes for call in there if (sizes := self._sizes_in(call))]
        if len(found) != 1:
            raise NotFound
        return found[0]

    def _sizes_in(self, call: ast.Call) -> tuple[ast.expr, ast.expr] | None:
        """None unless it is a launch, and of no kernel that its function is handed."""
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
        return None if self._is_handed(named["kernel"]) else (named[_SIZES[0]], named[_SIZES[1]])

    def _is_handed(self, kernel: ast.expr) -> bool:
        """Whether a parameter or a loop picks it, as another run may then pick another."""
        given = set[str]()
        for scope in ast.walk(self._tree):
            is_scope = isinstance(scope, ast.FunctionDef | ast.Lambda | ast.For)
            if is_scope and kernel in ast.walk(scope):
                names = ast.walk(getattr(scope, "target", None) or vars(scope)["args"])
                given.update(getattr(each, "arg", getattr(each, "id", "")) for each in names)
        used = {each.id for each in ast.walk(kernel) if isinstance(each, ast.Name)}
        return not isinstance(kernel, ast.Attribute) and bool(used & given - {"self"})

    def _reshaped(self, size: ast.expr, order: Size, factors: tuple[Fraction, ...] = ()) -> _Pieces:
        axes = order or tuple(range(len(factors)))
        scaling = list(map(_times, factors)) or [""] * len(axes)
        if isinstance(size, ast.Tuple | ast.List) and not _has_star(size.elts):
            if len(size.elts) != len(axes):
                raise NotFound
            sides = [(*self._operand(size.elts[at], bool(scaling[at])), scaling[at]) for at in axes]
        elif order and order == tuple(sorted(order, reverse=True)):
            return *self._operand(size, True), "[::-1]"
        elif any(isinstance(each, ast.Call) for each in ast.walk(size)):  # It may have effects.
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


def _has_star(nodes: list[ast.expr]) -> bool:
    return any(isinstance(each, ast.Starred) for each in nodes)


def _times(factor: Fraction) -> str:
    above, below = factor.as_integer_ratio()
    return f" * {above}" * (above > 1) + f" // {below}" * (below > 1)
