/* The hooks that enqueue and wait. */

enum {
    MAX_UNFINISHED = 100000, /* As in intercept/records.py. */
    POLL_EVERY = 8,
    /* Between two queries of a status, a thread that used less CPU than this only waited. */
    IDLE_CPU_NS = 100000,
};

/* Twice the id of the latest command at an address, plus 1 if it blocked. */
static Table event_ids = {.limit = 200000};
/* Those whose status has not been set. One holds commands back, perhaps, once it is AWAITED. */
enum { UNSET = 1, AWAITED };
static Table user_events;
static atomic_int awaited_user_events;

/* A state of 0 forgets it. */
static void note_user_event(word event, word state) {
    pthread_mutex_lock(&lock);
    word before = table_get(&user_events, event);
    awaited_user_events += (state == AWAITED) - (before == AWAITED);
    table_set(&user_events, event, state);
    had_unseen = true; /* It orders commands and threads, and no record tells how. */
    pthread_mutex_unlock(&lock);
}

static i64 id_of(word entry) { return entry >> 1; }
static bool was_blocking(word entry) { return entry & 1; }

static uint32_t type_of(const Driver *driver, word event) {
    uint32_t type;
    return GET(driver, clGetEventInfo, event, CL_EVENT_COMMAND_TYPE, type) ? type : 0;
}

/* For a call that has succeeded. Only an event that is no command of ours can be a user's. */
static void note_user_events(Call *call) {
    int list = call->spec->wait_list;
    const word *events = list ? (word *)call->arguments[list] : NULL;
    for (int i = 0; events && i < INT(call->arguments[list - 1]); i++) {
        bool is_ours = table_get_locked(&event_ids, events[i]);
        if (is_ours || type_of(call->driver, events[i]) != CL_COMMAND_USER) continue;
        note_user_event(events[i], AWAITED);
        /* Asked last, since another thread may set it at any time. */
        if (status_of(call->driver, events[i]) <= CL_COMPLETE) note_user_event(events[i], 0);
    }
}

static void note_wait_list(Node *node, const word *events, int count) {
    for (int i = 0; i < count; i++) {
        i64 id = id_of(table_get(&event_ids, events[i]));
        if (id) NOTE_FIGURE(node, after, id);
    }
}

/* ---- Enqueueing ---- */

static i64 size_of(Call *call) {
    const Spec *spec = call->spec;
    const word *arguments = call->arguments;
    if (spec->size) return arguments[spec->size];
    const size_t *region = spec->region ? (size_t *)arguments[spec->region] : NULL;
    size_t element = 1;
    if (!region || (spec->image && !GET(call->driver, clGetImageInfo, arguments[spec->image],
                                        CL_IMAGE_ELEMENT_SIZE, element)))
        return -1;
    return region[0] * region[1] * region[2] * element;
}

/* Under `lock`, as the call begins. */
static void describe_site(Call *call, Site *site) {
    const word *arguments = call->arguments;
    if (site->type == CL_COMMAND_NDRANGE_KERNEL) {
        site->dimensions = Py_MIN((uint32_t)arguments[2], 3);
        for (int i = 0; i < site->dimensions; i++) {
            site->global[i] = arguments[4] ? ((size_t *)arguments[4])[i] : 0;
            site->local[i] = arguments[5] ? ((size_t *)arguments[5])[i] : 0;
        }
    }
    if (site->type == CL_COMMAND_SVM_MEMCPY && is_svm(arguments[2]) != is_svm(arguments[3]))
        site->type = is_svm(arguments[2]) ? SVM_UPLOAD : SVM_DOWNLOAD;
}

static bool has_global_offset(Call *call) {
    size_t *offset = call->spec->type == CL_COMMAND_TASK ? NULL : (size_t *)call->arguments[3];
    for (int i = 0; offset && i < INT(call->arguments[2]); i++)
        if (offset[i]) return true;
    return false;
}

/* Since the last command that was recorded. */
static atomic_bool read_stamps;

static word get_stamp(Call *call) {
    read_stamps = true;
    return forward(call);
}

