"""Every step is downloaded, and only the last is looked at.

Mistake: unread downloads
"""

import pyopencl as cl
import rig

SOURCE = """
kernel void rotate_phase(global float *phase) {
    size_t i = get_global_id(0);
    float next = phase[i] + 0.0137f;
    phase[i] = next > 1 ? next - 1 : next;
}"""

context, queue = rig.device()
fixed = rig.fixed()
rotate_phase = cl.Program(context, SOURCE).build().rotate_phase
phase = rig.noise(1 << 23)
phase_buffer = rig.buffer(phase)

began = rig.start()
for _ in range(rig.steps(150)):
    rotate_phase(queue, phase.shape, (256,), phase_buffer)
    if not fixed:
        cl.enqueue_copy(queue, phase, phase_buffer)  # FAULT
if fixed:
    cl.enqueue_copy(queue, phase, phase_buffer)
rig.stop(began, phase)
