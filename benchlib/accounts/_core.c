/* The compiled twin of the hot path of a block.
 *
 * The Python code is the reference, and each section here names the module that it mirrors.
 * Only the common case is handled. Anything else goes to the functions marked @slow_path, which
 * core.py sets as attributes of this module.
 *
 * Calling Python can run any code: other threads, signal handlers, finalizers. So each function
 * makes its calls first, holding its own references, and then commits without any.
 */

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <structmember.h>

#ifdef Py_GIL_DISABLED
#error "This module relies on the GIL, and importing it would turn that on."
#endif
#ifdef _MSC_VER
#include <intrin.h>
#define _Thread_local __declspec(thread)
#define __builtin_frame_address(level) _AddressOfReturnAddress()
#endif

typedef long long i64;
typedef unsigned long long u64;

static PyObject *module, *sys_modules, *real_clock, *deque_append;

#define NAMES(X) \
    X(enter_again) X(exit_again) X(find_stack) X(follow_task) X(rebase) X(renest) X(resolve) \
    X(spell) X(stack) X(thread_time_ns)
#define DECLARE(name) static PyObject *s_##name;
NAMES(DECLARE)

#define CALL(object, name, ...) \
    PyObject_CallMethodObjArgs((PyObject *)(object), s_##name, __VA_ARGS__, NULL)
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

/* ---- histogram.py ---- */

enum { ROWS = 59, COLUMNS = 32 }; /* A row of buckets for each doubling, made when first used. */

typedef struct {
    u64 high, low;
} u128;

static void add_wide(u128 *sum, u64 high, u64 low) {
    sum->low += low;
    sum->high += high + (sum->low < low);
}

static int bit_length(u64 value) {
    int length = 0;
    for (int step = 32; step; step /= 2)
        if (value >> step) length += step, value >>= step;
    return length + (int)value;
}

typedef struct {
    PyObject_HEAD
    u128 total, squares;
    i64 count, shortest, longest, *rows[ROWS];
} Histogram;

static int histogram_add(Histogram *histogram, i64 ns) {
    if (ns < 0) return PyErr_SetString(PyExc_ValueError, "a duration cannot be negative"), 0;
    int shift = bit_length(ns >> 6);
    int bucket = (shift << 5) + (int)(ns >> shift);
    i64 **row = &histogram->rows[bucket / COLUMNS];
    if (*row == NULL && (*row = PyMem_Calloc(COLUMNS, sizeof(i64))) == NULL)
        return PyErr_NoMemory(), 0;
    (*row)[bucket % COLUMNS]++;
    if (histogram->count++ == 0 || ns < histogram->shortest) histogram->shortest = ns;
    if (ns > histogram->longest) histogram->longest = ns;
    u64 high = ns >> 32, low = ns & 0xFFFFFFFF;
    add_wide(&histogram->total, 0, ns);
    add_wide(&histogram->squares, high * high, low * low);
    add_wide(&histogram->squares, high * low >> 31, high * low << 33);
    return 1;
}

static PyObject *Histogram_add(Histogram *self, PyObject *number) {
    i64 ns;
    return take_int(REF(number), &ns) && histogram_add(self, ns) ? REF(Py_None) : NULL;
}

static PyObject *Histogram_add_all(Histogram *self, PyObject *arguments) {
    Py_buffer starts, ends;
    if (!PyArg_ParseTuple(arguments, "y*y*", &starts, &ends)) return NULL;
    int added = 1;
    for (size_t i = 0; added && i < Py_MIN(starts.len, ends.len) / sizeof(i64); i++)
        added = histogram_add(self, ((i64 *)ends.buf)[i] - ((i64 *)starts.buf)[i]);
    PyBuffer_Release(&starts), PyBuffer_Release(&ends);
    return added ? REF(Py_None) : NULL;
}

static PyObject *from_u128(u128 value) {
    if (value.high == 0) return PyLong_FromUnsignedLongLong(value.low);
    char hex[33];
    snprintf(hex, sizeof hex, "%llx%016llx", value.high, value.low);
    return PyLong_FromString(hex, NULL, 16);
}

static PyObject *Histogram_read(Histogram *self, PyObject *unused) {
    PyObject *buckets = PyDict_New();
    for (int row = 0; row < ROWS; row++)
        for (int column = 0; buckets && self->rows[row] && column < COLUMNS; column++) {
            if (self->rows[row][column] == 0) continue;
            PyObject *key = PyLong_FromLong(row * COLUMNS + column);
            PyObject *count = PyLong_FromLongLong(self->rows[row][column]);
            if (!key || !count || PyDict_SetItem(buckets, key, count) < 0) Py_CLEAR(buckets);
            Py_XDECREF(key), Py_XDECREF(count);
        }
    return Py_BuildValue("LNNLLN", self->count, from_u128(self->total), from_u128(self->squares),
                         self->shortest, self->longest, buckets);
}

static void Histogram_dealloc(Histogram *self) {
    for (int row = 0; row < ROWS; row++) PyMem_Free(self->rows[row]);
    Py_TYPE(self)->tp_free(self);
}

static PyTypeObject HistogramType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "benchlib.accounts._core.Histogram",
    .tp_basicsize = sizeof(Histogram),
    .tp_new = PyType_GenericNew,
    .tp_dealloc = (destructor)Histogram_dealloc,
    .tp_methods = (PyMethodDef[]){{"add", (PyCFunction)Histogram_add, METH_O, NULL},
                                  {"add_all", (PyCFunction)Histogram_add_all, METH_VARARGS, NULL},
                                  {"read", (PyCFunction)Histogram_read, METH_NOARGS, NULL},
                                  {0}},
};

