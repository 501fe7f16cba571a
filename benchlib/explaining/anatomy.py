"""What a kernel's source tells without running it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cached_property

from benchlib.explaining.setting import Setting
from benchlib.explaining.stretches import Stretch, Stretches
from benchlib.opencl_c.accesses import Access, find_accesses
from benchlib.opencl_c.ingredients import PLACES, Ingredients
from benchlib.opencl_c.kernel import Kernel, is_loop
from benchlib.opencl_c.syntax import Node, constant

BARRIER = r"((work|sub)_group_)?barrier"
SYNCHRONISING = r"barrier|(work|sub)_group_\w+"

_IDS = ("get_global_id", "get_local_id")
_VARYING = re.compile(r"get_\w*id|vload|atom|read_image|(work|sub)_group")


class Anatomy:
    def __init__(self, kernel: Kernel) -> None:
        self.kernel, self.ingredients = kernel, Ingredients(kernel)
        self.accesses = find_accesses(kernel, self.ingredients)
        self.stretches = Stretches(kernel)
        touched = (access for access in self.accesses if access.space != "image")
        self.storages = list(dict.fromkeys(s for access in touched for s in access.storages))

    def room(self, storage: Node, setting: Setting) -> int:
        """Its size in bytes, or 0 if only the compiler knows."""
        parameters = self.ingredients.parameters
        is_given = storage in parameters
        return setting.arguments[parameters.index(storage)].size if is_given else storage.type.size

    def steers(self, access: Access, ingredients: set[Node]) -> bool:
        """Whether other values there could change one of these."""
        readers = (other for other in self.accesses if other.node in ingredients)
        if access.stores and any({*access.storages} & {*other.storages} for other in readers):
            return True
        return access.node in ingredients

    def address_of(self, access: Access) -> set[Node]:
        """Its ingredients."""
        if access.node.kind != "call":
            return self.ingredients.of_address(access.node)
        parts = access.node.parts[-2:] if access.length else [access.operand]
        found = (each for part in parts for each in self.ingredients.of(part))
        return {each for each in found if each.kind != "storage"}

    def deciders_of(self, node: Node) -> Iterator[Node]:
        """The branches, loops and jumps that decide whether it runs, the nearest first."""
        stretch: Stretch | None = self.stretches.of[node]
        while stretch:
            yield from [stretch.decider] if stretch.decider else ()
            stretch = stretch.outer

    def may_skip_a_barrier(self) -> bool:
        barriers = self.kernel.builtin_calls(SYNCHRONISING)
        return not all(is_loop(each) for call in barriers for each in self.deciders_of(call))

    def is_uniform(self, value: Node) -> bool:
        """Whether it is the same in all work items, and each time."""
        return all(
            each.kind == "argument" or (each.kind == "call" and not _VARYING.match(each.token.text))
            for each in self.ingredients.of(value)
        )

    @cached_property
    def in_addresses(self) -> set[Node]:
        shared = (access for access in self.accesses if access.space != "image")
        return set().union(*map(self.address_of, shared))

    @cached_property
    def in_loop_conditions(self) -> set[Node]:
        """With those of the branches that leave a loop."""
        kernel, deciders = self.kernel, set(filter(is_loop, self.kernel.nodes))
        for jump in (node for node in kernel.nodes if node.kind == "jump"):
            above = list(kernel.ancestors(jump))
            if jump.token.text != "continue" and any(map(is_loop, above)):
                loop = next(filter(is_loop, above))
                deciders.update(n for n in above[: above.index(loop)] if n.kind == "choice")
        return set().union(*(self.ingredients.of(each.parts[0]) for each in deciders))

    @cached_property
    def steering(self) -> set[Node]:
        return self.in_addresses | self.in_loop_conditions

    def is_steady(self, value: Node) -> bool:
        """Whether there is a loop round it, and nothing in that loop changes it."""
        kernel, ingredients = self.kernel, self.ingredients
        if (loop := kernel.loop_round(value)) is None:
            return False
        inside, changed = kernel.reached_from(loop), set[Node]()
        for node in inside:
            if node.kind in ("assignment", "address"):
                changed |= ingredients.holding(node.parts[0])
        changed.update(
            s for a in self.accesses if a.stores and a.node in inside for s in a.storages
        )
        given = {each: [each] for each in inside if each.kind == "variable"}
        for routine in (each for each in kernel.routines if each.body in inside):
            for at, parameter in enumerate(routine.parameters):
                given[parameter] = [call.parts[at] for call in routine.calls]

        todo = [value]
        while todo:
            for node in kernel.reached_from(todo.pop()):
                touched = ingredients.holding(node) if node.kind in PLACES else set()
                if changed & (touched | ingredients.pointed_to(node)):
                    return False
                todo += given.pop(kernel.declarations.get(node, value), ())
        return True

    def name_of_axis(self, axis: int) -> str:
        """The first variable that is set from a work item's place on that axis."""
        for node in self.kernel.nodes:
            if node.kind in ("variable", "assignment") and node.parts:
                ids = (each for each in node.parts[-1].walk() if each.token.text in _IDS)
                if {constant(call.parts[0]) for call in ids if call.parts} == {axis}:
                    is_declared = node.kind == "variable"
                    return node.token.text if is_declared else self.kernel.quoted(node.parts[0])
        return f"get_global_id({axis})"
