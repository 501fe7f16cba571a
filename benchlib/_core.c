/* The compiled twin of benchlib's hot paths: a block, a kernel launch and a fold.
 *
 * The Python code is the reference, and each section here names the module that it mirrors.
 * Only the common case is handled. Anything else goes to the functions marked @slow_path, which
 * record/compiled.py sets as attributes of this module.
 *
 * Calling Python can run any code: other threads, signal handlers, finalizers. So each function
 * makes its calls first, holding its own references, and then commits without any.
 */

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <frameobject.h>
#include <structmember.h>

typedef long long i64;
typedef unsigned __int128 u128; /* A compiler without it leaves the work to Python. */

static PyObject *module, *sys_modules, *native_clock, *thread_clock, *deque_append;

#define NAMES(X)                                                                                  \
    X(_benchlib) X(_get_running_loop) X(admit_launch) X(asyncio) X(count_interrupted)             \
    X(enter_again) X(exit_again) X(file_ranks) X(find_stack) X(fold) X(get_profiling_info)        \
    X(label) X(move) X(pending) X(rank_file) X(rebase) X(spell) X(stack)
#define DECLARE(name) static PyObject *s_##name;
NAMES(DECLARE)

#define CALL(object, name, ...)                                                                   \
    PyObject_CallMethodObjArgs((PyObject *)(object), s_##name, ##__VA_ARGS__, NULL)
#define REF(object) ((void *)Py_NewRef((PyObject *)(object)))
#define IS_SET(object) ((object) != NULL && (PyObject *)(object) != Py_None)

/* Takes over a call's result, and says whether the call succeeded. */
static int ok(PyObject *result) {
    Py_XDECREF(result);
    return result != NULL;
}

static int take_int(PyObject *number, i64 *value) {
    if (number == NULL) return 0;
    int overflow;
    *value = PyLong_AsLongLongAndOverflow(number, &overflow);
    Py_DECREF(number);
    if (overflow) PyErr_SetString(PyExc_OverflowError, "a time does not fit in 64 bits");
    return *value != -1 || !PyErr_Occurred();
}

static int append(PyObject *deque, void *item) {
    return ok(PyObject_Vectorcall(deque_append, (PyObject *[]){deque, item}, 2, NULL));
}

/* ---- record/meter.py ---- */

enum { ROWS = 59, COLUMNS = 32 }; /* A row of buckets for each doubling, made when first used. */

typedef struct {
    PyObject_HEAD
    u128 total, squares;
    i64 count, shortest, longest, *rows[ROWS];
} Meter;

static int meter_add(Meter *meter, i64 ns) {
    if (ns < 0) return PyErr_SetString(PyExc_ValueError, "a duration cannot be negative"), 0;
    int shift = ns >> 6 ? 64 - __builtin_clzll(ns >> 6) : 0;
    int bucket = (shift << 5) + (int)(ns >> shift);
    i64 **row = &meter->rows[bucket / COLUMNS];
    if (*row == NULL && (*row = PyMem_Calloc(COLUMNS, sizeof(i64))) == NULL)
        return PyErr_NoMemory(), 0;
    (*row)[bucket % COLUMNS]++;
    if (meter->count++ == 0 || ns < meter->shortest) meter->shortest = ns;
    if (ns > meter->longest) meter->longest = ns;
    meter->total += (u128)ns;
    meter->squares += (u128)ns * (u128)ns;
    return 1;
}

static PyObject *Meter_add(Meter *self, PyObject *number) {
    i64 ns;
    return take_int(REF(number), &ns) && meter_add(self, ns) ? REF(Py_None) : NULL;
}

static PyObject *from_u128(u128 value) {
    char hex[33];
    snprintf(hex, sizeof hex, "%llx%016llx", (unsigned long long)(value >> 64),
             (unsigned long long)value);
    return PyLong_FromString(hex, NULL, 16);
}

static PyObject *Meter_read(Meter *self, PyObject *unused) {
    PyObject *buckets = PyDict_New();
    for (int bucket = 0; buckets && bucket < ROWS * COLUMNS; bucket++) {
        i64 *row = self->rows[bucket / COLUMNS];
        if (row == NULL || row[bucket % COLUMNS] == 0) continue;
        PyObject *key = PyLong_FromLong(bucket);
        PyObject *count = PyLong_FromLongLong(row[bucket % COLUMNS]);
        if (!key || !count || PyDict_SetItem(buckets, key, count) < 0) Py_CLEAR(buckets);
        Py_XDECREF(key);
        Py_XDECREF(count);
    }
    if (buckets == NULL) return NULL;
    return Py_BuildValue("NNLLN", from_u128(self->total), from_u128(self->squares),
                         self->shortest, self->longest, buckets);
}

static void Meter_dealloc(Meter *self) {
    for (int row = 0; row < ROWS; row++) PyMem_Free(self->rows[row]);
    Py_TYPE(self)->tp_free(self);
}

static PyTypeObject MeterType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "benchlib._core.Meter",
    .tp_basicsize = sizeof(Meter),
    .tp_new = PyType_GenericNew,
    .tp_dealloc = (destructor)Meter_dealloc,
    .tp_methods = (PyMethodDef[]){{"add", (PyCFunction)Meter_add, METH_O, NULL},
                                  {"read", (PyCFunction)Meter_read, METH_NOARGS, NULL},
                                  {0}},
};

