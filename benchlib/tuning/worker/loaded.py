"""A captured launch on a device: its memory, its kernels, and one run of it."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterator
from contextlib import suppress
from functools import cached_property, partial
from itertools import product
from math import inf, prod
from pathlib import Path
from time import sleep
from typing import Any

import pyopencl as cl

from benchlib.hardware import stamps
from benchlib.hardware.isolated import watchdog
from benchlib.model.effects import Effects, Use
from benchlib.model.errors import BenchlibError
from benchlib.opencl_c.effects import Program
from benchlib.opencl_c.preprocessor import readings
from benchlib.opencl_c.syntax import Parser
from benchlib.opencl_c.tokens import Unreadable
from benchlib.tuning import includes
from benchlib.tuning import launch as files
from benchlib.tuning.differences import element_code
from benchlib.tuning.launch import Argument, Choice, Launch, Size
from benchlib.tuning.patched import Patched
from benchlib.tuning.sizes import Limits, divides
from benchlib.tuning.worker import new_arguments
from benchlib.tuning.worker.device import Device
from benchlib.tuning.worker.memory import Memory, Parameter

_GROUPS = re.compile(r"\b(get_(local_|group_id|num_groups)|(work|sub)_group_(?!size\b))")
_SIZES = re.compile(r"\bget_(?:global_size|num_groups|global_linear_id)\b")
_IMAGE_CODES = {0x10DE: "f", 0x10DD: "e", 0x10D2: "B", 0x10D3: "H"}
_IMAGE_CODES |= dict(zip(range(0x10D7, 0x10DD), "bhiBHI", strict=True))
_OWN_LOCAL_BYTES = 8
"""NVIDIA reports a few bytes of local memory for a kernel that has none."""
_USABLE_SHARE = 0.8
"""Of a device's memory."""


class Sources:
    """Those of a launch's folder, as they were when it was opened."""

    def __init__(self, folder: Path, launch: Launch) -> None:
        self._folder, self.original, self._edited = folder, "", ""
        self._has_source, self._name = launch.has_source, launch.name
        self._wholes: dict[tuple[str, str], tuple[str, str]] = {}
        self._types: dict[tuple[str, str], list[list[str | None]]] = {}
        self.declared = launch.new_arguments
        self.effects: Effects | None = None
        if launch.has_source:
            self.original = files.read_text(folder / files.ORIGINAL)
            self._edited = files.read_text(folder / files.KERNEL)
            program = Program(readings(*self._whole(launch.original)))
            self.effects = program.effects(launch.name)

    @property
    def may_have_atomics(self) -> bool:
        return not self.original or bool(re.search(r"\batom(ic)?_|\batom\.", self.original))

    @cached_property
    def may_have_local_memory(self) -> bool:
        return bool(re.search(r"\b(__)?local\b", self.original + self._edited))

    def text(self, choice: Choice) -> str:
        if isinstance(choice, Patched):
            return choice.source
        return self._edited if choice.edited else self.original

    def for_build(self, choice: Choice) -> tuple[str | bytes, str]:
        """The source or the binary, and the options."""
        if not self._has_source:
            return (self._folder / files.BINARY).read_bytes(), choice.options
        source, options = self._whole(choice)
        if choice.padded:  # The kernel must go on seeing the size that the program meant.
            sides = "".join(f"(d) == {d} ? {n} : " for d, n in enumerate(choice.global_size))
            macro = f"#undef get_global_size\n#define get_global_size(d) ((size_t)({sides}1))\n"
            source = macro + source if "get_global_size" in source else source
        return source, f"{options} -cl-kernel-arg-info"

    def _whole(self, choice: Choice) -> tuple[str, str]:
        if (key := (self.text(choice), choice.options)) not in self._wholes:
            options, folders = includes.split_options(choice.options)
            folders += [self._folder, Path(cl.__path__[0], "cl")]
            whole = includes.inline(self.text(choice), options, folders, confined=True)
            self._wholes[key] = whole, options
        return self._wholes[key]

    def elements(self, choice: Choice, at: int) -> set[str | None]:
        """The type of the numbers in a parameter, in each way that a driver may read the source."""
        if (whole := self._whole(choice)) not in self._types:
            self._types[whole] = []
            with suppress(Unreadable, RecursionError):
                parsed = [Parser(tokens).program() for tokens in readings(*whole)]
                kernels = filter(None, (each.functions.get(self._name) for each in parsed))
                parameters = ((each.type.members or {}).values() for each in kernels)
                self._types[whole] = [list(map(element_code, types)) for types in parameters]
        return {codes[at] for codes in self._types[whole] if at < len(codes)}


