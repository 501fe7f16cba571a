"""The source of records that is an OpenCL loader layer. Its C is in `native/`."""

from __future__ import annotations

import codecs
import os
import sys
import threading
from functools import lru_cache
from typing import Any, get_args
from weakref import WeakValueDictionary

from benchlib.intercept import sources, stream
from benchlib.intercept.records import (
    Caller,
    DeviceLabel,
    KernelLimits,
    Outcome,
    ProgramLabel,
    QueueLabel,
    Records,
    Site,
)
from benchlib.model.kinds import COMMAND_TYPES, DOWNLOAD, UPLOAD, classify
from benchlib.model.timeline import ObjectKind
from benchlib.runtime import cells, threads
from benchlib.runtime.provenance import Frame

# In the order of native/nodes.c.
_CALLS: list[tuple[Any, str, str | None]] = [
    ("wait", "finish", None),
    ("wait", "wait", None),
    ("wait", "dropped event", None),
    ("wait", "poll", None),
    ("build", "build", None),
    ("build", "compile", None),
    ("build", "link_program", None),
    ("allocation", "", None),
    ("transfer", UPLOAD, "SVM_MEMCPY"),
    ("transfer", DOWNLOAD, "SVM_MEMCPY"),
    ("host copy", "buffer", None),
    *((kind, name, None) for name in get_args(ObjectKind) for kind in ("making", "release")),
]
_OUTCOMES: list[Outcome] = ["timed", "sync", "failed", "pending", "no_profiling", "over_limit"]

# A child that is forked while another thread loads this codec would find it half loaded.
codecs.lookup("unicode_escape")

_NO_LIMITS = KernelLimits()
_MEANINGS = dict(enumerate(_CALLS)) | {c: (*classify(t), t) for c, t in COMMAND_TYPES.items()}
_queues: WeakValueDictionary[bytes, QueueLabel] = WeakValueDictionary()


class LayerSource:
    def __init__(self, native: Any) -> None:
        self._native = native
        callbacks = stream.collect, stream.collect_in_background
        tables = cells.task_lookups, getattr(threading, "_active", {}), threads.names
        native.attach(cells.default, *tables, *callbacks, threads.main.ident)

    def take(self, pending: bool) -> tuple[list[Records], list[Records]]:
        finished, unfinished, stream.spent.gpu_polling_ns = self._native.take(pending)
        return _read(finished), _read(unfinished)

    def flush(self) -> None:
        self._native.flush()

    def find(self, event: Any) -> int | None:
        return self._native.find(event.int_ptr) or None

    def adopt(self, event: Any) -> int | None:
        return self._native.adopt(event.int_ptr) or None

    def label(self, queue: Any) -> QueueLabel:
        # The queue keeps the label, and so its name, alive until a recording has it.
        queue._benchlib_label = label = _queue(self._native.queue_label(queue.int_ptr))
        return label


def _read(groups: list[tuple[tuple[Any, ...], bytes, bytes]]) -> list[Records]:
    return [Records(_site(fields), [packed], details or b"") for fields, packed, details in groups]


def _site(fields: tuple[Any, ...]) -> Site:
    code, account, caller, queue, subject, whole, local, dimensions, outcome, *flags = fields
    kind, name, type = _MEANINGS.get(code) or ("other", "unknown", "UNKNOWN")
    who, program, kernel, limits = caller_of(account, caller), None, None, _NO_LIMITS
    if subject and kind == "build":
        program = _built(subject)
        program.built_by = who.frames
    elif subject:
        kernel, program, limits = read_kernel(subject)
    if name == "dropped event" and "pyopencl" not in sys.modules:
        name = "wait"
    blocking, alone, adopted = map(bool, flags)
    return Site(
        who,
        "making" if kind == "host copy" else kind,
        (kind == "kernel" and kernel) or name,
        type,
        _OUTCOMES[outcome],
        _queue(queue) if queue else None,
        program,
        whole[:dimensions] or None,
        local[:dimensions] if any(local) else None,
        blocking,
        alone,
        adopted,
        limits,
        kernel,
        copies_host=kind == "host copy",
    )


@lru_cache(maxsize=4_096)
def caller_of(account: int, label: bytes) -> Caller:
    ident, name, frames = label.split(b"\0", 2)
    thread, native_id = map(int, ident.split())
    known_as = name.decode("unicode_escape") or threads.remembered_name(thread, native_id)
    return Caller(account, thread, known_as, _frames(frames))


@lru_cache(maxsize=4_096)
def _frames(text: bytes) -> tuple[Frame, ...]:
    fields = text.split(b"\0")
    return tuple(map(_frame, fields[0::3], fields[1::3], fields[2::3]))


@lru_cache(maxsize=16_384)
def _frame(file: bytes, function: bytes, place: bytes) -> Frame:
    names = file.decode("unicode_escape"), function.decode("unicode_escape")
    return Frame(*names, *map(int, place.split()))


def _queue(text: bytes) -> QueueLabel:
    if (label := _queues.get(text)) is None:
        numbers, name, platform, driver, _ = text.decode(errors="replace").split("\0")
        _, profiling, in_order, added, address, units, gpu, context = map(int, numbers.split())
        device = DeviceLabel(
            address, name.strip() or "device", platform, driver, units or None, bool(gpu)
        )
        label = _queues[text] = QueueLabel(device, bool(profiling), bool(in_order))
        label.profiling_added, label.context = bool(added), context
    return label


@lru_cache(maxsize=4_096)
def read_kernel(text: bytes) -> tuple[str, ProgramLabel, KernelLimits]:
    name, said, program = text.split(b"\0", 2)
    limits = KernelLimits(*(None if number < 0 else number for number in map(int, said.split())))
    return name.decode(errors="replace"), _program(program), limits


@lru_cache(maxsize=4_096)
def _program(text: bytes) -> ProgramLabel:
    numbers, *described, _ = text.decode(errors="replace").split("\0")
    program = ProgramLabel()
    if described:
        _, build_ns, digest = map(int, numbers.split())
        options, kernels, devices = described
        program = ProgramLabel(
            None if build_ns < 0 else build_ns,
            f"{digest:016x}" if digest else None,
            _without_pyopencls_own(options),
            ", ".join(filter(None, kernels.split(";"))),
            (int(devices),),
        )
    program.number = int(numbers.split()[0])
    return program


def _built(text: bytes) -> ProgramLabel:
    """The label of a build ends in its date, the current folder and the source, if it had one."""
    label, date, folder, written, _ = text.rsplit(b"\0", 4)
    program = _program(label + b"\0")
    if written and program.digest:
        options, source = os.fsdecode(label.split(b"\0")[1]), written.decode(errors="replace")
        kept = sources.keep(program.digest, source, options, os.fsdecode(folder), int(date))
        program.shape, program.template = kept.shape, kept.template
    return program


def _without_pyopencls_own(options: str) -> str:
    """It adds the folder of its headers to every build."""
    if home := getattr(sys.modules.get("pyopencl"), "__path__", None):
        for folder in (f'"{home[0]}/cl"', f"{home[0]}/cl"):
            options = options.replace(f"-I {folder}", "")
    return " ".join(options.split())
