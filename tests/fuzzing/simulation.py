"""Runs a generated program on a stand-in for pyopencl, which knows the order but not the values.

It shares no code with benchlib. Each command and each access by the host has a bit, and a set of
bits says what has surely ended. Two accesses race unless one is in the other's set. Threads run
together until the main thread next does anything.
"""

from contextlib import nullcontext
from copy import copy
from functools import partial
from types import SimpleNamespace
from typing import NamedTuple

from tests.fuzzing import kernels
from tests.fuzzing.memory import Memory, View, elements_of, items_meet
from tests.fuzzing.world import World


class Fault(NamedTuple):
    what: str
    later: int
    earlier: int = 0
    """The key of the other step, in a race."""


class Turn:
    """One time that a step ran."""

    def __init__(self, key, number):
        self.key, self.number = key, number
        self.buffer = self.array = None
        """The views between which it moved bytes."""
        self.is_needed = False
        """What it wrote was read. Of a wait: it gave the host a transfer, or its own memory."""


def simulate(program):
    run = Simulation()
    try:
        run._execute(program)
    except (NameError, KeyError) as error:
        run._fault(f"a use of what is not there ({error})")
    return SimpleNamespace(faults=run._faults, turns=run._all_turns)


class Simulation(World):
    READ_WRITE, WRITE_ONLY, READ_ONLY, USE_HOST_PTR, COPY_HOST_PTR = 1, 2, 4, 8, 32
    context = WITH_HEADER = INCLUDE = None
    uint, paused = int, nullcontext

    def __init__(self):
        super().__init__()
        self._faults, self._all_turns, self._bit, self._for_the_host = [], [], 1, 0
        self._main, self._branches, self._current = {"host": 0}, {}, 0
        """What a thread knows to have ended, and what it knows each queue to hold."""
        self.q0, self.q1, self.q2 = (_Queue(self, in_order) for in_order in (True, True, False))
        self.program = self.kernels = _Program(self)
        self.cl = SimpleNamespace(
            Buffer=self._buffer,
            CommandQueue=lambda *_: _Queue(self, True),
            Program=lambda *_: self.program,
            map_flags=SimpleNamespace(READ=False, WRITE=True),
            enqueue_copy=self._copy,
            enqueue_fill_buffer=self._fill,
            enqueue_map_buffer=self._map,
            enqueue_marker=partial(self._marker, is_barrier=False),
            enqueue_barrier=partial(self._marker, is_barrier=True),
            enqueue_nd_range_kernel=lambda q, kernel, *a, **more: kernel.enqueue(q, *a, **more),
        )

    def at(self, key):
        self._all_turns.append(Turn(key, number := super().at(key)))
        return number

    def reset(self, *_):
        pass

    report = note = write_header = reset

    # ---- Order

    def _thread(self):
        return self._current

    def on_thread(self, number, task):
        self._branches.setdefault(number, self._main.copy())
        self._current = number
        task()
        self._current = 0

    def _known(self):
        if self._current:
            return self._branches[self._current]
        while self._branches:
            for name, bits in self._branches.popitem()[1].items():
                self._main[name] = self._main.get(name, 0) | bits
        return self._main

    def _fault(self, what, earlier=0):
        self._faults.append(Fault(what, self._key, earlier))

    def _happen(self, before, accesses):
        """Returns what has ended once this has.

        An access is a view, the elements read, those written, and whether they surely are.
        """
        self._bit <<= 1
        turn = self._all_turns[-1]
        for view, read, written, is_sure in accesses:
            if read & view.memory.undefined:
                self._fault("a read of what was never written")
            if earlier := view.race(before | self._bit, bool(written)):
                self._fault("a race", earlier.key)
            view.access(self._bit, turn, read, written, is_sure)
        return before | self._bit

    def _on_host(self, view, reads, writes):
        known = self._known()
        access = view, view.mask * reads, view.mask * writes, True
        known["host"] = self._happen(known["host"], [access])

    def _enqueue(self, queue, accesses, wait_for=(), is_blocking=False):
        known = self._known()
        before = known["host"] | known.get(queue if queue.in_order else (queue, "barrier"), 0)
        for event in wait_for:
            before |= event.ended
        ended = self._happen(before, accesses)
        known[queue] = known.get(queue, 0) | ended
        self._for_the_host |= self._bit * any(view.memory.is_the_hosts for view, *_ in accesses)
        known["host"] |= ended * is_blocking
        return SimpleNamespace(ended=ended, wait=partial(self._wait, ended))

    def _wait(self, ended):
        known = self._known()
        self._all_turns[-1].is_needed |= bool(ended & ~known["host"] & self._for_the_host)
        known["host"] |= ended

    def _marker(self, queue, is_barrier, wait_for=()):
        everything = SimpleNamespace(ended=self._known().get(queue, 0))
        event = self._enqueue(queue, [], wait_for or [everything])
        if is_barrier:
            self._known()[queue, "barrier"] = event.ended
        return event

    def stamps(self, key):
        if any(event.ended & ~self._known()["host"] for event in self.events(key)):
            self._fault("the profile of a command that may not have ended", key)

    # ---- The host

    def new_pool(self, queue):
        return _Pool(self)

    def alias(self, buffer):
        return copy(buffer) if type(buffer) is View else buffer

    def array(self, seed, length):
        return View(Memory(is_the_hosts=True), 0, length, is_array=True)

    def svm(self, array):
        return View(array.memory, 0, array.length), array

    def image(self, array):
        return View(Memory(), 0, array.length)

    def look(self, array):
        self._on_host(array, True, False)

    def edit(self, array, *_):
        self._on_host(array, True, True)

    level = edit

    def assign(self, destination, source):
        self.look(source)
        self._on_host(destination, False, True)

    # ---- Commands

    def _buffer(self, context, flags, size=0, hostbuf=None):
        if flags & self.USE_HOST_PTR:
            return View(hostbuf.memory, 0, hostbuf.length)
        buffer = View(
            Memory(flags=flags, undefined=-1), 0, hostbuf.length if hostbuf else size // 4
        )
        if hostbuf:
            self.assign(buffer, hostbuf)
            self._all_turns[-1].buffer, self._all_turns[-1].array = buffer, hostbuf
        return buffer

    def _copy(self, queue, to, source, wait_for=(), is_blocking=True, **where):
        array = next((view for view in (to, source) if view.is_array), None)
        is_sure = where.get("region", (8, to.length // 8)) == (8, to.length // 8)
        if "region" not in where:
            most = array.length if array else min(to.length, source.length)
            length = where.get("byte_count", 4 * most) // 4
            to = to.part(where.get("dst_offset", 0) // 4, length)
            source = source.part(where.get("src_offset", 0) // 4, length)
        if to.memory is source.memory and (to.mask & source.mask or array):
            self._fault("a copy onto itself")
        turn = self._all_turns[-1]
        turn.array, turn.buffer = (to, source) if to.is_array else (source, to)
        accesses = [(source, source.mask, 0, True), (to, 0, to.mask, is_sure)]
        if is_blocking and source.is_array:  # It may only copy the bytes, as on Intel's runtime.
            self.look(source)
            return self._enqueue(queue, accesses[1:], wait_for)
        return self._enqueue(queue, accesses, wait_for, is_blocking and to.is_array)

    def _fill(self, queue, buffer, pattern, offset, size, wait_for=()):
        part = buffer.part(offset // 4, size // 4)
        return self._enqueue(queue, [(part, 0, part.mask, True)], wait_for)

    def _map(self, queue, buffer, writes, offset, shape, dtype, wait_for=()):
        accesses = [(buffer, buffer.mask, buffer.mask * writes, False)]
        array = buffer.part(0, *shape)
        array.base = SimpleNamespace(release=partial(self._enqueue, accesses=accesses))
        return array, self._enqueue(queue, accesses, wait_for, is_blocking=True)

    def _launch_chain(self, queue, size, local, offset, script, wait_for, true=None, width=None):
        if local and any(n % side for n, side in zip(size, local, strict=True)):
            self._fault("a local size that does not divide the global one")
        items = range(first := offset[0] if offset else 0, first + _product(true or size))
        accesses, uses = [], []
        for kernel, (*buffers, n) in script:
            for view, use in zip(buffers, kernels.uses(kernel), strict=True):
                touched = elements_of(use, items, n) << view.start if use.elements else view.mask
                if touched & ~view.mask:
                    self._fault("an index out of bounds")
                if view.memory.flags & (self.READ_ONLY * use.writes | self.WRITE_ONLY * use.reads):
                    self._fault("an access that the buffer's flags forbid")
                is_sure = use.surely and use.elements is not None
                accesses.append((view, touched * use.reads, touched * use.writes, is_sure))
                uses.append((view, use, n))
        if items_meet(uses, items):
            self._fault("a race between work items")
        return self._enqueue(queue, accesses, wait_for)


def _product(size):
    return size[0] * (size[1] if size[1:] else 1)


class _Queue:
    def __init__(self, run, in_order):
        self.run, self.in_order = run, in_order

    def finish(self):
        self.run._wait(self.run._known().get(self, 0))


class _Program:
    def __init__(self, run):
        self._run = run

    def build(self, options):
        return self

    def __getattr__(self, name):
        return _Kernel(self._run, name)


class _Kernel:
    """Two threads race if they both set its arguments."""

    def __init__(self, run, name):
        self.run, self.name, self.state = run, name, View(Memory(), 0, 1)
        self.held = {}

    def set_args(self, *arguments):
        self.run._on_host(self.state, False, True)
        self.held["arguments"] = arguments

    def enqueue(self, queue, size, local, global_offset=None, wait_for=()):
        self.run._on_host(self.state, False, False)
        script = [(self.name, self.held["arguments"])]
        return self.run._launch_chain(queue, size, local, global_offset, script, wait_for)

    def __call__(self, queue, size, local, *arguments, **options):
        self.set_args(*arguments)
        event = self.enqueue(queue, size, local, **options)
        self.held.clear()  # A pool may have them back.
        return event


class _Pool:
    """Like pyopencl's, it has a block back as soon as the program drops it.

    A thread that takes a block does so after all the calls of the one that dropped it.
    """

    def __init__(self, run):
        self.run, self.free = run, {}

    def allocate(self, size):
        free, known = self.free.setdefault(size, []), self.run._known()
        memory, handed_on = free.pop() if free else (Memory(), {})
        known |= {name: known.get(name, 0) | bits for name, bits in handed_on.items()}
        return _Block(memory, size // 4, self.run, free)


class _Block(View):
    def __init__(self, memory, length, run, free):
        super().__init__(memory, 0, length)
        self.run, self.free = run, free

    def __del__(self):
        self.free.append((self.memory, self.run._known().copy()))
