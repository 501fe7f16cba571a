"""What only the loader layer sees, and the hazards of standing inside other libraries' calls."""

import ctypes
import functools
import gc
import re
import shutil
import subprocess
import threading
import time
from pathlib import Path

import pyopencl as cl
import pytest

import benchlib
from benchlib import bill_to
from tests.accounts.test_faults import OPENCL, PRELUDE
from tests.support import HUNG_S, REPOSITORY, attempts, needs_layer, python, unavailable

pytestmark = needs_layer

NATIVE = REPOSITORY / "benchlib/intercept/native"
P = ctypes.c_void_p

# OpenCL as a native library calls it: not through pyopencl's functions, and without the GIL.
loader = ctypes.CDLL(cl._cl.__file__)


def native_fill(queue, buffer):
    pattern, size = ctypes.byref(ctypes.c_int(7)), ctypes.c_size_t
    handles = P(queue.int_ptr), P(buffer.int_ptr)
    assert (
        loader.clEnqueueFillBuffer(*handles, pattern, size(4), size(0), size(64), 0, None, None)
        == 0
    )


def compile_c(tmp_path, source, *flags):
    if not shutil.which("gcc") or not Path("/usr/include/CL/cl_icd.h").exists():
        unavailable("gcc and the OpenCL headers")
    (tmp_path / "program.c").write_text(source)
    command = ["gcc", "-DCL_TARGET_OPENCL_VERSION=300", "-w", tmp_path / "program.c", *flags]
    subprocess.run([*command, "-o", tmp_path / "out.so"], check=True)
    return tmp_path / "out.so"


@pytest.mark.peer
def test_slots_arguments_and_constants_are_those_of_the_headers(tmp_path):
    ours = (NATIVE / "opencl.h").read_text()
    table = (NATIVE / "hooks.h").read_text()
    hooks = re.findall(r"l, (cl\w+), (\d+), (\d+)", table)
    checks = [
        f"offsetof(cl_icd_dispatch, {name}) == {slot} * sizeof(void *)"
        for name, slot in re.findall(r"\b(cl\w+), (\d+)", table)
    ]
    for name, _, arity in hooks:  # A call with another number of arguments does not compile.
        checks.append(f"sizeof(({name}({', '.join('0' * int(arity))}), 1))")
    checks += [
        f"{name} == {name.replace('CL_', 'OUR_', 1)}" for name in re.findall(r"\bCL_\w+", ours)
    ]
    constants = ours[ours.rindex("enum {") :].replace("CL_", "OUR_")
    asserts = "".join(f'_Static_assert({check}, "");\n' for check in checks)
    headers = "#include <stddef.h>\n#include <CL/cl_layer.h>\n"
    compile_c(tmp_path, headers + constants + asserts, "-c")

    declared = set(re.findall(r"^(clEnqueue\w+)\(", Path("/usr/include/CL/cl.h").read_text(), re.M))
    assert len(declared) > 25
    assert declared <= {name for name, _, _ in hooks}


def test_a_native_call_without_an_event_is_billed_timed_and_placed(kernels, queue):
    with bill_to("native"):
        native_fill(queue, kernels.buffer)
    snap = benchlib.snapshot()
    (fill,) = snap["native"].operations
    assert (fill.name, fill.coverage.timed, fill.nbytes, fill.source.file) == (
        "fill",
        1,
        64,
        __file__,
    )
    assert snap.processes[0].sources == ("layer",)


def test_budgets_observers_and_memory_see_native_calls(context, kernels, queue, nothing):
    gc.collect()  # Earlier tests may have left buffers in cycles.
    benchlib.reset(memory=True)
    before, reports = benchlib.snapshot().peak_bytes, []
    one, loader.clCreateBuffer.restype = (ctypes.c_size_t * 1)(1), P
    with (
        pytest.raises(benchlib.BudgetExceeded, match=r"1  nothing at .*test_layer\.py"),
        benchlib.observe(reports.append),
        benchlib.budget(launches=0),
    ):
        handles = P(queue.int_ptr), P(nothing.int_ptr)
        loader.clEnqueueNDRangeKernel(*handles, 1, None, one, None, 0, None, None)
        loader.clFinish(P(queue.int_ptr))
    for _ in range(2):
        made = loader.clCreateBuffer(P(context.int_ptr), ctypes.c_uint64(1), P(5000), None, None)
        loader.clReleaseMemObject(P(made))
    snap = benchlib.snapshot()
    assert [report.kernel for report in reports] == ["nothing"]
    assert (snap.peak_bytes - before, snap[""].allocated_bytes) == (5000, 10_000)