/* ---- The fields that both languages use. Their meanings are in the Python classes. ---- */

typedef struct Entry Entry;
typedef struct { PyObject_HEAD PyObject *clock; char closed, cpu; } Books;
typedef struct {
    PyObject_HEAD
    PyObject *moves, *timeline;
    Meter *spans;
    i64 calls, errors, stays, nested, self_ns, cpu_ns;
    char paused;
} Tally;
typedef struct {
    PyObject_HEAD
    Entry *top;
    Books *books;
    PyObject *track, *routes;
    i64 since, cpu_since;
    unsigned long thread;
} Stack;
struct Entry {
    PyObject_HEAD
    Tally *tally;
    Entry *parent;
    Stack *stack;
    PyObject *block, *track;
    i64 start, end;
};
typedef struct {
    PyObject_HEAD
    PyObject *spelling, *place, *again;
    Entry *entry;
    char resume, busy;
} Block;
typedef struct { PyObject_HEAD PyObject *function, *spelling, *place; } Billed;
typedef struct {
    PyObject_HEAD
    PyObject *stacks, *local;
    Stack *recent; /* That of `recent_thread`, which saves asking `local` for it. */
    uint64_t recent_thread;
    i64 countdown;
} Active;
typedef struct {
    PyObject_HEAD
    Meter *durations;
    PyObject *queued_ns, *submitted_ns; /* A week of deep queues would overflow 64 bits. */
    i64 serial, count, pending, timed_bytes;
} Operation;
typedef struct {
    PyObject_HEAD
    Operation *operation;
    PyObject *finished, *timeline, *numbers;
    char timed;
} Route;
typedef struct {
    PyObject_HEAD
    Route *route;
    PyObject *event, *outcome;
    i64 address, called, returned, queued, submit, start, end, nbytes, number, warmup;
} Command;

/* A type lists its object fields first, and its table of members then drives their collection. */
#define OBJECT(type, name) {#name, T_OBJECT_EX, offsetof(type, name), 0, NULL}
#define MAYBE(type, name) {#name, T_OBJECT, offsetof(type, name), 0, NULL}
#define INT(type, name) {#name, T_LONGLONG, offsetof(type, name), 0, NULL}
#define BOOL(type, name) {#name, T_BOOL, offsetof(type, name), 0, NULL}
#define FIELD(self, member) (*(PyObject **)((char *)(self) + (member)->offset))
#define FOR_OBJECTS(member, self)                                                                 \
    for (PyMemberDef *member = members_of(self);                                                  \
         member->type == T_OBJECT_EX || member->type == T_OBJECT; member++)

static PyMemberDef *members_of(PyObject *self) {
    PyTypeObject *type = Py_TYPE(self);
    while (type->tp_flags & Py_TPFLAGS_HEAPTYPE) type = type->tp_base;
    return type->tp_members;
}

static int fields_traverse(PyObject *self, visitproc visit, void *arg) {
    FOR_OBJECTS(member, self) Py_VISIT(FIELD(self, member));
    return 0;
}

static int fields_clear(PyObject *self) {
    FOR_OBJECTS(member, self) Py_CLEAR(FIELD(self, member));
    return 0;
}

static void fields_dealloc(PyObject *self) {
    PyObject_GC_UnTrack(self);
    fields_clear(self);
    Py_TYPE(self)->tp_free(self);
}

