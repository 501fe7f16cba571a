/* Under `benchlib tune` alone, the tap stands before every hook, and shows tuning/tap/listener.py the
 * programs that are built and some launches of each kernel.
 *
 * Launches are counted all the time, on any thread. Only the rare events take the GIL.
 */

enum { PROGRAM_BINARIES = 0x1166, MAX_COUNTED = 1 << 20, TOLD_BYTES = 64 << 20 };

/* ---- Skipping. To record and save a command takes longer than a tiny launch does. So once a
 * program has enqueued too many for its time, only short stretches of calls are recorded. ---- */

enum { ALL_RECORDED = 5000, RECORDED_EVERY_NS = 250000, STRETCH = 64, SKIPPED_NS = 100000000 };

static atomic_bool is_skipping, program_reads_stamps;
static int recording_now;    /* So many recorded commands are being enqueued. */
static Table without_stamps; /* The queues whose profiling we have switched off, or tried to. */

/* Under `lock`, for each command. */
static bool skips_command(void) {
    static i64 began_ns, recorded, skip_until_ns;
    i64 now = now_ns();
    if (!began_ns) began_ns = now;
    i64 allowed = skip_until_ns ? STRETCH : ALL_RECORDED + (now - began_ns) / RECORDED_EVERY_NS;
    if (now >= skip_until_ns && ++recorded > allowed)
        recorded = 0, skip_until_ns = now + SKIPPED_NS;
    return is_skipping = now < skip_until_ns;
}

/* Under `lock`. Profiling makes a tiny launch half as long again on NVIDIA, so a queue goes without
 * while it is skipped. Returns the queue if its earlier commands' stamps must be read first. */
static Queue *suit_profiling(const Driver *driver, word handle) {
    bool is_off = table_get(&without_stamps, handle), off = is_skipped && !program_reads_stamps;
    if (is_off == off || table_get(&decisions, handle) != ADDED || (off && recording_now))
        return NULL;
    Queue *queue = (Queue *)table_get(&queues, handle);
    if (off && queue && queue->pending.count) return (Queue *)hold(&queue->label);
    switch_profiling(driver, handle, !off);
    table_set(&without_stamps, handle, off);
    return NULL;
}

/* ---- Which launches are shown ---- */

enum { ALL_SHOWN = 64, MOST_SHOWN = 2048 };

/* For each kernel at each pair of sizes: all launches, and since one was shown, all and the skipped. */
static Table launches = {.limit = MAX_COUNTED}, unshown = {.limit = MAX_COUNTED},
             skipped = {.limit = MAX_COUNTED};
static atomic_bool listener_has_time; /* Its latest answer. */

typedef struct {
    Label *code; /* NULL unless it is shown. */
    u64 kind;
    word program, stands_for, skipped;
    bool is_unusual;
} Shown;

static size_t bytes_of_size(const word *a) { return Py_MIN((uint32_t)a[2], 3) * sizeof(size_t); }

/* The first launches are all shown, and then four in each doubling of their count. */
static bool is_regular(word count) {
    if (count <= (listener_has_time && !is_skipping ? MOST_SHOWN : ALL_SHOWN)) return true;
    return count % ((word)1 << (61 - __builtin_clzl(count - 1))) == 0;
}

static bool shares_memory(const Object *kernel, uint32_t at) {
    const Argument *all = kernel->arguments;
    for (uint32_t i = 0; all[at].number > 0 && i < kernel->argument_count; i++)
        if (i != at && all[i].number == all[at].number) return true;
    return false;
}

static bool is_first_time(bool happens, bool *has_happened) {
    return happens && !*has_happened && (*has_happened = true);
}

/* Under `lock`. Whether a scalar changes for the first time, as for a loop's short last step, or a
 * buffer is first passed twice, or an offset first given. See tuning/usage.py. */
static bool is_unusual(Object *kernel, bool has_offset) {
    Code *code = (Code *)kernel->code;
    bool found = is_first_time(has_offset, &code->had_offset);
    for (uint32_t i = 0; i < kernel->argument_count; i++) {
        struct Parameter *parameter = &code->parameters[i];
        Argument *argument = &kernel->arguments[i];
        bool is_value = argument->number <= NO_OBJECT; /* A null pointer is one too. */
        if (!code->was_launched)
            parameter->is_constant = is_value, parameter->first_digest = argument->digest;
        if (parameter->is_constant && !(is_value && argument->digest == parameter->first_digest))
            parameter->is_constant = false, found = true;
        found |= is_first_time(argument->kind && !strcmp(argument->kind, "svm"), &code->had_svm);
        found |= is_first_time(shares_memory(kernel, i), &parameter->was_shared);
    }
    return found && code->was_launched;
}

