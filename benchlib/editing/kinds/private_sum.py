"""A private variable in place of an element of a buffer that a loop stores to again and again.

It is valid if the element's address is the same throughout the loop, nothing else in the loop
touches that buffer under any name, and the loop has no barrier, atomic or `return`. The work item
must also be sure to store there anyway. Or else the new store might lie outside the buffer, or
undo another work item's.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

import attrs

from benchlib.editing.edit import Edit
from benchlib.editing.original import ORDERING, Original
from benchlib.opencl_c.kernel import is_loop
from benchlib.opencl_c.splices import Splice, insertion
from benchlib.opencl_c.syntax import Node, constant

_TYPE = re.compile(r"[(,]\s*(?:__)?global\s+(\w[\w\s]*?)\s*\*[\w\s]*$")


def edits(original: Original) -> Iterator[Edit]:
    body = original.extent(original.main.body.span)
    if not body or re.search(r"\b(goto|switch)\b|#\s*if", original.text[body.start : body.stop]):
        return
    sums, done, names = _Sums(original), set[Node](), list[str]()
    for store in (access.node for access in original.accesses if access.assignment):
        for loop in sums.loops_round(store) if store not in done else ():
            pointer = store.parts[0].token.text
            name = original.unused_name(f"{pointer}_sum", names)
            if (uses := sums.uses(store, loop)) and (splices := sums.splices(uses, loop, name)):
                done.update(uses)
                names.append(name)
                yield Edit(
                    f"a private sum for {original.kernel.quoted(store)}",
                    splices,
                    finding="accumulates in memory",
                    unshared=(pointer,),
                )
                break


class _Sums:
    """A loop here is a whole statement, with the first part of its `for`."""

    def __init__(self, original: Original) -> None:
        self._original, self._kernel = original, original.kernel
        self._ordering = {*self._kernel.builtin_calls(ORDERING)}

    def loops_round(self, store: Node) -> list[Node]:
        """Those that stand directly in braces, the outermost first."""
        kernel, main = self._kernel, self._original.main
        pointer = kernel.declarations.get(store.parts[0]) if store.token.text == "[" else None
        if pointer not in main.parameters or not pointer or not self._original.is_alone(pointer):
            return []
        loops = [each for each in kernel.ancestors(store) if is_loop(each)][::-1]
        whole = (kernel.parents[each] if each.token.text == "for" else each for each in loops)
        return [each for each in whole if kernel.parents[each].token.text == "{"]

    def uses(self, store: Node, loop: Node) -> list[Node]:
        """All in the loop that is the same element, if a variable can stand for it."""
        inside, accesses = self._kernel.reached_from(loop), self._original.accesses
        storages = {s for access in accesses if access.node is store for s in access.storages}
        uses = [a.node for a in accesses if a.node in inside and storages & {*a.storages}]
        jumps = {node.token.text for node in loop.walk() if node.kind == "jump"}
        is_sure = not jumps and self._runs_at_once(store, loop)
        is_owned = is_sure or any(
            self._is_steady(store, s) for s in self._since_a_store(store, loop)
        )
        is_only = all(self._is_same(use, store) for use in uses) and "return" not in jumps
        return uses if is_owned and is_only and self._is_steady(store, [loop]) else []

    def _is_same(self, a: Node, b: Node) -> bool:
        def meaning(node: Node) -> list[object]:
            return [self._kernel.declarations.get(each, each.token.text) for each in node.walk()]

        return self._kernel.spelling(a) == self._kernel.spelling(b) and meaning(a) == meaning(b)

    def _is_steady(self, place: Node, statements: list[Node]) -> bool:
        """Whether its address stays the same in them, and no other work item comes to see it."""
        inside = set().union(*map(self._kernel.reached_from, statements))
        changed = self._changed(inside) | inside
        for node in list(place.walk())[1:]:
            is_pure = node.kind in ("name", "literal", "binary", "unary", "cast", "choice")
            is_pure |= node.kind == "call" and node.token.text.startswith("get_")
            if not is_pure or self._kernel.callees.get(node) or node.type.space:
                return False
            if self._kernel.declarations.get(node) in changed:
                return False
        return self._ordering.isdisjoint(inside)

    def _changed(self, nodes: set[Node]) -> set[Node | None]:
        """The variables that they assign, and all whose address is ever taken."""
        changing = (node for node in nodes if node.kind == "assignment")
        pointing = (node for node in self._kernel.nodes if node.kind == "address")
        targets = [node.parts[0] for node in (*changing, *pointing)]
        while parts := [each for each in targets if each.parts and not each.type.space]:
            targets = [each.parts[0] if each in parts else each for each in targets]
        return {self._kernel.declarations.get(each) for each in targets} - {None}

    def _since_a_store(self, place: Node, loop: Node) -> Iterator[list[Node]]:
        """The statements from each earlier one that stores there, up to the loop."""
        siblings = self._kernel.parents[loop].parts
        before = list(siblings[: siblings.index(loop)])
        for at, statement in enumerate(before):
            first = statement.parts[0] if statement.kind == "sequence" and statement.parts else loop
            if first.kind == "assignment" and self._is_same(first.parts[0], place):
                yield before[at:]

    def _runs_at_once(self, store: Node, loop: Node) -> bool:
        """Whether the first turn of each loop round it surely comes to it."""
        above = list(self._kernel.ancestors(store))[1:]
        return all(
            self._begins(each) if is_loop(each) else each.kind in ("block", "sequence")
            for each in above[: above.index(loop) + 1]
        )

    def _begins(self, loop: Node) -> bool:
        """By the values that its arguments have had in every launch."""
        declarations, changed = self._kernel.declarations, self._changed({*self._kernel.nodes})
        first = self._kernel.parents[loop].parts[0].parts if loop.token.text == "for" else ()
        starts = {
            each if each.kind == "variable" else declarations.get(each.parts[0]): each.parts[-1]
            for each in first
            if each.parts and (each.kind == "variable" or each.token.text == "=")
        }

        def folded(node: Node, starts: dict[Node | None, Node]) -> Node:
            if (variable := declarations.get(node)) is None:
                return attrs.evolve(node, parts=tuple(folded(each, starts) for each in node.parts))
            if variable in starts or (variable.parts and variable not in changed):
                return folded(starts.get(variable) or variable.parts[0], {})
            value = None if variable in changed else self._original.whole_numbers.get(variable)
            return Node("literal", node.token._replace(text=str(value)))

        return bool(constant(folded(loop.parts[0], starts)))

    def splices(self, uses: list[Node], loop: Node, name: str) -> tuple[Splice, ...]:
        """None if a macro makes any of the text."""
        original, pointer = self._original, self._kernel.declarations[uses[0].parts[0]]
        places = [place for use in uses if (place := original.extent(use.span))]
        whole, last = original.extent(loop.span), original.declaration(pointer)[-1:]
        declared = original.extent(last)
        type = declared and _TYPE.search(
            original.text, max(declared.start - 200, 0), declared.start
        )
        previous = original.extent(range(loop.span.start - 1, loop.span.start))
        if len(places) < len(uses) or not (whole and type and previous):
            return ()
        variable: tuple[str | range, ...] = range(*type.span(1)), f" {name}"
        if cleared := self._cleared(uses[0], loop):
            first = Splice(cleared, variable)
        elif loop.token.pragmas:
            first = insertion(
                previous.stop, "\n", *variable, " = ", places[0], ";", like=whole.start
            )
        else:
            first = insertion(whole.start, *variable, " = ", places[0], ";\n", like=whole.start)
        after = insertion(whole.stop, "\n", places[0], f" = {name};", like=whole.start)
        return first, *(Splice(place, (name,)) for place in places), after

    def _cleared(self, place: Node, loop: Node) -> range | None:
        """Where the statement just before the loop sets it, so that the variable can begin so."""
        for statement, *others in self._since_a_store(place, loop):
            if not others and statement.parts[0].token.text == "=":
                return self._original.extent(statement.parts[0].parts[0].span)
        return None
