/* Under `benchlib tune` alone, the tap stands before every hook, and shows tuning/tap.py the
 * programs that are built and a few launches of each kernel.
 *
 * OpenCL cannot be asked for a kernel's arguments, so they are noted as they are set. That and
 * counting launches happen all the time, on any thread. Only the rare events take the GIL.
 */
#include "layer.h"

#define NAME_SLOT(name, slot, ...) CALL_##name = slot,
enum { HOOKS(NAME_SLOT, ) };
enum { PROGRAM_BINARIES = 0x1166, MAX_COUNTED = 1 << 20 };

typedef struct {
    const char *kind;
    size_t size;
    char bytes[];
} Argument;

typedef struct {
    word program;
    Table arguments; /* By their index, from 1. */
} Kernel;

static void free_argument(word argument) { free((void *)argument); }

static void free_kernel(word kernel) {
    table_clear(&((Kernel *)kernel)->arguments);
    free((void *)kernel);
}

static PyObject *listener;
static Table kernels = {.release = free_kernel};
static Table kinds;                             /* Tells a handle from a scalar of its size. */
static Table launches = {.limit = MAX_COUNTED}; /* Of each kernel at each pair of sizes. */

/* ---- Arguments. The caller holds `lock`. ---- */

static Kernel *new_kernel(word handle, word program) {
    Kernel *kernel = handle ? malloc(sizeof *kernel) : NULL;
    if (kernel) *kernel = (Kernel){program, {.release = free_argument}};
    table_set(&kernels, handle, (word)kernel);
    return (Kernel *)table_get(&kernels, handle);
}

static void set_argument(Kernel *kernel, word key, const char *kind, size_t size, const void *value) {
    if (kernel == NULL) return;
    Argument *argument = malloc(sizeof *argument + (value ? size : 0));
    if (argument) *argument = (Argument){kind, size};
    if (argument && value) memcpy(argument->bytes, value, size);
    table_set(&kernel->arguments, key, (word)argument);
}

static const char *kind_of(size_t size, const void *value) {
    word handle = 0;
    if (value == NULL) return "local";
    if (size == sizeof handle) memcpy(&handle, value, size);
    return (const char *)table_get(&kinds, handle) ?: "value";
}

static bool has_bytes(Argument *argument) { return strcmp(argument->kind, "local") != 0; }

static void copy_kernel(Kernel *kernel, word handle_of_copy) {
    Kernel *copy = new_kernel(handle_of_copy, kernel ? kernel->program : 0);
    for (size_t at = 0; kernel && at < kernel->arguments.capacity; at++) {
        Argument *argument = (Argument *)kernel->arguments.entries[at].value;
        if (argument)
            set_argument(copy, kernel->arguments.entries[at].key, argument->kind, argument->size,
                         has_bytes(argument) ? argument->bytes : NULL);
    }
}

static void note(int slot, const word *a, word result) {
    Kernel *kernel = (Kernel *)table_get(&kernels, a[0]);
    bool succeeded = INT(result) == CL_SUCCESS;
    switch (slot) {
    case CALL_clSetKernelArg:
        if (succeeded)
            set_argument(kernel, INT(a[1]) + 1, kind_of(a[2], (void *)a[3]), a[2], (void *)a[3]);
        break;
    case CALL_clSetKernelArgSVMPointer:
        if (succeeded) set_argument(kernel, INT(a[1]) + 1, "svm", sizeof(word), &a[2]);
        break;
    case CALL_clCreateKernel: new_kernel(result, a[0]); break;
    case CALL_clCreateKernelsInProgram: /* Its hook has asked for the count. */
        for (uint32_t i = 0; succeeded && a[2] && i < *(uint32_t *)a[3]; i++)
            new_kernel(((word *)a[2])[i], a[0]);
        break;
    case CALL_clCloneKernel: copy_kernel(kernel, result); break;
    case CALL_clCreateBuffer:
    case CALL_clCreateBufferWithProperties:
    case CALL_clCreateSubBuffer:
    case CALL_clCreateImage:
    case CALL_clCreateImageWithProperties:
    case CALL_clCreateImage2D:
    case CALL_clCreateImage3D:
    case CALL_clCreatePipe: table_set(&kinds, result, (word)"memory"); break;
    case CALL_clCreateSampler:
    case CALL_clCreateSamplerWithProperties: table_set(&kinds, result, (word)"sampler"); break;
    }
}

/* Returns how many launches of this one's kind there have been. */
static word count_launch(Label *kernel, const word *a) {
    size_t size = Py_MIN((uint32_t)a[2], 3) * sizeof(size_t);
    u64 key = mix_bytes(0, kernel->text, kernel->size);
    key = mix_bytes(key, (void *)a[4], a[4] ? size : 0);
    key = mix_bytes(key, (void *)a[5], a[5] ? size : 0);
    word count = table_get(&launches, key) + 1;
    table_set(&launches, key, count);
    return count;
}

