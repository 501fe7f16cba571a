"""Runs with made-up schedules, in milliseconds, whose critical paths can be worked out by hand."""

import itertools
from collections import defaultdict

import attrs

from benchlib.analysis.sweep import measure
from benchlib.model.account import Account, Operation, grow_tree, pool
from benchlib.model.coverage import Coverage
from benchlib.model.device import Clock, Device, Queue
from benchlib.model.distribution import Distribution
from benchlib.model.frozen import FrozenDict
from benchlib.model.join import Join
from benchlib.model.process import Process
from benchlib.model.snapshot import Snapshot
from benchlib.model.source import Source
from benchlib.model.timeline import Block, Command, Timeline, Track, Wait
from tests.support import MS

MAIN = 1


def ns(ms):
    return round(ms * MS)


class Run:
    """Queues 0 and 1 are in order, and queue 2 is not."""

    def __init__(self):
        self.items, self.ids = defaultdict(list), itertools.count(1)

    def command(self, name, called, start, end, queue=0, thread=MAIN, line=1, call=0, **more):
        kind = "sync" if start is None else "transfer" if "→" in name else "kernel"
        stamps = {} if start is None else {"start_ns": ns(start), "end_ns": ns(end)}
        command = Command(
            name,
            kind,
            0 if start is None else ns(end) - ns(start),
            queue=queue,
            called_ns=ns(called),
            returned_ns=ns(called + call),
            track=Track(thread, "thread"),
            source=Source("solver.py", line),
            id=next(self.ids),
            **stamps | more,
        )
        self.items["markers" if start is None else "commands"].append(command)
        return command.id

    def wait(self, start, end, queue=None, after=(), thread=MAIN, call="wait", line=2, **more):
        where = {"queue": None if queue is None else (0, queue), "after": tuple(after)}
        track, source = Track(thread, "thread"), Source("solver.py", line)
        wait = Wait("", call, ns(start), ns(end), track, source=source, **where, **more)
        self.items["builds" if call == "build" else "waits"].append(wait)

    def download(self, called, start, end, returned, line=3):
        copy = self.command("device→host", called, start, end, line=line, call=returned - called)
        self.wait(called, returned, after=[copy], call="device→host", line=line)

    def block(self, account, start, end, thread=MAIN):
        self.items["blocks"].append(Block(account, ns(start), ns(end), Track(thread, "thread")))

    def join(self, start, end, other):
        self.items["joins"].append(Join(MAIN, ns(start), ns(end), other, "woken"))
        self.exit(other, end)

    def exit(self, thread, at):
        self.items["joins"].append(Join(thread, ns(at), ns(at), None, "exited"))

    def snapshot(self, elapsed, **timeline):
        commands, blocks = self.items["commands"], self.items["blocks"]
        operations = pool(
            Operation(
                c.name,
                c.kind,
                Coverage(1),
                Distribution.of([c.duration_ns]),
                warmup_ns=c.warmup_ns,
                sources=FrozenDict({c.source: 1}),
            )
            for c in commands
        )
        own = defaultdict(int)
        for block in blocks:
            own[block.account] += block.end_ns - block.start_ns
        waited, built = (
            sum(w.end_ns - w.start_ns for w in self.items[k]) for k in ("waits", "builds")
        )
        root = Account(
            "",
            self_ns=max(ns(elapsed) - sum(own.values()), waited),
            wait_ns=waited,
            build_ns=built,
            operations=operations,
            coverage=Coverage(len(commands)),
        )
        queues = tuple(Queue(str(number), in_order=number < 2) for number in range(3))
        device = Device("GPU", "p", queues=queues, clock=Clock(((0, 0),), 0))
        return Snapshot(
            (Process("p", elapsed_ns=ns(elapsed), thread=MAIN),),
            grow_tree([root, *(Account(path, 1, self_ns=time) for path, time in own.items())]),
            (measure(device, [(c.start_ns, c.end_ns, c.name, True) for c in commands]),),
            timeline=attrs.evolve(
                Timeline(**{k: tuple(v) for k, v in self.items.items()}), **timeline
            ),
        )
