/* Polls the commands, and has Python collect the records.
 *
 * A command waits in its queue's list, holding its event, until a poll finds it finished. The
 * program's own calls poll only a little. The rest is done by a short-lived thread.
 */

enum {
    COLLECT_EVERY = 2048,    /* Calls, since most programs never flush. */
    LEAST_BATCH = 4096,
    BATCH_PER_THREAD = 1024,
    LARGEST_BATCH = 32768,
    OBSERVE_EVERY = 256,
    POLLED_BY_CALLER = 1024, /* After a wait, which is held up by a millisecond or two. */
    LEFT_FOR_A_WAIT = 4096,
    MAX_BACKLOG = 100000,
    ABANDONED_POLLED = 16,
};

static atomic_llong gpu_polling_ns; /* On the program's threads. */
static atomic_llong calls, due_at = COLLECT_EVERY, extra_backlog;
static atomic_bool collecting;
static _Thread_local bool is_collector;
/* Taken before `lock`. Only its holder takes nodes from a queue's list, or queues from the busy. */
static pthread_mutex_t polling = PTHREAD_MUTEX_INITIALIZER;

static void pause_briefly(void) { nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL); }

static i64 backlog(void) {
    pthread_mutex_lock(&lock);
    i64 count = finished.count + extra_backlog;
    pthread_mutex_unlock(&lock);
    return count;
}

/* ---- Polling ---- */

static int32_t status_of(const Driver *driver, word event) {
    int32_t status;
    return GET(driver, clGetEventInfo, event, CL_EVENT_COMMAND_EXECUTION_STATUS, status) ? status
                                                                                         : -1;
}

/* Whether the command has ended. If so, `stamps` and `outcome` say how.
 *
 * Asking costs a tenth of a launch on NVIDIA, so the status is left alone where the stamps say all.
 */
static bool has_ended(const Driver *driver, word event, bool likely, i64 *stamps, char *outcome) {
    int32_t status = likely ? CL_COMPLETE : status_of(driver, event);
    bool sound = status == CL_COMPLETE;
    for (int i = 0; sound && i < 4; i++)
        sound =
            GET(driver, clGetEventProfilingInfo, event, CL_PROFILING_COMMAND_QUEUED + i, stamps[i]);
    if (likely && !(sound && stamps[0] && stamps[2]))
        return has_ended(driver, event, false, stamps, outcome);
    if (!sound) memset(stamps, 0, 4 * sizeof *stamps);
    *outcome = status < CL_COMPLETE ? FAILED : TIMED;
    return status <= CL_COMPLETE;
}

static void move_settled(Queue *queue, i64 visited) {
    List *pending = &queue->pending;
    Node **link = &pending->first, *kept = NULL;
    for (; visited; visited--) {
        Node *node = *link;
        if (node->settled) {
            *link = node->next;
            pending->count--;
            add_to_group(&finished, node), free_node(node);
        } else {
            kept = node, link = &node->next;
        }
    }
    if (*link == NULL) pending->last = kept;
    if (pending->count == 0) {
        Queue **place = &busy_queues;
        while (*place != queue) place = &(*place)->next_busy;
        *place = queue->next_busy;
    }
}

/* Looks at up to `limit` commands, and says whether that limit kept it from finished ones. */
static bool poll_queue(Queue *queue, i64 limit) {
    pthread_mutex_lock(&lock);
    List pending = queue->pending;
    pthread_mutex_unlock(&lock);
    if (pending.count == 0) return false;

    const Driver *driver = queue->driver;
    bool all_ended = queue->in_order && pending.count > 1 &&
                     (pending.last->site.blocking ||
                      status_of(driver, pending.last->record.event) == CL_COMPLETE);
    i64 visited = 0, settled = 0;
    for (Node *node = NULL; visited < Py_MIN(pending.count, limit);) {
        node = visited++ ? node->next : pending.first;
        Record *record = &node->record;
        i64 stamps[4];
        char outcome;
        if (has_ended(driver, record->event, all_ended || node->site.blocking, stamps, &outcome)) {
            record->queued = stamps[0], record->submit = stamps[1];
            record->start = stamps[2], record->end = stamps[3];
            node->site.outcome = outcome;
            node->settled = true;
            settled++;
            ON_HANDLE(driver, clReleaseEvent, record->event);
        } else if (queue->in_order) {
            break;
        }
    }
    pthread_mutex_lock(&lock);
    move_settled(queue, visited);
    pthread_mutex_unlock(&lock);
    return settled == limit;
}

