/* Under `benchlib tune` alone, the tap stands before every hook, and shows tuning/tap.py the
 * programs that are built and a few launches of each kernel.
 *
 * Launches are counted all the time, on any thread. Only the rare events take the GIL.
 */

#define NAME_SLOT(name, slot, ...) CALL_##name = slot,
enum { HOOKS(NAME_SLOT, ) };
enum { PROGRAM_BINARIES = 0x1166, MAX_COUNTED = 1 << 20 };

static Table launches = {.limit = MAX_COUNTED}; /* Of each kernel at each pair of sizes. */

/* Returns how many launches of this one's kind there have been. Under `lock`. */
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

/* Calls `tap_listener(event, driver, arguments, details)`. It keeps its own faults to itself, so an
 * exception is from a signal's handler. The program gets that once its call has returned. */
static void tell(const char *event, Call *call, const char *format, ...) {
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *type, *error, *trace, *in_flight[3];
    PyErr_Fetch(&in_flight[0], &in_flight[1], &in_flight[2]);
    va_list details;
    va_start(details, format);
    Py_XDECREF(PyObject_CallFunction(tap_listener, "skkN", event, call->driver, call->arguments,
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
    Object *kernel = kernel_at(call->driver, call->arguments[1]);
    Label *label = kernel ? hold(kernel->code) : NULL;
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

/* It gets each call first. What it does itself through `call->driver` is not recorded. */
static word tap(Call *call) {
    int slot = call->spec->slot;
    word *a = call->arguments;
    if (settings.closed) return call->spec->hook(call); /* Python is ending. */
    if (slot == CALL_clEnqueueNDRangeKernel) return launch(call);

    word result = call->spec->hook(call);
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
    tap_listener = Py_NewRef(object);
    Py_RETURN_NONE;
}

/* The kind and the bytes of a kernel's argument. The kind is None if it was not seen to be set. */
static PyObject *tapped_argument(PyObject *self, PyObject *arguments) {
    word handle, index;
    if (!PyArg_ParseTuple(arguments, "kk", &handle, &index)) return NULL;
    Argument found = {0}; /* A copy, since no Python object is made under `lock`. */
    pthread_mutex_lock(&lock);
    Object *kernel = find_object(handle, KERNEL);
    if (kernel && index < kernel->argument_count) found = kernel->arguments[index];
    Label *bytes = hold(found.bytes);
    pthread_mutex_unlock(&lock);

    PyObject *result = bytes && bytes->text
                           ? Py_BuildValue("sy#", found.kind, bytes->text, (Py_ssize_t)bytes->size)
                           : Py_BuildValue("sy", NULL, "");
    pthread_mutex_lock(&lock);
    drop(bytes);
    pthread_mutex_unlock(&lock);
    return result;
}
