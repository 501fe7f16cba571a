/* Checks that this Python lays out its internals as the one did that the module was built for.
 *
 * That can change between patch releases. So a module's PyInit compares what it will read through
 * cpython.h with what Python's public functions say.
 */
#include <fcntl.h>
#include <unistd.h>

static int checking_pipe[2];

/* The kernel copies it, so a wrong pointer cannot fault. No sandbox refuses a pipe. */
static inline bool read_through_pipe(void *to, const void *from, size_t size) {
    ssize_t written = write(checking_pipe[1], from, size);
    return written > 0 && read(checking_pipe[0], to, written) == (ssize_t)size;
}

static inline bool is_attribute(void *object, const char *name, void *expected) {
    PyObject *value = PyObject_GetAttrString(object, name);
    Py_XDECREF(value);
    return value && value == expected;
}

static inline bool is_frame(Read *read, Position at, PyFrameObject *frame) {
    PyCodeObject *code = PyFrame_GetCode(frame), copy;
    Py_DECREF(code); /* The frame keeps it. */
    const char *name = PY_MINOR_VERSION >= 11 ? "co_qualname" : "co_name";
    int line = PyFrame_GetLineNumber(frame);
    return at.code == code && read_code(read, at, &copy) &&
           is_attribute(code, "co_filename", copy.co_filename) &&
           is_attribute(code, "co_linetable", copy.co_linetable) &&
           is_attribute(code, name, function_name(&copy)) &&
           (line < 1 || read_line(read, &copy, at.offset) == line);
}

static inline bool knows_frames(Read *read) {
    PyThreadState *state = PyThreadState_Get();
    Position positions[MAX_FRAMES];
    int depth = walk_frames(read, state, positions), matched = 0;
    PyFrameObject *frame = PyThreadState_GetFrame(state);
    for (; frame && matched < Py_MIN(depth, INNER_FRAMES); matched++) {
        if (!is_frame(read, positions[matched], frame)) break;
        Py_SETREF(frame, PyFrame_GetBack(frame));
    }
    bool is_whole = matched == INNER_FRAMES || (frame == NULL && matched == depth);
    Py_XDECREF(frame);
    return is_whole && state->id == PyThreadState_GetID(state);
}

static inline bool knows_threads(Read *read) {
    PyThreadState *state = PyThreadState_Get(), *next;
    PyInterpreterState *interpreter = PyInterpreterState_Get();
    Identity own;
    return first_thread(read, interpreter) == PyInterpreterState_ThreadHead(interpreter) &&
           read_thread(read, interpreter, state, &own, &next) &&
           own.ident == PyThread_get_thread_ident() && next == PyThreadState_Next(state) &&
           gil_holder(read, gil_of(interpreter)) == state;
}

/* The threshold stands just before the count of young objects. */
static inline bool knows_young_objects(Read *read) {
    PyObject *gc = PyImport_ImportModule("gc");
    PyObject *thresholds = gc ? PyObject_CallMethod(gc, "get_threshold", NULL) : NULL;
    int threshold, *count = young_object_count(PyInterpreterState_Get());
    bool known = thresholds && READ(threshold, count[-1]) && threshold > 0 &&
                 threshold == PyLong_AsLong(PyTuple_GET_ITEM(thresholds, 0));
    Py_XDECREF(gc), Py_XDECREF(thresholds);
    return known;
}

/* Nothing tells whether it is collecting, so this goes by the list that comes after that flag. */
static inline bool knows_collector(Read *read) {
    PyObject *gc = PyImport_ImportModule("gc"), *callbacks;
    bool known = gc && READ(callbacks, PyInterpreterState_Get()->gc.callbacks) &&
                 is_attribute(gc, "callbacks", callbacks);
    Py_XDECREF(gc);
    return known;
}

/* False with an ImportError set, whose message is for the report. */
static inline bool check_layout(bool knows(Read *)) {
    const char *running = Py_GetVersion();
    if (strncmp(running, PY_VERSION " ", sizeof PY_VERSION) == 0) return true;
    char minor[16];
    int length = sprintf(minor, "%d.%d.", PY_MAJOR_VERSION, PY_MINOR_VERSION);
    bool known = false;
    if (strncmp(running, minor, length) == 0 && pipe2(checking_pipe, O_CLOEXEC | O_NONBLOCK) == 0) {
        known = knows(read_through_pipe);
        close(checking_pipe[0]), close(checking_pipe[1]);
    }
    if (!known)
        PyErr_SetString(PyExc_ImportError,
                        "built for Python " PY_VERSION ", whose internals differ from this one's");
    return known;
}
