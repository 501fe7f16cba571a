/* Samples the stacks of the program's threads, from a thread that Python does not know.
 *
 * A thread lets go of the GIL only at a call or a jump back, so a sampler that takes the GIL sees
 * nothing else. This one never does. It reads copies of the frames, checks them, and writes the
 * stacks to a batch, which recording/sampler.py takes when it is full or a snapshot is due.
 */
#include "cpython.h"

#include <signal.h>
#include <sys/prctl.h>

#include "peek.h"
#include "thread_state.h"

#if !defined(__linux__) || !defined(__LP64__)
#error "This module needs 64-bit Linux."
#endif

typedef int64_t i64;
typedef uint64_t u64;

enum { UNBILLED = 0, DEFAULT = -1 }; /* As in runtime/cells.py. */
/* As in recording/samples.py. */
enum { WORKING, ASLEEP, AWAITING_TURN, COLLECTING, ON_LOCK, ON_TIMER, IN_OPENCL };
enum { PLACES = 1 << 15, FULL_PLACES = PLACES / 2, FULL_WORDS = 1 << 16 };
enum { MAX_THREADS = 4096, TRAILS = 128, TRIES = 8 };

/* An instruction of a function. */
typedef struct {
    i64 line_key; /* The same for all the instructions of a line. */
    int first_line, line;
    struct { int kind, length; } file, function;
    char text[]; /* The file, padded to four bytes, and the function. */
} Place;

typedef struct { u64 key; Place *place; } Slot;

typedef struct {
    Slot places[PLACES];
    i64 *words; /* recording/sampler.py says what they mean. */
    size_t place_count, word_count, word_capacity;
} Batch;

/* The cells of a thread that has used benchlib: see runtime/threads.py. */
typedef struct { i64 native_id, *account, *waiting; } Cells;

static struct {
    pthread_mutex_t lock; /* For all of this. Whoever has it never waits for the GIL. */
    pthread_cond_t changed;
    bool wanted, running;
    i64 began_ns, sampled_ns, shortest_ns, longest_ns, samples;
    Batch *batch;
    Cells *cells;
    int cell_count;
    PyObject *owner_of_cells;
    i64 *default_cell;
    bool (*is_waiting)(unsigned long ident); /* The layer's, if there is one. */
    PyInterpreterState *interpreter;
    Gil *gil;
} sampler;

static i64 now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

/* ---- The batch ---- */

static u64 mix(u64 hash, u64 value) {
    hash = (hash ^ value) * 0x9E3779B97F4A7C15u;
    return hash ^ hash >> 32;
}

static size_t padded_size(int kind, int length) { return (kind * length + 3) & ~3; }

static Place *place_of(Position at) {
    static Text file, function;
    PyCodeObject code;
    if (!read_code(peek, at, &code) || !read_text(peek, code.co_filename, &file)) return NULL;
    /* Code that is made in a loop gets the same addresses again, so the file's name counts too. */
    u64 key = mix(mix((u64)at.code, (u64)function_name(&code)), (u64)code.co_linetable);
    key = mix(key, code.co_firstlineno);
    for (int i = 0; i < file.kind * file.length; i++) key = key * 131 + file.data[i];

    Batch *batch = sampler.batch;
    u64 instruction = mix(key, at.offset);
    Slot *slot = &batch->places[instruction % PLACES];
    for (u64 next = instruction; slot->place && slot->key != instruction;)
        slot = &batch->places[++next % PLACES];
    if (slot->place || batch->place_count == PLACES - 1) return slot->place;
    int line = read_line(peek, &code, at.offset);
    if (!line || !read_text(peek, function_name(&code), &function)) return NULL;
    size_t file_size = padded_size(file.kind, file.length);
    Place *place = malloc(sizeof *place + file_size + function.kind * function.length);
    if (place == NULL) return NULL;
    *place = (Place){mix(key, line), Py_MAX(code.co_firstlineno, 1), line,
                     {file.kind, file.length}, {function.kind, function.length}};
    memcpy(place->text, file.data, file_size);
    memcpy(place->text + file_size, function.data, function.kind * function.length);
    batch->place_count++;
    *slot = (Slot){instruction, place};
    return place;
}

