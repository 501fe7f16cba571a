"""The trials of `benchlib devices`. They run in a process of their own: see isolated.py."""

from __future__ import annotations

import pyopencl as cl

from benchlib.hardware.isolated import serve, watchdog
from benchlib.hardware.measure import measure
from benchlib.model.device import Peaks
from benchlib.model.errors import BenchlibError

_SOURCE = "kernel void count(global uchar *a) { a[get_global_id(0)] = get_global_id(0); }"


class Trials:
    """From `open` on, each method builds on the one before."""

    @watchdog()
    def platforms(self) -> list[str]:
        return [f"{each.name.strip()} ({each.version.strip()})" for each in cl.get_platforms()]

    @watchdog()
    def devices(self, platform: int) -> list[tuple[str, str]]:
        """The name and the driver's version of each."""
        try:
            devices = cl.get_platforms()[platform].get_devices()
        except cl.Error:  # DEVICE_NOT_FOUND
            return []
        return [(device.name.strip(), device.driver_version) for device in devices]

    @watchdog()
    def open(self, platform: int, index: int) -> None:
        self._context = cl.Context([cl.get_platforms()[platform].get_devices()[index]])
        profiling = cl.command_queue_properties.PROFILING_ENABLE
        self._queue = cl.CommandQueue(self._context, properties=profiling)

    @watchdog()
    def build(self) -> None:
        self._kernel = cl.Program(self._context, _SOURCE).build().count

    @watchdog()
    def run(self) -> None:
        result, buffer = bytearray(64), cl.Buffer(self._context, cl.mem_flags.READ_WRITE, 64)
        self._event = self._kernel(self._queue, (64,), None, buffer)
        cl.enqueue_copy(self._queue, result, buffer)
        if result != bytes(range(64)):
            raise BenchlibError("the kernel gave a wrong result")

    @watchdog()
    def time(self) -> None:
        stamps = self._event.profile
        if not 0 < stamps.start <= stamps.end:
            raise BenchlibError(f"its stamps run from {stamps.start} to {stamps.end}")

    @watchdog()
    def measure(self) -> Peaks:
        return measure(self._queue)


if __name__ == "__main__":
    serve(Trials(), cl.Error)
