/* A call on its way to the driver, and the state that all files share. */
#include "layer.h"

#include "invoke.h"

enum { LOOK_EVERY_NS = 10000000 };

pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
struct Settings settings;
atomic_int loaders;
void (*notice_libraries)(void);
Exports *exports;
word (*_Atomic interceptor)(Call *);
const Driver *_Atomic probed_driver;

i64 now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now); /* That of `time.perf_counter_ns`. */
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

word forward(Call *call) {
#define STORED(i) call->arguments[i]
#define CASE(arity) \
    case arity: return INVOKE(call->driver->slots[call->spec->slot], arity, STORED);
    switch (call->spec->arity) {
        CASE(1) CASE(2) CASE(3) CASE(4) CASE(5) CASE(6) CASE(7)
        CASE(8) CASE(9) CASE(10) CASE(11) CASE(12) CASE(13) CASE(14)
    }
    __builtin_unreachable();
}

/* For the libraries that native code loads. */
void notice_libraries_now_and_then(void) {
    static atomic_llong due;
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    i64 now_ns = now.tv_sec * 1000000000LL + now.tv_nsec;
    if (now_ns >= due) {
        due = now_ns + LOOK_EVERY_NS;
        notice_libraries();
    }
}
