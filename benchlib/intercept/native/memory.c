/* The hooks that make buffers, images and SVM allocations. */

/* A sub-buffer, or an image over a buffer, counts as its parent. That may have been released. */
static void note_parent(const Driver *driver, word handle, Object *memory) {
    word viewed = 0;
    if (!GET(driver, clGetMemObjectInfo, handle, CL_MEM_ASSOCIATED_MEMOBJECT, viewed) || !viewed)
        return;
    Object *parent = find_object(viewed, BUFFER);
    if (parent || (parent = new_object(viewed, BUFFER, 0))) memory->number = parent->number;
    (void)GET(driver, clGetMemObjectInfo, handle, CL_MEM_OFFSET, memory->origin);
    memory->is_view = true;
}

/* Under `lock`, for a handle that the driver has just accepted. An unknown one gets its number. */
static Object *memory_of(const Driver *driver, word handle) {
    Object *memory = find_object(handle, BUFFER);
    if (memory || !(memory = new_object(handle, BUFFER, 0))) return memory;
    note_parent(driver, handle, memory);
    if (GET(driver, clGetMemObjectInfo, handle, CL_MEM_FLAGS, memory->flags))
        (void)GET(driver, clGetMemObjectInfo, handle, CL_MEM_SIZE, memory->nbytes);
    return memory;
}

/* Or a pipe. */
static Object *note_view(Call *call, word handle) {
    table_set(&objects, handle, 0);
    return memory_of(call->driver, handle);
}

static word create_memory(Call *call) {
    const Spec *spec = call->spec;
    Node *node = begin_timed(BUFFER);
    word handle = forward(call), flags = call->arguments[spec->flags];
    if (node) node->record.returned = now_ns();
    word size = spec->size ? call->arguments[spec->size] : 0;
    bool is_image = !spec->size, copies = flags & CL_MEM_COPY_HOST_PTR;
    if (handle && is_image) (void)GET(call->driver, clGetMemObjectInfo, handle, CL_MEM_SIZE, size);
    if (handle && node) {
        if (is_image) NOTE_FIGURE(node, image, 1);
        if (copies) node->site.type = HOST_COPY;
        if (copies && !is_image)
            note_comparison(node, UPLOADING, (char *)call->arguments[spec->host], size);
    }

    pthread_mutex_lock(&lock);
    Object *memory = new_object(handle, BUFFER, 0);
    if (memory && is_image) note_parent(call->driver, handle, memory);
    bool counted = memory && !memory->is_view && settings.memory;
    if (memory) memory->nbytes = size, memory->flags = flags, memory->is_counted = counted;
    if (node && memory && memory->is_view) free_node(node), node = NULL;
    submit_making(node, memory);
    pthread_mutex_unlock(&lock);
    if (counted) record_allocation(size);
    bookkeep(NULL, false);
    return handle;
}

/* ---- SVM. A copy's direction shows only in whether its pointers lie in these ranges. ---- */

typedef struct {
    word start, end;
    bool is_counted;
} Range;
static void *ranges;

static int compare(const void *one, const void *other) {
    const Range *a = one, *b = other;
    return a->end <= b->start ? -1 : b->end <= a->start;
}

/* Under `lock`. */
static Range **find_range(word pointer) {
    return tfind(&(Range){.start = pointer, .end = pointer + 1}, &ranges, compare);
}

static bool is_svm(word pointer) { return find_range(pointer); }

static void forget_svm(word pointer) {
    pthread_mutex_lock(&lock);
    Range **found = find_range(pointer), *range = found ? *found : NULL;
    if (range) tdelete(range, &ranges, compare);
    pthread_mutex_unlock(&lock);
    if (range && range->is_counted) record_allocation(range->start - range->end);
    free(range);
}

static word allocate_svm(Call *call) {
    word pointer = forward(call), size = call->arguments[2];
    Range *range = pointer ? malloc(sizeof *range) : NULL;
    if (range == NULL) return pointer;
    bool counted = settings.attached && settings.memory;
    *range = (Range){pointer, pointer + size, counted};
    pthread_mutex_lock(&lock);
    Range **placed = tsearch(range, &ranges, compare);
    if (placed == NULL || *placed != range) free(range);
    pthread_mutex_unlock(&lock);
    if (counted) record_allocation(size);
    return pointer;
}

static word free_svm(Call *call) {
    forget_svm(call->arguments[1]);
    return forward(call);
}