class Loaded:
    def __init__(self, device: Device, sources: Sources, launch: Launch) -> None:
        self._device, self._sources, self._launch = device, sources, launch
        size = sum(memory.size * (2 + memory.changed) for memory in launch.memories)
        has_room = size < _USABLE_SHARE * device.handle.global_mem_size
        self.memories = [
            Memory(device, memory.size, memory.image, number, has_room)
            for number, memory in enumerate(launch.memories)
        ]
        self.scratch: dict[str, Memory] = {}
        """The new buffers of an edit."""
        self.has_new_scalars = False
        self._captured = [self._argument(argument) for argument in launch.arguments]
        self._kernels: dict[Hashable, tuple[Any, list[Any]]] = {}
        self._local_bytes = 0
        """What the original takes."""
        self._name_memories()

    def _argument(self, argument: Argument) -> Any:
        if argument.kind == "value":
            return bytes.fromhex(argument.hex)
        if argument.kind == "local":  # Or a null pointer, which is set in the same way.
            return cl.LocalMemory(argument.size)
        if argument.kind == "sampler":
            normalized, addressing, filtering = argument.sampler
            return cl.Sampler(self._device.context, bool(normalized), addressing, filtering)
        return self.memories[argument.memory].argument(argument.offset, argument.size)

    def _scratch(self, name: str, size: int) -> Any:
        if name in self.scratch:  # For the same edit with other options.
            return self.scratch[name].argument(0, size)
        number = len(self.memories) + len(self.scratch)
        memory = self.scratch[name] = Memory(self._device, size, None, number, has_room=True)
        memory.parameter = Parameter(name, None)
        memory.load_input(None)
        memory.restore(with_guards=True)
        return memory.argument(0, size)

    # ---- Kernels

    def bound(self, choice: Choice) -> tuple[Any, list[Any]]:
        """The kernel and its arguments."""
        return self._kernel(choice), self._kernels[choice.build][1]

    def is_bound(self, choice: Choice) -> bool:
        return choice.build in self._kernels

    def bind(self, choice: Choice, kernel: Any, arguments: list[Any]) -> None:
        for index, argument in enumerate(arguments):
            kernel.set_arg(index, argument)
        self._kernels[choice.build] = kernel, arguments  # A kernel does not keep its buffers alive.

    def _kernel(self, choice: Choice) -> Any:
        if not self.is_bound(choice):
            name = self._launch.name
            if self._launch.has_source and not self._sources.text(choice).strip():
                raise BenchlibError(f"{files.KERNEL if choice.edited else files.ORIGINAL} is empty")
            program = self._device.build(*self._sources.for_build(choice))
            if name not in program.get_info(cl.program_info.KERNEL_NAMES).split(";"):
                raise BenchlibError(f"the source has no kernel called {name}")
            kernel, arguments = cl.Kernel(program, name), self._captured
            if choice.edited:
                old = self._signature(self._kernel(self._launch.original), self._launch.original)
                new = self._signature(kernel, choice)
                declared = self._sources.declared
                arguments = new_arguments.bind(new, old, arguments, declared, self._scratch)
                self.has_new_scalars = any(p.space == "private" for p in new if p.name in declared)
            if kernel.num_args != len(arguments):
                counts = f"{kernel.num_args} arguments, and the launch has {len(arguments)}"
                raise BenchlibError(f"{name} takes {counts}")
            self._check_local_memory(kernel, arguments, choice)
            self.bind(choice, kernel, arguments)
        return self._kernels[choice.build][0]

    def _signature(self, kernel: Any, choice: Choice) -> list[new_arguments.Declaration]:
        return new_arguments.signature(kernel, partial(self._sources.elements, choice))

    def _check_local_memory(self, kernel: Any, arguments: list[Any], choice: Choice) -> None:
        """With too much, a driver gives a bare error code, or crashes."""
        device, key = self._device.handle, cl.kernel_work_group_info.LOCAL_MEM_SIZE
        given = sum(each.size for each in arguments if isinstance(each, cl.LocalMemory))
        needed = given + kernel.get_work_group_info(key, device)
        if choice == self._launch.original:
            self._local_bytes = needed
        if needed > max(device.local_mem_size + _OWN_LOCAL_BYTES, self._local_bytes):
            room = f"the device has {device.local_mem_size:,}"
            raise BenchlibError(f"it needs {needed:,} bytes of local memory, and {room}")

    def _name_memories(self) -> None:
        """Each goes by its first parameter that may write to it, or else that reads it."""
        given = {
            at: each for at, each in enumerate(self._launch.arguments) if each.kind == "memory"
        }
        uses = self._sources.effects.uses if self._sources.effects else ()
        uses = uses if len(uses) == len(given) else (Use(),) * len(given)
        declared = self._signature(self._kernel(self._launch.original), self._launch.original)
        described = {
            at: self._describe(given[at], declared[at], use)
            for at, use in zip(given, uses, strict=True)
        }
        for index, memory in enumerate(self.memories):
            if found := [described[at] for at in given if given[at].memory == index]:
                first = max(found, key=lambda parameter: parameter.writes)
                memory.parameter = first._replace(reads=any(each.reads for each in found))

    def _describe(
        self, argument: Argument, declared: new_arguments.Declaration, use: Use
    ) -> Parameter:
        image = self._launch.memories[argument.memory].image
        code = _IMAGE_CODES.get(image.channel_type) if image else declared.element
        name = declared.name.removesuffix("__base")
        return Parameter(name, code, use.reads, use.writes and not declared.is_const)

    def limits(self) -> Limits:
        kernel, info = self._kernel(self._launch.original), cl.kernel_work_group_info
        device, source, effects = self._device.handle, self._sources.original, self._sources.effects
        uses_local = kernel.get_work_group_info(info.LOCAL_MEM_SIZE, device) > _OWN_LOCAL_BYTES
        by_group = effects.by_group if effects else not source or bool(_GROUPS.search(source))
        return Limits(
            tuple(device.max_work_item_sizes),
            device.max_work_group_size,  # On NVIDIA, the kernel's own limit is too low.
            any(kernel.get_work_group_info(info.COMPILE_WORK_GROUP_SIZE, device)),
            uses_local or bool(effects and effects.local_memory),
            uses_local or by_group,
            effects.by_size if effects else tuple(sorted({*_SIZES.findall(source)})),
        )

    def run(self, choice: Choice, patience_s: float, limit_s: float = inf) -> int:
        """Launches the kernel once, and returns its device time in ns.

        `limit_s` does not count the time in which a CPU's driver compiles for a new local size.
        """
        kernel, timed, queue = self._kernel(choice), [], self._device.queue
        offset, is_cpu = self._launch.global_offset, self._device.handle.type & cl.device_type.CPU
        queue.finish()
        for start, size, local in _parts(choice):
            moved = tuple(map(sum, zip(start, offset or (0, 0, 0), strict=False)))
            with watchdog(patience_s if is_cpu else min(patience_s, limit_s)):
                event = cl.enqueue_nd_range_kernel(
                    queue, kernel, size, local, moved if any(moved) else None
                )
                if is_cpu and limit_s < inf:
                    _wait_for_start(event, queue)
                else:
                    event.wait()
            if event.command_execution_status:
                with watchdog(min(patience_s, limit_s)):
                    event.wait()
            timed.append((stamps.duration_ns(event, queue), prod(size)))
        duration_ns, items = timed[0]
        return max(duration_ns * prod(choice.padded_size) // items, 1)


def _wait_for_start(event: Any, queue: Any) -> None:
    queue.flush()
    while event.command_execution_status > cl.command_execution_status.RUNNING:
        sleep(0.001)


def _parts(choice: Choice) -> Iterator[tuple[Size, Size, Size | None]]:
    """The offset and both sizes of each launch. Padding would run work items that the program did
    not. So the whole groups are timed, and the items that are left over are run apart."""
    whole, local = choice.global_size, choice.local_size
    if not choice.padded or local is None:
        yield (0,) * len(whole), whole, local
        return
    cuts = [[(0, n - n % k), (n - n % k, n % k)] for n, k in zip(whole, local, strict=True)]
    for part in product(*cuts):
        start, size = zip(*part, strict=True)
        if all(size):
            yield start, size, local if divides(local, size) else (1,) * len(whole)
