"""NVIDIA's driver can turn profiling on for a queue that exists. Here a layer plays that driver."""

import os

import pytest

from tests.intercept.test_layer import compile_c
from tests.intercept.test_loaders import SECOND_LAYER
from tests.support import python

pytestmark = pytest.mark.device

NVIDIA = """
#include <CL/cl_layer.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
static cl_icd_dispatch next, table;
static struct { cl_command_queue queue; int profiling; } queues[64];
static int count;

static int *flag_of(cl_command_queue queue) {
    int at = count - 1;
    while (queues[at].queue != queue) at--;
    return &queues[at].profiling;
}
static cl_int set_property(cl_command_queue queue, cl_ulong bits, cl_bool on, cl_ulong *old) {
    if (getenv("REFUSE")) return CL_INVALID_OPERATION;
    *flag_of(queue) = on ? bits : 0;
    return 0;
}
static cl_command_queue create(cl_context c, cl_device_id d, cl_ulong bits, cl_int *status) {
    cl_command_queue queue = next.clCreateCommandQueue(c, d, bits | 2, status);
    queues[count].queue = queue, queues[count++].profiling = bits & 2;
    void **slot = (void **)&(*(cl_icd_dispatch **)queue)->clSetCommandQueueProperty;
    mprotect((void *)((uintptr_t)slot & -4096), 4096, PROT_READ | PROT_WRITE);
    *slot = set_property;
    return queue;
}
static cl_command_queue create_with(cl_context c, cl_device_id d, cl_ulong *list, cl_int *status) {
    return create(c, d, list && list[0] ? list[1] : 0, status);
}
static cl_int queue_info(cl_command_queue queue, cl_uint key, size_t n, void *value, size_t *m) {
    cl_int status = next.clGetCommandQueueInfo(queue, key, n, value, m);
    if (key == CL_QUEUE_PROPERTIES && value) *(cl_ulong *)value = *flag_of(queue);
    return status;
}
static cl_int platform_info(cl_platform_id p, cl_uint key, size_t n, void *value, size_t *m) {
    if (key != CL_PLATFORM_NAME) return next.clGetPlatformInfo(p, key, n, value, m);
    if (value) strcpy(value, "NVIDIA CUDA");
    if (m) *m = sizeof "NVIDIA CUDA";
    return 0;
}
/* A loader may call through its own copy of the driver's table, so the slot is filled here too. */
#define HOOKS table.clCreateCommandQueue = create, table.clGetPlatformInfo = platform_info, \\
    table.clCreateCommandQueueWithProperties = create_with, \\
    table.clGetCommandQueueInfo = queue_info, table.clSetCommandQueueProperty = (void *)set_property
""" + SECOND_LAYER[SECOND_LAYER.index("cl_int clGetLayerInfo") :].replace(
    "table.clFinish = finish", "HOOKS"
)
PROGRAM = """
import pyopencl as cl
context = cl.create_some_context(interactive=False)
older, buffer = cl.CommandQueue(context), cl.Buffer(context, cl.mem_flags.READ_WRITE, 64)
import benchlib
newer = cl.CommandQueue(context)
with benchlib.capture(False):
    left_alone = cl.CommandQueue(context)
queues = {"older": older, "newer": newer, "left alone": left_alone}
print(context.devices[0].platform.name)
print(*(queue.properties for queue in queues.values()))
for name, queue in queues.items():
    with benchlib.bill_to(name):
        cl.enqueue_fill_buffer(queue, buffer, b"0", 0, 64).wait()
snap = benchlib.snapshot()
print(*(snap[name].coverage.timed for name in queues))
print(*(queue.profiling_added for queue in snap.devices[0].queues))
"""


@pytest.fixture(params=["compiled", "inherited layer", "python"])
def on_nvidia(request, context, tmp_path):
    """The child of a process that has imported benchlib has the layer before its own import."""
    inherited = os.environ.get("OPENCL_LAYERS", "") if request.param == "inherited layer" else ""
    env = {"BENCHLIB_CORE": "python" * (request.param == "python"), "OPENCL_LAYERS": inherited}
    is_real = context.devices[0].platform.name == "NVIDIA CUDA"
    if not is_real:
        layer = compile_c(tmp_path, NVIDIA, "-shared", "-fPIC", "-Wl,-Bsymbolic", "-fpermissive")
        env |= {"OPENCL_LAYERS": f"{layer}:{inherited}".rstrip(":"), "PYOPENCL_CTX": ""}

    def run(**more):
        if more and is_real:
            pytest.skip("the real driver does not refuse")
        platform, *lines = python("-c", PROGRAM, env=env | more).stdout.splitlines()
        if platform != "NVIDIA CUDA":
            pytest.skip("pyopencl's loader takes no layers")
        return lines

    return run


def test_queues_pay_for_profiling_only_from_their_first_billed_command(on_nvidia):
    assert on_nvidia() == ["0 0 0", "1 1 0", "True True False"]


def test_where_the_driver_refuses_a_newer_queue_is_timed_all_the_same(on_nvidia):
    assert on_nvidia(REFUSE=1) == ["0 2 0", "0 1 0", "False True False"]


@pytest.mark.parametrize("core", ["", "python"])
def test_other_drivers_are_not_asked(context, core):
    """PoCL 3.1 would crash."""
    platform, *lines = python("-c", PROGRAM, env={"BENCHLIB_CORE": core}).stdout.splitlines()
    if platform != "NVIDIA CUDA":
        assert lines == ["0 2 0", "0 1 0", "False True False"]
