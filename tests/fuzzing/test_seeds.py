import pytest

from tests.support import needs_layer, python


@needs_layer
@pytest.mark.device
def test_advice_changes_no_result_and_names_the_planted_mistakes():
    assert " 0 failures" in python("-m", "tests.fuzzing", 0, 300, timeout=900).stdout


@needs_layer
@pytest.mark.device
@pytest.mark.parametrize(
    "seed",
    [101570, 200345, 202505],
    ids=["a chain across a cut loop's end", "two swaps of one buffer", "two local sizes at a line"],
)
def test_a_seed_that_has_found_a_fault(seed):
    assert " 0 failures" in python("-m", "tests.fuzzing", seed, 1).stdout
