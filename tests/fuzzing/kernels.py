"""The kernels of all generated programs, each beside what it is known to do."""

from collections.abc import Callable
from typing import NamedTuple


class Use(NamedTuple):
    """What a kernel does to one buffer."""

    reads: bool
    writes: bool
    elements: Callable | None
    """Those that the work item `i` touches, given the scalar `n`. None stands for any."""
    surely: bool = True


def own(i, n):
    return [i]


def pair(i, n):
    return [2 * i, 2 * i + 1]


def writes(elements):
    return Use(False, True, elements)


READ, WRITE, UPDATE = Use(True, False, own), writes(own), Use(True, True, own)
READ_ANY, UPDATE_ANY = Use(True, False, None), Use(True, True, None)
MAY_WRITE, WRITE_BELOW_N = Use(False, True, own, False), writes(lambda i, n: [i] * (i < n))

HELPERS = """
#define LEFT(p) p[(i + 15) % 16]
#define WIDTH get_global_size(0)
#define PUT(place, value) place = value
uint next(global const uint *p, uint at) { return p[(at + 1) % 16]; }
void scale(global const uint *p) { *(global uint *)p *= 7; }
void turn(uint *at) { *at ^= 1; }
uint lane(void) { return get_local_id(0); }
uint width(void) { return get_global_size(0); }
"""

KERNELS = {
    "bump": ("a[i] = a[i] * 5 + n + 1;", UPDATE),
    "bump_below": ("if (i < n) a[i] = a[i] * 9 + 2;", UPDATE),
    "blend": ("b[i] = a[i] * 3 + n + 1;", READ, WRITE),
    "add": ("b[i] = b[i] * 3 + a[i];", READ, UPDATE),
    "split": ("b[i] = a[i] + 1; c[i] = a[i] * 7;", READ, WRITE, WRITE),
    "move": ("b[i] = a[i];", READ, WRITE),
    # These look like `move` or `blend`, but write less, or something else, or elsewhere.
    "move_below": ("if (i >= n) return; b[i] = a[i];", READ, WRITE_BELOW_N),
    "move_byte": ("uchar x = a[i]; b[i] = x;", READ, WRITE),
    "move_turned": ("uint j = i; turn(&j); b[i] = a[j];", READ_ANY, WRITE),
    "move_odd": ("uint x = a[i]; if (x & 4) b[i] = x;", READ, MAY_WRITE),
    "blend_below": ("i < n && (b[i] = a[i] * 3 + 1);", READ, WRITE_BELOW_N),
    "blend_even": ("if (i % 2 == 0) PUT(b[i], a[i] + n);", READ, writes(lambda i, n: [i][i % 2 :])),
    "blend_partner": ("b[i ^ (n & 1)] = a[i] + 5;", READ, writes(lambda i, n: [i ^ (n & 1)])),
    "blend_shifted": ("b += n; b[i] = a[i] + 9;", READ, writes(lambda i, n: [i + n])),
    "blend_pairs": ("((global uint2 *)b)[i] = (uint2)(a[i], n);", READ, writes(pair)),
    "blend_and_scale": ("b[i] = a[i] + 3; scale(a + i);", UPDATE, WRITE),
    "count": ("atomic_add(b + a[i] % 16, a[i]);", READ, UPDATE_ANY),
    # These read their neighbours.
    "by_macro": ("b[i] = a[i] + 3 * LEFT(a);", READ_ANY, WRITE),
    "by_helper": ("b[i] = b[i] * 3 + next(a, i);", READ_ANY, UPDATE),
    "by_alias": ("global uint *p = a; if (i < 15) p++; b[i] = p[i] + a[i];", READ_ANY, WRITE),
    # These depend on their sizes.
    "by_group": ("b[i] = a[i] + get_group_id(0);", READ, WRITE),
    "by_lane": ("b[i] = b[i] * 3 + a[i] + lane();", READ, UPDATE),
    "by_size": ("b[i] = a[i] * 3 + WIDTH;", READ, WRITE),
    "by_width": ("b[i] = b[i] * 3 + a[i] + width();", READ, UPDATE),
    "grid": ("i += get_global_id(1) * WIDTH; b[i] = b[i] * 3 + a[i];", READ, UPDATE),
    "by_tile": (
        "local uint t[64]; t[lane()] = a[i]; barrier(CLK_LOCAL_MEM_FENCE); b[i] = t[0] + a[i];",
        READ,
        WRITE,
    ),
    "sample": ("b[i] = b[i] * 3 + read_imageui(a, (int2)(i % 8, i / 8)).x;", READ, UPDATE),
    "paint": ("write_imageui(b, (int2)(i % 8, i / 8), (uint4)(a[i] + n));", READ, WRITE),
}
"""By name, the body and a `Use` for each of the buffers a, b and c."""
IMAGES = {("sample", "a"): "read_only image2d_t ", ("paint", "b"): "write_only image2d_t "}
CHAINABLE = [name for name in KERNELS if name not in ("by_tile", "sample", "paint")]
SLOTS = 8

WITH_HEADER = """
#include "factor.h"
kernel void bump(global uint *a, uint n) { a[get_global_id(0)] *= FACTOR; }
"""


def uses(name):
    return KERNELS[name][1:]


def _function(name, more=""):
    body, *buffers = KERNELS[name]
    pointers = [IMAGES.get((name, x), "global uint *") + x for x in "abc"[: len(buffers)]]
    parameters = f"{', '.join(pointers)}, uint n{more}"
    return f"void {name}({parameters}) {{ uint i = get_global_id(0); {body} }}\n"


def source():
    return HELPERS + "".join(f"kernel {_function(name)}" for name in KERNELS)


def chain_source():
    """One kernel that stands for any that a user would write: fused, looped or padded.

    Each work item goes through a script of kernels, whose rows are (kernel, a, b, c, n). Those
    beyond the `true` size return at once.
    """
    functions = "".join(_function(name, ", uint size") for name in CHAINABLE)
    cases = ""
    for number, name in enumerate(CHAINABLE):
        buffers = "".join(f"slots[row[{at + 1}]], " for at in range(len(uses(name))))
        cases += f"case {number}: {name}({buffers}row[4], size); break;\n"
    slots = [f"s{number}" for number in range(SLOTS)]
    return f"""{HELPERS}{functions.replace("WIDTH", "size").replace("width()", "size")}
    kernel void chain({"".join(f"global uint *{slot}, " for slot in slots)}
                      global const uint *row, uint rows, uint true0, uint true1, uint size) {{
        global uint *slots[] = {{{", ".join(slots)}}};
        if (get_global_id(0) - get_global_offset(0) >= true0 || get_global_id(1) >= true1) return;
        for (; rows--; row += 5) switch (row[0]) {{ {cases} }}
    }}"""
