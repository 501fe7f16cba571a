"""A launch's arithmetic against its bytes, and the most that the device can do of each."""

from __future__ import annotations

import re
from collections import Counter
from contextlib import suppress
from typing import NamedTuple

from benchlib.explaining.case import Case
from benchlib.explaining.examiner import Examiner
from benchlib.hardware.isolated import Failure
from benchlib.opencl_c.syntax import Node

_NO_ARITHMETIC = re.compile(r"(v(load|store)|convert_|as_|read_image|shuffle|select).*")


class Roofline(NamedTuple):
    flops: int
    """As the source asks for them. A function such as `sin` counts as one."""
    is_double: bool
    """Most of them are."""
    peak_flops: int
    """In each second."""
    moving_ns: float
    """What only moving its bytes takes."""


def roofline(examiner: Examiner, case: Case, moving_ns: float | None) -> Roofline | None:
    """None without floats, or if the bytes that it must move are not known."""
    if (counts := flops_of(case)).total() and moving_ns:
        is_double = counts["double"] > counts["float"]
        with suppress(Failure):
            peak_flops = examiner.ask("peak_flops", is_double)
            return Roofline(counts.total(), is_double, peak_flops, moving_ns)
    return None


def flops_of(case: Case) -> Counter[str]:
    """By "float" and "double"."""
    counts = Counter[str]()
    for node in case.kernel.nodes:
        if node.type.floats and not case.kernel.callees.get(node):
            counts[node.type.floats] += _flops(node) * case.trace.runs(node)
    return counts


def _flops(node: Node) -> int:
    word, lanes = node.token.text, int(node.type.name.removeprefix(node.type.floats) or 1)
    if node.kind == "call" and not _NO_ARITHMETIC.fullmatch(word):
        return lanes * (2 if word in ("mad", "fma", "dot") else 1)
    return lanes * (node.kind in ("binary", "assignment") and word[0] in "+-*/")
