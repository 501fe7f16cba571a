"""The installed plugin, in runs of pytest of its own."""

import re

import pytest

from tests.support import python

DEVICE_TESTS = """
import pyopencl as cl, pytest, benchlib

@pytest.fixture
def fill():
    context = cl.create_some_context(interactive=False)
    queue, buffer = cl.CommandQueue(context), cl.Buffer(context, cl.mem_flags.READ_WRITE, 4)
    return lambda: cl.enqueue_fill_buffer(queue, buffer, b"0", 0, 4).wait()

@pytest.mark.parametrize("account", ["first", "second"])
def test_fresh(fresh_benchmark, fill, account):
    with benchlib.bill_to(account):
        fill()
    assert benchlib.get_benchmark() is fresh_benchmark
    assert list(fresh_benchmark.snapshot()) == ["", account]
    assert fresh_benchmark.snapshot()[account].commands == 1

def test_over_budget(fill):
    with benchlib.bill_to("third"), benchlib.budget(waits=0):
        fill()

def test_idle():
    pass
"""


@pytest.fixture
def run_pytest(tmp_path):
    def run_pytest(source, *options, status):
        (tmp_path / "test_it.py").write_text(source)
        return python("-m", "pytest", "-q", *options, cwd=tmp_path, status=status).stdout

    return run_pytest


def test_unused_it_changes_nothing(run_pytest):
    source = """
import sys
def test_untouched(pytestconfig):
    assert pytestconfig.pluginmanager.has_plugin("benchlib")
    assert not {"pyopencl", "benchlib"} & sys.modules.keys()
    assert not any("benchlib" in type(finder).__module__ for finder in sys.meta_path)
"""
    # pytest 7 warns of the import hook of any editable install, and names it.
    assert "benchlib" not in run_pytest(
        source, "-Wignore::pytest.PytestAssertRewriteWarning", status=0
    )


@pytest.mark.device
@pytest.mark.parametrize("imports", [False, True])
def test_queues_are_timed_only_where_the_tests_import_benchlib(run_pytest, imports):
    source = f"""
import pyopencl as cl
{"import benchlib" * imports}
queue = cl.CommandQueue(cl.create_some_context(interactive=False))
def test_queue():
    assert bool(queue.properties) == ({imports} and "NVIDIA" not in queue.device.platform.name)
"""
    run_pytest(source, status=0)


@pytest.mark.device
def test_the_fixture_is_fresh_and_a_broken_budget_fails_its_test(run_pytest):
    output = run_pytest(DEVICE_TESTS, status=1)
    assert "1 failed, 3 passed" in output
    assert re.search(r"E +1 +wait at .*test_it\.py:8", output)
    assert "budget.py" not in output
    assert "= benchlib =" not in output


@pytest.mark.device
def test_the_option_shows_each_tests_own_accounts(run_pytest):
    output = run_pytest(DEVICE_TESTS, "--benchlib", "-rN", status=1)
    assert "1 failed, 3 passed" in output
    _, *parts = re.split(r"-+ test_it.py::(\S+) -+\n", output.partition("= benchlib =")[2])
    assert parts[::2] == ["test_fresh[first]", "test_fresh[second]", "test_over_budget"]
    for account, table in zip(["first", "second", "third"], parts[1::2], strict=True):
        assert re.findall("first|second|third", table)[0] == account
        assert "1 command, all timed" in table


@pytest.mark.skipif(pytest.version_tuple < (9,), reason="subtests came with pytest 9")
@pytest.mark.parametrize("options", [(), ("-n", "1")], ids=["here", "xdist"])
def test_a_test_with_subtests_has_one_table(run_pytest, options):
    source = """
import unittest, benchlib

def test_fixture(subtests):
    for number in range(3):
        with subtests.test(number=number), benchlib.bill_to("part"):
            assert number

class Case(unittest.TestCase):
    def test_method(self):
        for number in range(2):
            with self.subTest(number=number), benchlib.bill_to("part"):
                pass
"""
    tables = run_pytest(source, "--benchlib", *options, status=1).partition("= benchlib =")[2]
    assert re.findall(r"^part +(\d+)", tables, re.M) == ["3", "2"]


def test_the_option_says_when_there_is_nothing_to_show(run_pytest):
    assert "No test billed" in run_pytest("def test_idle(): pass", "--benchlib", status=0)
