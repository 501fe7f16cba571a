from contextlib import ExitStack
from itertools import count

import pytest

from benchlib.explaining.examiner import Examiner
from tests.explaining import launches
from tests.support import HUNG_S


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    monkeypatch.setattr("benchlib.explaining.examiner.PATIENCE_S", HUNG_S)
    monkeypatch.setattr("benchlib.explaining.pricing.RACE_S", 0)


@pytest.fixture
def launch(context, tmp_path):
    """Writes the folder of a launch of the kernel `k`."""
    folders = (tmp_path / str(number) for number in count())

    def write(source, global_size, local_size, *arguments, **more):
        given = source, "k", global_size, local_size, arguments
        return launches.write(next(folders), context.devices[0], *given, **more)

    return write


@pytest.fixture
def traced(launch):
    """Gives a launch's `Case`, whose `examiner` can still run experiments."""
    with ExitStack() as stack:

        def run(*arguments, **more):
            examiner = stack.enter_context(Examiner(launch(*arguments, **more), edited=False))
            case, difference = examiner.trace(examiner.setting())
            case.examiner, case.difference = examiner, difference
            return case

        yield run
