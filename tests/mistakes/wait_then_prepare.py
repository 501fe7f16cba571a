"""A helper waits for its kernel, although the caller next prepares a batch on the host.

Mistake: early waits
"""

import random

import numpy as np
import pyopencl as cl
import rig

SOURCE = """
kernel void train(global const float *batch, global float *weights, int epochs) {
    int i = get_global_id(0);
    float w = weights[i];
    for (int epoch = 0; epoch < epochs; epoch++) w += 1e-5f * (batch[epoch % 8192] - w * w);
    weights[i] = w;
}"""

context, queue = rig.device()
fixed = rig.fixed()
kernel = cl.Program(context, SOURCE).build().train
kernel.set_scalar_arg_dtypes([None, None, np.int32])
# On a CPU, one work group leaves a core for the host.
weights, epochs = rig.noise(rig.size(cpu=64, gpu=1 << 19)), rig.size(cpu=40_000, gpu=50_000)
weights_buffer, batch_buffer = rig.buffer(weights), rig.empty(4 * 8192)


def prepare(seed):
    words = random.Random(seed)
    return np.float32(sorted(words.random() for _ in range(50_000))[:8192])


def train(batch):
    cl.enqueue_copy(queue, batch_buffer, batch)
    event = kernel(queue, weights.shape, (64,), batch_buffer, weights_buffer, epochs)
    queue.flush()
    if not fixed:
        event.wait()  # FAULT


began = rig.start()
for step in range(rig.steps(30)):
    train(prepare(step))  # FAULT
cl.enqueue_copy(queue, weights, weights_buffer)
rig.stop(began, weights)
