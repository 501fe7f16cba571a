"""Runs a generated program on real OpenCL."""

import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import numpy as np
import pyopencl as cl
from pyopencl.characterize import has_fine_grain_buffer_svm
from pyopencl.tools import ImmediateAllocator, MemoryPool

import benchlib
from examples.device import create_context
from tests.fuzzing import kernels
from tests.fuzzing.world import World, compiled

FLAGS = cl.mem_flags
PROPERTIES = cl.command_queue_properties
ALIGNMENT = 4096
"""A driver may copy a USE_HOST_PTR array that has less."""
_recorded_code = []
"""It is kept, since benchlib takes code with the name and the address of freed code for that."""


@cache
def shared():
    """What all programs use. benchlib has to see the build, to know the source."""
    with benchlib.use_benchmark(benchlib.Benchmark()) as benchmark:
        benchmark.reset()
        context = create_context()
        program = cl.Program(context, kernels.source()).build()
        orders = 0, 0, PROPERTIES.OUT_OF_ORDER_EXEC_MODE_ENABLE
        # Intel's optimizer crashes on that kernel, and PoCL 7 gets it wrong without its own.
        for_chain = "-cl-opt-disable" * ("Intel" in context.devices[0].platform.name)
        has_svm = bool(has_fine_grain_buffer_svm(context.devices[0]))
        return SimpleNamespace(
            context=context,
            program=program,
            kernels=SimpleNamespace(**{k.function_name: k for k in program.all_kernels()}),
            chain=cl.Program(context, kernels.chain_source()).build(for_chain).chain,
            queues=[
                cl.CommandQueue(context, None, PROPERTIES.PROFILING_ENABLE | x) for x in orders
            ],
            svm=[cl.fsvm_empty(context, 64, np.uint32, alignment=128) for _ in range(2 * has_svm)],
            threads={number: ThreadPoolExecutor(1) for number in (1, 2)},
            folder=TemporaryDirectory(),
        )


def close():
    for thread in shared().threads.values():
        thread.shutdown()
    shared().folder.cleanup()
    shared.cache_clear()


def run(program, is_recorded=False):
    device = Device(is_recorded)
    _recorded_code.extend([compiled(program.text)] * is_recorded)
    device._run(program)
    return SimpleNamespace(results=device._results, sent=device._sent, snapshot=device._snapshot)


class Device(World):
    cl, uint, paused = cl, np.uint32, staticmethod(benchlib.paused)
    READ_WRITE, READ_ONLY, WRITE_ONLY = FLAGS.READ_WRITE, FLAGS.READ_ONLY, FLAGS.WRITE_ONLY
    COPY_HOST_PTR, USE_HOST_PTR = FLAGS.COPY_HOST_PTR, FLAGS.USE_HOST_PTR
    _thread = staticmethod(threading.get_ident)

    def __init__(self, is_recorded):
        super().__init__()
        own = shared()
        self.context, self.program, self.kernels = own.context, own.program, own.kernels
        self.q0, self.q1, self.q2 = self._queues = own.queues
        self._free_svm = own.svm.copy()
        self.INCLUDE = ["-I", own.folder.name]
        self.WITH_HEADER = f"// {os.urandom(8).hex()}{kernels.WITH_HEADER}"
        self._is_recorded, self._benchmark, self._snapshot = is_recorded, benchlib.Benchmark(), None
        self._results, self._sent, self._arrays = [], {}, []

    def _run(self, program):
        self._settles = program.is_steady and self._is_recorded
        if "WITH_HEADER" in program.text:
            self.write_header(3)
        self._benchmark.disable()
        with benchlib.use_benchmark(self._benchmark):
            try:
                self._execute(program)
            finally:
                for queue in self._queues:
                    queue.finish()
                self._all_events.clear(), self._latest.clear(), self._kept.clear()

    def reset(self, timeline=1000):
        if self._is_recorded:
            self._benchmark.reset(timeline=timeline)
            self._benchmark.enable()

    def report(self):
        if self._is_recorded:
            self._snapshot = self._benchmark.snapshot()
            self._benchmark.disable()

    def keep(self, key, event):
        super().keep(key, event)
        if self._settles:
            with benchlib.paused():
                event.wait()

    def note(self, array):
        self._sent[self._key, self.turn(self._key)] = array.tobytes()

    def on_thread(self, number, task):
        """At once, so that a run can be repeated. The simulation takes threads to run together."""
        shared().threads[number].submit(task).result()

    def new_pool(self, queue):
        return MemoryPool(ImmediateAllocator(queue))

    def alias(self, buffer):
        """Another object for it, so that `replace` can tell two names of one buffer apart."""
        return cl.Buffer.from_int_ptr(buffer.int_ptr) if type(buffer) is cl.Buffer else buffer

    def array(self, seed, length):
        room = np.empty(length + ALIGNMENT // 4, np.uint32)
        array = room[-room.ctypes.data % ALIGNMENT // 4 :][:length]
        array[:] = np.arange(seed, seed + length, dtype=np.uint32) * np.uint32(2654435761) >> 3
        self._arrays.append(array)  # Commands may still use it after its USE_HOST_PTR buffer's end.
        return array

    def svm(self, array):
        """The argument for kernels, and the host's array."""
        memory = self._free_svm.pop()[: len(array)]
        memory[:] = array
        return cl.SVM(memory), memory

    def image(self, array):
        form = cl.ImageFormat(cl.channel_order.R, cl.channel_type.UNSIGNED_INT32)
        flags = FLAGS.READ_WRITE | FLAGS.COPY_HOST_PTR
        create = getattr(cl, "create_image", cl.Image)  # pyopencl 2024.1 lacks it.
        return create(self.context, flags, form, (8, len(array) // 8), hostbuf=array)

    def write_header(self, factor):
        Path(shared().folder.name, "factor.h").write_text(f"#define FACTOR {factor}\n")
        time.sleep(0.02)  # A header counts as changed if it has the date of the build, to a tick.

    def look(self, array):
        self._results.append(array.tobytes())

    def edit(self, array, index, value):
        array[index] = (int(array[index]) * 3 + value + 1) % 2**32

    def level(self, array, change):
        array[:] = (int(array[0]) + change) % 2**32

    def assign(self, destination, source):
        destination[:] = source

    def stamps(self, key):
        return [event.profile.end for event in self.events(key)]

    def _launch_chain(self, queue, size, local, offset, script, wait_for, true=None, width=None):
        options = {"global_offset": offset, "wait_for": wait_for}
        if any(kernel not in kernels.CHAINABLE for kernel, _ in script):
            assert true is None, "this kernel cannot be padded"
            for kernel, arguments in script:
                event = getattr(self.kernels, kernel)(queue, size, local, *arguments, **options)
            return event
        slots = list(dict.fromkeys(buffer for _, each in script for buffer in each[:-1]))
        rows = [
            [kernels.CHAINABLE.index(kernel), *[*map(slots.index, buffers), 0, 0][:3], n]
            for kernel, (*buffers, n) in script
        ]
        table = cl.Buffer(self.context, FLAGS.COPY_HOST_PTR, hostbuf=np.uint32(rows))
        slots += [None] * (kernels.SLOTS - len(slots))
        numbers = map(np.uint32, [len(rows), *(*(true or size), 1)[:2], width or size[0]])
        return shared().chain(queue, size, local, *slots, table, *numbers, **options)
