import json
import os
import re

import pytest

from tests.support import REPOSITORY, attempts, cli

pytestmark = pytest.mark.device

PROGRAM = """
import sys
assert "numpy" not in sys.modules, "the program could no longer configure it"
import numpy as np, pyopencl as cl, pyopencl.array as cla
context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
program = cl.Program(context, '''
kernel void total(global const int *in, global int *sums, local int *part) {
    int i = get_local_id(0);
    part[i] = in[get_global_id(0)];
    for (int half_ = 2; half_; half_ /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (i < half_) part[i] += part[i + half_];
    }
    if (i == 0) sums[get_group_id(0)] = part[0];
}''').build()
program = cl.Program(context, context.devices, program.binaries).build()
values = cla.to_device(queue, np.arange(64, dtype="i"))
sums = cla.to_device(queue, np.zeros(64, "i"))
program.total(queue, (64,), (4,), values.data, sums.data, cl.LocalMemory(16))
print(sums.get().sum())
"""


def test_a_reduction_keeps_its_size_and_its_source_is_found_behind_a_binary(tmp_path):
    for attempt in attempts():
        done = cli("tune", "--kernel", "total", "-o", tmp_path, "--seconds", 0.01, "-c", PROGRAM)
        assert done.stdout.startswith("2016\n")
        result = json.loads((tmp_path / "result.json").read_text())
        assert (result["local_size"], result["speedup"]) == ([4], 1)
        assert "sums[get_group_id(0)]" in (tmp_path / "kernel.cl").read_text()
        with attempt:
            # A trial that is slow to compile counts as hung.
            answer = r"total at <string>:\d+: keep local size \(4,\). The results depend"
            assert re.search(answer, done.stdout)


def test_the_example_gets_a_folder_for_its_kernel(tmp_path):
    done = cli("tune", "--seconds", 0.01, REPOSITORY / "examples/transpose.py", 32, 3, cwd=tmp_path)
    assert re.search(
        r"^flip at transpose.py:\d+: .*(local size| as fast)", done.stdout, re.MULTILINE
    )
    assert [folder.name for folder in (tmp_path / "tuning").iterdir()] == ["flip"]


def test_without_the_layer_a_kernel_that_was_not_seen_gets_the_cause_and_the_remedy(tmp_path):
    plain = {"BENCHLIB_CORE": "python"}
    for words, missing in {
        ("-c", "pass"): "since benchlib saw no launch.",
        ("--kernel", "Xgemm", "-c", PROGRAM): "no kernel called 'Xgemm'.",
    }.items():
        said = " ".join(cli("tune", *words, cwd=tmp_path, env=plain, status=2).stderr.split())
        assert missing in said
        assert said.endswith("native library's kernels: BENCHLIB_CORE=python is set. Unset it.")
    assert not list(tmp_path.iterdir())


def test_the_programs_own_driver_and_its_own_files_are_respected(tmp_path):
    """It alone knows where the driver is, and it writes where its launch was to go."""
    (nowhere := tmp_path / "nowhere").mkdir()
    vendors = os.environ.get("OCL_ICD_VENDORS", "/etc/OpenCL/vendors")
    program = f"""
import os, pathlib
os.environ["OCL_ICD_VENDORS"] = {vendors!r}
pathlib.Path("out/result.json").write_text("mine")
{PROGRAM}
"""
    words = "tune", "--kernel", "total", "-o", "out", "--seconds", 0.01, "-c", program
    home = {"OCL_ICD_VENDORS": nowhere, "XDG_CACHE_HOME": tmp_path}
    done = cli(*words, cwd=tmp_path, env=home)
    assert "cannot be tuned" not in done.stdout
    assert (tmp_path / "out/result.json").read_text() == "mine"
    assert json.loads((tmp_path / "out/total/result.json").read_text())["trials"]
