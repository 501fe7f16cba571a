"""Cuts a kernel into stretches: statements that always run together, and so share a counter."""

from __future__ import annotations

import re

import attrs

from benchlib.opencl_c.kernel import Kernel, is_loop
from benchlib.opencl_c.syntax import Node

COSTLY_FUNCTIONS = (
    r"a?(sin|cos|tan)(h|pi)?|atan2(pi)?|sincos|exp(2|10|m1)?|log(2|10|1p)?|pow[nr]?|rootn|r?sqrt"
    r"|cbrt|hypot|erfc?|[lt]gamma|fmod|length|distance|normalize"
)


@attrs.define(eq=False)
class Stretch:
    start: Node
    """Its first statement."""
    decider: Node | None = None
    """The branch or the loop that leads into it, or the statement before it that may jump."""
    outer: Stretch | None = None
    """The one in which its decider stands, or else the first call of its function."""
    turn: Stretch | None = None
    """The first one in the body of the innermost loop round it."""
    operations: int = 0
    """A rough measure of what one run of it costs."""

    @property
    def is_loop_body(self) -> bool:
        return self.turn is self


class Stretches:
    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self.all: list[Stretch] = []
        """Every work item runs the first one once."""
        self.of: dict[Node, Stretch] = {}
        self.sure: set[Node] = set()
        """The nodes that run exactly as often as their stretch."""
        for routine in kernel.routines:
            self._visit(routine.body, first := self._begin(routine.body), is_sure=True)
            first.outer = self.of[routine.calls[0]] if routine.calls else None

    def _begin(self, start: Node, decider: Node | None = None) -> Stretch:
        outer = self.of[decider] if decider else None
        self.all.append(stretch := Stretch(start, decider, outer, outer and outer.turn))
        if decider and is_loop(decider) and start is decider.parts[1]:
            stretch.turn = stretch
        return stretch

    def _visit(self, node: Node, stretch: Stretch, is_sure: bool) -> None:
        self.of[node] = stretch
        self.sure.update([node] if is_sure else ())
        stretch.operations += operations_of(node)
        if node.kind == "block" and node.token.text != "for":
            self._visit_block(node, stretch, is_sure)
        elif is_loop(node):
            body = self._begin(node.parts[1], node)
            for part in node.parts:
                self._visit(part, body, part is node.parts[1])
        elif node.token.text in ("if", "switch") and node.kind in ("choice", "loop"):
            self._visit(node.parts[0], stretch, is_sure)
            for branch in node.parts[1:]:
                self._visit(branch, self._begin(branch, node), is_sure=True)
        else:
            may_skip = node.kind == "choice" or node.token.text in ("&&", "||")
            for part in node.parts:
                self._visit(part, stretch, is_sure and (part is node.parts[0] or not may_skip))

    def _visit_block(self, block: Node, stretch: Stretch, is_sure: bool) -> None:
        jumper = None
        for statement in block.parts:
            if self._kernel.tokens[statement.span.start - 1].text == ":":  # It has a label.
                decider = self._kernel.parents.get(block, block)
                stretch, is_sure = self._begin(statement, decider), True
            elif jumper:
                stretch, is_sure = self._begin(statement, jumper), True
            self._visit(statement, stretch, is_sure)
            jumper = statement if any(node.kind == "jump" for node in statement.walk()) else None


def operations_of(node: Node) -> int:
    """A rough measure of what it costs, without its parts."""
    if node.kind == "call":
        return 20 if re.fullmatch(COSTLY_FUNCTIONS, node.token.text) else 1
    if node.token.text in ("/", "%", "/=", "%="):
        return 8
    if node.kind == "element":
        return 4 if node.type.space else 1
    return node.kind in ("binary", "assignment", "choice", "loop")