static void write_words(const i64 *words, size_t count) {
    Batch *batch = sampler.batch;
    if (batch->word_count + count > batch->word_capacity) {
        i64 *grown = realloc(batch->words, (batch->word_capacity + FULL_WORDS) * sizeof *grown);
        if (grown == NULL) return;
        batch->words = grown, batch->word_capacity += FULL_WORDS;
    }
    memcpy(batch->words + batch->word_count, words, count * sizeof *words);
    batch->word_count += count;
}

static bool is_full(Batch *batch) {
    return batch->place_count > FULL_PLACES || batch->word_count > FULL_WORDS;
}

/* ---- Sampling ---- */

static i64 read_cell(const i64 *cell) {
    i64 value;
    return peek(&value, cell, sizeof value) ? value : 0;
}

/* It also sets `is_waiting` if the thread is in a wait that Python code records. */
static i64 account_of(pid_t id, bool *is_waiting) {
    i64 account = DEFAULT;
    for (Cells *cells = sampler.cells; cells < sampler.cells + sampler.cell_count; cells++) {
        if (cells->native_id != id) continue;
        if (read_cell(cells->waiting)) *is_waiting = true;
        account = read_cell(cells->account);
    }
    return account == DEFAULT ? read_cell(sampler.default_cell) : account;
}

/* What earlier samples have seen of a thread. */
typedef struct {
    PyCodeObject *start; /* Its outermost function. */
    Position latest, worked_at;
    bool was_working;
    i64 cpu_ns, used_ns; /* Its CPU time, and the part of that since the sample before. */
    Waiting waiting;
} History;

static bool same(Position a, Position b) { return a.code == b.code && a.offset == b.offset; }

static void read_cpu_time(pid_t id, History *history, i64 interval_ns) {
    i64 before_ns = history->cpu_ns; /* It may be that of a thread which had this index before. */
    history->cpu_ns = cpu_time_ns(id);
    history->used_ns = Py_MIN((u64)(history->cpu_ns - before_ns), (u64)interval_ns);
}

static int doing(PyThreadState *state, pid_t id, Position at, History *history, i64 interval_ns) {
    bool has_stayed = same(at, history->latest), was_working = history->was_working;
    history->latest = at, history->was_working = true;
    if (gil_holder(peek, sampler.gil) == state)
        return is_collecting(peek, sampler.interpreter) ? COLLECTING : WORKING;

    char status = kernel_state(id);
    bool has_run = history->used_ns > interval_ns / 4;
    /* By CPU time alone, a wait for a core looks like sleep, unless it is where work was seen. */
    if (has_run && has_stayed) history->worked_at = at;
    bool asleep = status ? status == 'S' : !has_run && !same(at, history->worked_at);
    /* One that has been woken may wait for a core, only to find the GIL taken. */
    bool waking = has_stayed && !was_working && !has_run;
    if (!asleep && !waking) return WORKING;
    history->was_working = false;
    if (!asleep) return AWAITING_TURN;

    /* Any wake-up takes CPU time, so without that it is still in the same system call. */
    if (history->used_ns || history->waiting == IS_AWAKE)
        history->waiting = sleeps_for(id, sampler.gil);
    if (history->waiting == IS_AWAKE || history->waiting == FOR_THE_GIL) return AWAITING_TURN;
    if (history->waiting == FOR_ANYTHING) return ASLEEP;
    return history->waiting == FOR_A_TIMER ? ON_TIMER : ON_LOCK;
}

/* A frame forgets its caller as it returns or yields, and then looks like the start of a stack. So
 * a new start must be seen twice in a row, and no generator is one. */
static bool is_start(Position outermost, PyCodeObject **previous) {
    PyCodeObject code;
    if (outermost.code == *previous) return true;
    if (read_code(peek, outermost, &code) && !is_resumable(&code)) *previous = outermost.code;
    return false;
}

/* Before Python 3.12, a new thread's state has its creator's ident until the thread starts. And
 * once a thread has ended, the next may get its state. So this is asked after reading the stack. */
