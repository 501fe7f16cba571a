"""The mistakes that programs make, each with its near misses, which look like it but are needed.

A pattern returns the steps of one pass of the loop. It has the buffers a, b and c, and the arrays h
and g, all filled, and c is a result. p is a and b by turns.
`pick(x, y, z)` is x in the mistake, and any of them in a near miss.
"""

from tests.fuzzing.steps import (
    Step,
    copy,
    download,
    finish,
    host,
    launch,
    make,
    other,
    upload,
    wait_for,
)

WRITERS = [
    *("move", "move_below", "move_byte", "move_turned", "move_odd"),
    *("blend", "blend_below", "blend_even", "blend_partner", "blend_and_scale"),
    *("by_macro", "by_alias", "by_group", "by_size", "by_tile"),
]
UPDATERS = ["add", "count", "by_helper", "by_lane", "by_width"]
PATTERNS = {}


def pattern(kind, weight=10):
    """`kind` is that of the advice that names it. Without one, it only serves as a near miss."""

    def register(function):
        PATTERNS[function] = kind, weight
        return function

    return register


def writer(pick, source, destination, kernel="blend"):
    """A launch that, in the mistake, overwrites all of its destination."""
    size = pick("(N,)", "(N,)", "(N,)", "(N // 2,)", "(N - i % 2 * 8,)", "(16,)")
    n = pick("i", "24", "N - 3 * i", "8 + i % 2")
    if size == "(16,)":
        kernel, n = pick(kernel, "blend_pairs", "blend_shifted"), pick("0", "8", "i % 2 * 8")
    else:
        kernel = pick(kernel, *WRITERS)
    options = pick({}, {}, {"global_offset": "(i % 2 * 8,)"}) if size == "(N // 2,)" else {}
    return launch(kernel, source, destination, size=size, n=n, **options)


def reader(pick, source):
    return launch(pick("add", *UPDATERS), source, "c1")


def rare_edit(pick, array):
    """None in the mistake. benchlib's samples of a larger array leave out its element 2."""
    step = host(f"edit({array}, {pick(0, 2, 2)}, i)")
    return pick([], [step], [step.but(when="i == 4")], [step.but(when="i % 3 == 2")])


@pattern("repeated uploads")
def same_upload(pick):
    part = pick({}, {}, {"dst_offset": 32}, {"dst_offset": "i % 2 * 32"})
    sent = upload(pick("a1", "a1", "p1"), "h1_part" if part else "h1", **part)
    return [*rare_edit(pick, "h1"), sent, reader(pick, "a1")]


@pattern("repeated uploads", 4)
def same_upload_to_new_buffers(pick):
    made = pick([make("a1", "h1")], [make("a1"), upload("a1", "h1")])
    return [*rare_edit(pick, "h1"), *made, reader(pick, "a1")]


@pattern("repeated uploads", 3)
def arrays_take_turns(pick):
    sent = upload(pick("a1", "p1"), "(h1, g1)[i % 2]")
    return [*rare_edit(pick, "g1"), sent, reader(pick, "a1")]


@pattern("repeated uploads", 3)
def upload_restores(pick):
    """Only a GPU gains by doing that on the device."""
    steps = [upload("a1", "h1"), launch("bump", "a1", n="i"), reader(pick, "a1")]
    return [*rare_edit(pick, "h1"), *steps]


@pattern(None, 4)
def upload_of_one_value(pick):
    return [host(pick("level(h1, 0)", "level(h1, i)")), *upload_restores(pick)]


@pattern("round trips")
def round_trip(pick):
    trial_step = pick([], [], [launch("bump", "a1")])
    down, up = download("h1", "a1"), upload(pick("a1", "a1", "p1"), "h1")
    if pick(False, False, True):
        down = download("h1_part", "a1", src_offset=pick(0, 32, "i % 2 * 32"))
        up = upload("a1", "h1_part", dst_offset=pick(0, 16, 32, 64))
    trip = [down, *rare_edit(pick, "h1"), *trial_step, up]
    if pick(False, False, True):
        return [up, launch("bump", "a1"), reader(pick, "a1"), *trip[:-1]]
    return [launch("bump", "a1"), *trip, reader(pick, "a1")]


@pattern("round trips", 6)
def round_trip_to_another_buffer(pick):
    back = pick([upload("a1", "h1")], [make("a1", "h1")], [make("a1"), upload("a1", "h1")])
    trip = [download("h1", "b1"), *rare_edit(pick, "h1"), *back]
    return [*pick([], [make("b1")]), writer(pick, "a1", "b1"), *trip, reader(pick, "a1")]


@pattern("round trips", 4)
def round_trip_between_new_buffers(pick):
    trip = [
        download("h1", "b1"),
        *rare_edit(pick, "h1"),
        make("a1", "h1", pick("READ_WRITE", "READ_ONLY")),
    ]
    return [make("b1"), writer(pick, "a1", "b1"), *trip, reader(pick, "a1")]


@pattern("round trips", 3)
def round_trip_for_a_rare_edit(pick):
    edit = host(f"edit(h1, {pick(0, 2)}, i)").but(when="i == 4")
    trial_step = pick([], [], [launch("bump", "a1").but(when=pick("i == 4", "i == 2"))])
    trip = [
        download("h1", "a1").but(when=pick("", "", "i != 3")),
        edit,
        *trial_step,
        upload("a1", "h1"),
    ]
    return [launch("bump", "a1"), *trip, reader(pick, "a1")]


