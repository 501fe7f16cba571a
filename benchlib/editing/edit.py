"""One edit of a kernel, and the launch that several make together."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from fractions import Fraction
from math import prod

import attrs

from benchlib.analysis.advisor.words import listed
from benchlib.opencl_c.splices import Splices, spliced
from benchlib.tuning.launch import Choice, Size
from benchlib.tuning.patched import Patched, Reshaping, with_options


@attrs.frozen
class Edit:
    """The fields from `cautions` on are those of `Patched`."""

    words: str
    splices: Splices = ()
    removed_options: tuple[str, ...] = ()
    added_options: tuple[str, ...] = ()
    reshaping: Reshaping = Reshaping()
    finding: str = ""
    """The kind of `explain`'s finding that it answers."""
    slot: frozenset[str | int] = frozenset()
    """The macros and axes that it sets. Two edits that share one exclude each other."""
    guess: str = ""
    """Those with the same guess, of how a macro and the sizes belong together, fail together."""
    parts: tuple[str, ...] = ()
    without: Callable[[str], Edit] | None = attrs.field(default=None, eq=False)
    """Gives the same edit less one of its parts."""
    is_asked: bool = False
    unshared: tuple[str, ...] = ()
    """The parameters whose buffers no other may get."""
    cautions: tuple[str, ...] = ()
    may_round: bool = False
    doubt: str | None = None
    needs_every_launch: bool = False


def patched(source: str, original: Choice, edits: Sequence[Edit], local: Size | None) -> Choice:
    """Without any edit, it is a plain choice."""
    if not edits:
        return attrs.evolve(original, local_size=local)
    splices = tuple(edit.splices for edit in edits)
    reshaping = _together([edit.reshaping for edit in edits], original.local_size or ())
    removed = [word for edit in edits for word in edit.removed_options]
    cautions = [each for edit in edits for each in edit.cautions]
    if names := listed((name for edit in edits for name in edit.unshared), most=99):
        cautions.append(
            f"It counts on {names} sharing no buffer with another argument, as in this run."
        )
    return Patched(
        with_options(original.options, removed, [w for e in edits for w in e.added_options]),
        reshaping.whole(original.global_size),
        reshaping.local_size or local,
        source=spliced(source, splices),
        reshaping=reshaping,
        splices=splices,
        changes=tuple(edit.words for edit in edits),
        cautions=tuple(dict.fromkeys(cautions)),
        may_round=any(edit.may_round for edit in edits),
        doubt=next((edit.doubt for edit in edits if edit.doubt), None),
        needs_every_launch=any(edit.needs_every_launch for edit in edits),
    )


def _together(parts: list[Reshaping], local: Size) -> Reshaping:
    """No two of them change one axis."""
    sides = zip(local, *(each.local_size for each in parts if each.local_size), strict=True)
    needed = tuple(next((new for new in others if new != old), old) for old, *others in sides)
    factors = zip(*(each.factors for each in parts if each.factors), strict=True)
    return Reshaping(
        max(each.order for each in parts),
        tuple(prod(each, start=Fraction(1)) for each in factors),
        needed if needed != local else (),
    )
