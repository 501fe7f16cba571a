import shutil
from pathlib import Path

import pytest

from benchlib.model.errors import FormatError
from benchlib.tuning.differences import element_code
from benchlib.tuning.includes import inline, split_options
from benchlib.tuning.launch import read_launch
from benchlib.tuning.worker.loaded import Sources
from tests.support import CAN_LINK


def test_a_drivers_name_gives_a_type_only_if_it_is_built_in():
    names = "float4*", "unsigned int*", "cfloat_t*", "real*", "struct S*", "void*", ""
    assert [element_code(name) for name in names] == [*"fIf", None, None, None, None]


def test_a_parameter_has_a_type_if_all_its_numbers_have_it_however_the_source_is_read(tmp_path):
    folder = shutil.copytree(Path(__file__).with_name("version1"), tmp_path / "scale")
    (folder / "original.cl").write_text("""
#if FACTOR == 3
typedef float real;
#else
typedef double real;
#endif
#ifdef cl_khr_fp64
typedef double widest;
#else
typedef float widest;
#endif
typedef struct { real x, y; /* A; b */ struct In { float4 v[2]; } inner; } Body;
struct Pair { float x; int n; };
kernel void scale(global Body *a, global struct Pair *b, global widest *c, real d) {}
""")
    sources = Sources(folder, launch := read_launch(folder))
    found = [sources.elements(launch.original, at) for at in range(4)]
    assert found == [{"f"}, {None}, {"d", "f"}, {"f"}]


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
    if CAN_LINK:
        (folder / "link.h").symlink_to(outside)
    for name in outside, "../outside.h", "link.h":
        assert inline(f'#include "{name}"', "", [folder], confined=True).startswith("#error")
    with pytest.raises(FormatError, match="plain #include"):
        inline(f'#/**/include "{outside}"', "", [folder], confined=True)


def test_a_header_that_is_asked_for_is_there_as_it_was_at_the_build(tmp_path):
    (tmp_path / "h.h").touch()
    source = '#if __has_include("h.h") && !__has_include(<gone.h>)'
    assert inline(source, "", [tmp_path]) == "#if 1 && !0"


def test_pasted_tokens_are_no_directive(tmp_path):
    source = "#define OF(p) p##embedding\n#define NAME(import) #import"
    assert inline(source, "", [tmp_path], confined=True) == source
