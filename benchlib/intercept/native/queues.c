/* The hooks that make and release queues. A queue's label outlives it. */

enum { MAX_PROPERTIES = 64 };

static Table queues = {.limit = MAX_LABELS, .release = drop_word};
/* What became of the profiling of a queue that was seen being made. */
enum { UNDECIDED, ADDED, LEFT_ALONE };
static Table decisions = {.limit = MAX_LABELS};

/* Only NVIDIA charges much for profiling, and only NVIDIA can switch it on a queue that exists.
 * Others refuse, or crash in an empty slot of the table with which a handle begins. */
static bool switch_profiling(const Driver *driver, word handle, bool on) {
    word device, platform;
    char name[64];
    return GET(driver, clGetCommandQueueInfo, handle, CL_QUEUE_DEVICE, device) &&
           GET(driver, clGetDeviceInfo, device, CL_DEVICE_PLATFORM, platform) &&
           GET(driver, clGetPlatformInfo, platform, CL_PLATFORM_NAME, name) &&
           strcmp(name, "NVIDIA CUDA") == 0 &&
           (*(Driver **)handle)->slots[SLOT_clSetCommandQueueProperty] &&
           driver->slots[SLOT_clSetCommandQueueProperty] &&
           ((int32_t (*)(word, word, word, word *))driver->slots[SLOT_clSetCommandQueueProperty])(
               handle, CL_QUEUE_PROFILING_ENABLE, on, NULL) == CL_SUCCESS;
}

/* Like `queue_of`, it needs `lock`, and the caller then holds the queue. */
static Queue *known_queue(word handle) { return (Queue *)hold((Label *)table_get(&queues, handle)); }

static Queue *label_queue(const Driver *driver, word handle) {
    Queue *queue;
    word properties, context = 0, device = 0, platform = 0, type = 0;
    uint32_t units = 0;
    if (!GET(driver, clGetCommandQueueInfo, handle, CL_QUEUE_PROPERTIES, properties) ||
        !(queue = new_label(sizeof *queue)))
        return NULL;
    queue->handle = handle, queue->driver = driver;
    queue->profiling = properties & CL_QUEUE_PROFILING_ENABLE;
    word decision = table_get(&decisions, handle);
    bool profiling_added = decision == ADDED;
    if (!queue->profiling && decision == UNDECIDED && settings.profiling)
        queue->profiling = profiling_added = switch_profiling(driver, handle, true);
    queue->in_order = !(properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
    (void)(GET(driver, clGetCommandQueueInfo, handle, CL_QUEUE_DEVICE, device) &&
           GET(driver, clGetCommandQueueInfo, handle, CL_QUEUE_CONTEXT, context) &&
           GET(driver, clGetDeviceInfo, device, CL_DEVICE_PLATFORM, platform) &&
           GET(driver, clGetDeviceInfo, device, CL_DEVICE_MAX_COMPUTE_UNITS, units) &&
           GET(driver, clGetDeviceInfo, device, CL_DEVICE_TYPE, type));
    queue->device = device, queue->gpu = type & CL_DEVICE_TYPE_GPU;

    Label *label = &queue->label;
    add_field(label, "%ld %d %d %d %lu %u %d %lu", new_number(), queue->profiling, queue->in_order,
              profiling_added, device, units, queue->gpu, context);
    add_answer(label, driver, SLOT_clGetDeviceInfo, device, CL_DEVICE_NAME);
    add_answer(label, driver, SLOT_clGetPlatformInfo, platform, CL_PLATFORM_NAME);
    add_answer(label, driver, SLOT_clGetDeviceInfo, device, CL_DRIVER_VERSION);
    table_set(&queues, handle, (word)label);
    return (Queue *)table_get(&queues, handle);
}

static Queue *queue_of(const Driver *driver, word handle) {
    Queue *queue = known_queue(handle);
    return queue ? queue : (Queue *)hold((Label *)label_queue(driver, handle));
}

/* If the driver refuses these properties, the program's own succeed or fail by themselves. */
static word create_queue_trying(Call *call, word with_profiling) {
    Call profiled = *call;
    profiled.arguments[2] = with_profiling;
    bool attached = settings.attached;
    Node *node = begin_timed(QUEUE);
    word added = settings.profiling && with_profiling ? forward(&profiled) : 0;
    word handle = added ? added : forward(call);
    if (node) node->record.returned = now_ns();
    /* A program that never bills need not pay. Had it been made without, it might stay so. */
    bool postponed = added && !attached && switch_profiling(call->driver, handle, false);
    /* A child inherits the layer, which then sees queues that are older than its own import. */
    bool undecided = postponed || !settings.imported;

    pthread_mutex_lock(&lock);
    table_set(&decisions, handle, undecided ? UNDECIDED : added ? ADDED : LEFT_ALONE);
    table_set(&queues, handle, 0);
    if (!attached) {
        pthread_mutex_unlock(&lock);
        return handle;
    }
    if (handle) label_queue(call->driver, handle);
    Object *queue = new_object(handle, QUEUE, 0);
    if (queue) queue->device = identity_of(&call->arguments[1], sizeof(word));
    submit_making(node, queue);
    pthread_mutex_unlock(&lock);
    start_other_loaders();
    bookkeep(NULL, false);
    return handle;
}

static word create_queue(Call *call) {
    word given = call->arguments[2], with_profiling = given | CL_QUEUE_PROFILING_ENABLE;
    return create_queue_trying(call, with_profiling == given ? 0 : with_profiling);
}

static word create_queue_with_properties(Call *call) {
    word list[MAX_PROPERTIES + 3] = {CL_QUEUE_PROPERTIES};
    const word *given = (word *)call->arguments[2];
    int length = 2;
    for (; given && given[0] && length < MAX_PROPERTIES; given += 2) {
        if (given[0] == CL_QUEUE_PROPERTIES) list[1] |= given[1];
        else list[length++] = given[0], list[length++] = given[1];
    }
    bool leave_alone = (given && given[0]) || list[1] & CL_QUEUE_ON_DEVICE;
    bool lacks_profiling = !(list[1] & CL_QUEUE_PROFILING_ENABLE);
    list[1] |= CL_QUEUE_PROFILING_ENABLE;
    return create_queue_trying(call, lacks_profiling && !leave_alone ? (word)list : 0);
}

/* After this the handle may be invalid. The standard has every release flush the queue. */
static word release_queue(Call *call) {
    word handle = call->arguments[0];
    pthread_mutex_lock(&lock);
    Queue *queue = known_queue(handle);
    Object *object = find_object(handle, QUEUE);
    bool unflushed = queue && queue->unflushed && queue->pending.count;
    bool abandoned = queue && (!object || object->references <= 1);
    if (queue) queue->unflushed = false, queue->abandoned = abandoned;
    if (!abandoned) drop((Label *)queue);
    pthread_mutex_unlock(&lock);
    if (unflushed) ON_HANDLE(call->driver, clFlush, handle);
    word result = release_object(call);
    if (abandoned) bookkeep(queue, true);
    return result;
}
