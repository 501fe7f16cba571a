"""What the layer records for advice: buffers, the lives of objects, builds and kernels' limits."""

import re
from textwrap import dedent

import attrs
import numpy as np
import pyopencl as cl

import benchlib
from benchlib.intercept import attach
from benchlib.intercept.records import figure_of
from benchlib.model.timeline import Command, ObjectCall, Wait
from tests.support import REPOSITORY, needs_layer, python

NATIVE = REPOSITORY / "benchlib/intercept/native"
FLAGS = cl.mem_flags
SOURCE = """
    kernel void add(global int *to, long by, global const int *from, local int *spare, int more) {
        int i = get_global_id(0);
        to[i] = from[i] + %d;
    }
"""

pytestmark = needs_layer


def made(snapshot, kind):
    return [call for call in snapshot.timeline.objects if call.made and call.kind == kind]


def test_commands_name_their_buffers(context, queue):
    add = cl.Kernel(cl.Program(context, SOURCE % 1).build(), "add")
    first, second = (cl.Buffer(context, FLAGS.READ_WRITE, 8192) for _ in range(2))
    part, host = second.get_sub_region(4096, 1024), np.arange(64, dtype=np.int32)
    cl.enqueue_copy(queue, part, host, dst_offset=8)
    for by in (0, host.ctypes.data):  # Neither is a handle.
        add(queue, (4,), None, first, np.int64(by), part, cl.LocalMemory(8), np.int32(3))
    cl.enqueue_copy(queue, second, first, byte_count=4)
    cl.enqueue_copy(queue, host, first)
    snap = benchlib.snapshot()
    a, b = (call.number for call in made(snap, "buffer"))
    assert [(c.buffers, c.scalars, c.offset, c.host_address) for c in snap.timeline.commands] == [
        ((b,), 0, 4104, host.ctypes.data),
        ((a, b), 2, 0, None),
        ((a, b), 2, 0, None),
        ((a, b), 0, 0, None),
        ((a,), 0, 0, host.ctypes.data),
    ]


def test_an_upload_knows_its_twin(context, queue, tmp_path):
    host = np.random.default_rng().integers(0, 1 << 62, 8)
    buffer = cl.Buffer(context, FLAGS.COPY_HOST_PTR, hostbuf=host)
    cl.enqueue_copy(queue, buffer, host)
    snap = benchlib.snapshot()
    (making,), (upload,) = made(snap, "buffer"), snap.timeline.commands
    assert (making.likeness, upload.likeness, upload.twin) == ("new", "equal", making.id)
    benchlib.save(tmp_path / "run.json", snap)
    assert benchlib.load(tmp_path / "run.json") == snap


def test_objects_are_made_once_and_released_by_their_last_reference(context, live):
    other = cl.Context(context.devices)
    queue, program = cl.CommandQueue(other), cl.Program(other, SOURCE % 1).build()
    kernels = [cl.Kernel(program, "add") for _ in range(2)]
    buffer = cl.Buffer(other, FLAGS.READ_ONLY, 100)
    alias = cl.Buffer.from_int_ptr(buffer.int_ptr)
    del buffer, kernels
    with benchlib.bill_to("end"):
        del alias, queue, program, other
    snap = benchlib.snapshot()
    ours = {call.number for call in snap.timeline.objects if call.made}
    calls = [call for call in snap.timeline.objects if call.number in ours]
    assert [(call.kind, call.made, call.account) for call in calls] == [
        *((kind, True, "") for kind in ("context", "queue", "kernel", "kernel", "buffer")),
        *[("kernel", False, "")] * 2,
        *((kind, False, "end") for kind in ("buffer", "queue", "context")),
    ]
    assert len(ours) == 5
    assert calls[0].device == calls[1].device is not None
    assert (calls[2].name, calls[2].program) == (calls[3].name, calls[3].program) != ("add", None)
    assert (calls[4].nbytes, calls[4].flags, calls[4].source.file) == (100, 4, __file__)


def test_builds_and_variants_describe_their_kernels(context, queue):
    defeater = "\n\n__constant int pyopencl_defeat_cache_0123abcd = 0;"
    for source in (SOURCE % 1, SOURCE % 2, SOURCE % 1 + defeater):
        program = cl._cl._Program(context, source)
        program.build(b"", None)
    add, buffer = cl.Kernel(program, "add"), cl.Buffer(context, FLAGS.READ_WRITE, 64)
    add(queue, (4,), None, buffer, np.int64(1), buffer, cl.LocalMemory(8), np.int32(3))
    snap = benchlib.snapshot()
    one, two, again = snap.timeline.builds
    assert [build.repeat for build in (one, two, again)] == [False, False, True]
    assert one.program == again.program != two.program
    assert (one.kernels, one.template) == ("add", two.template) != ("add", None)

    (variant,), info = snap[""].operations[0].variants, cl.kernel_work_group_info
    assert variant.program == snap.timeline.commands[0].program == one.program
    assert (variant.elementwise, variant.access) == (True, "wr")
    assert [variant.preferred_multiple, variant.largest_group, variant.private_bytes] == [
        add.get_work_group_info(key, queue.device)
        for key in (
            info.PREFERRED_WORK_GROUP_SIZE_MULTIPLE,
            info.WORK_GROUP_SIZE,
            info.PRIVATE_MEM_SIZE,
        )
    ]


