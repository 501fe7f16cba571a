"""Which lines are suspected on each type of device, and that each experiment runs.

Suspects follow from counts and addresses alone, so a GPU's can be tested on any device.
"""

import numpy as np
import pytest

from benchlib.explaining.explanation import suspects_of
from benchlib.explaining.functions import costly_functions

N = 256


def floats(count=N * N):
    return np.random.default_rng(0).random(count, "f")


@pytest.fixture
def suspected(traced):
    """For a GPU and then a CPU, the suspects by kind and first line."""

    def run(*arguments, units=1, **more):
        case, found = traced(*arguments, **more), []
        for is_gpu in True, False:
            case.setting = case.setting._replace(is_gpu=is_gpu, compute_units=units)
            case.setting = case.setting._replace(private_bytes=256)
            found.append({(each.kind, each.lines[0]): each for each in suspects_of(case)})
        experiments = {e for side in found for each in side.values() for e in each.experiments}
        for choice in {experiment.choice for experiment in experiments}:
            assert case.examiner.trial(choice).failure is None
        return found

    return run


PRODUCT = """kernel void k(global const float *a, global const float *b, global float *c, int n) {
    int %s = get_global_id(0), %s = get_global_id(1);
    float sum = 0;
    for (int k = 0; k < n; k++)
        sum += a[i * n + k] *
               b[k * n + j];
    c[i * n + j] = sum;
}"""


def test_a_matrix_product_with_its_axes_the_wrong_way(suspected):
    arguments = floats(), floats(), floats(), np.int32(N)
    gpu, cpu = suspected(PRODUCT % ("i", "j"), (N, 64), (32, 4), *arguments)
    assert list(gpu) == [("strided access", 5)]
    strided = gpu["strided access", 5]
    assert "read a[i * n + k] 1,024 bytes apart, and fetch 8 times" in strided.evidence
    assert strided.change == "Let axis 0 run over j, and axis 1 over i, and swap their global sizes"
    assert "Store b transposed" in cpu["strided access", 6].change


def test_a_matrix_product_with_its_axes_the_right_way(suspected):
    arguments = floats(), floats(), floats(), np.int32(N)
    gpu, cpu = suspected(PRODUCT % ("j", "i"), (N, N), (16, 16), *arguments)
    assert list(gpu) == [("rereads", 5)]
    assert "about 16 times" in gpu["rereads", 5].evidence
    assert "local memory" in gpu["rereads", 5].change
    assert "local memory" not in cpu["rereads", 5].change


def test_a_transpose_cannot_be_mended_by_its_axes(suspected):
    source = """kernel void k(global const float *in, global float *out) {
        local float tile[32][32];
        int x = get_global_id(0), y = get_global_id(1);
        out[x * 256 + y] = in[y * 256 + x];
        tile[x % 32][y % 32] = x;
    }"""
    gpu, cpu = suspected(source, (N, N), (32, 2), floats(), floats())
    for side in gpu, cpu:
        assert "would do the same to in[y * 256 + x]" in side["strided access", 4].change
    assert "32 take turns at one bank" in gpu["strided access", 5].evidence
    assert ("strided access", 5) not in cpu


def test_a_gather_a_sum_in_memory_and_a_histogram(suspected):
    source = """kernel void k(global const int *index, global const float *table,
                              global float2 *out, global int *bins) {
        int i = get_global_id(0);
        float x = table[index[i]];
        for (int j = 0; j < 8; j++)
            out[i].x = out[i].x * x + j;
        atomic_inc(bins + (int)(x * 16));
    }"""
    index = np.random.default_rng(0).integers(N * N, size=4_096, dtype="i")
    for side in suspected(source, (4_096,), (64,), index, floats(), floats(), np.zeros(16, "i")):
        expected = ("scattered access", 4), ("accumulates in memory", 6), ("contended atomics", 7)
        assert tuple(side) == expected
        assert all(each.experiments for each in side.values())


BRANCHES = """float f(float x) { return sin(x); } float g(float x) { return cos(x); }
kernel void k(global float *out) {
    int i = get_global_id(0); float x = i;
    %s
}"""


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        ("if (i % 8 == 0) out[i] = sin(x) * cos(x);", "idle work items"),
        ("if (i >= 512) return; out[i] = x;", "idle work items"),
        (
            "switch (i % 2) { case 0: x = f(x); break; default: x = g(x); } out[i] = x;",
            "divergence",
        ),
        ("for (int j = 0; j < i % 32; j++) x = sin(x); out[i] = x;", "divergence"),
        (
            "for (int j = 0; j < 8; j++) if ((i + j) % 2) x = sin(x); else x = cos(x); out[i] = x;",
            "divergence",
        ),
        (
            "for (int j = 0; j < 8; j++) if ((i / 32 + j) % 2) x = sin(x); out[i] = x;",
            None,
        ),
    ],
)
def test_work_items_that_wait(suspected, body, kind):
    gpu, _ = suspected(BRANCHES % body, (4_096,), (64,), floats())
    assert list(gpu) == ([(kind, 4)] if kind else [])


