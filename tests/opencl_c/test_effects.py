import random

import numpy as np
import pytest

from benchlib.opencl_c.effects import Program
from benchlib.opencl_c.preprocessor import readings
from benchlib.opencl_c.tokens import lines

PARAMETERS = "global float *a, int n, global float *b, int m"
N, M = 1 << 1, 1 << 3
HELPERS = """
#define LEFT(p) p[i - 1]
#define SWAP(x, y) { float t = x; x = y; y = t; }
typedef struct { global float *to; int at; } Place;
typedef struct { float x; char tag; } Item;
float get(global const float *p, int at) { return p[at]; }
void put(global float *p, float v) { *p = v; }
global float *pick(global float *p, global float *q, int c) { if (c) return p; return q; }
void bump(int *at) { ++*at; }
"""


def effects(body, parameters=PARAMETERS, before=HELPERS):
    source = f"{before}\nkernel void k({parameters}) {{ int i = get_global_id(0); {body} }}"
    return Program(readings(source)).effects("k")


def letters(use):
    """In capitals if each work item keeps to its own element."""
    found = "r" * use.reads + "w" * use.writes
    return found.upper() if use.element_bytes else found


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("b[i] = a[i];", "R W"),
        ("if (i >= n) return; b[i] += a[get_global_id(0)] == 2;", "R RW"),
        ("b[i] = LEFT(a);", "r W"),
        ("b[i] = a[i] + a[i + 1];", "r W"),
        ("SWAP(a[i], b[i]);", "RW RW"),
        ("put(b + i, get(a, i));", "R W"),
        ("put(&i[b], get(a, i) + get(a, n));", "r W"),
        ("*pick(a, b, n) = 0;", "w w"),
        ("Place p = {b, i}; p.to[p.at] = 1;", " w"),
        ("global float *both[2] = {a, a}; both[n] = b; both[m][i] = 1;", "w w"),
        ("global float *p = a, **at = &p; *at = b; p[i] = 1;", "w w"),
        ("global float *p = a; while (n--) { p[i] = 0; p = b; }", "W W"),
        ("bump(&i); b[i] = 0;", " w"),
        ("b[i] = 0; i = n - i; n = a[i];", "r w"),
        ("b[i++] = 0;", " w"),
        ("uchar j = i; b[j] = 0;", " w"),
        ("{ int i = n; b[i] = 0; } a[i] = 0;", "W w"),
        ("b[(int)a[i]] = 0;", "R w"),
        ("*(b + (int)a[i]) = 0;", "R w"),
        ("b[2 * i] = b[2 * i + 1]; a[2 * i] = a[2 * i + 2];", "rw RW"),
        ("((global float4 *)b)[i].x = ((global float2 *)a)[i][1] + a[i];", "r W"),
        ("*(global float4 *)(b + i) = 0;", " w"),
        ("for (int j = i; j < n; j += get_global_size(0)) b[j] = a[j];", "R W"),
        ("for (int j = i; j < n; j += m) b[j] = 0;", " w"),
        ("b[get_group_id(0) * get_local_size(0) + get_local_id(0)] = a[get_local_id(0)];", "r W"),
        ("vstore4(vload4(i, a), i, b);", "r w"),
        ("atomic_inc((global int *)b); sincos(1.0f, a + i);", "w rw"),
        ("n = sizeof(a[i]++) + (b == 0);", " "),
    ],
)
def test_what_a_kernel_may_do_to_its_buffers(body, expected):
    assert " ".join(map(letters, effects(body).uses)) == expected


@pytest.mark.parametrize(
    ("body", "fills", "placed_by"),
    [
        ("b[i] = 0;", True, 0),
        ("int k = 0; while (a[k] > 0) { if (k > m) break; k++; } b[i] = k;", True, 0),
        ("if (i < n) b[i] = m;", False, N),
        ("if (i >= n) return; b[i * m] = 0;", False, N | M),
        ("if (i % 2) b[i] = 0;", False, 0),
        ("i % 2 && (b[i] = 1);", False, 0),
        ("b[2 * i] = 0;", False, 0),
        ("((global Item *)b)[i].x = 0;", False, 0),
        ("if (a[i] > 0) b[i] = 0;", False, None),
        ("if (a[i] > 0) return; b[i] = 0;", False, None),
        ("if (a[i] > 0) goto end; b[i] = 0; end: ;", False, None),
        ("int j = 0; if (a[i] > 0) j = 1; if (j) b[i] = 0;", False, None),
        ("for (int j = 0; j < 4; j++) { b[4 * i + j] = 0; if (a[j] > 0) break; }", False, None),
        ("do switch (n) { case 1: if (a[i]) continue; } while (b[i] = 0);", False, None),
        ("int j[2] = {0, 0}; j[a[i] > 0] = 1; b[j[0]] = 0;", False, None),
        ("b[(int)fabs(get(a, i))] = 0;", False, None),
    ],
)
def test_what_decides_the_bytes_that_it_writes(body, fills, placed_by):
    use = effects(body).uses[1]
    assert (use.fills, use.placed_by) == (fills, placed_by)


