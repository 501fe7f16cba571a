"""Runs rewritten kernels on a captured launch's memory, in a process that may crash or hang."""

from __future__ import annotations

from math import inf
from typing import Any

import pyopencl as cl

from benchlib.explaining.setting import Given, Rewritten, Setting
from benchlib.hardware.isolated import serve, watchdog
from benchlib.hardware.measure import quick_flops
from benchlib.tuning.differences import Difference
from benchlib.tuning.includes import split_options
from benchlib.tuning.launch import Choice, Size
from benchlib.tuning.trials import Baseline
from benchlib.tuning.worker.__main__ import Worker

TRACING_SLOWDOWN = 100
"""A traced kernel is given so many times as long, before it counts as hung."""
COMPILING_S = 30
"""PoCL compiles at the launch."""

_NOTING_THE_GROUP = """
    if (get_global_id(0) + get_global_id(1) + get_global_id(2) == 0)
        for (uint axis = 0; axis < 3; axis++) bl_answers[axis] = get_local_size(axis);
"""


class Examining(Worker):
    def setting(self, offset: Size | None) -> Setting:
        choice, device, info = self._original, self._device.handle, cl.kernel_work_group_info
        kernel, arguments = self._loaded.bound(choice)
        source, options = self._sources.for_build(choice)
        axes = len(choice.global_size)
        required = tuple(kernel.get_work_group_info(info.COMPILE_WORK_GROUP_SIZE, device))
        return Setting(
            choice,
            source if isinstance(source, str) else "",
            options,
            tuple(map(self._given, arguments)),
            choice.local_size or (required if any(required) else self._chosen_group())[:axes],
            offset or (0,) * axes,
            not device.type & cl.device_type.CPU,
            "Portable" in device.platform.name,
            device.max_compute_units,
            kernel.get_work_group_info(info.PRIVATE_MEM_SIZE, device),
        )

    def _given(self, argument: Any) -> Given:
        if isinstance(argument, bytes):
            return Given(value=argument)
        if hasattr(argument, "get_image_info"):
            return Given(argument.get_image_info(cl.image_info.ELEMENT_SIZE))
        return Given(getattr(argument, "size", 0), is_buffer=isinstance(argument, cl.Buffer))

    def _chosen_group(self) -> Size:
        """No call of OpenCL's says which local size a driver takes."""
        return tuple(self._probe(_NOTING_THE_GROUP, 3, self._original.global_size))

    def judge(self, conditions: list[str]) -> list[bool]:
        """Whether each holds after an `#if`, for this driver and these options."""
        cases = (
            f"\n#if {each}\nbl_answers[{at}] = 1;\n#else\nbl_answers[{at}] = 0;\n#endif\n"
            for at, each in enumerate(conditions)
        )
        options = self._sources.for_build(self._original)[1]
        return list(map(bool, self._probe("".join(cases), len(conditions), (1,), options)))

    def _probe(self, body: str, count: int, items: Size, options: str = "") -> list[int]:
        """Runs a kernel that writes so many answers."""
        source = f"__kernel void bl_probe(__global uint *bl_answers) {{ {body} }}"
        (probe,) = self._device.build(source, options).all_kernels()
        answers = memoryview(bytearray(4 * count))
        probe.set_arg(0, buffer := cl.Buffer(self._device.context, 0, len(answers)))
        cl.enqueue_nd_range_kernel(self._device.queue, probe, items, None)
        cl.enqueue_copy(self._device.queue, answers, buffer)
        return answers.cast("I").tolist()

    def peak_flops(self, is_double: bool) -> int:
        with watchdog():
            return quick_flops(self._device.queue, is_double)

    def trace(self, traced: Rewritten, baseline: Baseline) -> tuple[bytes, Difference | None]:
        """Its scratch buffer, and how its results differ from the kernel's own."""
        patience_s = self._patience_s
        self._patience_s += TRACING_SLOWDOWN * baseline.duration_ns / 1e9 + COMPILING_S
        self._run(traced)
        self._patience_s, scratch = patience_s, bytearray(traced.scratch_bytes)
        cl.enqueue_copy(self._device.queue, scratch, self._loaded.bound(traced)[1][0])
        return bytes(scratch), self._judge()

    def _run(self, choice: Choice, limit_s: float = inf) -> int:
        if isinstance(choice, Rewritten) and not self._loaded.is_bound(choice):
            self._bind(choice)
        return super()._run(choice, limit_s)

    def _bind(self, choice: Rewritten) -> None:
        given = self._loaded.bound(self._original)[1]
        options = split_options(choice.options)[0]
        program = self._device.build(choice.source, f"{options} -w")
        scratch = cl.Buffer(self._device.context, 0, choice.scratch_bytes)
        cl.enqueue_fill_buffer(self._device.queue, scratch, bytes(8), 0, choice.scratch_bytes)
        taken = given if choice.takes is None else [given[at] for at in choice.takes]
        self._loaded.bind(choice, program.all_kernels()[0], [scratch, bytes(4), *taken])


if __name__ == "__main__":
    serve(Examining(), cl.Error)