static bool is_unchanged(Identity thread) {
    static Trail trail;
    Identity now;
    PyThreadState *next;
    look_again(&trail);
    return read_thread(peek, sampler.interpreter, thread.state, &now, &next) &&
           now.ident == thread.ident && now.number == thread.number;
}

/* False if its stack changed while it was read. */
static bool sample_thread(Identity thread, int index, i64 now) {
    static Trail trails[TRAILS];
    static History histories[MAX_THREADS];
    History *history = &histories[index];
    bool is_waiting = sampler.is_waiting && sampler.is_waiting(thread.ident);
    look_again(&trails[index % TRAILS]);

    Position positions[MAX_FRAMES];
    i64 account, depth = 0;
    pid_t id = native_id(peek, thread.ident);
    if (id <= 0 || (account = account_of(id, &is_waiting)) == UNBILLED) return true;
    if (!is_waiting) {
        if ((depth = walk_frames(peek, thread.state, positions)) <= 0) return depth == 0;
        if (!is_start(positions[depth - 1], &history->start)) return false;
    }
    struct { i64 start_ns, end_ns, cpu_ns, thread, account, doing, depth, lines[MAX_FRAMES]; } seen;
    for (int i = 0; i < depth; i++) {
        Place *place = place_of(positions[i]);
        if (place == NULL) return false;
        seen.lines[depth - 1 - i] = place->line_key;
    }
    if (!is_unchanged(thread)) return true;
    i64 interval_ns = now - sampler.sampled_ns;
    read_cpu_time(id, history, interval_ns);
    seen.start_ns = sampler.sampled_ns, seen.end_ns = now, seen.cpu_ns = history->used_ns;
    seen.thread = thread.ident, seen.account = account, seen.depth = depth;
    seen.doing =
        is_waiting ? IN_OPENCL : doing(thread.state, id, positions[0], history, interval_ns);
    write_words((i64 *)&seen, sizeof seen / sizeof(i64) - MAX_FRAMES + depth);
    return true;
}

/* Only the threads of benchlib's own interpreter. One that runs another stands at that call. */
static void sample_threads(i64 now) {
    static Trail trail;
    static Identity threads[MAX_THREADS];
    int count = 0;
    look_again(&trail);
    PyThreadState *state = first_thread(peek, sampler.interpreter), *next;
    for (; state && count < MAX_THREADS; count++, state = next)
        if (!read_thread(peek, sampler.interpreter, state, &threads[count], &next)) break;
    /* The oldest is last, and keeps its index as others come and go. */
    for (int index = 0; count-- > 0; index++)
        for (int try = 0; try < TRIES; try++)
            if (sample_thread(threads[count], index, now)) break;
}

/* A sampler that waits for a core gets it as the program falls asleep, and sees too much sleep.
 * From Linux 6.12 on, a thread that asks for short turns may cut in. */
static void wake_promptly(void) {
    struct { uint32_t size, policy; u64 flags; int32_t nice, priority; u64 turn_ns, rest[2]; } own;
    if (syscall(SYS_sched_getattr, 0, &own, sizeof own, 0) == 0 && own.policy == SCHED_OTHER)
        own.turn_ns = 100000, syscall(SYS_sched_setattr, 0, &own, 0);
    prctl(PR_SET_TIMERSLACK, 1); /* Or it would wake together with the program's sleeps. */
}

