"""Kernels that are wrong, and right ones that look like them."""

import numpy as np

from benchlib.explaining.findings import out_of_bounds, race


def zeros(count):
    return np.zeros(count, "f")


def found(kind, case):
    return {finding.lines[0]: finding for finding in kind.find(case)}


def test_any_work_item_that_leaves_its_memory_is_named(traced):
    source = """float get(global const float *p, int i) { return p[i]; }
    kernel void k(global const float *a, global const float *b, global float *out,
                  constant float *table) {
        local float first[64], second[64];
        int i = get_global_id(0), lane = get_local_id(0);
        first[lane] = second[lane] = get(a, i) + get(b, i);
        barrier(CLK_LOCAL_MEM_FENCE);
        float sum = i == 70001 ? first[lane + 15] : second[lane];
        for (int j = 0; j < 100; j++) sum += a[i == 50000 && j == 99 ? -1 : j];
        global const float *before = b - 1, *end = &b[128000];
        out[i] = sum + before[i + 1] + end[-1];
        first[lane] = table[i == 7 ? 3 : 2];
    }"""
    case = traced(
        source, (128_000,), (64,), zeros(128_000), zeros(128_000), zeros(127_998), zeros(3)
    )
    faults = found(out_of_bounds, case)
    assert sorted(faults) == [8, 9, 11, 12]
    assert "first, which has 64 elements" in faults[8].text
    assert "work item 70001 reads element 64" in faults[8].text
    assert "work item 50000 reads element -1" in faults[9].text
    assert "work item 127998 writes element 127,998, and work item 127999" in faults[11].text


def test_races_are_named_with_both_work_items(traced):
    source = """kernel void k(global float *a, global float *sum, global int *last,
                              global const float *in, global float *same) {
        local float tile[64];
        int i = get_global_id(0), lane = get_local_id(0);
        tile[lane] = i + 1;
        a[i] = tile[63 - lane] + 1;
        sum[0] += 1;
        last[0] = i + 1;
        same[i] = in[(i + 64) % 128] + 1;
        if (atomic_inc(last + 1) < 5) a[i] = 0;
    }"""
    twice = zeros(128)
    case = traced(source, (128,), (64,), zeros(128), zeros(1), np.zeros(2, "i"), twice, twice)
    faults = found(race, case)
    assert sorted(faults) == [5, 7, 8, 9]
    assert faults[5].lines == [5, 6]
    assert "work item 0 writes element 0 of tile" in faults[5].text
    assert "work item 63 reads it" in faults[5].text
    assert "Put a barrier" in faults[5].text
    assert "atomic" in faults[7].text


def test_harmless_sharing_is_no_race(traced):
    source = """kernel void k(global float *a, global int *flags, global float2 *pairs,
                              global int *counter, global float *row) {
        local float tile[64];
        int i = get_global_id(0), lane = get_local_id(0);
        tile[lane] = i + 1;
        barrier(CLK_LOCAL_MEM_FENCE);
        a[i] = tile[63 - lane];
        flags[0] = get_global_size(0);
        if (!flags[1]) flags[1] = 1;
        if (i % 2) pairs[i / 2].x = i; else pairs[i / 2].y = i;
        atomic_add(counter, i);
        row[i] = min(row[i], row[0] + 1);
        flags[2] |= 4;
        vstore2((int2)(7), 2, flags);
        if (atomic_inc(flags + 3) == 127) flags[6] = a[0];
    }"""
    buffers = zeros(128), np.zeros(7, "i"), zeros(128), np.zeros(1, "i"), np.arange(128, dtype="f")
    assert not found(race, traced(source, (128,), (64,), *buffers))
