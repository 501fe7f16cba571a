import numpy as np
import pyopencl as cl
import pytest

SOURCE = """
kernel void bump(global int *a) { a[0]++; }
kernel void slow(global int *a, int turns) {
    uint x = a[0];
    for (int i = 0; i < turns; i++) x = (x ^ (x >> 7)) * 1664525u + 1013904223u;
    a[1] = x;
}
"""


class Kernels:
    """Warm kernels on one small buffer. `slow` takes some tens of milliseconds anywhere."""

    def __init__(self, context):
        program, queue = cl.Program(context, SOURCE).build(), cl.CommandQueue(context)
        self._bump, self._slow = program.bump, program.slow
        self._turns = np.int32(4e6 if context.devices[0].type & cl.device_type.GPU else 3e7)
        self.buffer = cl.Buffer(context, cl.mem_flags.READ_WRITE, 64)
        self.bump(queue)
        self.slow(queue).wait()

    def bump(self, queue, **options):
        return self._bump(queue, (1,), None, self.buffer, **options)

    def slow(self, queue, **options):
        return self._slow(queue, (1,), None, self.buffer, self._turns, **options)


@pytest.fixture(scope="session")
def kernels(context):
    return Kernels(context)


@pytest.fixture
def gate(context):
    """A user event, which is released in the end whatever the test did."""
    event = cl.UserEvent(context)
    yield event
    if event.command_execution_status > cl.command_execution_status.COMPLETE:
        event.set_status(cl.command_execution_status.COMPLETE)


@pytest.fixture
def new_queue(context, live):
    def make(extra=0):
        flags = cl.command_queue_properties.PROFILING_ENABLE | extra
        return cl.CommandQueue(context, properties=flags)

    return make
