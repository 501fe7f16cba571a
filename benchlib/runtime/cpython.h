/* All that benchlib knows of CPython's internals. Nothing here writes them or needs the GIL.
 *
 * Include it first. A module that does must check in its PyInit what it uses: see layouts.h.
 */
#ifndef BENCHLIB_CPYTHON_H
#define BENCHLIB_CPYTHON_H

#define PY_SSIZE_T_CLEAN
#define Py_BUILD_CORE_MODULE
#include <Python.h>

#include <stdbool.h>
#include <stddef.h>

#if PY_MINOR_VERSION < 10 || PY_MINOR_VERSION > 15 || defined(Py_GIL_DISABLED)
#error "Only the internals of CPython 3.10 to 3.15, with the GIL, are known."
#endif

#include <internal/pycore_interp.h>
#include <internal/pycore_runtime.h>
#if PY_MINOR_VERSION >= 14
#include <internal/pycore_interpframe.h>
#elif PY_MINOR_VERSION >= 11
#include <internal/pycore_frame.h>
#else
#include <frameobject.h>
#endif

/* Copies memory, or says that it is gone. What it gives of a running thread may be garbage, so
 * the functions that take one follow no pointer by themselves. */
typedef bool Read(void *to, const void *from, size_t size);
#define READ(variable, field) read(&(variable), &(field), sizeof(variable))

/* For the calling thread's own frames, which stand still while it is in a native call. */
static inline bool read_directly(void *to, const void *from, size_t size) {
    memcpy(to, from, size);
    return true;
}

/* ---- Threads ---- */

/* PyGILState_Check would always say yes once a subinterpreter has existed. */
static inline bool is_running_python(PyThreadState *own_state) {
#if PY_MINOR_VERSION >= 13
    return own_state && own_state == PyThreadState_GetUnchecked();
#else
    return own_state && own_state == _PyThreadState_UncheckedGet();
#endif
}

static inline PyThreadState *first_thread(Read *read, PyInterpreterState *interpreter) {
    PyThreadState *state;
#if PY_MINOR_VERSION >= 11
    return READ(state, interpreter->threads.head) ? state : NULL;
#else
    return READ(state, interpreter->tstate_head) ? state : NULL;
#endif
}

typedef struct {
    PyThreadState *state;
    unsigned long ident; /* That of `threading.get_ident`. */
    uint64_t number;     /* Unlike the other two, no later thread gets it again. */
} Identity;

/* False if the thread has ended. */
static inline bool read_thread(Read *read, PyInterpreterState *interpreter, PyThreadState *state,
                               Identity *identity, PyThreadState **next) {
    PyInterpreterState *owner;
    identity->state = state;
    return READ(owner, state->interp) && owner == interpreter && READ(*next, state->next) &&
           READ(identity->ident, state->thread_id) && READ(identity->number, state->id);
}

typedef struct _gil_runtime_state Gil;

/* For an interpreter that is certain to live. */
static inline Gil *gil_of(PyInterpreterState *interpreter) {
#if PY_MINOR_VERSION >= 12
    return interpreter->ceval.gil;
#else
    return &_PyRuntime.ceval.gil;
#endif
}

static inline PyThreadState *gil_holder(Read *read, Gil *gil) {
    PyThreadState *holder;
    int locked;
    if (!READ(locked, gil->locked) || locked <= 0) return NULL;
    return READ(holder, gil->last_holder) ? holder : NULL;
}

static inline bool is_collecting(Read *read, PyInterpreterState *interpreter) {
    int collecting;
    return READ(collecting, interpreter->gc.collecting) && collecting;
}

/* The count that sets off the collector. */
static inline int *young_object_count(PyInterpreterState *interpreter) {
#if PY_MINOR_VERSION >= 14 /* The three generations before this one go by two sets of names. */
    size_t end = offsetof(PyInterpreterState, gc.permanent_generation);
    return &((struct gc_generation *)((char *)interpreter + end) - 3)->count;
#else
    return &interpreter->gc.generations[0].count;
#endif
}

/* ---- Frames ---- */

enum { INNER_FRAMES = 128, OUTER_FRAMES = 64 }; /* As in runtime/provenance.py. */
enum { MAX_FRAMES = INNER_FRAMES + OUTER_FRAMES, MAX_WALKED = 100000 };

typedef struct {
    PyCodeObject *code; /* NULL in a frame that Python would not show. */
    int offset;         /* Of the current instruction, in bytes. */
} Position;

/* Reads a frame, and moves on to its caller. */
static inline bool read_frame(Read *read, void **address, Position *position) {
#if PY_MINOR_VERSION == 10
    PyFrameObject *frame = *address;
    int instruction;
    if (!READ(position->code, frame->f_code) || !READ(instruction, frame->f_lasti)) return false;
    position->offset = 2 * (unsigned)Py_MAX(instruction, 0);
    return READ(*address, frame->f_back);
#else
    _PyInterpreterFrame frame;
    if (!read(&frame, *address, offsetof(_PyInterpreterFrame, localsplus))) return false;
    *address = frame.previous, position->code = NULL;
    if (frame.owner > FRAME_OWNED_BY_FRAME_OBJECT) return true; /* It marks a call from C. */
#if PY_MINOR_VERSION >= 14
    PyCodeObject *code = (PyCodeObject *)(frame.f_executable.bits & ~(uintptr_t)Py_TAG_REFCNT);
    uintptr_t instruction = (uintptr_t)frame.instr_ptr;
#elif PY_MINOR_VERSION == 13
    PyCodeObject *code = (PyCodeObject *)frame.f_executable;
    uintptr_t instruction = (uintptr_t)frame.instr_ptr;
#else
    PyCodeObject *code = frame.f_code;
    uintptr_t instruction = (uintptr_t)frame.prev_instr;
#endif
    int prologue, offset = instruction - (uintptr_t)code - offsetof(PyCodeObject, co_code_adaptive);
    if (!READ(prologue, code->_co_firsttraceable)) return false;
    if (frame.owner == FRAME_OWNED_BY_GENERATOR || offset / 2 >= prologue)
        *position = (Position){code, offset};
    return true;
#endif
}

