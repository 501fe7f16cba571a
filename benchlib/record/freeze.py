"""Turns a reading of the books into a `Snapshot`."""

from __future__ import annotations

import os
import platform
import sys
from datetime import datetime, timezone
from functools import cache

import attrs

import benchlib
from benchlib.integrations.ranks import rank
from benchlib.model.account import Account, grow_tree
from benchlib.model.coverage import Coverage
from benchlib.model.frozen import FrozenDict
from benchlib.model.process import Process
from benchlib.model.snapshot import Snapshot
from benchlib.model.timeline import Block, Track
from benchlib.record import overhead
from benchlib.record.books import Tally
from benchlib.record.freeze_devices import DeviceSide, distribution, freeze_devices, source
from benchlib.record.reading import Reading


def freeze(reading: Reading | None, timeline: bool) -> Snapshot:
    if reading is None:
        return Snapshot()
    books = reading.books
    side = freeze_devices(books.devices, timeline) if books.devices else DeviceSide()
    tallies = list(books.tallies.values())
    blocks = _blocks(reading) if timeline else ()
    stays = sum(tally.stays for tally in tallies) + len(reading.open_stays)
    return Snapshot(
        processes=(_process(reading),),
        accounts=grow_tree(_account(tally, reading, side) for tally in tallies),
        devices=side.devices,
        blames=side.blames,
        builds=side.builds,
        left_out=FrozenDict(+books.left_out + side.left_out),
        timeline=attrs.evolve(
            side.timeline, blocks=blocks, dropped_blocks=max(stays - len(blocks), 0)
        ),
    )


def _account(tally: Tally, reading: Reading, side: DeviceSide) -> Account:
    options = reading.books.options
    spans = distribution(tally.spans)
    self_ns = reading.self_ns[tally]
    wait_ns = min(reading.wait_ns[tally], self_ns)
    build_ns = min(tally.build_ns, self_ns - wait_ns)  # One may have ended since the reading.
    operations = side.operations.get(tally, ())
    coverage = sum((op.coverage for op in operations), Coverage(interrupted=tally.interrupted))
    return Account(
        tally.path,
        calls=tally.calls + reading.carried_over[tally],
        errors=tally.errors,
        self_ns=self_ns,
        spans=spans,
        waits=tally.waits,
        wait_ns=wait_ns,
        builds=tally.builds,
        build_ns=build_ns,
        cpu_ns=tally.cpu_ns if options.cpu else None,
        overhead_ns=min(overhead.estimate_ns(options, tally, operations), self_ns),
        operations=operations,
        coverage=coverage,
        flops=tally.flops,
        nbytes=tally.nbytes,
        allocated_bytes=tally.allocated_bytes if options.memory else None,
        source=source(tally.place),
    )


def _blocks(reading: Reading) -> tuple[Block, ...]:
    books, track = reading.books, cache(Track)
    stays = [(e.tally.path, e.start, e.end, e.track) for e in books.blocks.copy()]
    stays = [stay for stay in stays if stay[2] <= reading.now] + reading.open_stays
    latest = stays[max(len(stays) - books.options.timeline, 0) :]
    latest.reverse()  # Of two blocks with the same bounds, the outer one closed last.
    latest.sort(key=lambda stay: (stay[1], -stay[2]))
    return tuple(
        Block(path, start - books.started, end - books.started, track(*fields))
        for path, start, end, fields in latest
    )


def _process(reading: Reading) -> Process:
    books = reading.books
    versions = {"python": platform.python_version(), "benchlib": benchlib.__version__}
    if version := getattr(sys.modules.get("pyopencl"), "VERSION_TEXT", None):
        versions["pyopencl"] = version
    return Process(
        books.id,
        host=platform.node(),
        pid=os.getpid(),
        rank=rank(),
        argv=tuple(map(str, getattr(sys, "argv", ()))),
        started=datetime.fromtimestamp(books.date, timezone.utc).isoformat(timespec="seconds"),
        elapsed_ns=max(reading.now - books.started, 0),
        versions=FrozenDict(versions),
        peak_bytes=FrozenDict({"device": books.peak_bytes} if books.options.memory else {}),
    )
