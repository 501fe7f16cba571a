"""Two work items of the sample touch one address, one changes it, and nothing orders them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from benchlib.explaining.case import Case
from benchlib.explaining.sample import Item
from benchlib.explaining.suspect import Finding
from benchlib.explaining.trace import Touch
from benchlib.opencl_c.accesses import Access

KIND = "race"
MOST_TOUCHES = 300_000


class Event(NamedTuple):
    access: Access
    item: Item
    touch: Touch

    @property
    def changes(self) -> bool:
        """Whether it is a plain store of another value than was there."""
        is_same = self.touch.new is not None and self.touch.new == self.touch.old
        return self.access.stores and not self.access.is_atomic and not is_same


def find(case: Case) -> Iterator[Finding]:
    told = set()
    for events in shared_addresses(case):
        for store in [event for event in events if event.changes][:2]:
            other = next((event for event in events if _races(case, store, event)), None)
            if other and store.access.storages not in told:
                told.add(store.access.storages)
                yield _finding(case, store, other)


def shared_addresses(case: Case) -> list[list[Event]]:
    """The events at each address of writable memory that several work items were seen to touch."""
    trace, sample = case.trace, case.trace.sample
    accesses = [access for access in case.accesses if access.space != "image"]
    anyone = next(iter(sample.items.values()))
    starts = {a: {(a.space, trace.start_of(s, anyone)) for s in a.storages} for a in accesses}
    written = set().union(*(starts[a] for a in accesses if a.stores and not a.is_atomic))
    accesses = [access for access in accesses if starts[access] & written]

    events: dict[tuple[object, int], list[Event]] = defaultdict(list)
    room = MOST_TOUCHES
    for group in sample.groups:
        for access in accesses:
            owner = group[0].group if access.space == "local" else None
            for item in group:
                room -= len(touches := trace.touches(access, item))
                for touch in touches:
                    events[owner, touch.address].append(Event(access, item, touch))
        if room < 0:
            break
    return [each for each in events.values() if any(e.item is not each[0].item for e in each)]


def _races(case: Case, store: Event, other: Event) -> bool:
    if store.item is other.item:
        return False
    if store.item.group == other.item.group and store.touch.barriers != other.touch.barriers:
        return False
    if store.touch.new is not None and store.touch.new == other.touch.new:
        return False
    if store.access.is_component and other.access.is_component:
        components = store.access.node.token.text, other.access.node.token.text
        return components[0] == components[1] != "["
    if store.access is other.access and _is_idempotent(case, store.access):
        return False
    is_locked = _may_be_locked(case, store.access) or _may_be_locked(case, other.access)
    return not (is_locked or _is_flag(case, store.access, other.access))


def _is_flag(case: Case, store: Access, other: Access) -> bool:
    """As in `if (!found[0]) found[0] = 1`, where the order makes no difference."""
    if not store.assignment or other.stores or store.assignment.token.text != "=":
        return False
    guards = (node for node in case.kernel.ancestors(store.node) if node.kind == "choice")
    is_guarded = any(other.node in guard.parts[0].walk() for guard in guards)
    return is_guarded and not case.anatomy.ingredients.of(store.assignment.parts[1])


def _is_idempotent(case: Case, store: Access) -> bool:
    """As a `vstore`, `|=` or `&=` of one value is, whose results a trace does not hold."""
    if store.assignment:
        operator, value = store.assignment.token.text, store.assignment.parts[1]
        return operator in ("|=", "&=") and case.anatomy.is_uniform(value)
    return case.anatomy.is_uniform(store.node.parts[0])


def _may_be_locked(case: Case, access: Access) -> bool:
    """Atomics can order work items, which a trace does not show: one may spin on them first, or
    get to the access only by them."""
    anatomy, atomics = case.anatomy, {each.node for each in case.accesses if each.is_atomic}
    if access.space == "global" and atomics & anatomy.in_loop_conditions:
        return True
    inside = (node for decider in anatomy.deciders_of(access.node) for node in decider.walk())
    conditions = (node.parts[0] for node in inside if node.kind in ("choice", "loop"))
    return bool(atomics) and any(atomics & anatomy.ingredients.of(each) for each in conditions)


def _finding(case: Case, store: Event, other: Event) -> Finding:
    storage, offset = case.trace.locate(store.access, store.item, store.touch.address)
    element = f"element {offset // case.element_bytes(storage):,} of {storage.token.text}"
    if other.access.stores and store.access.loads:
        change = "Use an atomic function, or give each work item its own element"
    elif other.access.stores:
        change = "Let only one work item write each element"
    elif store.access.space == "local":
        change = "Put a barrier between the two"
    else:
        change = "Write to a second buffer, or split the kernel into two launches"
    return Finding(
        KIND,
        [store.access.line, other.access.line],
        f"The kernel is wrong: work item {case.named(store.item.ids)} writes {element} at "
        f"{case.quoted(store.access)}, and work item {case.named(other.item.ids)} "
        f"{'writes' if other.access.stores else 'reads'} it at {case.quoted(other.access)}. "
        f"Nothing orders the two, so the result depends on which comes first. {change}.",
    )
