"""Each kind of edit, as a person would write it, and the look-alikes for which it is not valid."""

import pytest

from benchlib.editing.kinds import (
    axes,
    constants,
    float_literals,
    macros,
    private_sum,
    products,
    restrict,
)
from benchlib.opencl_c.tokens import Unreadable
from tests.editing.originals import choices, original, together

HEAD = "kernel void k(global const float *a, global float *c, int n)"


def kernel(body, before=""):
    return f"{before}\n{HEAD}\n{{\n    int i = get_global_id(0);\n    {body}\n}}\n"


def test_axes_are_swapped_in_the_kernel_alone_and_with_the_sizes():
    other = "kernel void other(global int *a) { a[get_global_id(1)] = 0; } // get_global_id(0)"
    source = kernel("c[i * get_global_size( 1 ) + get_global_id(1)] = get_global_id(2);", other)
    (swapped,) = choices(axes, source)
    assert swapped.source == (
        kernel("c[i * get_global_size( 0 ) + get_global_id(0)] = get_global_id(2);", other).replace(
            "i = get_global_id(0)", "i = get_global_id(1)"
        )
    )
    assert swapped.global_size == (32, 64)


def test_each_variable_keeps_its_range_in_every_order_of_three_axes():
    source = kernel("int j = get_global_id(1), l = get_global_id(2); c[i + j + l] = 0;")
    found = choices(axes, source, whole=(2, 3, 5))
    assert len({choice.global_size for choice in found}) == 5
    for choice in found:
        digits = [int(choice.source.split(f" {name} = get_global_id(")[1][0]) for name in "ijl"]
        assert [choice.global_size[axis] for axis in digits] == [2, 3, 5]


@pytest.mark.parametrize(
    ("body", "before", "run"),
    [
        ("c[i] = get_group_id(1);", "", {}),
        ("c[i] = get_local_size(1);", "", {}),
        ("local float t[4]; t[0] = 1; c[i] = t[0];", "", {}),
        ("c[get_global_linear_id()] = 1;", "", {}),
        ("c[get_global_id(n)] = 1;", "", {}),
        ("c[i] = row();", "int row(void) { return get_global_id(1); }", {}),
        (
            "c[i] = h();",
            "int h(void) {\n#ifdef D\nreturn get_global_id(0);\n#endif\nreturn 0; }",
            {},
        ),
        ("c[i] = ROW;", "#define ROW get_global_id(1)", {}),
        ("\n#ifdef DEEP\n i += get_global_id(1);\n#endif\n c[i] = 1;", "", {}),
        ("c[i] = get_global_id(1);", "", {"has_offset": True}),
        ("c[i] = get_global_id(1);", "", {"common_size": ()}),
    ],
)
def test_axes_stay_where_the_kernel_could_tell(body, before, run):
    assert choices(axes, kernel(body, before), **run) == []


def test_a_kernel_that_another_calls_is_not_edited():
    caller = "kernel void outer(global float *c) { k(c, c, 1); }"
    with pytest.raises(Unreadable, match="another kernel calls it"):
        original(kernel("c[i] = a[i];") + caller)


def test_continued_lines_do_not_shift_an_edit():
    source = kernel("c[i] = SUM(a[i]);", "#define SUM(x) \\\n  (x + \\  \n x)")
    assert choices(restrict, source)[0].source == source.replace(" *", " *restrict ")


@pytest.mark.parametrize(
    ("body", "shared", "restricted"),
    [
        ("c[i] = a[i];", (), "ac"),
        ("c[i] = a[i];", "ac", ""),
        ("c[i] = 1; c = (global float *)a; c[i] = 2;", (), "a"),
        ("c[i] = a[i]; barrier(CLK_GLOBAL_MEM_FENCE); c[i + n] = c[i ^ 1];", (), "a"),
        ("while (c[0] < a[0]) atomic_inc((global int *)c);", (), "a"),
    ],
)
def test_restrict_is_for_buffers_that_are_alone(body, shared, restricted):
    text = "".join(each.source for each in choices(restrict, kernel(body), shared=shared))
    assert "".join(name for name in "ac" if f"*restrict {name}" in text) == restricted


def test_a_volatile_pointer_is_left_alone():
    source = kernel("c[i] = 1;").replace("global float", "volatile global float")
    assert choices(restrict, source) == []


LOOP = "for (int j = 0; j < n; j++)\n        c[i] += a[j];"


def test_a_private_sum_begins_where_the_element_was_cleared():
    (found,) = choices(private_sum, kernel(f"c[i] = 0;\n    {LOOP}"))
    loop = LOOP.replace("c[i]", "c_sum")
    assert found.source == kernel(f"float c_sum = 0;\n    {loop}\n    c[i] = c_sum;")