/* ---- Telling Python ---- */

static int raise_again(void *error) {
    PyErr_SetObject((PyObject *)Py_TYPE(error), error);
    Py_DECREF(error);
    return -1;
}

/* Calls `listener(event, driver, arguments, details)`. It keeps its own faults to itself, so an
 * exception is from a signal's handler. The program gets that once its call has returned. */
static void tell(const char *event, Call *call, const char *format, ...) {
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *type, *error, *trace, *in_flight[3];
    PyErr_Fetch(&in_flight[0], &in_flight[1], &in_flight[2]);
    va_list details;
    va_start(details, format);
    Py_XDECREF(PyObject_CallFunction(listener, "skkN", event, call->driver, call->arguments,
                                     Py_VaBuildValue(format, details)));
    va_end(details);
    PyErr_Fetch(&type, &error, &trace);
    PyErr_NormalizeException(&type, &error, &trace);
    if (error) Py_AddPendingCall(raise_again, error);
    Py_XDECREF(type), Py_XDECREF(trace);
    PyErr_Restore(in_flight[0], in_flight[1], in_flight[2]);
    PyGILState_Release(state);
}

static word launch(Call *call) {
    pthread_mutex_lock(&lock);
    Label *label = kernel_of(call->driver, call->arguments[1]);
    Kernel *kernel = (Kernel *)table_get(&kernels, call->arguments[1]);
    word program = kernel ? kernel->program : 0;
    word count = label ? count_launch(label, call->arguments) : 0;
    pthread_mutex_unlock(&lock);

    bool shown = count && (count & (count - 1)) == 0; /* The 1st, 2nd, 4th, 8th and so on. */
    if (shown)
        tell("before_launch", call, "(y#kki)", label->text, (Py_ssize_t)label->size, program, count,
             unset_user_events > 0);
    word result = call->spec->hook(call);
    if (shown) tell("after_launch", call, "(i)", INT(result));

    pthread_mutex_lock(&lock);
    drop(label);
    pthread_mutex_unlock(&lock);
    return result;
}

static word tap(Call *call) {
    int slot = call->spec->slot;
    word *a = call->arguments;
    uint32_t made;
    if (settings.closed) return call->spec->hook(call); /* Python is ending. */
    if (slot == CALL_clEnqueueNDRangeKernel) return launch(call);
    if (slot == CALL_clCreateKernelsInProgram && !a[3]) a[3] = (word)&made;

    word result = call->spec->hook(call);
    pthread_mutex_lock(&lock);
    note(slot, a, result);
    pthread_mutex_unlock(&lock);

    bool succeeded = INT(result) == CL_SUCCESS;
    if (slot == CALL_clBuildProgram && succeeded) tell("note_build", call, "(k)", a[0]);
    if (slot == CALL_clLinkProgram && result) tell("note_link", call, "(k)", result);
    if (slot == CALL_clCreateProgramWithBinary && result)
        tell("note_binary_loaded", call, "(k)", result);
    if (slot == CALL_clGetProgramInfo && INT(a[1]) == PROGRAM_BINARIES && a[3] && succeeded)
        tell("note_binary_taken", call, "()");
    return result;
}

/* ---- What Python calls ---- */

static PyObject *start_tap(PyObject *self, PyObject *object) {
    listener = Py_NewRef(object);
    interceptor = tap;
    Py_RETURN_NONE;
}

/* The kind, size and bytes of a kernel's argument, or None if it was not seen to be set. */
static PyObject *tapped_argument(PyObject *self, PyObject *arguments) {
    word handle, index;
    if (!PyArg_ParseTuple(arguments, "kk", &handle, &index)) return NULL;
    Kernel copy = {.arguments.release = free_argument}; /* No object is made under `lock`. */
    pthread_mutex_lock(&lock);
    Kernel *kernel = (Kernel *)table_get(&kernels, handle);
    Argument *found = kernel ? (Argument *)table_get(&kernel->arguments, index + 1) : NULL;
    if (found) set_argument(&copy, 1, found->kind, found->size, has_bytes(found) ? found->bytes : NULL);
    pthread_mutex_unlock(&lock);

    found = (Argument *)table_get(&copy.arguments, 1);
    PyObject *result = found ? Py_BuildValue("sny#", found->kind, found->size, found->bytes,
                                             has_bytes(found) ? found->size : 0)
                             : Py_NewRef(Py_None);
    table_clear(&copy.arguments);
    return result;
}

static PyMethodDef tap_functions[] = {
    {"start_tap", start_tap, METH_O, NULL},
    {"tapped_argument", tapped_argument, METH_VARARGS, NULL},
    {0},
};
EXPORT_TO_PYTHON(tap_functions)
