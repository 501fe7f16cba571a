/* What a traced kernel calls. tracing.py says how its scratch buffer is laid out, and defines
 * BL_INLINE. */

#define BL_MEMORY(space)                                                                         \
    uint bl_hash_##space(const space uchar *bytes, uint size)                                    \
    {                                                                                            \
        uint hash = 2166136261u;                                                                 \
        for (uint at = 0; at < size; at++) hash = (hash ^ bytes[at]) * 16777619u;                \
        return hash;                                                                             \
    }                                                                                            \
    BL_INLINE space uchar *bl_note_##space(private bl_state *bl, private bl_access *access,      \
                                           uint log, uint values, uint size,                     \
                                           const volatile space void *pointer)                   \
    {                                                                                            \
        ulong address = (size_t)pointer;                                                         \
        if (access->count < bl->depth) {                                                         \
            bl->record[log + access->count] = address << 16 | bl->barriers;                      \
            if (values)                                                                          \
                bl->record[values + access->count] = bl_hash_##space((space uchar *)pointer, size); \
        }                                                                                        \
        access->count++;                                                                         \
        access->size = size;                                                                     \
        access->low = address < access->low ? address : access->low;                             \
        access->high = address > access->high ? address : access->high;                          \
        return (space uchar *)pointer;                                                           \
    }
BL_MEMORY(global)
BL_MEMORY(local)
BL_MEMORY(constant)
BL_MEMORY(private)

/* A sum of 64 bits, from atomics of 32. Most counts are 1, which takes only one of them. */
void bl_add(global uint *total, uint count)
{
    if (!count) return;
    atomic_inc(total);
    if (--count && atomic_add(total + 1, count) > ~count) atomic_inc(total + 2);
}

void bl_raise(global uint *most, uint value)
{
    if (*most < value) atomic_max(most, value);
}

/* Offsets are from the start of the first storage that the access may touch. */
BL_INLINE void bl_add_access(global uint *total, global ulong *strays, uint count, uint size,
                             ulong low, ulong high, int is_low_inside, int is_high_inside,
                             ulong room, ulong item)
{
    if (!count) return;
    bl_add(total, count);
    bl_raise(total + 3, size);
    bl_raise(total + 4, ~(uint)low);
    bl_raise(total + 5, (uint)high);
    if (is_low_inside && is_high_inside) return;
    uint earlier = atomic_inc((global uint *)strays);
    if (earlier >= 2) return;
    strays[1] = room;
    strays[2 + 2 * earlier] = item;
    strays[3 + 2 * earlier] = is_low_inside ? high : low;
}