#define FIELDS(type, name, ...)                                                                   \
    static PyTypeObject type##Type = {                                                            \
        PyVarObject_HEAD_INIT(NULL, 0).tp_name = "benchlib._core." name,                          \
        .tp_basicsize = sizeof(type),                                                             \
        .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC,                \
        .tp_new = PyType_GenericNew,                                                              \
        .tp_traverse = fields_traverse,                                                           \
        .tp_clear = fields_clear,                                                                 \
        .tp_dealloc = fields_dealloc,                                                             \
        .tp_members = (PyMemberDef[]){__VA_ARGS__, {0}},                                          \
    }
#define NEW(type) ((type *)PyType_GenericAlloc(&type##Type, 0))

FIELDS(Active, "Active", MAYBE(Active, stacks), MAYBE(Active, local), MAYBE(Active, recent),
       INT(Active, countdown));
FIELDS(Books, "BooksFields", OBJECT(Books, clock), BOOL(Books, closed), BOOL(Books, cpu));
FIELDS(Tally, "TallyFields", OBJECT(Tally, moves), OBJECT(Tally, timeline), OBJECT(Tally, spans),
       INT(Tally, calls), INT(Tally, errors), INT(Tally, stays), INT(Tally, nested),
       INT(Tally, self_ns), INT(Tally, cpu_ns), BOOL(Tally, paused));
FIELDS(Stack, "StackFields", OBJECT(Stack, top), OBJECT(Stack, books), OBJECT(Stack, track),
       OBJECT(Stack, routes), INT(Stack, since), INT(Stack, cpu_since),
       {"thread", T_ULONG, offsetof(Stack, thread), 0, NULL});
FIELDS(Entry, "Entry", OBJECT(Entry, tally), MAYBE(Entry, parent), MAYBE(Entry, stack),
       MAYBE(Entry, block), OBJECT(Entry, track), INT(Entry, start), INT(Entry, end));
FIELDS(Billed, "BilledFields", {"__wrapped__", T_OBJECT_EX, offsetof(Billed, function), 0, NULL},
       {"_spelling", T_OBJECT_EX, offsetof(Billed, spelling), 0, NULL},
       {"_place", T_OBJECT_EX, offsetof(Billed, place), 0, NULL});
FIELDS(Operation, "OperationFields", OBJECT(Operation, durations), OBJECT(Operation, queued_ns),
       OBJECT(Operation, submitted_ns), INT(Operation, serial), INT(Operation, count),
       INT(Operation, pending), INT(Operation, timed_bytes));
FIELDS(Route, "RouteFields", OBJECT(Route, operation), OBJECT(Route, finished),
       OBJECT(Route, timeline), MAYBE(Route, numbers), BOOL(Route, timed));
FIELDS(Command, "Command", OBJECT(Command, route), MAYBE(Command, event), OBJECT(Command, outcome),
       INT(Command, address), INT(Command, called), INT(Command, returned), INT(Command, queued),
       INT(Command, submit), INT(Command, start), INT(Command, end), INT(Command, nbytes),
       INT(Command, number), INT(Command, warmup));

static Active *active;

/* ---- record/stack.py ---- */

static int read_clock(Books *books, i64 *now) {
    if (books->clock != native_clock) {
        PyObject *clock = REF(books->clock);
        int done = take_int(PyObject_CallNoArgs(clock), now);
        Py_DECREF(clock);
        return done;
    }
#if PY_VERSION_HEX >= 0x030D0000
    PyTime_t reading = 0;
    PyTime_PerfCounterRaw(&reading);
    *now = reading;
#else
    *now = _PyTime_GetPerfCounter();
#endif
    return 1;
}

/* Bills the current account up to now, which `stack->since` then is. */
static int charge(Stack *stack) {
    i64 now;
    if (stack->books->cpu && stack->thread == PyThread_get_thread_ident()) {
        if (!take_int(PyObject_CallNoArgs(thread_clock), &now)) return 0;
        if (0 < stack->cpu_since && stack->cpu_since < now)
            stack->top->tally->cpu_ns += now - stack->cpu_since;
        stack->cpu_since = now;
    }
    if (!read_clock(stack->books, &now)) return 0;
    if (now > stack->since) {
        stack->top->tally->self_ns += now - stack->since;
        stack->since = now;
    }
    return 1;
}