static void for_busy_queues(void (*visit)(Queue *)) {
    pthread_mutex_lock(&lock);
    for (Queue *queue = busy_queues, *next; queue; queue = next) {
        next = queue->next_busy;
        pthread_mutex_unlock(&lock);
        visit(queue);
        pthread_mutex_lock(&lock);
    }
    pthread_mutex_unlock(&lock);
}

/* NVIDIA takes four times as long to give a stamp while the queue is busy. So the collector leaves
 * a short queue to the program's next wait, unless a past wait may have to be blamed on it. */
static void poll_fully(Queue *queue) {
    pthread_mutex_lock(&lock);
    bool later = is_collector && queue->pending.count < LEFT_FOR_A_WAIT &&
                 queue->pending.first->record.called > last_wait_ns;
    for (Thread *thread = threads; later && thread; thread = thread->next) later = !thread->open;
    pthread_mutex_unlock(&lock);
    if (!later) poll_queue(queue, INT64_MAX);
}

/* ---- The collecting thread ---- */

/* Python pays for each thread's group of records, so many threads call for larger batches. */
static i64 batch_size(void) {
    i64 size = 0;
    pthread_mutex_lock(&lock);
    for (Thread *thread = threads; thread; thread = thread->next) size += BATCH_PER_THREAD;
    pthread_mutex_unlock(&lock);
    return Py_MIN(Py_MAX(size, LEAST_BATCH), LARGEST_BATCH);
}

static void *collect(void *unused) {
    is_collector = true;
    pthread_setname_np(pthread_self(), "benchlib");
    pthread_mutex_lock(&polling);
    for_busy_queues(poll_fully);
    pthread_mutex_unlock(&polling);
    if ((settings.eager || backlog() >= batch_size()) && !settings.closed) {
        PyGILState_STATE gil = PyGILState_Ensure();
        PyObject *result = PyObject_CallNoArgs(python.collect_in_background);
        if (result == NULL) PyErr_WriteUnraisable(python.collect_in_background);
        Py_XDECREF(result);
        PyGILState_Release(gil);
    }
    collecting = false;
    return NULL;
}

static void collect_soon(void) {
    if (atomic_exchange(&collecting, true)) return;
    sigset_t all, theirs; /* The program's signals must not land on our thread. */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &theirs);
    pthread_t thread;
    if (!settings.closed && pthread_create(&thread, NULL, collect, NULL) == 0)
        pthread_detach(thread);
    else collecting = false;
    pthread_sigmask(SIG_SETMASK, &theirs, NULL);
}

/* Many busy threads leave the collector too little of the GIL, and memory would grow. So they are
 * slowed down, the more the further it is behind. One that holds the GIL has to keep it. */
static void hold_back(void) {
    for (i64 pauses = backlog() / MAX_BACKLOG; pauses > 0; pauses--) pause_briefly();
}

/* An event keeps its queue alive, and on Intel's runtime its buffer too. The caller is polling. */
static void poll_abandoned_queues(void) {
    int left = ABANDONED_POLLED;
    pthread_mutex_lock(&lock);
    for (Queue *queue = busy_queues, *next; queue && left; queue = next) {
        next = queue->next_busy;
        if (!queue->abandoned) continue;
        pthread_mutex_unlock(&lock);
        poll_queue(queue, POLLED_BY_CALLER), left--;
        pthread_mutex_lock(&lock);
    }
    pthread_mutex_unlock(&lock);
}

/* For a record that takes the room of so many. */
static void count_as_calls(i64 count) {
    due_at -= count;
    extra_backlog += count;
}

/* The little bookkeeping that the program's own thread does after a call. It drops `awaited`. */
static void bookkeep(Queue *awaited, bool waited) {
    if (!settings.attached && !awaited) return;
    i64 count = ++calls;
    bool due = count >= due_at;
    if (due) due_at = count + COLLECT_EVERY;
    if ((awaited || waited) && pthread_mutex_trylock(&polling) == 0) {
        i64 began = awaited && awaited->gpu ? now_ns() : 0;
        if (awaited) due |= poll_queue(awaited, POLLED_BY_CALLER);
        if (began) gpu_polling_ns += now_ns() - began;
        if (waited) poll_abandoned_queues();
        pthread_mutex_unlock(&polling);
    }
    if (awaited) {
        pthread_mutex_lock(&lock);
        drop(&awaited->label);
        pthread_mutex_unlock(&lock);
    }
    bool observed = settings.eager && (due || waited || count % OBSERVE_EVERY == 0);
    if (observed && collect_on_this_thread()) return;
    if (due || observed) collect_soon();
    if (count % 64 == 0 && collecting) hold_back();
}

