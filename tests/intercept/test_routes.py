from ctypes.util import find_library
from importlib.util import find_spec
from itertools import takewhile

import pytest

import benchlib
from tests.intercept import pocl_trace
from tests.support import HAS_LAYER, REPOSITORY, cli, needs_layer, python, unavailable


def run_routes(tmp_path, **env):
    result = python(
        "-m", "tests.intercept.routes", env={"BENCHLIB_OUTPUT": tmp_path / "r.json", **env}
    )
    assert "Benchlib" not in result.stderr
    return result.stdout.split(), benchlib.load(tmp_path / "r.json")


def test_every_account_equals_pocls_trace(context, tmp_path):
    accounts, snap = run_routes(tmp_path, **pocl_trace.tracing(tmp_path / "trace"))
    trace = iter(pocl_trace.read(tmp_path / "trace"))
    assert len(accounts) == 12
    for account in accounts:
        logged = list(takewhile(lambda command: command[0] != "migrate_mem_objects", trace))
        ours = snap[account].commands, snap[account].device_ns
        assert ours == (len(logged), sum(ns for _, ns in logged)), (account, logged)
    assert list(trace) == []


def test_every_route_has_its_name_and_its_bytes(context, tmp_path):
    accounts, snap = run_routes(tmp_path)
    up, down, across = "host→device", "device→host", "device→device"
    expected = {
        "call": {"twice": (300, None)},
        "enqueue_nd_range_kernel": {"twice": (2, None)},
        "write": {up: (2, 272)},
        "read": {down: (1, 256)},
        "copy": {across: (3, 268)},
        "rect": {up: (1, 32), down: (1, 32), across: (1, 32)},
        "fill": {"fill": (1, 64)},
        "map": {"map": (1, 64), "unmap": (1, None)},
        "sync": {"marker": (2, None), "barrier": (1, None)},
        "image": {up: (1, 128), down: (1, 128), across: (3, 384), "fill": (1, 128)}
        | {"map": (1, 128), "unmap": (1, None)},
        "svm": {up: (1, 256), down: (1, 128), across: (1, 256), "fill": (1, 256)}
        | {"map": (1, 256), "unmap": (1, None), "free": (1, None)},
    }
    for account in set(accounts) - {"array"}:
        operations = snap[account].operations
        assert {op.name: (op.count, op.nbytes) for op in operations} == expected[account]
        assert all(op.source.file.endswith("routes.py") for op in operations)
    assert (snap["sync"].coverage.sync, snap["sync"].coverage.total) == (3, 3)
    assert snap["call"].commands == 300
    assert snap.coverage.pending == snap.coverage.failed == snap.coverage.interrupted == 0


@pytest.mark.parametrize(
    ("workload", "library"),
    [
        ("pyopencl_algos", "mako"),
        ("loopy_stencil", "loopy"),
        ("silx_medfilt", "silx"),
        ("pyfai_integrate", "pyFAI"),
        pytest.param("cle_native", "pyclesperanto", marks=needs_layer),
        pytest.param("clblast_dot", "libclblast", marks=needs_layer),
        pytest.param("vkfft_power", "pyvkfft", marks=needs_layer),
        pytest.param("opencv_blur", "cv2", marks=needs_layer),
    ],
)
def test_unedited_libraries_equal_pocls_trace(context, tmp_path, workload, library):
    if not (find_library(library[3:]) if library.startswith("lib") else find_spec(library)):
        unavailable(library)
    script = REPOSITORY / "tests" / "workloads" / f"{workload}.py"
    env = pocl_trace.tracing(tmp_path / "trace")
    result = cli("run", "-o", tmp_path / "run.json", script, env=env)
    assert result.stdout == "ok\n"
    snap, trace = benchlib.load(tmp_path / "run.json"), pocl_trace.read(tmp_path / "trace")
    # The wrappers miss the unmap in a `MemoryMap`'s destructor.
    seen = sorted(ns for kind, ns in trace if HAS_LAYER or kind != "unmap_mem_object")
    assert sorted(command.duration_ns for command in snap.timeline.commands) == seen
    assert (snap[""].commands, snap[""].device_ns) == (len(seen), sum(seen))
    assert snap.coverage.missing == 0
    assert {op.source.file for op in snap[""].operations} == {str(script)}
    assert sum(line.device_ns for line in snap.lines) == sum(seen)
