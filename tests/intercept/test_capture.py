import functools

import pyopencl as cl
import pytest
from pyopencl import CommandQueue

import benchlib
from tests.support import python

PROFILING = cl.command_queue_properties.PROFILING_ENABLE
UNORDERED = cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE
KEY = cl.queue_properties.PROPERTIES


@pytest.mark.parametrize(
    ("args", "kwargs", "expected"),
    [
        ((), {}, PROFILING),
        ((None, 0), {}, PROFILING),
        ((None, UNORDERED), {}, PROFILING | UNORDERED),
        ((), {"properties": PROFILING}, PROFILING),
        ((), {"properties": []}, PROFILING),
        ((), {"properties": [KEY, UNORDERED]}, PROFILING | UNORDERED),
        ((None, (KEY, UNORDERED, 0)), {}, PROFILING | UNORDERED),
    ],
)
def test_however_the_properties_are_spelled(context, live, args, kwargs, expected):
    assert CommandQueue(context, *args, **kwargs).properties == expected


def test_the_latest_call_holds_until_it_is_undone(context, live):
    first = benchlib.capture(False)
    assert cl.CommandQueue(context).properties == 0
    with benchlib.capture() as second:
        assert cl.CommandQueue(context=context).properties == PROFILING
        second.undo()
        assert cl.CommandQueue(context).properties == 0
    with benchlib.capture(False):
        first.undo()
        assert cl.CommandQueue(context).properties == 0
    assert cl.CommandQueue(context).properties == PROFILING


CONTEXT = "import pyopencl as cl\ncontext = cl.create_some_context(interactive=False)\n"
FILL = """
queue, buffer = cl.CommandQueue(context), cl.Buffer(context, cl.mem_flags.READ_WRITE, 1 << 20)
with benchlib.bill_to("fill"):
    event = cl.enqueue_fill_buffer(queue, buffer, b"0", 0, 1 << 20)
queue.finish()
"""


@pytest.mark.parametrize("core", ["", "python"])
@pytest.mark.parametrize("start", ["import benchlib\n" + CONTEXT, CONTEXT + "import benchlib\n"])
def test_a_queue_made_after_the_import_has_the_drivers_own_times(context, start, core):
    check = (
        "assert benchlib.snapshot()['fill'].device_ns == event.profile.end - event.profile.start"
    )
    python("-c", start + FILL + check, env={"BENCHLIB_CORE": core})


@pytest.mark.parametrize("core", ["", "python"])
@pytest.mark.parametrize(("mode", "line"), [("off", ""), ("on", "benchlib.capture(False)\n")])
def test_a_program_can_opt_out(context, core, mode, line):
    program = f"import benchlib\n{line}{CONTEXT}{FILL}assert queue.properties == 0"
    python("-c", program, env={"BENCHLIB_CORE": core, "BENCHLIB": mode})


def test_the_class_is_still_the_class(kernels, context, live):
    class Earlier(cl.CommandQueue):
        def __init__(self, context, label):
            super().__init__(context)
            self.label = label

    older = cl.CommandQueue(context)
    with benchlib.capture():

        class Later(cl.CommandQueue):
            pass

        kind = functools.singledispatch(lambda _: "other")
        kind.register(cl.CommandQueue, lambda _: "queue")
        assert cl.CommandQueue is CommandQueue is type(older)
        assert isinstance(older, cl.CommandQueue | None)
        assert kind(cl.CommandQueue(context)) == "queue"
        assert Earlier(context, "x").properties == Later(context).properties == PROFILING
        with cl.CommandQueue(context) as queue:
            kernels.bump(queue)
    assert benchlib.snapshot().coverage.timed == 1


@pytest.mark.parametrize("args", [(), ("context",), (None, None, "properties")])
def test_bad_arguments_fail_as_they_would_without_it(context, live, args):
    args = (context, *args[1:]) if args[:1] == (None,) else args
    with benchlib.capture(False), pytest.raises(Exception) as plain:
        cl.CommandQueue(*args)
    with benchlib.capture(), pytest.raises(type(plain.value)) as captured:
        cl.CommandQueue(*args)
    assert (str(captured.value), captured.value.__context__) == (str(plain.value), None)


def test_attaching_waits_for_the_program_to_import_pyopencl(context):
    program = """
import sys, benchlib
benchlib.reset()
assert "pyopencl" not in sys.modules
import pyopencl as cl
assert "benchlib.runtime" not in repr(sys.meta_path)
assert "benchlib" not in repr((cl.__loader__, cl.__spec__))
context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
cl.enqueue_copy(queue, cl.Buffer(context, cl.mem_flags.READ_WRITE, 4), bytes(4))
print(queue.properties, benchlib.snapshot().coverage.no_profiling)
"""
    assert python("-c", program).stdout == "2 0\n"


def test_on_unexpected_internals_it_warns_once_and_wall_time_works():
    program = """
import pyopencl, benchlib
del pyopencl._cl._enqueue_read_image
benchlib.capture(); benchlib.capture(); benchlib.reset()
with benchlib.bill_to("a"):
    pass
assert benchlib.snapshot()["a"].calls == 1
"""
    stderr = python("-W", "always", "-c", program, env={"BENCHLIB_CORE": "python"}).stderr
    assert stderr.count("BenchlibWarning: benchlib:") == 1
    assert "Wall time still works" in stderr


def test_no_thread_runs_ahead_of_the_one_that_is_attaching(context):
    program = """
import pyopencl as cl, benchlib
from concurrent.futures import ThreadPoolExecutor
context = cl.create_some_context(interactive=False)
queue, buffer = cl.CommandQueue(context), cl.Buffer(context, cl.mem_flags.READ_WRITE, 4)
upload = benchlib.billed("upload")(lambda _: cl.enqueue_copy(queue, buffer, bytes(4)))
with ThreadPoolExecutor(4) as pool:
    list(pool.map(upload, range(200)))
print(benchlib.snapshot().coverage.total)
"""
    assert python("-c", program).stdout == "200\n"
