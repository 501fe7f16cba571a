"""Slow kernels with known fixes: CASES[name](fixed, gpu). Model-written and model-labelled.

Both forms change the same buffers to the same values, up to rounding. In the cases named in
REORDERED, the fix sorts the input, so the output has the same values in another order.
In a source, a line that starts with "-" is only in the slow form, and one with "+" only in the
fixed. The slow form marks the lines to blame with "// cause".
"""

import numpy as np

CASES = {}
REORDERED = {"relax_mesh", "attenuation", "price_paths"}
i32, u32, f32 = np.int32, np.uint32, np.float32


def rng(seed=0):
    return np.random.default_rng(seed)


def rand(*shape, seed=0):
    return rng(seed).random(shape, f32)


def zeros(*shape, dtype=f32):
    return np.zeros(shape, dtype)


def case(kind):
    def register(make):
        def f(fixed, gpu):
            text, global_size, local_size, arguments, *options = make(fixed, gpu)
            mine, other = ("+", "-") if fixed else ("-", "+")
            lines = [x for x in text.strip("\n").splitlines() if not x.startswith(other)]
            source = "".join((x[1:] if x.startswith((mine, " ")) else x) + "\n" for x in lines)
            return {
                "kind": kind,
                "source": source,
                "name": make.__name__,
                "options": "".join(options),
                "global_size": global_size,
                "local_size": local_size,
                "arguments": arguments,
            }

        CASES[make.__name__] = f
        return make

    return register


def integers(top, *shape, dtype=i32, seed=0):
    return rng(seed).integers(0, top, shape, dtype)


# ---------------------------------------------------------------- strided access


@case("strided access")
def wave_step(fixed, gpu):
    n = 288 if gpu else 160
    source = """
 #define AT(a, i, j, k) a[((i) * N + (j)) * N + (k)]

 kernel void wave_step(global const float *now, global float *old, float c2)
 {
-    const int i = get_global_id(0), j = get_global_id(1), k = get_global_id(2);
+    const int k = get_global_id(0), j = get_global_id(1), i = get_global_id(2);
     if (min(i, min(j, k)) < 1 || max(i, max(j, k)) > N - 2) return;
-    float mid = AT(now, i, j, k);  // cause
-    float lap = AT(now, i - 1, j, k) + AT(now, i + 1, j, k);  // cause
-    lap += AT(now, i, j - 1, k) + AT(now, i, j + 1, k);  // cause
-    lap += AT(now, i, j, k - 1) + AT(now, i, j, k + 1);  // cause
-    AT(old, i, j, k) = 2 * mid - AT(old, i, j, k) + c2 * (lap - 6 * mid);  // cause
+    float mid = AT(now, i, j, k);
+    float lap = AT(now, i - 1, j, k) + AT(now, i + 1, j, k);
+    lap += AT(now, i, j - 1, k) + AT(now, i, j + 1, k);
+    lap += AT(now, i, j, k - 1) + AT(now, i, j, k + 1);
+    AT(old, i, j, k) = 2 * mid - AT(old, i, j, k) + c2 * (lap - 6 * mid);
 }
"""
    arguments = [rand(n, n, n), rand(n, n, n, seed=1), f32(0.1)]
    return source, (n, n, n), (32, 4, 1), arguments, f"-DN={n}"


@case("strided access")
def roughness(fixed, gpu):
    n, length = (376_832 if gpu else 131_072), 128
    source = """
 /* Total variation of each trace. */
 __kernel void roughness(__global const float *traces, __global float *result,
                         const int n_traces, const int length)
 {
     const int t = get_global_id(0);
-    __global const float *p = traces + t * length;
+    __global const float *p = traces + t;
     float last = *p, total = 0.0f;
     for (int s = 1; s < length; ++s) {
-        float v = *++p;  // cause
+        float v = *(p += n_traces);
         total += fabs(v - last);
         last = v;
     }
     result[t] = total;
 }
"""
    traces = rand(length, n)
    traces = traces if fixed else traces.T.copy()
    return source, (n,), None, [traces, zeros(n), i32(n), i32(length)]


@case("strided access")
def momentum_update(fixed, gpu):
    items, chunk = 250_112, 64
    source = """
 __kernel void momentum_update(__global float *w, __global float *vel, __global const float *grad,
                               float rate, float beta, uint n)
 {
-    uint per_item = n / get_global_size(0);
-    uint first = get_global_id(0) * per_item;
-    for (uint i = first; i < first + per_item; i++) {
-        float v = beta * vel[i] - rate * grad[i];  // cause
-        vel[i] = v;  // cause
-        w[i] += v;  // cause
+    for (uint i = get_global_id(0); i < n; i += get_global_size(0)) {
+        float v = beta * vel[i] - rate * grad[i];
+        vel[i] = v;
+        w[i] += v;
     }
 }
"""
    n = items * chunk
    arguments = [rand(n), rand(n, seed=1), rand(n, seed=2), f32(0.01), f32(0.9), u32(n)]
    return source, (items,), (256,), arguments