/* ---- The fields that both languages use. Their meanings are in the Python classes. ---- */

typedef struct Entry Entry;
typedef struct {
    PyObject_HEAD
    PyObject *clock;
    char closed, cpu;
} Tree;
typedef struct {
    PyObject_HEAD
    PyObject *timeline;
    Histogram *spans;
    i64 number, calls, errors, ended, nested, window_end;
    char paused;
} Totals;
typedef struct {
    PyObject_HEAD
    Totals *totals;
    PyObject *resolved_paths;
    i64 ns, cpu_ns;
} Nesting;
typedef struct {
    PyObject_HEAD
    Entry *top;
    Tree *tree;
    PyObject *track, *cell, *sampled;
    i64 since, cpu_since;
    unsigned long thread;
    char is_task;
} Stack;
struct Entry {
    PyObject_HEAD
    Totals *totals;
    Nesting *nesting;
    Entry *parent;
    Stack *stack;
    PyObject *block;
    i64 start, end;
};
typedef struct {
    PyObject_HEAD
    PyObject *raw_path, *source, *again;
    Entry *entry;
    PyObject *weak_references;
    char resume, busy;
} Block;
typedef struct {
    PyObject_HEAD
    PyObject *wrapper, *function, *raw_path, *source;
} Billed;
typedef struct {
    PyObject_HEAD
    PyObject *stacks, *local, *schedulers;
    Stack *recent; /* That of `recent_thread`, which saves asking `local` for it. */
    uint64_t recent_thread;
    i64 modules;
} Active;

/* A type lists its object fields first, and its table of members then drives their collection. */
#define OBJECT(type, name) {#name, T_OBJECT_EX, offsetof(type, name), 0, NULL}
#define MAYBE(type, name) {#name, T_OBJECT, offsetof(type, name), 0, NULL}
#define INT(type, name) {#name, T_LONGLONG, offsetof(type, name), 0, NULL}
#define BOOL(type, name) {#name, T_BOOL, offsetof(type, name), 0, NULL}
#define FIELD(self, member) (*(PyObject **)((char *)(self) + (member)->offset))
#define FOR_OBJECTS(member, self)                \
    for (PyMemberDef *member = members_of(self); \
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

#define FIELDS(type, name, ...)                                                    \
    static PyTypeObject type##Type = {                                             \
        PyVarObject_HEAD_INIT(NULL, 0).tp_name = "benchlib.accounts._core." name,  \
        .tp_basicsize = sizeof(type),                                              \
        .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC, \
        .tp_new = PyType_GenericNew,                                               \
        .tp_traverse = fields_traverse,                                            \
        .tp_clear = fields_clear,                                                  \
        .tp_dealloc = fields_dealloc,                                              \
        .tp_members = (PyMemberDef[]){__VA_ARGS__, {0}},                           \
    }
