"""Captures launches inside the program, when native/tap.c or wrappers/ shows them."""

from __future__ import annotations

import json
import os
import shutil
import tempfile
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import attrs
import pyopencl as cl

from benchlib.hardware import stamps
from benchlib.model.frozen import FrozenDict
from benchlib.model.snapshot import Snapshot
from benchlib.model.timeline import Timeline
from benchlib.model.units import scaled
from benchlib.runtime import ticks
from benchlib.runtime.drivers import driver_settings
from benchlib.runtime.originals import get_ident, now_ns
from benchlib.tuning import launch as files
from benchlib.tuning import skipped, usage
from benchlib.tuning.launch import Choice, Launch, Memory
from benchlib.tuning.tap.arguments import Span, Uncapturable, describe, with_host_overlaps
from benchlib.tuning.tap.call import Call, from_layer
from benchlib.tuning.tap.contents import Contents
from benchlib.tuning.tap.digests import Digest, digest_of, prepare
from benchlib.tuning.tap.keeping import Captured, Keeping, Variant
from benchlib.tuning.tap.listener import REFUSALS
from benchlib.tuning.tap.programs import Programs

MAX_BYTES = 4_000_000_000
NOTE_EVERY_NS = 1_000_000_000
"""For the count of skipped launches, in case the program crashes."""


class Begun(NamedTuple):
    """A capture whose inputs are saved."""

    folder: Path
    launch: Launch
    queue: Any
    spans: list[Span]
    digests: list[Digest]
    spent_ns: int
    """What capturing had taken before it."""


@attrs.define
class Seen:
    """A launch that is timed, and may be captured."""

    variant: Variant
    stands_for: int
    """So many launches."""
    skipped: int
    begun: Begun | None = None
    event: Any = None
    unit: ticks.Unit = attrs.Factory(ticks.Unit)
    """Of its device's stamps. An event cannot always tell its device."""


