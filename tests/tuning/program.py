"""Launches that are hard to capture. It checks its own results.

python tests/tuning/program.py FOLDER_OF_HEADERS
"""

import struct
import sys

import numpy as np
import pyopencl as cl
import pyopencl.characterize

SOURCE = """
#include "outer.h"
typedef struct { int count; float weight; } Pair;

kernel void mixed(global float *whole, global const float *again, global float *low,
                  global float *high, global int *absent, local float *scratch, long scalar,
                  float2 vector, Pair pair, read_only image2d_t image, sampler_t sampler)
{
    int i = get_global_id(0) - 4;
    scratch[get_local_id(0)] = again[i] + high[i] + (absent != 0);
    barrier(CLK_LOCAL_MEM_FENCE);
    float seen = read_imagef(image, sampler, (float2)(i / 16.0f, 0.0f)).x;
    whole[i] = scratch[get_local_id(0)] + scalar * vector.y + pair.count * pair.weight + seen;
    low[i] = again[i] * FACTOR + INNER;
}

kernel void twice(global const int *in, global int *out)
{
    out[get_global_id(0)] = 2 * in[get_global_id(0)];
}

kernel void shift(global float *cells, int count)
{
    int i = get_global_id(0);
    if (i == 0) cells[0] = 0;
    else if (i < count) cells[i] += 1;
}

kernel void row(global float *out, read_only image1d_array_t rows)
{
    out[0] = read_imagef(rows, (int2)(1, 2)).x;
}

kernel void cloned(global int *a, int value) { a[0] = value; }
kernel void sized(global int *a) { a[get_global_id(0)] = 1; }
kernel void shared(global int *a) {}
kernel void gated(global int *a) { a[0] = 1; }
"""

context = cl.create_some_context(interactive=False)
queue, flags = cl.CommandQueue(context), cl.mem_flags
program = cl.Program(context, SOURCE).build(["-I", sys.argv[1], "-DFACTOR=3"])


def buffer(values, more=0):
    return cl.Buffer(context, flags.READ_WRITE | flags.COPY_HOST_PTR | more, hostbuf=values)


def read(memory, dtype):
    values = np.empty(memory.size // 4, dtype)
    cl.enqueue_copy(queue, values, memory)
    return values


ramp = np.arange(16, dtype="f")
whole, arena = buffer(ramp), buffer(np.arange(4096, dtype="f"))
low, high = arena[4096:8192], arena[6144:10240]
format = cl.ImageFormat(cl.channel_order.R, cl.channel_type.FLOAT)
hidden = flags.READ_ONLY | flags.COPY_HOST_PTR | flags.HOST_NO_ACCESS
image = getattr(cl, "create_image", cl.Image)(context, hidden, format, (16, 1), hostbuf=ramp)
sampler = cl.Sampler(context, True, cl.addressing_mode.REPEAT, cl.filter_mode.NEAREST)
values = np.int64(5), np.array([1, 2], "f"), struct.pack("if", 3, 0.5)
memories = whole, whole, low, high, None, cl.LocalMemory(16)
program.mixed(queue, (16,), (4,), *memories, *values, image, sampler, global_offset=(4,))
assert (read(whole, "f") == 3 * ramp + 1536 + 11.5).all()

twice, given = program.twice, buffer(np.zeros(64, "i"), flags.HOST_WRITE_ONLY)
out = buffer(np.zeros(64, "i"))
for step in range(9):
    if step == 3:  # The warm-up is over.
        cl.enqueue_copy(queue, given, np.arange(64, dtype="i"))
    twice(queue, (64,), None, given, out)
assert (read(out, "i") == 2 * np.arange(64)).all()

cl.UserEvent(context)  # Nothing waits for it, so it holds nothing up.
shift, cells = program.shift, buffer(np.zeros(16, "f"))
for count in [16] * 69 + [5]:
    shift(queue, (16,), None, cells, np.int32(count))

if cl.VERSION >= (2024, 3):
    rows = cl.ImageDescriptor()
    rows.image_type, rows.shape = cl.mem_object_type.IMAGE1D_ARRAY, (4, 1, 4)
    rows.pitches, rows.num_mip_levels, rows.num_samples, rows.buffer = (0, 0), 0, 0, None
    rows = cl.Image(context, flags.COPY_HOST_PTR, format, desc=rows, hostbuf=ramp)
    program.row(queue, (1,), None, whole, rows)
    assert read(whole, "f")[0] == 9

first, cell = program.cloned, buffer(np.zeros(1, "i"))
first.set_args(cell, np.int32(5))
second = first.clone()
first.set_arg(1, np.int32(6))
del first
cl.enqueue_nd_range_kernel(queue, second, (1,), None)
assert read(cell, "i")[0] == 5

sized = program.sized
for size in 64, 24:
    sized(queue, (size,), None, out)

gate = cl.UserEvent(context)
program.gated(queue, (1,), None, out, wait_for=[gate])
gate.set_status(cl.command_execution_status.COMPLETE)
assert read(out, "i")[0] == 1

if cl.characterize.has_coarse_grain_buffer_svm(queue.device):
    pointer = cl.SVM(cl.csvm_empty(context, 4, np.int32))
    program.shared(queue, (1,), None, pointer)
    queue.finish()
print("The results are right.")