/* ---- For Python, which does not hold the GIL in these ---- */

static void append_copy(Groups *groups, Node *node, i64 returned) {
    Node copy = {.site = node->site, .record = node->record};
    copy.site.outcome = PENDING, copy.record.returned = returned;
    add_to_group(groups, &copy);
}

static Groups take_finished(bool with_pending, Groups *unfinished) {
    pthread_mutex_lock(&polling);
    for_busy_queues(poll_fully);
    pthread_mutex_lock(&lock);
    for (Thread *thread = threads; thread; thread = thread->next) {
        if (thread->open) append_copy(unfinished, thread->open, now_ns());
        if (thread->poll && thread->polls > 1)
            append_copy(unfinished, thread->poll, thread->poll->record.returned);
    }
    for (Queue *queue = busy_queues; queue; queue = queue->next_busy)
        for (Node *node = queue->pending.first; node; node = with_pending ? node->next : NULL)
            append_copy(unfinished, node, node->record.returned);
    Groups taken = finished;
    finished = (Groups){0}, extra_backlog = 0;
    pthread_mutex_unlock(&lock);
    pthread_mutex_unlock(&polling);
    return taken;
}

/* Adds up the records that Python has not taken, in one group for each account. */
static Groups tally_untaken(void) {
    Groups sums = {0};
    Group *sum;
    pthread_mutex_lock(&polling);
    for_busy_queues(poll_fully);
    pthread_mutex_lock(&lock);
    for (Group *group = finished.first; group; group = group->next) {
        if (!(sum = group_of(&sums, &(Site){.account = group->site.account}))) continue;
        sum->tally.commands += group->tally.commands;
        sum->tally.wait_ns += group->tally.wait_ns;
        sum->tally.device_ns += group->tally.device_ns;
        sum->tally.untimed += group->tally.untimed;
    }
    for (Queue *queue = busy_queues; queue; queue = queue->next_busy)
        for (Node *node = queue->pending.first; node; node = node->next)
            if ((sum = group_of(&sums, &(Site){.account = node->site.account})))
                add_to_tally(&sum->tally, node);
    pthread_mutex_unlock(&lock);
    pthread_mutex_unlock(&polling);
    return sums;
}

static void flush_queue(Queue *queue) {
    pthread_mutex_lock(&lock);
    bool retained = queue->unflushed &&
                    ON_HANDLE(queue->driver, clRetainCommandQueue, queue->handle) == CL_SUCCESS;
    queue->unflushed = false;
    pthread_mutex_unlock(&lock);
    if (retained) {
        ON_HANDLE(queue->driver, clFlush, queue->handle);
        ON_HANDLE(queue->driver, clReleaseCommandQueue, queue->handle);
    }
}

static void flush_queues(void) {
    pthread_mutex_lock(&polling);
    for_busy_queues(flush_queue);
    pthread_mutex_unlock(&polling);
}

static i64 find_pending(word event) {
    i64 id = 0;
    pthread_mutex_lock(&lock);
    for (Queue *queue = busy_queues; queue && !id; queue = queue->next_busy) {
        Node *node = (word)queue->pending.last->record.event == event ? queue->pending.last
                                                                      : queue->pending.first;
        for (; node && !id; node = node->next)
            if ((word)node->record.event == event && !node->settled) id = node->record.id;
    }
    pthread_mutex_unlock(&lock);
    return id;
}

/* The interpreter is about to end. From now on, nothing touches it from a thread of ours. */
static void close_stream(void) {
    pthread_mutex_lock(&lock); /* Frames are read under it. */
    settings.closed = true;
    pthread_mutex_unlock(&lock);
    for (int pauses = 0; collecting && pauses < 10000; pauses++) pause_briefly();
}

/* Inherited events never progress, and even releasing one can hang on a driver's lock. */
static void forget_stream_in_child(void) {
    for (Queue *queue = busy_queues; queue; queue = queue->next_busy) queue->pending = (List){0};
    busy_queues = NULL;
    finished = (Groups){0};
    collecting = false;
    polling = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
}
