"""A method looks two kernels up, on two lines, at each step.

Mistake: kernel lookups
"""

from types import SimpleNamespace

import numpy as np
import pyopencl as cl
import rig

SOURCE = """
kernel void kick(global const float *x, global float *v) {
    int i = get_global_id(0);
    v[i] -= 0.01f * x[i] * x[i] * x[i];
}
kernel void drift(global float *x, global const float *v) {
    int i = get_global_id(0), neighbour = i ^ 1;
    x[i] += 0.01f * v[i] + 0.0001f * v[neighbour];
}"""

context, queue = rig.device()
fixed = rig.fixed()


class Springs:
    def __init__(self, x):
        self.program = cl.Program(context, SOURCE).build()
        if fixed:
            self.program = SimpleNamespace(kick=self.program.kick, drift=self.program.drift)
        self.shape, self.x, self.v = x.shape, rig.buffer(x), rig.buffer(np.zeros_like(x))

    def step(self):
        self.program.kick(queue, self.shape, None, self.x, self.v)  # FAULT
        self.program.drift(queue, self.shape, None, self.x, self.v)  # FAULT


positions = rig.noise(2048)
springs = Springs(positions)

began = rig.start()
for _ in range(rig.steps(2000)):
    springs.step()
cl.enqueue_copy(queue, positions, springs.x)
rig.stop(began, positions)
