import os
import tempfile
from contextlib import contextmanager
from getpass import getuser

import pytest
from hypothesis import HealthCheck, settings

import benchlib
from benchlib.runtime import faults
from tests.support import MISSING_PEER, FakeClock

# Or the programs that tests start would take themselves for workers of pytest-xdist.
os.environ.pop("PYTEST_XDIST_WORKER", None)
os.environ["XDG_CACHE_HOME"] = os.path.join(tempfile.gettempdir(), f"benchlib-tests-{getuser()}")
# What a console takes. A pipe on Windows would get a legacy code page, which has tests of its own.
os.environ["PYTHONIOENCODING"] = "utf-8"

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    for item in items:
        if "context" in item.fixturenames:
            item.add_marker(pytest.mark.device)
        if {"viewer", "engine", "kernel", "mpiexec"} & set(item.fixturenames):
            item.add_marker(pytest.mark.peer)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    """The CI step that has every peer runs only marked tests, so no other may skip for one."""
    report = (yield).get_result()
    marked = item.get_closest_marker("peer") or item.get_closest_marker("device")
    if report.skipped and MISSING_PEER in str(report.longrepr) and not marked:
        report.outcome, report.longrepr = "failed", "This test needs @pytest.mark.peer."


@pytest.fixture(autouse=True)
def device_for_child_processes(request):
    if request.node.get_closest_marker("device"):
        request.getfixturevalue("context")


@pytest.fixture
def clock():
    """A fake clock, behind a fresh benchmark that is current for the test."""
    fake = FakeClock()
    with benchlib.use_benchmark(benchlib.Benchmark(clock=fake)):
        yield fake


@pytest.fixture
def live():
    """A fresh benchmark on the real clock, attached to pyopencl and current for the test."""
    with benchlib.use_benchmark(benchlib.Benchmark()) as benchmark:
        benchmark.reset()
        yield benchmark


@pytest.fixture
def warned(monkeypatch):
    """`with warned(text):` expects just one warning, even if an earlier test has had it."""
    monkeypatch.setattr(faults, "_warned", set())

    @contextmanager
    def expect(text):
        with pytest.warns(benchlib.BenchlibWarning, match=text) as caught:
            yield
        assert sum(w.category is benchlib.BenchlibWarning for w in caught) == 1

    return expect


@pytest.fixture(scope="session")
def context():
    """PYOPENCL_CTX chooses the device, here and in every child process."""
    from examples.device import create_context

    try:
        return create_context()
    except SystemExit as no_device:
        pytest.fail(str(no_device), pytrace=False)


@pytest.fixture
def queue(context, live):
    import pyopencl as cl

    return cl.CommandQueue(context, properties=cl.command_queue_properties.PROFILING_ENABLE)


@pytest.fixture
def plain_queue(context, live):
    """One without profiling."""
    import pyopencl as cl

    with benchlib.capture(False):
        return cl.CommandQueue(context)


@pytest.fixture
def nothing(context):
    """A kernel with no arguments and no work."""
    import pyopencl as cl

    return cl.Program(context, "kernel void nothing() {}").build().nothing
