import pytest

from tests.support import needs_layer, python


@needs_layer
@pytest.mark.device
def test_advice_changes_no_result_and_names_the_planted_mistakes():
    assert " 0 failures" in python("-m", "tests.fuzzing", 0, 300, "--steady", timeout=900).stdout
