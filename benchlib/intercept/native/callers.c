/* Who is calling: the thread, its account and its Python frames, all read without the GIL.
 *
 * A thread's own frames stand still while it is in a native call. Python's public functions would
 * need the GIL to make objects of them, so this goes by the interpreter's internals.
 */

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
    i64 waited_ns; /* In the waits, builds and MPI calls that have ended. */
    _Atomic i64 in_mpi_until; /* It is in an MPI call, or polls for one, until then. */
    word last_queue;
} Thread;

static Thread *threads;
static struct {
    PyObject *default_cell, *task_lookups, *collect, *collect_in_background;
    PyObject *active_threads, *thread_names; /* `threading._active`, and `threads.names`. */
    unsigned long main;
} python;

static Thread *dead_threads; /* Their Python objects wait for someone with the GIL. */
static Table callers_by_address = {.limit = 4096, .release = drop_word};
static Table callers_by_content = {.limit = 4096, .release = drop_word};
static _Thread_local Thread *current;

/* ---- Threads ---- */

/* Under `lock`. */
static void end_poll(Thread *thread) {
    if (thread->poll == NULL) return;
    if (thread->polls > 1) submit(thread->poll);
    else free_node(thread->poll);
    thread->poll = NULL;
}

static void end_thread(void *ended) {
    Thread *thread = ended, **link = &threads;
    pthread_mutex_lock(&lock);
    end_poll(thread);
    while (*link != thread) link = &(*link)->next;
    *link = thread->next;
    if (thread->cell) thread->next = dead_threads, dead_threads = thread;
    else free(thread);
    current = NULL;
    pthread_mutex_unlock(&lock);
}

static Thread *this_thread(void) {
    static pthread_key_t key;
    static bool have_key;
    if (current == NULL && (current = calloc(1, sizeof *current))) {
        current->ident = PyThread_get_thread_ident();
        current->native_id = PyThread_get_thread_native_id();
        pthread_mutex_lock(&lock);
        have_key = have_key || pthread_key_create(&key, end_thread) == 0;
        if (have_key) pthread_setspecific(key, current);
        current->next = threads, threads = current;
        pthread_mutex_unlock(&lock);
    }
    return current;
}

static void release_dead_threads(void) {
    pthread_mutex_lock(&lock);
    Thread *dead = dead_threads;
    dead_threads = NULL;
    pthread_mutex_unlock(&lock);
    for (Thread *next; dead; dead = next) {
        next = dead->next;
        Py_DECREF(dead->cell);
        Py_DECREF(dead->task_cells);
        Py_DECREF(dead->name);
        free(dead);
    }
}

static void adopt_thread(PyObject *cell, PyObject *task_cells, PyObject *name) {
    Thread *thread = this_thread();
    if (thread == NULL) return;
    thread->python_id = PyThreadState_Get()->id;
    Py_XSETREF(thread->cell, Py_NewRef(cell));
    Py_XSETREF(thread->task_cells, Py_NewRef(task_cells));
    Py_XSETREF(thread->name, Py_NewRef(name));
    release_dead_threads();
}

static void forget_threads_in_child(void) {
    if ((threads = current)) current->next = NULL, current->poll = NULL;
    python.main = PyThread_get_thread_ident();
}

/* NULL on a thread that Python does not know, and once the interpreter may be freeing them. */
static PyThreadState *python_state(void) {
    return settings.closed ? NULL : PyGILState_GetThisThreadState();
}

static bool holds_gil(void) { return is_running_python(python_state()); }

/* Copies this thread's name from `threading`, which may have forgotten it by the time the records
 * are folded. It needs the GIL, calls only C, and keeps the garbage collector from starting. */
static void note_name(Thread *thread) {
    PyObject *kind, *error, *trace;
    PyErr_Fetch(&kind, &error, &trace);
    int collects = PyGC_Disable();
    PyObject *ident = PyLong_FromUnsignedLong(thread->ident);
    PyObject *native_id = PyLong_FromUnsignedLong(thread->native_id);
    PyObject *listed = ident && native_id ? PyDict_GetItem(python.active_threads, ident) : NULL;
    PyObject *fields = listed ? PyObject_GenericGetDict(listed, NULL) : NULL;
    PyObject *name = fields ? PyDict_GetItemString(fields, "_name") : NULL;
    if (name && PyUnicode_CheckExact(name)) PyDict_SetItem(python.thread_names, native_id, name);
    Py_XDECREF(ident), Py_XDECREF(native_id), Py_XDECREF(fields);
    if (collects) PyGC_Enable();
    PyErr_Restore(kind, error, trace);
    thread->name_is_noted = true;
}

/* ---- Collecting for observers ---- */

/* The main thread does it once the library has returned. */
static int collect_now(void *unused) {
    PyObject *result = PyObject_CallNoArgs(python.collect);
    Py_XDECREF(result);
    return result ? 0 : -1;
}

