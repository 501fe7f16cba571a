"""The cost of a function in Python is spread over all of its lines.

Mistake: host work
"""

import math

import numpy as np
import pyopencl as cl
import rig

SOURCE = """
kernel void force(global const float *wind, global float *waves) {
    int i = get_global_id(0);
    waves[i] = 0.9f * waves[i] + wind[i];
}"""

context, queue = rig.device()
fixed = rig.fixed()
force = cl.Program(context, SOURCE).build().force
waves = rig.noise(16_384)
wind_buffer, waves_buffer = rig.empty(waves.nbytes), rig.buffer(waves)


def wind_by_loop(hour):  # FAULT
    wind = []
    for cell in range(len(waves)):  # FAULT
        latitude = math.radians(cell / 200 - 40)  # FAULT
        trade = math.cos(3 * latitude) * 0.4  # FAULT
        daily = math.sin(hour / 4 + latitude)  # FAULT
        gust = math.exp(-abs(latitude)) * 0.1  # FAULT
        storm = math.tanh(trade * daily + gust)  # FAULT
        wind.append(math.hypot(trade, storm))  # FAULT
    return np.float32(wind)  # FAULT


def wind_by_numpy(hour):
    latitude = np.radians(np.arange(len(waves)) / 200 - 40)
    trade, daily = np.cos(3 * latitude) * 0.4, np.sin(hour / 4 + latitude)
    return np.float32(np.hypot(trade, np.tanh(trade * daily + np.exp(-abs(latitude)) * 0.1)))


began = rig.start()
for hour in range(rig.steps(80)):
    wind = wind_by_numpy(hour) if fixed else wind_by_loop(hour)
    cl.enqueue_copy(queue, wind_buffer, wind)
    force(queue, waves.shape, None, wind_buffer, waves_buffer)
cl.enqueue_copy(queue, waves, waves_buffer)
rig.stop(began, waves)
