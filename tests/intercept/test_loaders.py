"""Each call is recorded once, whichever loader it goes through, and whenever that was started."""

import ctypes
import shutil

import pyopencl as cl
import pytest

from tests.intercept.test_layer import compile_c
from tests.support import needs_layer, python

pytestmark = needs_layer

IMPORT = "import benchlib; benchlib.capture()\n"
QUEUE = """
import ctypes, _ctypes, pyopencl as cl
context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context, properties=cl.command_queue_properties.PROFILING_ENABLE)
buffer = cl.Buffer(context, cl.mem_flags.READ_WRITE, 64)
handles = ctypes.c_void_p(queue.int_ptr), ctypes.c_void_p(buffer.int_ptr)
"""
COUNT = """
snap = benchlib.snapshot()
print(snap.coverage.total, snap.coverage.timed, *snap.processes[0].sources)
"""
FILLING_LIBRARY = """
#include <CL/cl.h>
int fill(void *queue, void *buffer) {
    return clEnqueueFillBuffer(queue, buffer, &(int){7}, 4, 0, 64, 0, 0, 0) || clFinish(queue);
}
"""
SECOND_LAYER = """
#include <CL/cl_layer.h>
#include <stdio.h>
static cl_icd_dispatch next, table;
static cl_int finish(cl_command_queue q) {
    puts("theirs"); fflush(stdout); return next.clFinish(q);
}
cl_int clGetLayerInfo(cl_layer_info key, size_t size, void *value, size_t *needed) {
    if (key != CL_LAYER_API_VERSION) return CL_INVALID_VALUE;
    if (value) *(cl_uint *)value = CL_LAYER_API_VERSION_100;
    if (needed) *needed = sizeof(cl_uint);
    return 0;
}
cl_int clInitLayer(cl_uint n, const cl_icd_dispatch *t, cl_uint *m, const cl_icd_dispatch **ours) {
    table = next = *t, table.clFinish = finish, *m = sizeof table / sizeof(void *), *ours = &table;
    return 0;
}
cl_int clInitLayerWithProperties(cl_uint n, void *t, cl_uint *m, void *ours, void *properties) {
    return clInitLayer(n, t, m, ours);
}
cl_int clDeinitLayer(void) { return 0; }
"""
LOADER_WITHOUT_LAYERS = """
#include <CL/cl_icd.h>
cl_int clGetPlatformIDs(cl_uint n, cl_platform_id *platforms, cl_uint *count) { return -1001; }
cl_int clFinish(cl_command_queue queue) { return (*(cl_icd_dispatch **)queue)->clFinish(queue); }
"""


@pytest.fixture
def system_loader_takes_layers(tmp_path):
    """That of NVIDIA's toolkit may not."""
    (folder := tmp_path / "probe").mkdir()
    layer = compile_c(folder, SECOND_LAYER, "-shared", "-fPIC", "-Wl,-Bsymbolic")
    probe = """
import ctypes
ctypes.CDLL("libOpenCL.so.1").clGetPlatformIDs(0, None, ctypes.byref(ctypes.c_uint()))
print(open("/proc/self/maps").read())
"""
    if str(layer) not in python("-c", probe, env={"OPENCL_LAYERS": layer}).stdout:
        pytest.skip("the system's loader takes no layers")


def output(program, layers=""):
    return python("-c", program + COUNT, env={"OPENCL_LAYERS": layers}).stdout


@pytest.mark.parametrize(
    ("start", "sources"),
    [("import pyopencl\n" + IMPORT + QUEUE, "layer"), (QUEUE + IMPORT, "layer import tables")],
    ids=["early", "late"],
)
def test_pyopencl_is_seen_whole_and_once_and_stays_as_it_is(context, start, sources):
    program = """
benchlib.name_queue(queue, "mine")
with benchlib.bill_to("map"):
    cl.enqueue_map_buffer(queue, buffer, 1, 0, (4,), "f")  # Its destructor unmaps.
    queue.finish()
assert benchlib.snapshot()["map"].waits == 2
assert "mine" in benchlib.snapshot().devices[0].queues[0].name
assert not hasattr(cl.CommandQueue.finish, "__wrapped__")
assert not hasattr(ctypes.CDLL.__init__, "__wrapped__")
"""
    assert output(start + program) == f"2 2 {sources}\n"


