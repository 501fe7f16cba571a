"""`finish()` is followed by host work, on the result of a copy that did not block.

Looks like: early waits or blocking launches
"""

import numpy as np
import pyopencl as cl
import rig

SOURCE = """
kernel void iterate(global float *x, float rate, int turns) {
    int i = get_global_id(0);
    float value = x[i];
    for (int turn = 0; turn < turns; turn++) value = rate * value * (1 - value);
    x[i] = value;
}"""

context, queue = rig.device()
iterate = cl.Program(context, SOURCE).build().iterate
iterate.set_scalar_arg_dtypes([None, np.float32, np.int32])
x, turns = rig.noise(32_768), rig.size(cpu=100, gpu=500_000)
x_buffer, rate = rig.buffer(x), 3.7

began = rig.start()
for _ in range(rig.steps(110)):
    iterate(queue, x.shape, (64,), x_buffer, rate, turns)
    copy = cl.enqueue_copy(queue, x, x_buffer, is_blocking=False)
    queue.finish()
    rate = 3.6 + 0.3 * sum(float(value) for value in x) / len(x)
rig.stop(began, x)
