from benchlib.opencl_c.template import deciding, template


def test_a_template_leaves_out_numbers_and_comments_only():
    def of(value, kind="float4", options=""):
        return template(f"kernel void k({kind} x) {{ x *= {value}; }} // {value}\n{options}")

    assert of("0.25f") == of("-1e-07f") == of("0x1F") == of(".5")
    assert of(1, options="-DN=4") == of(1, options="-DN=16") != of(1, options="-DM=4")
    assert of("1; local float t[8]") != of("1; local float t[16]")
    assert len({of(1), of(1, "float8"), of("x"), of("1 + x")}) == 4


def test_a_number_that_reaches_a_condition_decides():
    text = "#define HIGH (ORDER > \\\n 2)\n#define SCALE {}\n#if HIGH\n#endif"
    assert deciding(text.format(1), "-DORDER=1 -DN=1") == deciding(
        text.format(2), "-DORDER=1 -DN=2"
    )
    assert deciding(text, "-DORDER=1") != deciding(text, "-DORDER=2")
    assert deciding(f"#define ORDER 1\n{text}", "") != deciding(f"#define ORDER 2\n{text}", "")
