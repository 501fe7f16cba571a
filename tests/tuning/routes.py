"""Each way in which pyopencl launches, with a kernel of its own. It prints what they computed."""

import subprocess
import sys
import threading

import numpy as np
import pyopencl as cl
import pyopencl.array as cla
from pyopencl import cltypes, tools
from pyopencl.elementwise import ElementwiseKernel
from pyopencl.reduction import ReductionKernel
from pyopencl.scan import InclusiveScanKernel

ADD = "kernel void %s(global int *a, int n) { a[get_global_id(0)] += n; }"
TYPED = """
kernel void typed(global long *out, char a, uchar b, short c, uint d, long e, ulong f, float g,
                  float2 h, int4 i, global int *absent)
{
    out[0] = a + b + c + (long)d + e + f + (long)(g + h.y) + i.w + !absent;
}"""
context = cl.create_some_context(interactive=False)
queue, count = cl.CommandQueue(context), np.int32(3)


def add(name):
    return cl.Kernel(cl.Program(context, ADD % name).build(), name)


def ramp(allocator=None):
    return cla.to_device(queue, np.arange(2048, dtype="i"), allocator)


a = ramp()
if sys.argv[1:]:
    sys.exit(add("in_child")(queue, (4,), None, a.data, count).wait())

kernel = cl.Program(context, TYPED).build().typed
kernel.set_scalar_arg_dtypes([None, *"bBhI", np.int64, np.uint64, "f", "F", cltypes.int4, None])
vector = cltypes.make_int4(1, 2, 3, 4)
kernel(
    queue, (1,), None, a.data, -1, 200, -3, 2**32 - 1, -(2**40), 2**41, 2.1, 1 + 2j, vector, None
)

kernel, changing = add("one_by_one"), np.array([7], "i")
kernel.set_arg(0, a.data)
kernel.set_arg(1, changing)
changing[0] = 8  # The driver has its copy.
marker = cl.enqueue_marker(queue)
cl.enqueue_nd_range_kernel(queue, kernel, [np.int64(4)], None, wait_for=iter([marker]))

add("in_groups")(queue, (2,), (4, 1), a.data, count, global_offset=(1, 0), g_times_l=True)

kernel = add("after_no_work")
for size in 0, 4:
    kernel(queue, (size,), None, a.data, count, allow_empty_ndrange=True)

kernel = add("after_a_mistake")
for arguments in (a.data, "three"), (a.data, count):
    try:
        kernel(queue, (4,), None, *arguments)
    except cl.Error as error:
        print(error.code)

pool = tools.MemoryPool(tools.ImmediateAllocator(queue))
kernel = add("pooled")
kernel(queue, (4,), None, ramp(pool).data, count).wait()
print(pool.active_blocks)

orphan = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=a.get())[4096:]
add("parent_dropped")(queue, (4,), None, orphan, count)
add("by_handle")(queue, (4,), None, np.uintp(a.data.int_ptr), count)

(kernel,) = cl.Program(context, ADD % "listed").build().all_kernels()
kernel(queue, (4,), None, a.data, count)

binaries = cl.Program(context, ADD % "reloaded").build("-DSOME=1").binaries
program = cl.Program(context, context.devices, binaries).build()
program.reloaded(queue, (4,), None, a.data, count)

program = cl.link_program(context, [cl.Program(context, ADD % "linked").compile()])
cl.Kernel(program, "linked")(queue, (4,), None, a.data, count)

thread = threading.Thread(target=add("in_thread"), args=(queue, (4,), None, a.data, count))
thread.start()
thread.join()
subprocess.run([sys.executable, __file__, "child"], check=True)

ElementwiseKernel(context, "int *a, int by", "a[i] *= by", "each")(a[5:], 2)
total = ReductionKernel(context, "i", "0", "a + b", "x[i]", "int *x", name="total")
print(total(a).get())
print(InclusiveScanKernel(context, "i", "a + b", "0")(a + 1).get()[-1])
