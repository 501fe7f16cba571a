"""Enqueues by every route, each in an account of its own.

A migration follows each. Nothing else here makes one, so they cut a driver's trace into accounts.
"""

from contextlib import contextmanager

import numpy as np
import pyopencl as cl
import pyopencl.array as cla
from pyopencl import enqueue_map_buffer  # Copied out before benchlib attaches.

import benchlib

context = cl.create_some_context(interactive=False)
device, flags = context.devices[0], cl.mem_flags.READ_WRITE
queue = cl.CommandQueue(context, properties=cl.command_queue_properties.PROFILING_ENABLE)
kernel = cl.Program(context, "kernel void twice(global int *a) { a[0] *= 2; }").build().twice
host = np.zeros((8, 8, 4), np.uint8)
a, b = (cl.Buffer(context, flags, 256) for _ in range(2))
box = {"region": (4, 2, 4), "buffer_origin": (0, 0, 0), "host_origin": (0, 0, 0)}
area = {"origin": (0, 0), "region": (8, 4)}
fence = cl.Buffer(context, flags, 4)


@contextmanager
def route(name):
    with benchlib.bill_to(name):
        yield
    print(name)
    with benchlib.bill_to("fence"):
        cl.enqueue_migrate_mem_objects(queue, [fence])
        queue.finish()


with route("call"):
    for _ in range(300):
        kernel(queue, (1,), None, a)
with route("enqueue_nd_range_kernel"):
    cl.enqueue_nd_range_kernel(queue, kernel, (np.array(1),), np.array([1]))
    cl.enqueue_nd_range_kernel(queue, kernel, local_work_size=None, global_work_size=(1,))
with route("write"):
    cl.enqueue_copy(queue, a, host)
    cl.enqueue_copy(queue, a, bytes(16), is_blocking=False).wait()
with route("read"):
    cl.enqueue_copy(queue, host, a)
with route("copy"):
    cl.enqueue_copy(queue, b, a)
    cl.enqueue_copy(queue, b, a, byte_count=8)
    cl.enqueue_copy(queue, fence, a)  # As much as the smaller holds.
with route("rect"):
    cl.enqueue_copy(queue, a, host, **box)
    cl.enqueue_copy(queue, host, a, **box)
    cl.enqueue_copy(queue, b, a, src_origin=(0, 0, 0), dst_origin=(0, 0, 0), region=(4, 2, 4))
with route("fill"):
    cl.enqueue_fill_buffer(queue, a, np.int32(1), 0, 64)
with route("map"):
    mapped, _ = enqueue_map_buffer(queue, a, cl.map_flags.READ, 0, (16,), np.int32)
    mapped.base.release()
with route("sync"):
    cl.enqueue_marker(queue)
    cl.enqueue_barrier(queue)
    kernel(queue, (0,), None, a, allow_empty_ndrange=True)
with route("array"):
    x = cla.to_device(queue, np.arange(100, dtype=np.float32))
    assert cla.sum(2 * x + 1).get() == 10_000

if device.image_support:
    form = cl.ImageFormat(cl.channel_order.RGBA, cl.channel_type.UNSIGNED_INT8)
    create = getattr(cl, "create_image", cl.Image)
    image, other = (create(context, flags, form, shape=(8, 8)) for _ in range(2))
    with route("image"):
        cl.enqueue_copy(queue, image, host, **area)
        cl.enqueue_copy(queue, host, image, **area)
        cl.enqueue_copy(queue, other, image, src_origin=(0, 0), dest_origin=(0, 0), region=(8, 4))
        cl.enqueue_copy(queue, a, image, offset=0, **area)
        cl.enqueue_copy(queue, image, a, offset=0, **area)
        cl.enqueue_fill_image(queue, image, np.zeros(4, np.uint32), (0, 0), (8, 4))
        mapping = cl.enqueue_map_image(
            queue, image, cl.map_flags.READ, (0, 0), (8, 4), (4, 8, 4), np.uint8
        )
        mapping[0].base.release(queue)

if device.svm_capabilities:
    shared, twin = (cl.SVM(cl.csvm_empty(context, 256, np.uint8)) for _ in range(2))
    with route("svm"):
        cl.enqueue_copy(queue, shared, host)
        cl.enqueue_copy(queue, twin, shared)
        cl.enqueue_copy(queue, host[:4], twin, byte_count=128)
        cl.enqueue_svm_memfill(queue, shared, np.uint8(0))
        with shared.map_ro(queue):
            pass
        cl.SVMAllocation(context, 64, 0, cl.svm_mem_flags.READ_WRITE).enqueue_release(queue)
