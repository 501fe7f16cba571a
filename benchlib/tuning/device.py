"""A captured launch on a device: its memory, its kernels, and one run of it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import product
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

import pyopencl as cl

from benchlib.hardware.isolated import PATIENCE_S, watchdog
from benchlib.model.errors import BenchlibError
from benchlib.tuning import includes
from benchlib.tuning import launch as files
from benchlib.tuning.arguments import download
from benchlib.tuning.differences import element_code
from benchlib.tuning.launch import Argument, Choice, Launch, Memory, Size
from benchlib.tuning.sizes import Limits

SLACK_BYTES = 64 << 20
"""Room after a buffer, at most, so that a trial which overruns it is merely wrong."""

_cl: Any = cl._cl
_GROUPS = re.compile(r"\b(get_(local_|group_id|num_groups)|(work|sub)_group_(?!size\b))")
_IMAGE_CODES = {0x10DE: "f", 0x10DD: "e", 0x10D2: "B", 0x10D3: "H"}
_IMAGE_CODES |= dict(zip(range(0x10D7, 0x10DD), "bhiBHI", strict=True))
_OWN_LOCAL_BYTES = 8
"""NVIDIA reports a few bytes of local memory for a kernel that has none."""


class Parameter(NamedTuple):
    name: str
    code: str | None
    """The type of its elements, as `struct` spells it."""
    is_const: bool


class Device:
    def __init__(self, folder: Path, launch: Launch) -> None:
        self._folder, self._launch = folder, launch
        self._device = _find(launch.device)
        self._context = cl.Context([self._device])
        profiling = cl.command_queue_properties.PROFILING_ENABLE
        self._queue = cl.CommandQueue(self._context, properties=profiling)
        self._memories = [self._allocate(memory) for memory in launch.memories]
        self._arguments = [self._argument(argument) for argument in launch.arguments]
        self._kernels: dict[tuple[bool, str], cl.Kernel] = {}
        self.name: str = self._device.name.strip()
        self.patience_s = PATIENCE_S

    # ---- Memory

    def _allocate(self, memory: Memory) -> Any:
        flags = cl.mem_flags.READ_WRITE
        if (image := memory.image) is None:
            slack = min(memory.size, SLACK_BYTES, self._device.max_mem_alloc_size - memory.size)
            return cl.Buffer(self._context, flags, memory.size + max(slack, 0))
        format = cl.ImageFormat(image.channel_order, image.channel_type)
        buffer = cl.Buffer(self._context, flags, memory.size) if "buffer" in image.type else None
        create: Any = getattr(cl, "create_image", cl.Image)  # From pyopencl 2024.3 on.
        is_array = "array" in image.type
        made = create(self._context, flags, format, image.shape, is_array=is_array, buffer=buffer)
        if prod(image.shape) * made.get_image_info(cl.image_info.ELEMENT_SIZE) != memory.size:
            raise BenchlibError(f"an image's size in {files.LAUNCH} does not fit its format")
        return made

    def _argument(self, argument: Argument) -> Any:
        if argument.kind == "value":
            return bytes.fromhex(argument.hex)
        if argument.kind == "local":  # Or a null pointer, which is set in the same way.
            return cl.LocalMemory(argument.size)
        if argument.kind == "sampler":
            normalized, addressing, filtering = argument.sampler
            return cl.Sampler(self._context, bool(normalized), addressing, filtering)
        memory = self._memories[argument.memory]
        if argument.size == self._launch.memories[argument.memory].size:
            return memory
        return memory.get_sub_region(argument.offset, argument.size)

    def upload(self, index: int, data: bytes) -> None:
        memory, image = self._memories[index], self._launch.memories[index].image
        if image:
            _cl._enqueue_write_image(self._queue, memory, (0,), image.shape, data)
        else:
            cl.enqueue_copy(self._queue, memory, data)

    def download(self, index: int, data: bytearray) -> None:
        download(self._queue, self._memories[index], self._launch.memories[index].image, data)

    # ---- Kernels

    def _kernel(self, choice: Choice) -> Any:
        if (key := (choice.edited, choice.options)) not in self._kernels:
            with watchdog():
                program = self._build(choice)
            if self._launch.name not in program.get_info(cl.program_info.KERNEL_NAMES).split(";"):
                raise BenchlibError(f"the source has no kernel called {self._launch.name}")
            kernel = cl.Kernel(program, self._launch.name)
            if kernel.num_args != len(self._arguments):
                raise BenchlibError(
                    f"{self._launch.name} takes {kernel.num_args} arguments, and the launch has "
                    f"{len(self._arguments)}"
                )
            for index, argument in enumerate(self._arguments):
                kernel.set_arg(index, argument)
            self._kernels[key] = kernel
        return self._kernels[key]

    def _source(self, choice: Choice) -> str:
        if not self._launch.has_source:
            return ""
        return files.read_text(self._folder / (files.KERNEL if choice.edited else files.ORIGINAL))

    def _build(self, choice: Choice) -> Any:
        if not self._launch.has_source:
            binary = (self._folder / files.BINARY).read_bytes()
            return cl.Program(self._context, [self._device], [binary]).build([choice.options])
        options, folders = includes.split_options(choice.options)
        folders += [self._folder, Path(cl.__path__[0], "cl")]
        source = includes.inline(self._source(choice), options, folders, confined=True)
        program: Any = cl.Program(self._context, source)
        try:
            return program.build([f"{options} -cl-kernel-arg-info"])
        except cl.Error as error:
            log = program.get_build_info(self._device, cl.program_build_info.LOG).strip()
            log = re.sub(r"\S+\.cl(?=:\d)|<kernel>", files.KERNEL, log)  # PoCL names a copy.
            raise BenchlibError(f"it does not build:\n{log or error}") from None

    def limits(self) -> Limits:
        kernel, info = self._kernel(self._launch.original), cl.kernel_work_group_info

        def ask(key: Any) -> Any:
            return kernel.get_work_group_info(key, self._device)

        required = tuple(ask(info.COMPILE_WORK_GROUP_SIZE))
        uses_local = ask(info.LOCAL_MEM_SIZE) > _OWN_LOCAL_BYTES
        source = self._source(self._launch.original)
        return Limits(
            tuple(self._device.max_work_item_sizes),
            self._device.max_work_group_size,  # On NVIDIA, the kernel's own limit is too low.
            any(required),
            uses_local,
            uses_local or not source or bool(_GROUPS.search(source)),
        )

    def parameter(self, index: int) -> Parameter:
        """The kernel's first parameter that may write to this memory, or else that reads it."""
        found = [
            self._describe(at, self._launch.memories[index])
            for at, argument in enumerate(self._launch.arguments)
            if argument.kind == "memory" and argument.memory == index
        ]
        return min(found, key=lambda p: p.is_const, default=Parameter("memory", None, True))

    def _describe(self, at: int, memory: Memory) -> Parameter:
        kernel, info = self._kernel(self._launch.original), cl.kernel_arg_info
        name, type_name, is_const = f"argument {at + 1}", "", False
        with suppress(cl.Error):  # A binary may not know.
            name = kernel.get_arg_info(at, info.NAME).removesuffix("__base")
            type_name = kernel.get_arg_info(at, info.TYPE_NAME)
            qualifiers = kernel.get_arg_info(at, info.TYPE_QUALIFIER)
            is_const = bool(qualifiers & cl.kernel_arg_type_qualifier.CONST)
        if memory.image:
            return Parameter(name, _IMAGE_CODES.get(memory.image.channel_type), is_const)
        return Parameter(
            name, element_code(type_name, self._source(self._launch.original)), is_const
        )

    def run(self, choice: Choice) -> int:
        """Launches the kernel once, and returns its device time in ns."""
        kernel, timed = self._kernel(choice), []
        offset = self._launch.global_offset
        with watchdog(self.patience_s):
            for start, size, local in _parts(choice):
                moved = tuple(map(sum, zip(start, offset or (0, 0, 0), strict=False)))
                event = cl.enqueue_nd_range_kernel(
                    self._queue, kernel, size, local, moved if any(moved) else None
                )
                event.wait()
                timed.append((event.profile.end - event.profile.start, prod(size)))
        duration_ns, items = timed[0]
        return max(duration_ns * prod(choice.padded_size) // items, 1)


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
            yield start, size, (1,) * len(whole) if any(start) else local


def _find(name: str) -> cl.Device:
    """The device of the capture, or else the usual one."""
    for platform in cl.get_platforms():
        with suppress(cl.Error):  # It has no devices.
            for device in platform.get_devices():
                if device.name.strip() == name:
                    return device
    return cl.create_some_context(interactive=False).devices[0]
