"""Neighbouring work items read and write a whole row apart.

Mistake: kernel
"""

import pyopencl as cl
import rig

SOURCE = """
kernel void smooth(global const float *in, global float *out) {
    size_t x = get_global_id(X), y = get_global_id(1 - X), i = (y + 1) * 4096 + x;
    out[i] = 0.5f * in[i] + 0.25f * (in[i - 4096] + in[i + 4096]);
}"""

context, queue = rig.device()
fixed = rig.fixed()
smooth = cl.Program(context, SOURCE).build(["-DX=0" if fixed else "-DX=1"]).smooth
ROWS = rig.size(cpu=512, gpu=4096)
image = rig.noise((ROWS + 2) * 4096)
old, new = rig.buffer(image), rig.buffer(image)

began = rig.start()
for _ in range(rig.steps(40)):
    smooth(queue, (4096, ROWS) if fixed else (ROWS, 4096), (128, 1), old, new)  # FAULT
    old, new = new, old
cl.enqueue_copy(queue, image, old)
rig.stop(began, image)