#define NEW(type) ((type *)PyType_GenericAlloc(&type##Type, 0))

FIELDS(Active, "Active", MAYBE(Active, stacks), MAYBE(Active, local), MAYBE(Active, recent),
       OBJECT(Active, schedulers), INT(Active, modules));
FIELDS(Tree, "TreeFields", OBJECT(Tree, clock), BOOL(Tree, closed), BOOL(Tree, cpu));
FIELDS(Totals, "TotalsFields", OBJECT(Totals, timeline), OBJECT(Totals, spans), INT(Totals, number),
       INT(Totals, calls), INT(Totals, errors), INT(Totals, ended), INT(Totals, nested),
       INT(Totals, window_end), BOOL(Totals, paused));
FIELDS(Nesting, "NestingFields", OBJECT(Nesting, totals), OBJECT(Nesting, resolved_paths),
       INT(Nesting, ns), INT(Nesting, cpu_ns));
FIELDS(Stack, "StackFields", OBJECT(Stack, top), OBJECT(Stack, tree), OBJECT(Stack, track),
       OBJECT(Stack, cell), OBJECT(Stack, sampled), INT(Stack, since), INT(Stack, cpu_since),
       BOOL(Stack, is_task), {"thread", T_ULONG, offsetof(Stack, thread), 0, NULL});
FIELDS(Entry, "Entry", OBJECT(Entry, totals), OBJECT(Entry, nesting), MAYBE(Entry, parent),
       MAYBE(Entry, stack), MAYBE(Entry, block), INT(Entry, start), INT(Entry, end));
FIELDS(Billed, "BilledFields", OBJECT(Billed, wrapper), OBJECT(Billed, function),
       OBJECT(Billed, raw_path), OBJECT(Billed, source));

static Active *active;

/* ---- stack.py and stacks.py ---- */

static int read_clock(Tree *tree, i64 *now) {
    if (tree->clock != real_clock) {
        PyObject *clock = REF(tree->clock);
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
    if (stack->tree->cpu && stack->thread == PyThread_get_thread_ident()) {
        if (!take_int(CALL(module, thread_time_ns, NULL), &now)) return 0;
        if (0 < stack->cpu_since && stack->cpu_since < now)
            stack->top->nesting->cpu_ns += now - stack->cpu_since;
        stack->cpu_since = now;
    }
    if (!read_clock(stack->tree, &now)) return 0;
    if (now > stack->since) {
        stack->top->nesting->ns += now - stack->since;
        stack->since = now;
    }
    return 1;
}

/* False also where only Python can tell, since a scheduler may have been imported. */
static int outside_tasks(void) {
    if (active->modules != PyDict_GET_SIZE(sys_modules)) return 0;
    PyObject *schedulers = REF(active->schedulers);
    int outside = 1;
    for (Py_ssize_t i = 0; outside && i < PyList_GET_SIZE(schedulers); i++) {
        PyObject *is_running = PyTuple_GET_ITEM(PyList_GET_ITEM(schedulers, i), 0);
        PyObject *running = PyObject_CallNoArgs(is_running);
        outside = running == Py_None;
        Py_XDECREF(running);
    }
    Py_DECREF(schedulers);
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
    if (stack != NULL && !stack->tree->closed && outside_tasks()) return stack;
    Py_XDECREF(stack);
    if (PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_AttributeError)) return NULL;
    PyErr_Clear();
    return (Stack *)CALL(module, find_stack, entering);
}

