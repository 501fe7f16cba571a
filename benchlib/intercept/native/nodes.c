/* A record, from its call until Python takes it. What is shared here needs `lock`. */

enum { MAX_SPARE = 4096 };

/* intercept/layer.py has these two lists in the same order. A release follows its making. */
enum {
    FINISH, WAIT, DROP, POLL, BUILD, COMPILE, LINK, ALLOCATION, SVM_UPLOAD, SVM_DOWNLOAD, HOST_COPY,
    BUFFER, BUFFER_RELEASE, KERNEL, KERNEL_RELEASE, QUEUE, QUEUE_RELEASE, CONTEXT, CONTEXT_RELEASE,
    SAMPLER, /* Known only so as not to be taken for a buffer. */
};
enum { TIMED, SYNC, FAILED, PENDING, NO_PROFILING, OVER_LIMIT };

/* `Site` and `Record` of intercept/records.py. */
typedef struct {
    i64 type; /* A command type, or one of the first list above. */
    i64 account;
    Label *caller, *queue, *subject; /* The last is a kernel or a program. */
    size_t global[3], local[3];
    char dimensions, outcome, blocking, alone, adopted, padding[3];
} Site;
typedef struct { i64 id, called, returned, nbytes, event, queued, submit, start, end; } Record;
typedef struct { i64 figure, value; } Detail;

typedef struct Node {
    struct Node *next;
    Site site;
    Record record;
    atomic_bool settled;
    int detail_count, detail_capacity;
    Detail *details, first_details[6];
} Node;
typedef struct { Node *first, *last; i64 count; } List;

/* Finished records by site, in the form that Python takes. A detail follows its record's id. */
typedef struct { char *bytes; size_t size, capacity; } Bytes;
typedef struct { i64 commands, wait_ns, device_ns, untimed; } Tally; /* See intercept/stream.py. */
typedef struct Group { struct Group *next; Site site; Bytes records, details; Tally tally; } Group;
typedef struct { Group *first; Table by_site; i64 count; } Groups;

typedef struct Queue {
    Label label;
    word handle, device;
    const Driver *driver;
    bool profiling, in_order, gpu;
    bool unflushed; /* The program has not released it since it enqueued, so `handle` is valid. */
    bool abandoned; /* The program has let go of it, and will not wait for it again. */
    List pending;
    struct { i64 last_id; word start, end; } arriving; /* Round its pending downloads' memory. */
    struct Queue *next_busy;
} Queue;

static Queue *busy_queues;
static Groups finished;
static i64 last_wait_ns;

/* `malloc` is slow to take back many at once, and that slows the driver's own calls of it. */
static Node *spare;
static int spare_count;

static Node *new_node(i64 type) {
    static i64 last_id;
    Node *node = spare;
    if (node) spare = node->next, spare_count--;
    else if (!(node = malloc(sizeof *node))) return NULL;
    node->site = (Site){.type = type};
    node->record = (Record){.id = last_id += 2, .nbytes = -1};
    atomic_init(&node->settled, false);
    node->details = node->first_details;
    node->detail_count = 0, node->detail_capacity = sizeof node->first_details / sizeof(Detail);
    return node;
}

static void drop_labels(Site *site) { drop(site->caller), drop(site->queue), drop(site->subject); }

static void free_node(Node *node) {
    drop_labels(&node->site);
    if (node->details != node->first_details) free(node->details);
    if (spare_count < MAX_SPARE) node->next = spare, spare = node, spare_count++;
    else free(node);
}

static bool is_command(i64 type) {
    return type >= CL_COMMAND_NDRANGE_KERNEL || type == SVM_UPLOAD || type == SVM_DOWNLOAD;
}