/* Fills in up to MAX_FRAMES, innermost first and without the middle of a deep stack. Returns
 * their number, or -1 if the stack changed under it. */
static inline int walk_frames(Read *read, PyThreadState *state, Position *positions) {
    void *frame;
#if PY_MINOR_VERSION >= 13
    if (!READ(frame, state->current_frame)) return -1;
#elif PY_MINOR_VERSION >= 11
    _PyCFrame *c_frame;
    if (!READ(c_frame, state->cframe) || !READ(frame, c_frame->current_frame)) return -1;
#else
    if (!READ(frame, state->frame)) return -1;
#endif
    Position at, outer[OUTER_FRAMES]; /* The outer frames go round and round in there. */
    int depth = 0;
    for (int walked = 0; frame && walked < MAX_WALKED; walked++) {
        if (!read_frame(read, &frame, &at)) return -1;
        if (at.code == NULL) continue;
        *(depth < INNER_FRAMES ? &positions[depth] : &outer[depth % OUTER_FRAMES]) = at;
        depth++;
    }
    int kept = Py_MIN(depth, MAX_FRAMES);
    for (int i = INNER_FRAMES; i < kept; i++)
        positions[i] = outer[(depth - kept + i) % OUTER_FRAMES];
    return kept;
}

/* ---- Code ---- */

static inline PyObject *function_name(const PyCodeObject *code) {
#if PY_MINOR_VERSION >= 11
    return code->co_qualname;
#else
    return code->co_name;
#endif
}

static inline bool is_resumable(const PyCodeObject *code) {
    return code->co_flags & (CO_GENERATOR | CO_COROUTINE | CO_ASYNC_GENERATOR);
}

/* Lines and columns count from 1, and the end is inclusive. For code that is certain to live. */
static inline void locate(Position at, int *line, int *column, int *end_column) {
    int last_line = -1;
    *column = *end_column = -1;
#if PY_MINOR_VERSION >= 11
    PyCode_Addr2Location(at.code, at.offset, line, column, &last_line, end_column);
#else
    *line = PyCode_Addr2Line(at.code, at.offset);
#endif
    *column = Py_MAX(*column, 0) + 1;
    *end_column = Py_MAX(*column, last_line == *line ? *end_column : 0);
    *line = Py_MAX(*line, 1);
}

/* Copies the fixed part of a code object. False if there is none at that place. */
static inline bool read_code(Read *read, Position at, PyCodeObject *copy) {
    if (!read(copy, at.code, sizeof *copy) || Py_TYPE(copy) != &PyCode_Type) return false;
#if PY_MINOR_VERSION >= 11
    if (at.offset / 2 >= ((PyVarObject *)copy)->ob_size) return false;
#endif
    return true;
}

/* The line of an instruction, by Objects/lnotab_notes.txt and Objects/locations.md. One that has
 * none, such as a loop's jump back, gets the line before it. 0 if the table is gone. */
static inline int read_line(Read *read, const PyCodeObject *copy, int offset) {
    PyBytesObject *table = (PyBytesObject *)copy->co_linetable;
    unsigned line = copy->co_firstlineno;
    Py_ssize_t size, end = 0;
    if (!READ(size, table->ob_base.ob_size)) return 0;
    for (Py_ssize_t i = 0; i < size && end <= offset; i++) {
        uint8_t byte;
        if (!READ(byte, table->ob_sval[i])) return 0;
#if PY_MINOR_VERSION >= 11
        enum { ONE_LINE = 10, NO_COLUMNS = 13, LONG_FORM = 14 };
        if (!(byte & 128)) continue; /* Only an entry's first byte has that bit. */
        int form = byte >> 3 & 15;
        end += 2 * ((byte & 7) + 1);
        if (form == NO_COLUMNS || form == LONG_FORM) {
            unsigned step = 0, shift = 0;
            do {
                if (!READ(byte, table->ob_sval[++i])) return 0;
                step |= (byte & 63u) << shift;
            } while (byte & 64 && (shift += 6) < 32);
            line += step & 1 ? -(step >> 1) : step >> 1;
        } else if (ONE_LINE <= form && form < NO_COLUMNS) {
            line += form - ONE_LINE;
        }
#else
        int8_t step;
        if (!READ(step, table->ob_sval[++i])) return 0;
        end += byte, line += step == INT8_MIN ? 0 : step;
#endif
    }
    return Py_MAX((int)line, 1);
}

typedef struct {
    int kind, length; /* As for PyUnicode_FromKindAndData. */
    char data[4096];
} Text;

static inline bool read_text(Read *read, PyObject *string, Text *text) {
    PyASCIIObject head;
    if (!read(&head, string, sizeof head) || head.length < 0) return false;
    if ((text->kind = head.state.kind) != 1 && text->kind != 2 && text->kind != 4) return false;
    void *data = (char *)string + (head.state.ascii ? sizeof head : sizeof(PyCompactUnicodeObject));
    if (!head.state.compact && !READ(data, ((PyUnicodeObject *)string)->data)) return false;
    text->length = Py_MIN(head.length, (int)sizeof text->data / text->kind);
    return read(text->data, data, text->length * text->kind);
}

#include "layouts.h"

#endif
