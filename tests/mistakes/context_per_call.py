"""A function sets OpenCL up from nothing each time that it is called.

Mistake: repeated setup
"""

import pyopencl as cl
import rig

SOURCE = """
kernel void gamma(global float *pixels) {
    int i = get_global_id(0);
    pixels[i] = sqrt(pixels[i]);
}"""

context, queue = rig.device()
fixed = rig.fixed()


def set_up():
    context = cl.Context([queue.device])  # FAULT
    own_queue = cl.CommandQueue(context)  # FAULT
    return context, own_queue, cl.Program(context, SOURCE).build().gamma  # FAULT


def corrected(image, opencl=None):
    context, queue, gamma = opencl or set_up()  # FAULT
    pixels = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=image)
    gamma(queue, image.shape, None, pixels)
    cl.enqueue_copy(queue, image, pixels)
    return image


images = [rig.noise(65_536, seed) for seed in range(rig.steps(20))]

began = rig.start()
opencl = set_up() if fixed else None
rig.stop(began, sum(corrected(image, opencl) for image in images))
