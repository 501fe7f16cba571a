"""A slow matrix product, for `benchlib explain`. docs/explaining.md goes through it.

python examples/matmul.py [SIDE [STEPS]]
"""

import sys

import numpy as np
import pyopencl as cl
import pyopencl.array as cla
from device import create_context

SOURCE = """
kernel void mmul(global const float *a, global const float *b, global float *c, int n)
{
    int i = get_global_id(0), j = get_global_id(1);
    c[i * n + j] = 0;
    for (int k = 0; k < n; k++)
        c[i * n + j] += a[i * n + k] * b[k * n + j];
}
"""


def main(side=256, steps=5):
    context = create_context()
    queue = cl.CommandQueue(context)
    mmul = cl.Program(context, SOURCE).build().mmul
    left, right = np.random.default_rng(0).integers(8, size=(2, side, side)).astype(np.float32)
    a, b = cla.to_device(queue, left), cla.to_device(queue, right)
    c = cla.empty_like(a)
    for _ in range(steps):
        mmul(queue, (side, side), (16, 16), a.data, b.data, c.data, np.int32(side))
    assert (c.get() == left @ right).all()
    print(f"Multiplied {steps} pairs of {side} × {side}.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