static int outside_event_loops(void) {
    static PyObject *get_running_loop;
    if (get_running_loop == NULL) {
        PyObject *asyncio = PyDict_GetItemWithError(sys_modules, s_asyncio);
        if (asyncio == NULL) return !PyErr_Occurred();
        if ((get_running_loop = PyObject_GetAttr(asyncio, s__get_running_loop)) == NULL) return 0;
    }
    PyObject *loop = PyObject_CallNoArgs(get_running_loop);
    int outside = loop == Py_None;
    Py_XDECREF(loop);
    return outside;
}

/* The caller's stack, or None while benchlib is off. */
static Stack *find_stack(PyObject *entering) {
    if (!IS_SET(active->local)) return REF(Py_None);
    uint64_t thread = PyThreadState_Get()->id; /* Unlike an ident, this is never used again. */
    Stack *stack = active->recent_thread == thread ? active->recent : NULL;
    if (IS_SET(stack)) {
        Py_INCREF(stack);
    } else {
        PyObject *local = REF(active->local);
        stack = (Stack *)PyObject_GetAttr(local, s_stack);
        if (stack != NULL && local == active->local) {
            active->recent_thread = thread;
            Py_XSETREF(active->recent, REF(stack));
        }
        Py_DECREF(local);
    }
    if (stack != NULL && !stack->books->closed && outside_event_loops()) return stack;
    Py_XDECREF(stack);
    if (PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_AttributeError)) return NULL;
    PyErr_Clear();
    return (Stack *)CALL(module, find_stack, entering);
}

/* ---- record/block.py ---- */

static PyTypeObject BlockType;

static PyObject *new_block(PyObject *spelling, PyObject *place) {
    Block *block = PyObject_New(Block, &BlockType);
    if (block != NULL) *block = (Block){block->ob_base, REF(spelling), REF(place), NULL, NULL, 0, 0};
    return (PyObject *)block;
}

static PyObject *block_at(PyObject *self, PyObject *const *args, Py_ssize_t count) {
    if (count == 2) return new_block(args[0], args[1]);
    return PyErr_Format(PyExc_TypeError, "block_at() takes a spelling and a place");
}

static PyObject *bill_to(PyObject *self, PyObject *const *args, Py_ssize_t count, PyObject *names) {
    Py_ssize_t named = names ? PyTuple_GET_SIZE(names) : 0;
    if (count + named != 1 ||
        (named && PyUnicode_CompareWithASCIIString(PyTuple_GET_ITEM(names, 0), "account")))
        return PyErr_Format(PyExc_TypeError, "bill_to() takes one argument, the account");
    if (PyUnicode_CheckExact(args[0])) return new_block(args[0], Py_None);
    PyObject *spelling = CALL(module, spell, args[0]);
    PyObject *block = spelling ? new_block(spelling, Py_None) : NULL;
    Py_XDECREF(spelling);
    return block;
}

static int entered_again(Block *block) {
    return IS_SET(block->again) && PyList_GET_SIZE(block->again) > 0;
}

static int push(Block *block, Stack *stack) {
    Tally *current = REF(stack->top->tally);
    Tally *tally = (Tally *)Py_XNewRef(PyDict_GetItemWithError(current->moves, block->spelling));
    if (tally == NULL && !PyErr_Occurred())
        tally = (Tally *)CALL(stack->books, move, current, block->spelling, block->place);
    Py_DECREF(current);
    if (!IS_SET(tally)) return ok((PyObject *)tally);

    Entry *entry = NEW(Entry);
    if (entry == NULL || !charge(stack)) {
        Py_XDECREF(entry);
        Py_DECREF(tally);
        return 0;
    }
    entry->tally = tally;
    entry->stack = REF(stack);
    entry->start = stack->since;
    entry->parent = stack->top;
    entry->parent->tally->nested++;
    stack->top = entry;
    tally->calls += !block->resume;
    Py_XSETREF(block->entry, REF(entry));
    return 1;
}

static PyObject *Block_enter(Block *self, PyObject *unused) {
    if (self->busy || entered_again(self)) return CALL(module, enter_again, self);
    self->busy = 1;
    Stack *stack = find_stack(Py_True);
    int done = stack != NULL && (!IS_SET(stack) || push(self, stack));
    Py_XDECREF(stack);
    self->busy = done;
    return done ? REF(Py_None) : NULL;
}

