import pytest

import benchlib
from tests.support import FORK_IF_ANY, cli, python

PROGRAM = """
import benchlib
with benchlib.bill_to("kernel/step"), benchlib.bill_to("io"):
    pass
print(list(benchlib.snapshot()))
"""


def test_print_puts_the_table_on_stderr_at_exit():
    result = python("-c", PROGRAM, env={"BENCHLIB": "print"})
    assert "└─ step" in result.stderr
    assert "elapsed" not in result.stdout


def test_off_records_nothing_and_attaches_nothing():
    check = """
import pyopencl as cl
before = cl.enqueue_nd_range_kernel, cl.CommandQueue.__init__
benchlib.reset(); benchlib.capture(); benchlib.print()
assert before == (cl.enqueue_nd_range_kernel, cl.CommandQueue.__init__)
"""
    assert python("-c", PROGRAM + check, env={"BENCHLIB": "off"}).stdout == "[]\n"


def test_only_takes_globs():
    result = python("-c", PROGRAM, env={"BENCHLIB_ONLY": "nothing, k*"})
    assert result.stdout == "['', 'kernel', 'kernel/step']\n"


@pytest.mark.parametrize("variable", ["BENCHLIB", "BENCHLIB_CORE"])
def test_a_bad_value_is_named_and_the_program_goes_on(variable):
    result = python("-W", "error", "-c", PROGRAM, env={variable: "maybe"})
    assert f"{variable}='maybe'" in result.stderr
    assert "'io'" in result.stdout


def test_output_is_saved_where_the_program_started(tmp_path):
    program = PROGRAM + "import os; os.chdir('/')"
    python("-c", program, env={"BENCHLIB_OUTPUT": "run.json"}, cwd=tmp_path)
    assert benchlib.load(tmp_path / "run.json")["io"].calls == 1


def test_an_unwritable_output_is_refused_before_the_program_runs(tmp_path):
    result = python("-c", PROGRAM, env={"BENCHLIB_OUTPUT": tmp_path / "no/run.json"}, status=2)
    assert result.stdout == ""
    assert len(result.stderr.splitlines()) == 1
    assert str(tmp_path / "no/run.json") in result.stderr


def test_reading_a_run_does_not_overwrite_it(tmp_path):
    env = {"BENCHLIB_OUTPUT": tmp_path / "run.json", "BENCHLIB": "print"}
    python("-c", PROGRAM, env=env)
    saved = (tmp_path / "run.json").read_bytes()
    assert cli("show", tmp_path / "run.json", env=env).stderr == ""
    assert (tmp_path / "run.json").read_bytes() == saved


def test_after_ctrl_c_the_report_hardly_waits_for_commands():
    program = """
import benchlib
benchlib.Benchmark.flush = lambda self, timeout: print(timeout)
raise KeyboardInterrupt
"""
    assert python("-c", program, env={"BENCHLIB": "print"}, status=None).stdout == "1.0\n"


def test_a_child_that_imports_benchlib_by_itself_saves_its_run(tmp_path):
    program = """
import multiprocessing, sys
def work():
    from benchlib import bill_to
    with bill_to("work"):
        pass
if __name__ == "__main__":
    multiprocessing.get_context(sys.argv[1]).Process(target=work).start()
"""
    (tmp_path / "main.py").write_text(program)
    python("main.py", FORK_IF_ANY, cwd=tmp_path, env={"BENCHLIB_OUTPUT": "run.json"})
    (child,) = map(benchlib.load, tmp_path.glob("run-pid*.json"))
    assert child["work"].calls == 1
