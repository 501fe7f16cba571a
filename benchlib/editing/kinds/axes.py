"""Another order of axes, so that neighbouring work items touch neighbouring memory.

It is valid if the kernel knows its place only from `get_global_id` and `get_global_size`, with
plain digits in its own body, and all launches have the same number of axes and no offset. A kernel
that uses groups or local memory would see other neighbours.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import permutations

from benchlib.editing.edit import Edit
from benchlib.editing.original import Original
from benchlib.opencl_c.splices import Splice
from benchlib.tuning.launch import Size
from benchlib.tuning.patched import Reshaping

_PLACE = r"get_\w*(global|local|group)_\w+|get_num_\w*groups|\w*sub_group\w*"
_PLAIN = re.compile(r"get_global_(?:id|size)\s*\(\s*([012])[uU]?\s*\)")


def edits(original: Original) -> Iterator[Edit]:
    usage, limits = original.usage, original.limits
    body = original.extent(original.main.body.span)
    if usage.has_offset or limits.may_use_groups or limits.has_required_size or not body:
        return
    called = {call.token.offset for call in original.kernel.builtin_calls(_PLACE)}
    texts = (original.written(routine.body.span) for routine in original.kernel.routines)
    written = {t.offset for text in texts for t in text if re.fullmatch(_PLACE, t.text)}
    plain = [
        found for at in sorted(written) if at in body and (found := _PLAIN.match(original.text, at))
    ]
    if not called or called != written or len(plain) < len(written):
        return
    axes = len(usage.common_size)
    for order in list(permutations(range(axes)))[1:]:
        moved = [(at.start(1), int(at[1])) for at in plain if int(at[1]) < axes]
        yield Edit(
            _words(order),
            tuple(
                Splice(range(at, at + 1), (str(order.index(axis)),))
                for at, axis in moved
                if order[axis] != axis
            ),
            reshaping=Reshaping(order),
            finding="strided access",
            slot=frozenset(order),
            cautions=(
                "A launch that this run did not reach needs its sizes in the new order too.",
            ),
        )


def _words(order: Size) -> str:
    moved = [axis for axis, old in enumerate(order) if axis != old]
    if len(moved) == 2:
        return f"axes {moved[0]} and {moved[1]} swapped"
    return f"the axes in the order {order}"
