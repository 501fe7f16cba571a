"""Smooth a signal on an OpenCL device, and see where the time goes."""

import numpy as np
import pyopencl as cl
from device import create_context

import benchlib
from benchlib import bill_to, billed

SIZE, STEPS = 1 << 22, 100
SOURCE = """
kernel void smooth(global const float *in, global float *out) {
    int i = get_global_id(0), last = get_global_size(0) - 1;
    out[i] = 0.25f * in[max(i - 1, 0)] + 0.5f * in[i] + 0.25f * in[min(i + 1, last)];
}
"""

context = create_context()
queue = cl.CommandQueue(context)
smooth = cl.Program(context, SOURCE).build().smooth
signal = np.random.default_rng(0).random(SIZE, np.float32)
result = np.empty_like(signal)
buffers = [cl.Buffer(context, cl.mem_flags.READ_WRITE, signal.nbytes) for _ in range(2)]


@billed("kernel/step")
def step():
    smooth(queue, (SIZE,), None, *buffers)
    buffers.reverse()


benchlib.reset()
with bill_to("kernel/upload"):
    cl.enqueue_copy(queue, buffers[0], signal)
for _ in range(STEPS):
    step()
with bill_to("kernel/download"):
    cl.enqueue_copy(queue, result, buffers[0])
benchlib.print()

expected = signal[: 1000 + 2 * STEPS]
for _ in range(STEPS):
    expected = np.convolve(expected, [0.25, 0.5, 0.25], "valid")
np.testing.assert_allclose(result[STEPS : STEPS + 1000], expected, rtol=1e-4)
