"""The device on which a launch is replayed, and the programs that are built for it."""

from __future__ import annotations

import re
import struct
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyopencl as cl

from benchlib.hardware.isolated import watchdog
from benchlib.model.errors import BenchlibError
from benchlib.tuning.launch import KERNEL, Launch

GROUP = 64
"""The local size of our own kernels."""
MOST_SOILED_BYTES = 1 << 18


class Device:
    def __init__(self, launch: Launch, named: str | None) -> None:
        """`named` is as in PYOPENCL_CTX. Without it, it is the launch's own, or else the usual."""
        own = _own_device(launch)
        self.handle = own if own and named is None else _choose(named)
        self.is_own = self.handle == own
        self.context = cl.Context([self.handle])
        profiling = cl.command_queue_properties.PROFILING_ENABLE
        self.queue = cl.CommandQueue(self.context, properties=profiling)
        self._programs: dict[tuple[str | bytes, str], Any] = {}
        ours = self.build(Path(__file__).with_name("comparing.cl").read_text("ascii"), "")
        self._kernels = {kernel.function_name: kernel for kernel in ours.all_kernels()}

    def build(self, text: str | bytes, options: str) -> Any:
        """Of a source or a binary, once."""
        if (text, options) not in self._programs:
            program: Any = (
                cl.Program(self.context, text)
                if isinstance(text, str)
                else cl.Program(self.context, [self.handle], [text])
            )
            try:
                with watchdog():
                    self._programs[text, options] = program.build([options], cache_dir=False)
            except cl.Error as error:
                log = program.get_build_info(self.handle, cl.program_build_info.LOG).strip()
                log = re.sub(r"\S+\.cl(?=:\d)|<kernel>", KERNEL, log)  # PoCL names a copy.
                raise BenchlibError(f"it does not build:\n{log or error}") from None
        return self._programs[text, options]

    def soil_local_memory(self) -> None:
        size = min(self.handle.local_mem_size - GROUP, MOST_SOILED_BYTES)
        items = 32 * GROUP * self.handle.max_compute_units
        self.run_ours("soil", items, cl.LocalMemory(size), struct.pack("I", size // 4))

    def run_ours(self, name: str, items: int, *arguments: object) -> None:
        """Enqueues a kernel of comparing.cl."""
        self._kernels[name].set_args(*arguments)
        whole = items + -items % GROUP
        cl.enqueue_nd_range_kernel(self.queue, self._kernels[name], (whole,), (GROUP,))


def all_devices() -> dict[str, cl.Device]:
    """By their names in PYOPENCL_CTX."""
    found: dict[str, cl.Device] = {}
    for number, platform in enumerate(cl.get_platforms()):
        with suppress(cl.Error):  # It has no devices.
            found |= {f"{number}:{at}": each for at, each in enumerate(platform.get_devices())}
    return found


def _own_device(launch: Launch) -> cl.Device | None:
    twins = [
        device
        for device in all_devices().values()
        if device.name.strip() == launch.device and launch.platform in (None, device.platform.name)
    ]
    return twins[launch.twin % len(twins)] if twins else None


def _choose(named: str | None) -> cl.Device:
    """Each part of a name is a number, or a piece of a platform's or a device's name."""
    if named is None:
        return cl.create_some_context(interactive=False).devices[0]
    devices = all_devices()
    for key, device in devices.items():
        names = device.platform.name.lower(), device.name.lower()
        parts = zip(named.lower().split(":", 1), key.split(":"), names, strict=False)
        if all(part == number if part.isdigit() else part in name for part, number, name in parts):
            return device
    there = "; ".join(f"{key} is {device.name.strip()}" for key, device in devices.items())
    raise BenchlibError(f"there is no such device. {there}")
