"""A launch has one work item, since each value of a recurrence needs the one before.

Looks like: work groups
"""

import pyopencl as cl
import rig

SOURCE = """
kernel void recur(global float *x) {
    float value = x[0];
    for (int i = 1; i < 200000; i++) x[i] = value = 0.5f * x[i] + 0.4f * value * value;
}"""

context, queue = rig.device()
recur = cl.Program(context, SOURCE).build().recur
x = rig.noise(200_000)
x_buffer = rig.buffer(x)

began = rig.start()
for _ in range(rig.steps(100)):
    recur(queue, (1,), (1,), x_buffer)
cl.enqueue_copy(queue, x, x_buffer)
rig.stop(began, x)
