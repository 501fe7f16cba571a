"""Buffers of one size are made again and again, but all are in use until the end.

Looks like: allocations
"""

import numpy as np
import pyopencl as cl
import rig

SOURCE = """
kernel void forward(global const float *x, global float *next) {
    next[get_global_id(0)] = x[get_global_id(0)] * (1 - 0.01f * x[get_global_id(0)]);
}
kernel void backward(global const float *x, global float *slope) {
    slope[get_global_id(0)] *= 1 - 0.02f * x[get_global_id(0)];
}"""

context, queue = rig.device()
program = cl.Program(context, SOURCE).build()
forward, backward = program.forward, program.backward
slope = np.ones(1 << 20, np.float32)
states, slope_buffer = [rig.buffer(rig.noise(len(slope)))], rig.buffer(slope)

began = rig.start()
for _ in range(120):
    states.append(cl.Buffer(context, cl.mem_flags.READ_WRITE, slope.nbytes))
    forward(queue, slope.shape, (256,), *states[-2:])
for state in reversed(states[:-1]):
    backward(queue, slope.shape, (256,), state, slope_buffer)
cl.enqueue_copy(queue, slope, slope_buffer)
rig.stop(began, slope)
