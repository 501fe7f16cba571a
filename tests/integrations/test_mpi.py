import importlib.util
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import benchlib
from tests.support import HUNG_S, MS, REPOSITORY, attempts, cli, needs_layer, python, unavailable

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
            timeout=HUNG_S,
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


LATE = """
import sys, time, numpy, benchlib
from mpi4py import MPI
comm, data = MPI.COMM_WORLD, numpy.ones(4)
def ring():
    sending = comm.isend(comm.rank, (comm.rank + 1) % 3)
    assert comm.recv(source=(comm.rank - 1) % 3) == (comm.rank - 1) % 3
    sending.wait()
def poll():
    request = comm.Ibarrier()
    while not request.Test(): pass
ways = {
    "reduce": lambda: comm.Allreduce(MPI.IN_PLACE, data),
    "exchange": lambda: comm.Sendrecv_replace(data, (comm.rank + 1) % 3, 7, (comm.rank - 1) % 3, 7),
    "ring": ring,
    "poll": poll,
}
comm.Barrier()
benchlib.reset()
comm.Barrier()
benchlib.reset(sample=True)  # What came before does not count.
took = {}
for name, way in ways.items():
    if comm.rank == 1:
        time.sleep(0.3)
    with benchlib.bill_to(name):
        began = time.perf_counter_ns()
        way()
        took[name] = time.perf_counter_ns() - began
    comm.Barrier()
with benchlib.paused():
    comm.Barrier()
snap = benchlib.snapshot()
assert data.tolist() == [3] * 4
for name in took if comm.rank == 2 else ():  # It follows the late rank in the ring.
    assert snap[name].mpi_ns <= took[name]
    assert snap[name].host_ns == snap[name].self_ns - snap[name].mpi_ns
    print(name, snap[name].mpi_ns / took[name])
benchlib.save(f"rank{comm.rank}.json", snap)
"""


@needs_layer
def test_time_in_each_kind_of_call_is_measured_and_the_late_rank_named(mpiexec, tmp_path):
    def text(source):
        return LATE.splitlines()[source.line - 1].strip()

    (program := tmp_path / "late.py").write_text(LATE)
    for attempt in attempts():
        shares = dict(map(str.split, mpiexec(program).splitlines()))
        job = benchlib.merge(map(benchlib.load, tmp_path.glob("rank*.json")))
        barriers = [line for line in job.mpi.lines if text(line.source) == "comm.Barrier()"]
        assert [line.calls for line in barriers] == [12]
        assert sum(line.mpi_ns for line in job.lines) == sum(a.mpi_ns for a in job.accounts)
        own = benchlib.load(tmp_path / "rank2.json")
        assert sum(end - start for start, end in own.timeline.in_mpi) == own.mpi.ranks[0].mpi_ns
        with attempt:
            assert float(shares.pop("poll")) > 0.05  # A busy machine can stop it between two polls.
            assert min(map(float, shares.values())) > 0.6
            advice = benchlib.analysis.advice(job)[0]
            assert (advice.kind, text(advice.sources[0])) == ("late rank", "time.sleep(0.3)")
            assert "wait for rank 1" in advice.text
            assert 400 * MS < advice.gain_ns < job.elapsed_ns
            assert re.search(r"MPI by line +MPI +late rank +the rest\nlate.py:", str(job))


@needs_layer
def test_a_call_that_hangs_counts_up_to_the_snapshot(mpiexec):
    program = """
import threading, time, benchlib
benchlib.reset()
from mpi4py import MPI
def look():
    while not any(account.mpi_ns for account in benchlib.snapshot().accounts):
        time.sleep(0.01)
    MPI.COMM_SELF.send(None, 0)
threading.Thread(target=look).start()
with benchlib.bill_to("stuck"):
    MPI.COMM_SELF.recv()
"""
    mpiexec("-c", program)


@needs_layer
def test_calls_from_ever_new_places_are_all_counted_in_bounded_room(mpiexec):
    program = """
import benchlib
from mpi4py import MPI
for _ in range(2):
    benchlib.reset()
    for number in range(5000):
        exec(compile("MPI.COMM_SELF.Barrier()", f"/step{number}.py", "exec"))
lines = benchlib.snapshot().mpi.lines
assert sum(line.calls for line in lines) == 5000
assert 1000 < len(lines) < 5000
"""
    python("-c", program)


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
