/* What memory.py does on the device. Places are counted in elements of `width` bytes. */
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif

kernel void find_change(global const uint4 *a, global const uint4 *b, global uint *found)
{
    size_t i = get_global_id(0);
    if (any(a[i] != b[i])) found[1] = 1;
}

ulong bits_at(global const uchar *memory, size_t i, uint width)
{
    if (width == 8) return ((global const ulong *)memory)[i];
    if (width == 4) return ((global const uint *)memory)[i];
    return width == 2 ? ((global const ushort *)memory)[i] : memory[i];
}

/* Of two floats with other bits. Zeros of two signs, and two NaNs, are as near as can be. */
#define RELATIVE(x, y) \
    (x == y || (isnan(x) && isnan(y)) ? FLT_MIN \
     : isfinite(x) && isfinite(y)     ? (float)(fabs(x - y) / fabs(y)) \
                                      : INFINITY)

float relative(global const uchar *got, global const uchar *expected, size_t i, uint width)
{
#ifdef cl_khr_fp64
    if (width == 8) {
        double x = ((global const double *)got)[i], y = ((global const double *)expected)[i];
        return RELATIVE(x, y);
    }
#endif
    if (width == 8) return INFINITY;
    float x = width == 4 ? ((global const float *)got)[i] : vload_half(i, (global half *)got);
    float y = width == 4 ? ((global const float *)expected)[i]
                         : vload_half(i, (global half *)expected);
    return RELATIVE(x, y);
}

/* One launch raises found[0] to the largest difference, while found[1] is 0. A second lowers
 * found[1] to the place of that. */
kernel void measure(global const uchar *got, global const uchar *expected, global uint *found,
                    ulong first, ulong count, uint width, uint is_float)
{
    size_t i = first + get_global_id(0);
    if (get_global_id(0) >= count || bits_at(got, i, width) == bits_at(expected, i, width)) return;
    uint size = as_uint(is_float ? fmax(relative(got, expected, i, width), FLT_MIN) : INFINITY);
    if (size > found[0]) atomic_max(found, size);
    else if (size == found[0] && get_global_id(0) < found[1])
        atomic_min(found + 1, (uint)get_global_id(0));
}

long integer(ulong bits, uint width, uint is_signed)
{
    uint unused = 64 - 8 * width;
    return is_signed ? (long)(bits << unused) >> unused : (long)bits;
}

/* Widens `range` to the least and the greatest integer, as far as an `int` holds them. */
kernel void find_range(global const uchar *memory, global int *range, ulong first, ulong count,
                       uint width, uint is_signed)
{
    if (get_global_id(0) >= count) return;
    ulong bits = bits_at(memory, first + get_global_id(0), width);
    int value = convert_int_sat(integer(bits, width, is_signed));
    if (value < range[0]) atomic_min(range, value);
    if (value > range[1]) atomic_max(range + 1, value);
}

/* Gives each element another value of about the same size, which a kernel is likely to bear. The
 * bits from `shift` up are flipped in one of so many `ways`, so that equal values come apart. An
 * integer stays in `range`, if that leaves it two other values. */
kernel void scramble(global uchar *memory, global const int *range, ulong first, ulong count,
                     uint width, uint is_signed, uint seed, uint ways, uint shift, ulong for_zero)
{
    size_t i = first + get_global_id(0);
    if (get_global_id(0) >= count) return;
    uint dice = seed + ((uint)get_global_id(0) * 2654435761u >> 16);
    long way = 1 + dice % ways, low = range[0], high = range[1], span = high - low;
    ulong bits = bits_at(memory, i, width);
    long old = integer(bits, width, is_signed);
    bits = (bits ? bits : for_zero) ^ (ulong)way << shift;
    long flipped = integer(bits, width, is_signed);
    if (span >= 2 && low <= old && old <= high) {
        if (span < 6) bits = low + (old - low + 1 + dice % min(span, 3l)) % (span + 1);
        else if (flipped < low || flipped > high) bits = flipped < low ? old + way : old - way;
    }
    for (uint at = 0; at < width; at++) memory[i * width + at] = bits >> 8 * at;
}

/* The next kernel finds this in local memory, in place of zeros or of what it left there itself. */
kernel void soil(volatile local uint *memory, uint count)
{
    for (uint i = get_local_id(0); i < count; i += get_local_size(0)) memory[i] = 0x40A541C3;
}