@case("strided access")
def read_quality(fixed, gpu):
    n = 1_441_792 if gpu else 262_144
    source = """
 #define BASES 128
-typedef struct { uchar score[BASES]; } Read;

-__kernel void read_quality(__global const Read *reads, __global int *longest, int n, int cutoff)
+__kernel void read_quality(__global const uchar *score, __global int *longest, int n, int cutoff)
 {
     int r = get_global_id(0);
     if (r < n) {
         int run = 0, best = 0;
         for (int b = 0; b < BASES; b++) {
-            run = reads[r].score[b] >= cutoff ? run + 1 : 0;  // cause
+            run = score[b * n + r] >= cutoff ? run + 1 : 0;
             best = max(best, run);
         }
         longest[r] = best;
     }
 }
"""
    scores = integers(42, 128, n, dtype=np.uint8)
    scores = scores if fixed else scores.T.copy()
    return source, (n,), (128,), [scores, zeros(n, dtype=i32), i32(n), i32(10)]


@case("strided access")
def to_gray(fixed, gpu):
    h, w = (6144, 6400) if gpu else (2048, 2304)
    source = """
 inline uchar luma(uchar4 c)
 {
     return (77 * c.x + 150 * c.y + 29 * c.z) >> 8;
 }

 __kernel void to_gray(__global const uchar4 *rgba, __global uchar *gray, int pitch)
 {
-    size_t y = get_global_id(0), x = get_global_id(1);
+    size_t x = get_global_id(0), y = get_global_id(1);
     __global const uchar4 *src = rgba + y * pitch;
     __global uchar *dst = gray + y * pitch;
-    dst[x] = luma(src[x]);  // cause
+    dst[x] = luma(src[x]);
 }
"""
    arguments = [integers(256, h, w, 4, dtype=np.uint8), zeros(h, w, dtype=np.uint8), i32(w)]
    return source, (w, h) if fixed else (h, w), None, arguments


# ---------------------------------------------------------------- scattered access


@case("scattered access")
def relax_mesh(fixed, gpu):
    side = 2032 if gpu else 1024
    source = """
 __kernel void relax_mesh(__global const float2 *pos, __global const int *neighbour,
                          __global float2 *moved, const int nodes)
 {
     const int v = get_global_id(0);
     float2 centre = (float2)(0.0f);
     for (int e = 0; e < 8; e++) {
         const int other = neighbour[e * nodes + v];
-        centre += pos[other];  // cause
+        centre += pos[other];
     }
     moved[v] = mix(pos[v], 0.125f * centre, 0.5f);
 }
"""
    n = side * side
    # The slow form numbers the nodes at random, and the fixed one row by row.
    number = np.arange(n, dtype=i32) if fixed else rng().permutation(n).astype(i32)
    place = np.empty_like(number)
    place[number] = np.arange(n)
    steps = [y * side + x for y in (-1, 0, 1) for x in (-1, 0, 1) if x or y]
    neighbour = np.stack([np.roll(number, -step)[place] for step in steps])
    return source, (n,), (256,), [rand(n, 2)[place].ravel(), neighbour, zeros(2 * n), i32(n)]


@case("scattered access")
def attenuation(fixed, gpu):
    n, bins, nuclides = (2**21 if gpu else 2**17), 2**20, 32
    source = """
 float lookup(global const float *table, int bins, float energy)
 {
-    return table[(int)(energy * bins)];  // cause
+    return table[(int)(energy * bins)];
 }

 kernel void attenuation(global const float *energy, global const float *sigma,
                         constant float *density, global float *mu, int bins, int nuclides)
 {
     size_t photon = get_global_id(0);
     float e = energy[photon], total = 0;
     for (int k = 0; k < nuclides; k++)
-        total += density[k] * lookup(sigma + k * bins, bins, e);  // cause
+        total += density[k] * lookup(sigma + k * bins, bins, e);
     mu[photon] = total;
 }
"""
    energy = np.sort(rand(n)) if fixed else rand(n)
    tables = [rand(nuclides, bins, seed=1), rand(nuclides, seed=2)]
    return source, (n,), None, [energy, *tables, zeros(n), i32(bins), i32(nuclides)]


# ---------------------------------------------------------------- rereads


