/* The loader layer: the source of records that sees every OpenCL call of the process.
 *
 * Its files follow, each with what it offers. One uses only those before it. dispatch.c, with the
 * entry points of the hooks, stands before loaders.c. Last is module.c, for intercept/layer.py.
 *
 * A hook may run on any thread, with or without the GIL, under a native library's own locks. A
 * caller that holds the GIL may rely on keeping it, as pyopencl's memory pool does. So a hook then
 * neither runs Python code nor lets go of the GIL, but for tap.c at a launch or a build. Otherwise
 * it takes the GIL only for the two cases in callers.c. `lock` guards all shared state. It is never
 * held while waiting for the GIL, or in a driver call that can block or call back.
 */
#ifndef BENCHLIB_LAYER_H
#define BENCHLIB_LAYER_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "content.h"
#include "hooks.h"
#include "opencl.h"

#if defined(Py_GIL_DISABLED) || !defined(__linux__) || !defined(__LP64__)
#error "The layer needs 64-bit Linux and the GIL. The wrappers take its place."
#endif
#pragma GCC visibility push(hidden)

typedef int64_t i64;
typedef uint64_t u64;

enum { MAX_LABELS = 65536, MAX_DEVICES = 64 };

/* ---- calls.c: a call on its way to the driver, and what all files share ---- */

typedef struct Call Call;
typedef struct {
    int slot, arity;
    word (*hook)(Call *);
    int type; /* As in a `Site`. The rest are indices of arguments, and 0 where there is none. */
    int blocking, wait_list, event, status, size, region, image, flags;
    int memory, destination, offset, host; /* A copy's `memory` is its source. */
} Spec;
struct Call { const Driver *driver; const Spec *spec; word arguments[14]; };

extern pthread_mutex_t lock;
extern struct Settings {
    atomic_int imported, attached, closed, profiling, memory, everything, eager;
} settings;
extern atomic_int loaders;                  /* How many have taken the layer. */
extern const Driver *_Atomic probed_driver; /* For the handles that Python passes in. */
extern void (*notice_libraries)(void);      /* `start_other_loaders`, for the files before it. */

void notice_libraries_now_and_then(void);
i64 now_ns(void);
word forward(Call *call);

/* If set, it gets each call first, and passes it on to `call->spec->hook`. What it does itself
 * through `call->driver` is not recorded. */
extern word (*_Atomic interceptor)(Call *);
static inline word run_hook(Call *call) {
    word (*first)(Call *) = interceptor;
    return (first ? first : call->spec->hook)(call);
}

/* Adds a file's own table of functions to the module `benchlib.intercept._layer`. */
typedef struct Exports { PyMethodDef *functions; struct Exports *next; } Exports;
extern Exports *exports;
#define EXPORT_TO_PYTHON(table)                                     \
    __attribute__((constructor)) static void export_##table(void) { \
        static Exports own = {.functions = table};                  \
        own.next = exports, exports = &own;                         \
    }

/* ---- tables.c: hash tables, and the labels that records share ---- */

typedef struct {
    struct { word key, value; } *entries;
    size_t capacity, used;
    size_t limit;           /* If not 0, it forgets everything once it holds this many. */
    void (*release)(word);  /* Called for each value that it lets go of. */
} Table;

word table_get(Table *table, word key); /* 0 if there is none. */
void table_set(Table *table, word key, word value);
void table_set_locked(Table *table, word key, word value);
void table_clear(Table *table);
static inline u64 mix(u64 hash, u64 value) {
    hash = (hash ^ value) * 0x9E3779B97F4A7C15u;
    return hash ^ hash >> 29;
}
u64 mix_bytes(u64 hash, const void *bytes, size_t size);

/* Text for Python to parse: fields that each end in a zero byte. */
typedef struct { i64 references; char *text; size_t size; u64 hash; } Label;