static int pop(Block *block, Entry *entry, Stack *stack, PyObject *kind) {
    /* Ctrl-C in these calls must not leave the block open, so its error waits. */
    PyObject *error = NULL, *value = NULL, *trace = NULL;
    if ((stack->books->closed && !ok(CALL(stack, rebase))) || !charge(stack))
        PyErr_Fetch(&error, &value, &trace);

    Entry **link = &stack->top;
    while (IS_SET(*link) && *link != entry) link = &(*link)->parent;
    if (*link == entry && IS_SET(entry->parent)) Py_SETREF(*link, REF(entry->parent));
    Py_CLEAR(entry->parent);
    Py_CLEAR(entry->stack);
    Py_XSETREF(entry->track, REF(stack->track));
    entry->end = Py_MAX(stack->since, entry->start);

    Tally *tally = REF(entry->tally);
    tally->stays++;
    if (!block->resume) tally->errors += kind != Py_None && kind != PyExc_GeneratorExit;
    int done = (block->resume || meter_add(tally->spans, entry->end - entry->start)) &&
               append(tally->timeline, entry);
    Py_DECREF(tally);
    if (error != NULL) PyErr_Restore(error, value, trace);
    return done && error == NULL;
}

static int leave(Block *block, PyObject *kind) {
    Entry *entry = block->entry;
    block->entry = NULL;
    block->busy = 0;
    int done = 1;
    if (IS_SET(entry) && IS_SET(entry->stack)) {
        Stack *stack = REF(entry->stack);
        done = pop(block, entry, stack, kind);
        Py_DECREF(stack);
    }
    Py_XDECREF(entry);
    return done;
}

static PyObject *Block_exit(Block *self, PyObject *const *args, Py_ssize_t count) {
    if (count != 3) return PyErr_Format(PyExc_TypeError, "__exit__() takes three arguments");
    i64 handled = 0;
    if (entered_again(self) && !take_int(CALL(module, exit_again, self, args[0]), &handled))
        return NULL;
    return handled || leave(self, args[0]) ? REF(Py_None) : NULL;
}

static PyObject *Block_call(PyObject *self, PyObject *args, PyObject *kwargs) {
    return PyErr_Format(PyExc_TypeError,
                        "bill_to is for `with` blocks: for a function, write @billed(...)");
}

static void Block_dealloc(Block *self) {
    fields_clear((PyObject *)self);
    PyObject_Free(self);
}

/* Nothing in the books refers to a block, so the collector need not know of it. */
static PyTypeObject BlockType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "benchlib._core.Block",
    .tp_basicsize = sizeof(Block),
    .tp_call = Block_call,
    .tp_dealloc = (destructor)Block_dealloc,
    .tp_members = (PyMemberDef[]){OBJECT(Block, spelling), OBJECT(Block, place), MAYBE(Block, again),
                                  MAYBE(Block, entry), BOOL(Block, resume), BOOL(Block, busy), {0}},
    .tp_methods = (PyMethodDef[]){
        {"__enter__", (PyCFunction)Block_enter, METH_NOARGS, NULL},
        {"__exit__", (PyCFunction)(void (*)(void))Block_exit, METH_FASTCALL, NULL},
        {0}},
};

/* Frees a chain of entries in a loop, since it can be longer than the C stack is deep. */
static void Entry_dealloc(Entry *self) {
    PyObject_GC_UnTrack(self);
    while (IS_SET(self->parent) && Py_REFCNT(self->parent) == 1)
        Py_SETREF(self->parent, (Entry *)Py_XNewRef((PyObject *)self->parent->parent));
    fields_clear((PyObject *)self);
    Py_TYPE(self)->tp_free(self);
}

/* ---- record/functions.py ---- */

/* Each call takes C stack, which before Python 3.12 nothing guards. */
enum { MAX_DEPTH = 8000 };
static _Thread_local int depth;

static PyObject *Billed_call(Billed *self, PyObject *args, PyObject *kwargs) {
    if (!self->function || !self->spelling || !self->place)
        return PyErr_Format(PyExc_TypeError, "this billed function has lost its function");
    if (depth >= MAX_DEPTH)
        return PyErr_Format(PyExc_RecursionError, "@billed calls nest %d deep at most", MAX_DEPTH);
    depth++;
    Block block = {.spelling = REF(self->spelling), .place = REF(self->place)};
    PyObject *function = REF(self->function), *result = NULL;
    Stack *stack = find_stack(Py_True);
    int entered = stack != NULL && (!IS_SET(stack) || push(&block, stack));
    Py_XDECREF(stack);
    if (entered && (result = PyObject_Call(function, args, kwargs)) != NULL) {
        if (!leave(&block, Py_None)) Py_CLEAR(result);
    } else if (entered) {
        PyObject *error, *value, *trace;
        PyErr_Fetch(&error, &value, &trace);
        if (leave(&block, error)) PyErr_Restore(error, value, trace);
        else Py_XDECREF(error), Py_XDECREF(value), Py_XDECREF(trace);
    }
    Py_DECREF(function);
    Py_DECREF(block.spelling);
    Py_DECREF(block.place);
    depth--;
    return result;
}

