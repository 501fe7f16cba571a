/* A call on its way to the driver, and the state that all files share. */
#include "layer.h"

Exports *exports;
word (*_Atomic interceptor)(Call *);
const Driver *_Atomic probed_driver;

i64 now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now); /* That of `time.perf_counter_ns`. */
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}
