"""Other values of a `-D` or a `#define`: those that the user asks for, and a tile's side.

A tile's side is a constant that equals a side of the local size, and that the kernel uses as one:
it sizes a local array or the required group, or scales a group's or a work item's place. It is
changed together with that side. Either the global size stays, or the number of groups does. That is
valid if all launches have that local size, the new one divides all global sizes, and no other
kernel or `#if` uses the constant. Local memory that the host passes does not grow, so with any the
tile only shrinks. A larger tile may not divide what the old one did, so where a whole-number
argument changes, it counts only if every launch was checked.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from fractions import Fraction
from itertools import combinations
from math import log2, prod
from typing import NamedTuple

import attrs

from benchlib.analysis.advisor.words import listed
from benchlib.editing.edit import Edit
from benchlib.editing.original import Original
from benchlib.opencl_c.splices import Splice
from benchlib.tuning.launch import Size
from benchlib.tuning.patched import Reshaping, option_words
from benchlib.tuning.sizes import USUAL_GROUP, divides

FACTORS = tuple(Fraction(2) ** power for power in range(-3, 9) if power)

_SCALING = {"*": "get_group_id", "+=": "get_local_id"}
_DEFINING = re.compile(r"(-D\s*(\w+))(?:=(.*))?")


class Macro(NamedTuple):
    name: str
    value: str
    place: str | range
    """The option that defines it, or the characters of its value."""

    @property
    def number(self) -> int:
        digits = re.fullmatch(r"\(?([1-9]\d*)[uU]?\)?", self.value)
        return int(digits[1]) if digits else 0


def edits(original: Original) -> Iterator[Edit]:
    found = macros(original)
    for macro in (found[name] for name in original.asked if name in found):
        for value in (each for each in original.asked[macro.name] if each != macro.value):
            edit = attrs.evolve(_edit([macro], value), is_asked=True, doubt=_doubt(original, macro))
            yield from _with_sizes(
                original, edit, macro.number, int(value) if value.isdigit() else 0
            )
            yield edit
    tiles = [each for each in found.values() if _may_be_a_tile(original, each)]
    alike = [[each for each in tiles if each.number == n] for n in {t.number: 0 for t in tiles}]
    for group in [each for each in alike if each[1:]] + [[each] for each in tiles]:
        old = group[0].number
        values = (int(old * by) for by in FACTORS if (old * by).denominator == 1)
        sized = (e for n in values for e in _with_sizes(original, _edit(group, str(n)), old, n))
        yield from sorted(sized, key=_doubt_of_guess)


def _doubt_of_guess(edit: Edit) -> tuple[object, ...]:
    """Most kernels have square tiles and a work item for each element, and like usual groups."""
    oddness = abs(log2(prod(edit.reshaping.local_size) / USUAL_GROUP) + 0.5)
    return -len(edit.slot), bool(edit.reshaping.factors), oddness


def macros(original: Original) -> dict[str, Macro]:
    """Without parameters. Of several definitions, the one that is compiled."""
    found, compiled = dict[str, Macro](), {token.offset for token in original.tokens}
    for line in original.lines:
        if [token.text for token in line[:2]] == ["#", "define"] and line[3:] and line[3].spaced:
            name, place = line[2].text, range(line[3].offset, line[-1].offset + len(line[-1].text))
            if name not in found or any(token.offset in compiled for token in line[3:]):
                found[name] = Macro(name, original.text[place.start : place.stop], place)
    for word in option_words(original.choice.options):
        if match := _DEFINING.fullmatch(word):
            found[match[2]] = Macro(match[2], match[3] or "1", word)
    return found


def _edit(group: list[Macro], value: str) -> Edit:
    options = [each for each in group if isinstance(each.place, str)]
    return Edit(
        " and ".join(f"{each.name}={value} instead of {each.value}" for each in group),
        tuple(Splice(each.place, (value,)) for each in group if isinstance(each.place, range)),
        tuple(str(each.place) for each in options),
        tuple(f"{str(each.place).partition('=')[0]}={value}" for each in options),
        slot=frozenset(each.name for each in group),
    )


def _users(original: Original, macro: Macro) -> list[int]:
    return [at for at, token in enumerate(original.tokens) if macro.name in token.made_by]


def _is_shared(original: Original, macro: Macro) -> bool:
    """Whether other kernels may depend on it."""
    keywords = [t for line in original.lines for t in line if t.text in ("kernel", "__kernel")]
    if len(keywords) == sum(each.is_kernel for each in original.kernel.program.definitions) == 1:
        return False
    written = {token for line in original.lines if line[0].text != "#" for token in line}
    others = written.difference(*map(original.written, original.own_spans))  # Compiled or not.
    is_own = all(token.text != macro.name for token in others)
    is_own &= all(map(original.is_own_place, _users(original, macro)))
    return _is_tested(original, macro) or not is_own


def _is_tested(original: Original, macro: Macro) -> bool:
    conditions = (line for line in original.lines if line[0].text == "#" and line[1:])
    tests = (line for line in conditions if line[1].text in ("if", "elif"))
    return any(token.text == macro.name for line in tests for token in line)


def _doubt(original: Original, macro: Macro) -> str | None:
    why = f"may change the results of the program's other kernels, which use {macro.name} too"
    return why if _is_shared(original, macro) else None


def _may_be_a_tile(original: Original, macro: Macro) -> bool:
    is_free = macro.name not in original.asked and not _is_tested(original, macro)
    is_side = macro.number in (original.usage.local_size or ())
    return (
        is_side and is_free and _is_used_as_one(original, macro) and not _is_shared(original, macro)
    )


def _is_used_as_one(original: Original, macro: Macro) -> bool:
    kernel, main, users = original.kernel, original.main, set(_users(original, macro))
    spans = [range(main.function.span.start, main.body.span.start)] * main.function.has_fixed_group
    for node in kernel.nodes:
        if node.kind == "variable" and node.type.space == "local":
            spans.append(kernel.parents[node].span)
        elif node.token.text in _SCALING and node.kind in ("binary", "assignment"):
            ids = {*kernel.builtin_calls(_SCALING[node.token.text])}
            pairs = node.parts, node.parts[::-1]
            spans += (b.span for a, b in pairs if ids & original.ingredients.of(a))
    return any(not users.isdisjoint(span) for span in spans)


def _with_sizes(original: Original, edit: Edit, old: int, new: int) -> Iterator[Edit]:
    """For each guess of which sides go with the constant, and of what the global size does."""
    usage, limits, local = original.usage, original.limits, original.usage.local_size or ()
    is_given = any(p.type.of and p.type.of.space == "local" for p in original.main.parameters)
    if not (limits.may_use_groups and usage.common_size and new) or (is_given and new > old):
        return
    names = listed(sorted(map(str, edit.slot)))
    numbers = listed(each.token.text for each in original.whole_numbers)
    multiples = [f"Other values of {numbers} may have to be multiples of {new}."]
    multiples *= bool(numbers and old % new)
    equal = [axis for axis, side in enumerate(local) if side == old]
    for axes in (each for n in range(len(equal), 0, -1) for each in combinations(equal, n)):
        size: Size = tuple(new if axis in axes else side for axis, side in enumerate(local))
        if prod(size) > limits.items or not all(map(int.__le__, size, limits.sides)):
            continue
        for factors in (), tuple(map(Fraction, size, local)):
            reshaping = Reshaping(factors=factors, local_size=size)
            if divides(size, reshaping.whole(usage.common_size)):
                yield attrs.evolve(
                    edit,
                    reshaping=reshaping,
                    slot=edit.slot | {*axes},
                    guess=f"{sorted(edit.slot)} {axes} {bool(factors)}",
                    needs_every_launch=old % new > 0 and None in original.whole_numbers.values(),
                    cautions=(f"The local size must always match {names}.", *multiples),
                )
