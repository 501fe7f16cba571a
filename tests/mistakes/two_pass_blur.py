"""Two launches of one size hand a temporary on, but the second reads its neighbours' values.

Looks like: fusable launches
"""

import pyopencl as cl
import rig

SOURCE = """
kernel void across(global const float *in, global float *out) {
    size_t i = get_global_id(0) + 4096;
    out[i] = 0.5f * in[i] + 0.25f * (in[i - 1] + in[i + 1]);
}
kernel void down(global const float *in, global float *out) {
    size_t i = get_global_id(0) + 4096;
    out[i] = 0.5f * in[i] + 0.25f * (in[i - 4096] + in[i + 4096]);
}"""

context, queue = rig.device()
program = cl.Program(context, SOURCE).build()
across, down = program.across, program.down
PIXELS = 4096 * rig.size(cpu=2048, gpu=6144)
image = rig.noise(PIXELS + 2 * 4096)
image_buffer, halfway = rig.buffer(image), rig.buffer(image)

began = rig.start()
for _ in range(rig.steps(100)):
    across(queue, (PIXELS,), (256,), image_buffer, halfway)
    down(queue, (PIXELS,), (256,), halfway, image_buffer)
cl.enqueue_copy(queue, image, image_buffer)
rig.stop(began, image)