/* ---- block.py ---- */

static PyTypeObject BlockType;

static PyObject *new_block(PyObject *raw_path, PyObject *source) {
    Block *block = PyObject_New(Block, &BlockType);
    if (block != NULL)
        *block = (Block){block->ob_base, REF(raw_path), REF(source), NULL, NULL, NULL, 0, 0};
    return (PyObject *)block;
}

static PyObject *block_at(PyObject *self, PyObject *const *args, Py_ssize_t count) {
    if (count == 2) return new_block(args[0], args[1]);
    return PyErr_Format(PyExc_TypeError, "block_at() takes a path and a source");
}

static PyObject *bill_to(PyObject *self, PyObject *const *args, Py_ssize_t count, PyObject *names) {
    Py_ssize_t named = names ? PyTuple_GET_SIZE(names) : 0;
    if (count + named != 1 ||
        (named && PyUnicode_CompareWithASCIIString(PyTuple_GET_ITEM(names, 0), "account")))
        return PyErr_Format(PyExc_TypeError, "bill_to() takes one argument, the account");
    if (PyUnicode_CheckExact(args[0])) return new_block(args[0], Py_None);
    PyObject *raw_path = CALL(module, spell, args[0]);
    PyObject *block = raw_path ? new_block(raw_path, Py_None) : NULL;
    Py_XDECREF(raw_path);
    return block;
}

static int entered_again(Block *block) {
    return IS_SET(block->again) && PyList_GET_SIZE(block->again) > 0;
}

static void write_cells(Stack *stack) {
    *(i64 *)PyMemoryView_GET_BUFFER(stack->cell)->buf = stack->top->totals->number;
    *(i64 *)PyMemoryView_GET_BUFFER(stack->sampled)->buf = stack->top->totals->number;
}

/* Another thread may have reset during one of our calls. */
static int follow_reset(Stack *stack) {
    return !stack->tree->closed || ok(CALL(stack, rebase, NULL));
}

static int follow_task(Stack *stack) {
    return !stack->is_task || ok(CALL(stack, follow_task, NULL));
}

