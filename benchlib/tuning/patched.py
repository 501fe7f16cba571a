"""A launch of a kernel whose source `tune` has edited, or whose macros it has changed."""

from __future__ import annotations

import re
from collections.abc import Hashable
from fractions import Fraction

import attrs

from benchlib.opencl_c.splices import Splices
from benchlib.tuning.launch import Choice, Size

_OPTION = re.compile(r"-[DU]\s+\S+|\S+")


@attrs.frozen
class Reshaping:
    """What becomes of the sizes of each launch."""

    order: Size = ()
    """For each axis, the original's axis whose place it takes. Empty if none moves."""
    factors: tuple[Fraction, ...] = ()
    """Of the global size's sides."""
    local_size: Size = ()
    """That which the source needs, if it needs another."""

    def ordered(self, size: Size) -> Size:
        return tuple(size[axis] for axis in self.order) if self.order and size else size

    def whole(self, size: Size) -> Size:
        factors = self.factors or (Fraction(1),) * len(size)
        return self.ordered(tuple(int(side * by) for side, by in zip(size, factors, strict=True)))

    def local(self, size: Size | None) -> Size | None:
        return self.local_size or (size and self.ordered(size))


@attrs.frozen(kw_only=True)
class Patched(Choice):
    source: str
    reshaping: Reshaping
    splices: tuple[Splices, ...] = attrs.field(eq=False)
    """They make its source of the original's."""
    changes: tuple[str, ...] = attrs.field(eq=False)
    """In words."""
    cautions: tuple[str, ...] = attrs.field(eq=False, default=())
    """What it counts on, that held in this run."""
    may_round: bool = attrs.field(eq=False, default=False)
    doubt: str | None = attrs.field(eq=False, default=None)
    """Why it cannot be chosen, whatever the checks find. It follows "It is faster, but"."""
    needs_every_launch: bool = attrs.field(eq=False, default=False)
    """Only checks can show that it is right, and so they must cover the whole run."""

    @property
    def build(self) -> Hashable:
        return self.source, self.options


def reshaping_of(choice: Choice) -> Reshaping:
    return choice.reshaping if isinstance(choice, Patched) else Reshaping()


def option_words(options: str) -> list[str]:
    """A definition is one word, also if it has a space after its -D."""
    return _OPTION.findall(options)


def not_among(options: str, others: str) -> list[str]:
    return [word for word in option_words(options) if word not in option_words(others)]


def with_options(options: str, removed: list[str], added: list[str]) -> str:
    if not removed:  # Quoted values keep their spaces.
        return " ".join([options, *added]).strip()
    return " ".join([*(word for word in option_words(options) if word not in removed), *added])
