/* The hooks that make kernels and set their arguments. */

/* The `number` of an argument that is no memory object. */
enum { NEVER_SET = 0, NO_OBJECT = -1, SCALAR = -2, LOCAL = -3 };
/* What a parameter has been seen to take. */
enum { UNSEEN, TAKES_MEMORY, TAKES_VALUES };
enum { LAST_BIT = 62 }; /* As in model/effects.py. */

/* What all kernel objects of one function of one build share. The fields of its label are the name,
 * what the driver says of it on a device, and those of the program. */
typedef struct {
    Label label;
    uint32_t parameter_count;
    bool was_launched, had_offset, had_svm; /* Only the tap keeps these. */
    struct Parameter {
        char takes;
        u64 last_digest;
        bool is_constant, was_shared; /* The tap's, like `first_digest`. */
        u64 first_digest;
    } parameters[];
} Code;

static Table codes = {.limit = MAX_LABELS, .release = drop_word};
static Table codes_on_devices = {.limit = MAX_LABELS, .release = drop_word};

static Code *code_of(const Driver *driver, word kernel, const char *name, word program_handle) {
    Label *program = program_of(program_handle);
    if (program == NULL) return NULL;
    u64 key = mix_bytes(program->hash, name, strlen(name));
    Code *code = (Code *)hold((Label *)table_get(&codes, key));
    uint32_t count;
    if (code == NULL && GET(driver, clGetKernelInfo, kernel, CL_KERNEL_NUM_ARGS, count) &&
        (code = new_label(sizeof *code + count * sizeof *code->parameters))) {
        code->parameter_count = count;
        add_field(&code->label, "%s", name), add_field(&code->label, "%s", "");
        add_fields(&code->label, program->text, program->size);
        table_set(&codes, key, (word)hold(&code->label));
    }
    drop(program);
    return code;
}

/* The name is NULL where the driver has to be asked, and the program 0 where it is unknown. */
static Object *note_kernel(const Driver *driver, word handle, const char *name, word program) {
    char asked[1024];
    if (handle == 0) return NULL;
    if (name == NULL)
        name = GET(driver, clGetKernelInfo, handle, CL_KERNEL_FUNCTION_NAME, asked) ? asked : "";
    Code *code = code_of(driver, handle, name, program);
    Object *kernel = new_object(handle, KERNEL, code ? code->parameter_count : 0);
    if (kernel) kernel->code = (Label *)code, kernel->program = program;
    else drop((Label *)code);
    return kernel;
}

/* Under `lock`. NULL unless it has its `code`. */
static Object *kernel_at(const Driver *driver, word handle) {
    Object *kernel = find_object(handle, KERNEL);
    if (kernel == NULL) kernel = note_kernel(driver, handle, NULL, 0);
    return kernel && kernel->code ? kernel : NULL;
}

/* ---- Making ---- */

static Object *note_new_kernel(Call *call, word handle) {
    return note_kernel(call->driver, handle, (char *)call->arguments[1], call->arguments[0]);
}

/* Its kernels share the call's time equally. */
static word create_kernels(Call *call) {
    word *a = call->arguments;
    uint32_t our_count = 0;
    if (!a[3]) a[3] = (word)&our_count;
    i64 called = now_ns();
    word result = forward(call);
    i64 spent_ns = now_ns() - called, count = INT(result) || !a[2] ? 0 : *(uint32_t *)a[3];
    for (i64 i = 0; i < count; i++) {
        Node *node = begin(KERNEL);
        if (node) node->record.called = called + spent_ns * i / count;
        if (node) node->record.returned = called + spent_ns * (i + 1) / count;
        pthread_mutex_lock(&lock);
        submit_making(node, note_kernel(call->driver, ((word *)a[2])[i], NULL, a[0]));
        pthread_mutex_unlock(&lock);
        bookkeep(NULL, false);
    }
    return result;
}

static Object *note_clone(Call *call, word handle) {
    Object *original = kernel_at(call->driver, call->arguments[0]);
    Object *clone = new_object(handle, KERNEL, original ? original->argument_count : 0);
    if (!original || !clone) return clone;
    clone->code = hold(original->code), clone->program = original->program;
    for (uint32_t i = 0; i < clone->argument_count; i++) {
        clone->arguments[i] = original->arguments[i];
        hold(clone->arguments[i].bytes);
    }
    return clone;
}

/* ---- Arguments. OpenCL does not tell a handle from a number of the same size. ---- */

/* Each of a driver's objects begins with the address of the same dispatch table. */
static bool is_handle_beside(word value, word kernel) {
    word first;
    struct iovec to = {&first, sizeof first}, from = {(void *)value, sizeof first};
    return process_vm_readv(getpid(), &to, 1, &from, 1, 0) > 0 && first == *(word *)kernel;
}

