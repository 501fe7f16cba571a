/* Reads memory that its thread may be changing or freeing. The kernel copies it, so nothing faults.
 *
 * A stack is a chain of many small pieces, and a system call for each would be slow enough for the
 * stack to change meanwhile. So one call first fetches all that the last look at it has needed.
 */
#include <sys/uio.h>

enum { BLOCK_SIZE = 1024, BLOCKS = 1024, TRAIL_LENGTH = 256 }; /* No block spans two pages. */

/* The blocks that one look has read, in order. */
typedef struct {
    int length;
    uintptr_t addresses[TRAIL_LENGTH];
} Trail;

typedef struct {
    uintptr_t address;
    uint64_t fetched, used; /* The numbers of the latest looks that did so. */
    char bytes[BLOCK_SIZE];
} Block;

static struct {
    pid_t own_thread; /* The main thread, whose id is the process's, may end before the others. */
    uint64_t number;
    Trail *trail;
    Block blocks[BLOCKS];
} look;

static Block *block_for(uintptr_t address) {
    return &look.blocks[(address * 0x9E3779B97F4A7C15u >> 40) % BLOCKS];
}

/* It stops at the first that is not mapped, and returns how many came before that. */
static int fetch(const uintptr_t *addresses, int count) {
    struct iovec to[TRAIL_LENGTH], from[TRAIL_LENGTH];
    for (int i = 0; i < count; i++) {
        to[i] = (struct iovec){block_for(addresses[i])->bytes, BLOCK_SIZE};
        from[i] = (struct iovec){(void *)addresses[i], BLOCK_SIZE};
    }
    int fetched = count ? process_vm_readv(look.own_thread, to, count, from, count, 0) : 0;
    fetched = Py_MAX(fetched, 0) / BLOCK_SIZE;
    for (int i = 0; i < fetched; i++) {
        Block *block = block_for(addresses[i]);
        block->address = addresses[i], block->fetched = look.number;
    }
    return fetched;
}

/* From here on, `peek` gives memory as it is now. */
static void look_again(Trail *trail) {
    look.number++, look.trail = trail;
    fetch(trail->addresses, trail->length);
    trail->length = 0;
}

static bool peek(void *to, const void *from, size_t size) {
    for (size_t done = 0, part; done < size; done += part) {
        uintptr_t at = (uintptr_t)from + done, offset = at % BLOCK_SIZE, address = at - offset;
        Block *block = block_for(address);
        bool is_there = block->address == address && block->fetched == look.number;
        if (!is_there && !fetch(&address, 1)) return false;
        if (block->used != look.number && look.trail->length < TRAIL_LENGTH)
            look.trail->addresses[look.trail->length++] = address;
        block->used = look.number;
        part = Py_MIN(size - done, BLOCK_SIZE - offset);
        memcpy((char *)to + done, block->bytes + offset, part);
    }
    return true;
}

/* A sandbox may refuse the call. */
static bool can_peek(void) {
    char to, from = 0;
    struct iovec local = {&to, 1}, remote = {&from, 1};
    return process_vm_readv(getpid(), &local, 1, &remote, 1, 0) == 1;
}
