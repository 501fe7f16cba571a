"""The layer and the wrappers must show the tap the same launches, and all that an edit rests on."""

import os
from unittest import mock

import attrs
import pytest

from benchlib.cli.inputs import load_merged
from benchlib.model.errors import BenchlibError
from benchlib.tuning import usage
from benchlib.tuning.capturing import Capture
from benchlib.tuning.launch import read_launch
from tests.support import HAS_LAYER, REPOSITORY, needs_layer, python
from tests.tuning.conftest import PATIENT

pytestmark = pytest.mark.device

CORES = [pytest.param("", marks=needs_layer, id="layer"), pytest.param("python", id="wrappers")]
ROUTES = REPOSITORY / "tests/tuning/routes.py"
START = """
import benchlib, numpy as np, pyopencl as cl
queue = cl.CommandQueue(context := cl.create_some_context(interactive=False))
def build(names):
    head = "kernel void %s(global int *a, global int *b, int n) {}"
    return cl.Program(context, "".join(head % name for name in names.split())).build()
a, b, seven = cl.Buffer(context, 0, 8192), cl.Buffer(context, 0, 8192), np.int32(7)
"""
LATE = f"""{START}
from benchlib.tuning.tap import keeping
keeping.LEAST_EXTRA_NS, keeping.EXTRA_SHARE = 1, 0
usual = dict(size=(8,), a=a, b=b, n=seven, offset=None)
once = dict(
    steady=dict(),
    twice=dict(b=a),
    parts=dict(a=a[:4096], b=a[4096:]),
    scalar=dict(n=np.int32(8)),
    moved=dict(offset=(1,)),
    resized=dict(size=(12,)),
)
program = build(" ".join(once) + " paused filled")
def launch(kernel, size, a, b, n, offset):
    kernel(queue, size, None, a, b, n, global_offset=offset)
def loop(name, usual, late):
    kernel = cl.Kernel(program, name)
    for number in range(1, 5_004):
        launch(kernel, **(usual | late if number == 5_000 else usual))
    queue.finish()
for name in once:
    loop(name, usual, once[name])
loop("filled", usual | dict(b=None), dict(b=b))
with benchlib.paused():
    loop("paused", usual, once["scalar"])
"""
HANDED_OUT = f"""{START}
kept, lent, stale = (cl.Kernel(build(name), name) for name in ("kept", "lent", "stale"))
program = build("of_lent_program")
lent.int_ptr, program.int_ptr
for kernel in kept, lent, program.of_lent_program:
    kernel(queue, (8,), None, a, b, seven)
stale.set_args(a, b, seven)
cl.Kernel.from_int_ptr(stale.int_ptr).set_arg(2, np.int32(8))
cl.enqueue_nd_range_kernel(queue, stale, (8,), None).wait()
"""
GATED = f"""{START}
program, gate = build("behind after"), cl.UserEvent(context)
cl.enqueue_marker(queue, [gate])
program.behind(queue, (8,), None, a, b, seven)
gate.set_status(cl.command_execution_status.COMPLETE)
program.after(queue, (8,), None, a, b, seven).wait()
"""


def run(factory, core, *program):
    capture = Capture(*map(factory.mktemp, ("notes", "staging")))
    with mock.patch.dict(os.environ, BENCHLIB_CORE=core):
        assert capture.run(["-c", *map(str, program)], None) == 0
    return capture, capture.profile(load_merged(capture.saved_runs()))


@pytest.fixture(scope="module", params=CORES)
def late(request, context, tmp_path_factory):
    return run(tmp_path_factory, request.param, LATE)[1].usages


STEADY = usage.Usage((None, None, "07000000"), (True, True, True), (8,), None, False)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("steady", {}),
        ("twice", {"is_alone": (False, False, True)}),
        ("parts", {"is_alone": (False, False, True)}),
        ("scalar", {"values": (None, None, None)}),
        ("paused", {"values": (None, None, None)}),
        ("filled", {}),
        ("moved", {"has_offset": True}),
        ("resized", {"common_size": (4,)}),
    ],
)
def test_what_only_launch_5000_does_is_known(late, name, change):
    assert late[name] == STEADY._replace(**change)


def test_without_the_layer_nothing_is_known_of_a_kernel_that_native_code_may_launch(
    context, tmp_path_factory
):
    capture, profile = run(tmp_path_factory, "python", HANDED_OUT)
    unknown = dict.fromkeys(["lent", "stale", "of_lent_program"], usage.UNKNOWN)
    assert profile.usages == {"kept": STEADY, **unknown}
    assert read_launch(capture.launches("lent", profile)[0]).arguments[2].hex == "07000000"
    with pytest.raises(BenchlibError, match="could not see what its argument 1 was set to"):
        capture.launches("stale", profile)


@pytest.mark.parametrize("core", CORES)
def test_a_launch_behind_a_command_that_awaits_a_user_event_is_refused(
    core, context, tmp_path_factory
):
    capture, profile = run(tmp_path_factory, core, GATED)
    assert capture.launches("after", profile)
    with pytest.raises(BenchlibError, match="a user event was unset"):
        capture.launches("behind", profile)


def test_every_route_is_captured_and_the_program_does_not_notice(context, tmp_path_factory, capfd):
    said, found = python(ROUTES).stdout.split(), []
    for core in ["python", ""][: 1 + HAS_LAYER]:
        capture, profile = run(tmp_path_factory, core, PATIENT, ROUTES)
        assert capfd.readouterr().out.split() == said
        assert len(profile.kernels) >= 17
        assert all(kernel.count == 1 for kernel in profile.kernels.values())
        folders = {name: capture.launches(name, profile)[0] for name in profile.kernels}
        found.append((profile.usages, {name: contents(each) for name, each in folders.items()}))
    launches = {name: each["launch.json"] for name, each in found[0][1].items()}
    grouped, reloaded = launches["in_groups"], launches["reloaded"]
    assert (grouped.global_size, grouped.local_size, grouped.global_offset) == (
        (8, 1),
        (4, 1),
        (4, 0),
    )
    assert (reloaded.has_source, reloaded.options) == (True, "-DSOME=1")
    assert launches["one_by_one"].arguments[1].hex == "07000000"
    assert launches["by_handle"].arguments[0].kind == "memory"
    scalars = "ff c8 fdff ffffffff 0000000000ffffff 0000000000020000 66660640 0000803f00000040"
    assert [each.hex for each in launches["typed"].arguments[1:9]] == scalars.split()
    assert found[0] == found[-1]


def contents(folder):
    """But for times, digests, and what rests on memory that was never written."""
    launch = read_launch(folder)
    found = {file.name: file.read_bytes() for file in folder.glob("*.cl")}
    if len(launch.memories) == 1:  # A pool's buffer is longer than its array.
        found |= {file.name: file.read_bytes()[:8192] for file in folder.glob("memory*")}
    varying = {"duration_ns": None, "program": None, "on_zeros": False, "memories": ()}
    return found | {"launch.json": attrs.evolve(launch, **varying)}
