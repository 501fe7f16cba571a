import random

import pytest

from benchlib.opencl_c.preprocessor import flags, readings
from benchlib.opencl_c.tokens import Unreadable
from tests.opencl_c.clang import CLANG, preprocessed

with_clang = pytest.mark.skipif(not CLANG, reason="needs clang, which comes with Debian's PoCL")


def texts(source, options="", folder=""):
    return [" ".join(token.text for token in each) for each in readings(source, options, folder)]


CORNERS = r"""
#define TWICE(x) x x
#define SELF SELF + OTHER
#define OTHER SELF
#define GLUE(a, b) a ## b
#define GLUE_VALUES(a, b) GLUE(a, b)
#define TEXT(x) #x
#define ALL(first, ...) first(__VA_ARGS__) [#__VA_ARGS__]
#define LOG(format, ...) log(format, ##__VA_ARGS__)
#define NAMED(rest...) rest
#define NOT_A_CALL (x) x
#define LATER TWICE
#define NOTHING()
#define LONG one \
    two /* a comment
    of two lines */ three // and another \
    which goes on
TWICE(TWICE(a)) SELF OTHER TWICE TWICE((1, 2)) LATER(b) NOT_A_CALL(1) NOTHING() LONG __LINE__
GLUE(, x) GLUE(x, ) GLUE(, ) GLUE(1, e) GLUE(+, =) GLUE(N, UMBER) GLUE_VALUES(NUMBER, NUMBER)
TEXT( a  +  "b\n" 'c' ) ALL(f, 1, 2) ALL(g) LOG("a") LOG("a", 1, 2) NAMED(1, 2) TWICE(
    spread
) "TWICE(a) // no comment" 1e+TWICE a<:1:> ??( x+++++y
%:define DIGRAPH 1
#if DIGRAPH && defined TWICE && !defined(MISSING) && MISSING + 010 == (-1 < 0 ? 0x11 / 2 : 0)
yes
#elif 1 / 0
#else
#error no
#endif
#if 0
# if garbage '
# else
no
# endif
#elif FLAG - 1
no
#else
#undef TWICE
TWICE(again)
#endif
#
"""


@with_clang
def test_the_corners_of_macros_come_out_as_from_clang():
    options = "-DNUMBER=7 -D FLAG -DMISSING -UMISSING -cl-mad-enable"
    assert texts(CORNERS, options) == [" ".join(preprocessed(CORNERS, options))]


def random_macros(dice, prefix):
    names = [f"{prefix}{letter}" for letter in "ABCD"]

    def words(count, parameters=()):
        found = []
        for _ in range(count):
            found += dice.choice(
                [
                    [dice.choice([*names, *parameters, *parameters, "1", "+", "w"])],
                    [dice.choice(names), "(", *words(dice.randrange(count), parameters), ")"],
                    [dice.choice([*parameters, "w"]), "##", dice.choice([*parameters, "1"])]
                    if parameters
                    else [],
                ]
            )
        return found

    for name in names:
        parameters = dice.choice([(), ("x",)])
        yield f"#define {name}{'(x)' * len(parameters)} " + " ".join(words(3, parameters))
    yield " ".join(words(4))


@with_clang
def test_random_macros_come_out_as_from_clang():
    dice, sources = random.Random(1), {}
    while len(sources) < 300:
        source = "\n".join(random_macros(dice, f"M{len(sources)}"))
        try:
            sources[source] = texts(source)[0]
        except Unreadable as error:  # clang would stop there too, and compare none.
            assert "is no token" in str(error)
    expected = " ".join(preprocessed("\n;\n".join(sources))).split(";")
    assert list(sources.values()) == [each.strip() for each in expected]


def test_options_may_be_quoted(tmp_path):
    options = f'-I "{tmp_path / "a b"}" -DT="long int" -DH=\\"h.h\\"'
    assert list(flags(options)) == [
        ("-I", str(tmp_path / "a b")),
        ("-D", "T long int"),
        ("-D", 'H "h.h"'),
    ]


def test_tokens_keep_their_files_and_lines(tmp_path):
    (tmp_path / "in cludes").mkdir()
    (tmp_path / "in cludes/outer.h").write_bytes(
        b'\xef\xbb\xbf#pragma once\r\n#include "inner.h"\r\n'
    )
    (tmp_path / "in cludes/inner.h").write_bytes(b"// \xe9\n#define AT(x) at x\ninner")
    source = (
        "#define NAME <outer.h>\n#include NAME\n#include NAME\n/*\n*/ AT(\nargument) \\\n\nlast"
    )
    (tokens,) = readings(source, '-I "in cludes"', str(tmp_path))
    header = str((tmp_path / "in cludes/inner.h").resolve())
    expected = [("inner", header, 3), ("at", "", 5), ("argument", "", 6), ("last", "", 8)]
    assert [token[:3] for token in tokens] == expected


def test_a_condition_on_the_drivers_macros_is_followed_both_ways():
    source = """
#ifndef _GUARD_H
#define _GUARD_H
#ifdef cl_khr_fp64
double
#elif __OPENCL_VERSION__ >= 120
float
#else
#error too old
#endif
#if defined(cl_khr_fp64) || defined(__cplusplus)
again
#endif
#endif"""
    assert sorted(texts(source)) == ["double again", "float"]


@pytest.mark.parametrize(
    ("source", "options", "cause"),
    [
        ('\n#include "missing.h"', "", ':2: the header "missing.h" is not there'),
        ("#if 1", "", "does not end"),
        ("#error stop", "", "#error stop"),
        ("#define F(x) x\nF(1, 2)", "", "takes 1 arguments, not 2"),
        ("#if 1 +* \n#endif", "", "ends too soon"),
        ("", "-include other.h", "can change its meaning"),
        ("".join(f"#ifdef cl_{n}\n#endif\n" for n in range(6)), "", "the driver's own macros"),
    ],
)
def test_what_cannot_be_read_says_why(source, options, cause):
    with pytest.raises(Unreadable, match=cause):
        texts(source, options)


def test_macros_that_explode_are_refused(monkeypatch):
    monkeypatch.setattr("benchlib.opencl_c.macros.MAX_TOKENS", 10_000)
    source = "".join(f"#define M{n} M{n + 1} M{n + 1}\n" for n in range(100))
    with pytest.raises(Unreadable, match="yield over 10,000 tokens"):
        texts(source + "M0")
