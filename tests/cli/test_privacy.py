"""What a run's files hold of the program's data, arguments, code and machine."""

import platform

import attrs
import pytest

import benchlib
from benchlib.analysis.compare.merge import merge
from benchlib.analysis.family import ready_to_merge
from benchlib.formats import saved, writing
from benchlib.integrations.exceptions import summary
from benchlib.model.account import Variant
from benchlib.model.run import Run
from tests.pictures import embedded, unedited_run, with_account, with_process
from tests.support import cli

FAILS = """
import threading
def load(): float("private" + "_data")
thread = threading.Thread(target=load, name="loader")
thread.start(), thread.join()
sum(range(9**7)), "private_code"
load()
"""
BUILD = "clBuildProgram failed: BUILD_PROGRAM_FAILURE"


def test_messages_are_in_the_report_and_the_page_but_in_no_saved_run(tmp_path):
    (tmp_path / "app.py").write_text(FAILS)
    ran = cli("run", "-o", "run.json", "-o", "run.html", "app.py", cwd=tmp_path, status=1)
    page = (tmp_path / "run.html").read_text(encoding="utf-8")
    for who in "The program", "The thread loader":
        banner = f"{who} ended with ValueError at app.py:3"
        assert f"{banner}: could not convert" in " ".join(ran.stderr.split())
        assert f"<p>{banner}: could not convert" in page
        assert f"{banner}." in str(benchlib.load(tmp_path / "run.json"))
    assert "private_data" not in (tmp_path / "run.json").read_text()


@pytest.mark.parametrize("program", [["app.py"], ["-c", FAILS]])
def test_no_source_keeps_all_that_is_private_out_of_every_file(tmp_path, program):
    (folder := tmp_path / "private_folder").mkdir()
    (folder / "app.py").write_text(FAILS)
    outputs = [f"-o{tmp_path}/run.{extension}" for extension in ("json", "html", "csv", "folded")]
    options = {"cwd": folder, "env": {"SLURM_JOB_ID": "private_job"}, "status": 1}
    cli("run", "--no-source", *outputs, *program, "private_argument", **options)
    files = list(tmp_path.glob("run*"))
    assert len(files) == len(outputs)
    for file in files:
        assert "private_" not in file.read_text(encoding="utf-8")
    (run,) = tmp_path.glob("run*.json")
    assert benchlib.load(run).processes[0].host != platform.node()


def private_run(number):
    argv = "/private_folder/solver.py", f"private_{number}"
    facts = {"argv": argv, "host": f"private_host{number}", "pid": 1, "id": str(number)}
    error = {"ended": "RuntimeError", "error": f"{BUILD}, in line 2: private_name is undeclared"}
    run = with_process(unedited_run(argv[0]), **facts, **error, run=Run("id", " ".join(argv)))
    devices = tuple(attrs.evolve(device, process=str(number)) for device in run.devices)
    return ready_to_merge(attrs.evolve(run, devices=devices))


@pytest.mark.parametrize("format", writing.FORMATS)
def test_an_export_without_source_has_nothing_private_in_its_advice_or_its_labels(tmp_path, format):
    runs = [private_run(1)]
    assert "private_1" in runs[0].processes[0].advice[0].change
    runs += [] if writing.FORMATS[format].needs_timeline else [merge([*runs, private_run(2)])]
    view = {"view": "lines"} if "view" in writing.FORMATS[format].options else {}
    for run in runs:
        text = writing.dumps(run, format, source=False, **view)
        text += str(embedded(run, source=False)) if format == "html" else ""
        assert "private_" not in text
        assert "write_report" not in text


def test_a_trace_is_exported_without_source_too(tmp_path):
    (tmp_path / "old.json").write_text(saved.dumps(private_run(1)))
    trace = cli("export", "--no-source", "--format", "chrome", "old.json", cwd=tmp_path).stdout
    assert "solver.py:5" in trace
    assert "private_" not in trace


def test_a_saved_run_keeps_what_the_driver_said(tmp_path):
    def after_saving(**options):
        benchlib.save(tmp_path / "run.json", private_run(1), **options)
        return benchlib.load(tmp_path / "run.json")

    assert after_saving() == private_run(1)
    shared = after_saving(source=False)
    assert shared.processes[0].error == f"{BUILD}, in line 2"
    assert "`benchlib explain --kernel jacobi solver.py …`" in str(shared)


@pytest.mark.parametrize(
    "log",
    [
        "warning: /tmp/a.cl:1:1: odd\nerror: /tmp/a.cl:2:9: no name 'x'\nerror: a.cl:3:1: more",
        "Compilation started\n1:2:9: error: no name 'x'\n    2 |  a[0] = x;",
        "<kernel>:2:9: fatal error: no name 'x'",
        "\"/tmp/a.cl\", line 2: error: no name 'x'",
    ],
)
def test_a_failed_build_is_told_by_the_compilers_first_error(log):
    assert (
        summary(f"{BUILD} - {BUILD}\n\nBuild on it:\n\n{log}") == f"{BUILD}, in line 2: no name 'x'"
    )


@pytest.mark.device
def test_the_banner_of_a_failed_build_has_the_compilers_error():
    program = (
        "import pyopencl as cl\n"
        "context = cl.create_some_context(interactive=False)\n"
        "cl.Program(context, 'kernel void k(global int *a) {\\n *a = missing; }').build()"
    )
    report = " ".join(cli("run", "-c", program, status=1).stderr.split()).partition("elapsed")[2]
    assert f"at <string>:3: {BUILD}, in line 2: " in report
    assert "missing" in report


def test_under_run_no_sentence_asks_for_a_call_of_benchlib():
    report = " ".join(cli("run", "--no-sample", "--view", "lines", "-c", "pass").stderr.split())
    assert "No OpenCL command was seen." in report
    assert "reset(" not in report


@pytest.mark.parametrize(
    "options",
    [
        "-I /private_folder/kernels -DTILE=8 -DHALF=1/2",
        '-I "private_one private_two" -Iprivate_folder -DTILE=8 -DHALF=1/2',
        '-DTABLE="/private_one private_two/a.h" -DTILE=8 -DHALF=1/2 -s C:\\private_folder\\a.cl',
    ],
)
@pytest.mark.parametrize("format", ["html", "json"])
def test_no_source_hides_the_folders_of_build_options_and_of_namesakes(format, options):
    run = unedited_run("/private_a/solver.py")
    (operation,) = run[""].operations
    variants = tuple(
        Variant(str(len(o)), o, (8,), None, operation.durations) for o in ("", options)
    )
    run = attrs.evolve(
        with_account(run, "", {"variants": variants}),
        lines=(*run.lines, attrs.evolve(run.lines[-1], file="/private_b/solver.py")),
    )
    text = writing.dumps(run, format, source=False)
    assert "private_" not in text
    assert "-DTILE=8 -DHALF=1/2" in text