/* Under `lock`, once the driver has accepted the handles. */
static void note_objects(Call *call, Node *node) {
    const Spec *spec = call->spec;
    const word *arguments = call->arguments;
    if (spec->type == CL_COMMAND_NDRANGE_KERNEL || spec->type == CL_COMMAND_TASK)
        describe_launch(node, call->driver, arguments[1], has_global_offset(call));
    if (atomic_exchange(&had_unseen, false)) NOTE_FIGURE(node, after_unseen, 1);
    if (atomic_exchange(&read_stamps, false)) NOTE_FIGURE(node, after_stamps, 1);
    Object *memory = spec->memory ? memory_of(call->driver, arguments[spec->memory]) : NULL;
    if (memory == NULL) return;
    NOTE_FIGURE(node, buffers, memory->number);
    if (memory->is_view) NOTE_FIGURE(node, displaced, 1);
    i64 offset = spec->offset ? memory->origin + arguments[spec->offset] : 0;
    if (offset) NOTE_FIGURE(node, offset, offset);
    if (!spec->destination || !(memory = memory_of(call->driver, arguments[spec->destination])))
        return;
    NOTE_FIGURE(node, buffers, memory->number);
    if (memory->is_view) NOTE_FIGURE(node, displaced, 1);
    offset = spec->offset ? memory->origin + arguments[spec->offset + 1] : 0;
    if (offset) NOTE_FIGURE(node, destination_offset, offset);
}

/* Whether an upload's memory may not be ready yet: a user event holds it or something before it
 * back, or it waits for a command that fills memory on the host. */
static bool may_be_held_back(Call *call) {
    const word *events = (word *)call->arguments[call->spec->wait_list];
    for (int i = 0; events && i < INT(call->arguments[call->spec->wait_list - 1]); i++) {
        uint32_t type = type_of(call->driver, events[i]);
        bool is_on_device = type == CL_COMMAND_NDRANGE_KERNEL || type == CL_COMMAND_WRITE_BUFFER ||
                            type == CL_COMMAND_COPY_BUFFER || type == CL_COMMAND_FILL_BUFFER;
        if (!is_on_device && status_of(call->driver, events[i]) != CL_COMPLETE) return true;
    }
    return awaited_user_events > 0;
}

static bool has_pending_download(Queue *queue) {
    return queue->pending.count && queue->pending.first->record.id <= queue->arriving.last_id;
}

static void expect_arrival(Node *node, word start, word end) {
    Queue *queue = (Queue *)node->site.queue;
    pthread_mutex_lock(&lock);
    if (has_pending_download(queue))
        start = Py_MIN(start, queue->arriving.start), end = Py_MAX(end, queue->arriving.end);
    queue->arriving = (typeof(queue->arriving)){node->record.id, start, end};
    pthread_mutex_unlock(&lock);
}

static bool is_arriving(word start, word end) {
    bool found = false;
    pthread_mutex_lock(&lock);
    for (Queue *each = busy_queues; each; each = each->next_busy)
        found |= has_pending_download(each) && each->arriving.start < end && start < each->arriving.end;
    pthread_mutex_unlock(&lock);
    return found;
}

static void note_host_memory(Call *call, Node *node) {
    word start = call->arguments[call->spec->host], size = call->arguments[call->spec->size];
    bool blocking = node->site.blocking, upload = call->spec->type == CL_COMMAND_WRITE_BUFFER;
    NOTE_FIGURE(node, host_address, start);
    if (!blocking && !upload) expect_arrival(node, start, start + size);
    else if (blocking || !(may_be_held_back(call) || is_arriving(start, start + size)))
        note_comparison(node, upload ? UPLOADING : DOWNLOADED, (char *)start, size);
}

/* Under `lock`. It decides the outcome: only a command that is PENDING has its event held. False
 * if the queue is none, and then the node is freed. */
static bool assign_queue(Node *node, const Driver *driver, word handle) {
    Queue *queue = queue_of(driver, handle);
    Site *site = &node->site;
    site->queue = (Label *)queue;
    bool is_sync = site->type == CL_COMMAND_MARKER || site->type == CL_COMMAND_BARRIER;
    if (queue == NULL) free_node(node);
    else if (is_sync) site->outcome = SYNC;
    else if (!queue->profiling) site->outcome = NO_PROFILING;
    else site->outcome = queue->pending.count < MAX_UNFINISHED ? PENDING : OVER_LIMIT;
    return queue != NULL;
}

/* Under `lock`. It takes over the node, and our reference to the event. */
static void admit(Node *node, word event) {
    Queue *queue = (Queue *)node->site.queue;
    queue->unflushed = !node->site.blocking, queue->abandoned = false;
    node->record.event = event;
    table_set(&event_ids, event, 2 * node->record.id + node->site.blocking);
    submit(node);
}