def test_a_small_launch_with_a_private_array_and_barriers_that_order_nothing(suspected):
    source = """kernel void k(global const float *in, global float *out) {
        float kept[64] = {0};
        int i = get_global_id(0);
        for (int j = 0; j < 256; j++) {
            kept[j * i % 64] += in[j * 64 + i];
            barrier(CLK_GLOBAL_MEM_FENCE);
        }
        out[i] = kept[i];
    }"""
    gpu, cpu = suspected(source, (64,), (64,), floats(), floats(), units=4)
    assert list(gpu) == [("too few work items", 4), ("needless barrier", 6), ("spills", 2)]
    assert ("too few work items", 4) in cpu
    assert cpu["spills", 2].experiments[0].is_mixed


def test_only_a_barrier_in_a_loop_without_stores_is_needless(suspected):
    source = """kernel void k(global float *out) {
        local float tile[64];
        int lane = get_local_id(0);
        float sum = 0;
        for (int i = 0; i < 4; i++) {
            tile[lane] = sum + lane;
            barrier(CLK_LOCAL_MEM_FENCE);
            for (int j = 0; j < 64; j++) {
                sum += tile[j];
                barrier(CLK_LOCAL_MEM_FENCE);
            }
        }
        out[get_global_id(0)] = sum;
    }"""
    gpu, _ = suspected(source, (1_024,), (64,), floats())
    assert [each.lines for each in gpu.values()] == [[10]]


def test_costly_math_and_its_look_alikes(suspected):
    source = """kernel void k(global float *out, image2d_t image, float power, float angle) {
        int i = get_global_id(0);
        float x = read_imagef(image, (int2)(i % 4, 0)).x, y = x;
        x = 0.5 * x + M_PI;
        x += pow(x, 2.0f) + pow(y, power);
        x += cos(angle);
        for (int j = 0; j < 4; j++) {
            x += exp(y) + x / 3;
            x += exp(x) + log(j + 1.0f) + pow(x, 0.3f) + x / 4 + sqrt(2.0f);
        }
        out[i] = x;
    }"""
    image = "image", np.ones((4, 4), "f")
    gpu, cpu = suspected(source, (1_024,), (64,), floats(), image, np.float32(3), np.float32(1))
    (math,) = gpu.values()
    assert sorted(math.lines) == [4, 4, 5, 5, 6, 8, 8]
    assert "write 0.5f and M_PI_F." in math.change
    assert "by itself, where power is 3." in math.change
    assert ("image reads", 3) in cpu


@pytest.mark.parametrize(("turns", "names"), [("4", "cos and exp"), ("exp(x)", None)])
def test_costly_functions_are_timed_unless_they_steer(traced, turns, names):
    body = f"x = exp(-x); for (int j = 0; j < {turns}; j++) out[i] += cos(x + j);"
    case = traced(BRANCHES % body, (256,), (64,), floats())
    functions = costly_functions(case)
    assert (functions and functions.names) == names
    assert not functions or not case.examiner.trial(functions.experiment.choice).failure


def test_what_only_looks_steady_or_private_is_no_suspect(suspected):
    source = """float weight(int i) { if (i / 64 % 2) return 1.5f; return 2.5f; }
    kernel void k(global float *a, float p) {
        int i = get_global_id(0);
        for (int turn = 0; turn < 4; turn++) {
            float x = a[i ^ 1];
            do { barrier(CLK_GLOBAL_MEM_FENCE); a[i] = sin(x); } while (0);
            barrier(CLK_GLOBAL_MEM_FENCE);
        }
        a[i] += erf(weight(i) * p);
    }"""
    assert suspected(source, (1_024,), (64,), floats(), np.float32(1)) == [{}, {}]


def test_groups_that_load_the_same_values_reread_them(suspected):
    source = """kernel void k(global const float *in, constant float *weights, global float *out) {
        float sum = 0;
        for (int j = 0; j < 16;)
            sum += in[j++ * 256 + get_global_id(0)] * weights[get_global_id(1)];
        out[get_global_id(1) * 256 + get_global_id(0)] = sum;
    }"""
    gpu, _ = suspected(source, (N, 8), (64, 1), floats(), floats(32), floats())
    assert "The launch loads each value of in[" in gpu["rereads", 4].evidence
    assert "about 8 times" in gpu["rereads", 4].evidence
    assert "local memory" not in gpu["rereads", 4].change


def test_no_private_sum_is_advised_for_a_buffer_that_is_passed_twice(traced):
    source = """kernel void k(global float *a, global float *c) {
        int i = get_global_id(0);
        for (int turn = 0; turn < 16; turn++) c[i] += a[i];
    }"""
    ones = np.ones(256, "f")
    for other, is_advised in (ones.copy(), True), (ones, False):
        kinds = [each.kind for each in suspects_of(traced(source, (256,), (64,), ones, other))]
        assert ("accumulates in memory" in kinds) == is_advised
