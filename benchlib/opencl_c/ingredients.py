"""What each value of a kernel may be made of, and so where each pointer may point.

An ingredient is a node: a read of shared memory, a call of a builtin, an assignment, an early
return, a kernel's scalar parameter, or the `storage` that a pointer points into. A variable holds
at once all that is ever stored in it.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from benchlib.opencl_c.kernel import Kernel
from benchlib.opencl_c.syntax import Node
from benchlib.opencl_c.tokens import Unreadable
from benchlib.opencl_c.types import Type

SHARED = ("global", "local", "constant")
PLACES = ("name", "element", "member")
WITH_SECOND_RESULT = ("sincos", "fract", "modf", "frexp", "remquo", "lgamma_r")

_STORING = re.compile("|".join([r"vstore\w*", *WITH_SECOND_RESULT]))
"""They store what comes of their first argument through their last."""


class Ingredients:
    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self.parameters = [_seen_from_inside(each) for each in kernel.main.parameters]
        """What each stands for: a node of the kind "storage", or for a scalar "argument"."""
        self._storage: dict[Node, Node] = {}
        self._contents: dict[Node, set[Node]] = defaultdict(set)
        for variable, given in zip(kernel.main.parameters, self.parameters, strict=True):
            self._contents[self.storage(variable)].add(given)
        flows, size = list(self._flows()), -1
        for target, value in flows:
            _check_spaces(target.type, value)
        while size != (size := sum(map(len, self._contents.values()))):
            for target, value in flows:
                self._store(target, value)

    def storage(self, variable: Node) -> Node:
        """The node that stands for a variable's memory."""
        if variable not in self._storage:
            self._storage[variable] = Node("storage", variable.token, type=variable.type)
        return self._storage[variable]

    def _flows(self) -> Iterator[tuple[Node, Node]]:
        """Each place, variable or function's body, with a value that it gets."""
        for node in self._kernel.nodes:
            if node.kind == "variable" and node.parts:
                yield node, node.parts[0]
            elif node.kind == "assignment":
                yield node.parts[0], node
            elif node.kind == "jump":
                body = self._kernel.routine_of(node).body
                yield body, node.parts[0] if self._kernel.parents[node] is body else node
            elif node.kind == "cast":
                _check_spaces(node.type, node.parts[0])
            elif node.kind == "call" and _STORING.fullmatch(node.token.text):
                yield Node("element", node.token, node.parts[-1:]), node.parts[0]
            for routine in self._kernel.callees.get(node, ()):
                yield from zip(routine.parameters, node.parts, strict=True)

    def _store(self, target: Node, value: Node) -> None:
        found = self.of(value)
        for storage in self.holding(target) if target.kind in PLACES else [self.storage(target)]:
            if storage.type.space == "local" or storage not in self.parameters:
                self._contents[storage] |= found

    def holding(self, place: Node) -> set[Node]:
        """The storage in which a place may lie."""
        if variable := self._kernel.declarations.get(place):
            return {self.storage(variable)}
        pointers = [part for part in place.parts if part.type.kind in ("pointer", "array")]
        if place.kind == "element" and pointers:
            return self.pointed_to(pointers[0])
        if place.kind in PLACES:
            return self.holding(place.parts[0]) if place.parts else set()
        self._contents[temporary := self.storage(place)] |= self.of(place)
        return {temporary}

    def pointed_to(self, pointer: Node) -> set[Node]:
        return {each for each in self.of(pointer) if each.kind == "storage"}

    def of(self, node: Node) -> set[Node]:
        if node.kind == "address":
            return self.holding(node.parts[0]) | self.of_address(node.parts[0])
        if node.kind in PLACES:
            if node.type.kind == "array":
                return self.holding(node) | self.of_address(node)
            found = self.of_address(node).union(*(self._contents[s] for s in self.holding(node)))
            return found | {node} if node.type.space else found
        if routines := self._kernel.callees.get(node):
            return set().union(*(self._contents[self.storage(each.body)] for each in routines))
        if node.kind == "assignment":
            return {node}.union(*map(self.of, node.parts[node.token.text == "=" :]))
        found = set().union(*map(self.of, node.parts))
        if node.kind == "jump":  # Whether it is reached decides the function's value.
            return found | {node}
        if node.kind == "call":
            pointed = (self._contents[each] for each in found if each.kind == "storage")
            return _values(found).union([node], *pointed)
        return found

    def of_address(self, place: Node) -> set[Node]:
        """What decides where in its storage a place lies."""
        if place.kind == "member":
            return self.of_address(place.parts[0])
        if place.kind == "element":
            return _values(each for part in place.parts for each in self.of(part))
        return set()


def _values(ingredients: Iterable[Node]) -> set[Node]:
    return {each for each in ingredients if each.kind != "storage"}


def _seen_from_inside(parameter: Node) -> Node:
    kind = "storage" if parameter.type.kind in ("pointer", "image") else "argument"
    return Node(kind, parameter.token, type=parameter.type.of or parameter.type)


def _check_spaces(wanted: Type, value: Node) -> None:
    """Accesses are told apart by their types, and that of a generic pointer does not tell."""
    given = value.parts[1].type if value.kind == "assignment" else value.type
    space = given.space if given.kind == "array" else given.of.space if given.of else ""
    if wanted.kind == "pointer" and wanted.of and not wanted.of.space and space in SHARED:
        raise Unreadable(f"it points to {space} memory with a generic pointer", value.token)
