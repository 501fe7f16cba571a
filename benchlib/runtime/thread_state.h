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

/* Without /proc, a thread counts as asleep if it has hardly run in the `ns` since `*cpu_ns` was
 * read. That cannot tell sleep from waiting for a core. */
static bool is_asleep(pid_t id, int64_t *cpu_ns, int64_t ns) {
    char text[128], *name_end;
    if (read_proc(id, "stat", text, sizeof text) && (name_end = strrchr(text, ')')))
        return strncmp(name_end, ") S", 3) == 0;
    struct timespec used;
    if (clock_gettime(~(unsigned)id << 3 | 6, &used)) return false; /* As pthread_getcpuclockid. */
    int64_t before_ns = *cpu_ns;
    *cpu_ns = used.tv_sec * 1000000000 + used.tv_nsec;
    return before_ns <= *cpu_ns && *cpu_ns - before_ns < ns / 20;
}

/* Whether it is in a system call on a lock within this object. */
static bool sleeps_on(pid_t id, const void *object, size_t size) {
    char text[128];
    uintptr_t argument;
    return read_proc(id, "syscall", text, sizeof text) && sscanf(text, "%*d %lx", &argument) == 1 &&
           argument - (uintptr_t)object < size;
}
