import pytest

from tests.support import needs_layer, python

FOUND = {
    101570: "a chain across a cut loop's end",
    200345: "two swaps of one buffer",
    202505: "two local sizes at a line",
    300592: "a chain with a kernel that has a namesake",
    302956: "more unused launches than were known",
    400597: "small groups of a kernel that cannot be read",
    409551: "a download that fetches an upload to the host's memory",
}


@needs_layer
@pytest.mark.device
def test_advice_changes_no_result_and_names_the_planted_mistakes():
    assert " 0 failures" in python("-m", "tests.fuzzing", 0, 300, timeout=900).stdout


@needs_layer
@pytest.mark.device
@pytest.mark.parametrize("seed", FOUND, ids=FOUND.values())
def test_a_seed_that_has_found_a_fault(seed):
    assert " 0 failures" in python("-m", "tests.fuzzing", seed, 1).stdout