def test_a_private_sum_spans_all_loops_that_are_sure_to_run():
    loops = "for (int l = 0; l < 2 * n; l++) {\n " + LOOP + " }"
    (found,) = choices(private_sum, kernel(f"i++;\n#pragma unroll\n    {loops}"), n=4)
    inner = loops.replace("c[i]", "c_sum")
    expected = f"i++;\n    float c_sum = c[i];\n#pragma unroll\n    {inner}\n    c[i] = c_sum;"
    assert found.source == kernel(expected)


@pytest.mark.parametrize(
    ("body", "run"),
    [
        (LOOP, {}),
        (LOOP, {"n": 0}),
        ("n = i; " + LOOP, {"n": 4}),
        ("for (int j = i; j < n; j++) c[i] += a[j];", {"n": 4}),
        ("for (int j = 0; j < n; j++) if (i < 9) c[i] += a[j];", {"n": 4}),
        ("for (int j = 0; j < n; j++) { if (i > 9) break; c[i] += a[j]; }", {"n": 4}),
        ("for (int j = 0; j < n; j++) i < 9 && (c[i] += a[j]);", {"n": 4}),
        ("c[i] = 0; " + LOOP, {"shared": "ac"}),
        ("c[i] = 0; i++; " + LOOP, {}),
        ("c[i] = 0; barrier(CLK_GLOBAL_MEM_FENCE); " + LOOP, {}),
        ("c[i] = 0; for (int j = 0; j < n; j++) c[i] += c[j];", {}),
        ("c[i] = 0; global float *p = c; for (int j = 0; j < n; j++) c[i] += p[j];", {}),
        ("c[i] = 0; for (int j = 0; j < n; j++) c[i] += vload4(0, c).x;", {}),
        ("c[i] = 0; for (int j = 0; j < n; j++) { c[i] += 1; i++; }", {}),
        ("c[i] = 0; for (int j = 0; j < n; j++) { c[i] += 1; c++; }", {}),
        ("int *p = &i; c[i] = 0; for (int j = 0; j < n; j++) { c[i] += 1; ++*p; }", {}),
        ("int2 v = i; c[v.x] = 0; for (int j = 0; j < n; j++) { c[v.x] += 1; v.x++; }", {}),
        ("c[i] = 0; for (int j = 0; j < n; j++) { int i = j; c[i] += 1; }", {}),
        ("c[i] = 0; for (int j = 0; j < n; j++) { c[i] += 1; if (a[j]) return; }", {}),
        ("c[i] = 0; for (int j = 0; j < n; j++) { c[i] += 1; barrier(0); }", {}),
        ("c[i] = 0; while (n--) { c[i] += 1;\n#ifdef X\n c[i] *= 2;\n#endif\n }", {}),
    ],
)
def test_no_private_sum_where_it_could_change_what_is_stored(body, run):
    assert choices(private_sum, kernel(body), **run) == []


def test_constants_get_a_fast_path_and_other_values_stay_right():
    source = kernel("c[i] = a[i % n];")
    head = HEAD.replace(" *", " *restrict ")
    assert together([restrict, constants], source, n=-8).source == (
        source.replace(
            HEAD, head.replace("kernel void k", "__attribute__((always_inline)) void k_body")
        )
        + f"\n{head}\n{{\n    if (n == -8)\n        k_body(a, c, -8);\n"
        "    else\n        k_body(a, c, n);\n}\n"
    )


def test_an_argument_that_changes_is_no_constant():
    assert choices(constants, kernel("c[i] = a[i % n];")) == []
    assert choices(constants, kernel("local int t[4]; c[i] = t[i % n];"), n=4) == []


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("pow(a[i], 2.0f)", "a[i] * a[i]"),
        ("1 + pown( a[i] - 1 , 3)", "1 + (a[i] - 1) * (a[i] - 1) * (a[i] - 1)"),
        ("2 / (pow(a[i], 2))", "2 / ((a[i] * a[i]))"),
        ("pow(a[i], -2.f)", "1 / (a[i] * a[i])"),
        ("pow(LESS, 2.f)", "(LESS) * (LESS)"),
        ("pow(a[i], 2.5f)", None),
        ("pow(a[i++], 2.f)", None),
        ("pow(a[i], TWO)", None),
        ("powr(a[i], 2.f)", None),
    ],
)
def test_products_stand_for_pow(old, new):
    defined = "#define TWO 2.f\n#define LESS a[i] - 1"
    found = [each.source for each in choices(products, kernel(f"c[i] = {old};", defined))]
    assert found == ([kernel(f"c[i] = {new};", defined)] if new else [])