/* As folding would count it. See `Sums.false_stamps` in intercept/columns.py. */
static void add_to_tally(Tally *tally, Node *node) {
    Record *record = &node->record;
    tally->commands += is_command(node->site.type) && node->site.outcome != SYNC;
    tally->untimed += node->site.outcome == NO_PROFILING;
    if (node->site.blocking) tally->wait_ns += record->returned - record->called;
    if (node->site.outcome == TIMED && record->queued > 0 && record->start > 0)
        tally->device_ns += Py_MAX(record->end - record->start, 0);
}

/* ---- Groups ---- */

/* Room for so many more bytes, or NULL. */
static void *extend(Bytes *to, size_t size) {
    if (to->size + size > to->capacity) {
        char *larger = realloc(to->bytes, 4 * to->capacity + size);
        if (larger == NULL) return NULL;
        to->bytes = larger, to->capacity = 4 * to->capacity + size;
    }
    return to->bytes + (to->size += size) - size;
}

static Group *group_of(Groups *groups, Site *site) {
    u64 words[sizeof *site / sizeof(u64)], key = 1;
    memcpy(words, site, sizeof words);
    for (size_t i = 0; i < sizeof words / sizeof *words; i++) key += mix(i << 56, words[i]);
    Group *group = (Group *)table_get(&groups->by_site, key);
    if (group && memcmp(&group->site, site, sizeof *site) == 0) return group;
    if (!(group = malloc(sizeof *group))) return NULL;
    *group = (Group){.next = groups->first, .site = *site};
    hold(site->caller), hold(site->queue), hold(site->subject);
    table_set(&groups->by_site, key, (word)(groups->first = group));
    return group;
}

/* It copies the node. */
static void add_to_group(Groups *groups, Node *node) {
    Group *group = group_of(groups, &node->site);
    Record *record = group ? extend(&group->records, sizeof *record) : NULL;
    if (record == NULL) return;
    *record = node->record, groups->count++;
    add_to_tally(&group->tally, node);
    if (node->detail_count == 0) return;
    i64 *at = extend(&group->details, node->detail_count * 3 * sizeof *at);
    for (Detail *each = node->details; at && each < node->details + node->detail_count; each++)
        *at++ = record->id, *at++ = each->figure, *at++ = each->value;
}

static void free_groups(Groups *groups) {
    for (Group *group = groups->first, *next; group; group = next) {
        next = group->next;
        drop_labels(&group->site);
        free(group->records.bytes), free(group->details.bytes), free(group);
    }
    table_clear(&groups->by_site);
}

/* Takes over a node, and the reference to the event of a command that is to be timed. */
static void submit(Node *node) {
    Queue *queue = (Queue *)node->site.queue;
    if (node->site.blocking) last_wait_ns = Py_MAX(last_wait_ns, node->record.returned);
    if (node->site.outcome != PENDING) {
        add_to_group(&finished, node), free_node(node);
        return;
    }
    List *pending = &queue->pending;
    if (pending->count == 0) queue->next_busy = busy_queues, busy_queues = queue;
    *(pending->count++ ? &pending->last->next : &pending->first) = node;
    pending->last = node, node->next = NULL;
}

/* ---- The figures that only some records have ---- */

static inline void add_detail(Node *node, const char *name, i64 value) {
    i64 figure;
    memcpy(&figure, name, sizeof figure); /* As `figure_of` in intercept/records.py. */
    if (node->detail_count == node->detail_capacity) {
        Detail *more = malloc(4 * node->detail_count * sizeof *more);
        if (more == NULL) return;
        memcpy(more, node->details, node->detail_count * sizeof *more);
        if (node->details != node->first_details) free(node->details);
        node->details = more, node->detail_capacity *= 4;
    }
    node->details[node->detail_count++] = (Detail){figure, value};
}

/* Gives the field of this name a value, in the node's `Command`, `Wait` or `ObjectCall`. A tuple
 * gets one more item each time. The node must not have been submitted. */
#define NOTE_FIGURE(node, name, value) add_detail(node, #name "\0\0\0\0\0\0\0", value)