/* False if it cannot be done here. */
static bool collect_on_this_thread(void) {
    if (python_state() == NULL) return false;
    if (PyThread_get_thread_ident() == python.main) return Py_AddPendingCall(collect_now, NULL) == 0;
    if (holds_gil()) return false;
    PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *kind, *error, *trace;
    PyErr_Fetch(&kind, &error, &trace);
    if (collect_now(NULL) < 0 && !PyErr_ExceptionMatches(PyExc_RecursionError))
        PyErr_WriteUnraisable(python.collect);
    PyErr_Restore(kind, error, trace);
    PyGILState_Release(gil);
    return true;
}

/* ---- Accounts ---- */

/* Another thread's `reset()` may be writing what these two read. */
__attribute__((no_sanitize("thread"))) static i64 read_cell(PyObject *cell) {
    return *(volatile i64 *)PyMemoryView_GET_BUFFER(cell)->buf;
}

__attribute__((no_sanitize("thread"))) static bool has_tasks_in_blocks(Thread *thread) {
    return *(volatile Py_ssize_t *)&((PyDictObject *)thread->task_cells)->ma_used > 0;
}

static bool owns_cell(Thread *thread, PyThreadState *state) {
    return thread && thread->cell && state && state->id == thread->python_id;
}

/* The cell of the task that one of `task_lookups` finds, or NULL. */
static PyObject *cell_of_task(Thread *thread, PyObject *lookup) {
    PyObject *task = PyObject_CallNoArgs(PyTuple_GET_ITEM(lookup, 0));
    for (Py_ssize_t i = 1; task && task != Py_None && i < PyTuple_GET_SIZE(lookup); i++)
        Py_SETREF(task, PyObject_CallOneArg(PyTuple_GET_ITEM(lookup, i), task));
    PyObject *id = task ? PyLong_FromVoidPtr(task) : NULL;
    PyObject *cell = id ? PyDict_GetItem(thread->task_cells, id) : NULL;
    Py_XDECREF(id), Py_XDECREF(task);
    PyErr_Clear();
    return cell;
}

/* It calls only C, and keeps the garbage collector from starting. So no other thread gets a turn,
 * unless greenlet takes the chance to end a greenlet that another thread has dropped. */
static i64 account_among_tasks(Thread *thread) {
    PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *kind, *error, *trace, *cell = NULL;
    PyErr_Fetch(&kind, &error, &trace);
    int collects = PyGC_Disable();
    for (Py_ssize_t i = 0; !cell && i < PyList_GET_SIZE(python.task_lookups); i++)
        cell = cell_of_task(thread, PyList_GET_ITEM(python.task_lookups, i));
    i64 account = read_cell(cell ? cell : thread->cell);
    if (collects) PyGC_Enable();
    PyErr_Restore(kind, error, trace);
    PyGILState_Release(gil);
    return account;
}

static i64 current_account(void) {
    Thread *thread = this_thread();
    i64 account = DEFAULT;
    if (owns_cell(thread, python_state()))
        account = has_tasks_in_blocks(thread) ? account_among_tasks(thread) : read_cell(thread->cell);
    return account == DEFAULT ? read_cell(python.default_cell) : account;
}

/* ---- Frames ---- */

static u64 mix_string(u64 hash, PyObject *string) {
    size_t size = PyUnicode_GET_LENGTH(string) * PyUnicode_KIND(string);
    return mix_bytes(hash, PyUnicode_DATA(string), size);
}

/* A string's address may be that of one which has been freed, as when code is made in a loop. So
 * this adds its hash if Python has that, and else its end. */
static inline u64 identity_of_string(PyObject *string) {
    Py_hash_t known = __atomic_load_n(&((PyASCIIObject *)string)->hash, __ATOMIC_RELAXED);
    if (known != -1) return known;
    size_t size = PyUnicode_GET_LENGTH(string) * PyUnicode_KIND(string);
    u64 tail[2];
    if (size < sizeof tail) return mix_string(0, string);
    memcpy(tail, (char *)PyUnicode_DATA(string) + size - sizeof tail, sizeof tail);
    return mix((word)string + size, tail[0]) + tail[1];
}

static void add_string(Label *label, PyObject *string) {
    Py_ssize_t length = PyUnicode_GET_LENGTH(string);
    char *escaped = malloc(10 * length + 1), *end = escaped;
    if (escaped == NULL) return;
    for (Py_ssize_t i = 0; i < length; i++) {
        Py_UCS4 character = PyUnicode_READ_CHAR(string, i);
        if (' ' <= character && character <= '~' && character != '\\') *end++ = character;
        else end += sprintf(end, "\\U%08x", character);
    }
    add_field(label, "%.*s", (int)(end - escaped), escaped);
    free(escaped);
}

static void add_frame(Label *label, Position position) {
    PyCodeObject *code = position.code;
    int line, column, end_column;
    if (code == NULL) { /* See `pool_new_files`. */
        add_field(label, "%s", position.offset ? "<other>" : "(other)");
        add_field(label, "%s", "(other)"), add_field(label, "%s", "1 1 1 1");
        return;
    }
    locate(position, &line, &column, &end_column);
    add_string(label, code->co_filename);
    add_string(label, function_name(code));
    add_field(label, "%d %d %d %d", Py_MAX(code->co_firstlineno, 1), line, column, end_column);
}

