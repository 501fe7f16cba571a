/* Under `benchlib tune` alone, the tap stands before every hook, and shows tuning/tap/listener.py the
 * programs that are built and a few launches of each kernel.
 *
 * Launches are counted all the time, on any thread. Only the rare events take the GIL.
 */

enum { PROGRAM_BINARIES = 0x1166, MAX_COUNTED = 1 << 20, ALL_SHOWN = 64 };

static Table launches = {.limit = MAX_COUNTED}; /* Of each kernel at each pair of sizes. */

/* Returns how many launches of this one's kind there have been. Under `lock`. */
static word count_launch(Label *kernel, const word *a, size_t size) {
    u64 key = mix_bytes(kernel->hash, (void *)a[4], a[4] ? size : 0);
    key = mix_bytes(key, (void *)a[5], a[5] ? size : 0);
    word count = table_get(&launches, key) + 1;
    table_set(&launches, key, count);
    return count;
}

/* The first launches are all shown, and then four in each doubling of their count. Returns how many
 * this one stands for, or 0 if it is not one of those. */
static word stands_for(word count) {
    word step = count <= ALL_SHOWN ? 1 : (word)1 << (61 - __builtin_clzl(count - 1));
    return count % step ? 0 : step;
}

/* Under `lock`. Whether a scalar changes for the first time, as for a loop's short last step. */
static bool is_unusual(Object *kernel) {
    Code *code = (Code *)kernel->code;
    bool found = false;
    for (uint32_t i = 0; code->was_launched && i < kernel->argument_count; i++) {
        struct Parameter *parameter = &code->parameters[i];
        Argument *argument = &kernel->arguments[i];
        if (argument->number < NO_OBJECT && argument->digest != parameter->last_digest)
            found |= !parameter->has_changed, parameter->has_changed = true;
    }
    code->was_launched = true;
    return found;
}

static int raise_again(void *error) {
    PyErr_SetObject((PyObject *)Py_TYPE(error), error);
    Py_DECREF(error);
    return -1;
}

/* Calls `tap_listener` with an event's name and details. It keeps its own faults to itself,
 * so an exception is from a signal's handler. The program gets that once its call has returned. */
static void tell(const char *format, ...) {
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *type, *error, *trace, *in_flight[3];
    PyErr_Fetch(&in_flight[0], &in_flight[1], &in_flight[2]);
    va_list details;
    va_start(details, format);
    is_in_listener = true;
    Py_XDECREF(PyObject_CallFunction(tap_listener, "N", Py_VaBuildValue(format, details)));
    is_in_listener = false;
    va_end(details);
    PyErr_Fetch(&type, &error, &trace);
    PyErr_NormalizeException(&type, &error, &trace);
    if (error) Py_AddPendingCall(raise_again, error);
    Py_XDECREF(type), Py_XDECREF(trace);
    PyErr_Restore(in_flight[0], in_flight[1], in_flight[2]);
    PyGILState_Release(state);
}

static word tap_launch(Call *call) {
    word *a = call->arguments, our_event = 0;
    size_t size = Py_MIN((uint32_t)a[2], 3) * sizeof(size_t);
    pthread_mutex_lock(&lock);
    Object *kernel = kernel_at(call->driver, a[1]);
    word count = kernel ? count_launch(kernel->code, a, size) : 0;
    bool unusual = kernel && is_unusual(kernel), shown = unusual || (count && stands_for(count));
    Label *code = shown ? hold(kernel->code) : NULL;
    word program = shown ? kernel->program : 0;
    pthread_mutex_unlock(&lock);
    if (!shown) return enqueue(call);

    tell("s(kkky#kkiiy#y#y#y#)", "before_launch", a[0], a[1], program, code->text, code->size,
         count, stands_for(count), unusual, awaited_user_events > 0, a[3], size, a[4], size, a[5],
         size, a[7], (uint32_t)a[6] * sizeof(word));
    if (!a[8]) a[8] = (word)&our_event;
    word result = enqueue(call);
    tell("sk", "after_launch", INT(result) == CL_SUCCESS ? *(word *)a[8] : 0);
    if (our_event) ON_HANDLE(call->driver, clReleaseEvent, our_event);

    pthread_mutex_lock(&lock);
    drop(code);
    pthread_mutex_unlock(&lock);
    return result;
}

static void tell_of_build(Call *call) {
    Label source = {0};
    add_answer(&source, call->driver, SLOT_clGetProgramInfo, call->arguments[0], CL_PROGRAM_SOURCE);
    tell("skyy", "note_build", call->arguments[0], call->arguments[3], source.text);
    free(source.text);
}

/* It gets each call first. */
static word tap(Call *call) {
    int slot = call->spec->slot;
    word *a = call->arguments;
    if (settings.closed || is_in_listener) return call->spec->hook(call);
    if (slot == SLOT_clEnqueueNDRangeKernel) return tap_launch(call);

    word result = call->spec->hook(call);
    bool succeeded = INT(result) == CL_SUCCESS;
    if (slot == SLOT_clBuildProgram && succeeded) tell_of_build(call);
    if (slot == SLOT_clLinkProgram && result) tell("skyy", "note_build", result, NULL, NULL);
    if (slot == SLOT_clCreateProgramWithBinary && result)
        tell("sky#", "note_binary_loaded", result, *(char **)a[4], *(size_t *)a[3]);
    if (slot == SLOT_clGetProgramInfo && INT(a[1]) == PROGRAM_BINARIES && a[3] && succeeded)
        tell("sk", "note_binary_taken", a[0]);
    return result;
}
