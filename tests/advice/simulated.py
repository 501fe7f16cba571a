"""A program on one in-order queue, played on a made-up clock in milliseconds.

A test plays a slow and a fixed form, and so knows the gain that advice should promise.
"""

import itertools
from collections import Counter, defaultdict

import attrs
import pytest

from benchlib.analysis import advice
from benchlib.model.account import Account, Operation, Variant, grow_tree, pool
from benchlib.model.calls import Enqueued, Inside, Line
from benchlib.model.coverage import Coverage
from benchlib.model.device import Clock, Device, Queue
from benchlib.model.distribution import Distribution
from benchlib.model.effects import Effects, Use
from benchlib.model.frozen import FrozenDict
from benchlib.model.kinds import DEVICE_COPY, DOWNLOAD, UPLOAD
from benchlib.model.process import Build, Process
from benchlib.model.snapshot import Snapshot
from benchlib.model.source import Source
from benchlib.model.timeline import Blame, Buffer, Command, ObjectCall, Timeline, Track, Wait
from tests.analysis.made_up import MAIN, ns

MB = 1 << 20
TRACK = Track(MAIN, "MainThread")
LATENCY = 0.02
"""From the end of a command to the end of the wait for it."""
USES = {"r": Use(True, False), "w": Use(False, True), "u": Use(), "?": Use()}
USES |= {
    letter.upper(): attrs.evolve(use, element_bytes=64, axes=1, fills=use.writes, placed_by=0)
    for letter, use in USES.items()
}
"""With so large an element, a launch of the usual size fills a buffer of the usual size."""


def at(line):
    return Source("app.py", line)


