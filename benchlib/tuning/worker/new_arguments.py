"""The arguments of an edited kernel, whose parameters may not be those of the original."""

from __future__ import annotations

import json
import re
import struct
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import pyopencl as cl

from benchlib.model.errors import BenchlibError
from benchlib.tuning.differences import element_code
from benchlib.tuning.launch import KERNEL, LAUNCH, NEW_ARGUMENTS

_INFO, _SPACE = cl.kernel_arg_info, cl.kernel_arg_address_qualifier
MAX_BYTES = 1 << 32


def names_of(kernel: Any) -> list[str]:
    """Of its parameters. A binary may not know them."""
    with suppress(cl.Error):
        return [kernel.get_arg_info(at, _INFO.NAME) for at in range(kernel.num_args)]
    return [f"argument {at + 1}" for at in range(kernel.num_args)]


def bind(
    kernel: Any,
    source: str,
    captured: Mapping[str, Any],
    declared: Mapping[str, Any],
    scratch: Callable[[str, int], Any],
) -> list[Any]:
    """Each is declared, or else captured under its name, or in its place if it was renamed."""
    names, found, missing = names_of(kernel), [], []
    renamed = dict(zip(names, captured, strict=True)) if len(names) == len(captured) else {}
    if unknown := declared.keys() - names:
        raise BenchlibError(f"{NEW_ARGUMENTS} has {min(unknown)}, which is no parameter of it")
    for at, name in enumerate(names):
        if name in declared:
            found.append(_declared(kernel, at, source, declared[name], scratch))
        elif name in captured:
            found.append(captured[name])
        elif name in renamed and renamed[name] not in names:
            found.append(captured[renamed[name]])
        else:
            is_value = kernel.get_arg_info(at, _INFO.ADDRESS_QUALIFIER) == _SPACE.PRIVATE
            missing.append(f'"{name}": {"VALUE" if is_value else "BYTES"}')
    if missing:
        entries = [f'"{name}": {json.dumps(given)}' for name, given in declared.items()] + missing
        raise BenchlibError(
            f"{KERNEL} has new parameters. Put this in {LAUNCH}, with numbers for the capitals:\n"
            f'  "{NEW_ARGUMENTS}": {{{", ".join(entries)}}},'
        )
    return found


def _declared(
    kernel: Any, at: int, source: str, given: Any, scratch: Callable[[str, int], Any]
) -> Any:
    name, type_name = (kernel.get_arg_info(at, key) for key in (_INFO.NAME, _INFO.TYPE_NAME))
    space = kernel.get_arg_info(at, _INFO.ADDRESS_QUALIFIER)
    if space == _SPACE.PRIVATE:
        numbers = given if isinstance(given, list) else [given]
        padding = [0] * (len(numbers) == 3)  # A vector of three has the size of four.
        length = re.search(r"\d*$", type_name)
        with suppress(struct.error, OverflowError):
            if length and len(numbers) == int(length[0] or 1):
                code = element_code(type_name, source) or ""
                return struct.pack(code * len(numbers + padding), *numbers, *padding)
        wanted = f"a value of type {type_name}"
    elif type(given) is int and 0 < given < MAX_BYTES:
        return cl.LocalMemory(given) if space == _SPACE.LOCAL else scratch(name, given)
    else:
        wanted = "its size in bytes"
    raise BenchlibError(f"{name} in {NEW_ARGUMENTS} should be {wanted}, not {json.dumps(given)}")