static PyObject *Billed_get(PyObject *self, PyObject *instance, PyObject *owner) {
    return IS_SET(instance) ? PyMethod_New(self, instance) : REF(self);
}

/* ---- record/provenance.py ---- */

enum { PLUMBING, LIBRARY, USER };

/* The `id` of the code and the `f_lasti` of `caller()`, which are zero if there is none. */
static int find_line(PyObject *ranks, void **found, int *lasti) {
    PyFrameObject *frame = (PyFrameObject *)Py_XNewRef((PyObject *)PyEval_GetFrame());
    while (frame != NULL) {
        PyCodeObject *code = PyFrame_GetCode(frame);
        Py_DECREF(code); /* The frame holds it. */
        PyObject *known = Py_XNewRef(PyDict_GetItem(ranks, code->co_filename));
        i64 rank = USER;
        if (take_int(known ? known : CALL(module, rank_file, code->co_filename), &rank) &&
            (rank == USER || (rank == LIBRARY && *found == NULL))) {
            *found = code;
#if PY_VERSION_HEX >= 0x030B0000
            *lasti = PyFrame_GetLasti(frame);
#else
            *lasti = frame->f_lasti * 2;
#endif
        }
        Py_SETREF(frame, rank == USER || PyErr_Occurred() ? NULL : PyFrame_GetBack(frame));
    }
    return !PyErr_Occurred();
}

/* ---- opencl/enqueue.py ---- */

enum { ORIGINAL, BUSY, LIMIT, RANKS }; /* The tuple that `launch` is bound to. */

/* The route that `admit_launch` has cached for this call, if any. */
static Route *cached_route(PyObject *bound, Stack *stack, Tally *tally, PyObject *lane,
                           PyObject *const *args) {
    void *code = NULL;
    int lasti = 0;
    if (!find_line(PyTuple_GET_ITEM(bound, RANKS), &code, &lasti)) return NULL;
    PyObject *key = PyTuple_New(7), *route = NULL;
    if (key == NULL) return NULL;
    PyObject **item = &PyTuple_GET_ITEM(key, 0);
    if ((item[0] = REF(tally)) && (item[1] = PyObject_GetAttr(lane, s_label)) &&
        (item[2] = PyObject_GetAttr(args[1], s__benchlib)) &&
        (item[3] = PyLong_FromVoidPtr(code)) && (item[4] = PyLong_FromLong(lasti)) &&
        (item[5] = REF(args[2])) && (item[6] = REF(args[3])))
        route = Py_XNewRef(PyDict_GetItemWithError(stack->routes, key));
    Py_DECREF(key);
    return (Route *)route;
}

/* `admit`, for a launch that is like an earlier one. False leaves it to Python. */
static int admit_quickly(PyObject *bound, Stack *stack, Tally *tally, Command *command,
                         PyObject *event, PyObject *const *args) {
    PyObject *lane = PyObject_GetAttr(args[0], s__benchlib);
    Route *route = lane ? cached_route(bound, stack, tally, lane, args) : NULL;
    PyObject *pending = route && route->timed ? PyObject_GetAttr(lane, s_pending) : NULL;
    int admitted =
        pending != NULL &&
        PyList_GET_SIZE(pending) < PyLong_AsSsize_t(PyTuple_GET_ITEM(bound, LIMIT)) &&
        take_int(PyIter_Next(route->numbers), &command->number) &&
        PyDict_SetItem(PyTuple_GET_ITEM(bound, BUSY), lane, Py_None) == 0 &&
        PyList_Append(pending, (PyObject *)command) == 0;
    if (admitted) {
        command->event = REF(event);
        command->route = REF(route);
        route->operation->count++;
        route->operation->pending++;
    }
    Py_XDECREF(pending);
    Py_XDECREF(route);
    Py_XDECREF(lane);
    return admitted;
}

