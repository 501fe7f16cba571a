"""The questions that a rule asks before it proposes an edit. What was not seen is not safe."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from enum import Enum, auto
from functools import cached_property
from itertools import chain

from benchlib.analysis.dataflow import accesses
from benchlib.analysis.dataflow.accesses import Access
from benchlib.analysis.dataflow.order import Order
from benchlib.model.effects import Effects
from benchlib.model.kinds import ALLOC_HOST_PTR, DEVICE_COPY, RESTRICTIONS, UPLOAD, USE_HOST_PTR
from benchlib.model.snapshot import Snapshot
from benchlib.model.timeline import Buffer, Command, ObjectCall, Timeline, Wait

MAX_STEPS = 1_000
"""Through a buffer's other accesses, in search of one that overlaps."""
SVM, UNTOLD = 0, -1
"""The numbers that stand for all shared virtual memory, and for buffers that no record names."""
_ON_EVENTS = ("wait", "poll", "dropped event")


class Loss(Enum):
    """What is lost with some waits, or with commands and the waits that are part of them."""

    NOTHING = auto()
    MAYBE_A_RESULT = auto()
    """Nothing, unless a buffer of which little is known lies in the host's memory."""
    A_RESULT = auto()
    """The host would no longer know that a transfer, or a command on its memory, has ended."""
    ORDER = auto()
    """Commands that share a buffer would no longer follow one another."""
    UNKNOWN = auto()


