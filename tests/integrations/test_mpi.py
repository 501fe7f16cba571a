import importlib.util
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import benchlib
from tests.support import REPOSITORY, cli, python, unavailable

PROGRAM = Path(__file__).parent / "programs" / "ranks.py"


@pytest.fixture
def mpiexec(tmp_path):
    """Run Python on three ranks of this machine, and return the output."""
    launcher = shutil.which("mpiexec", path=os.path.dirname(sys.executable))
    if not (launcher and importlib.util.find_spec("mpi4py")):
        unavailable("mpi4py and the mpich wheel")

    def mpiexec(*arguments, **env):
        result = subprocess.run(
            [launcher, "-n", "3", sys.executable, *map(str, arguments)],
            env=os.environ | env,
            cwd=tmp_path,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            timeout=300,
        )
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    return mpiexec


@pytest.mark.device
@pytest.mark.parametrize(
    ("runner", "env", "name"),
    [
        ("", {"BENCHLIB_OUTPUT": "run-{rank}.json"}, "run-{}.json"),
        ("-m benchlib run -o run.json.gz", {}, "run-rank{}.json.gz"),
    ],
)
def test_gathered_and_merged_files_agree_with_the_ranks_own(mpiexec, tmp_path, runner, env, name):
    mpiexec(*runner.split(), PROGRAM, **env)
    files = [tmp_path / name.format(rank) for rank in range(3)]
    own = [benchlib.load(file) for file in files]
    assert [(s.processes[0].rank, s["work"].commands) for s in own] == [(0, 1), (1, 2), (2, 3)]

    cli("merge", *reversed(files), "-o", tmp_path / "merged.json")
    for whole in map(benchlib.load, (tmp_path / "gathered.json", tmp_path / "merged.json")):
        assert whole["work"].commands == 6
        assert whole["work"].self_ns == sum(s["work"].self_ns for s in own)
        assert whole["work"].device_ns == sum(s["work"].device_ns for s in own)
        assert [(p.id, p.totals["work"]) for p in whole.processes] == [
            (s.processes[0].id, (s["work"].total_ns, s["work"].device_ns)) for s in own
        ]
        assert [d.busy_ns for d in whole.devices] == [s.devices[0].busy_ns for s in own]


@pytest.mark.device
def test_the_halo_example_checks_its_result_and_shows_the_spread(mpiexec):
    output = mpiexec(REPOSITORY / "examples" / "halo.py")
    assert "The result matches NumPy's." in output
    assert re.search(r"(?s)device by process.*\nstencil +3 .* rank \d +\d+%", output)


def test_without_a_launcher_the_communicator_gives_the_rank_and_mpi4py_stays_out():
    program = """
import sys, benchlib
class Comm:
    def Get_rank(self): return 5
    def gather(self, snapshot, root): return [snapshot]
assert benchlib.gather(Comm(), root=5).processes[0].rank == 5
assert "mpi4py" not in sys.modules
"""
    python("-c", program)


def test_what_is_no_communicator_is_named():
    with pytest.raises(TypeError, match="communicator, not int"):
        benchlib.gather(0)