def test_an_element_has_its_size_its_axes_and_its_shifts():
    def element(body):
        use = effects(body).uses[1]
        return use.element_bytes, use.axes, use.shifted_by

    assert element("((global Item *)b)[i].tag = 0;") == (8, 1, 0)
    assert element("((global float3 *)b)[i] = 0;") == (16, 1, 0)
    assert element("b[get_global_id(1) * get_global_size(0) + i] = 0;") == (4, 2, 0)
    assert element("*((global float *)((global char *)b + m) + i) = 0;") == (4, 1, M)
    assert element("b[get_global_id(1) * n + i] = 0;") == (4, 1, N)
    packed = "struct __attribute__((packed)) P { float x; char tag; };"
    assert element(f"{packed} ((global struct P *)b)[i].x = 0;") == (0, 0, 0)


@pytest.mark.parametrize(
    ("body", "by_group", "by_size"),
    [
        ("b[i] = 0;", False, False),
        ("b[i] = get_global_size(0);", False, True),
        ("b[get_group_id(0)] = 0;", True, False),
        ("b[i] = get_num_groups(0);", True, True),
        ("barrier(CLK_GLOBAL_MEM_FENCE);", True, False),
        ("local float t[4]; t[0] = 1;", True, False),
        ("b[i] = sub_group_reduce_add(1);", True, False),
    ],
)
def test_whether_it_depends_on_its_sizes(body, by_group, by_size):
    assert (effects(body).by_group, bool(effects(body).by_size)) == (by_group, by_size)


def test_a_fixed_group_is_a_dependence():
    assert effects("", before="__attribute__((reqd_work_group_size(1, 1, 1)))").by_group


def test_images_count_as_buffers_and_local_memory_does_not():
    parameters = "read_only image2d_t a, local int *t, sampler_t s, write_only image2d_t b"
    found = effects("write_imagef(b, (int2)(i, 0), read_imagef(a, s, (int2)(0)));", parameters)
    assert ([*map(letters, found.uses)], found.local_memory) == (["r", "w"], True)


def test_only_an_unchanged_value_is_moved():
    assert effects("float v = a[i]; put(b + i, v);").moves
    for body in "b[i] = -a[i];", "b[i] = (int)a[i];", "b[i] = n ? a[i] : 0;", "b[i] = 0;":
        assert not effects(body).moves


@pytest.mark.parametrize(
    ("body", "before"),
    [
        ("elsewhere(a);", "void elsewhere(global float *);"),
        ("mystery(a);", ""),
        ('printf("%d", i);', ""),
        ("*(global float *)(ulong)n = 0;", ""),
        ("**(global float *global *)a = 0;", ""),
        ("union { ulong n; global float *p; } u; u.n = n; *u.p = 0;", ""),
        ("b[i] = launches++;", "global int launches;"),
        ("static global int launches; b[i] = launches++;", ""),
        ('asm volatile("st.global.f32 [%0], 0;" :: "l"(a));', ""),
        ("atomic_add(a, 1);", "__attribute__((overloadable)) void atomic_add(int *p, int v) {}"),
        ("again(a);", "void again(global float *p) { again(p); }"),
        ("b[AT] = 0;", "#ifdef __NV_CL_C_VERSION\n#define AT 0\n#else\n#define AT i\n#endif"),
        ("static int launches[4]; b[i] = launches[i]++;", ""),
        ("__typeof__(*b) *p = b; p[i] += 1;", ""),
        ("drivers_type *p = b; p[i] += 1;", ""),
        ("drivers_type *p; p = b; p[i] += 1;", ""),
        ("{ enum {i = 0}; b[i] = a[i]; }", ""),
        ("b[i] = 0;", "#pragma pack(1)"),
        ("b[i] = 0;", '_Pragma("pack(push, 1)")'),
        ("b[AT] = 0;", '#define AT 0\n#pragma push_macro("AT")'),
        ("b[i] = 0;", "#if 0\n#elifdef X\n#endif"),
        ("b[i] = 0;", "#include_next <a.h>"),
        ("b[AT] = 0;", "#ifdef as_float\n#define AT 0\n#else\n#define AT i\n#endif"),
        (
            "\n#if cl_khr_fp64\nb[0] = 0;\n#endif\n",
            "#ifndef cl_khr_fp64\n#define cl_khr_fp64 0\n#endif",
        ),
        (f"b[i] = {'(' * 5000}1{')' * 5000};", ""),
    ],
    ids=lambda text: text[:30],
)
def test_what_cannot_be_followed_is_unknown(body, before):
    assert effects(body, before=before) is None


def test_a_static_variable_is_state_unless_it_is_a_constant_of_the_program():
    def is_stateless(source):
        return Program(readings(source)).is_stateless()

    assert not is_stateless("kernel void k(global int *a) { static int n; *a = n++; }")
    assert is_stateless("static constant int n = 1; static int f(void) { return n; }")
    assert effects("static const float t[2] = {1, 2}; b[i] = t[n];")