@pattern("unread downloads")
def unread_download(pick):
    looks = pick([], [host("look(h1)")], [host("look(h1)").but(when="i % 3 == 0")])
    return [launch("bump", "c1"), download("h1", "c1"), *looks]


@pattern("copies")
def copy_back(pick):
    half = copy("a1", "b1", byte_count="2 * N")
    back = pick(copy("a1", "b1"), copy("a1", "b1"), half, writer(pick, "b1", "a1", "move"))
    of_a_part = launch("add", "a1_part", "c1", size="(16,)")
    used = pick(reader(pick, "a1"), reader(pick, "b1"), of_a_part)
    return [writer(pick, "a1", "b1"), back, used]


@pattern("copies", 4)
def copy_back_by_kernel(pick):
    return [writer(pick, "a1", "b1"), writer(pick, "b1", "a1", "move"), reader(pick, "a1")]


@pattern("unused results")
def overwritten_result(pick):
    between = pick([], [reader(pick, "b1").but(when="i % 4 == 3")])
    second = writer(pick, "c1", "b1")
    return [writer(pick, "a1", "b1"), *between, second, reader(pick, "b1"), launch("bump", "a1")]


@pattern("unused results", 4)
def rarely_used_result(pick):
    used = reader(pick, "b1").but(when=pick("i == 5", "i % 4 == 1"))
    return [launch("bump", "a1"), writer(pick, "a1", "b1"), used]


@pattern("unused results", 4)
def unused_output(pick):
    size = pick("(N,)", "(N - i % 2 * 8,)")
    return [launch("split", "c1", "a1", "b1", size=size), reader(pick, pick("a1", "p1"))]


@pattern("loop of launches")
def launches_in_a_row(pick):
    n, size = pick("1", "j", "24 + j"), pick("(N,)", "(N,)", "(N - j % 2 * 8,)")
    updates = launch(pick("bump", "bump_below"), "c1", n=n, size=size)
    step = pick(updates, reader(pick, "a1"), launch("blend_and_scale", "c1", "a1"))
    return [step.but(times=4), launch("by_helper", "c1", "a1")]


@pattern("fusable launches")
def chain_of_launches(pick):
    between = pick([], [], [finish()], [writer(pick, "b1", "a1")])
    return [writer(pick, "a1", "b1"), *between, reader(pick, "b1"), download("h1", "c1")]


@pattern("blocking launches")
def wait_after_each_launch(pick):
    first, second = launch("by_helper", "c1", "a1"), launch("by_helper", "a1", "c1")
    waits = [pick(finish(), wait_for("PREVIOUS")) for _ in range(2)]
    stamps = pick([], [], [host("stamps(PREVIOUS)")])
    return [first, waits[0], second, waits[1], *stamps]


@pattern("early waits")
def wait_before_host_work(pick):
    pending = pick([], [download("h1", "c1", is_blocking=False)])
    work = host(pick("look(h1)", "edit(h1, 0, i)"))
    return [*pending, launch("bump", "c1"), finish(), work]


@pattern("allocations")
def new_buffer_in_each_pass(pick):
    size = pick("4 * N", "4 * N", "4 * N + (i == 3) * 64")
    made = pick([make("b1", size=size)], [host("edit(h1, 0, i)"), make("b1", "h1")])
    filled = [*made, launch("blend", "a1", "b1", n="i")]
    older = pick([], [reader(pick, "a1"), other("b1", assigns="a1")])
    return [*filled, reader(pick, "b1"), *older]


@pattern("kernel lookups", 4)
def lookup_at_each_launch(pick):
    steps = [launch("bump", name, n="i").but(function="program.bump") for name in ("a1", "c1")]
    return pick(steps[1:], steps, [steps[0].but(thread=1), steps[1].but(thread=2)])


@pattern("kernel lookups", 1)
def kernels_go_to_threads(pick):
    made = [other("program.bump", kernel) for kernel in pick(["k1"], ["k1", "l1"])]
    return [
        *made,
        *(
            launch("bump", buffer).but(function=step.assigns, thread=thread * (len(made) > 1))
            for step, buffer, thread in zip(made, ("c1", "a1"), (1, 2), strict=False)
        ),
    ]


@pattern("kernel lookups", 2)
def kernels_hold_arguments(pick):
    made, launches = [], []
    for kernel, buffer in pick([("k1", "c1")], [("k1", "c1"), ("l1", "a1")]):
        made += other("program.bump", kernel), other(f"{kernel}.set_args({buffer}, uint(i))")
        launches += [Step("command", "cl.enqueue_nd_range_kernel", (kernel, "(N,)", "None"))]
    return [*made, *launches]


@pattern("rebuilds", 0.15)
def build_in_each_pass(pick):
    header = pick([], [other("write_header(3 + i % 2 * 2)")])
    built = other("cl.Program(context, WITH_HEADER).build(INCLUDE).bump", assigns="k1")
    steps = [*header, built, launch("bump", "c1").but(function="k1")]
    return [step.but(when="i < 2") for step in steps]


@pattern("repeated setup", 1)
def queue_in_each_pass(pick):
    return [finish(), other("cl.CommandQueue(context, None, 2)", "q0"), launch("bump", "c1")]


@pattern("work groups")
def tiny_groups(pick):
    size = pick("(N,)", "(24,)", "(N - i % 2 * 6,)")
    step = launch(pick("add", *UPDATERS, *WRITERS), "a1", "c1", size=size, local="(1,)", n="20")
    size = pick("(8, 4)", "(6, 3)", "(8 - i % 2, 4)")
    return [pick(step, step, launch("grid", "a1", "c1", size=size, local="(1, 1)"))]
