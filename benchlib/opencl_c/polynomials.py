"""Indices as sums of products of symbols, such as id0 + id1 × size0. None is an unknown one."""

from __future__ import annotations

from collections import Counter
from math import gcd
from typing import NamedTuple

from benchlib.model.effects import LAST_BIT

Polynomial = frozenset[tuple[tuple[str, ...], int]] | None
"""Each term's symbols in order, and its factor. A scalar parameter's symbol is its number."""

ZERO: Polynomial = frozenset()
MAX_TERMS = 16
_ANY = "any"
"""The symbol for an unknown whole number."""


def term(factor: int, *symbols: str) -> Polynomial:
    return frozenset([(tuple(sorted(symbols)), factor)] if factor else [])


def add(*parts: Polynomial) -> Polynomial:
    factors = Counter[tuple[str, ...]]()
    for part in parts:
        if part is None:
            return None
        factors.update(dict(part))
    terms = frozenset(each for each in factors.items() if each[1])
    is_small = all(len(symbols) < MAX_TERMS and abs(f) < 1 << 64 for symbols, f in terms)
    return terms if is_small and len(terms) <= MAX_TERMS else None


def multiply(left: Polynomial, right: Polynomial) -> Polynomial:
    if left is None or right is None:
        return None
    return add(*(term(f * g, *a, *b) for a, f in left for b, g in right))


def of_query(function: str, axis: int | None) -> Polynomial:
    """What `get_global_id` and its kin return, in a launch that has no offset."""
    if axis not in (0, 1, 2):
        return None
    id, group, groups, local = (f"{name}{axis}" for name in ("id", "group", "groups", "local"))
    return {
        "get_global_id": term(1, id),
        "get_group_id": term(1, group),
        "get_num_groups": term(1, groups),
        "get_local_size": term(1, local),
        "get_global_size": term(1, groups, local),
        "get_local_id": add(term(1, id), term(-1, group, local)),
    }.get(function)


def either(one: Polynomial, other: Polynomial) -> Polynomial:
    """One that stands for both, if they differ only by multiples of the global size."""
    if one == other or one is None or other is None:
        return one if one == other else None
    strides = {each for each in one | other if {"groups0", "local0"} <= {*each[0]}}
    if one - strides != other - strides:
        return None
    step = gcd(*(factor for _, factor in strides))
    return add(one - strides, term(step, _ANY, "groups0", "local0"))


class Element(NamedTuple):
    """The part of a buffer that is one work item's alone. See `Use`."""

    size: int
    axes: int
    shifted_by: int
    is_whole: bool
    """The access covers it, and is surely at the work item's very index."""


def own_element(offset: Polynomial, size: int) -> Element | None:
    """The element in which an access of `size` bytes lies, if that is the work item's own."""
    terms = dict(offset or ())
    stride, start = terms.pop(("id0",), 0), terms.pop((), 0)
    if not 0 <= start < start + size <= stride:
        return None
    shifts = {symbols for symbols in terms if symbols[0].isdigit()}
    shifted_by = sum({1 << min(int(symbols[0]), LAST_BIT) for symbols in shifts})
    rest = frozenset(each for each in terms.items() if each[0] not in shifts)
    rows = term(stride, "id1", "groups0", "local0")
    planes = term(stride, "id2", "groups0", "local0", "groups1", "local1")
    for axes, expected in enumerate([ZERO, rows, add(rows, planes)], 1):
        if rest == expected:
            return Element(stride, axes, shifted_by, size == stride)
    strides = all({"groups0", "local0"} <= {*symbols} and not f % stride for symbols, f in rest)
    return Element(stride, 1, shifted_by, False) if strides else None
