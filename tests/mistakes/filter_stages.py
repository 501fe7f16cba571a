"""Two filters each take and return a NumPy array, so the image comes down between them.

Mistake: round trips
"""

import numpy as np
import pyopencl as cl
import pyopencl.array as cl_array
import rig

SOURCE = """
kernel void blur(global const float *in, global float *out) {
    size_t i = get_global_id(0);
    out[i] = (in[i] + in[i + 1] + in[i + 2]) / 3;
}
kernel void shrink(global const float *in, global float *out) {
    size_t i = get_global_id(0);
    out[i] = in[i * 512] + in[i * 512 + 1];
}"""

context, queue = rig.device()
fixed = rig.fixed()
program = cl.Program(context, SOURCE).build()
blur_kernel, shrink_kernel = program.blur, program.shrink
PIXELS = 1 << 22
scene = cl_array.to_device(queue, rig.noise(PIXELS + 2))
blurred, staged = (cl_array.zeros(queue, PIXELS, np.float32) for _ in range(2))
thumbnail = cl_array.empty(queue, PIXELS // 512, np.float32)


def blur(frame):
    scene[frame * 512 % PIXELS] = np.float32(frame)
    blur_kernel(queue, blurred.shape, (256,), scene.data, blurred.data)
    return blurred if fixed else blurred.get()  # FAULT


def shrink(image):
    if not fixed:
        staged.set(image)  # FAULT
        image = staged
    shrink_kernel(queue, thumbnail.shape, (256,), image.data, thumbnail.data)
    return thumbnail.get()


began = rig.start()
exposure = sum(shrink(blur(frame)) for frame in range(rig.steps(50)))
rig.stop(began, exposure)