def test_edits_reach_what_others_copy():
    source = kernel("c[i] = 1; while (n--) c[i] = pow(c[i], 2.f) + pow(a[i] * 0.5f, 2.f);")
    text = together([private_sum, products], source).source
    assert "c_sum = c_sum * c_sum + (a[i] * 0.5f) * (a[i] * 0.5f);" in text


def test_literals_become_floats_unless_another_kernel_shares_them():
    defined = "#define OWN 0.1\n#define BOTH 0.2\nkernel void o(global float *c) { *c *= BOTH; }"
    body = "float s = 1.0; c[i] = s * -.5 * M_PI * OWN * BOTH + 1e3 + 2.f;"
    (found,) = choices(float_literals, kernel(body, defined))
    body = "float s = 1.0; c[i] = s * -.5f * M_PI_F * OWN * BOTH + 1e3f + 2.f;"
    assert found.source == kernel(body, defined.replace("0.1", "0.1f"))
    assert choices(float_literals, kernel("double s = a[i]; c[i] = s * 0.1;")) == []


@pytest.mark.parametrize(
    "value",
    [
        "a[i] / (a[i] + 1e-60)",
        "a[i] > 0.1",
        "(int)(n * 0.1)",
        "floor(a[i] * 0.1)",
        "a[(int)(i * .1)]",
    ],
)
def test_a_literal_stays_where_more_than_the_last_bits_could_change(value):
    assert choices(float_literals, kernel(f"c[i] = {value};")) == []


TILED = "local float t[TILE]; t[get_local_id(0)] = a[i]; c[i] = t[get_local_id(0)] + n;"


def tiles(source, **run):
    found = choices(macros, source, **{"whole": (64,), "local": (16,), "n": 1} | run)
    return {(each.global_size, each.local_size): each for each in found}


def test_a_constant_that_equals_the_local_size_changes_with_it():
    found = tiles(kernel(TILED, "#define TILE 16 // The side."))
    assert found[(64,), (32,)].source == kernel(TILED, "#define TILE 32 // The side.")
    assert ((256,), (64,)) in found
    assert "Other values of n may have to be multiples of 32." in found[(64,), (32,)].cautions
    assert tiles(kernel("c[get_group_id(0) * TILE + get_local_id(0)] = 1;", "#define TILE 16"))
    assert ((64,), (128,)) not in found
    assert tiles(kernel(TILED), options="-w -D TILE=16")[(64,), (8,)].options == "-w -D TILE=8"


def test_a_larger_tile_counts_only_if_its_arguments_are_known():
    found = choices(macros, kernel(TILED, "#define TILE 16"), whole=(64,), local=(16,))
    assert {each.local_size[0] > 16 for each in found if each.needs_every_launch} == {True}


@pytest.mark.parametrize(
    ("body", "before", "run"),
    [
        ("c[i] = a[i + TILE];", "", {}),
        ("for (int s = 0; s < TILE; s++) c[get_group_id(0)] = a[i] / c[i];", "", {}),
        (TILED, "#define MAKE(o) kernel void o(global int *c) { *c = TILE; }\nMAKE(p)", {}),
        (TILED, "kernel void o(global int *c) { *c = TILE; }", {}),
        (TILED, "#ifdef OTHER\nkernel void o(global int *c) { *c = TILE; }\n#endif", {}),
        (TILED, "#if TILE > 8\n#define WIDE\n#endif", {}),
        (TILED, "", {"local_size": ()}),
    ],
)
def test_no_other_constant_is_changed_unasked(body, before, run):
    assert tiles(kernel(body, f"#define TILE 16\n{before}"), **run) == {}


def test_values_that_are_asked_for_are_tried_and_doubted_if_they_reach_other_kernels():
    source = kernel("c[i] = STEP;", "#ifndef STEP\n#define STEP 1\n#endif")
    found = choices(macros, source, options="-DSTEP=2", asked={"STEP": ["2", "4", "8"]})
    assert [(each.options, each.doubt) for each in found] == [
        ("-DSTEP=4", None),
        ("-DSTEP=8", None),
    ]
    shared = source + "kernel void o(global int *c) { *c = STEP; }"
    assert "other kernels" in choices(macros, shared, asked={"STEP": ["4"]})[0].doubt


def test_code_that_is_left_out_counts_as_another_kernel():
    helper = "float h(float x) { return pow(x, 2.f); }"
    other = "#ifdef OTHER\nkernel void o(global float *c) { *c = h(*c); }\n#endif"
    assert choices(products, kernel("c[i] = h(a[i]);", helper))
    assert not choices(products, kernel("c[i] = h(a[i]);", f"{helper}\n{other}"))


def test_no_fast_path_where_the_parameters_depend_on_a_macro():
    source = kernel("c[i] = n;").replace("int n", "\n#ifdef MASK\nint m,\n#endif\nint n")
    assert choices(constants, source, n=3) == []