def test_buffers_from_before_the_import_are_told_from_scalars(context):
    program = f"""
        import numpy as np, pyopencl as cl
        context = cl.create_some_context(interactive=False)
        queue = cl.CommandQueue(context, properties=2)
        add = cl.Kernel(cl.Program(context, {SOURCE % 1!r}).build(), "add")
        a, b = (cl.Buffer(context, 1, 64) for _ in range(2))
        import benchlib
        benchlib.reset()
        add(queue, (4,), None, a, np.int64(id(a)), b, cl.LocalMemory(8), np.int32(3))
        cl.enqueue_copy(queue, a, b)
        launch, copy = benchlib.snapshot().timeline.commands
        print(launch.scalars, len(set(launch.buffers)), launch.buffers == copy.buffers[::-1])
    """
    assert python("-c", dedent(program)).stdout.split() == ["2", "2", "True"]


def test_the_events_of_a_released_queue_are_let_go(context, queue, kernels):
    gate, other = cl.UserEvent(context), cl.CommandQueue(context, properties=2)
    event = cl.enqueue_fill_buffer(other, kernels.buffer, np.int32(0), 0, 4, wait_for=[gate])
    del other
    kernels.bump(queue)
    gate.set_status(cl.command_execution_status.COMPLETE)
    event.wait()
    queue.finish()
    assert attach._native.find(event.int_ptr) == 0


def test_each_figure_that_a_hook_notes_is_a_field():
    code = "".join(file.read_text() for file in NATIVE.glob("*.c"))
    noted = set(re.findall(r"NOTE_FIGURE\(\w+, (\w+)", code)) - {"name"}
    fields = {field.name for cls in (Command, Wait, ObjectCall) for field in attrs.fields(cls)}
    assert {"after", "buffers"} < noted
    for name in noted:
        assert [field for field in fields if figure_of(field) == figure_of(name)] == [name]


def test_a_kernel_that_is_looked_up_at_each_launch_stays_one_site(context, queue, live):
    program = cl.Program(context, "kernel void nothing() {}").build()
    kept = [cl.Kernel(program, "nothing") for _ in range(20)]
    for kernel in kept:
        kernel(queue, (1,), None)
    assert benchlib.snapshot().coverage.timed == 20
    assert len(live._recording.activity.window.commands.groups(0)) < 10


def test_code_under_ever_new_file_names_is_pooled(context):
    program = """
        import benchlib, pyopencl as cl
        benchlib.reset()
        context = cl.create_some_context(interactive=False)
        queue = cl.CommandQueue(context, properties=2)
        nothing = cl.Program(context, "kernel void nothing() {}").build().nothing
        for number in range(2_500):
            exec(compile("nothing(queue, (1,), None)", f"step{number}.py", "exec"))
        launches = {line.file: line.commands for line in benchlib.snapshot().lines}
        print(sum(launches.values()), 500 <= launches["(other)"] < 600)
    """
    assert python("-c", dedent(program)).stdout.split() == ["2500", "True"]


def test_uploads_are_compared_unless_a_user_event_may_hold_them_back(context, kernels, queue, gate):
    host = np.random.default_rng().integers(0, 1 << 62, 8)
    buffer = cl.Buffer(context, FLAGS.COPY_HOST_PTR, hostbuf=host)
    not_awaited = cl.UserEvent(context)
    held_back = cl.enqueue_copy(queue, buffer, host, is_blocking=False, wait_for=[gate])
    gate.set_status(cl.command_execution_status.COMPLETE)
    held_back.wait()
    cl.enqueue_copy(queue, buffer, host, is_blocking=False, wait_for=[kernels.slow(queue)]).wait()
    not_awaited.set_status(cl.command_execution_status.COMPLETE)  # Or NVIDIA hangs at the exit.
    uploads = [c for c in benchlib.snapshot().timeline.commands if c.kind == "transfer"]
    assert [upload.likeness for upload in uploads] == ["unknown", "equal"]


def test_a_copy_into_the_middle_of_svm_is_an_upload(context, queue):
    shared = cl.csvm_empty(context, 256, np.uint8)
    cl.enqueue_copy(queue, cl.SVM(shared[128:]), np.zeros(128, np.uint8))
    assert [command.name for command in benchlib.snapshot().timeline.commands] == ["host→device"]


def test_a_build_with_other_options_is_no_repeat(context, live):
    benchlib.reset()
    for option in ("-DN=1", "-DN=2", "-DN=1"):
        cl.Program(context, SOURCE % 7).build([option], cache_dir=False)
    assert [build.repeat for build in benchlib.snapshot().timeline.builds] == [False, False, True]


def test_a_long_wait_list_is_kept_whole(kernels, queue):
    kernels.bump(queue, wait_for=[kernels.bump(queue) for _ in range(40)])
    *earlier, last = benchlib.snapshot().timeline.commands
    assert sorted(last.after) == sorted(command.id for command in earlier)
