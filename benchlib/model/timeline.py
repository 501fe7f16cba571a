"""Single commands, blocks and waits: the only part of a snapshot that a long run cuts.

Host times count from the start of the recording. Stamps are the device's own, unconverted.
"""

from __future__ import annotations

from typing import Literal

import attrs

from benchlib.model.join import Join
from benchlib.model.kinds import Kind
from benchlib.model.optional import optional
from benchlib.model.source import LibraryLine, Source
from benchlib.model.sums import Adder

MIN_WARMUP_NS = 1_000_000
"""Less than this before a first launch is a driver's usual latency, not compiling."""

Likeness = Literal["unknown", "new", "alike", "equal", "uniform", "changed"]
"""How the bytes that went up compare with those of an earlier transfer, their twin.

unknown:  not compared, as with every download
new:      unlike those of all recent transfers
alike:    a few sampled words match the twin's, or all look one value
equal:    hashed whole, and equal to the last twin that was hashed
changed:  hashed whole, and different from that
uniform:  checked whole, and all one value
"""
ObjectKind = Literal["buffer", "kernel", "queue", "context"]


@attrs.frozen
class Track:
    """A thread, or an asyncio task on that thread."""

    thread: int
    """As from `threading.get_ident`."""
    name: str
    task: bool = False


@attrs.frozen
class Command:
    """One timed command. An imported one lacks whatever its file does not hold."""

    name: str
    kind: Kind
    duration_ns: int
    account: str = ""
    type: str | None = None
    """The OpenCL command type, such as "READ_BUFFER"."""
    device: int = 0
    """An index into the snapshot's devices."""
    queue: int = 0
    """An index into that device's queues."""

    # The four stamps.
    queued_ns: int | None = None
    submit_ns: int | None = None
    start_ns: int | None = None
    end_ns: int | None = None

    # The call that enqueued it, in host time.
    called_ns: int | None = None
    returned_ns: int | None = None
    track: Track | None = None
    source: Source | None = None

    nbytes: int | None = None
    global_size: tuple[int, ...] | None = None
    local_size: tuple[int, ...] | None = None
    number: int | None = None
    """Counts launches from 1 for each kernel name, device and thread."""
    build_ns: int | None = 0
    """On a kernel's first launch, how long its program took to build."""
    warmup_ns: int = 0
    """On a first launch, the time just before START in which the driver compiled it."""
    extra: str | None = None
    """What an imported file says of the command beyond these fields, as JSON text."""
    id: int | None = optional(None)
    after: tuple[int, ...] = optional(())
    """The ids of its wait list, as far as benchlib saw those commands."""
    within: LibraryLine | None = optional(None)
    """The line of a library that enqueued it for `source`."""
    program: str | None = optional(None)
    """Of a launch, as in its `Variant`."""

    # Only the layer records these.
    buffers: tuple[int, ...] = optional(())
    """The numbers of its memory objects: a launch's arguments in order, or a copy's source and
    then its destination. A sub-buffer has its parent's number. NULL and SVM arguments have 0."""
    scalars: int = optional(0)
    """How many of a launch's arguments are neither memory objects nor local memory."""
    local_arguments: int = optional(0)
    offset: int = optional(0)
    """Where a read, a write, a fill or a copy begins in its first buffer."""
    destination_offset: int = optional(0)
    nonzero: int = optional(0)
    """The scalar arguments that are not zero, as in `Effects`."""
    changed: int = optional(0)
    """Those that differ from the kernel's launch before."""
    displaced: int = optional(0)
    """1 if it is given a sub-buffer, or is a launch with a global offset."""
    after_unseen: int = optional(0)
    """1 if there were commands just before it that were not recorded, as under `paused()`, or if a
    user event was made, awaited or set."""
    after_stamps: int = optional(0)
    """1 if the program read an event's stamps just before it."""
    host_address: int | None = optional(None)
    twin: int | None = optional(None)
    """The id of the earlier command or `ObjectCall` that `likeness` refers to."""
    likeness: Likeness = optional("unknown")
    hashing_ns: int = optional(0)
    """What that comparison took, just before `called_ns` or after `returned_ns`."""


