"""What only the wrappers round pyopencl do. `BENCHLIB_CORE=python` makes them the source."""

import pytest

from benchlib.intercept.wrappers.profiling import _with_profiling
from tests.accounts.test_faults import OPENCL, PRELUDE
from tests.support import python


def on_the_wrappers(program):
    return python("-W", "always", "-c", PRELUDE + OPENCL + program, env={"BENCHLIB_CORE": "python"})


def test_other_keys_stay_and_the_list_is_not_changed():
    given = [0x1096, 0x1093, 0]
    assert _with_profiling(given) == [0x1096, 0x1093, 0x1093, 2, 0]
    assert given == [0x1096, 0x1093, 0]


@pytest.mark.parametrize(
    ("broken", "footer"),
    [
        ("specs.label_of", "1 command, all timed"),
        ("queues.pending_queue", "1 command not timed: benchlib met an error"),
    ],
)
def test_a_fault_gives_the_drivers_words_and_a_label_costs_no_time(context, broken, footer):
    result = on_the_wrappers(f"""
from benchlib.intercept.wrappers import queues, specs
{broken} = eval(compile("lambda _: cl.Buffer(context, 1, 0)", "<ours>", "eval"))
kernel(queue, (1,), None, buffer)
benchlib.print(width=200)
""")
    assert "after LogicError: " in result.stderr
    assert "failed: INVALID_BUFFER_SIZE" in result.stderr
    assert footer in result.stdout


def test_a_queue_is_forgotten_with_its_python_object(context):
    on_the_wrappers("""
from benchlib.intercept.wrappers import queues
for _ in range(50):
    with cl.CommandQueue(context, properties=2) as brief:
        kernel(brief, (1,), None, buffer)
assert benchlib.snapshot().coverage.timed == 50
assert len(queues._by_address) <= 2
""")
