"""Programs with one slow kernel each, for tuning.py. An edit is a choice from result.json.

python tests/benchmarks/slow_kernels.py NAME SIDE STEPS [EDIT]
"""

import json
import sys
from math import isqrt, prod

import numpy as np
import pyopencl as cl

BODIES = {
    "transpose": "int x = get_global_id(0), y = get_global_id(1); out[x * n + y] = in[y * n + x];",
    "swapped": """
        int row = get_global_id(0), column = get_global_id(1), i = row * n + column;
        if (row > 0 && column > 0 && row < n - 1 && column < n - 1)
            out[i] = 0.25f * (in[i - 1] + in[i + 1] + in[i - n] + in[i + n]);""",
    "prime": "int i = get_global_id(0); GUARD out[i] = 2 * in[i] + 1;",
    "literals": """
        float x = in[get_global_id(0)];
        for (int k = 0; k < 8; k++) x += 0.5 * sqrt(x * 0.3 + 0.7) + 0.1 / (x + 1.5);
        out[get_global_id(0)] = x;""",
    "idle": "int i = get_global_id(0); if (i < n) out[i] = in[i] + 1;",
}


def source(name, guard=""):
    body = BODIES[name].replace("GUARD", guard)
    return f"kernel void {name}(global const float *in, global float *out, int n) {{ {body} }}"


def global_size(name, side):
    items = side * side
    while name == "prime" and any(items % k == 0 for k in range(2, isqrt(items) + 1)):
        items += 1
    return (side, side) if name in ("transpose", "swapped") else (items,)


def arguments(name, side):
    given = np.random.default_rng(0).random(prod(global_size(name, side)), np.float32)
    return given, np.zeros_like(given), np.int32(side)


def prepare(name, side, edit):
    """Returns a function that launches the kernel."""
    context = cl.create_some_context(interactive=False)
    queue = cl.CommandQueue(context, properties=cl.command_queue_properties.PROFILING_ENABLE)
    usual = global_size(name, side)
    whole, local = tuple(edit.get("global_size", usual)), edit.get("local_size")
    guard = f"if (i >= {usual[0]}) return;" if prod(whole) > prod(usual) else ""
    program = cl.Program(context, edit.get("source") or source(name, guard)).build(
        edit.get("options", "")
    )
    kernel, (*arrays, n) = cl.Kernel(program, name), arguments(name, side)
    flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
    buffers = [cl.Buffer(context, flags, hostbuf=array) for array in arrays]
    kernel.set_args(*buffers, n)

    def launch(keep=(context, buffers)):
        return cl.enqueue_nd_range_kernel(queue, kernel, whole, local and tuple(local))

    return launch


if __name__ == "__main__":
    name, side, steps, *edit = sys.argv[1:]
    launch = prepare(name, int(side), json.loads(edit[0]) if edit else {})
    for _ in range(int(steps)):
        event = launch()
    event.wait()
