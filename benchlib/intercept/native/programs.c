/* The hooks that make and build programs. */

static Table programs = {.limit = MAX_LABELS, .release = drop_word};
static Table digests = {.limit = MAX_LABELS}; /* Of each program's text or binary. */
static Table cached_sources = {.limit = 64, .release = drop_word}; /* Until they are built. */

/* pyopencl appends a random line to a source that its own cache lacks, to defeat the driver's. */
static size_t length_as_written(const char *text, size_t size) {
    static const char start[] = "\n\n__constant int pyopencl_defeat_cache_";
    size_t tail = Py_MIN(size, 128);
    const char *found = memmem(text + size - tail, tail, start, sizeof start - 1);
    return found ? (size_t)(found - text) : size;
}

static word note_program(word program, int count, const char **texts, const size_t *lengths) {
    u64 digest = 1;
    for (int i = 0; program && i < count; i++) {
        size_t size = lengths && lengths[i] ? lengths[i] : strlen(texts[i]);
        digest = mix_bytes(digest, texts[i], length_as_written(texts[i], size));
    }
    table_set_locked(&digests, program, digest);
    table_set_locked(&programs, program, 0);
    return program;
}

/* Where pyopencl loads a binary from its own cache, the function that calls us has the source in
 * its variable `src`. This runs no Python code. */
static Label *source_of_cached_binary(void) {
    if (!holds_gil()) return NULL;
    int collects = PyGC_Disable();
    PyFrameObject *frame = PyEval_GetFrame();
    PyCodeObject *code = frame ? PyFrame_GetCode(frame) : NULL;
    const char *loader = "_create_built_program_from_source_cached";
    bool is_loading = code && PyUnicode_CompareWithASCIIString(code->co_name, loader) == 0;
    PyObject *variables = is_loading ? PyEval_GetLocals() : NULL;
    PyObject *source = variables ? PyDict_GetItemString(variables, "src") : NULL;
    const char *text = !source                 ? NULL
                       : PyBytes_Check(source) ? PyBytes_AS_STRING(source)
                                               : PyUnicode_AsUTF8(source);
    Label *label = text ? new_label(sizeof *label) : NULL;
    if (label) add_fields(label, text, strlen(text) + 1);
    PyErr_Clear(), Py_XDECREF(code);
    if (collects) PyGC_Enable();
    return label;
}

/* From sources or binaries. */
static word create_program(Call *call) {
    word *a = call->arguments;
    const char **texts = (const char **)a[call->spec->host];
    word program = forward(call);
    Label *source = program && call->spec->slot == SLOT_clCreateProgramWithBinary
                        ? source_of_cached_binary() : NULL;
    if (source && source->text) note_program(program, 1, (const char **)&source->text, NULL);
    else note_program(program, INT(a[1]), texts, (size_t *)a[3]);
    table_set_locked(&cached_sources, program, (word)source);
    return program;
}

static word create_program_with_il(Call *call) {
    word *a = call->arguments;
    return note_program(forward(call), 1, (const char **)&a[1], (size_t *)&a[2]);
}

/* Under `lock`. The caller holds the label, which is only a number if the build was not seen. */
static Label *program_of(word handle) {
    Label *label = hold((Label *)table_get(&programs, handle));
    if (label) return label;
    add_field(label = new_label(sizeof *label), "%ld", new_number());
    table_set(&programs, handle, (word)hold(label));
    return label;
}

/* A number, the build's time and the digest; the options; the kernels; the devices. */
static Label *label_build(Call *call, word program, i64 build_ns) {
    const word *a = call->arguments;
    const char *options = a[3] ? (char *)a[3] : "";
    word devices[MAX_DEVICES] = {0};
    Label *label = new_label(sizeof *label);
    pthread_mutex_lock(&lock);
    u64 digest = call->spec->type == LINK ? 0 : table_get(&digests, program);
    add_field(label, "%ld %ld %lu", new_number(), build_ns,
              digest ? mix_bytes(digest, options, strlen(options)) : 0);
    pthread_mutex_unlock(&lock);
    add_field(label, "%s", options);
    add_answer(label, call->driver, SLOT_clGetProgramInfo, program, CL_PROGRAM_KERNEL_NAMES);
    if (a[2]) memcpy(devices, (void *)a[2], Py_MIN(INT(a[1]), MAX_DEVICES) * sizeof(word));
    else (void)GET(call->driver, clGetProgramInfo, program, CL_PROGRAM_DEVICES, devices);
    add_field(label, "%ld", identity_of(devices, sizeof devices));
    return label;
}

/* Only the record of the build has the source, so it is freed once Python has read that. */
static Label *with_source(Call *call, word program, Label *built) {
    Label *label = new_label(sizeof *label);
    add_fields(label, built->text, built->size);
    struct timespec date;
    char folder[PATH_MAX];
    clock_gettime(CLOCK_REALTIME_COARSE, &date); /* Files get their dates from this clock. */
    add_field(label, "%ld", date.tv_sec * 1000000000L + date.tv_nsec);
    add_field(label, "%s", getcwd(folder, sizeof folder) ? folder : "");
    pthread_mutex_lock(&lock);
    Label *cached = (Label *)table_get(&cached_sources, program);
    if (cached) add_fields(label, cached->text, cached->size);
    table_set(&cached_sources, program, 0);
    pthread_mutex_unlock(&lock);
    if (!cached) add_answer(label, call->driver, SLOT_clGetProgramInfo, program, CL_PROGRAM_SOURCE);
    if (label) count_as_calls(label->size / sizeof(Node));
    return label;
}

/* A build before recording begins is in no account, but its record still brings the source. */
enum { MAX_EARLY_BYTES = 4 << 20 };
static atomic_llong early_bytes;

static word build(Call *call) {
    i64 type = call->spec->type;
    Node *node = begin(type);
    if (!settings.attached && early_bytes < MAX_EARLY_BYTES) node = begin_in(UNBILLED, type);
    if (node) enter(node);
    word result = forward(call);

    word program = type == LINK ? result : INT(result) ? 0 : call->arguments[0];
    i64 build_ns = node ? now_ns() - node->record.called : -1;
    Label *label = program && type != COMPILE ? label_build(call, program, build_ns) : NULL;
    Label *subject = node && label ? with_source(call, program, label) : NULL;
    if (node) early_bytes += sizeof *node + (subject ? subject->size : 0);
    pthread_mutex_lock(&lock);
    if (node) {
        leave(node);
        node->record.returned = node->record.called + build_ns;
        node->site.subject = subject;
        submit(node);
    }
    table_set(&programs, program, (word)label);
    pthread_mutex_unlock(&lock);
    bookkeep(NULL, false);
    return result;
}