void *new_label(size_t struct_size);
void add_field(Label *label, const char *format, ...) __attribute__((format(printf, 2, 3)));
void add_fields(Label *label, const char *fields, size_t size);
void add_answer(Label *label, const Driver *driver, int slot_of_query, word handle, word key);
Label *hold(Label *label);
void drop(Label *label);
void drop_word(word label);

/* ---- nodes.c: a record, from its call until Python takes it. These need `lock`. ---- */

/* intercept/layer.py has these two lists in the same order. A release follows its making. */
enum {
    FINISH, WAIT, DROP, POLL, BUILD, COMPILE, LINK, ALLOCATION, SVM_UPLOAD, SVM_DOWNLOAD, HOST_COPY,
    BUFFER, BUFFER_RELEASE, KERNEL, KERNEL_RELEASE, QUEUE, QUEUE_RELEASE, CONTEXT, CONTEXT_RELEASE,
    SAMPLER, /* Known only so as not to be taken for a buffer. */
};
enum { TIMED, SYNC, FAILED, PENDING, NO_PROFILING, OVER_LIMIT };

/* `Site` and `Record` of intercept/records.py. */
typedef struct {
    i64 type; /* A command type, or one of the first list above. */
    i64 account;
    Label *caller, *queue, *subject; /* The last is a kernel or a program. */
    size_t global[3], local[3];
    char dimensions, outcome, blocking, alone, adopted, padding[3];
} Site;
typedef struct { i64 id, called, returned, nbytes, event, queued, submit, start, end; } Record;
typedef struct { i64 figure, value; } Detail;

typedef struct Node {
    struct Node *next;
    Site site;
    Record record;
    atomic_bool settled;
    int detail_count, detail_capacity;
    Detail *details, first_details[6];
} Node;
typedef struct { Node *first, *last; i64 count; } List;

/* Finished records by site, in the form that Python takes. A detail follows its record's id. */
typedef struct { char *bytes; size_t size, capacity; } Bytes;
typedef struct { i64 commands, wait_ns, device_ns, untimed; } Tally; /* See intercept/stream.py. */
typedef struct Group { struct Group *next; Site site; Bytes records, details; Tally tally; } Group;
typedef struct { Group *first; Table by_site; i64 count; } Groups;

typedef struct Queue {
    Label label;
    word handle, device;
    const Driver *driver;
    bool profiling, in_order, gpu;
    bool unflushed; /* The program has not released it since it enqueued, so `handle` is valid. */
    bool abandoned; /* The program has let go of it, and will not wait for it again. */
    List pending;
    struct Queue *next_busy;
} Queue;

extern Queue *busy_queues;
extern Groups finished;
extern i64 last_wait_ns;
extern const char *figure_names; /* Those of intercept/figures.py, each followed by a space. */

Node *new_node(i64 type);
void free_node(Node *node);
bool is_command(i64 type);
void add_to_tally(Tally *tally, Node *node);
void add_to_group(Groups *groups, Node *node);
void free_groups(Groups *groups);
void submit(Node *node);
i64 figure_named(const char *name);
void add_detail(Node *node, i64 figure, i64 value);
void note_comparison(Node *node, Handover how, word bytes, size_t size); /* Without `lock`. */

/* Gives the field of this name a value, in the node's `Command`, `Wait` or `ObjectCall`. A tuple
 * gets one more item each time. The node must not have been submitted. */