def test_copy_host_ptr_is_host_time_with_bytes_and_no_command(context, live):
    with bill_to("upload"):
        cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=bytes(2_000_000))
    snap = benchlib.snapshot()
    upload = snap["upload"]
    assert (upload.host_copies, upload.host_copy_bytes, snap.coverage.total) == (1, 2_000_000, 0)
    assert 0 < upload.host_copy_ns <= upload.host_ns
    assert re.search(r"\(COPY_HOST_PTR\) in upload +2\.0 MB", str(snap))


@pytest.mark.parametrize("pause_s", [0, 0.002])
def test_polling_is_waiting(kernels, queue, pause_s):
    for attempt in attempts():
        benchlib.reset()
        with bill_to("poll"):
            event = [kernels.slow(queue) for _ in range(4)][-1]
            queue.flush()
            while event.command_execution_status:
                time.sleep(pause_s)
        snap = benchlib.snapshot()
        with attempt:
            assert snap["poll"].wait_ns > snap["poll"].self_ns / 2
            assert snap.blames[0].name == "slow"


def test_asking_for_a_status_between_pieces_of_work_is_no_waiting(kernels, queue, gate):
    event = kernels.bump(queue, wait_for=[gate])
    for _ in range(5):
        assert event.command_execution_status
        began = time.thread_time()
        while time.thread_time() < began + 0.002:
            pass
    assert benchlib.snapshot(timeout=0)[""].waits == 0


@pytest.mark.peer
def test_a_librarys_own_thread_bills_the_root_while_python_keeps_the_gil(tmp_path, kernels, queue):
    source = """
        #include <CL/cl.h>
        #include <pthread.h>
        static void *fill(void **a) {
            for (int i = 0; i < 5000; i++)
                ((typeof(clEnqueueFillBuffer) *)a[0])(a[1], a[2], &i, 4, 0, 4, 0, 0, 0);
        }
        void work(void **a) {
            pthread_t t; pthread_create(&t, 0, (void *)fill, a); pthread_join(t, 0);
        }
    """
    library = ctypes.PyDLL(compile_c(tmp_path, source, "-shared", "-fPIC"))
    fill = ctypes.cast(loader.clEnqueueFillBuffer, P).value
    with bill_to("caller"):
        library.work((P * 3)(fill, queue.int_ptr, kernels.buffer.int_ptr))
    snap = benchlib.snapshot()
    assert (snap[""].commands, snap["caller"].commands) == (5000, 0)
    assert [(call.path, call.commands) for call in snap.calls if call.commands] == [((), 5000)]


def test_a_drivers_callback_can_enqueue(kernels, queue, new_queue):
    other, done = new_queue(), threading.Event()

    @ctypes.CFUNCTYPE(None, P, ctypes.c_int, P)
    def callback(event, status, data):
        native_fill(other, kernels.buffer)
        done.set()

    event = kernels.slow(queue)
    loader.clSetEventCallback(P(event.int_ptr), 0, callback, None)
    queue.finish()
    assert done.wait(HUNG_S)
    assert benchlib.snapshot().coverage.timed == 2


def test_while_off_the_layer_is_not_registered():
    program = "import os, benchlib; print(os.environ['OPENCL_LAYERS'])"
    assert python("-c", program, env={"OPENCL_LAYERS": "", "BENCHLIB": "off"}).stdout == "\n"


@pytest.mark.peer
def test_a_child_that_is_not_python_is_unharmed(context):
    if not shutil.which("clinfo"):
        unavailable("clinfo")
    listing = subprocess.run(["clinfo", "-l"], capture_output=True, text=True, check=True)
    assert context.devices[0].name.strip() in listing.stdout


def test_a_thread_that_enqueues_as_the_interpreter_ends_does_no_harm(context):
    program = """
import ctypes
import functools
marker = ctypes.CDLL(cl._cl.__file__).clFinish
def work(handle=ctypes.c_void_p(queue.int_ptr)):
    while True:
        marker(handle)
ctypes.pythonapi.Py_IncRef(ctypes.py_object(queue))
for _ in range(3):
    threading.Thread(target=work, daemon=True).start()
for _ in range(5000):
    kernel(queue, (1,), None, buffer)
queue.finish()
"""
    assert python("-c", PRELUDE + OPENCL + program).stderr.count("benchlib") == 0


def test_names_of_any_script_reach_the_report(queue):
    code = compile("def 計算(): fill()\n計算()", "/home/é\\\udc80.py", "exec")
    buffer = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, 4)
    fill = functools.partial(cl.enqueue_fill_buffer, queue, buffer, bytes(4), 0, 4)
    exec(code, {"fill": fill})
    (call,) = (call for call in benchlib.snapshot().calls if call.commands)
    assert (call.path[-1], call.file) == ("計算", "/home/é\\\udc80.py")
