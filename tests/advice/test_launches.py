"""The rules about launches, and about the waits between them."""

import attrs
import pytest

from benchlib.analysis import advice
from benchlib.model.device import Queue
from benchlib.model.source import LibraryLine
from tests.advice.simulated import LATENCY, MB, Program, at, comes_true
from tests.support import MS

INVOKER = LibraryLine("pyopencl", "enqueue_knl_k", "<generated: 'pyopencl invoker for 'k'-1'>", 7)


def arguments(setting_ms, scalars=2):
    program = Program()
    for _ in range(90):
        program.work(3, setting_ms, innermost=INVOKER)
        program.launch(3, "k", 0.001, scalars=scalars)
    return program


def test_scalars_without_types():
    comes_true(arguments(0.1), arguments(0.002), "untyped scalars")
    assert arguments(0.1, scalars=0).advice("untyped scalars") is None
    assert arguments(0.1, scalars=50).advice("untyped scalars") is None


def steps(fixed=False, work=4, fetch=False, number=10, kernel=6, buffers=(), **program):
    program = Program(**program)
    for _ in range(number):
        program.launch(3, "k", kernel, buffers)
        if fetch:
            program.download(4, 0.1, blocking=False)
        if not fixed:
            program.finish(5)
        program.work(6, work)
        if fixed == "later":
            program.finish(5)
    program.download(7, 0)
    return program


@pytest.mark.parametrize("work", [4, 9])
def test_a_wait_before_unrelated_work_gains_the_shorter_of_the_two(work):
    found = comes_true(steps(work=work), steps("later", work), "early waits")
    assert found.sources == (at(5),)
    assert steps(gpu=False).advice("early waits").basis == "at most"


def test_a_wait_for_a_result_is_needed():
    assert steps(fetch=True).advice("early waits") is None
    assert steps(buffers=(0,)).advice("early waits") is None  # Shared virtual memory.


def test_a_wait_after_every_launch():
    short = {"work": 0.002, "number": 500, "kernel": 0.01}
    comes_true(steps(**short), steps(True, **short), "blocking launches")
    assert steps(**short).advice("early waits") is None
    assert steps(**short, fetch=True).advice("blocking launches") is None
    assert steps(**short | {"kernel": 2}).advice("blocking launches") is None


@pytest.mark.parametrize(
    ("process", "gain_ms"),
    [
        ({"cores": 16, "cpu_ns": (16 * 60 + 40) * MS}, 37.5),
        ({"cores": 2, "cpu_ns": 100 * MS}, 40),
        ({"cores": 2, "cpu_ns": (2 * 60 + 40) * MS}, 20),
        pytest.param({"cores": 2, "cpu_ns": 200 * MS}, 0, id="the host's work uses both cores"),
        ({"cores": 1, "cpu_ns": 100 * MS}, 0),
        ({"cores": 16, "cpu_ns": 100 * MS, "queued_ns": 4 * MS}, 40),
        ({"cores": 16, "cpu_ns": 100 * MS, "queued_ns": 15 * MS}, 30),
        ({"cores": 16, "cpu_ns": 100 * MS, "queued_ns": 50 * MS}, 0),
    ],
    ids=str,
)
def test_host_work_overlaps_with_a_cpu_device_only_on_free_cores(process, gain_ms):
    found = steps(gpu=False, **process).advice("early waits")
    assert (found.gain_ns if found else 0) == pytest.approx(gain_ms * MS, rel=0.03)
    assert steps(**process).advice("early waits").gain_ns > 39 * MS


def test_on_full_cores_waiting_once_saves_only_the_wakings():
    def advised(ms, **process):
        return steps(work=ms, kernel=ms, number=500, gpu=False, **process).kinds()

    assert "early waits" in advised(0.5, cores=4, cpu_ns=500 * MS)
    assert not {"early waits", "blocking launches"} & {*advised(0.5, cores=1, cpu_ns=510 * MS)}
    full = steps(work=0.2, kernel=0.2, number=500, gpu=False, cores=1, cpu_ns=210 * MS)
    gain_ns = full.advice("blocking launches").gain_ns
    assert gain_ns == pytest.approx(2 * 500 * LATENCY * MS, rel=0.02)


