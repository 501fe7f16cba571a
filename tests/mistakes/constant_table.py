"""Particles drift through a force field that never changes, yet goes up before each step.

Mistake: repeated uploads
"""

import pyopencl as cl
import rig

SOURCE = """
kernel void drift(global const float *field, global float *x) {
    int i = get_global_id(0);
    float moved = x[i] + 0.01f * field[(int)(x[i] * 7999999)];
    x[i] = moved - floor(moved);
}"""

context, queue = rig.device()
fixed = rig.fixed()
drift = cl.Program(context, SOURCE).build().drift
field, x = rig.noise(8_000_000), rig.noise(16_384, seed=1)
field_buffer, x_buffer = rig.empty(field.nbytes), rig.buffer(x)

began = rig.start()
if fixed:
    cl.enqueue_copy(queue, field_buffer, field)
for _ in range(rig.steps(200)):
    if not fixed:
        cl.enqueue_copy(queue, field_buffer, field)  # FAULT
    drift(queue, x.shape, None, field_buffer, x_buffer)
cl.enqueue_copy(queue, x, x_buffer)
rig.stop(began, x)