class Program:
    def __init__(self, gpu=True, options="", **process):
        self.gpu, self.options, self.process = gpu, options, {"sampled_without_gil": True} | process
        self.now = self.idle_from = 0
        self.ids = itertools.count(1)
        self.items = defaultdict(list)
        self.variants = {}
        self.lines = defaultdict(Counter)
        self.samples = defaultdict(list)
        self.inside = defaultdict(Counter)
        self.texts = {}

    def work(self, line, ms, function="<module>", part=None, text=None, **inside):
        """`part` is a field of `Line`, and `inside` holds those of `Inside`."""
        self.lines[line, function]["host_ns"] += ns(ms)
        if part:
            self.lines[line, function][part] += ns(ms)
        else:
            moments = range(self.now + min(ns(ms), ns(5)) // 2, self.now + ns(ms), ns(5))
            self.samples[line, function] += ((MAIN, moment) for moment in moments)
        if inside:
            self.inside[line, function][tuple(inside.items())] += ns(ms)
        self.texts[line] = text
        self.now += ns(ms)

    def enqueue(self, line, name, kind, ms, blocking=False, call=0, warmup=0, **fields):
        called, id = self.now, next(self.ids)
        start = max(called + ns(call), self.idle_from) + ns(warmup)
        self.idle_from = start + ns(ms)
        self.now = self.idle_from + ns(LATENCY) if blocking else called + ns(call) + 1
        fields |= {"start_ns": start, "end_ns": self.idle_from, "warmup_ns": ns(warmup)}
        fields |= {"called_ns": called, "returned_ns": self.now, "track": TRACK, "id": id}
        self.items["commands"].append(Command(name, kind, ns(ms), source=at(line), **fields))
        if blocking:
            self._wait(line, name, called, after=(id,))
        return id

    def _wait(self, line, call, start, unexplained=0, **fields):
        ran = [
            Blame("", c.name, "", False, c.end_ns - max(c.start_ns, start))
            for c in self.items["commands"][-8:]
            if c.end_ns > start
        ]
        self.now += ns(unexplained)
        wait = Wait("", call, start, self.now, TRACK, tuple(ran), at(line), **fields)
        self.items["waits"].append(attrs.evolve(wait, unexplained_ns=ns(unexplained)))

    def launch(self, line, name, ms, buffers=(), access="", size=(MB,), local=None, **fields):
        """`access` has "r", "w", "u"pdated or "?" for each buffer. Capitals are elementwise."""
        uses = tuple(USES[letter] for letter in access)
        facts = {key: fields.pop(key, False) for key in ("by_group", "moves", "local_memory")}
        facts["by_size"] = fields.pop("by_size", ())
        effects = None if "?" in access else Effects(uses, **facts)
        self.variants[name] = {"effects": effects, "preferred_multiple": 32, "largest_group": 256}
        sizes = {"global_size": size, "local_size": local}
        self.enqueue(line, name, "kernel", ms, buffers=buffers, **sizes, **fields)

    def upload(self, line, ms, likeness="new", twin=None, buffer=1, nbytes=64 * MB, **fields):
        fields |= {"likeness": likeness, "twin": twin, "buffers": (buffer,), "nbytes": nbytes}
        return self.enqueue(line, UPLOAD, "transfer", ms, True, type="WRITE_BUFFER", **fields)

    def download(self, line, ms, address=4096, nbytes=64 * MB, blocking=True, buffer=1):
        fields = {"host_address": address, "nbytes": nbytes, "buffers": (buffer,)}
        return self.enqueue(line, DOWNLOAD, "transfer", ms, blocking, type="READ_BUFFER", **fields)

    def copy(self, line, ms, source, destination):
        fields = {"type": "COPY_BUFFER", "nbytes": 64 * MB, "buffers": (source, destination)}
        self.enqueue(line, DEVICE_COPY, "transfer", ms, **fields)

    def finish(self, line, unexplained=0):
        start, self.now = self.now, max(self.now, self.idle_from) + ns(LATENCY)
        self._wait(line, "finish", start, unexplained, queue=(0, 0))

    def build(self, line, ms, program, kernels="k", **fields):
        repeat = any(build.program == program for build in self.items["builds"])
        start, self.now = self.now, self.now + ns(ms)
        fields |= {"program": program, "kernels": kernels, "repeat": repeat}
        self.items["builds"].append(
            Wait("", "build", start, self.now, TRACK, (), at(line), **fields)
        )

    def make(self, line, kind, ms, made=True, number=None, **fields):
        id, start, self.now = next(self.ids), self.now, self.now + ns(ms)
        call = ObjectCall(kind, made, number or id, id, start, self.now, TRACK, "", at(line))
        self.items["objects"].append(attrs.evolve(call, **fields))
        return id

    def release(self, line, kind, number, ms=0):
        self.make(line, kind, ms, made=False, number=number)

    def _operation(self, c):
        durations = Distribution.of([c.duration_ns])
        variant = c.name in self.variants and Variant(
            c.program, self.options, c.global_size, c.local_size, durations, **self.variants[c.name]
        )
        return Operation(
            c.name,
            c.kind,
            Coverage(1),
            durations,
            c.nbytes,
            warmup_ns=c.warmup_ns,
            sources=FrozenDict({c.source: 1}),
            sources_ns=FrozenDict({c.source: c.duration_ns}),
            variants=(variant,) if variant else (),
        )

    def _line(self, key):
        commands = sum(c.source.line == key[0] for c in self.items["commands"])
        return Line(
            "app.py",
            *key,
            self.texts[key[0]],
            tuple(Inside(time, **dict(places)) for places, time in self.inside[key].items()),
            tuple(self.samples[key]),
            operations=(Enqueued("", "kernel", commands, commands, 0),),
            **self.lines[key],
        )

    def _builds(self):
        for digest in dict.fromkeys(build.program for build in self.items["builds"]):
            same = [build for build in self.items["builds"] if build.program == digest]
            times = [build.end_ns - build.start_ns for build in same]
            figures = len(same), sum(times), len(same) - 1, sum(times[1:])
            yield Build(digest, same[0].kernels, *figures, same[-1].source)

    def snapshot(self, **timeline):
        commands, waits, builds = (self.items[name] for name in ("commands", "waits", "builds"))
        root = Account(
            "",
            self_ns=self.now,
            waits=len(waits),
            wait_ns=sum(wait.end_ns - wait.start_ns for wait in waits),
            unexplained_ns=sum(wait.unexplained_ns for wait in waits),
            builds=len(builds),
            build_ns=sum(build.end_ns - build.start_ns for build in builds),
            operations=pool(map(self._operation, commands)),
            coverage=Coverage(len(commands)),
        )
        used = {number for command in commands for number in command.buffers}
        live = used - {call.number for call in self.items["objects"]}
        timeline = {"buffers": tuple(Buffer(number, 64 * MB, 0) for number in live)} | timeline
        busy_ns = sum(command.duration_ns for command in commands)
        device = Device("device", "p", queues=(Queue("queue", in_order=True),), gpu=self.gpu)
        device = attrs.evolve(device, sum_ns=busy_ns, busy_ns=busy_ns, clock=Clock(((0, 0),), 0))
        return Snapshot(
            (Process("p", argv=("app.py",), elapsed_ns=self.now, thread=MAIN, **self.process),),
            grow_tree([root]),
            (device,),
            builds=tuple(self._builds()),
            lines=tuple(map(self._line, self.lines)),
            timeline=Timeline(**{k: tuple(v) for k, v in self.items.items()} | timeline),
        )

    def advice(self, kind, **timeline):
        """The one piece of that kind, or None."""
        found = [each for each in advice(self.snapshot(**timeline)) if each.kind == kind]
        assert len(found) <= 1
        return found[0] if found else None

    def kinds(self):
        return [each.kind for each in advice(self.snapshot())]


def comes_true(slow, fixed, kind, basis="predicted"):
    """Checks the gain that the slow form is promised, and that the fixed form is left alone."""
    found = slow.advice(kind)
    assert found.gain_ns == pytest.approx(slow.now - fixed.now, rel=0.06)
    assert (found.basis, fixed.advice(kind)) == (basis, None)
    return found