static int admit_slowly(Stack *stack, Tally *tally, Command *command, PyObject *event,
                        PyObject *const *args, Py_ssize_t count, PyObject *names) {
    /* A queue or kernel that is new, or sizes in a list, are no errors. */
    if (PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_AttributeError) &&
        !PyErr_ExceptionMatches(PyExc_TypeError))
        return 0;
    PyErr_Clear();
    PyObject *positional = PyTuple_New(count), *named = PyDict_New();
    int done = positional && named;
    for (Py_ssize_t i = 0; done && i < count; i++) PyTuple_SET_ITEM(positional, i, REF(args[i]));
    for (Py_ssize_t i = 0; done && names && i < PyTuple_GET_SIZE(names); i++)
        done = PyDict_SetItem(named, PyTuple_GET_ITEM(names, i), args[count + i]) == 0;
    done = done && ok(CALL(module, admit_launch, stack, tally, command, event, positional, named));
    Py_XDECREF(positional);
    Py_XDECREF(named);
    return done;
}

static PyObject *launch(PyObject *bound, PyObject *const *args, Py_ssize_t count, PyObject *names) {
    PyObject *original = PyTuple_GET_ITEM(bound, ORIGINAL), *event = NULL;
    Stack *stack = find_stack(Py_False);
    if (stack == NULL) return NULL;
    if (!IS_SET(stack) || stack->top->tally->paused) {
        Py_DECREF(stack);
        return PyObject_Vectorcall(original, args, count, names);
    }
    Tally *tally = REF(stack->top->tally);
    Command *command = NEW(Command);
    if (command && read_clock(stack->books, &command->called))
        event = PyObject_Vectorcall(original, args, count, names);

    int done = event && read_clock(stack->books, &command->returned);
    if (done && count >= 4 && admit_quickly(bound, stack, tally, command, event, args))
        done = --active->countdown > 0 || ok(CALL(module, fold));
    else if (done)
        done = admit_slowly(stack, tally, command, event, args, count, names);
    if (event && !done) {
        PyObject *error, *value, *trace;
        PyErr_Fetch(&error, &value, &trace);
        ok(CALL(module, count_interrupted, tally, command));
        PyErr_Restore(error, value, trace);
        Py_CLEAR(event);
    }
    Py_XDECREF(command);
    Py_DECREF(tally);
    Py_DECREF(stack);
    return event;
}

static PyObject *launcher(PyObject *self, PyObject *args) {
    static PyMethodDef definition = {"enqueue_nd_range_kernel", (PyCFunction)(void (*)(void))launch,
                                     METH_FASTCALL | METH_KEYWORDS, NULL};
    PyObject *original, *busy, *limit;
    if (!PyArg_ParseTuple(args, "OO!O!", &original, &PyDict_Type, &busy, &PyLong_Type, &limit))
        return NULL;
    PyObject *bound = Py_BuildValue("OOON", original, busy, limit, CALL(module, file_ranks));
    PyObject *function = bound ? PyCFunction_New(&definition, bound) : NULL;
    Py_XDECREF(bound);
    return function;
}

/* ---- opencl/stamps.py ---- */

static PyObject *stamp_codes[4]; /* QUEUED, SUBMIT, START and END */

static int add_to(PyObject **sum, i64 amount) {
    PyObject *number = PyLong_FromLongLong(amount);
    PyObject *result = number ? PyNumber_Add(*sum, number) : NULL;
    Py_XDECREF(number);
    if (result != NULL) Py_SETREF(*sum, result);
    return result != NULL;
}

static int note_interval(PyObject *finished, i64 start, i64 end, i64 serial) {
    i64 interval[] = {start, end, serial};
    Py_ssize_t size = PyByteArray_GET_SIZE(finished);
    if (PyByteArray_Resize(finished, size + sizeof interval) < 0) return 0;
    memcpy(PyByteArray_AS_STRING(finished) + size, interval, sizeof interval);
    return 1;
}

