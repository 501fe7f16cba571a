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

_Pieces = tuple[str | range, ...]


class LaunchLines:
    """Of one file. It raises `NotFound`."""

    def __init__(self, text: str, launch: Launch) -> None:
        # Neither a byte order mark nor another encoding's letters can be parsed as text.
        self._text = re.sub("[\udc80-\udcff]", "_", text.replace("\ufeff", "\f"))
        self._launch, self._lines = launch, line_ranges(text)
        try:
            self._tree = ast.parse(self._text)
        except (SyntaxError, ValueError):
            raise NotFound from None

    def splices(
        self, line: int, choice: Choice, is_resized: bool, usual: Size | None
    ) -> Iterator[Splice]:
        """`usual` is the local size of all launches, or empty if that varies."""
        whole, local = self._sizes(line)
        reshaping = reshaping_of(choice)
        if reshaping.order or reshaping.factors:
            yield Splice(
                self._range(whole), self._reshaped(whole, reshaping.order, reshaping.factors)
            )
        if is_resized and choice.local_size != (usual and reshaping.ordered(usual)):
            yield Splice(self._range(local), (str(choice.local_size),))
        elif reshaping.order and usual is not None and not isinstance(local, ast.Constant):
            if not usual and not isinstance(local, ast.Tuple | ast.List):  # It may be None.
                raise NotFound
            yield Splice(self._range(local), self._reshaped(local, reshaping.order))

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
        is_starred = [isinstance(each, ast.Starred) for each in given]
        if getattr(call.func, "attr", getattr(call.func, "id", "")) == _ENQUEUE:
            named |= dict(zip(("queue", "kernel", *_SIZES), given, strict=False))
        elif len(given) == 3 + len(self._launch.arguments) or any(is_starred[3:]):
            named |= dict(zip(("kernel", *_SIZES), (call.func, *given[1:3]), strict=True))
        if (
            any(is_starred[:3])
            or named.keys() & {None, "g_times_l"}
            or {"kernel", *_SIZES} - {*named}
        ):
            return None
        whole, local = (named[name] for name in _SIZES)
        return (
            None
            if isinstance(local, ast.Starred) or self._is_handed(named["kernel"])
            else (whole, local)
        )

    def _is_handed(self, kernel: ast.expr) -> bool:
        """Whether a parameter or a loop picks it, as another run may then pick another."""
        if isinstance(kernel, ast.Attribute):
            return False
        given = set[str]()
        for scope in ast.walk(self._tree):
            if isinstance(scope, ast.FunctionDef | ast.Lambda | ast.For) and kernel in ast.walk(
                scope
            ):
                names = ast.walk(scope.target if isinstance(scope, ast.For) else scope.args)
                given.update(getattr(each, "arg", getattr(each, "id", "")) for each in names)
        return any(
            isinstance(each, ast.Name) and each.id in given - {"self"} for each in ast.walk(kernel)
        )

    def _reshaped(self, size: ast.expr, order: Size, factors: tuple[Fraction, ...] = ()) -> _Pieces:
        axes = order or tuple(range(len(factors)))
        scaling = [
            f" * {by.numerator}" * (by.numerator > 1)
            + f" // {by.denominator}" * (by.denominator > 1)
            for by in factors or [Fraction(1)] * len(axes)
        ]
        if isinstance(size, ast.Tuple | ast.List) and not any(
            isinstance(each, ast.Starred) for each in size.elts
        ):
            if len(size.elts) != len(axes):
                raise NotFound
            sides = [self._operand(size.elts[at], bool(scaling[at])) for at in axes]
        elif order == tuple(sorted(order, reverse=True)) and order:
            return *self._operand(size, True), "[::-1]"
        elif any(isinstance(each, ast.Call) for each in ast.walk(size)):  # It may have effects.
            raise NotFound
        else:
            sides = [(*self._operand(size, True), f"[{at}]") for at in axes]
        pieces = [
            piece
            for at, side in zip(axes, sides, strict=True)
            for piece in (", ", *side, scaling[at])
        ]
        return "(", *pieces[1:], ",)" if len(axes) == 1 else ")"

    def _operand(self, node: ast.expr, binds: bool) -> _Pieces:
        is_atom = isinstance(
            node, ast.Name | ast.Attribute | ast.Subscript | ast.Call | ast.Constant
        )
        is_bare = is_atom or not (binds or isinstance(node, ast.NamedExpr))
        return (self._range(node),) if is_bare else ("(", self._range(node), ")")

    def _range(self, node: ast.expr) -> range:
        """The parser counts columns in bytes."""
        ends = (node.lineno, node.col_offset), (node.end_lineno or 0, node.end_col_offset)
        starts = ((self._lines[line - 1], column) for line, column in ends)
        return range(
            *(
                at.start + len(self._text[at.start : at.stop].encode()[:n].decode())
                for at, n in starts
            )
        )
