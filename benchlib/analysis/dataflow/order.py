"""What surely happens before what: by queues, wait lists, barriers and waits, and never by luck.

Commands are put in chains, in each of which one follows another. A clock then says, for each chain,
how many of its commands have surely ended. Nothing is known of the order of two threads' calls.
"""

from __future__ import annotations

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence

from benchlib.analysis.dataflow.accesses import Access
from benchlib.model.source import Source
from benchlib.model.timeline import Command, Wait

MAX_CHAINS = 64
Clock = dict[int, int]
Queue = tuple[int, int]
Places = dict[int, list[int]]
"""By chain, the places in it of some commands."""


class Order:
    def __init__(
        self,
        calls: Sequence[Command | Wait],
        accesses: Mapping[int, list[Access]],
        in_order: Container[Queue],
        for_the_host: Container[int],
        dropped: Container[int] = (),
    ) -> None:
        """Of a run with these calls, which go by their `id()` in the other arguments.

        A `dropped` wait does nothing. An edit may keep any of the `dropped` commands, so they can
        still race, but nothing is ordered through them.
        """
        self.racing = Counter[int]()
        """By buffer, the pairs of commands of which one writes it while the other may use it."""
        self.fetched: dict[int, int] = {}
        """By wait, how many of the commands `for_the_host` its thread then knows to have ended."""
        self.is_whole = True
        """False if too many commands ran side by side to follow them to the end."""
        self._lengths: list[int] = []
        self._awaited: Places = defaultdict(list)
        self._of_dropped: dict[tuple[Queue, Source | None], int] = {}
        """The chains of the dropped commands, one for each line. They take no others."""
        self._threads, self._events = dict[int, Clock](), dict[int | None, Clock]()
        self._barriers, self._drained = dict[Queue, Clock](), dict[Queue, Clock]()
        self._written, self._used = (defaultdict[int, Places](dict) for _ in range(2))

        for call in calls:
            if isinstance(call, Wait):
                self._wait(call, id(call) in dropped)
            else:
                is_barrier = (call.device, call.queue) in in_order or call.name == "barrier"
                chain = self._enqueue(call, is_barrier, accesses[id(call)], id(call) in dropped)
                self._awaited[chain] += [self._lengths[chain]] * (id(call) in for_the_host)
            if len(self._lengths) > MAX_CHAINS:
                self.racing = Counter(each.buffer for own in accesses.values() for each in own)
                self.is_whole = False
                break

    def _wait(self, wait: Wait, is_dropped: bool) -> None:
        clock = self._threads.get(wait.track.thread, {})
        if not is_dropped:
            ended = [self._drained.get(wait.queue, {})] if wait.queue else self._of(wait.after)
            clock = self._threads[wait.track.thread] = _latest(clock, *ended)
        known = (bisect_right(self._awaited[chain], count) for chain, count in clock.items())
        self.fetched[id(wait)] = sum(known)

    def _enqueue(
        self, command: Command, is_barrier: bool, accesses: list[Access], is_dropped: bool
    ) -> int:
        """Returns its chain."""
        queue, thread = (command.device, command.queue), command.track and command.track.thread
        follows_all = command.kind == "sync" and not command.after
        before = (self._drained if follows_all else self._barriers).get(queue, {})
        clock = _latest(before, self._threads.get(thread or 0, {}), *self._of(command.after))
        for access in accesses:
            earlier = (self._used if access.writes else self._written)[access.buffer]
            for chain, places in earlier.items():
                if (ended := clock.get(chain, 0)) < places[-1]:
                    self.racing[access.buffer] += len(places) - bisect_right(places, ended)

        new = len(self._lengths)
        if is_dropped:
            chain, clock = self._of_dropped.setdefault((queue, command.source), new), {}
        else:
            free = (chain for chain, count in clock.items() if count == self._lengths[chain])
            chain = next((chain for chain in free if chain not in self._of_dropped.values()), new)
        self._lengths += [0] * (chain == new)
        self._lengths[chain] = clock[chain] = self._lengths[chain] + 1
        for access in accesses:
            self._used[access.buffer].setdefault(chain, []).append(clock[chain])
            if access.writes:
                self._written[access.buffer].setdefault(chain, []).append(clock[chain])
        self._events[command.id] = clock
        self._drained[queue] = _latest(self._drained.get(queue, {}), clock)
        if is_barrier:
            held = self._barriers.get(queue, {})
            self._barriers[queue] = _latest(held, clock) if is_dropped else clock
        return chain

    def _of(self, events: Iterable[int]) -> list[Clock]:
        return [self._events.get(event, {}) for event in events]


def _latest(first: Clock, *others: Clock) -> Clock:
    found = first.copy()
    for clock in others:
        for chain, count in clock.items():
            if count > found.get(chain, 0):
                found[chain] = count
    return found
