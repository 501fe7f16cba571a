/* The loader layer: the source of records that sees every OpenCL call of the process.
 *
 *   dispatch.c   what the loader calls: a table with a hook in each slot that hooks.h lists
 *   loaders.c    starts the loaders of libraries that never start their own
 *   commands.c   the hooks that enqueue and wait
 *   objects.c    the hooks that make queues, programs, kernels and memory
 *   callers.c    who is calling: the thread, its account and its Python frames
 *   stream.c     the records, from the call until Python takes them
 *   tables.c     hash tables, and the labels that records share
 *   module.c     what capture/layer.py calls
 *
 * A hook may run on any thread, with or without the GIL, under a native library's own locks. So it
 * does not take the GIL, but for the two cases in callers.c. `lock` guards all shared state. It is
 * never held while waiting for the GIL, or in a driver call that can block or call back.
 */
#ifndef BENCHLIB_LAYER_H
#define BENCHLIB_LAYER_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "hooks.h"
#include "opencl.h"

#if defined(Py_GIL_DISABLED) || !defined(__linux__) || !defined(__LP64__)
#error "The layer needs 64-bit Linux and the GIL. The wrappers take its place."
#endif
#pragma GCC visibility push(hidden)

typedef int64_t i64;
typedef uint64_t u64;

/* ---- tables.c ---- */

typedef struct {
    struct { word key, value; } *entries;
    size_t capacity, used;
    size_t limit;           /* If not 0, it forgets everything once it holds this many. */
    void (*release)(word);  /* Called for each value that it lets go of. */
} Table;

word table_get(Table *table, word key); /* 0 if there is none. */
void table_set(Table *table, word key, word value);
void table_clear(Table *table);
u64 mix(u64 hash, u64 value);
u64 mix_bytes(u64 hash, const void *bytes, size_t size);

/* Text for Python to parse: fields that each end in a zero byte. */
typedef struct { i64 references; char *text; size_t size; } Label;

void *new_label(size_t struct_size);
void add_field(Label *label, const char *format, ...) __attribute__((format(printf, 2, 3)));
Label *hold(Label *label);
void drop(Label *label);
void drop_word(word label);

/* ---- dispatch.c ---- */

typedef struct Call Call;
typedef struct {
    int slot, arity;
    word (*hook)(Call *);
    /* An OpenCL command type. The rest are indices of arguments, and 0 where there is none. */
    int type, blocking, wait_list, event, status, size, region, image, flags;
} Spec;
struct Call { const Driver *driver; const Spec *spec; word arguments[14]; };

extern pthread_mutex_t lock;
extern struct Settings {
    atomic_int attached, closed, profiling, memory, everything, eager;
} settings;
extern atomic_int loaders; /* How many have taken the layer. */

word forward(Call *call);

/* If set, it gets each call first, and passes it on to `call->spec->hook`. What it does itself
 * through `call->driver` is not recorded. */
extern word (*_Atomic interceptor)(Call *);
static inline word run_hook(Call *call) {
    word (*first)(Call *) = interceptor;
    return (first ? first : call->spec->hook)(call);
}

/* ---- module.c ---- */

/* Adds a file's own table of functions to the module `benchlib.capture._layer`. */
typedef struct Exports { PyMethodDef *functions; struct Exports *next; } Exports;
extern Exports *exports;
#define EXPORT_TO_PYTHON(table)                                     \
    __attribute__((constructor)) static void export_##table(void) { \
        static Exports own = {.functions = table};                  \
        own.next = exports, exports = &own;                         \
    }

/* ---- loaders.c ---- */

void start_other_loaders(void);
void start_other_loaders_now_and_then(void);

/* ---- stream.c ---- */

/* capture/layer.py has these two lists in the same order. */
enum {
    FINISH, WAIT, DROP, POLL, BUILD, COMPILE, LINK, ALLOCATION, HOST_COPY, SVM_UPLOAD, SVM_DOWNLOAD
};
enum { TIMED, SYNC, FAILED, PENDING, NO_PROFILING, OVER_LIMIT };

/* `Site` and `Record` of capture/records.py. */
typedef struct {
    i64 type; /* A command type, or one of the first list above. */
    i64 account;
    Label *caller, *queue, *subject; /* The last is a kernel or a program. */
    size_t global[3], local[3];
    char dimensions, outcome, blocking, alone, adopted, padding[3];
} Site;
typedef struct { i64 id, called, returned, nbytes, event, queued, submit, start, end; } Record;

typedef struct Node {
    struct Node *next;
    Site site;
    Record record;
    atomic_bool settled;
    int awaited_count;
    i64 awaited[]; /* The ids in its wait list. */
} Node;
typedef struct { Node *first, *last; i64 count; } List;

typedef struct Queue {
    Label label;
    word handle;
    const Driver *driver;
    bool profiling, in_order;
    bool unflushed; /* The program has not released it since it enqueued, so `handle` is valid. */
    List pending;
    struct Queue *next_busy;
} Queue;

extern Queue *busy_queues;
/* Twice the id of the latest command at an address, plus 1 if it blocked. */
extern Table event_ids;

i64 now_ns(void);
Node *new_node(i64 type, int awaited_count);
void free_node(Node *node);
void append(List *list, Node *node);
void submit(Node *node);
bool is_full(Queue *queue);
int32_t status_of(const Driver *driver, word event);
void bookkeep(Queue *awaited, bool waited);
List take_finished(bool with_pending, List *unfinished);
void flush_queues(void);
i64 find_pending(word event);
void close_stream(void);
void forget_stream_in_child(void);

/* ---- callers.c ---- */

enum { UNBILLED = 0, DEFAULT = -1, ASK = -2 }; /* As in runtime/cells.py. */

typedef struct Thread {
    struct Thread *next;
    unsigned long ident;
    PyObject *cell, *name;
    u64 python_id;  /* Of the thread state that the cell belongs to. */
    Node *open;     /* The wait or build that it is in. */
    Node *poll;     /* The run of status queries that it is in, as a wait. */
    i64 polls, poll_cpu_ns, poll_gap_ns;
    i64 blocked_with_gil_ns;
    const Driver *probed;
    word last_queue;
} Thread;

extern Thread *threads;
extern struct Python {
    PyObject *default_cell, *ask, *collect, *collect_in_background;
    unsigned long main;
} python;

Thread *this_thread(void);
void adopt_thread(PyObject *cell, PyObject *name);
void release_dead_threads(void);
bool holds_gil(void);
i64 current_account(void);
Node *begin(i64 type, int awaited_count);
bool collect_on_this_thread(void);
void forget_threads_in_child(void);

/* ---- commands.c and objects.c ---- */

void enter(Node *node);
void leave(Node *node);
void end_poll(Thread *thread);
i64 adopt_event(word event);
Queue *queue_of(const Driver *driver, word handle);
Queue *known_queue(word handle);
Label *kernel_of(const Driver *driver, word handle);
bool is_svm(word pointer);
void forget_svm(word pointer);
extern const Driver *_Atomic probed_driver;

#define DECLARE_HOOK(name, slot, arity, hook, ...) word hook(Call *);
HOOKS(DECLARE_HOOK, )

#pragma GCC visibility pop
#endif