def test_damaged_sources_raise_nothing():
    dice = random.Random(2)
    body = "for (int j = 0; j < n; j++) { Place p = {b, j}; put(p.to + i, n ? LEFT(a) : 1); }"
    source = f"{HELPERS}\n#if N\n#endif\nkernel void k({PARAMETERS}) {{ int i = 0; {body} }}"
    words = [word for line in lines(source, "") for word in (*(t.text for t in line), "\n")]
    known = 0
    for _ in range(400):
        damaged = words.copy()
        for _ in range(dice.randint(1, 2)):
            at = dice.randrange(len(damaged))
            damaged[at : at + dice.randrange(3)] = dice.sample(words, dice.randrange(3))
        text = " ".join(damaged).replace("LEFT ( p", "LEFT( p").replace("SWAP (", "SWAP(")
        known += Program(readings(text)).effects("k") is not None
    assert 20 < known < 380


ITEMS = 16


def random_body(dice):
    """Indices stay within 4 × ITEMS, and values within 0 to 7."""

    def index():
        others = ["j", "(i + 1) % 16", "n", "i + m", "2 * i", "2 * i + 1", "i / 2", "(int)a[i]"]
        return dice.choice(["i"] * 8 + others)

    def place():
        pointer = dice.choice(["a", "b", "b", "p"])
        return dice.choice([f"{pointer}[{index()}]", f"*({pointer} + {index()})"])

    def statement(depth):
        condition = dice.choice(["i < n", "i % 2", "m", f"{place()} > 3", "j > 3"])
        simple = [
            *[f"{place()} = 7;", f"put(&{place()}, 7);", f"v = {place()};", f"{place()} = v;"] * 2,
            *[f"j = {index()} % 16;", "p = a;", "p = pick(a, b, m);", f"if ({condition}) return;"],
        ]
        if depth and dice.random() < 0.3:
            opening = dice.choice([f"if ({condition})", "for (int k = 0; k < n; k++)"])
            return f"{opening} {{ {statement(depth - 1)} {statement(depth - 1)} }}"
        return dice.choice(simple)

    statements = " ".join(statement(2) for _ in range(dice.randint(1, 3)))
    return f"int j = i; float v = 7; global float *p = b; {statements}"


@pytest.mark.device
def test_no_work_item_does_more_than_its_source_allows(context):
    """Each work item runs alone, on numbers with a fraction, which no write of 7 leaves alone."""
    import pyopencl as cl

    dice, queue = random.Random(3), cl.CommandQueue(context)
    bodies = [random_body(dice) for _ in range(150)]
    cases = "".join(f"case {at}: {{ {body} }} break;\n" for at, body in enumerate(bodies))
    source = f"kernel void k({PARAMETERS}, int which, int i) {{ switch (which) {{ {cases} }} }}"
    kernel = cl.Program(context, HELPERS + source).build().k
    buffers = [cl.Buffer(context, cl.mem_flags.READ_WRITE, 16 * ITEMS) for _ in "ab"]

    def run(which, item, before, n, m):
        after = np.empty_like(before)
        for buffer, row in zip(buffers, before, strict=True):
            cl.enqueue_copy(queue, buffer, row)
        kernel(queue, (1,), None, buffers[0], np.int32(n), buffers[1], *np.int32([m, which, item]))
        for buffer, row in zip(buffers, after, strict=True):
            cl.enqueue_copy(queue, row, buffer)
        return after

    numbers, fills = np.random.default_rng(3), 0
    for which, body in enumerate(bodies):
        for side, use in enumerate(effects(body).uses):
            item, n, m = dice.randrange(ITEMS), dice.randrange(ITEMS), dice.randrange(2)
            m = 0 if use.shifted_by else m
            before, other = numbers.random((2, 2, 4 * ITEMS), np.float32) * 6.9
            after = run(which, item, before, n, m)
            written = {*np.flatnonzero(after[side] != before[side])}
            own = {*range(item * use.element_bytes // 4, (item + 1) * use.element_bytes // 4)}
            assert use.writes or not written, body
            assert not own or use.shifted_by & N or written <= own, body
            if "= v" not in body:  # Which may write what is there.
                fills += use.fills and bool(own)
                assert not use.fills or use.shifted_by & N or written == own, body
                if use.placed_by is not None:
                    free = n + (not use.placed_by & N), m if use.placed_by & M else 1 - m
                    again = run(which, item, other, *free)
                    assert {*np.flatnonzero(again[side] != other[side])} == written, body
            if not use.reads or (own and not use.shifted_by & N):
                unread = [at for at in range(4 * ITEMS) if at not in own or not use.reads]
                other = before.copy()
                other[side, unread] = 7 - before[side, unread]
                again = run(which, item, other, n, m)
                assert ((again == after) | ((after == before) & (again == other))).all(), body
    assert fills > 5
