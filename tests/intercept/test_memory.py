import gc

import numpy as np
import pyopencl as cl
import pyopencl.array as cla

import benchlib
from benchlib import bill_to


def test_memory_is_unknown_unless_asked_for(context, live):
    cl.Buffer(context, cl.mem_flags.READ_WRITE, 100)
    snap = benchlib.snapshot()
    assert (snap.peak_bytes, snap[""].allocated_bytes) == (None, None)


def test_the_peak_follows_the_life_of_buffers(context, queue):
    gc.collect()  # Earlier tests may have left buffers in cycles.
    benchlib.reset(memory=True)
    before = benchlib.snapshot().peak_bytes
    with bill_to("kept"):
        kept = cl.Buffer(context, cl.mem_flags.READ_WRITE, 1000)
        kept.get_sub_region(0, 128)
    with bill_to("dropped"):
        for _ in range(3):
            cla.empty(queue, 500, np.float32)
    with bill_to("released"):
        released = [cl.Buffer(context, cl.mem_flags.READ_WRITE, size=1500)]
        released[0].release()
        released.append(cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=bytes(1500)))
    snap = benchlib.snapshot()
    assert snap.peak_bytes - before == 3000
    assert [snap[a].allocated_bytes for a in ("kept", "dropped", "released")] == [1000, 6000, 3000]
    benchlib.reset()
    assert benchlib.snapshot().peak_bytes - before == 2500


def test_images_and_svm_are_counted(context, live):
    benchlib.reset(memory=True)
    with bill_to("image"):
        image = cl.image_from_array(context, np.zeros((8, 8, 4), np.uint8), 4)
    with bill_to("svm"):
        cl.csvm_empty(context, 256, np.uint8)
    snap = benchlib.snapshot()
    assert (snap["image"].allocated_bytes, snap["svm"].allocated_bytes) == (image.size, 256)


def test_svm_that_is_freed_leaves_the_peak(context, live):
    gc.collect()
    benchlib.reset(memory=True)
    before = benchlib.snapshot().peak_bytes
    for _ in range(3):
        cl.SVMAllocation(context, 1000, 0, cl.svm_mem_flags.READ_WRITE).release()
    assert benchlib.snapshot().peak_bytes - before == 1000