@attrs.frozen
class ObjectCall:
    """The making or the final release of an OpenCL object. An image counts as a buffer."""

    kind: ObjectKind
    made: bool
    number: int
    """No other object of the process has it."""
    id: int
    """From the same series as those of commands."""
    start_ns: int
    end_ns: int
    track: Track
    account: str = ""
    source: Source | None = None
    within: LibraryLine | None = optional(None)
    nbytes: int | None = optional(None)
    flags: int = optional(0)
    """A buffer's `cl_mem_flags`."""
    image: int = optional(0)
    """1 if it is one."""
    name: str | None = optional(None)
    """A kernel's."""
    program: int | None = optional(None)
    """The number of a kernel's program object."""
    device: int | None = optional(None)
    """Equal for queues, and for contexts, of the same devices. It is no index."""
    after_unseen: int = optional(0)
    """As in a `Command`."""

    # Of a buffer made with COPY_HOST_PTR, as in a `Command`.
    twin: int | None = optional(None)
    likeness: Likeness = optional("unknown")
    hashing_ns: int = optional(0)


@attrs.frozen
class Buffer:
    """One that the program still held at the snapshot. Its fields are as in an `ObjectCall`."""

    number: int
    nbytes: int
    flags: int


@attrs.frozen
class Block:
    """An account from its entry to its exit. A generator has one for each resume."""

    account: str
    start_ns: int
    end_ns: int
    """The moment of the snapshot, if it was still open."""
    track: Track


@attrs.frozen
class Blame:
    """`account` waited `wait_ns` for commands called `name`, enqueued in `enqueued_in`."""

    account: str
    name: str
    enqueued_in: str
    warmup: bool
    """True for the time in which the driver compiled a first launch, False for running time."""
    wait_ns: int


@attrs.frozen
class LineBlame(Blame):
    source: Source | None
    """The line that waited."""
    enqueued_at: Source | None
    waits: int


@attrs.frozen
class Wait:
    """One call that blocked on a device, or in `Timeline.builds` one that built a program."""

    account: str
    call: str
    """"finish", "wait", or the name of a blocking transfer or map."""
    start_ns: int
    end_ns: int
    track: Track
    blames: tuple[Blame, ...] = ()
    """Largest first. No instant is blamed twice, so they add up to the wait at most."""
    source: Source | None = optional(None)
    queue: tuple[int, int] | None = optional(None)
    """The indices of the device and the queue that a `finish` waited for."""
    after: tuple[int, ...] = optional(())
    """The ids of the commands that any other wait was for."""
    unexplained_ns: int = optional(0)
    within: LibraryLine | None = optional(None)

    # Of a build.
    program: str | None = optional(None)
    """As in a `Variant`."""
    kernels: str = optional("")
    """As in a `Build`."""
    repeat: bool = optional(False)
    """The same source was built before, with the same options and for the same devices."""
    template: str | None = optional(None)
    """A digest of its source and options without their literals."""


@attrs.frozen
class Timeline:
    """The latest commands, blocks and waits, in order of starting, and how many came before."""

    commands: tuple[Command, ...] = attrs.field(default=(), repr=False)
    blocks: tuple[Block, ...] = attrs.field(default=(), repr=False)
    waits: tuple[Wait, ...] = attrs.field(default=(), repr=False)
    dropped_commands: int = 0
    dropped_blocks: int = 0
    dropped_waits: int = 0
    markers: tuple[Command, ...] = optional(())
    """Markers and barriers, which have wait lists but no stamps."""
    builds: tuple[Wait, ...] = optional(())
    joins: tuple[Join, ...] = optional(())
    objects: tuple[ObjectCall, ...] = optional(())
    dropped_objects: int = optional(0)
    buffers: tuple[Buffer, ...] = optional(())
    elsewhere_ns: int | None = optional(None)
    """When another `Benchmark` first got a command, after this one's first."""
    call_overhead_ns: int = optional(0)
    """An estimate of the host time that benchlib added to each command, wait and `ObjectCall`."""
    in_mpi: tuple[tuple[int, int], ...] = optional(())
    """The start and end of the main thread's latest calls of MPI."""


_BLAMED = "account", "name", "enqueued_in", "warmup"
pool_blames = Adder(Blame, _BLAMED, rank_by="wait_ns").pool
pool_line_blames = Adder(LineBlame, (*_BLAMED, "source", "enqueued_at"), rank_by="wait_ns").pool
