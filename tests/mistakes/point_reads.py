"""The two coordinates of each point come down by themselves, on two lines.

Mistake: tiny transfers
"""

import pyopencl as cl
import rig

SOURCE = """
kernel void turn(global float2 *points) {
    float2 p = points[get_global_id(0)];
    points[get_global_id(0)] = (float2)(0.8f * p.x - 0.6f * p.y, 0.6f * p.x + 0.8f * p.y);
}"""

context, queue = rig.device()
fixed = rig.fixed()
turn = cl.Program(context, SOURCE).build().turn
points = rig.noise(1024).reshape(-1, 2)
points_buffer, track = rig.buffer(points), []

began = rig.start()
for _ in range(rig.steps(20)):
    turn(queue, (len(points),), None, points_buffer)
    if fixed:
        cl.enqueue_copy(queue, points, points_buffer)
    else:
        for i, point in enumerate(points):
            cl.enqueue_copy(queue, point[:1], points_buffer, src_offset=8 * i)  # FAULT
            cl.enqueue_copy(queue, point[1:], points_buffer, src_offset=8 * i + 4)  # FAULT
    track.append(points.sum(axis=0))
rig.stop(began, track)