#define NOTE_FIGURE(node, name, value)                                   \
    do {                                                                 \
        static _Atomic i64 figure = -1;                                  \
        if (figure < 0) figure = figure_named(#name);                    \
        add_detail(node, figure, value);                                 \
    } while (0)

/* ---- callers.c: the calling thread, its account and its Python frames ---- */

enum { UNBILLED = 0, DEFAULT = -1 }; /* As in runtime/cells.py. */

typedef struct Thread {
    struct Thread *next;
    unsigned long ident, native_id;
    bool name_is_noted;
    PyObject *cell, *task_cells, *name; /* As in runtime/threads.py. */
    u64 python_id;  /* Of the thread state that the cell belongs to. */
    Node *open;     /* The wait or build that it is in. */
    Node *poll;     /* The run of status queries that it is in, as a wait. */
    i64 polls, poll_cpu_ns, poll_gap_ns;
    i64 blocked_with_gil_ns;
    _Atomic i64 in_mpi_until; /* It is in an MPI call, or polls for one, until then. */
    word last_queue;
} Thread;

extern Thread *threads;
extern struct Python {
    PyObject *default_cell, *task_lookups, *collect, *collect_in_background;
    PyObject *active_threads, *thread_names; /* `threading._active`; runtime/threads.py's `names`. */
    unsigned long main;
} python;

Thread *this_thread(void);
void adopt_thread(PyObject *cell, PyObject *task_cells, PyObject *name);
void release_dead_threads(void);
bool holds_gil(void);
i64 current_account(void);
Label *caller_label(Thread *thread); /* Under `lock`. The caller holds it. */
Node *begin_in(i64 account, i64 type);
Node *begin(i64 type);
void enter(Node *node);
void leave(Node *node);
void end_poll(Thread *thread);
bool collect_on_this_thread(void);
void forget_threads_in_child(void);

/* ---- stream.c: polls the commands, and has Python collect the records ---- */

extern atomic_llong gpu_polling_ns; /* On the program's threads. */

int32_t status_of(const Driver *driver, word event);
void bookkeep(Queue *awaited, bool waited);
void count_as_calls(i64 count);
Groups take_finished(bool with_pending, Groups *unfinished);
void tally_untaken(Table *tallies);
void flush_queues(void);
i64 find_pending(word event);
void close_stream(void);
void forget_stream_in_child(void);

/* ---- objects.c: the lives of buffers, kernels, queues and contexts ---- */

/* OpenCL cannot be asked for a kernel's arguments, so kernels.c notes them as they are set. */
typedef struct {
    i64 number;       /* Of a memory object, or else as listed in kernels.c. */
    const char *kind; /* This and `bytes` are kept only under the tap. See tuning/arguments.py. */
    Label *bytes;
} Argument;

typedef struct {
    i64 type, number;
    i64 references;     /* The program's own. 0 if it was made out of sight. */
    i64 device;         /* Of a queue or a context. */
    i64 nbytes, origin; /* Of a buffer. A view has its parent's number, and begins at `origin`. */
    bool is_view, is_counted;
    Label *code;        /* Of a kernel, like all that follows. */
    word program;       /* 0 if the kernel was made out of sight. */
    uint32_t argument_count;
    Argument arguments[];
} Object;

/* The first three need `lock`. */
i64 new_number(void);
Object *find_object(word handle, i64 type);
Object *new_object(word handle, i64 type, int argument_count);
Node *begin_timed(i64 type);
word forward_making(Call *call, Node **node);
void submit_making(Node *node, Object *object);
void record_allocation(i64 nbytes);
i64 identity_of(const word *devices, size_t size);

/* ---- queues.c, memory.c, programs.c and kernels.c. All but `forget_svm` need `lock`. ---- */

Queue *queue_of(const Driver *driver, word handle);
Queue *known_queue(word handle);
Object *memory_of(const Driver *driver, word handle);
bool is_svm(word pointer);
void forget_svm(word pointer);
Label *program_of(word handle);
Object *kernel_at(const Driver *driver, word handle);
void describe_launch(Node *node, const Driver *driver, word kernel);

/* ---- commands.c: the hooks that enqueue and wait ---- */

extern atomic_int unset_user_events;

i64 adopt_event(word event);

/* ---- loaders.c: finds the loaders that have not taken the layer ---- */

void start_other_loaders(void);

#define DECLARE_HOOK(name, slot, arity, hook, ...) word hook(Call *);
HOOKS(DECLARE_HOOK, )

#pragma GCC visibility pop
#endif