/* A driver for CPUs is quicker if it gets its events back while they are still in the cache. */
static bool is_due_for_poll(Queue *queue) {
    return !queue->gpu && queue->in_order && queue->pending.count % POLL_EVERY == POLL_EVERY - 1;
}

static word enqueue_unrecorded(Call *call) {
    word result = forward(call);
    word *event = call->spec->event ? (word *)call->arguments[call->spec->event] : NULL;
    bool enqueued = call->spec->status ? result != 0 : INT(result) == CL_SUCCESS;
    if (enqueued) note_user_events(call), had_unseen = true;
    if (enqueued && event) table_set_locked(&event_ids, *event, 0);
    return result;
}

static word enqueue_recorded(Call *call, Node *node) {
    Queue *queue = (Queue *)node->site.queue;
    const Spec *spec = call->spec;
    word *arguments = call->arguments, our_event = 0;
    word *event = spec->event ? (word *)arguments[spec->event] : NULL;
    int32_t our_status = CL_SUCCESS;
    bool blocking = node->site.blocking, stamped = node->site.outcome == PENDING;
    /* Native callers often ask for no event, or for no status. */
    if (stamped && !event) arguments[spec->event] = (word)(event = &our_event);
    if (spec->status && !arguments[spec->status]) arguments[spec->status] = (word)&our_status;

    if (blocking) enter(node);
    else node->record.called = now_ns();
    word result = forward(call);
    i64 returned = now_ns();

    int32_t status = spec->status ? *(int32_t *)arguments[spec->status] : INT(result);
    bool enqueued = status == CL_SUCCESS;
    bool failed = blocking && status == CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST;
    i64 nbytes = enqueued ? size_of(call) : -1;
    if (enqueued && stamped && event != &our_event) ON_HANDLE(call->driver, clRetainEvent, *event);
    if (enqueued) note_user_events(call);
    if (enqueued && spec->host) note_host_memory(call, node);

    pthread_mutex_lock(&lock);
    if (enqueued) note_objects(call, node);
    bool polls = blocking || is_due_for_poll(queue);
    if (polls) hold(&queue->label);
    if (blocking) leave(node);
    node->record.returned = returned, node->record.nbytes = nbytes;
    if (failed && queue->profiling) node->site.outcome = FAILED;
    if (enqueued || failed) admit(node, enqueued && event ? *event : 0);
    else free_node(node);
    pthread_mutex_unlock(&lock);
    bookkeep(polls ? queue : NULL, blocking);
    return result;
}

static word enqueue(Call *call) {
    const Spec *spec = call->spec;
    word *arguments = call->arguments;
    if (spec->type == CL_COMMAND_SVM_FREE && arguments[2] && !arguments[3])
        for (uint32_t i = 0; i < (uint32_t)arguments[1]; i++) forget_svm(((word *)arguments[2])[i]);

    const word *wait_list = spec->wait_list ? (word *)arguments[spec->wait_list] : NULL;
    int awaited = wait_list ? Py_MAX(INT(arguments[spec->wait_list - 1]), 0) : 0;
    Node *node = begin(spec->type);
    if (node == NULL) return enqueue_unrecorded(call);

    pthread_mutex_lock(&lock);
    bool has_queue = assign_queue(node, call->driver, arguments[0]);
    if (has_queue) {
        note_wait_list(node, wait_list, awaited);
        describe_site(call, &node->site);
    }
    pthread_mutex_unlock(&lock);
    if (!has_queue) return enqueue_unrecorded(call);
    node->site.blocking = spec->blocking && INT(arguments[spec->blocking]);
    this_thread()->last_queue = arguments[0];
    return enqueue_recorded(call, node);
}

/* For `track`. Returns the id of its record, or 0. */
static i64 adopt_event(word event) {
    const Driver *driver = probed_driver;
    word handle;
    uint32_t type;
    if (!GET(driver, clGetEventInfo, event, CL_EVENT_COMMAND_QUEUE, handle) ||
        !GET(driver, clGetEventInfo, event, CL_EVENT_COMMAND_TYPE, type))
        return 0;
    Node *node = begin(type);
    if (node == NULL) return 0;
    node->site.adopted = true;
    node->record.called = node->record.returned = now_ns();

    pthread_mutex_lock(&lock);
    bool has_queue = assign_queue(node, driver, handle);
    pthread_mutex_unlock(&lock);
    if (!has_queue) return 0;
    if (node->site.outcome == PENDING) ON_HANDLE(driver, clRetainEvent, event);

    i64 id = node->record.id;
    pthread_mutex_lock(&lock);
    admit(node, event);
    pthread_mutex_unlock(&lock);
    bookkeep(NULL, false);
    return id;
}

