"""Each request is served on a queue of its own.

Mistake: repeated setup
"""

import numpy as np
import pyopencl as cl
import rig

SOURCE = """
kernel void score(global const float *weights, global float *scores, int request) {
    int i = get_global_id(0);
    scores[i] = weights[i] * weights[(i + request) % 8192];
}"""

context, queue = rig.device()
fixed = rig.fixed()
score = cl.Program(context, SOURCE).build().score
score.set_scalar_arg_dtypes([None, None, np.int32])
scores = rig.noise(8192)
weights, scores_buffer = rig.buffer(scores), rig.empty(scores.nbytes)


def serve(request):
    own = queue if fixed else cl.CommandQueue(context)  # FAULT
    score(own, scores.shape, None, weights, scores_buffer, request)
    cl.enqueue_copy(own, scores, scores_buffer)
    return scores.max()


began = rig.start()
rig.stop(began, [serve(request) for request in range(rig.steps(3000))])  # FAULT