static int book(Command *command, PyObject *event, PyObject *timed, PyObject *spent,
                PyObject *doubtful, PyObject *unavailable) {
    i64 stamps[4] = {0};
    for (int i = 0; i < 4; i++) {
        PyObject *call[] = {event, stamp_codes[i]};
        if (take_int(PyObject_VectorcallMethod(s_get_profiling_info, call, 2, NULL), &stamps[i]))
            continue;
        if (!PyErr_ExceptionMatches(unavailable) && !PyErr_ExceptionMatches(PyExc_OverflowError))
            return 0;
        PyErr_Clear();
        stamps[0] = 0;
        break;
    }
    i64 queued = stamps[0], submit = stamps[1], start = stamps[2], end = stamps[3];
    if (!(0 < queued && 0 < start && start <= end))
        return PyList_Append(doubtful, (PyObject *)command) == 0;
    i64 handed_over = Py_MIN(Py_MAX(submit, queued), start);

    Route *route = command->route;
    Operation *operation = route->operation;
    command->queued = queued, command->submit = submit, command->start = start, command->end = end;
    Py_CLEAR(command->event);
    operation->pending--;
    operation->timed_bytes += command->nbytes;
    return meter_add(operation->durations, end - start) &&
           add_to(&operation->queued_ns, Py_MAX(handed_over - queued, 0)) &&
           add_to(&operation->submitted_ns, start - handed_over) &&
           note_interval(route->finished, start, end, operation->serial) &&
           PyList_Append(timed, (PyObject *)command) == 0 && PyList_Append(spent, event) == 0 &&
           append(route->timeline, command);
}

static PyObject *read_stamps(PyObject *self, PyObject *args) {
    PyObject *commands, *timed, *spent, *unavailable;
    if (!PyArg_ParseTuple(args, "O!O!O!O", &PyList_Type, &commands, &PyList_Type, &timed,
                          &PyList_Type, &spent, &unavailable))
        return NULL;
    PyObject *doubtful = PyList_New(0);
    for (Py_ssize_t i = 0; doubtful && i < PyList_GET_SIZE(commands); i++) {
        Command *command = REF(PyList_GET_ITEM(commands, i));
        PyObject *event = Py_XNewRef(command->event);
        if (IS_SET(event) && !book(command, event, timed, spent, doubtful, unavailable))
            Py_CLEAR(doubtful);
        Py_XDECREF(event);
        Py_DECREF(command);
    }
    return doubtful;
}

/* ---- The module ---- */

static PyObject *imported(const char *from, const char *name) {
    PyObject *home = PyImport_ImportModule(from);
    PyObject *value = home ? PyObject_GetAttrString(home, name) : NULL;
    Py_XDECREF(home);
    return value;
}

static int initialise(void) {
#define INTERN(name) if (!(s_##name = PyUnicode_InternFromString(#name))) return 0;
    NAMES(INTERN)
    for (int i = 0; i < 4; i++)
        if (!(stamp_codes[i] = PyLong_FromLong(0x1280 + i))) return 0;

    EntryType.tp_dealloc = (destructor)Entry_dealloc;
    BilledType.tp_call = (ternaryfunc)Billed_call;
    BilledType.tp_descr_get = Billed_get;
    PyTypeObject *types[] = {&MeterType, &ActiveType, &BooksType,  &TallyType,
                             &StackType, &EntryType,  &BlockType,  &BilledType,
                             &RouteType, &CommandType, &OperationType};
    for (size_t i = 0; i < sizeof types / sizeof *types; i++)
        if (PyModule_AddType(module, types[i]) < 0) return 0;

    PyObject *deque = imported("collections", "deque");
    deque_append = deque ? PyObject_GetAttrString(deque, "append") : NULL;
    Py_XDECREF(deque);
    return deque_append && (sys_modules = imported("sys", "modules")) &&
           (native_clock = imported("time", "perf_counter_ns")) &&
           (thread_clock = imported("time", "thread_time_ns")) && (active = NEW(Active)) &&
           PyModule_AddObjectRef(module, "active", (PyObject *)active) == 0;
}

static PyMethodDef functions[] = {
    {"bill_to", (PyCFunction)(void (*)(void))bill_to, METH_FASTCALL | METH_KEYWORDS,
     "bill_to(account)\n--\n\n"
     "Bill the time of a `with` block, and the commands enqueued in it, to `account`.\n\n"
     "Paths are absolute, unless they start with \"./\"."},
    {"block_at", (PyCFunction)(void (*)(void))block_at, METH_FASTCALL, NULL},
    {"launcher", launcher, METH_VARARGS, NULL},
    {"read_stamps", read_stamps, METH_VARARGS, NULL},
    {0},
};

PyMODINIT_FUNC PyInit__core(void) {
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "benchlib._core",
                                     .m_size = -1, .m_methods = functions};
    module = PyModule_Create(&definition);
    return module && initialise() ? REF(module) : NULL;
}
