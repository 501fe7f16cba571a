"""The pytest plugin: the `fresh_benchmark` fixture and `--benchlib`. Unused, it does nothing.

pytest loads it in every run, and importing benchlib would turn profiling on for all queues. So it
is installed as a package of its own, and imports benchlib only when it is asked to.
"""

from __future__ import annotations

import sys
from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from _pytest.terminal import TerminalReporter

    from benchlib.api import Benchmark

TIMEOUT_S = 1.0
"""A test may leave commands behind that never finish."""

_BENCHMARK = "_benchlib_benchmark"
_TABLE = "benchlib_table"


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("benchlib").addoption(
        "--benchlib",
        action="store_true",
        help="profile every OpenCL queue, and show each test's accounts and commands",
    )


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("benchlib"):
        from benchlib.api import capture

        config.add_cleanup(capture().undo)
        config.pluginmanager.register(_Tables())


@pytest.fixture
def fresh_benchmark(request: pytest.FixtureRequest) -> Iterator[Benchmark]:
    """An empty benchlib.Benchmark, current for this test. Queues made in it are profiled."""
    from benchlib.api import Benchmark, capture, use_benchmark

    with use_benchmark(Benchmark()) as benchmark, capture():
        benchmark.reset()
        setattr(request.node, _BENCHMARK, benchmark)
        yield benchmark
        delattr(request.node, _BENCHMARK)


class _Tables:
    """Each table travels as text on its test's report, which pytest-xdist can send."""

    def __init__(self) -> None:
        self._benchmark: Benchmark
        self._unreported: str | None = None
        self._tables: list[tuple[str, str]] = []

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self) -> Iterator[None]:
        from benchlib.api import Benchmark, use_benchmark

        with use_benchmark(Benchmark()) as self._benchmark:
            yield

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, Any, None]:
        """Once for each test, whereas each of its subtests has a report."""
        outcome = yield
        if outcome.excinfo and issubclass(outcome.excinfo[0], KeyboardInterrupt):
            return
        snapshot = getattr(item, _BENCHMARK, self._benchmark).snapshot(TIMEOUT_S, timeline=False)
        if len(snapshot) > 1 or snapshot.coverage.total:
            self._unreported = str(snapshot)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self) -> Generator[None, Any, None]:
        text, self._unreported = self._unreported, None
        outcome = yield
        if text:
            setattr(outcome.get_result(), _TABLE, text)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if text := getattr(report, _TABLE, None):
            self._tables.append((report.nodeid, text))

    def pytest_terminal_summary(self, terminalreporter: TerminalReporter) -> None:
        from benchlib.render.text import encodable, visible

        terminalreporter.section("benchlib")
        for test, text in self._tables:
            terminalreporter.section(visible(test), sep="-")
            terminalreporter.line(encodable(text, sys.stdout.encoding))
        if not self._tables:
            terminalreporter.line("No test billed an account or enqueued a command.")