@pytest.mark.peer
@pytest.mark.parametrize("binding", ["-Wl,-z,now,-z,relro", "-Wl,-z,lazy", "-fno-plt"])
def test_a_library_that_ran_before_the_import_is_seen_after_it(context, tmp_path, binding):
    path = compile_c(tmp_path, FILLING_LIBRARY, "-shared", "-fPIC", binding, "-l:libOpenCL.so.1")
    before = f"""
libc = ctypes.CDLL(None)
libc.dlopen.restype = ctypes.c_void_p
library = ctypes.CDLL("", handle=libc.dlopen(b"{path}", 1))  # RTLD_LAZY, which ctypes overrides.
ctypes.CDLL("libOpenCL.so.1").clGetPlatformIDs(0, None, ctypes.byref(ctypes.c_uint()))
"""
    program = QUEUE + before + IMPORT + "assert library.fill(*handles) == 0"
    assert output(program) == "1 1 layer import tables\n"


@pytest.mark.peer
@pytest.mark.usefixtures("system_loader_takes_layers")
def test_the_first_call_of_a_library_with_a_loader_of_its_own_is_seen(context, tmp_path):
    path = compile_c(tmp_path, FILLING_LIBRARY, "-shared", "-fPIC", "-l:libOpenCL.so.1")
    assert output(IMPORT + QUEUE + f"ctypes.CDLL('{path}').fill(*handles)") == "1 1 layer\n"


@pytest.mark.peer
@pytest.mark.parametrize("late", [False, True])
def test_the_users_own_layer_goes_on_working(context, tmp_path, late):
    theirs = compile_c(tmp_path, SECOND_LAYER, "-shared", "-fPIC", "-Wl,-Bsymbolic")
    program = (QUEUE + IMPORT if late else IMPORT + QUEUE) + "queue.finish()"
    check = "\nassert benchlib.snapshot()[''].waits == 1"
    assert output(program + check, theirs).startswith("theirs\n0 0 layer")


@pytest.mark.peer
@pytest.mark.usefixtures("system_loader_takes_layers")
def test_each_of_several_loaders_gets_both_layers(context, tmp_path):
    theirs = compile_c(tmp_path, SECOND_LAYER, "-shared", "-fPIC", "-Wl,-Bsymbolic")
    program = f"""
for path in "libOpenCL.so.1", "{shutil.copy(loader_file("libOpenCL.so.1"), tmp_path)}":
    loader, size = ctypes.CDLL(path), ctypes.c_size_t
    loader.clEnqueueFillBuffer(*handles, b"1234", size(4), size(0), size(64), 0, None, None)
    loader.clFinish(handles[0])
"""
    assert output(IMPORT + QUEUE + program, theirs) == "theirs\ntheirs\n2 2 layer\n"


@pytest.mark.peer
def test_a_loader_that_takes_no_layers_is_on_record(context, tmp_path):
    built = compile_c(tmp_path, LOADER_WITHOUT_LAYERS, "-shared", "-fPIC")
    path = built.rename(tmp_path / "libOpenCL-old.so")
    program = f"ctypes.CDLL('{path}').clFinish(handles[0])"
    check = "\nassert 'takes no layers' in ' '.join(str(benchlib.snapshot()).split())"
    assert output(IMPORT + QUEUE + program + check) == "0 0 layer unseen loader\n"


def test_closing_one_loader_ends_nothing(context, tmp_path):
    path = shutil.copy(loader_file(cl._cl.__file__), tmp_path / "another_loader.so")
    program = f"""
other = ctypes.CDLL("{path}")
other.clGetPlatformIDs(0, None, ctypes.byref(ctypes.c_uint()))
_ctypes.dlclose(other._handle)
cl.enqueue_copy(queue, buffer, bytes(64))
"""
    assert output(IMPORT + QUEUE + program) == "1 1 layer\n"


def test_a_look_up_that_goes_by_its_caller_finds_the_same():
    program = """
import ctypes
RTLD_NEXT = ctypes.CDLL("", handle=-1)
print([hasattr(RTLD_NEXT, name) for name in ("ffi_call", "malloc", "clInitLayer")])
"""
    assert python("-c", IMPORT + program).stdout == python("-c", program).stdout


@pytest.mark.peer
def test_a_pointer_that_a_library_has_pointed_at_its_own_function_stays(tmp_path):
    source = """
#include <CL/cl.h>
static int own(cl_command_queue queue) { return 7; }
int (*finish)(cl_command_queue) = clFinish;
void choose(void) { finish = own; }
int call(void) { return finish(0); }
"""
    path = compile_c(tmp_path, source, "-shared", "-fPIC", "-l:libOpenCL.so.1")
    before = f"import ctypes; library = ctypes.CDLL('{path}'); library.choose()\n"
    assert python("-c", before + IMPORT + "print(library.call())").stdout == "7\n"


def loader_file(library):
    """That of the loader which this library is, or links to."""
    function = ctypes.cast(ctypes.CDLL(library).clFinish, ctypes.c_void_p)
    info = (ctypes.c_char_p * 4)()
    assert ctypes.CDLL(None).dladdr(function, info)
    return info[0].decode()
