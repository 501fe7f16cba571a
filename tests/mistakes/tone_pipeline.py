"""Three small kernels hand each pixel on through two temporaries.

Mistake: fusable launches
"""

import numpy as np
import pyopencl as cl
import rig

SOURCE = """
#define I get_global_id(0)
kernel void expose(global const float *in, global float *out) { out[I] = 1.5f * in[I]; }
kernel void lift(global const float *in, global float *out) { out[I] = in[I] - 0.2f; }
kernel void blend(global const float *in, global float *out) { out[I] += 0.01f * in[I]; }
kernel void develop(global const float *in, global float *out) {
    out[I] += 0.01f * (1.5f * in[I] - 0.2f);
}"""

context, queue = rig.device()
fixed = rig.fixed()
program = cl.Program(context, SOURCE).build()
expose, lift, blend, develop = program.expose, program.lift, program.blend, program.develop
image = rig.noise(rig.size(cpu=8 << 20, gpu=24 << 20))
raw, exposed, lifted, film = (rig.buffer(image) for _ in range(4))
corner = np.empty(100_000, np.float32)

began = rig.start()
for _ in range(rig.steps(80)):
    if fixed:
        develop(queue, image.shape, (256,), raw, film)
    else:
        expose(queue, image.shape, (256,), raw, exposed)  # FAULT
        lift(queue, image.shape, (256,), exposed, lifted)  # FAULT
        blend(queue, image.shape, (256,), lifted, film)  # FAULT
cl.enqueue_copy(queue, corner, film)
rig.stop(began, corner)