static int push(Block *block, Stack *stack) {
    Nesting *outer = REF(stack->top->nesting);
    Nesting *nesting =
        (Nesting *)Py_XNewRef(PyDict_GetItemWithError(outer->resolved_paths, block->raw_path));
    if (nesting == NULL && !PyErr_Occurred())
        nesting = (Nesting *)CALL(stack->tree, resolve, outer, block->raw_path, block->source);
    Py_DECREF(outer);
    if (!IS_SET(nesting)) return ok((PyObject *)nesting);

    Entry *entry = NEW(Entry);
    if (entry == NULL || !charge(stack)) {
        Py_XDECREF(entry);
        Py_DECREF(nesting);
        return 0;
    }
    entry->nesting = nesting;
    entry->totals = REF(nesting->totals);
    entry->stack = REF(stack);
    entry->start = stack->since;
    entry->parent = stack->top;
    entry->parent->totals->nested++;
    stack->top = entry;
    entry->totals->calls += !block->resume;
    Py_XSETREF(block->entry, REF(entry));
    write_cells(stack);
    return follow_reset(stack) && follow_task(stack);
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

/* Adds an ENDED_BLOCK of totals.py to the timeline. */
static int keep(Totals *totals, Entry *entry, PyObject *track) {
    i64 head[] = {totals->number, entry->start, entry->end};
    PyObject *packed = PyBytes_FromStringAndSize(NULL, sizeof head + PyBytes_GET_SIZE(track));
    if (packed == NULL) return 0;
    memcpy(PyBytes_AS_STRING(packed), head, sizeof head);
    memcpy(PyBytes_AS_STRING(packed) + sizeof head, PyBytes_AS_STRING(track),
           PyBytes_GET_SIZE(track));
    PyObject *arguments[] = {totals->timeline, packed};
    int done = ok(PyObject_Vectorcall(deque_append, arguments, 2, NULL));
    Py_DECREF(packed);
    return done;
}

static int pop(Block *block, Entry *entry, Stack *stack, PyObject *kind) {
    /* Ctrl-C in these calls must not leave the block open, so its error waits. */
    PyObject *error = NULL, *value = NULL, *trace = NULL;
    if (!follow_reset(stack) || !charge(stack)) PyErr_Fetch(&error, &value, &trace);

    Entry **link = &stack->top;
    int was_top = *link == entry;
    while (IS_SET(*link) && *link != entry) link = &(*link)->parent;
    if (*link == entry && IS_SET(entry->parent)) Py_SETREF(*link, REF(entry->parent));
    Py_CLEAR(entry->parent);
    Py_CLEAR(entry->stack);
    write_cells(stack);
    entry->end = Py_MAX(stack->since, entry->start);

    Totals *totals = REF(entry->totals);
    totals->ended++;
    if (!block->resume) totals->errors += kind != Py_None && kind != PyExc_GeneratorExit;
    int done = (block->resume || histogram_add(totals->spans, entry->end - entry->start)) &&
               keep(totals, entry, stack->track);
    done = done && follow_reset(stack) && (was_top || ok(CALL(stack, renest, NULL))) &&
           follow_task(stack) && error == NULL;
    if (done && !block->resume && entry->end >= totals->window_end)
        done = ok(PyObject_CallMethod((PyObject *)totals, "next_window", "LL", entry->end,
                                      entry->end - entry->start));
    Py_DECREF(totals);
    if (error != NULL) PyErr_Restore(error, value, trace);
    return done;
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

static PyObject *Block_repr(Block *self) {
    return PyUnicode_FromFormat("bill_to(%R)", self->raw_path);
}

/* On Python 3.14, Ctrl-C right after `__enter__` skips `__exit__`, and so the block dies open. */
static void Block_dealloc(Block *self) {
    if (self->weak_references) PyObject_ClearWeakRefs((PyObject *)self);
    if (IS_SET(self->entry)) {
        PyObject *error, *value, *trace;
        PyErr_Fetch(&error, &value, &trace);
        if (!leave(self, PyExc_KeyboardInterrupt)) PyErr_WriteUnraisable(NULL);
        PyErr_Restore(error, value, trace);
    }
    fields_clear((PyObject *)self);
    PyObject_Free(self);
}

/* Nothing in the tree refers to a block, so the collector need not know of it. */
static PyTypeObject BlockType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "benchlib.accounts._core.BillTo",
    .tp_basicsize = sizeof(Block),
    .tp_call = Block_call,
    .tp_repr = (reprfunc)Block_repr,
    .tp_weaklistoffset = offsetof(Block, weak_references),
    .tp_dealloc = (destructor)Block_dealloc,
    .tp_members = (PyMemberDef[]){OBJECT(Block, raw_path),
                                  OBJECT(Block, source),
                                  MAYBE(Block, again),
                                  MAYBE(Block, entry),
                                  BOOL(Block, resume),
                                  BOOL(Block, busy),
                                  {0}},
    .tp_methods =
        (PyMethodDef[]){{"__enter__", (PyCFunction)Block_enter, METH_NOARGS, NULL},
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

/* ---- functions.py ---- */

/* Each call takes C stack, which before Python 3.12 nothing guards. Greenlets take turns on one
 * stack, so a call that is no deeper there than the latest one is not inside it. */
enum { MAX_DEPTH = 8000 };
typedef struct { int depth; char *frame; } Level;
static _Thread_local Level latest;

static PyObject *Billed_call(Billed *self, PyObject *args, PyObject *kwargs) {
    if (!self->function || !self->raw_path || !self->source)
        return PyErr_Format(PyExc_TypeError, "this billed function has lost its function");
    Level outer = latest;
    char *frame = __builtin_frame_address(0);
    int depth = frame < outer.frame ? outer.depth + 1 : 1;
    if (depth > MAX_DEPTH)
        return PyErr_Format(PyExc_RecursionError, "@billed calls nest %d deep at most", MAX_DEPTH);
    latest = (Level){depth, frame};
    Block block = {.raw_path = REF(self->raw_path), .source = REF(self->source)};
    PyObject *function = REF(self->function), *result = NULL;
    Stack *stack = find_stack(Py_True);
    int entered = stack != NULL && (!IS_SET(stack) || push(&block, stack));
    Py_XDECREF(stack);
    if (entered && (result = PyObject_Call(function, args, kwargs)) != NULL) {
        if (!leave(&block, Py_None)) Py_CLEAR(result);
    } else { /* A push that Ctrl-C has failed may have opened the block all the same. */
        PyObject *error, *value, *trace;
        PyErr_Fetch(&error, &value, &trace);
        if (leave(&block, error)) PyErr_Restore(error, value, trace);
        else Py_XDECREF(error), Py_XDECREF(value), Py_XDECREF(trace);
    }
    Py_DECREF(function);
    Py_DECREF(block.raw_path);
    Py_DECREF(block.source);
    latest = outer;
    return result;
}

static int Billed_init(Billed *self, PyObject *args, PyObject *kwargs) {
    PyObject *wrapper, *function, *raw_path, *source;
    if (!PyArg_ParseTuple(args, "OOUO", &wrapper, &function, &raw_path, &source)) return -1;
    fields_clear((PyObject *)self);
    self->wrapper = REF(wrapper), self->function = REF(function);
    self->raw_path = REF(raw_path), self->source = REF(source);
    return 0;
}

static PyObject *Billed_get(PyObject *self, PyObject *instance, PyObject *owner) {
    return IS_SET(instance) ? PyMethod_New(self, instance) : REF(self);
}

/* ---- The module ---- */

static PyObject *imported(const char *from, const char *name) {
    PyObject *home = PyImport_ImportModule(from);
    PyObject *value = home ? PyObject_GetAttrString(home, name) : NULL;
    Py_XDECREF(home);
    return value;
}

static int initialise(void) {
#define INTERN(name) \
    if (!(s_##name = PyUnicode_InternFromString(#name))) return 0;
    NAMES(INTERN)

    EntryType.tp_dealloc = (destructor)Entry_dealloc;
    BilledType.tp_call = (ternaryfunc)Billed_call;
    BilledType.tp_init = (initproc)Billed_init;
    BilledType.tp_descr_get = Billed_get;
    PyTypeObject *types[] = {&HistogramType, &ActiveType, &TreeType,  &TotalsType, &NestingType,
                             &StackType,     &EntryType,  &BlockType, &BilledType};
    for (size_t i = 0; i < sizeof types / sizeof *types; i++)
        if (PyModule_AddType(module, types[i]) < 0) return 0;

    PyObject *deque = imported("collections", "deque");
    deque_append = deque ? PyObject_GetAttrString(deque, "append") : NULL;
    Py_XDECREF(deque);
    return deque_append && (sys_modules = imported("sys", "modules")) &&
           (real_clock = imported("benchlib.runtime.originals", "now_ns")) &&
           (active = NEW(Active)) &&
           PyModule_AddObjectRef(module, "active", (PyObject *)active) == 0;
}

static PyMethodDef functions[] = {
    {"bill_to", (PyCFunction)(void (*)(void))bill_to, METH_FASTCALL | METH_KEYWORDS,
     "bill_to(account)\n--\n\n"
     "Bill the time of a `with` block, and the commands enqueued in it, to `account`.\n\n"
     "Paths are absolute, unless they start with \"./\"."},
    {"block_at", (PyCFunction)(void (*)(void))block_at, METH_FASTCALL, NULL},
    {0},
};

PyMODINIT_FUNC PyInit__core(void) {
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "benchlib.accounts._core",
                                     .m_size = -1, .m_methods = functions};
    module = PyModule_Create(&definition);
    return module && initialise() ? REF(module) : NULL;
}
