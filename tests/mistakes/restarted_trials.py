"""Each trial damages a fresh copy of one lattice, which comes from the host every time.

Mistake: repeated uploads
"""

import numpy as np
import pyopencl as cl
import rig

SOURCE = """
kernel void damage(global float *lattice, global float *lost, int trial) {
    int i = get_global_id(0), site = i * 1000 + trial % 7;
    lost[i] += 0.5f * lattice[site];
    lattice[site] *= 0.5f;
}"""

context, queue = rig.device()
fixed = rig.fixed()
damage = cl.Program(context, SOURCE).build().damage
damage.set_scalar_arg_dtypes([None, None, np.int32])
perfect, lost = rig.noise(8_192_000), np.zeros(8192, np.float32)
lattice, lost_buffer = rig.empty(perfect.nbytes), rig.buffer(lost)

began = rig.start()
if fixed:
    original = rig.buffer(perfect)
for trial in range(rig.steps(200)):
    if fixed:
        cl.enqueue_copy(queue, lattice, original)
    else:
        cl.enqueue_copy(queue, lattice, perfect)  # FAULT
    damage(queue, lost.shape, None, lattice, lost_buffer, trial)
cl.enqueue_copy(queue, lost, lost_buffer)
rig.stop(began, lost)
