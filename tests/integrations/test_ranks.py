import os
import socket

import pytest

from benchlib.model.errors import BenchlibError
from benchlib.runtime.ranks import output_path, rank

PID, HOST = os.getpid(), socket.gethostname()
LAUNCHERS = {
    "Open MPI": ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    "MPICH": ("PMI_RANK", "PMI_SIZE"),
    "MPICH with -pmi-port": ("PMI_ID", "PMI_SIZE"),
    "Cray PALS": ("PALS_RANKID", "PMI_SIZE"),
    "Cray ALPS": ("ALPS_APP_PE", "PMI_SIZE"),
    "Flux": ("FLUX_TASK_RANK", "FLUX_JOB_SIZE"),
    "srun with PMIx": ("PMIX_RANK", "SLURM_STEP_NUM_TASKS"),
    "srun": ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
}


@pytest.fixture(autouse=True)
def launch(monkeypatch):
    for variables in LAUNCHERS.values():
        for variable in variables:
            monkeypatch.delenv(variable, raising=False)

    def launch(launcher, *values):
        for variable, value in zip(LAUNCHERS[launcher], values, strict=False):
            monkeypatch.setenv(variable, str(value))

    return launch


@pytest.mark.parametrize("launcher", LAUNCHERS)
@pytest.mark.parametrize("number", [0, 2])
def test_each_launcher_gives_a_rank_a_file_of_its_own(launch, launcher, number):
    launch(launcher, number, 3)
    assert rank() == number
    assert output_path("run-{rank}.json") == f"run-{number}.json"
    assert output_path("run.json") == f"run-rank{number}.json"


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_a_job_of_one_rank_keeps_the_name(launch, launcher):
    launch(launcher, 0, 1)
    assert (rank(), output_path("run.json")) == (0, "run.json")


def test_a_lone_process_keeps_the_name_and_fills_the_placeholders():
    assert (rank(), output_path("run.json")) == (None, "run.json")
    assert output_path("{host}/{rank:03}-{pid}-{{x}}") == f"{HOST}/000-{PID}-{{x}}"


def test_a_batch_script_is_no_rank(launch, monkeypatch):
    launch("srun", 0)
    monkeypatch.setenv("SLURM_NTASKS", "4")
    assert (rank(), output_path("run.json")) == (None, "run.json")


def test_mpiexec_inside_a_slurm_job_decides(launch):
    launch("srun", 0, 1)
    launch("MPICH", 2, 4)
    assert rank() == 2


def test_a_variable_that_is_no_number_is_passed_over(launch):
    launch("MPICH", "first")
    assert rank() is None


@pytest.mark.parametrize(
    ("template", "path"),
    [
        ("run.json.gz", "run-rank1.json.gz"),
        ("run.trace.json", "run-rank1.trace.json"),
        ("out.d/run", "out.d/run-rank1"),
        ("dt-0.5.json", "dt-0.5-rank1.json"),
        ("out/.run", "out/.run-rank1"),
        ("{host}.json", f"{HOST}-rank1.json"),
        ("{pid}.json", f"{PID}-rank1.json"),
        ("{host}-{pid}.json", f"{HOST}-{PID}.json"),
        ("{rank}/run.json", "1/run.json"),
        (os.devnull, os.devnull),
    ],
    ids=lambda name: name.replace(str(os.getpid()), "PID"),
)
def test_the_rank_goes_before_the_extensions(launch, template, path):
    launch("MPICH", 1)
    assert output_path(template) == path


def test_a_child_is_told_from_its_parent(launch):
    assert output_path("run.json.gz", child=True) == f"run-pid{PID}.json.gz"
    assert output_path("run-{pid}.json", child=True) == f"run-{PID}.json"
    launch("MPICH", 1, 2)
    assert output_path("run-{rank}.json", child=True) == f"run-1-pid{PID}.json"
    assert output_path("run.json", child=True) == f"run-rank1-pid{PID}.json"


def test_the_workers_of_pytest_xdist_are_told_apart(monkeypatch):
    monkeypatch.setenv("PYTEST_XDIST_WORKER", "gw3")
    assert output_path("run.json") == "run-gw3.json"


@pytest.mark.parametrize("template", ["{node}", "{}", "{rank", "{rank.real}", "{host:d}", "a}"])
def test_a_bad_placeholder_is_named_with_the_good_ones(template):
    with pytest.raises(BenchlibError, match=r"\{rank\}, \{pid\} and \{host\}") as caught:
        output_path(template)
    assert str(caught.value).startswith(template)


@pytest.mark.parametrize(
    ("template", "path"),
    [
        ("run.json", "run-task7.json"),
        ("run-007.json", "run-007.json"),
        ("n7-m3.json", "n7-m3-task7.json"),
        ("{host}-{pid}.json", f"{HOST}-{PID}.json"),
    ],
    ids=["plain", "numbered", "other numbers", "unique"],
)
def test_the_tasks_of_a_slurm_array_are_told_apart(monkeypatch, template, path):
    monkeypatch.setenv("SLURM_ARRAY_TASK_ID", "7")
    assert output_path(template) == path


@pytest.mark.parametrize("variable", ["OMPI_PARENT_PORT", "PMI_SPAWNED"])
def test_a_spawned_rank_is_told_from_its_parent(launch, monkeypatch, variable):
    launch("MPICH", 0, 2)
    monkeypatch.setenv(variable, "1")
    assert output_path("run-{rank}.json") == f"run-0-pid{PID}.json"
