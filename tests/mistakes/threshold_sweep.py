"""A sweep writes each threshold into the source. Earlier runs have left the builds in the cache.

Mistake: baked constants
"""

import numpy as np
import pyopencl as cl
import rig

SOURCE = """
kernel void above(global const float *x, global float *excess %s) {
    int i = get_global_id(0);
    excess[i] += fmax(x[i] - %s, 0.0f);
}"""

context, queue = rig.device()
fixed = rig.fixed()
x = rig.noise(65_536)
x_buffer, excess = rig.buffer(x), rig.buffer(np.zeros_like(x))

began = rig.start()
if fixed:
    above = cl.Program(context, SOURCE % (", float threshold", "threshold")).build().above
for threshold in np.linspace(0.1, 0.9, 16, dtype=np.float32):
    if fixed:
        above(queue, x.shape, None, x_buffer, excess, threshold)
    else:
        program = cl.Program(context, SOURCE % ("", f"{threshold:.8f}f")).build()  # FAULT
        program.above(queue, x.shape, None, x_buffer, excess)  # FAULT
cl.enqueue_copy(queue, x, excess)
rig.stop(began, x)
