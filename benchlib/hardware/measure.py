"""Measures what a device can do. Each figure is the best of several kernels and tries."""

from __future__ import annotations

import mmap
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from statistics import median_low
from typing import Any

import pyopencl as cl

from benchlib.hardware.stamps import duration_ns
from benchlib.model.device import Peaks
from benchlib.runtime.originals import now_ns

TRIES = 5
TRY_NS = 30_000_000
CHAINS = 8
"""Independent sums, which hide the latency of each operation."""
UNROLLED = 16

_map_buffer: Any = cl.enqueue_map_buffer
_COPY = """
kernel void copy(global const {type} *restrict in, global {type} *restrict out) {{
    out[get_global_id(0)] = in[get_global_id(0)];
}}
"""
_ARITHMETIC = """
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif
kernel void turn(global {type} *out, int turns) {{
    const {type} a = ({type})(0.999f + 1e-9f * turns), b = ({type})(1e-6f * get_global_id(0));
    {type} {declarations};
    for (int i = 0; i < turns; i++) {{ {steps} }}
    out[get_global_id(0)] = {total};
}}
"""


def measure(queue: Any) -> Peaks:
    """The queue has profiling."""
    bench = _Bench(queue)
    pinned, pageable = bench.transfer_rates(pinned=True), bench.transfer_rates(pinned=False)
    double = bench.flops("double", 8) if queue.device.double_fp_config else None
    return Peaks(
        bench.bandwidth(), bench.flops("float", 4), double, *pinned, *pageable, bench.latency_ns()
    )


def quick_flops(queue: Any, is_double: bool) -> int:
    """The peak rate of arithmetic, from a tenth of the time and little memory."""
    bench = _Bench(queue, most_bytes=1 << 24, try_ns=TRY_NS // 10)
    return bench.flops("double", 8) if is_double else bench.flops("float", 4)


class _Bench:
    def __init__(self, queue: Any, most_bytes: int = 1 << 30, try_ns: int = TRY_NS) -> None:
        self._queue, self._context, self._try_ns = queue, queue.context, try_ns
        self._device = device = queue.device
        self._gpu = bool(device.type & cl.device_type.GPU)
        # Far larger than any cache, and a power of two, so that any work group divides it.
        most_bytes = most_bytes if self._gpu else min(most_bytes, 1 << 28)
        room = min(device.max_mem_alloc_size, device.global_mem_size // 8, most_bytes)
        self._nbytes = 1 << (room.bit_length() - 1)
        self._buffers = [
            cl.Buffer(self._context, cl.mem_flags.READ_WRITE, self._nbytes) for _ in "ab"
        ]
        for buffer in self._buffers:
            cl.enqueue_fill_buffer(self._queue, buffer, bytes(16), 0, self._nbytes)

    def _rate(self, amount: int, enqueue: Callable[[], Any]) -> int:
        return amount * 10**9 // min(self._time_ns(enqueue) for _ in range(TRIES))

    def _time_ns(self, enqueue: Callable[[], Any]) -> int:
        event = enqueue()
        event.wait()
        return duration_ns(event, self._queue)

    def _kernel(self, source: str) -> Any:
        return cl.Program(self._context, source).build().all_kernels()[0]

    def _group(self, kernel: Any) -> tuple[int]:
        most = kernel.get_work_group_info(cl.kernel_work_group_info.WORK_GROUP_SIZE, self._device)
        return (min(256, 1 << (most.bit_length() - 1)),)

    def bandwidth(self) -> int:
        source, target = self._buffers
        copies: list[Callable[[], Any]] = [partial(cl.enqueue_copy, self._queue, target, source)]
        for type, size in (("float4", 16), ("float16", 64)):
            kernel = self._kernel(_COPY.format(type=type))
            items = (self._nbytes // size,)
            copies.append(partial(kernel, self._queue, items, self._group(kernel), source, target))
        return max(self._rate(2 * self._nbytes, copy) for copy in copies)

    def flops(self, scalar: str, size: int) -> int:
        """The peak rate of arithmetic: on scalars for a GPU, on whole registers for a CPU."""
        widths = [1] if self._gpu else [32 // size, 64 // size]
        return max(self._flops(scalar, size, width) for width in widths)

    def _flops(self, scalar: str, size: int, width: int) -> int:
        type, names = f"{scalar}{width if width > 1 else ''}", [f"x{i}" for i in range(CHAINS)]
        source = _ARITHMETIC.format(
            type=type,
            declarations=", ".join(f"{name} = b + {i}" for i, name in enumerate(names)),
            steps=" ".join(f"{name} = {name} * a + b;" for name in names) * UNROLLED,
            total=" + ".join(names),
        )
        kernel = self._kernel(source)
        (group,) = self._group(kernel)
        items = self._device.max_compute_units * group * (32 if self._gpu else 4)
        items = min(items, self._nbytes // (size * width))

        def launch(turns: int) -> Any:
            count = turns.to_bytes(4, "little" if self._device.endian_little else "big")
            return kernel(self._queue, (items,), (group,), self._buffers[0], count)

        turns = 16
        while turns < 1 << 24 and self._time_ns(partial(launch, turns)) < self._try_ns:
            turns *= 4
        return self._rate(2 * CHAINS * UNROLLED * width * items * turns, partial(launch, turns))

    def transfer_rates(self, pinned: bool) -> tuple[int, int]:
        """The bytes per second of uploads and of downloads."""
        nbytes, buffer = self._nbytes // 4, self._buffers[0]
        host: Any = mmap.mmap(-1, nbytes)
        if pinned:
            with suppress(cl.Error):  # Then there is only pageable memory.
                staging = cl.Buffer(self._context, cl.mem_flags.ALLOC_HOST_PTR, nbytes)
                flags = cl.map_flags.READ | cl.map_flags.WRITE
                host, _ = _map_buffer(self._queue, staging, flags, 0, (nbytes,), "u1")
        down = self._rate(nbytes, partial(cl.enqueue_copy, self._queue, host, buffer))
        return self._rate(nbytes, partial(cl.enqueue_copy, self._queue, buffer, host)), down

    def latency_ns(self) -> int:
        kernel, times = self._kernel("kernel void nothing() {}"), []
        for _ in range(500):
            start = now_ns()
            kernel(self._queue, (1,), None).wait()
            times.append(now_ns() - start)
        return median_low(times)
