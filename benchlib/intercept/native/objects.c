/* The lives of buffers, kernels, queues and contexts.
 *
 * A driver reuses addresses, so making an object ends all that is known of the last one there. And
 * it holds references of its own, so the program's are counted here.
 */

/* OpenCL cannot be asked for a kernel's arguments, so kernels.c notes them as they are set. */
typedef struct {
    i64 number;       /* Of a memory object, or else as listed in kernels.c. */
    u64 digest;       /* Of a scalar, or of the size of local memory. 0 for zero. */
    bool is_view;
    const char *kind; /* This and `bytes` are kept only under the tap. See tuning/arguments.py. */
    Label *bytes;
} Argument;

typedef struct Object {
    i64 type, number;
    i64 references;     /* The program's own. 0 if it was made out of sight. */
    i64 device;         /* Of a queue or a context. */
    i64 nbytes, origin; /* Of a buffer. A view has its parent's number, and begins at `origin`. */
    i64 flags;
    bool is_view, is_counted;
    Label *code;        /* Of a kernel, like all that follows. */
    word program;       /* 0 if the kernel was made out of sight. */
    uint32_t argument_count;
    Argument arguments[];
} Object;

static void free_object(word address) {
    Object *object = (Object *)address;
    for (uint32_t i = 0; i < object->argument_count; i++) drop(object->arguments[i].bytes);
    drop(object->code);
    free(object);
}

static Table objects = {.release = free_object};

/* These three need `lock`. */
static i64 new_number(void) {
    static i64 last;
    return ++last;
}

static Object *find_object(word handle, i64 type) {
    Object *object = (Object *)table_get(&objects, handle);
    return object && object->type == type ? object : NULL;
}

static Object *new_object(word handle, i64 type, int argument_count) {
    Object *object = calloc(1, sizeof *object + argument_count * sizeof *object->arguments);
    if (object)
        *object = (Object){.type = type, .number = new_number(), .argument_count = argument_count};
    table_set(&objects, handle, (word)object);
    return find_object(handle, type);
}

/* ---- Records of making and releasing ---- */

static Node *begin_timed(i64 type) {
    Node *node = begin(type);
    if (node) node->record.called = now_ns();
    return node;
}

/* Whether a command went unrecorded, or a user event was used, since the last recorded command. */
static atomic_bool had_unseen;

static void describe(Node *node, Object *object) {
    if (had_unseen) NOTE_FIGURE(node, after_unseen, 1);
    node->site.subject = hold(object->code);
    NOTE_FIGURE(node, number, object->number);
    if (object->device) NOTE_FIGURE(node, device, object->device);
    if (object->flags) NOTE_FIGURE(node, flags, object->flags);
    if (object->type == BUFFER) node->record.nbytes = object->nbytes;
}

/* Under `lock`. The node is NULL if it is not to be recorded, and the object if none was made. */
static void submit_making(Node *node, Object *object) {
    if (object) object->references = 1;
    if (node && object) describe(node, object), submit(node);
    else if (node) free_node(node);
}

/* The hook of a call that returns a new handle. Its `note` runs under `lock`. Without a `type`, the
 * object gets a number, but no record of its making. */
static word make_object(Call *call) {
    Node *node = call->spec->type ? begin_timed(call->spec->type) : NULL;
    word handle = forward(call);
    if (node) node->record.returned = now_ns();
    pthread_mutex_lock(&lock);
    submit_making(node, handle ? call->spec->note(call, handle) : NULL);
    pthread_mutex_unlock(&lock);
    bookkeep(NULL, false);
    return handle;
}

static void submit_now(Node *node) {
    node->record.returned = now_ns();
    pthread_mutex_lock(&lock);
    submit(node);
    pthread_mutex_unlock(&lock);
    bookkeep(NULL, false);
}

static void record_allocation(i64 nbytes) {
    Node *node = begin_timed(ALLOCATION);
    if (node) node->record.nbytes = nbytes, submit_now(node);
}

static word retain_object(Call *call) {
    pthread_mutex_lock(&lock);
    Object *object = find_object(call->arguments[0], call->spec->type);
    if (object && object->references) object->references++;
    pthread_mutex_unlock(&lock);
    return forward(call);
}

/* It forgets the object first, since another thread may get its address at once. */
static word release_object(Call *call) {
    word handle = call->arguments[0];
    pthread_mutex_lock(&lock);
    Object *object = find_object(handle, call->spec->type), last = {0};
    if (object && object->references && --object->references == 0) {
        last = *object, hold(last.code);
        table_set(&objects, handle, 0);
    }
    pthread_mutex_unlock(&lock);
    if (last.number == 0) return forward(call);

    if (last.is_counted) record_allocation(-last.nbytes);
    Node *node = last.is_view ? NULL : begin(last.type + 1);
    pthread_mutex_lock(&lock);
    if (node) describe(node, &last);
    drop(last.code);
    pthread_mutex_unlock(&lock);
    if (node) node->record.called = now_ns();
    word result = forward(call);
    if (node) submit_now(node);
    return result;
}

/* ---- Contexts ---- */

/* Short enough for JavaScript's numbers. */
static i64 identity_of(const word *devices, size_t size) {
    return mix_bytes(0, devices, size) >> 16;
}

static Object *note_context(Call *call, word handle) {
    Object *context = new_object(handle, CONTEXT, 0);
    word devices[MAX_DEVICES];
    size_t size;
    if (context && QUERY(call->driver, clGetContextInfo, handle, CL_CONTEXT_DEVICES, sizeof devices,
                         devices, &size))
        context->device = identity_of(devices, size);
    return context;
}
