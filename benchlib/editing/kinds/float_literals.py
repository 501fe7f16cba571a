"""Float literals in place of double ones, which make a whole expression run in double.

It is valid in a kernel that names no doubles, for literals that no other kernel shares and that a
float can hold. Their expression must end as a float: in a comparison or an integer, a change of
the last bits could become a large one.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import takewhile

from benchlib.editing.edit import Edit
from benchlib.editing.original import Original
from benchlib.opencl_c.splices import Splice
from benchlib.opencl_c.syntax import Node

SMALLEST = 1e-30

_ROUNDING = re.compile(r"(floor|ceil|round|trunc|rint|fmod|step|sign)$")


def edits(original: Original) -> Iterator[Edit]:
    kernel = original.kernel
    words = (
        token.text for each in kernel.routines for token in original.written(each.function.span)
    )
    types = (node.type for node in kernel.declarations.values())
    if any("double" in word for word in words) or any((t.of or t).holds_double for t in types):
        return
    literals = {
        node.token.offset: node.token.text
        for node in kernel.nodes
        if node.kind in ("literal", "name") and node.type.floats == "double"
        if node not in kernel.declarations and _is_computed_with(original, node)
        if original.is_own(node.token)
    }
    splices = tuple(
        Splice(range(at, at + len(text)), (text + ("_F" if text.startswith("M_") else "f"),))
        for at, text in literals.items()
    )
    if splices:
        yield Edit("float literals", splices, finding="costly math", may_round=True)


def _is_computed_with(original: Original, literal: Node) -> bool:
    """Not if it is only stored."""
    value = 1 if literal.kind == "name" else float(literal.token.text)
    above = (each for each in original.kernel.ancestors(literal) if each.kind != "unary")
    users = list(takewhile(_is_expression, above))
    is_float = all(each.type.floats and not _ROUNDING.match(each.token.text) for each in users)
    is_stored = not users or users[0].kind in ("variable", "cast") or users[0].token.text == "="
    return is_float and not is_stored and (value == 0 or SMALLEST < value < 1 / SMALLEST)


def _is_expression(node: Node) -> bool:
    return node.kind not in ("block", "sequence", "loop", "jump") and node.token.text != "if"
