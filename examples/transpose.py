"""A program with a slow kernel, for `benchlib tune`.

python examples/transpose.py [SIDE [STEPS]]
"""

import sys

import numpy as np
import pyopencl as cl
import pyopencl.array as cla
from device import create_context

SOURCE = """
kernel void flip(global const float *image, global float *flipped, int side)
{
    int x = get_global_id(0), y = get_global_id(1);
    flipped[x * side + y] = pow(image[y * side + x], 2.0f);
}
"""


def main(side=1024, steps=20):
    context = create_context()
    queue = cl.CommandQueue(context)
    flip = cl.Program(context, SOURCE).build().flip
    host = np.random.default_rng(0).integers(256, size=(side, side)).astype(np.float32)
    image = cla.to_device(queue, host)
    flipped = cla.empty_like(image)
    for _ in range(steps):
        flip(queue, (side, side), None, image.data, flipped.data, np.int32(side))
    assert np.allclose(flipped.get(), host.T**2)
    print(f"Flipped {steps} images of {side} × {side}.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