static void *sample_until_stopped(void *unused) {
    wake_promptly();
    become_inspector();
    look.own_thread = syscall(SYS_gettid);
    double phase = 0, cost_ns = 0;
    i64 cpu_ns = cpu_time_ns(look.own_thread);
    pthread_mutex_lock(&sampler.lock);
    while (sampler.wanted) {
        /* The interval varies by the golden ratio, so as not to keep step with a loop. With many
         * threads or deep stacks it grows, so that sampling takes 1/40 of a core at most. */
        i64 interval_ns = (sampler.sampled_ns - sampler.began_ns) / sampler.samples;
        interval_ns = Py_MIN(Py_MAX(interval_ns, sampler.shortest_ns), sampler.longest_ns);
        phase += 0.6180339887, phase -= (int)phase;
        /* While a long call keeps the GIL, nobody takes the batch. So it must grow ever slower. */
        size_t backlog = 1 + sampler.batch->word_count / FULL_WORDS;
        i64 due = now_ns() + backlog * Py_MAX(interval_ns, 40 * cost_ns) * (0.5 + phase);
        struct timespec until = {due / 1000000000, due % 1000000000};
        if (pthread_cond_timedwait(&sampler.changed, &sampler.lock, &until) == 0) continue;

        i64 now = now_ns();
        sample_threads(now);
        sampler.sampled_ns = now;
        i64 before_ns = cpu_ns;
        cpu_ns = cpu_time_ns(look.own_thread);
        cost_ns += (cpu_ns - before_ns - cost_ns) / 32;
        if (is_full(sampler.batch)) pthread_cond_broadcast(&sampler.changed);
    }
    sampler.running = false;
    pthread_mutex_unlock(&sampler.lock);
    return NULL;
}

/* ---- For Python ---- */

static bool start_thread(void) {
    pthread_t thread;
    sigset_t all, before;
    sigfillset(&all); /* The program's signals are for its own threads. */
    pthread_sigmask(SIG_SETMASK, &all, &before);
    bool started = pthread_create(&thread, NULL, sample_until_stopped, NULL) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (started) pthread_setname_np(thread, "benchlib"), pthread_detach(thread);
    return started;
}

static PyObject *start(PyObject *self, PyObject *arguments) {
    i64 began_ns, shortest_ns, longest_ns, samples;
    if (!PyArg_ParseTuple(arguments, "LLLL", &began_ns, &shortest_ns, &longest_ns, &samples))
        return NULL;
    pthread_mutex_lock(&sampler.lock);
    if (!sampler.wanted || began_ns != sampler.began_ns) sampler.sampled_ns = now_ns();
    sampler.began_ns = began_ns, sampler.samples = samples;
    sampler.shortest_ns = shortest_ns, sampler.longest_ns = longest_ns;
    if (sampler.batch == NULL) sampler.batch = calloc(1, sizeof(Batch));
    if (sampler.batch && !sampler.running) sampler.running = start_thread();
    bool running = sampler.wanted = sampler.running;
    pthread_cond_broadcast(&sampler.changed);
    pthread_mutex_unlock(&sampler.lock);
    return PyBool_FromLong(running);
}

static PyObject *stop(PyObject *self, PyObject *unused) {
    pthread_mutex_lock(&sampler.lock);
    sampler.wanted = false;
    pthread_cond_broadcast(&sampler.changed);
    pthread_mutex_unlock(&sampler.lock);
    Py_RETURN_NONE;
}

static PyObject *is_running(PyObject *self, PyObject *unused) {
    return PyBool_FromLong(sampler.wanted); /* It changes only under the GIL. */
}

/* False once it has been stopped. */
static PyObject *wait_until_full(PyObject *self, PyObject *unused) {
    bool wanted;
    Py_BEGIN_ALLOW_THREADS
    pthread_mutex_lock(&sampler.lock);
    while ((wanted = sampler.wanted) && !is_full(sampler.batch))
        pthread_cond_wait(&sampler.changed, &sampler.lock);
    pthread_mutex_unlock(&sampler.lock);
    Py_END_ALLOW_THREADS
    return PyBool_FromLong(wanted);
}

static i64 *cell_in(PyObject *view) { return PyMemoryView_GET_BUFFER(view)->buf; }

