import pytest

from benchlib.intercept.kernel_text import describe_kernels, template


def kernel(body, parameters="global float *a, int n, global float *b"):
    return describe_kernels(f"__kernel void k({parameters}) {{ {body} }} /* }} a[0] = 1 */")["k"]


@pytest.mark.parametrize(
    ("body", "elementwise", "access"),
    [
        ("int i = get_global_id(0); if (i >= n) return; b[i] = a[i] == 2;", True, "rw"),
        ("a[get_global_id(0)] += b[ get_global_id(0) ];", True, "wr"),
        ("int i = get_global_id(0); b[i].x++; n = a[i] <= 1;", True, "rw"),
        ("int i = get_global_id(0); b[i] = a[i + 1];", False, "rw"),
        ("int i = get_global_id(0); b[(int)a[i]] = 0;", False, "rw"),
        ("int i = n - get_global_id(0); b[i] = a[i];", False, "rw"),
        ("int i = get_global_id(0); *(b + i) = 0; i = n - i; n = a[i];", False, "r?"),
        ("int i = get_global_id(0); b[i].at[0] += 1; (a[i])++;", True, "?w"),
        ("int i = get_global_id(0); SWAP(a[i], b[i]);", True, "??"),
        ("int i = get_global_id(0); b[i] = a[i] + blur(a, i);", False, "?w"),
        ("for (int i = 0; i < n; i++) b[i] = a[i];", False, "rw"),
        ("int i = get_global_id(0); atomic_inc(&b[i]); update(a);", False, "??"),
    ],
)
def test_what_a_kernel_does_to_its_buffers(body, elementwise, access):
    assert kernel(body) == (elementwise, access)


def test_declarations_count_and_local_memory_is_no_buffer():
    declared = "const global int *a, local int *t, global int *const b, write_only image2d_t c"
    assert kernel("f(a, b);", declared).access == "r?w"


def test_a_template_leaves_out_numbers_and_comments_only():
    def of(value, kind="float4", options=""):
        return template(f"kernel void k({kind} x) {{ x *= {value}; }} // {value}", options)

    assert of("0.25f") == of("-1e-07f") == of("0x1F") == of(".5")
    assert of(1, options="-DN=4") == of(1, options="-DN=16") != of(1, options="-DM=4")
    assert of("1; local float t[8]") != of("1; local float t[16]")
    assert len({of(1), of(1, "float8"), of("x"), of("1 + x")}) == 4
