"""Products in place of `pow` with a small whole exponent.

It is valid if the exponent is written as a number, and the base can be computed twice without
effect. The last bits may change.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

from benchlib.editing.edit import Edit
from benchlib.editing.original import ORDERING, Original
from benchlib.opencl_c.ingredients import WITH_SECOND_RESULT
from benchlib.opencl_c.splices import Splice
from benchlib.opencl_c.syntax import Node

MOST_EXPONENT = 8


def edits(original: Original) -> Iterator[Edit]:
    calls = original.kernel.builtin_calls("pown?")
    if splices := tuple(filter(None, (_product(original, call) for call in calls))):
        yield Edit("products in place of pow", splices, finding="costly math", may_round=True)


def _product(original: Original, call: Node) -> Splice | None:
    kernel, (base, power) = original.kernel, call.parts
    name = original.tokens.index(call.token, call.span.start)
    between = original.extent(range(name + 1, power.span.start))  # From the bracket to the comma.
    whole, exponent = original.extent(range(name, power.span.stop + 1)), _exponent(power)
    with_effects = kernel.builtin_calls("|".join([ORDERING, *WITH_SECOND_RESULT]))
    is_pure = not any(
        each.kind == "assignment" or kernel.callees.get(each) or each in with_effects
        for each in base.walk()
    )
    if not (whole and between and is_pure and base.type.floats and exponent):
        return None
    text = original.text[between.start + 1 : between.stop - 1]
    if "//" in text:
        return None
    start = between.start + 1 + len(text) - len(text.lstrip())
    factor: list[str | range] = [range(start, start + len(text.strip()))]
    if base.kind not in ("name", "element", "member", "call") or not original.extent(base.span):
        factor = ["(", *factor, ")"]
    product = [*factor, " * "] * (abs(exponent) - 1) + factor
    if exponent < 0:
        product = ["1 / (", *product, ")"]
    parent = kernel.parents[call]
    is_loose = (
        parent.kind in ("assignment", "variable", "call", "jump") and not parent.token.made_by
    )
    is_loose |= parent.kind == "binary" and parent.token.text in "+-" and not parent.token.made_by
    return Splice(whole, tuple(product if is_loose else ["(", *product, ")"]))


def _exponent(node: Node) -> int:
    """0 if it is no small whole number. A macro's value may differ in another build."""
    if node.kind == "cast" and node.type.name in ("float", "double"):
        return _exponent(node.parts[0])
    if node.kind == "unary" and node.token.text == "-":
        return -_exponent(node.parts[0])
    if node.kind == "literal" and not node.token.made_by:
        with suppress(ValueError):
            value = float(node.token.text.rstrip("fF"))
            return int(value) if value.is_integer() and value <= MOST_EXPONENT else 0
    return 0