@pytest.mark.parametrize(("queued_ms", "gain_ms"), [(0, 115), (150, 20)])
def test_a_wait_in_which_another_program_had_the_core_is_no_gain(queued_ms, gain_ms):
    program = Program(gpu=False, queued_ns=queued_ms * MS, sources=("layer",))
    for step in range(500):
        program.launch(3, "k", 0.01)
        program.finish(4, unexplained=4.2 * (step % 20 == 1))
    program.download(5, 0)
    assert program.advice("blocking launches").gain_ns == pytest.approx(gain_ms * MS, rel=0.05)


def grid(size, local, **program):
    program = Program(**program)
    program.launch(3, "k", 256, size=size, local=local)
    program.finish(4)
    return program


@pytest.mark.parametrize(
    ("size", "local", "gain_ms", "change"),
    [
        ((MB,), (1,), 255, "Use the local size 256"),
        ((MB,), (8,), 248, "Use the local size 256"),
        ((1_000_018,), None, 254, "Use the local size 256, pad the global size to 1,000,192"),
        (
            (1031, 1033),
            None,
            255,
            "Use the local size 16×16, pad the global size to 1,040×1,040",
        ),
        ((50_000,), (2,), 254, "Use the local size 256, pad the global size to 50,176"),
    ],
)
def test_work_groups_that_are_far_too_small(size, local, gain_ms, change):
    found = grid(size, local).advice("work groups")
    assert (found.gain_ns, found.basis) == (gain_ms * MS, "at most")
    assert found.change.startswith(change)
    assert grid(size, local).kinds() == ["work groups"]


def test_good_work_groups_leave_a_kernel_to_be_tuned():
    for program in grid((MB,), (16,)), grid((MB,), (4,), gpu=False), grid((MB,), None):
        assert program.kinds() == ["kernel"]
    assert program.advice("kernel").text == (
        "k at app.py:3 takes 256.0 ms in 1 launch. "
        "See why with `benchlib explain --kernel k PROGRAM`: "
        "256.0 ms → 128.0 ms at twice the speed, at best 20.0 µs."
    )


def test_of_a_kernels_lines_only_those_that_take_its_time_are_named():
    program = Program()
    for line, ms in (3, 0.01), (4, 256), (5, 0.01):
        program.launch(line, "k", ms)
    program.finish(6)
    assert program.advice("kernel").cause.startswith("k (mostly at app.py:4) takes 256.0 ms in 3")


def test_a_kernel_that_depends_on_its_sizes_is_not_just_given_others():
    def change(access="", sizes=(MB,), **facts):
        program = Program()
        for size in sizes:
            program.launch(3, "k", 256, (1,) * len(access), access, (size,), (1,), **facts)
        program.finish(4)
        return program.advice("work groups").change

    assert change(by_group=True) == "Adapt its use of its group to larger groups"
    assert change("?") == "Try larger ones with `benchlib tune --kernel k`"
    assert change(by_size=("get_global_size",)) == "Use the local size 256"
    assert "pad each global size to a multiple" in change(sizes=(MB, 333))
    assert change(sizes=(MB + 1,), by_size=("get_global_size",)).endswith(
        "in place of get_global_size"
    )
    assert "work out get_global_linear_id" in change(
        sizes=(MB + 1,), by_size=("get_global_linear_id",)
    )


def test_a_costly_kernel_that_is_built_for_debugging():
    for options, kind in ("-DN=1 -cl-opt-disable", "build options"), ("-Dx=-g", "kernel"):
        program = Program(options=options)
        program.launch(3, "k", 100)
        program.finish(4)
        assert program.kinds() == [kind]


def chain(links=3, access="RW", linked=True, same=False, **fields):
    program = Program()
    for _ in range(10):
        for link in range(links):
            buffers = (1 + link, 2 + link) if linked else (10 + link, 20 + link)
            name, line = ("k", 3) if same else (f"k{link}", 3 + link)
            program.launch(line, name, 2, buffers, access, **fields)
    program.finish(9)
    return program


def test_a_chain_of_elementwise_launches():
    found = comes_true(chain(), chain(links=1), "fusable launches", "at most")
    assert (found.sources, chain().kinds()) == ((at(3), at(4), at(5)), ["fusable launches"])


