"""The places in a kernel's source that touch a buffer, local memory or an image."""

from __future__ import annotations

import re
from collections.abc import Iterator

import attrs

from benchlib.opencl_c.ingredients import PLACES, SHARED, WITH_SECOND_RESULT, Ingredients
from benchlib.opencl_c.kernel import Kernel
from benchlib.opencl_c.syntax import Node
from benchlib.opencl_c.tokens import Unreadable

ATOMIC = r"atom(ic)?_(?!work_item_fence)\w+"

_VECTOR = re.compile(r"v(?P<verb>load|store)(?P<aligned>a?)(_half)?(?P<length>\d*)(_rt\w)?")
_NOT_FOLLOWED = r"async_work_group\w+|enqueue_\w+|\w+_pipe\w*|_*asm_*|\w+_block_(read|write)\w*"


@attrs.frozen(eq=False)
class Access:
    node: Node
    """Such as `a[i].x`, or a call of a builtin."""
    operand: Node
    """The place that is moved as a whole, or the builtin's pointer or image."""
    space: str
    """"global", "local", "image", or "constant" for such an argument."""
    loads: bool
    stores: bool
    storages: tuple[Node, ...]
    """The buffers and the local variables that it may touch."""
    assignment: Node | None = None
    length: int = 0
    """Of a `vload` or `vstore`, by how many elements each step of its offset goes."""

    @property
    def line(self) -> int:
        return self.node.token.line

    @property
    def is_place(self) -> bool:
        """Whether `operand` is what is moved, and no pointer to it."""
        return self.node.kind != "call" and self.operand.token.text != "->"

    @property
    def is_atomic(self) -> bool:
        return self.node.kind == "call" and bool(re.fullmatch(ATOMIC, self.node.token.text))

    @property
    def is_component(self) -> bool:
        """Of a vector. A load of one counts as that of the whole vector."""
        return self.node.kind != "call" and self.node is not self.operand

    @property
    def names(self) -> str:
        return " or ".join(storage.token.text for storage in self.storages)


def find_accesses(kernel: Kernel, ingredients: Ingredients) -> list[Access]:
    for call in kernel.builtin_calls(_NOT_FOLLOWED):
        raise Unreadable(f"what {call.token.text} does to memory is not followed", call.token)
    found = [*_of_places(kernel, ingredients), *_of_builtins(kernel, ingredients)]
    known = {*ingredients.parameters}
    found = [each for each in found if each.space != "constant" or known >= {*each.storages}]
    for access in found:
        lasting = [s for s in access.storages if s.type.space == "global" and s not in known]
        if lasting or not access.storages:
            where = kernel.quoted(access.node)
            raise Unreadable(f"{where} is not in one of its arguments", access.node.token)
    return sorted(found, key=lambda access: access.node.span.start)


def _of_places(kernel: Kernel, ingredients: Ingredients) -> Iterator[Access]:
    for node in kernel.nodes:
        is_value = node.type.kind not in ("array", "image")
        if node.kind not in PLACES or node.type.space not in SHARED or not is_value:
            continue
        parent = kernel.parents[node]
        if parent.kind == "address" or _is_whole_of(node, parent):
            continue
        whole = node
        while whole.parts and whole.parts[0].type.kind == "number" and whole.parts[0].type.space:
            whole = whole.parts[0]
        stores = parent.kind == "assignment" and parent.parts[0] is node
        loads = not stores or parent.token.text != "="
        storages = _in_order(ingredients.holding(node), node.type.space)
        yield Access(
            node, whole, node.type.space, loads, stores, storages, parent if stores else None
        )


def _is_whole_of(node: Node, parent: Node) -> bool:
    """Whether the parent only picks a member or a component of it."""
    is_first = parent.kind in ("member", "element") and parent.parts[0] is node
    return is_first and node.type.kind != "pointer" and parent.type.space == node.type.space


def _of_builtins(kernel: Kernel, ingredients: Ingredients) -> Iterator[Access]:
    for call in (each for each in kernel.builtin_calls(".*") if each.parts):
        name, operand, length = call.token.text, call.parts[0], 0
        if match := _VECTOR.fullmatch(name):
            operand, length = call.parts[-1], int(match["length"] or 1)
            length += length == 3 and bool(match["aligned"])
            loads, stores = match["verb"] == "load", match["verb"] == "store"
        elif name in WITH_SECOND_RESULT:
            operand, loads, stores = call.parts[-1], False, True
        elif re.fullmatch(ATOMIC, name):
            loads, stores = not re.search("store|init", name), "load" not in name
        elif name.startswith(("read_image", "write_image")):
            loads, stores = name.startswith("read"), name.startswith("write")
        else:
            continue
        pointee = operand.type.of if operand.type.kind == "pointer" else operand.type
        if pointee and pointee.space in SHARED:
            storages = _in_order(ingredients.pointed_to(operand), pointee.space)
            space = "image" if pointee.kind == "image" else pointee.space
            yield Access(call, operand, space, loads, stores, storages, length=length)


def _in_order(storages: set[Node], space: str) -> tuple[Node, ...]:
    found = (storage for storage in storages if storage.type.space == space)
    return tuple(sorted(found, key=lambda storage: (storage.token.text, storage.token.line)))
