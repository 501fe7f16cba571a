"""Commands, waits and builds go to the program's own call path and line, exactly."""

import asyncio
import functools
import sys

import numpy as np
import pyopencl as cl
import pyopencl.array as cla
import pyopencl.clmath
import pytest
from mako.template import Template

import benchlib
from benchlib import bill_to
from benchlib.recording import operations
from tests.support import attempts


def here(offset=0):
    return sys._getframe(1).f_lineno + offset


def test_each_line_has_its_own_commands_through_a_library(queue):
    small, large = (cla.zeros(queue, size, np.float32) for size in (10, 4_000_000))
    for array in (small, large):
        cl.clmath.sin(array).finish()
    benchlib.reset()
    first = here(2)
    for _ in range(20):
        cl.clmath.sin(small)
    for _ in range(3):
        result = cl.clmath.sin(large)
    result.get()
    snap = benchlib.snapshot()
    lines = {line.line - first: line for line in snap.lines}
    assert [lines[at].commands for at in (0, 2, 3)] == [20, 3, 1]
    assert (lines[3].nbytes, lines[3].text, lines[3].host_ns) == (16_000_000, "result.get()", None)
    for figure in ("device_ns", "commands", "wait_ns", "build_ns"):
        for view in (snap.lines, snap.calls):
            assert sum(getattr(each, figure) for each in view) == getattr(snap[""], figure)
    (sine,) = (op for op in snap[""].operations if op.kind == "kernel")
    assert sine.source.line == first + (2 if lines[2].device_ns > lines[0].device_ns else 0)


def test_a_path_is_the_programs_functions_with_recursion_folded(kernels, queue):
    def down(n):
        return across(n - 1) if n else [kernels.bump(queue) for _ in range(2)]

    def across(n):
        return down(n)

    with bill_to("deep"):
        for depth in (0, 3, 300):
            down(depth)
    calls = [call for call in benchlib.snapshot().calls if call.commands]
    assert [name.rpartition(".")[2] for name in calls[0].path[-2:]] == ["down", "bump"]
    assert {(call.account, call.path[-2:]) for call in calls} == {("deep", calls[0].path[-2:])}
    assert sum(call.commands for call in calls) == 6
    assert max(len(call.path) for call in calls) < 10


def test_code_made_in_a_loop_is_told_apart_and_bounded(kernels, queue, monkeypatch):
    monkeypatch.setattr(operations, "MAX_NAMES", 50)
    for number in range(200):
        launch = "cl.enqueue_fill_buffer(queue, kernels.buffer, bytes(4), 0, 4)"
        exec(compile(launch, f"/cell{number}.py", "exec"), globals(), locals())
    queue.finish()
    lines = {line.file: line.commands for line in benchlib.snapshot().lines if line.commands}
    assert lines == {f"/cell{number}.py": 1 for number in range(50)} | {"(other)": 150}


def test_tasks_bill_their_own_commands(kernels, queue):
    async def request(name, launches):
        with bill_to(name):
            for _ in range(launches):
                await asyncio.sleep(0)
                cl.enqueue_copy(queue, kernels.buffer, bytes(4))

    async def main():
        await asyncio.gather(request("a", 10), request("b", 20))
        kernels.bump(queue)

    with bill_to("loop"):
        asyncio.run(main())
    snap = benchlib.snapshot()
    assert [snap[name].commands for name in ("a", "b", "loop")] == [10, 20, 1]


def test_launches_are_split_by_program_and_work_size(context, queue, monkeypatch):
    monkeypatch.setattr(operations, "MAX_VARIANTS", 3)
    source = "kernel void tuned() {}"
    one, two = (cl.Program(context, source).build([f"-DTILE={n}"]).tuned for n in (1, 2))
    for kernel, size, times in ((one, 8, 3), (one, 16, 2), (two, 8, 4), (two, 16, 1), (two, 24, 1)):
        for _ in range(times):
            kernel(queue, (size,), (8,))
        benchlib.flush()
    (operation,) = benchlib.snapshot()[""].operations
    assert {(v.options, v.global_size, v.count) for v in operation.variants} == {
        ("-DTILE=1", (8,), 3),
        ("-DTILE=1", (16,), 2),
        ("-DTILE=2", (8,), 4),
        (None, None, 2),
    }
    assert sum(variant.device_ns for variant in operation.variants) == operation.device_ns


def test_a_launch_keeps_each_axis_of_its_sizes(context, queue):
    cl.Program(context, "kernel void k() {}").build().k(queue, (8, 6, 3), (4, 2, 1))
    (launch,) = benchlib.snapshot().timeline.commands
    assert (launch.global_size, launch.local_size) == ((8, 6, 3), (4, 2, 1))


def test_one_build_on_each_of_two_sub_devices_is_no_repeat(context, live):
    try:
        parts = context.devices[0].create_sub_devices([cl.device_partition_property.EQUALLY, 1])
    except cl.Error:
        pytest.skip("this device cannot be split")
    for device in parts[:2] * 2:
        own = cl.Context([device])
        queue = cl.CommandQueue(own, device, properties=2)
        cl.Program(own, "kernel void part() {}").build().part(queue, (1,), None).wait()
    builds = benchlib.snapshot().builds
    assert sum(build.repeats for build in builds) <= 2
    assert sum(build.count for build in builds) == 4


def test_a_wait_for_a_first_launch_and_its_successors_counts_once(context, queue):
    source = "kernel void fresh(global int *a) { for (int i = 0; i < 9999999; i++) a[a[0] & 1]++; }"
    buffer = cl.Buffer(context, 1, 8)
    for attempt in attempts():
        benchlib.reset()
        kernel = cl.Program(context, source).build().fresh
        for _ in range(3):
            kernel(queue, (1,), None, buffer)
        queue.finish()
        counts = {blame.waits for blame in benchlib.snapshot().line_blames}
        assert counts <= {1}
        with attempt:
            assert counts


def test_a_template_is_not_the_users_code(queue):
    buffer = cl.Buffer(queue.context, 1, 4)
    fill = functools.partial(cl.enqueue_fill_buffer, queue, buffer, bytes(4), 0, 4)
    Template("${fill()}").render(fill=fill)
    assert [line.file for line in benchlib.snapshot().lines if line.commands] == [__file__]


@pytest.mark.parametrize(
    ("file", "is_installed"), [("cv2/blur.py", True), ("single.py", True), ("mine/blur.py", False)]
)
def test_what_pip_put_in_any_folder_is_a_library(
    kernels, queue, tmp_path, monkeypatch, file, is_installed
):
    (tmp_path / "broken-1.0.dist-info").mkdir()
    (tmp_path / "opencv_python-4.0.dist-info").mkdir()
    (tmp_path / "opencv_python-4.0.dist-info/RECORD").write_text("cv2/blur.py,,\nsingle.py,,\n")
    monkeypatch.syspath_prepend(tmp_path)
    path, fill = str(tmp_path / file), "cl.enqueue_fill_buffer(queue, buffer, bytes(4), 0, 4)"
    exec(compile(fill, path, "exec"), globals(), {"queue": queue, "buffer": kernels.buffer})
    files = [line.file for line in benchlib.snapshot().lines if line.commands]
    assert files == [__file__ if is_installed else path]
