"""An access outside its buffer or its local array, by any work item of the launch."""

from __future__ import annotations

from collections.abc import Iterator

from benchlib.explaining.case import Case
from benchlib.explaining.suspect import Finding
from benchlib.model.units import count

KIND = "out of bounds"


def find(case: Case) -> Iterator[Finding]:
    told = set()
    for access in (each for each in case.accesses if each.space != "image"):
        strays = case.trace.strays(access)
        if not strays.items or (access.line, access.storages) in told:
            continue
        told.add((access.line, access.storages))
        verb, names = "writes" if access.stores else "reads", access.names
        if len(access.storages) > 1:
            examples = [f"work item {case.named(ids)}" for ids, _ in strays.examples]
        else:
            element = case.element_bytes(access.storages[0])
            names += f", which has {count(strays.room // element, 'element')},"
            examples = [
                f"work item {case.named(ids)} {verb} element {offset // element:,}"
                for ids, offset in strays.examples
            ]
        yield Finding(
            KIND,
            [access.line],
            f"The kernel is wrong: {case.quoted(access)} {verb} outside {names} in "
            f"{count(strays.items, 'work item')}: {', and '.join(examples)}. Check the index "
            "first, or give it more room.",
        )
