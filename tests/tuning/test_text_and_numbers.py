from array import array
from math import inf, nan

import numpy as np
import pytest

from benchlib.model.errors import FormatError
from benchlib.tuning.differences import difference, element_code
from benchlib.tuning.includes import inline, split_options


def test_the_largest_difference_is_numpys():
    random = np.random.default_rng(0)
    expected = random.normal(size=100_000)
    got = expected + random.normal(size=100_000) * 1e-9
    found = difference("a", "d", bytearray(got), expected.tobytes())
    assert (found.largest, found.scale) == (abs(got - expected).max(), abs(expected).max())


@pytest.mark.parametrize(
    ("got", "expected", "largest"),
    [([nan, 1.5], [nan, 1], 0.5), ([nan, 1], [1, 1], inf), ([inf, -0.0], [inf, 0], None)],
)
def test_a_nan_hides_no_difference(got, expected, largest):
    found = difference("a", "f", bytearray(array("f", got)), bytes(array("f", expected)))
    assert (found and found.largest) == largest


def test_an_elements_type_is_known_only_beyond_doubt():
    source = "typedef double wide; typedef wide real; typedef float either; typedef half either;"
    names = "float4*", "unsigned int*", "cfloat_t*", "real*", "either*", "struct S*", ""
    assert [element_code(name, source) for name in names] == [*"fIfd", None, None, None]


def test_headers_are_put_in_place_but_not_in_comments(tmp_path):
    (tmp_path / "a b").mkdir()
    (tmp_path / "a b/h.h").write_bytes(b"\xef\xbb\xbfint found;\r\n")
    options, folders = split_options(f'-DH="h.h" -I "{tmp_path}/a b" -w')
    whole = inline("/*\n#include <h.h>\n*/\n# include H\n#include <gone.h>", options, folders)
    assert options == '-DH="h.h" -w'
    assert whole.count("\nint found;\n") == 1
    assert "#error the header <gone.h>" in whole


def test_a_foreign_source_includes_nothing_from_outside_its_folder(tmp_path):
    (folder := tmp_path / "launch").mkdir()
    (outside := tmp_path / "outside.h").write_text("private")
    (folder / "link.h").symlink_to(outside)
    for name in outside, "../outside.h", "link.h":
        assert inline(f'#include "{name}"', "", [folder], confined=True).startswith("#error")
    with pytest.raises(FormatError, match="plain #include"):
        inline(f'#/**/include "{outside}"', "", [folder], confined=True)
