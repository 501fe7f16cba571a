"""Downloads follow each other at once, but into the rows of a film that is read afterwards.

Looks like: unread downloads
"""

import numpy as np
import pyopencl as cl
import rig

SOURCE = "kernel void fade(global float *x) { x[get_global_id(0)] *= 0.999f; }"

context, queue = rig.device()
fade = cl.Program(context, SOURCE).build().fade
film = np.ones((16, 1 << 20), np.float32)
frame_buffer, brightest = rig.buffer(rig.noise(film.shape[1])), []

began = rig.start()
for _ in range(rig.steps(40)):
    for frame in film:
        fade(queue, frame.shape, (256,), frame_buffer)
        cl.enqueue_copy(queue, frame, frame_buffer)
    brightest.append(film.max())
rig.stop(began, brightest)
