"""A scratch buffer of one size is made for each step.

Mistake: allocations
"""

import pyopencl as cl
import rig

SOURCE = """
kernel void gradient(global const float *u, global float *flux) {
    size_t i = get_global_id(0);
    flux[i] = u[i + 1] - u[i];
}
kernel void update(global const float *flux, global float *u) {
    size_t i = get_global_id(0) + 1;
    u[i] += 0.2f * (flux[i] - flux[i - 1]);
}"""

context, queue = rig.device()
fixed = rig.fixed()
program = cl.Program(context, SOURCE).build()
gradient, update = program.gradient, program.update
CELLS = 10 << 20
u = rig.noise(CELLS + 1)
u_buffer = rig.buffer(u)

began = rig.start()
if fixed:
    flux = cl.Buffer(context, cl.mem_flags.READ_WRITE, 4 * CELLS)
for _ in range(rig.steps(30)):
    if not fixed:
        flux = cl.Buffer(context, cl.mem_flags.READ_WRITE, 4 * CELLS)  # FAULT
    gradient(queue, (CELLS,), (256,), u_buffer, flux)  # FAULT
    update(queue, (CELLS - 256,), (256,), flux, u_buffer)
    queue.finish()
cl.enqueue_copy(queue, u, u_buffer)
rig.stop(began, u)