/* ---- Waiting ---- */

static word wait_in(Call *call, Node *node, word handle, const word *events, int count) {
    pthread_mutex_lock(&lock);
    Queue *queue = known_queue(handle);
    if (node) {
        node->site.blocking = true;
        node->site.queue = events ? NULL : hold((Label *)queue);
        note_wait_list(node, events, count);
    }
    pthread_mutex_unlock(&lock);

    if (node) enter(node);
    word result = forward(call);
    if (node) {
        i64 returned = now_ns();
        pthread_mutex_lock(&lock);
        leave(node);
        node->record.returned = returned;
        submit(node);
        pthread_mutex_unlock(&lock);
    }
    bookkeep(queue, true);
    return result;
}

static word flush(Call *call) { return wait_in(call, NULL, call->arguments[0], NULL, 0); }

static word finish(Call *call) { return wait_in(call, begin(FINISH), call->arguments[0], NULL, 0); }

static bool is_host_transfer(const Driver *driver, word event) {
    uint32_t type = type_of(driver, event);
    return type == CL_COMMAND_READ_BUFFER || type == CL_COMMAND_WRITE_BUFFER ||
           type == CL_COMMAND_READ_BUFFER_RECT || type == CL_COMMAND_WRITE_BUFFER_RECT ||
           type == CL_COMMAND_READ_IMAGE || type == CL_COMMAND_WRITE_IMAGE ||
           type == CL_COMMAND_SVM_MEMCPY;
}

/* The event of a pyopencl copy waits in its destructor, which alone keeps the GIL. That is a wait
 * only if the copy is still running. */
static word wait_for_events(Call *call) {
    const word *events = (word *)call->arguments[1];
    int count = events ? Py_MAX(INT(call->arguments[0]), 0) : 0, type = WAIT;
    if (count == 1 && events[0] && holds_gil()) {
        if (was_blocking(table_get_locked(&event_ids, events[0]))) return forward(call);
        if (is_host_transfer(call->driver, events[0])) {
            if (status_of(call->driver, events[0]) <= CL_COMPLETE) return forward(call);
            type = DROP;
        }
    }
    Node *node = begin(type);
    return wait_in(call, node, node ? this_thread()->last_queue : 0, events, count);
}

static word create_user_event(Call *call) {
    word event = forward(call);
    table_set_locked(&event_ids, event, 0);
    /* Until recording begins, wait lists go unseen. */
    if (event) note_user_event(event, settings.attached ? UNSET : AWAITED);
    return event;
}

static word set_user_event(Call *call) {
    word result = forward(call);
    if (INT(result) == CL_SUCCESS) note_user_event(call->arguments[0], 0);
    return result;
}

/* ---- Polling: asking for a status again and again, with nothing done in between ---- */

static i64 cpu_ns(void) { return read_clock(CLOCK_THREAD_CPUTIME_ID); }

static word get_event_info(Call *call) {
    word result = forward(call), event = call->arguments[0];
    int32_t *status = (int32_t *)call->arguments[3];
    Thread *thread = this_thread();
    if (INT(call->arguments[1]) != CL_EVENT_COMMAND_EXECUTION_STATUS || INT(result) || !status ||
        !thread)
        return result;
    bool running = *status > CL_COMPLETE;
    if (!running && thread->poll == NULL) return result;

    i64 account = current_account(), now = now_ns(), used = cpu_ns();
    Node *poll = thread->poll;
    if (poll && (used - thread->poll_cpu_ns > IDLE_CPU_NS || poll->site.account != account))
        poll = NULL;
    if (poll == NULL && running && (poll = begin(POLL))) {
        poll->site.blocking = true;
        poll->record.called = poll->record.returned = now;
        used = cpu_ns();
    }

    pthread_mutex_lock(&lock);
    if (poll != thread->poll) {
        end_poll(thread);
        thread->poll = poll, thread->polls = 0;
    }
    if (poll) {
        thread->poll_cpu_ns = used, thread->poll_gap_ns = now - poll->record.returned;
        poll->record.returned = now;
        if (running) {
            thread->polls++;
            poll->record.event = event, poll->detail_count = 0;
            note_wait_list(poll, &event, 1);
        } else if ((word)poll->record.event == event) {
            end_poll(thread);
        }
    }
    pthread_mutex_unlock(&lock);
    if (poll && !thread->poll) bookkeep(NULL, true);
    return result;
}
