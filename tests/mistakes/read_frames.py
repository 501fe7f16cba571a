"""Each download goes to the same array, and the host reads all of it, as fast as NumPy can.

Looks like: unread downloads
"""

import pyopencl as cl
import rig

SOURCE = "kernel void fade(global float *x) { x[get_global_id(0)] *= 0.999f; }"

context, queue = rig.device()
fade = cl.Program(context, SOURCE).build().fade
frame = rig.noise(1 << 22)
frame_buffer, brightest = rig.buffer(frame), []

began = rig.start()
for _ in range(rig.steps(200)):
    fade(queue, frame.shape, (256,), frame_buffer)
    cl.enqueue_copy(queue, frame, frame_buffer)
    brightest.append(frame.max())
rig.stop(began, brightest)