/* Under `lock`. `takes` is what its parameter has been seen to take. */
static void classify(Call *call, Argument *argument, char *takes) {
    word kernel = call->arguments[0], size = call->arguments[2], value = 0;
    const char *bytes = (char *)call->arguments[3];
    if (size <= sizeof value && bytes) memcpy(&value, bytes, size);
    Object *memory = NULL;
    if (size == sizeof value && value && *takes != TAKES_VALUES) {
        memory = find_object(value, BUFFER);
        if (!memory && !find_object(value, SAMPLER) && is_handle_beside(value, kernel))
            memory = new_object(value, BUFFER, 0); /* It was made before we attached. */
        *takes = memory ? TAKES_MEMORY : TAKES_VALUES;
    }
    argument->is_view = memory && memory->is_view;
    argument->number = memory                   ? memory->number
                       : *takes == TAKES_MEMORY ? NO_OBJECT
                       : bytes                  ? SCALAR
                                                : LOCAL;
    argument->digest = !bytes ? size : size <= sizeof value ? value : mix_bytes(1, bytes, size);
}

/* Keeps what a replay needs to set the argument again. Local memory has its size for bytes. */
static void keep_for_tap(Argument *argument, bool to_svm, size_t size, const void *bytes) {
    word value = size;
    bool is_local = bytes == NULL;
    if (to_svm || is_local) bytes = &value, size = sizeof value;
    else if (size == sizeof value) memcpy(&value, bytes, size);
    argument->kind = to_svm                        ? "svm"
                     : is_local                    ? "local"
                     : argument->number > 0        ? "memory"
                     : find_object(value, SAMPLER) ? "sampler"
                                                   : "value";
    drop(argument->bytes);
    add_fields(argument->bytes = new_label(sizeof(Label)), bytes, size);
}

static word set_kernel_argument(Call *call) {
    word result = forward(call), *a = call->arguments;
    if (INT(result) != CL_SUCCESS) return result;
    uint32_t index = a[1];
    bool to_svm = call->spec->size == 0; /* clSetKernelArgSVMPointer takes no size. */
    pthread_mutex_lock(&lock);
    Object *kernel = kernel_at(call->driver, a[0]);
    if (kernel && index < kernel->argument_count) {
        Argument *argument = &kernel->arguments[index];
        if (to_svm) argument->number = NO_OBJECT;
        else classify(call, argument, &((Code *)kernel->code)->parameters[index].takes);
        if (tap_listener) keep_for_tap(argument, to_svm, a[2], (void *)a[3]);
    }
    pthread_mutex_unlock(&lock);
    return result;
}

static Object *note_sampler(Call *call, word handle) { return new_object(handle, SAMPLER, 0); }

/* ---- Launches ---- */

static Label *label_on_device(const Driver *driver, word kernel, Label *code, word device) {
    static const word keys[] = {CL_KERNEL_PREFERRED_WORK_GROUP_SIZE_MULTIPLE,
                                CL_KERNEL_WORK_GROUP_SIZE, CL_KERNEL_LOCAL_MEM_SIZE,
                                CL_KERNEL_PRIVATE_MEM_SIZE};
    u64 key = mix(code->hash, device);
    Label *label = hold((Label *)table_get(&codes_on_devices, key));
    if (label || !code->text) return label;

    int32_t (*ask)(word, word, word, word, void *, void *) =
        (void *)driver->slots[SLOT_clGetKernelWorkGroupInfo];
    i64 said[4];
    for (int i = 0; i < 4; i++)
        if (ask(kernel, device, keys[i], sizeof *said, &said[i], NULL)) said[i] = -1;
    size_t program_at = Py_MIN(strlen(code->text) + 2, code->size);
    add_field(label = new_label(sizeof *label), "%s", code->text);
    add_field(label, "%ld %ld %ld %ld", said[0], said[1], said[2], said[3]);
    add_fields(label, code->text + program_at, code->size - program_at);
    table_set(&codes_on_devices, key, (word)hold(label));
    return label;
}

/* Under `lock`. If an argument was set before we attached, and so is unknown, none is noted. */
static void describe_launch(Node *node, const Driver *driver, word handle, bool displaced) {
    Object *kernel = kernel_at(driver, handle);
    if (kernel == NULL) return;
    word device = ((Queue *)node->site.queue)->device;
    node->site.subject = label_on_device(driver, handle, kernel->code, device);

    Argument *end = kernel->arguments + kernel->argument_count;
    for (Argument *argument = kernel->arguments; argument < end; argument++)
        if (argument->number == NEVER_SET) return;
    i64 scalars = 0, locals = 0, nonzero = 0, changed = 0;
    for (uint32_t i = 0; i < kernel->argument_count; i++) {
        Argument *argument = &kernel->arguments[i];
        if (argument->number >= NO_OBJECT) {
            NOTE_FIGURE(node, buffers, Py_MAX(argument->number, 0));
            displaced |= argument->is_view;
            continue;
        }
        u64 *last = &((Code *)kernel->code)->parameters[i].last_digest;
        i64 bit = 1LL << Py_MIN(i, LAST_BIT);
        scalars += argument->number == SCALAR, locals += argument->number == LOCAL;
        nonzero |= argument->digest ? bit : 0, changed |= argument->digest != *last ? bit : 0;
        *last = argument->digest;
    }
    if (scalars) NOTE_FIGURE(node, scalars, scalars);
    if (locals) NOTE_FIGURE(node, local_arguments, locals);
    if (nonzero) NOTE_FIGURE(node, nonzero, nonzero);
    if (changed) NOTE_FIGURE(node, changed, changed);
    if (displaced) NOTE_FIGURE(node, displaced, 1);
}