/* Under `lock`. The first to be recorded after skipped ones is shown, as a sample of them. */
static Shown count_launch(Call *call, bool skips) {
    const word *a = call->arguments;
    Object *kernel = kernel_at(call->driver, a[1]);
    if (kernel == NULL) return (Shown){0};
    u64 kind = mix_bytes(kernel->code->hash, (void *)a[4], a[4] ? bytes_of_size(a) : 0);
    kind = mix_bytes(kind, (void *)a[5], a[5] ? bytes_of_size(a) : 0);
    word count = table_get(&launches, kind) + 1, before = table_get(&skipped, kind);
    bool unusual = is_unusual(kernel, a[3]);
    bool shown = is_first_time(true, &((Code *)kernel->code)->was_launched);
    shown |= unusual || is_regular(count) || (before && !skips);
    word stands_for = table_get(&unshown, kind) + 1;
    table_set(&launches, kind, count);
    table_set(&unshown, kind, shown ? 0 : stands_for);
    table_set(&skipped, kind, skips && !shown ? before + 1 : 0);
    Label *code = shown ? hold(kernel->code) : NULL;
    return (Shown){code, kind, kernel->program, stands_for, before, unusual};
}

/* ---- Telling the listener ---- */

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
    PyObject *answer = PyObject_CallFunction(tap_listener, "N", Py_VaBuildValue(format, details));
    listener_has_time = answer == Py_True;
    Py_XDECREF(answer);
    is_in_listener = false;
    va_end(details);
    PyErr_Fetch(&type, &error, &trace);
    PyErr_NormalizeException(&type, &error, &trace);
    if (error) Py_AddPendingCall(raise_again, error);
    Py_XDECREF(type), Py_XDECREF(trace);
    PyErr_Restore(in_flight[0], in_flight[1], in_flight[2]);
    PyGILState_Release(state);
}

static word show_launch(Call *call, Shown shown) {
    word *a = call->arguments, our_event = 0;
    size_t size = bytes_of_size(a);
    tell("s(kkky#kkkiiy#y#y#y#)", "before_launch", a[0], a[1], shown.program, shown.code->text,
         shown.code->size, shown.kind, shown.stands_for, shown.skipped, shown.is_unusual,
         awaited_user_events > 0, a[3], size, a[4], size, a[5], size, a[7],
         (uint32_t)a[6] * sizeof(word));
    if (!a[8]) a[8] = (word)&our_event;
    word result = enqueue(call);
    tell("sk", "after_launch", INT(result) == CL_SUCCESS ? *(word *)a[8] : 0);
    if (our_event) ON_HANDLE(call->driver, clReleaseEvent, our_event);
    return result;
}

/* The listener may hold memory that the program needs. A driver allocates at a buffer's first
 * command, so it is told then. No Python may run in a memory pool, which also migrates. */
static atomic_ullong untold_bytes;

static void tell_of_allocations(Call *call) {
    if (untold_bytes < TOLD_BYTES || call->spec->slot == SLOT_clEnqueueMigrateMemObjects) return;
    untold_bytes = 0;
    tell("s", "note_allocations");
}

static word tap_command(Call *call) {
    static atomic_bool has_skipped;
    tell_of_allocations(call);
    pthread_mutex_lock(&lock);
    bool skips = skips_command(), is_launch = call->spec->slot == SLOT_clEnqueueNDRangeKernel;
    Shown shown = is_launch ? count_launch(call, skips) : (Shown){0};
    is_skipped = skips &= !shown.code;
    Queue *unread = suit_profiling(call->driver, call->arguments[0]);
    recording_now += !skips;
    pthread_mutex_unlock(&lock);
    if (unread) bookkeep(unread, false);
    if (skips && !has_skipped && !atomic_exchange(&has_skipped, true)) tell("s", "note_skipping");
    if (skips) return enqueue(call);

    word result = shown.code ? show_launch(call, shown) : enqueue(call);
    pthread_mutex_lock(&lock);
    recording_now--, drop(shown.code);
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
    if (call->spec->hook == enqueue) return tap_command(call);
    if (call->spec->hook == create_memory) /* An image's size is not known here. */
        untold_bytes += call->spec->size ? a[call->spec->size] : TOLD_BYTES;
    if (slot == SLOT_clGetEventProfilingInfo) program_reads_stamps = true;

    is_skipped = is_skipping && call->spec->hook != build;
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
