"""Device work for the programs in this folder. Each process opens the device for itself."""

import functools

from benchlib import bill_to


@functools.cache
def _open():
    import pyopencl as cl

    context = cl.create_some_context(interactive=False)
    program = cl.Program(context, "__kernel void bump(__global int *a) { a[0]++; }").build()
    return cl.CommandQueue(context), program.bump, cl.Buffer(context, cl.mem_flags.READ_WRITE, 4)


def launch(times):
    with bill_to("work"):
        queue, bump, buffer = _open()
        for _ in range(times):
            bump(queue, (1,), None, buffer)
        queue.finish()
    return times