/* Code that is run under ever new file names would make a site of each call. So past a limit, a
 * frame in a new file keeps only whether its name, such as "<string>", marks it as generated. */
static void pool_new_files(Position *positions, int depth) {
    enum { MAX_FILES = 2000 };
    static Table files;
    for (Position *at = positions; at < positions + depth; at++) {
        PyObject *file = at->code->co_filename;
        u64 key = mix_string(1, file);
        if (table_get(&files, key)) continue;
        bool generated = PyUnicode_GET_LENGTH(file) && PyUnicode_READ_CHAR(file, 0) == '<';
        if (files.used < MAX_FILES) table_set(&files, key, true);
        else *at = (Position){NULL, generated};
    }
}

/* Each frame is hashed by itself first, so that the processor can work on several at once. */
static u64 mix_addresses(u64 hash, const Position *positions, int depth) {
    for (const Position *at = positions; at < positions + depth; at++) {
        PyCodeObject *code = at->code;
        u64 place = mix(mix((word)code, (u64)code->co_firstlineno << 32), at->offset);
        u64 names = mix(identity_of_string(code->co_name), identity_of_string(code->co_filename));
        hash = mix(hash, place + names);
    }
    return hash;
}

static u64 mix_contents(u64 hash, const Position *positions, int depth) {
    for (const Position *at = positions; at < positions + depth; at++) {
        PyCodeObject *code = at->code;
        hash = mix(hash, at->offset);
        if (code == NULL) continue;
        hash = mix_string(mix_string(hash, code->co_filename), function_name(code));
        hash = mix_bytes(mix(hash, code->co_firstlineno), PyBytes_AS_STRING(code->co_linetable),
                         PyBytes_GET_SIZE(code->co_linetable));
    }
    return hash;
}

/* 0 unless `threading` started it. A driver may start a thread for each callback, and those are
 * not to be told apart. */
static unsigned long native_id_of(Thread *thread, const Position *positions, int depth) {
    PyObject *outermost = depth > 0 ? positions[depth - 1].code->co_name : NULL;
    bool is_listed = outermost && PyUnicode_CompareWithASCIIString(outermost, "_bootstrap") == 0;
    return is_listed ? thread->native_id : 0;
}

/* The thread's ids and name, then each frame's file, function and place, outermost first. It
 * needs `lock`, and the caller holds the label.
 *
 * pyopencl loads the same code anew for each kernel object, so a new address is no new place. */
static Label *caller_label(Thread *thread) {
    PyThreadState *state = python_state();
    Position positions[MAX_FRAMES];
    int depth = state ? walk_frames(read_directly, state, positions) : 0;
    bool named = owns_cell(thread, state);
    unsigned long native_id = named ? 0 : native_id_of(thread, positions, depth);

    u64 seed = mix(mix(thread->ident, named ? thread->python_id : native_id << 32), depth);
    u64 addresses = mix_addresses(seed, positions, depth);
    Label *label = hold((Label *)table_get(&callers_by_address, addresses));
    if (label) return label;

    pool_new_files(positions, depth);
    u64 contents = mix_contents(seed, positions, depth);
    label = hold((Label *)table_get(&callers_by_content, contents));
    if (label == NULL && (label = new_label(sizeof *label))) {
        add_field(label, "%lu %lu", thread->ident, native_id);
        if (named) add_string(label, thread->name);
        else add_field(label, "%s", "");
        for (int i = depth - 1; i >= 0; i--) add_frame(label, positions[i]);
        table_set(&callers_by_content, contents, (word)hold(label));
    }
    table_set(&callers_by_address, addresses, (word)hold(label));
    return label;
}

static Node *begin_in(i64 account, i64 type) {
    if (this_thread() == NULL) return NULL;
    pthread_mutex_lock(&lock);
    end_poll(current);
    Node *node = new_node(type);
    if (node) node->site.account = account, node->site.caller = caller_label(current);
    pthread_mutex_unlock(&lock);
    return node;
}

/* A node for the call that this thread is making, or NULL if that is not to be recorded. */
static Node *begin(i64 type) {
    if (!settings.attached || (tap_listener && (is_in_listener || is_skipped))) return NULL;
    notice_libraries_now_and_then();
    i64 account = current_account();
    if (current && !current->name_is_noted && holds_gil()) note_name(current);
    bool wanted = account != UNBILLED || settings.everything || type == ALLOCATION;
    return wanted ? begin_in(account, type) : NULL;
}

/* Until `leave`, a snapshot can see that the thread is in this call. */
static void enter(Node *node) {
    Thread *thread = this_thread();
    pthread_mutex_lock(&lock);
    node->next = thread->open, thread->open = node; /* A driver's callback may call us. */
    node->site.alone = is_command(node->site.type) && busy_queues == NULL;
    node->record.called = now_ns();
    pthread_mutex_unlock(&lock);
}

/* Under `lock`, so that the node can go into the stream in the same step. */
static void leave(Node *node) {
    Thread *thread = this_thread();
    thread->open = node->next;
    if (thread->open == NULL) thread->waited_ns += now_ns() - node->record.called;
}
