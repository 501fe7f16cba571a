"""Kernels that `tune` may edit, and look-alikes. It prints a checksum of all their results."""

import hashlib

import numpy as np
import pyopencl as cl

SOURCE = """
#define TILE 4

kernel void product(global const int *a, global const int *b, global int *c, int n, int m)
{
    int i = get_global_id(0), j = get_global_id(1);
    c[i * get_global_size(1) + j] = 0;
    for (int k = 0; k < n; k++)
        c[i * get_global_size(1) + j] += a[i * n + k] * b[k + j] % m;
}

kernel void late(global const int *a, global int *c, int n, int m)
{
    int i = get_global_id(0);
    c[i] = 1;
    for (int k = 0; k < n; k++)
        c[i] += a[i] % m;
}

kernel void hosted(global int *low, global int *high, global int *a) { *low = *high + *a; }

kernel void cube(global float *c)
{
    int x = get_global_id(0), y = get_global_id(1), z = get_global_id(2);
    c[(x * 6 + y) * 4 + z] = 0.5 * x + y * z;
}

kernel void tiled(global const int *a, global int *c)
{
    local int tile[TILE];
    tile[TILE - 1 - get_local_id(0)] = a[get_global_id(0)];
    barrier(CLK_LOCAL_MEM_FENCE);
    c[get_global_id(0)] = 3 * tile[TILE - 1 - get_local_id(0)];
}
"""

context = cl.create_some_context(interactive=False)
queue, program = cl.CommandQueue(context), cl.Program(context, SOURCE).build()
product, late, cube, tiled = program.product, program.late, program.cube, program.tiled
ramp, digest = np.arange(1024, dtype="i"), hashlib.sha256()
a, b, c = (cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=ramp + n) for n in range(3))


def note_results():
    cl.enqueue_copy(queue, ramp, c)
    digest.update(ramp)


for rows in 8, 16:
    product(queue, (rows, 24), (4, 2), a, b, c, np.int32(5), np.int32(7))
    note_results()
product(queue, (4, 6), (4, 2), b, a, c, np.int32(5), np.int32(7))
note_results()

for step in range(3000):
    late(queue, (8,), None, c if step == 2801 else a, c, np.int32(3), np.int32(5 + (step == 2900)))
note_results()

own = np.ones(16, "i")
halves = (cl.Buffer(context, cl.mem_flags.USE_HOST_PTR, hostbuf=own[at:]) for at in (0, 8))
program.hosted(queue, (1,), None, *halves, a).wait()

shape = 2, 6, 4
cube(queue, shape, None, c)
note_results()

tiled(queue, (64,), (4,), a, c)
note_results()
print(digest.hexdigest())