/* Takes the default cell, a list of (native id, two cells), and the layer's capsule or None. */
static PyObject *follow(PyObject *self, PyObject *arguments) {
    PyObject *default_cell, *threads, *capsule, *views[2];
    if (!PyArg_ParseTuple(arguments, "OOO", &default_cell, &threads, &capsule)) return NULL;
    int count = PyList_GET_SIZE(threads);
    Cells *cells = calloc(count + 1, sizeof *cells);
    if (cells == NULL) return PyErr_NoMemory();
    for (int i = 0; i < count; i++) {
        i64 id;
        if (!PyArg_ParseTuple(PyList_GET_ITEM(threads, i), "LOO", &id, views, views + 1))
            return free(cells), NULL;
        cells[i] = (Cells){id, cell_in(views[0]), cell_in(views[1])};
    }
    pthread_mutex_lock(&sampler.lock);
    free(sampler.cells);
    sampler.cells = cells, sampler.cell_count = count, sampler.default_cell = cell_in(default_cell);
    sampler.is_waiting = capsule == Py_None ? NULL : PyCapsule_GetPointer(capsule, "is_waiting");
    pthread_mutex_unlock(&sampler.lock);
    Py_XSETREF(sampler.owner_of_cells, Py_NewRef(arguments));
    Py_RETURN_NONE;
}

/* A name that was freed as it was copied may hold anything. */
static PyObject *string_of(int kind, char *data, int length) {
    for (int i = 0; kind == 4 && i < length; i++)
        if (((Py_UCS4 *)data)[i] > 0x10FFFF) length = i;
    return PyUnicode_FromKindAndData(kind, data, length);
}

/* The places, as (key of the line, file, function, first line, line), and the words. */
static PyObject *take(PyObject *self, PyObject *unused) {
    Batch *batch, *next = calloc(1, sizeof *next);
    if (next == NULL) return PyErr_NoMemory();
    pthread_mutex_lock(&sampler.lock);
    batch = sampler.batch, sampler.batch = next;
    pthread_mutex_unlock(&sampler.lock);
    if (batch == NULL) return Py_BuildValue("[]y", "");

    PyObject *places = PyList_New(0);
    for (Slot *slot = batch->places; slot < batch->places + PLACES; slot++) {
        Place *at = slot->place;
        if (at && places) {
            char *function = at->text + padded_size(at->file.kind, at->file.length);
            PyObject *item = Py_BuildValue(
                "LNNii", at->line_key, string_of(at->file.kind, at->text, at->file.length),
                string_of(at->function.kind, function, at->function.length), at->first_line,
                at->line);
            if (item == NULL || PyList_Append(places, item) < 0) Py_CLEAR(places);
            Py_XDECREF(item);
        }
        free(at);
    }
    Py_ssize_t size = batch->word_count * sizeof *batch->words;
    PyObject *words = PyBytes_FromStringAndSize((char *)batch->words, size);
    free(batch->words), free(batch);
    return Py_BuildValue("NN", places, words);
}

/* Also in a forked child, where the thread is gone and may have left its batch half written. */
static void begin_afresh(void) {
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&sampler.changed, &monotonic);
    pthread_mutex_init(&sampler.lock, NULL);
    sampler.wanted = sampler.running = false, sampler.batch = NULL;
}

static PyMethodDef functions[] = {
    {"follow", follow, METH_VARARGS, NULL},
    {"is_running", is_running, METH_NOARGS, NULL},
    {"start", start, METH_VARARGS, NULL},
    {"stop", stop, METH_NOARGS, NULL},
    {"take", take, METH_NOARGS, NULL},
    {"wait_until_full", wait_until_full, METH_NOARGS, NULL},
    {0},
};

PyMODINIT_FUNC PyInit__sampler(void) {
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "benchlib.runtime._sampler",
                                     .m_size = -1, .m_methods = functions};
    if (!check_layout(knows_frames) || !check_layout(knows_threads) || !check_layout(knows_collector))
        return NULL;
    if (sampler.interpreter || PyInterpreterState_Get() != PyInterpreterState_Main())
        return PyErr_Format(PyExc_ImportError, "its sampler loads once, in the main interpreter");
    if (!can_peek())
        return PyErr_Format(PyExc_ImportError, "its sampler needs process_vm_readv, which is refused. "
                                               "Allow that in the sandbox's seccomp profile");
    sampler.interpreter = PyInterpreterState_Main(), sampler.gil = gil_of(sampler.interpreter);
    begin_afresh();
    pthread_atfork(NULL, NULL, begin_afresh);
    return PyModule_Create(&definition);
}