class Flow:
    def __init__(
        self,
        snapshot: Snapshot,
        commands: list[Command],
        effects_of: Callable[[Command], Effects | None],
    ) -> None:
        """`commands` are in the order of calling, from where the timeline has every call."""
        self._timeline, self._commands, self._effects_of = snapshot.timeline, commands, effects_of
        self._markers = [marker for marker in self._timeline.markers if marker.track]
        after_unseen = [c.after_unseen for c in sorted([*commands, *self._markers], key=_called)]
        self.begins_late = any(after_unseen[:1])
        """Whether commands went unrecorded before the first one, as in a paused warm-up."""
        self.is_complete = not (
            snapshot.coverage.missing
            or _is_interleaved(self._timeline)
            or "unseen loader" in (snapshot.processes[0].sources or ())
            or any(after_unseen[1:])
            or not all(command.track for command in self._timeline.commands)
        )
        """Whether every command was seen."""
        self._in_order = {
            (d, q)
            for d, device in enumerate(snapshot.devices)
            for q, queue in enumerate(device.queues)
            if queue.in_order
        }
        known: list[Buffer | ObjectCall] = [*self._timeline.objects, *self._timeline.buffers]
        self.sizes = {each.number: each.nbytes for each in known if each.nbytes}
        self._flags = {each.number: each.flags for each in known}
        self._exposed = {b.number for b in known if b.flags & (USE_HOST_PTR | ALLOC_HOST_PTR)}
        self.released = {c.number for c in self._timeline.objects if not (c.made or c.after_unseen)}
        """The buffers that surely have no later use. Others may have, after the snapshot."""
        self._changed = Counter[tuple[str, str | None]]()
        """By kernel, the scalars that were not the same in all its launches."""
        self._accesses: dict[int, list[Access]] = {}
        self._uses: defaultdict[int, list[Access]] = defaultdict(list)
        self._writes: defaultdict[int, list[Access]] = defaultdict(list)
        for command in commands:
            self._take_in(command, effects_of(command) if command.kind == "kernel" else None)

    def _take_in(self, command: Command, effects: Effects | None) -> None:
        if command.kind == "kernel":
            kernel = command.name, command.program
            self._changed[kernel] |= command.changed if kernel in self._changed else 0
            found = accesses.of_launch(command, effects, self.sizes)
        else:
            found = accesses.of_transfer(command, self.sizes)
        if not (command.buffers or command.name == "migrate" or (effects and not effects.uses)):
            buffer = SVM if (command.type or "").startswith("SVM") else UNTOLD
            found = [Access(command, buffer, True, True)]
        self._accesses[id(command)] = found
        for access in found:
            self._uses[access.buffer].append(access)
            self._writes[access.buffer] += [access] * access.writes

    def of(self, command: Command) -> list[Access]:
        return self._accesses[id(command)]

    def uses(self, buffer: int) -> list[Access]:
        return self._uses[buffer]

    # ---- Buffers

    def is_plain(self, buffer: int) -> bool:
        """Whether its `uses` are all that happens to it, and happen in that order."""
        is_known = self.is_complete and not self._uses[UNTOLD] and buffer in self.sizes
        return is_known and buffer not in self._exposed and buffer not in self._racing

    def users(self, buffers: Iterable[int]) -> set[tuple[int, int, int]] | None:
        """The device, queue and thread of each use. None unless they are plain and in order."""
        buffers = set(buffers)
        commands = (each.command for buffer in buffers for each in self._uses[buffer])
        found = {(c.device, c.queue, c.track.thread) for c in commands if c.track}
        in_order = all(each[:2] in self._in_order for each in found)
        return found if in_order and all(map(self.is_plain, buffers)) else None

    def are_confined(self, buffers: Iterable[int]) -> bool:
        """Whether one queue orders all their uses, so that no wait or event matters to them."""
        return (users := self.users(buffers)) is not None and len(users) <= 1

    def is_used_whole(self, buffer: int) -> bool:
        """Whether another can take its name. A sub-buffer would stay with the old one."""
        return not any(use.command.displaced for use in self._uses[buffer])

    def differ_in_access(self, buffers: Iterable[int]) -> bool:
        """Whether their flags let kernels or the host do more with one than with another."""
        return len({self._flags[buffer] & RESTRICTIONS for buffer in buffers}) > 1

    # ---- Contents, of plain buffers

    def write_before(self, access: Access) -> Access | None:
        """The last that may have changed its bytes. Itself if the search was given up."""
        writes = self._writes[access.buffer]
        end = bisect_left(writes, _moment(access), key=_moment)
        for at in range(end - 1, max(end - MAX_STEPS, 0) - 1, -1):
            if writes[at].overlaps(access):
                return writes[at]
        return access if end > MAX_STEPS else None

    def is_unchanged(self, read: Access, until_ns: int) -> bool:
        """Whether the bytes that it has read are still there at that moment."""
        writes = self._writes[read.buffer]
        start, end = (bisect_left(writes, ns, key=_moment) for ns in (_moment(read), until_ns))
        return end - start <= MAX_STEPS and not any(map(read.overlaps, writes[start:end]))

    def is_unread(self, access: Access, since_ns: int | None = None) -> bool | None:
        """Whether its bytes are overwritten or released before anything reads them.

        None if nothing more was seen to happen to them.
        """
        later = self._after(access, _moment(access) if since_ns is None else since_ns)
        for steps, each in enumerate(later):
            if steps > MAX_STEPS or (each.reads and each.overlaps(access)):
                return False
            covers = each.covers and each.start <= access.start and access.end <= each.end
            if covers or self.write_alike(access, each):
                return not any(o.reads for o in self.of(each.command) if o.buffer == each.buffer)
        return access.buffer in self.released or None

    def _after(self, access: Access, ns: int) -> Iterator[Access]:
        uses = self._uses[access.buffer]
        return map(uses.__getitem__, range(bisect_left(uses, ns + 1, key=_moment), len(uses)))

    def write_alike(self, one: Access, other: Access) -> bool:
        """Whether two launches surely write the same places of their buffers."""
        a, b, scalars = one.command, other.command, one.placed_by
        if scalars is None or other.placed_by is None or not (one.writes and other.writes):
            return False
        return (
            (a.name, a.program, one.argument) == (b.name, b.program, other.argument)
            and (a.global_size, a.local_size) == (b.global_size, b.local_size)
            and list(map(bool, a.buffers)) == list(map(bool, b.buffers))  # It may test for NULL.
            and not scalars & (self._changed[a.name, a.program] | a.nonzero ^ b.nonzero)
        )

    def next_use(self, access: Access, since_ns: int) -> Access | None:
        return next(self._after(access, since_ns), None)

    def can_fuse(self, launches: Collection[Command]) -> bool:
        """Whether each work item may do its part of all these, before others have done theirs."""
        for launch in launches:
            # Local memory is shared, and the driver may choose other groups for another kernel.
            effects = self._effects_of(launch)
            if effects and (effects.local_memory or (effects.by_group and not launch.local_size)):
                return False
        shapes = {(c.device, c.queue, c.global_size, c.local_size, c.displaced) for c in launches}
        used = [access for launch in launches for access in self.of(launch)]
        written = {access.buffer for access in used if access.writes}
        elements = {(each.buffer, each.element_bytes) for each in used if each.buffer in written}
        return len(shapes) == 1 and len(elements) == len(written) and all(n for _, n in elements)

    # ---- Order

    def loss_without(self, calls: Collection[Command | Wait]) -> Loss:
        if not self.is_complete:
            return Loss.UNKNOWN
        if not self.may_order(calls):
            return Loss.NOTHING
        if self._racing or (self._uses[UNTOLD] and not self._is_serial):
            return Loss.UNKNOWN
        if not self._between_threads.isdisjoint(map(id, calls)):
            return Loss.ORDER
        readings = [] if self._is_serial and not self._for_the_host else self._readings
        # A blocking transfer that stays still blocks.
        commands = {call.id for call in calls if isinstance(call, Command)}
        blocking = (c for c in calls if isinstance(c, Wait) and c.call not in _ON_EVENTS)
        dropped = set(map(id, calls)) - {id(w) for w in blocking if commands.intersection(w.after)}
        pairs = [(was, self._order(ignored | dropped)) for ignored, was in readings]
        if not all(before.is_whole for before, _ in pairs):
            return Loss.UNKNOWN
        if any(before.racing for before, _ in pairs) and len(set(map(_thread, self._calls))) > 1:
            return Loss.UNKNOWN  # One of these calls may order them, through a hand-over in Python.
        if any(after.racing - before.racing for before, after in pairs):
            return Loss.ORDER
        if any(after.fetched != before.fetched for before, after in pairs):
            return Loss.A_RESULT
        return Loss.NOTHING if self.knows_all_buffers else Loss.MAYBE_A_RESULT

    def may_order(self, calls: Iterable[Command | Wait]) -> bool:
        """Whether others can be ordered through any of them."""
        return any(
            isinstance(c, Wait) or c.kind == "sync" or c.after or c.id in self._awaited
            for c in calls
        )

    def may_order_earlier(self, calls: Iterable[Command | Wait]) -> bool:
        """Whether they may order other queues after commands from before the first seen one."""
        return self.begins_late and not self._is_serial and self.may_order(calls)

    @cached_property
    def _awaited(self) -> set[int]:
        return {id for call in self._calls for id in call.after}

    @cached_property
    def _between_threads(self) -> set[int]:
        """The `id()` of each call that gives an event to another thread, or takes one from it.

        That may be all that orders those threads' calls, even to one queue.
        """
        by_id = {command.id: command for command in (*self._commands, *self._markers)}
        pairs = (
            (call, by_id[event]) for call in self._calls for event in by_id.keys() & call.after
        )
        return {id(call) for a, b in pairs if _thread(a) != _thread(b) for call in (a, b)}

    def between(self, first: Command, last: Command) -> list[Command | Wait]:
        """The commands, markers and waits of all threads."""
        start, end = (bisect_left(self._calls, _called(c), key=_called) for c in (first, last))
        return self._calls[start + 1 : end]

    def fetches(self, wait: Wait) -> bool:
        """Whether the host can see more after it."""
        return id(wait) in self._fetching

    @cached_property
    def _fetching(self) -> set[int]:
        if not self._for_the_host:
            return set()
        _, order = self._readings[-1]
        before, found = Counter[int](), set[int]()
        for wait in self._timeline.waits:
            count = order.fetched.get(id(wait))
            if count != before[wait.track.thread]:  # Or it is unknown.
                found.add(id(wait))
            before[wait.track.thread] = count or 0
        return found

    @cached_property
    def writes_to_the_host_unnoticed(self) -> bool:
        """Whether a command may still be writing an array when a later upload of it is compared.

        The layer knows of plain downloads, and does not compare their memory meanwhile.
        """
        lent = [SVM, *(buffer for buffer, flags in self._flags.items() if flags & USE_HOST_PTR)]
        in_place = (write.command for buffer in lent for write in self._writes[buffer])
        shaped = (c for c in self._commands if c.type in ("READ_BUFFER_RECT", "READ_IMAGE"))
        return any(id(c) in self._for_the_host and c.name != "unmap" for c in (*in_place, *shaped))

    @cached_property
    def knows_all_buffers(self) -> bool:
        return all(buffer in self.sizes for buffer, uses in self._uses.items() if uses and buffer)

    @cached_property
    def _is_serial(self) -> bool:
        queues = {(c.device, c.queue) for c in (*self._commands, *self._markers)}
        return len(queues) <= 1 and queues <= self._in_order

    @cached_property
    def _racing(self) -> Collection[int]:
        return () if self._is_serial else self._as_it_was.racing

    @cached_property
    def _as_it_was(self) -> Order:
        return self._order(set())

    @cached_property
    def _readings(self) -> list[tuple[set[int], Order]]:
        """The order as it was, with the waits that it ignores: none, and those that are uploads.

        A program may rely on a blocking upload's having ended. But a driver may return once it has
        copied the bytes, as Intel's does, so no edit may come to rely on that.
        """
        uploads = {c.id for c in self._commands if (c.type or "").startswith("WRITE")}
        waits = (wait for wait in self._timeline.waits if wait.call not in _ON_EVENTS)
        unsure = {id(wait) for wait in waits if not uploads.isdisjoint(wait.after)}
        return [(set(), self._as_it_was), *([(unsure, self._order(unsure))] if unsure else [])]

    def _order(self, dropped: set[int]) -> Order:
        of_all = self._accesses | {id(marker): list[Access]() for marker in self._markers}
        return Order(self._calls, of_all, self._in_order, self._for_the_host, dropped)

    @cached_property
    def _calls(self) -> list[Command | Wait]:
        return sorted([*self._commands, *self._markers, *self._timeline.waits], key=_called)

    @cached_property
    def _for_the_host(self) -> set[int]:
        """The `id()` of each command that may touch the host's memory after its call."""
        waits = (wait for wait in self._timeline.waits if wait.call not in _ON_EVENTS)
        blocked, mapped, found = {id for w in waits for id in w.after}, Counter[int](), set()
        for command in self._commands:
            step = {"map": 1, "unmap": -1}.get(command.name, 0)
            for buffer in command.buffers if step else ():
                mapped[buffer] = max(mapped[buffer] + step, 0)
            buffers = [access.buffer for access in self.of(command)]
            on_device = command.kind == "kernel" or command.name in ("fill", "unmap", DEVICE_COPY)
            in_sight = any(b == SVM or b in self._exposed or mapped[b] for b in buffers)
            # Of a blocking upload, only the source is surely done with: see `_readings`.
            is_pending = command.id not in blocked or (in_sight and command.name == UPLOAD)
            if is_pending and (in_sight or not on_device):
                found.add(id(command))
        return found


def _is_interleaved(timeline: Timeline) -> bool:
    """Whether another `Benchmark` got a command before this one's last call."""
    if (moment := timeline.elsewhere_ns) is None:
        return False
    commands = (command.called_ns or 0 for command in timeline.commands)
    return any(ns > moment for ns in chain(commands, (c.start_ns for c in timeline.objects)))


def _moment(access: Access) -> int:
    return access.command.called_ns or 0


def _thread(call: Command | Wait) -> int | None:
    return call.track.thread if call.track else None


def _called(call: Command | Wait) -> tuple[int, bool]:
    """A blocking transfer comes before the wait that it is."""
    return (call.start_ns, True) if isinstance(call, Wait) else (call.called_ns or 0, False)
