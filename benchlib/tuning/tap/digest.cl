/* Mixes a piece of a buffer into `sums`, 32 elements for each work item. Each step can be undone,
 * so one changed word always shows. Only zeros leave the sums at zero. */
kernel void digest(global const ulong4 *piece, uint count, global ulong4 *sums)
{
    uint first = 32 * get_global_id(0);
    ulong4 sum = sums[get_global_id(0)];
    for (uint i = first; i < min(first + 32, count); i++) {
        sum = (sum ^ piece[i]) * 0x9E3779B97F4A7C15ul;
        sum = (sum ^ sum >> 32) * 0xD1B54A32D192ED03ul;
        sum ^= sum >> 29;
    }
    sums[get_global_id(0)] = sum;
}
