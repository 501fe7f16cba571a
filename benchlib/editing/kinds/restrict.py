"""`restrict`, so that the compiler may keep values in registers across stores.

It is valid for a buffer that no launch of the run also passes to another parameter, whole or in
part. Where work items can see each other's stores, by a barrier or an atomic, a register could
hide those, so then it is only for buffers that the kernel does not write.
"""

from __future__ import annotations

from collections.abc import Iterator

from benchlib.editing.edit import Edit
from benchlib.editing.original import ORDERING, Original
from benchlib.opencl_c.splices import insertion


def edits(original: Original) -> Iterator[Edit]:
    written = {each for access in original.accesses if access.stores for each in access.storages}
    touched = {each for access in original.accesses for each in access.storages}
    is_ordered = bool(original.kernel.builtin_calls(ORDERING))
    places = {}
    for each, storage in zip(
        original.main.parameters, original.ingredients.parameters, strict=True
    ):
        if original.is_alone(each) and storage in touched - (written if is_ordered else set()):
            span = original.declaration(each)
            words = [original.tokens[at].text.strip("_") for at in span]
            if "restrict" not in words and (name := original.extent(span[-1:])):
                places[each.token.text] = name.start
    if places:
        yield Edit(
            "restrict",
            tuple(insertion(at, "restrict ") for at in places.values()),
            finding="accumulates in memory",
            unshared=tuple(places),
        )
