from benchlib.opencl_c.template import digests


def test_a_template_leaves_out_numbers_and_comments_only():
    def of(value, kind="float4", options=""):
        return digests(f"kernel void k({kind} x) {{ x *= {value}; }} // {value}", options)

    assert of("0.25f") == of("-1e-07f") == of("0x1F") == of(".5")
    assert of(1, options="-DN=4") == of(1, options="-DN=16") != of(1, options="-DM=4")
    assert of("1; local float t[8]") != of("1; local float t[16]")
    assert len({of(1), of(1, "float8"), of("x"), of("1 + x")}) == 4


def test_a_number_that_reaches_a_condition_decides():
    text = "#define HIGH (ORDER > \\\n 2)\n#define SCALE {}\n#if HIGH\n#endif"
    assert digests(text.format(1), "-DORDER=1 -DN=1") == digests(text.format(2), "-DORDER=1 -DN=2")
    assert digests(text, "-DORDER=1") != digests(text, "-DORDER=2")
    assert digests(text, "-D 'ORDER=3 -x'") != digests(text, "-D 'ORDER=4 -x'")
    assert digests(f"#define ORDER 1\n{text}", "") != digests(f"#define ORDER 2\n{text}", "")
    assert digests(f"#/**/define ORDER 1\n{text}", "") != digests(f"#define ORDER 2\n{text}", "")


def test_options_that_cannot_be_read_still_count():
    assert digests("", "-DA='") != digests("", "-DB='")
