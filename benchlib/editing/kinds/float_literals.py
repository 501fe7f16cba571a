"""Float literals in place of double ones, which make a whole expression run in double.

It is valid in a kernel that has no buffer, argument, variable or cast of doubles, and for literals
that no other kernel shares. The last bits may change.
"""

from __future__ import annotations

from collections.abc import Iterator

from benchlib.editing.edit import Edit
from benchlib.editing.original import Original
from benchlib.opencl_c.splices import Splice
from benchlib.opencl_c.syntax import Node


def edits(original: Original) -> Iterator[Edit]:
    kernel = original.kernel
    declared = [node for node in kernel.nodes if node.kind in ("variable", "cast")]
    types = [node.type for node in declared + [p for r in kernel.routines for p in r.parameters]]
    if any((type.of or type).holds_double for type in types):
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
    user = next(each for each in original.kernel.ancestors(literal) if each.kind != "unary")
    return user.kind in ("binary", "call", "choice", "assignment") and user.token.text != "="