@pytest.mark.parametrize(
    "why", [{"access": "rW"}, {"linked": False}, {"same": True}, {"displaced": 1}], ids=str
)
def test_stencils_unrelated_launches_and_steps_of_one_kernel_are_not_to_be_fused(why):
    assert chain(**why).advice("fusable launches") is None


@pytest.mark.parametrize("names", ["mul add add", "add mul add", "add add mul"])
def test_a_kernel_twice_in_a_line_whose_columns_are_unknown(names):
    program = Program()
    for _ in range(10):
        for source, name in enumerate(names.split()):
            program.launch(3, name, 2, (source + 1, (source + 1) % 3 + 1), "RW")
    program.download(4, 0)
    assert program.advice("fusable launches").finding.count == 30


def in_a_row(number=20, access="U", ms=0.5):
    program = Program()
    for _ in range(number):
        program.launch(3, "k", ms, (1,), access)
    program.download(4, 0)
    return program


def test_a_loop_in_the_kernel_saves_memory_traffic_and_no_arithmetic():
    moving_ms = 2 * 64 * MB / 300e6
    found = in_a_row(ms=moving_ms).advice("loop of launches")
    assert found.gain_ns == pytest.approx(19 * moving_ms * MS, rel=0.01)
    assert in_a_row(ms=100).kinds() == in_a_row(access="u").kinds() == ["kernel"]


def energies(every=1, read_every=10, access="rW"):
    program = Program()
    for step in range(1, 21):
        program.launch(3, "step", 1, (1,), "u")
        if step % every == 0:
            program.launch(4, "energy", 5, (1, 2), access)
        if step % read_every == 0:
            program.download(5, 0, buffer=2)
    return program


def test_results_that_nothing_reads():
    found = comes_true(energies(), energies(every=10), "unused results")
    assert found.change == "Launch it only when its result is used"
    for program in energies(read_every=1), energies(access="rw"), energies(access="rU"):
        assert program.advice("unused results") is None


def test_launches_that_are_shorter_than_their_calls():
    def launches(number, ms):
        program = Program()
        for _ in range(number):
            program.launch(3, "k", ms, call=0.02)
        program.finish(4)
        return program

    comes_true(launches(1000, 0.005), launches(1, 0.005), "tiny launches", "at most")
    assert launches(1000, 0.05).kinds() == ["kernel"]


@pytest.mark.parametrize(
    ("platform", "added", "call_us"),
    [("NVIDIA CUDA", True, 14), ("NVIDIA CUDA", False, 20), ("Intel(R) OpenCL", True, 20)],
)
def test_what_nvidia_charges_for_the_profiling_that_we_added_is_no_gain(platform, added, call_us):
    program = Program()
    for _ in range(1000):
        program.work(2, 0.0003)
        program.launch(3, "k", 0.0003, call=0.02)
    program.finish(4)
    snap, queue = program.snapshot(), Queue("queue", in_order=True, profiling_added=added)
    device = attrs.evolve(snap.devices[0], platform=platform, queues=(queue,))
    (found,) = (
        a for a in advice(attrs.evolve(snap, devices=(device,))) if a.kind == "tiny launches"
    )
    assert found.gain_ns == pytest.approx(call_us * MS, rel=0.06)


def test_kernels_on_a_cpu_while_a_gpu_is_installed():
    def kinds(**program):
        return grid((MB,), None, **program).kinds()

    assert kinds(gpu=False, installed_gpu="NVIDIA") == ["device", "kernel"]
    assert kinds(gpu=False) == kinds(installed_gpu="NVIDIA") == ["kernel"]


def test_scalars_are_not_blamed_for_the_setting_of_local_memory():
    def launches(file="<pyopencl invoker for 'k'>", **arguments):
        program = Program()
        for _ in range(1000):
            program.work(3, 0.05, innermost=LibraryLine("pyopencl", "enqueue_knl_k", file, 7))
            program.launch(3, "k", 0.001, scalars=1, **arguments)
        return program.kinds()

    assert "untyped scalars" in launches()
    assert "untyped scalars" not in launches(local_arguments=1)