@case("rereads")
def dense_relu(fixed, gpu):
    m, n, k = (2048, 2048, 1024) if gpu else (320, 384, 320)
    source = """
 __kernel void dense_relu(const int N, const int K, const __global float *X,
                          const __global float *W, __global float *Y)
 {
-    const int col = get_global_id(0);
-    const int row = get_global_id(1);
-    float acc = 0.0f;
-    for (int k = 0; k < K; k++)
-        acc += X[row * K + k] * W[k * N + col];  // cause
-    Y[row * N + col] = fmax(acc, 0.0f);
+    __local float xs[64][16], ws[16][64];
+    const int tx = get_local_id(0), ty = get_local_id(1);
+    const int col = get_group_id(0) * 64 + tx;
+    const int row = get_group_id(1) * 64 + ty;
+    float acc[4][4] = {{0.0f}};
+    for (int k0 = 0; k0 < K; k0 += 16) {
+        for (int i = 0; i < 64; i += 16) {
+            xs[ty + i][tx] = X[(row + i) * K + k0 + tx];
+            ws[ty][tx + i] = W[(k0 + ty) * N + col + i];
+        }
+        barrier(CLK_LOCAL_MEM_FENCE);
+        for (int k = 0; k < 16; k++)
+            for (int i = 0; i < 4; i++)
+                for (int j = 0; j < 4; j++)
+                    acc[i][j] += xs[ty + 16 * i][k] * ws[k][tx + 16 * j];
+        barrier(CLK_LOCAL_MEM_FENCE);
+    }
+    for (int i = 0; i < 4; i++)
+        for (int j = 0; j < 4; j++)
+            Y[(row + 16 * i) * N + col + 16 * j] = fmax(acc[i][j], 0.0f);
 }
"""
    arguments = [i32(n), i32(k), rand(m, k), rand(k, n, seed=1) - 0.5, zeros(m, n)]
    return source, (n // 4, m // 4) if fixed else (n, m), (16, 16), arguments


@case("rereads")
def filter_bank(fixed, gpu):
    n, taps = (2**22 if gpu else 2**17), 64
    source = """
 #define TAPS 64
 #define BANDS 8

 __kernel void filter_bank(__global const float *signal, __constant float *h, __global float *out)
 {
     int t = get_global_id(0), n = get_global_size(0);
-    int band = get_global_id(1);
-    float y = 0;
-    for (int k = 0; k < TAPS; k++)
-        y += h[k * BANDS + band] * signal[t + k];  // cause
-    out[band * n + t] = y;
+    __local float window[256 + TAPS];
+    int l = get_local_id(0);
+    window[l] = signal[t];
+    if (l < TAPS) window[256 + l] = signal[t + 256];
+    barrier(CLK_LOCAL_MEM_FENCE);
+    float y[BANDS] = {0};
+    for (int k = 0; k < TAPS; k++) {
+        float s = window[l + k];
+        for (int band = 0; band < BANDS; band++)
+            y[band] += h[k * BANDS + band] * s;
+    }
+    for (int band = 0; band < BANDS; band++)
+        out[band * n + t] = y[band];
 }
"""
    arguments = [rand(n + taps), rand(taps, 8, seed=1), zeros(8, n)]
    return source, (n, 1 if fixed else 8), (256, 1), arguments


@case("rereads")
def moving_mean(fixed, gpu):
    days, stations, window = (4096, 5632, 90) if gpu else (512, 1088, 60)
    source = """
 #define RAIN(d) rain[(d) * stations + s]

 __kernel void moving_mean(__global const float *rain, __global float *mean,
                           int stations, int window)
 {
     int s = get_global_id(0);
-    int day = get_global_id(1);
+    int day = get_global_id(1) * 128;
     float sum = 0.f;
     for (int d = day; d < day + window; d++)
-        sum += RAIN(d);  // cause
+        sum += RAIN(d);
     mean[day * stations + s] = sum / window;
+    for (int d = day + 1; d < day + 128; d++) {
+        sum += RAIN(d + window - 1) - RAIN(d - 1);
+        mean[d * stations + s] = sum / window;
+    }
 }
"""
    arguments = [rand(days + window, stations), zeros(days, stations), i32(stations), i32(window)]
    return source, (stations, days // 128 if fixed else days), (64, 1), arguments


@case("rereads")
def unmix(fixed, gpu):
    pixels, bands = (400_128 if gpu else 20_224), 96
    source = """
 // Projects a spectral cube on 16 end members.
 kernel void unmix(global const float *cube, constant float *basis, global float *share,
                   uint pixels, uint bands)
 {
     uint p = get_global_id(0);
-    uint m = get_global_id(1);
-    float dot = 0.0f;
-    for (uint b = 0; b < bands; ++b) {
-        dot = mad(cube[b * pixels + p], basis[16 * b + m], dot);  // cause
-    }
-    share[m * pixels + p] = dot;
+    float dot[16] = {0.0f};
+    for (uint b = 0; b < bands; ++b) {
+        float value = cube[b * pixels + p];
+        for (uint m = 0; m < 16; ++m) dot[m] = mad(value, basis[16 * b + m], dot[m]);
+    }
+    for (uint m = 0; m < 16; ++m) share[m * pixels + p] = dot[m];
 }
"""
    arguments = [rand(bands, pixels), rand(bands, 16, seed=1), zeros(16, pixels)]
    return source, (pixels, 1 if fixed else 16), None, [*arguments, u32(pixels), u32(bands)]


# ---------------------------------------------------------------- accumulates in memory


@case("accumulates in memory")
def polyval(fixed, gpu):
    n, terms = (2**23 if gpu else 2**19), 64
    source = """
 __kernel void polyval(__global float *y, __global float *x, __global float *coef, int terms)
 {
     int i = get_global_id(0);
     float t = x[i];
-    y[i] = 0;
-    for (int k = terms - 1; k >= 0; k--)
-        y[i] = y[i] * t + coef[k];  // cause
+    float value = 0;
+    for (int k = terms - 1; k >= 0; k--)
+        value = value * t + coef[k];
+    y[i] = value;
 }
"""
    return source, (n,), None, [zeros(n), rand(n), rand(terms, seed=1), i32(terms)]


@case("accumulates in memory")
def drift(fixed, gpu):
    n, steps = (2**20 if gpu else 2**16), 200
    source = """
 typedef struct { float2 pos, vel; } Buoy;

-void push(__global Buoy *b, float2 wind, float dt)
+void push(Buoy *b, float2 wind, float dt)
 {
-    b->vel += dt * (wind - b->vel);  // cause
-    b->pos += dt * b->vel;  // cause
+    b->vel += dt * (wind - b->vel);
+    b->pos += dt * b->vel;
 }

 __kernel void drift(__global Buoy *buoys, __global const float2 *wind, int steps, float dt)
 {
     const size_t id = get_global_id(0);
-    for (int s = 0; s < steps; s++)
-        push(&buoys[id], wind[s], dt);  // cause
+    Buoy mine = buoys[id];
+    for (int s = 0; s < steps; s++)
+        push(&mine, wind[s], dt);
+    buoys[id] = mine;
 }
"""
    return source, (n,), (128,), [rand(n, 4), rand(steps, 2, seed=1), i32(steps), f32(0.05)]


@case("accumulates in memory")
def stack_frames(fixed, gpu):
    h, w, frames = (1000, 1120, 160) if gpu else (400, 480, 96)
    source = """
 __kernel void stack_frames(__global const uchar *movie, int frames,
                            __global uint *sum, __global uint *squares, __global uint *peak)
 {
     const int size = get_global_size(0) * get_global_size(1);
     const int p = get_global_id(1) * get_global_size(0) + get_global_id(0);
+    uint s = sum[p], s2 = squares[p], top = peak[p];
     int f = 0;
     while (f < frames) {
         const uint v = movie[f++ * size + p];
-        sum[p] += v;  // cause
-        squares[p] += v * v;  // cause
-        peak[p] = max(peak[p], v);  // cause
+        s += v;
+        s2 += v * v;
+        top = max(top, v);
     }
+    sum[p] = s;
+    squares[p] = s2;
+    peak[p] = top;
 }
"""
    totals = [zeros(h, w, dtype=u32) for _ in range(3)]
    movie = integers(256, frames, h, w, dtype=np.uint8)
    return source, (w, h), (32, 8), [movie, i32(frames), *totals]


# ---------------------------------------------------------------- contended atomics


@case("contended atomics")
def wind_rose(fixed, gpu):
    n = 2**23 if gpu else 2**22
    source = """
 #define SECTORS 36

 __kernel void wind_rose(__global const float *degrees, volatile __global uint *rose)
 {
     int sector = min((int)(degrees[get_global_id(0)] * 0.1f), SECTORS - 1);
-    atomic_inc(rose + sector);  // cause
+    __local uint part[SECTORS];
+    int l = get_local_id(0);
+    if (l < SECTORS) part[l] = 0;
+    barrier(CLK_LOCAL_MEM_FENCE);
+    atomic_inc(part + sector);
+    barrier(CLK_LOCAL_MEM_FENCE);
+    if (l < SECTORS) atomic_add(rose + l, part[l]);
 }
"""
    return source, (n,), (256,), [rand(n) * 360, zeros(36, dtype=u32)]


@case("contended atomics")
def largest_change(fixed, gpu):
    n = 23 * 2**20 if gpu else 2**22
    source = """
 // Floats that are not negative are ordered as their bits are.
 #define ATOMIC_FMAX(p, v) atomic_max((p), as_int(v))

 kernel void largest_change(global const float *before, global const float *after,
                            global int *worst)
 {
     size_t i = get_global_id(0);
     float change = fabs(after[i] - before[i]);
-    ATOMIC_FMAX(worst, change);  // cause
+    local float top[256];
+    size_t l = get_local_id(0);
+    top[l] = change;
+    for (int step = 128; step > 0; step >>= 1) {
+        barrier(CLK_LOCAL_MEM_FENCE);
+        if (l < step) top[l] = fmax(top[l], top[l + step]);
+    }
+    if (l == 0) ATOMIC_FMAX(worst, top[0]);
 }
"""
    return source, (n,), (256,), [rand(n), rand(n, seed=1), zeros(1, dtype=i32)]


@case("contended atomics")
def centroids(fixed, gpu):
    n = 1536 if gpu else 1024
    source = """
 struct moments { uint area, x, y; };

 __kernel void centroids(__global const uchar *label, __global struct moments *m, int width)
 {
     const uint x = get_global_id(0), y = get_global_id(1);
     const uchar c = label[y * width + x];
-    atomic_inc(&m[c].area);  // cause
-    atomic_add(&m[c].x, x);  // cause
-    atomic_add(&m[c].y, y);  // cause
+    __local struct moments part[8];
+    const uint l = get_local_id(1) * get_local_size(0) + get_local_id(0);
+    if (l < 8) part[l].area = part[l].x = part[l].y = 0;
+    barrier(CLK_LOCAL_MEM_FENCE);
+    atomic_inc(&part[c].area);
+    atomic_add(&part[c].x, x);
+    atomic_add(&part[c].y, y);
+    barrier(CLK_LOCAL_MEM_FENCE);
+    if (l < 8) {
+        atomic_add(&m[l].area, part[l].area);
+        atomic_add(&m[l].x, part[l].x);
+        atomic_add(&m[l].y, part[l].y);
+    }
 }
"""
    arguments = [integers(8, n, n, dtype=np.uint8), zeros(8, 3, dtype=u32), i32(n)]
    return source, (n, n), (32, 8), arguments


# ---------------------------------------------------------------- idle work items


@case("idle work items")
def heat_floor(fixed, gpu):
    n, depth = 352, 384
    source = """
 __kernel void heat_floor(__global float *T, __global const float *flux, int4 dim, float dz)
 {
     int3 g = (int3)(get_global_id(0), get_global_id(1), get_global_id(2));
     int plane = dim.x * dim.y;
     int cell = g.z * plane + g.y * dim.x + g.x;
-    if (g.z == 0)  // cause
-        T[cell] = T[cell + plane] + dz * flux[cell];  // cause
+    T[cell] = T[cell + plane] + dz * flux[cell];
 }
"""
    dim = np.array((n, n, depth, 0), i32).view("V16")[0]
    arguments = [rand(depth, n, n), rand(n, n, seed=1), dim, f32(0.1)]
    return source, (n, n, 1 if fixed else depth), (32, 2, 1), arguments


@case("idle work items")
def terrain_preview(fixed, gpu):
    n = 8192 if gpu else 2048
    source = """
 static uint scramble(uint h)
 {
     h = (h ^ (h >> 15)) * 0x2c1b3c6du;
     return h ^ (h >> 13);
 }

 __kernel void terrain_preview(__global float *height, int width, int layers)
 {
-    uint x = get_global_id(0), y = get_global_id(1);
-    if (x % 4 != 0 || y % 4 != 0)  // cause
-        return;  // cause
+    uint x = 4 * get_global_id(0), y = 4 * get_global_id(1);
     uint h = y * width + x;
     float z = 0.0f;
     for (int layer = 0; layer < layers; layer++) {
         h = scramble(h + layer);
         z = 0.9f * z + as_float(0x3f800000u | (h >> 9));
     }
     height[(y / 4) * (width / 4) + x / 4] = z;
 }
"""
    side = n // 4 if fixed else n
    return source, (side, side), (32, 4), [zeros(n // 4, n // 4), i32(n), i32(64)]


# ---------------------------------------------------------------- divergence


@case("divergence")
def tone_curves(fixed, gpu):
    n = 2**21 if gpu else 2**15
    source = """
 __kernel void tone_curves(__global const float *in, __global float *out, int pixels, int passes)
 {
     int id = get_global_id(0);
-    int channel = id % 3, p = id / 3;
+    int channel = id / pixels, p = id % pixels;
     float v = in[channel * pixels + p];
-    switch (channel) {  // cause
+    switch (channel) {
     case 0:
-        for (int k = 0; k < passes; k++) v += 0.01f * v * (1 - v) * (2 - v);  // cause
+        for (int k = 0; k < passes; k++) v += 0.01f * v * (1 - v) * (2 - v);
         break;
     case 1:
-        for (int k = 0; k < passes; k++) v = 0.99f * v + 0.01f * v * v * (3 - 2 * v);  // cause
+        for (int k = 0; k < passes; k++) v = 0.99f * v + 0.01f * v * v * (3 - 2 * v);
         break;
     default:
-        for (int k = 0; k < passes; k++) v -= 0.02f * (v * v * v - 0.2f);  // cause
+        for (int k = 0; k < passes; k++) v -= 0.02f * (v * v * v - 0.2f);
     }
     out[channel * pixels + p] = v;
 }
"""
    return source, (3 * n,), None, [rand(3, n), zeros(3, n), i32(n), i32(256 if gpu else 128)]


@case("divergence")
def price_paths(fixed, gpu):
    n = 2**21 if gpu else 2**17
    source = """
 #define NEXT(s) ((s) = 1664525u * (s) + 1013904223u)

 kernel void price_paths(global const uint *seed, global const int *days, global float *payoff,
                         float volatility, float strike)
 {
     const int contract = get_global_id(0);
     uint state = seed[contract];
     float price = 100.0f;
-    for (int left = days[contract]; left > 0; left--) {  // cause
-        float shock = as_float(0x40000000u | (NEXT(state) >> 9)) - 3.0f;  // cause
-        price += price * volatility * shock;  // cause
+    for (int left = days[contract]; left > 0; left--) {
+        float shock = as_float(0x40000000u | (NEXT(state) >> 9)) - 3.0f;
+        price += price * volatility * shock;
     }
     payoff[contract] = fmax(price - strike, 0.0f);
 }
"""
    terms = np.array([7, 30, 90, 365, 1825], i32)
    days = rng().choice(terms, n, p=[0.3, 0.3, 0.25, 0.09, 0.06])
    order = np.argsort(-days, kind="stable") if fixed else slice(None)
    seeds = integers(2**32, n, dtype=u32, seed=1)
    return source, (n,), (64,), [seeds[order], days[order], zeros(n), f32(0.01), f32(95)]


# ---------------------------------------------------------------- too few work items


@case("too few work items")
def count_hits(fixed, gpu):
    samples, channels = (65_536 if gpu else 24_576), 384
    source = """
 __kernel void count_hits(__global const short *adc, __global const short *threshold,
                          __global int *hits, int samples, int channels)
 {
-    const int ch = get_global_id(0);  // cause
+    const int ch = get_global_id(0);
     const short level = threshold[ch];
     int found = 0;
-    for (int s = 0; s < samples; s++)  // cause
-        found += adc[s * channels + ch] > level;  // cause
-    hits[ch] = found;
+    for (int s = get_global_id(1); s < samples; s += get_global_size(1))
+        found += adc[s * channels + ch] > level;
+    atomic_add(&hits[ch], found);
 }
"""
    adc = integers(4096, samples, channels, dtype=np.int16)
    levels = integers(4000, channels, dtype=np.int16, seed=1)
    arguments = [adc, levels, zeros(channels, dtype=i32), i32(samples), i32(channels)]
    return source, (channels, 256 if fixed else 1), (64, 1), arguments


@case("too few work items")
def integrate_peaks(fixed, gpu):
    peaks, points = 200, 2**16
    source = """
 float profile(float x, float width)
 {
     return (1.0f + 0.3f * x) / (width * width + x * x);
 }

 __kernel void integrate_peaks(__global const float *width, __global float *area, int points)
 {
-    int peak = get_global_id(0);  // cause
+    __local float part[256];
+    int peak = get_group_id(0), l = get_local_id(0);
     float w = width[peak], h = 2.0f / points, sum = 0.0f;
-    for (int k = 0; k < points; k++)  // cause
-        sum += profile(h * (k + 0.5f) - 1.0f, w);  // cause
-    area[peak] = h * sum;
+    for (int k = l; k < points; k += 256)
+        sum += profile(h * (k + 0.5f) - 1.0f, w);
+    part[l] = sum;
+    for (int step = 128; step; step /= 2) {
+        barrier(CLK_LOCAL_MEM_FENCE);
+        if (l < step) part[l] += part[l + step];
+    }
+    if (l == 0) area[peak] = h * part[0];
 }
"""
    sizes = ((peaks * 256,), (256,)) if fixed else ((peaks,), None)
    return source, *sizes, [rand(peaks) + 0.2, zeros(peaks), i32(points)]


# ---------------------------------------------------------------- costly math


@case("costly math")
def excite(fixed, gpu):
    n = 2**21 if gpu else 2**15
    source = """
 #pragma OPENCL EXTENSION cl_khr_fp64 : enable

 __kernel void excite(__global float2 *cell, const float dt, const int steps)
 {
     int i = get_global_id(0);
     float v = cell[i].x, w = cell[i].y;
     for (int s = 0; s < steps; s++) {
-        float dv = v - 0.333 * v * v * v - w + 0.1;  // cause
-        float dw = 0.08 * (v + 0.7 - 0.8 * w);  // cause
+        float dv = v - 0.333f * v * v * v - w + 0.1f;
+        float dw = 0.08f * (v + 0.7f - 0.8f * w);
         v += dt * dv;
         w += dt * dw;
     }
     cell[i] = (float2)(v, w);
 }
"""
    return source, (n,), None, [rand(n, 2), f32(0.005), i32(200)]


@case("costly math")
def stiff_spring(fixed, gpu):
    n = 1024 if gpu else 32
    source = """
 inline float restoring(float x)
 {
-    return -x - 0.5f * pow(x, 3.0f) - 0.1f * pow(x, 5.0f);  // cause
+    return -x - 0.5f * (x * x * x) - 0.1f * (x * x * x * x * x);
 }

 // One oscillator for each starting position and speed.
 __kernel void stiff_spring(__global float *final, float scale, float dt, int steps)
 {
     int col = get_global_id(0), row = get_global_id(1);
     float x = (col + 1) * scale, v = row * scale;
     for (int s = 0; s < steps; ++s) {
-        v += dt * (restoring(x) - 0.2f * v);  // cause
+        v += dt * (restoring(x) - 0.2f * v);
         x += dt * v;
     }
     final[row * get_global_size(0) + col] = x;
 }
"""
    return source, (n, n), (16, 16), [zeros(n, n), f32(1 / n), f32(0.02), i32(100)]


@case("costly math")
def spike_train(fixed, gpu):
    n, steps = (500_224 if gpu else 1024), 320
    source = """
 #define LEAK(i) exp(-dt * pow(q10[i], 0.1f * warming) / tau[i])

 __kernel void spike_train(__global float *tau, __global float *q10, __global float *drive,
                           __global uchar *spikes, int n, int steps, float dt, float warming)
 {
     int i = get_global_id(0);
     float v = 0.0f, input = drive[i];
+    float leak = LEAK(i);
     for (int t = 0; t < steps; t++) {
-        v = fma(v, LEAK(i), input);  // cause
+        v = fma(v, leak, input);
         bool fired = v > 1.0f;
         spikes[t * n + i] = fired;
         v = fired ? 0.0f : v;
     }
 }
"""
    cells = [10 + 20 * rand(n), 2 + rand(n, seed=1), 0.1 * rand(n, seed=2)]
    arguments = [*cells, zeros(steps, n, dtype=np.uint8), i32(n), i32(steps), f32(0.1), f32(12)]
    return source, (n,), (256,), arguments


@case("costly math")
def sawtooth(fixed, gpu):
    n = 2**23 if gpu else 2**16
    source = """
 #pragma OPENCL EXTENSION cl_khr_fp64 : enable
-#define TWO_PI (2 * M_PI)
+#define TWO_PI (2 * M_PI_F)

 kernel void sawtooth(global const float *phase, global float *audio, int partials)
 {
     const float turn = phase[get_global_id(0)];
     float sample = 0, gain = 1;
     for (int k = 1; k <= partials; k++, gain *= -0.9f)
-        sample += gain * sin(TWO_PI * k * turn);  // cause
+        sample += gain * sin(TWO_PI * k * turn);
     audio[get_global_id(0)] = sample;
 }
"""
    return source, (n,), None, [rand(n), zeros(n), i32(32)]


# ---------------------------------------------------------------- needless barrier


@case("needless barrier")
def precess(fixed, gpu):
    n = 2**21 if gpu else 2**17
    source = """
 __kernel void precess(__global float2 *spin, __global const float *field, int steps)
 {
     const int i = get_global_id(0);
     const float angle = field[i];
     float2 m = spin[i];
     for (int s = 0; s < steps; s++) {
         m.x -= angle * m.y;
-        barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);  // cause
         m.y += angle * m.x;
-        barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);  // cause
     }
     spin[i] = m;
 }
"""
    return source, (n,), (256,), [rand(n, 2), 0.05 * rand(n, seed=1), i32(1000 if gpu else 200)]


# ---------------------------------------------------------------- image reads


@case("image reads")
def dilate(fixed, gpu):
    n = 4864 if gpu else 512
    source = """
-__constant sampler_t edge = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_CLAMP_TO_EDGE |
-                            CLK_FILTER_NEAREST;
-
-__kernel void dilate(__read_only image2d_t src, __global float *dst, int n)
+__kernel void dilate(__global const float *src, __global float *dst, int n)
 {
     const int x = get_global_id(0), y = get_global_id(1);
     float top = -INFINITY;
     for (int dy = -2; dy <= 2; dy++)
         for (int dx = -2; dx <= 2; dx++) {
-            float v = read_imagef(src, edge, (int2)(x + dx, y + dy)).x;  // cause
+            float v = src[clamp(y + dy, 0, n - 1) * n + clamp(x + dx, 0, n - 1)];
             top = v > top ? v : top;
         }
     dst[y * n + x] = top;
 }
"""
    picture = rand(n, n)
    return source, (n, n), None, [picture if fixed else ("image", picture), zeros(n, n), i32(n)]


@case("image reads")
def cast_rays(fixed, gpu):
    side, voxels, depth = (1536, 480, 192) if gpu else (192, 192, 96)
    source = """
-#define VOLUME read_only image3d_t
-#define VOXEL(v, x, y, z) read_imagef(v, nearest, (int4)(x, y, z, 0)).x
-constant sampler_t nearest = CLK_ADDRESS_NONE | CLK_FILTER_NEAREST;
+#define VOLUME global const float *
+#define VOXEL(v, x, y, z) v[((z) * SIDE + (y)) * SIDE + (x)]

 kernel void cast_rays(VOLUME opacity, global float *light, int depth)
 {
     int u = get_global_id(0), v = get_global_id(1);
     int x = u * SIDE / get_global_size(0), y = v * SIDE / get_global_size(1);
     float left = 1.0f;
     for (int z = 0; z < depth; z++)
-        left *= 1.0f - 0.02f * VOXEL(opacity, x, y, z);  // cause
+        left *= 1.0f - 0.02f * VOXEL(opacity, x, y, z);
     light[v * get_global_size(0) + u] = left;
 }
"""
    volume = rand(depth, voxels, voxels)
    arguments = [volume if fixed else ("image", volume), zeros(side, side), i32(depth)]
    return source, (side, side), (16, 8), arguments, f"-DSIDE={voxels}"


# ---------------------------------------------------------------- spills


@case("spills")
def drawdown(fixed, gpu):
    n = 2**20 if gpu else 2**15
    source = """
 #define MAX_DAYS 512

 float daily_return(uint *state)
 {
     *state = *state * 747796405u + 2891336453u;
     return 0.02f * (as_float(0x40000000u | (*state >> 9)) - 3.0f);
 }

 __kernel void drawdown(__global const uint *seeds, __global float *worst, int days)
 {
     uint state = seeds[get_global_id(0)];
     float level = 0.0f, high = 0.0f, fall = 0.0f;
-    float path[MAX_DAYS];  // cause
     for (int d = 0; d < days; d++) {
         level += daily_return(&state);
-        path[d] = level;  // cause
-    }
-    for (int d = 0; d < days; d++) {
-        high = fmax(high, path[d]);  // cause
-        fall = fmax(fall, high - path[d]);  // cause
+        high = fmax(high, level);
+        fall = fmax(fall, high - level);
     }
     worst[get_global_id(0)] = fall;
 }
"""
    return source, (n,), (64,), [integers(2**32, n, dtype=u32), zeros(n), i32(500)]


@case("spills")
def time_warp(fixed, gpu):
    n = 2**19 if gpu else 2**14
    source = """
 #define LEN 16
 #define MAX_QUERY 64

 kernel void time_warp(global const float *series, constant float *query, global float *distance,
                       int count, int query_len)
 {
     const int id = get_global_id(0);
     float s[LEN];
-    float cost[MAX_QUERY + 1][LEN];  // cause
+    float cost[LEN];
     #pragma unroll
     for (int j = 0; j < LEN; j++) {
         s[j] = series[j * count + id];
-        cost[0][j] = MAXFLOAT;
+        cost[j] = MAXFLOAT;
     }
     for (int i = 0; i < query_len; i++) {
         float left = MAXFLOAT, corner = i == 0 ? 0.0f : MAXFLOAT;
         #pragma unroll
         for (int j = 0; j < LEN; j++) {
-            float up = cost[i][j];  // cause
+            float up = cost[j];
             left = fabs(query[i] - s[j]) + min(left, min(up, corner));
-            cost[i + 1][j] = left;  // cause
+            cost[j] = left;
             corner = up;
         }
     }
-    distance[id] = cost[query_len][LEN - 1];
+    distance[id] = cost[LEN - 1];
 }
"""
    return source, (n,), (128,), [rand(16, n), rand(60, seed=1), zeros(n), i32(n), i32(60)]
