"""The magic and the table, in a real IPython kernel and in the terminal."""

import re
import sys

import pytest

from tests.support import HUNG_S, REPOSITORY, attempts, need, python

OPENCL = """
import numpy as np, pyopencl as cl
context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
buffer = cl.Buffer(context, cl.mem_flags.READ_WRITE, 4096)
with benchlib.bill_to("upload"):
    cl.enqueue_copy(queue, buffer, np.zeros(1024, np.float32))
"""


class Kernel:
    def __init__(self, manager, client):
        self.manager, self.client = manager, client

    def run(self, cell, status="ok", interrupt=False):
        """The cell's outputs by their type. With `interrupt`, Ctrl-C comes once it prints."""
        outputs = {}

        def keep(message):
            outputs.setdefault(message["msg_type"], []).append(message["content"])
            if interrupt and message["msg_type"] == "stream":
                self.manager.interrupt_kernel()

        options = {"output_hook": keep, "timeout": HUNG_S, "stop_on_error": False}
        reply = self.client.execute_interactive(cell, **options)["content"]
        assert reply["status"] == status, outputs
        return outputs

    def value(self, expression):
        return self.run(expression)["execute_result"][0]["data"]["text/plain"]


def tables(outputs):
    return [shown["data"]["text/html"] for shown in outputs.get("display_data", [])]


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    need("ipykernel")
    folder = tmp_path_factory.mktemp("notebook")
    manager = need("jupyter_client").KernelManager(transport="ipc", ip=str(folder / "k"))
    manager.kernel_spec.argv = [sys.executable, "-m", "ipykernel", "-f", "{connection_file}"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("IPYTHONDIR", str(folder))
        manager.start_kernel(cwd=folder)
    client = manager.client()
    try:
        client.start_channels()
        client.wait_for_ready(timeout=HUNG_S)
        kernel = Kernel(manager, client)
        kernel.run("%load_ext benchlib\n%reload_ext benchlib\nimport benchlib, time")
        yield kernel
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


@pytest.mark.peer
def test_the_magic_works_in_a_terminal(tmp_path):
    need("IPython")
    cells = [
        "%load_ext benchlib",
        "import benchlib",
        "%%benchlib\n41;  # hidden",
        "%%benchlib\n';'",
    ]
    cells += ["%%benchlib\nwith benchlib.bill_to('phase'): pass\n42  # shown;"]
    program = (
        "from IPython import InteractiveShell\n"
        f"results = [InteractiveShell.instance().run_cell(cell) for cell in {cells}]\n"
        "print([result.error_in_exec or result.result for result in results])"
    )
    lines = python("-c", program, env={"IPYTHONDIR": tmp_path}).stdout.splitlines()
    assert lines[-1] == "[None, None, None, ';', 42]"
    assert sum(line.startswith("phase ") for line in lines) == 1


def test_a_snapshot_displays_as_a_table(kernel):
    outputs = kernel.run("with benchlib.bill_to('<b>old'): pass\nbenchlib.snapshot()")
    assert "&lt;b&gt;old</td>" in outputs["execute_result"][0]["data"]["text/html"]


def test_a_cell_keeps_its_variables_its_magics_and_its_value(kernel):
    outputs = kernel.run("%%benchlib\nwith benchlib.bill_to('sum'):\n  x = 6\n%pwd\nx * 7")
    assert outputs["execute_result"][0]["data"]["text/plain"] == "42"
    (table,) = tables(outputs)
    assert ">sum<" in table
    assert "sum" in outputs["display_data"][0]["data"]["text/plain"], "for IPython in a terminal"
    assert kernel.value("x") == "6"
    assert "execute_result" not in kernel.run("%%benchlib\nx * 7;")


def test_each_run_starts_afresh_and_leaves_the_processs_own_benchmark_alone(kernel):
    kernel.run("benchlib.reset()\nwith benchlib.bill_to('own'): pass")
    for _ in range(2):
        kernel.run("%%benchlib snap\nwith benchlib.bill_to('cell'): pass")
        assert kernel.value("list(snap), snap['cell'].calls") == "(['', 'cell'], 1)"
    assert kernel.value("list(benchlib.snapshot())") == "['', 'own']"


@pytest.mark.device
def test_queues_of_earlier_cells_are_timed(kernel):
    kernel.run(OPENCL)
    cell = "%%benchlib\ncl.enqueue_copy(queue, buffer, np.zeros(1024, np.float32));"
    assert "1 command, all timed" in tables(kernel.run(cell))[0]


@pytest.mark.device
def test_a_cells_call_paths_start_at_the_cell(kernel):
    kernel.run(f"%%benchlib run{OPENCL}")
    assert kernel.value("[call.path for call in run.calls if call.commands]") == "[('<module>',)]"


def test_a_cell_is_sampled(kernel):
    for attempt in attempts():
        kernel.run("%%benchlib snap\ntotal = sum(range(10_000_000))")
        costliest = "max(snap.lines, key=lambda line: line.work_ns).text"
        with attempt:
            assert kernel.value(costliest) == "'total = sum(range(10_000_000))'"


def test_an_error_is_passed_on_once_with_its_line_after_the_table(kernel):
    kernel.run("own = benchlib.get_benchmark()")
    outputs = kernel.run("%%benchlib\nwith benchlib.bill_to('bad'):\n  undefined", status="error")
    (error,) = outputs["error"]
    assert error["ename"] == "NameError"
    assert "bill_to" in error["traceback"][-2]
    assert ">bad<" in tables(outputs)[0]
    assert kernel.value("benchlib.get_benchmark() is own") == "True"


def test_ctrl_c_is_passed_on_after_the_table(kernel):
    cell = "%%benchlib\nwith benchlib.bill_to('slow'):\n  print('in')\n  time.sleep(100)"
    outputs = kernel.run(cell, status="error", interrupt=True)
    assert [error["ename"] for error in outputs["error"]] == ["KeyboardInterrupt"]
    assert ">slow<" in tables(outputs)[0]


def test_the_run_can_be_saved(kernel):
    kernel.run("%%benchlib -o 'my run.json' snap\nwith benchlib.bill_to('kept'): pass")
    assert kernel.value("benchlib.load('my run.json') == snap") == "True"


@pytest.mark.parametrize(
    "line", ["a b", "--sort size", "-o", "for", "--help", "-o 'open", "-o missing/run.json"]
)
def test_a_bad_line_is_refused_before_the_cell_runs(kernel, line):
    outputs = kernel.run(f"%%benchlib {line}\nprint('ran')", status="error")
    said = "".join(stream["text"] for stream in outputs["stream"])
    assert (said.startswith("UsageError:"), said.count("UsageError")) == (True, 1)
    assert "usage: %%benchlib [-o FILE]" in said
    assert "ran" not in said.splitlines()


def test_a_syntax_error_is_ipythons_own(kernel):
    (error,) = kernel.run("%%benchlib\nx = 1\ndef (", status="error")["error"]
    assert "line 3" in re.sub(r"\x1b\[[\d;]*m", "", "".join(error["traceback"]))
    assert "ipython.py" not in "".join(error["traceback"])


def texts(outputs):
    return [shown["data"]["text/plain"] for shown in outputs.get("display_data", [])]


@pytest.mark.parametrize("first", ["benchlib.reset()", "%%benchlib snap"])
def test_a_blocks_time_is_not_also_unbilled(kernel, first):
    last = "" if first.startswith("%%") else "snap = benchlib.snapshot()"
    kernel.run(f"{first}\nwith benchlib.bill_to('solve'): time.sleep(0.05)\n{last}")
    assert kernel.value("snap.billed_ns == snap.elapsed_ns") == "True"


def test_host_time_in_a_block_is_sampled_in_its_account(kernel):
    for attempt in attempts():
        kernel.run("%%benchlib snap\nwith benchlib.bill_to('sum'):\n  sum(range(10_000_000))")
        with attempt:
            assert kernel.value("max(snap.calls, key=lambda call: call.host_ns).account") == "'sum'"


@pytest.mark.device
def test_the_readmes_program_gives_the_drivers_own_times(kernel):
    readme = (REPOSITORY / "README.md").read_text(encoding="utf-8")
    program = re.search(r"```python\n(.*?)```", readme, re.DOTALL)[1]
    kept = program.replace("  halve(queue, host.shape, None, buffer)", "  events.append(\0)")
    kernel.run("events = []\n" + kept.replace("\0", "halve(queue, host.shape, None, buffer)"))
    drivers = kernel.value("sum(e.profile.end - e.profile.start for e in events), len(events)")
    assert drivers == kernel.value("benchlib.snapshot()['solve/steps'].device_ns, 100")


def test_a_cell_can_await(kernel):
    cell = "import asyncio\nwith benchlib.bill_to('nap'):\n  await asyncio.sleep(0.01)\n"
    outputs = kernel.run(f"%%benchlib napped\n{cell}await asyncio.sleep(0, 42)")
    assert outputs["execute_result"][0]["data"]["text/plain"] == "42"
    assert ">nap<" in tables(outputs)[0]
    assert ".py" not in str(kernel.value("[each.file for each in napped.lines + napped.calls]"))
    outputs = kernel.run(f"%%benchlib\n{cell}undefined", status="error")
    assert [error["ename"] for error in outputs["error"]] == ["NameError"]
    assert "_profile" not in "".join(outputs["error"][0]["traceback"])


def test_cells_go_by_their_numbers_and_their_lines_as_the_notebook_shows_them(kernel):
    cell = "%%benchlib --view lines\n\nwork()\nsum(range(5_000_001));"
    for _ in range(2):  # Its file's name stays.
        for attempt in attempts():
            kernel.run("def work():\n  return sum(range(5_000_000))")
            number = int(kernel.value("len(In) - 2"))
            (text,) = texts(kernel.run(cell))
            assert ".py" not in text
            with attempt:
                assert re.search(rf"In\[{number}\]:2 .*\n +return sum\(range\(5_000_000", text)
                assert re.search(rf"In\[{number + 2}\]:4 .*\n +sum\(range\(5_000_001", text)


def test_the_magic_takes_the_reports_flags(kernel):
    kernel.run("path = 'outer/inner'")  # A sampled line's code can be in the report.
    cell = "%%benchlib --no-advice --depth 1\nwith benchlib.bill_to(path): pass"
    outputs = kernel.run(cell)
    for shown in *tables(outputs), *texts(outputs):
        assert "outer" in shown and "inner" not in shown and "elapsed" not in shown
