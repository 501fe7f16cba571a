"""The global size is prime, which leaves the driver no local size but 1.

Mistake: work groups
"""

import numpy as np
import pyopencl as cl
import rig

SOURCE = """
kernel void decay(global float *mass, ulong count) {
    size_t i = get_global_id(0);
    if (i < count) mass[i] = 0.999f * mass[i] + 0.0001f;
}"""

context, queue = rig.device()
fixed = rig.fixed()
decay = cl.Program(context, SOURCE).build().decay
decay.set_scalar_arg_dtypes([None, np.uint64])
mass = rig.noise(rig.size(cpu=2_000_003, gpu=8_000_009))
mass_buffer = rig.buffer(mass)
shape = (-(-len(mass) // 256) * 256,) if fixed else mass.shape

began = rig.start()
for _ in range(rig.steps(100)):
    decay(queue, shape, (256,) if fixed else None, mass_buffer, len(mass))  # FAULT
cl.enqueue_copy(queue, mass, mass_buffer)
rig.stop(began, mass)
