/* What the kernel knows of another thread: whether it sleeps, and on what. */
#include <fcntl.h>
#include <pthread.h>
#include <sys/syscall.h>

#ifndef SYS_close_range
#define SYS_close_range 436
#endif

static struct {
    size_t id_offset;
    bool has_own_descriptors;
} inspector;

/* Call it on the thread that will ask, and that does nothing else with files. */
static void become_inspector(void) {
    /* The C library keeps a thread's id in what a pthread_t points to. Ours shows where. It is at
     * a multiple of 8 bytes, where the upper half of a pointer cannot pass for it. */
    pid_t id = syscall(SYS_gettid), *fields = (pid_t *)pthread_self();
    for (inspector.id_offset = 0; fields[inspector.id_offset] != id;) inspector.id_offset += 2;
    /* With a table of descriptors of its own, it can open files without the program noticing. */
    enum { UNSHARE = 2 };
    inspector.has_own_descriptors = syscall(SYS_close_range, 0, ~0u, UNSHARE) == 0;
}

/* 0 if it has ended. */
static pid_t native_id(Read *read, unsigned long ident) {
    pid_t id;
    return READ(id, ((pid_t *)ident)[inspector.id_offset]) ? id : 0;
}

static bool read_proc(pid_t id, const char *name, char *text, size_t size) {
    if (!inspector.has_own_descriptors) return false;
    snprintf(text, size, "/proc/self/task/%d/%s", id, name);
    int file = open(text, O_RDONLY);
    if (file < 0) return false;
    ssize_t length = read(file, text, size - 1);
    close(file);
    text[Py_MAX(length, 0)] = 0;
    return length > 0;
}

/* As in `ps`: 'S' is asleep, and 'R' running or waiting for a core. 0 if it is unknown. */
static char kernel_state(pid_t id) {
    char text[128];
    char *name_end = read_proc(id, "stat", text, sizeof text) ? strrchr(text, ')') : NULL;
    return name_end && name_end[1] ? name_end[2] : 0;
}

static int64_t cpu_time_ns(pid_t id) {
    struct timespec used = {0};
    clock_gettime(~(unsigned)id << 3 | 6, &used); /* pthread_getcpuclockid, for one that may end. */
    return used.tv_sec * 1000000000 + used.tv_nsec;
}

typedef enum { IS_AWAKE, FOR_THE_GIL, FOR_A_THREAD, FOR_A_TIMER, FOR_ANYTHING } Waiting;

/* What a thread sleeps for, by its system call. Python's locks, queues and joins all end in a
 * futex, and one without a timeout can only be woken by another thread. */
static Waiting sleeps_for(pid_t id, const Gil *gil) {
    char text[192];
    long call;
    uintptr_t first, fourth;
    if (!read_proc(id, "syscall", text, sizeof text)) return FOR_ANYTHING;
    if (sscanf(text, "%ld %lx %*x %*x %lx", &call, &first, &fourth) != 3) return IS_AWAKE;
    if (call == SYS_futex && first - (uintptr_t)gil < sizeof *gil) return FOR_THE_GIL;
    if (call == SYS_futex) return fourth ? FOR_ANYTHING : FOR_A_THREAD;
    bool selects = call == SYS_pselect6; /* Python 3.10 sleeps by selecting among no files. */
#ifdef SYS_select
    selects |= call == SYS_select;
#endif
    bool is_timed = call == SYS_clock_nanosleep || call == SYS_nanosleep || (selects && first == 0);
    return is_timed ? FOR_A_TIMER : FOR_ANYTHING;
}