class Tap:
    def __init__(
        self, native: Any, only: str | None, staging: Path, notes: Path, settings: dict[str, str]
    ) -> None:
        """`native` is the layer, or None. `settings` are the drivers', as the program got them."""
        self._native, self._only, self._staging, self._notes = native, only, staging, notes
        self._settings, self._pid, self._id = settings, os.getpid(), os.urandom(8).hex()
        self._programs, self._keeping = Programs(), Keeping()
        self._usage = usage.Noted(notes)
        # Only the layer sees all allocations, and so when a copy on the device must make room.
        self._contents = Contents(self._live_bytes, may_hold=only is None and bool(native))
        self._noted_ns: int | None = None
        """When the skipped launches were last noted, if any call was skipped."""
        self._launching: dict[int, Seen] = {}
        """By thread."""
        self._untimed: deque[Seen] = deque(maxlen=1_000)
        self._started_ns = self._entered_ns = now_ns()
        self._spent_ns = 0

    def handle(self, event: str, *details: object) -> bool:
        """Calls the method that `event` names. Returns whether to show every launch."""
        self._entered_ns = now_ns()
        with suppress(cl.Error):
            getattr(self if hasattr(self, event) else self._programs, event)(*details)
        return self._has_time_for_all()

    def source_of(self, program: Any) -> str | None:
        """With its headers in place."""
        return built.source if (built := self._programs.built.get(program)) else None

    def _has_time_for_all(self) -> bool:
        return self._keeping.has_time_for_all(*self._times_ns())

    def _times_ns(self) -> tuple[int, int]:
        """Of capturing, and of the program itself."""
        spent_ns = self._spent_so_far_ns()
        return spent_ns, self._entered_ns - self._started_ns - spent_ns

    def _spent_so_far_ns(self) -> int:
        before, self._entered_ns = self._entered_ns, now_ns()
        self._spent_ns += self._entered_ns - before
        return self._spent_ns

    @contextmanager
    def _uncounted(self) -> Iterator[None]:
        """For time that says nothing of what a capture costs, such as the program's commands."""
        self._spent_so_far_ns()
        yield
        self._entered_ns = now_ns()

    def _live_bytes(self) -> int:
        return sum(nbytes for _, nbytes, _ in self._native.live_buffers())

    def note_allocations(self) -> None:
        with self._refusing(None):
            self._contents.make_room()

    def note_skipping(self) -> None:
        self._noted_ns = now_ns()
        with suppress(OSError):
            skipped.write(self._notes, self._id, self._skipped())

    def _skipped(self) -> Iterator[skipped.Skipped]:
        for ((name, program), (whole, local)), variant in list(self._keeping.variants.items()):
            latest = self._native.skipped_launches(variant.kind)
            if launches := variant.skipped + latest:
                device_ns = variant.skipped_ns + latest * variant.latest_ns
                yield skipped.Skipped(name, _digest(program), whole, local, launches, device_ns)

    def finish(self, snapshot: Snapshot) -> Snapshot:
        """As the process ends. Of what is still on a device, it saves what will be tuned."""
        if os.getpid() != self._pid:  # A forked child cannot use its parent's OpenCL.
            return snapshot
        if self._noted_ns is not None:
            while self._untimed:
                self._note_time(self._untimed.popleft())
            self.note_skipping()
            # With its gaps, the timeline is not worth the time that saving it takes.
            snapshot = attrs.evolve(snapshot, timeline=Timeline())
        if self._contents.is_holding:
            from benchlib.tuning.profile import Profile

            profile = Profile(snapshot, self._skipped())
            wanted = {
                captured.folder
                for (name, program), kernel in self._keeping.kernels.items()
                if profile.name_of(name, _digest(program)) in profile.costliest()
                for captured in (*kernel.captures, *kernel.spares)
            }
            with self._refusing(None):
                self._contents.write_held(wanted.__contains__)
        return snapshot

    def note_unseen(self, names: list[str]) -> None:
        """Some launches of these kernels may go unseen, as native code's do without the layer."""
        for name in names:
            self._usage.add(name, usage.UNKNOWN)

    def before_launch(self, shown: tuple[Any, ...]) -> None:
        call = shown if isinstance(shown, Call) else from_layer(self._native, shown)
        name, whole, local = call.name, call.global_size, call.local_size
        if self._only not in (None, name) or whole is None or 0 in whole:
            return
        arguments = with_host_overlaps(call.arguments)
        self._usage.add(name, usage.of_launch(arguments, whole, local, bool(call.offset)))
        known = name, call.digest or call.program
        variant = self._keeping.count(known, (whole, local), call.stands_for)
        kernel, variant.kind = variant.kernel, call.kind
        unseen = variant.launches - variant.seen_at
        # If a program is built again and again, every launch is shown. Thin those out likewise.
        is_regular = unseen >= variant.seen_at // 10 - 6 or self._has_time_for_all()
        if not (is_regular or call.is_unusual or call.skipped):
            return
        self._read_times()
        if self._noted_ns is not None and now_ns() - self._noted_ns > NOTE_EVERY_NS:
            self.note_skipping()
        seen = self._launching[get_ident()] = Seen(variant, unseen, call.skipped)
        variant.seen_at, is_first = variant.launches, kernel.launches == 1

        with self._refusing(name):
            queue = cl.CommandQueue.from_int_ptr(call.queue)
            seen.unit = ticks.units[queue.device.int_ptr]
            awaited = list(map(cl.Event.from_int_ptr, call.awaited or ()))
            if call.awaits_user_event or any(map(_is_unset_user_event, awaited)):
                raise Uncapturable("a user event was unset at its launch, so waiting could hang")
            if variant.launches > 1 and not variant.total_ns:
                with self._uncounted():
                    queue.finish()
                self._read_times()
            spent_ns, own_ns = self._times_ns()
            # A kernel may be launched only once, and turn out to be the costliest.
            is_cheap = is_first and self._keeping.has_free_place and self._contents.is_quick
            if not (is_cheap or self._keeping.wants(variant, call.is_unusual, spent_ns, own_ns)):
                return
            if (built := self._programs.built.get(call.program)) is None:
                raise Uncapturable("benchlib did not see its program being built")
            described, spans = describe(call.arguments)
            variant.tried_at, kernel.tried_at = variant.launches, kernel.launches
            kernel.nbytes = sum(span.size for span in spans)
            check_room(kernel.nbytes, self._staging)
            with self._uncounted():
                prepare(spans, queue)
                for event in awaited:
                    event.wait()
                queue.finish()
            twins = [d for d in queue.device.platform.get_devices() if d.name == queue.device.name]
            launch = Launch(
                name,
                queue.device.name.strip(),
                built.options,
                whole,
                local,
                call.offset,
                Choice(built.options, whole, local),
                built.source is not None,
                described,
                (),
                call.digest,
                variant.launches,
                is_first,
                call.is_unusual,
                position=kernel.launches,
                platform=queue.device.platform.name,
                twin=twins.index(queue.device) if queue.device in twins else 0,
                environment=self._own_settings(),
            )
            with _deleted_on_error(Path(tempfile.mkdtemp(dir=self._staging))) as folder:
                built.save(folder, queue.device.int_ptr)
                digests = [digest_of(span, queue) for span in spans]
                for index, (digest, span) in enumerate(zip(digests, spans, strict=True)):
                    path = folder / files.data_file(index, "before")
                    self._contents.save(path, digest, span, queue)
                launch = attrs.evolve(launch, on_zeros=all(each.is_zero for each in digests))
                seen.begun = Begun(folder, launch, queue, spans, digests, spent_ns)

    def after_launch(self, event: int) -> None:
        """The event is 0 if the launch was refused."""
        if (seen := self._launching.pop(get_ident(), None)) is None:
            return
        seen.event = event and cl.Event.from_int_ptr(event)
        if seen.begun is None:
            self._untimed += [seen] if event else []
        elif event:
            with self._refusing(seen.begun.launch.name), _deleted_on_error(seen.begun.folder):
                self._finish_capture(seen, seen.begun)
        else:
            shutil.rmtree(seen.begun.folder, ignore_errors=True)
        if seen.begun:
            self._contents.forget_deleted()

    def _finish_capture(self, seen: Seen, begun: Begun) -> None:
        folder, launch, queue, spans, digests, spent_ns = begun
        with self._uncounted():
            queue.finish()
        duration_ns = stamps.duration_ns(seen.event, queue)
        seen.variant.add_time(duration_ns, seen.stands_for, seen.skipped)
        self._keeping.waited_ns += duration_ns
        memories = []
        for index, span in enumerate(spans):
            if changed := (digest := digest_of(span, queue)) != digests[index]:
                self._contents.save(folder / files.data_file(index, "after"), digest, span, queue)
            memories.append(Memory(span.size, changed, span[0].image))
        launch = attrs.evolve(launch, memories=tuple(memories), duration_ns=duration_ns)
        files.write_launch(folder, launch)
        captured = Captured(
            folder,
            seen.variant,
            launch.position,
            weight_ns=duration_ns * launch.number,
            nbytes=sum(memory.size for memory in memories),
            cost_ns=self._spent_so_far_ns() - spent_ns,
            on_zeros=launch.on_zeros,
            is_unusual=launch.is_unusual,
        )
        self._keeping.keep(captured)

    def _read_times(self) -> None:
        while self._untimed and self._untimed[0].event.command_execution_status <= 0:
            with suppress(IndexError):  # Another thread took it.
                self._note_time(self._untimed.popleft())

    def _note_time(self, seen: Seen) -> None:
        duration_ns = seen.variant.latest_ns
        with suppress(cl.Error):  # It has failed or not ended, or its queue's profiling is off.
            duration_ns = max(seen.unit.ns(seen.event.profile.end - seen.event.profile.start), 1)
        seen.variant.add_time(duration_ns, seen.stands_for, seen.skipped)

    def _own_settings(self) -> FrozenDict[str, str]:
        now = dict.fromkeys(self._settings, "") | driver_settings()
        return FrozenDict(now.items() - self._settings.items())

    @contextmanager
    def _refusing(self, name: str | None) -> Iterator[None]:
        """Leaves `benchlib tune` a note of why a kernel was not captured. None stands for any."""
        try:
            yield
        except (Uncapturable, cl.Error, MemoryError, OSError) as error:
            why = str(error) or "the host has too little memory for a copy of its image"
            if isinstance(error, OSError):
                if error.errno is None:  # The program's own, from a signal's handler.
                    raise
                why = f"its buffers could not be saved ({error.strerror})"
            with suppress(OSError), open(self._notes / REFUSALS, "a", encoding="ascii") as file:
                file.write(json.dumps([name, why]) + "\n")


def check_room(size: int, folder: Path) -> None:
    if size > MAX_BYTES:
        limit = scaled(MAX_BYTES, "B")
        raise Uncapturable(f"its buffers hold {scaled(size, 'B')}, and the limit is {limit}")
    # Each may be saved twice, and the program may need the disk too.
    if 3 * size > (free := shutil.disk_usage(folder).free):
        raise Uncapturable(
            f"its buffers hold {scaled(size, 'B')}, and the disk has only {scaled(free, 'B')} "
            "free. Choose a folder on another with -o"
        )


@contextmanager
def _deleted_on_error(folder: Path) -> Iterator[Path]:
    try:
        yield folder
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise


def _digest(program: str | int) -> str | None:
    """A program that has none goes by its handle."""
    return program if isinstance(program, str) else None


def _is_unset_user_event(event: Any) -> bool:
    return bool(event.command_type == cl.command_type.USER and event.command_execution_status > 0)
