import pytest

from tests.support import needs_layer, python


@needs_layer
@pytest.mark.device
def test_advice_changes_no_result_and_names_the_planted_mistakes():
    assert " 0 failures" in python("-m", "tests.fuzzing", 0, 300, timeout=900).stdout


@needs_layer
@pytest.mark.device
@pytest.mark.parametrize("seed", [101570, 102026])
def test_a_cut_does_not_make_a_chain_of_a_loops_end_and_its_start(seed):
    assert " 0 failures" in python("-m", "tests.fuzzing", seed, 1).stdout
