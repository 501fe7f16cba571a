"""The second of two launches indexes the temporary by `i`, which is not its own work item.

Looks like: fusable launches
"""

import pyopencl as cl
import rig

SOURCE = """
kernel void damp(global const float *in, global float *out) {
    size_t i = get_global_id(0);
    out[i] = 0.999f * in[i];
}
kernel void mirror(global const float *in, global float *out) {
    size_t i = get_global_id(0);
    global float *own = out + i;
    i = get_global_size(0) - 1 - i;
    *own = 0.5f * (*own + in[i]);
}"""

context, queue = rig.device()
program = cl.Program(context, SOURCE).build()
damp, mirror = program.damp, program.mirror
wave = rig.noise(rig.size(cpu=8 << 20, gpu=24 << 20))
wave_buffer, damped = rig.buffer(wave), rig.buffer(wave)

began = rig.start()
for _ in range(rig.steps(100)):
    damp(queue, wave.shape, (256,), wave_buffer, damped)
    mirror(queue, wave.shape, (256,), damped, wave_buffer)
cl.enqueue_copy(queue, wave, wave_buffer)
rig.stop(began, wave)
