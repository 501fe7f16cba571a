"""The arguments of an edited kernel, whose parameters may not be those of the original."""

from __future__ import annotations

import json
import re
import struct
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, Literal, NamedTuple

import pyopencl as cl

from benchlib.model.errors import BenchlibError
from benchlib.tuning.differences import element_code
from benchlib.tuning.launch import KERNEL, LAUNCH, NEW_ARGUMENTS

MAX_BYTES = 1 << 32

Scratch = Callable[[str, int], Any]
"""Makes a new buffer of this name and size."""


class Declaration(NamedTuple):
    name: str
    space: Literal["private", "local", "global"] = "global"
    type: str = ""
    codes: str = ""
    """Of a scalar or a vector, as `struct` spells it."""
    element: str | None = None
    """Likewise, of each number in it or in what it points to."""
    is_const: bool = False

    def can_take_from(self, old: Declaration) -> bool:
        """A pointer may change its type, and an integer its sign."""
        is_alike = self.codes.lower() == old.codes.lower() if self.codes else self.type == old.type
        return self.space == old.space and (self.space != "private" or is_alike)


def signature(kernel: Any, types: Callable[[int], set[str | None]]) -> list[Declaration]:
    """A driver may not know it. `types` gives the elements that the source may mean for each."""
    info, qualifier = cl.kernel_arg_info, cl.kernel_arg_address_qualifier
    spaces: dict[int, Any] = {qualifier.PRIVATE: "private", qualifier.LOCAL: "local"}

    def declaration(at: int) -> Declaration:
        name, type = (kernel.get_arg_info(at, key) for key in (info.NAME, info.TYPE_NAME))
        space = spaces.get(kernel.get_arg_info(at, info.ADDRESS_QUALIFIER), "global")
        is_const = kernel.get_arg_info(at, info.TYPE_QUALIFIER) & cl.kernel_arg_type_qualifier.CONST
        meant = {element_code(type)} - {None} or types(at)
        element = meant.pop() if len(meant) == 1 else None
        length = int(found[0]) if (found := re.search(r"(?<=[a-z])(2|3|4|8|16)$", type)) else 1
        return Declaration(name, space, type, (element or "") * length, element, bool(is_const))

    with suppress(cl.Error):
        return list(map(declaration, range(kernel.num_args)))
    return [Declaration(f"argument {at + 1}") for at in range(kernel.num_args)]


def bind(
    new: list[Declaration],
    old: list[Declaration],
    captured: list[Any],
    declared: Mapping[str, str],
    scratch: Scratch,
) -> list[Any]:
    """Each is declared, or else captured under its name, or in its place if it was renamed."""
    names, places = {each.name for each in new}, {each.name: at for at, each in enumerate(old)}
    if unknown := declared.keys() - names:
        raise BenchlibError(f"{NEW_ARGUMENTS} has {min(unknown)}, which is no parameter of it")
    found, missing = [], []
    for at, each in enumerate(new):
        is_renamed = len(new) == len(old) and old[at].name not in names
        place = places.get(each.name, at if is_renamed else None)
        if each.name in declared:
            found.append(_declared(each, json.loads(declared[each.name]), scratch))
        elif place is not None and each.can_take_from(old[place]):
            found.append(captured[place])
        else:
            missing.append(f'"{each.name}": {"VALUE" if each.space == "private" else "BYTES"}')
    if missing:
        entries = [f'"{name}": {given}' for name, given in declared.items()] + missing
        where = f"in place of the line in {LAUNCH}" if declared else f"on line 2 of {LAUNCH}"
        raise BenchlibError(
            f"{KERNEL} has new parameters. Put this {where}, with numbers for the capitals:\n"
            f'  "{NEW_ARGUMENTS}": {{{", ".join(entries)}}},'
        )
    return found


def _declared(parameter: Declaration, given: Any, scratch: Scratch) -> Any:
    name, space, type_name, codes, *_ = parameter
    if space == "private":
        numbers = given if isinstance(given, list) else [given]
        padding = [0] * (len(codes) == 3)  # A vector of three has the size of four.
        with suppress(struct.error, OverflowError):
            return struct.pack(codes + codes[: len(padding)], *numbers, *padding)
        wanted = f"a value of type {type_name}"
    elif type(given) is int and 0 < given < MAX_BYTES:
        return cl.LocalMemory(given) if space == "local" else scratch(name, given)
    else:
        wanted = "its size in bytes"
    raise BenchlibError(f"{name} in {NEW_ARGUMENTS} should be {wanted}, not {json.dumps(given)}")
