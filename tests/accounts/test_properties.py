import pytest

from benchlib.accounts.core import core
from benchlib.model.distribution import Distribution
from tests.accounts.programs import Model, recorded, run
from tests.support import python, unavailable


@pytest.mark.parametrize("tasks", [False, True], ids=["one stack", "interleaved tasks"])
def test_random_programs_match_the_model(tasks):
    for seed in range(400):
        snap, model = recorded(seed, tasks=tasks), Model()
        run(seed, model, tasks=tasks)
        assert snap.elapsed_ns == model.elapsed, seed
        assert model.known <= set(snap), seed
        for a in snap.accounts:
            subtree = [p for p in model.self_ns if f"{p}/".startswith(f"{a.path}/") or not a.path]
            assert (a.self_ns, a.total_ns, a.calls, a.errors, a.spans) == (
                model.self_ns[a.path],
                sum(model.self_ns[path] for path in subtree),
                model.calls[a.path],
                model.errors[a.path],
                Distribution.of(model.spans[a.path]),
            ), (seed, a.path)
            assert a.nested_ns == +model.nested_ns[a.path], (seed, a.path)
        if not tasks:
            assert snap.billed_ns + model.paused_ns == snap.elapsed_ns, seed


@pytest.mark.peer
def test_the_compiled_core_records_what_the_python_one_does():
    if python("-c", "import benchlib.accounts._core", status=None).returncode:
        unavailable("the compiled core")
    compiled, reference = (
        python("-m", "tests.accounts.programs", env={"BENCHLIB_CORE": choice}).stdout.splitlines()
        for choice in ("", "python")
    )
    assert len(reference) == 900
    assert compiled == reference


def test_the_variable_chooses_the_core():
    program = "import benchlib; print(type(benchlib.bill_to).__name__)"
    assert python("-c", program, env={"BENCHLIB_CORE": "python"}).stdout == "function\n"
    assert (python("-c", program).stdout == "function\n") == (core is None)
