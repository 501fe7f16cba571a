/* A call on its way to the driver, and the state that all files share. */

typedef int64_t i64;
typedef uint64_t u64;

enum { MAX_LABELS = 65536, MAX_DEVICES = 64, LOOK_EVERY_NS = 10000000 };

typedef struct Call Call;
typedef struct {
    int slot;
    word (*hook)(Call *);
    struct Object *(*note)(Call *, word handle); /* For `make_object`. */
    bool is_early;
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
static _Thread_local bool is_in_listener;   /* Its calls are not the program's. */
static _Thread_local bool is_skipped;       /* The tap leaves this call out of the recording. */

static void start_other_loaders(void); /* In loaders.c, which needs the hooks that call it. */

static i64 read_clock(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static i64 now_ns(void) { return read_clock(CLOCK_MONOTONIC); } /* As `time.perf_counter_ns`. */

/* A function never looks at the words past its last argument. */
static word forward(Call *call) {
#define STORED(i) call->arguments[i]
    return INVOKE(call->driver->slots[call->spec->slot], 14, STORED);
}

/* For the libraries that native code loads. */
static void notice_libraries_now_and_then(void) {
    static atomic_llong due;
    i64 now = read_clock(CLOCK_MONOTONIC_COARSE);
    if (now >= due) {
        due = now + LOOK_EVERY_NS;
        start_other_loaders();
    }
}
