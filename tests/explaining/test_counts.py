"""What a traced launch counts, against arithmetic and against Oclgrind."""

import numpy as np
import pytest

from benchlib.explaining.examiner import Refusal
from benchlib.explaining.limit import footprint
from benchlib.explaining.lines import lines_of
from tests.explaining import oclgrind
from tests.support import unavailable

TANGLED = """
#define AT(p, i) p[(i) % N]
#undef cl_khr_fp64
#if defined(cl_khr_global_int32_base_atomics) && !defined(cl_khr_fp64) && CL_VERSION_1_1
typedef struct { float2 place; struct { int hits[2]; } inner; } Body;
#else
#error the driver's macros were guessed
#endif
float pick(global const float *from, int i);
__attribute__((overloadable)) float twice(float x) { return 2 * x; }
__attribute__((overloadable)) float twice(local const float *x) { return 2 * *x; }
float pick(global const float *from, int i) { return i % 3 ? AT(from, i) : 0; }
int nothing(void) { return 0; }
kernel void unused(global int *p) { async_work_group_copy((local int *)0, p, 1, 0); }
kernel void mark(global int *flags) { flags[get_global_id(0) - 8] = 1; }

kernel void k(global const float *a, global const float *b, global Body *bodies,
              global float *out, global int *flags, local float *given, constant float *table)
{
    local float tile[4][8];
    local int hits;
    int i = get_global_id(0) - 8, lane = get_local_id(0) + nothing();
    if (lane == 0) hits = 0;
    tile[lane / 8][lane % 8] = given[lane] = pick(a, i) + pick(b, i) + table[1];
    barrier(CLK_LOCAL_MEM_FENCE);
    atomic_inc(&hits);
    if (i >= 90) return;
    global Body *body = bodies + i;
    global const float *p = a, *end = a + i % 5;
    float sum = twice(&tile[0][1]) + twice(given[2]) + sizeof(a[i]);
    while (p < end && *p >= 0) sum += *p++;
    #pragma unroll 2
    for (int j = 0; j < 6; j++) {
        if (j == i % 7) continue;
        switch (j) {
        case 0: sum += vload4(j, b).y;
        case 1: body->inner.hits[j]++; break;
        default: sum += body->place.x;
        }
    }
    do sum += b[1]; while (0);
    body->place.y = sum;
    vstore2((float2)(sum, fract(sum, out + 3 * i + 2)), 0, out + 3 * i);
    mark(flags);
}
"""


def floats(count):
    return np.arange(count, dtype="f")


@pytest.mark.peer
def test_counts_are_oclgrinds(traced, tmp_path):
    if not oclgrind.IS_INSTALLED:
        unavailable("Oclgrind")
    buffers = floats(96), floats(96), floats(4 * 96), floats(3 * 96), np.zeros(96, "i")
    case = traced(
        TANGLED, (96,), (32,), *buffers, ("local", 128), floats(2), options="-D N=96", offset=(8,)
    )
    lines = lines_of(case)
    ours = [
        sum(getattr(n, f"{side}_bytes") for n in lines) for side in ("loaded", "stored", "local")
    ]
    plugin = oclgrind.build_plugin(tmp_path)
    assert tuple(ours) == oclgrind.counts(case.examiner.main.folder, plugin)
    assert case.difference is None


def test_each_line_has_its_own_figures_for_all_groups(traced):
    source = """kernel void k(global const float *a, global const float4 *b, global float *c) {
        int x = get_global_id(0), y = get_global_id(1);
        if (x >= 300) return;
        float sum = 0;
        for (int i = 0; i < y % 200; i++)
            sum += a[x * 200 + i];
        c[y * 300 + x] +=
            sum + b[y].x;
    }"""
    case = traced(source, (320, 400), (32, 4), floats(60_000), floats(1_600), floats(120_000))
    lines = {line.line: line for line in lines_of(case)}
    turns = 300 * sum(y % 200 for y in range(400))
    figures = {n: (e.runs, e.work_items, e.loaded_bytes, e.stored_bytes) for n, e in lines.items()}
    assert figures[2] == (128_000, 128_000, 0, 0)
    assert figures[6] == (turns, 300 * 398, 4 * turns, 0)
    assert figures[7] == (120_000, 120_000, 480_000, 480_000)
    assert figures[8] == (120_000, 120_000, 16 * 120_000, 0)
    assert [lines[n].stride_bytes for n in (6, 7, 8)] == [800, 4, 0]
    assert (round(lines[6].reuse), lines[7].reuse) == (4, 1)


def test_the_drivers_own_local_size_is_used_and_an_image_counts_by_pixels(traced):
    source = """float red(read_only image2d_t from, int2 at) { return read_imagef(from, at).x; }
    kernel void k(read_only image2d_t image, global int *out) {
        int x = get_global_id(0), y = get_global_id(1);
        out[y * 48 + x] = get_local_size(0) + 100 * get_local_size(1)
            + red(image, (int2)(x, y));
    }"""
    image = "image", np.ones((6, 48, 4), "f")
    case = traced(source, (48, 6), None, image, np.zeros(288, "i"))
    assert case.difference is None
    assert lines_of(case)[0].loaded_bytes == 288 * 16


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("event_t e = async_work_group_copy(t, a, 4, 0); wait_group_events(1, &e);", "async_work"),
        ("__typeof__(t[0] + 1) x = 1; a[0] = x;", "cannot be followed"),
    ],
)
def test_what_cannot_be_followed_is_refused(traced, body, cause):
    source = f"kernel void k(global float *a) {{ local float t[4]; {body} }}"
    with pytest.raises(Refusal, match=cause):
        traced(source, (4,), (4,), floats(4))


def test_a_return_before_barriers_leaves_the_counts_right(traced):
    source = """kernel void k(global const float *a, global float *out, int upsample) {
        local float bl[64];
        enum { FIRST };
        int lane = get_local_id(0);
        if (get_group_id(0) * 64 >= upsample) return;
        bl[lane] = a[get_global_id(0)];
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int step = 32; step; step >>= 1) {
            if (lane < step) bl[lane] += bl[lane + step];
            barrier(CLK_LOCAL_MEM_FENCE);
        }
        while (lane >= 0 &&
               a[lane] < 0) lane--;
        if (lane != FIRST) return;
        out[get_group_id(0)] = bl[0];
    }"""
    case = traced(source, (4_096,), (64,), floats(4_096), floats(64), np.int32(4_096))
    lines = {line.line: line for line in lines_of(case)}
    assert (lines[15].runs, lines[15].stored_bytes) == (64, 256)
    assert (lines[13].runs, lines[13].loaded_bytes) == (4_096, 4 * 4_096)


def test_the_limit_counts_each_byte_once_and_not_what_lies_between(traced):
    source = """kernel void k(global const float *table, global const float *in,
                              global const float *again, global float *out) {
        int i = get_global_id(0);
        out[i] = table[get_local_id(0) * 1024] + in[i] + in[i ^ 1] + again[i];
    }"""
    twice = floats(65_536)
    moved = footprint(
        traced(source, (65_536,), (64,), floats(65_536), twice, twice, floats(65_536))
    )
    assert 2 * twice.nbytes <= moved.size <= 2 * twice.nbytes + 256
