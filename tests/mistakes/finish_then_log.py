"""`finish()` comes before the writing of a log that needs nothing from the device.

Mistake: early waits
"""

import io

import numpy as np
import pyopencl as cl
import rig

SOURCE = """
kernel void iterate(global float *x, int turns) {
    int i = get_global_id(0);
    float value = x[i];
    for (int turn = 0; turn < turns; turn++) value = 3.7f * value * (1 - value);
    x[i] = value;
}"""

context, queue = rig.device()
fixed = rig.fixed()
iterate = cl.Program(context, SOURCE).build().iterate
iterate.set_scalar_arg_dtypes([None, np.int32])
# On a CPU, one work group leaves a core for the host.
x, turns = rig.noise(rig.size(cpu=64, gpu=1 << 20)), rig.size(cpu=60_000, gpu=100_000)
x_buffer, log = rig.buffer(x), io.StringIO()

began = rig.start()
for step in range(rig.steps(30)):
    iterate(queue, x.shape, (64,), x_buffer, turns)
    queue.flush()
    if not fixed:
        queue.finish()  # FAULT
    log.write("".join(f"{step},{probe},{probe * 0.37:.3f}\n" for probe in range(25_000)))
    if fixed:
        queue.finish()
cl.enqueue_copy(queue, x, x_buffer)
rig.stop(began, x)
