/* A call on its way to the driver, and the state that all files share. */

typedef int64_t i64;
typedef uint64_t u64;

enum { MAX_LABELS = 65536, MAX_DEVICES = 64, LOOK_EVERY_NS = 10000000 };

typedef struct Call Call;
typedef struct {
    int slot, arity;
    word (*hook)(Call *);
    int type; /* As in a `Site`. The rest are indices of arguments, and 0 where there is none. */
    int blocking, wait_list, event, status, size, region, image, flags;
    int memory, destination, offset, host; /* A copy's `memory` is its source. */
} Spec;
struct Call { const Driver *driver; const Spec *spec; word arguments[14]; };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
    atomic_int imported, attached, closed, profiling, memory, everything, eager;
} settings;
static const Driver *_Atomic probed_driver; /* For the handles that Python passes in. */
static PyObject *_Atomic tap_listener;      /* Set only under `benchlib tune`. */

static void start_other_loaders(void); /* In loaders.c, which needs the hooks that call it. */

static i64 now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now); /* That of `time.perf_counter_ns`. */
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static word forward(Call *call) {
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
static void notice_libraries_now_and_then(void) {
    static atomic_llong due;
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    i64 now_ns = now.tv_sec * 1000000000LL + now.tv_nsec;
    if (now_ns >= due) {
        due = now_ns + LOOK_EVERY_NS;
        start_other_loaders();
    }
}
