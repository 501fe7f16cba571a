/* A record, from its call until Python takes it. */
#include "layer.h"

Queue *busy_queues;
List finished;
i64 last_wait_ns;
const char *figure_names;

Node *new_node(i64 type) {
    static i64 last_id;
    Node *node = malloc(sizeof *node);
    if (node == NULL) return NULL;
    node->site = (Site){.type = type};
    node->record = (Record){.id = last_id += 2, .nbytes = -1};
    atomic_init(&node->settled, false);
    node->details = node->first_details;
    node->detail_count = 0, node->detail_capacity = sizeof node->first_details / sizeof(Detail);
    return node;
}

void free_node(Node *node) {
    drop(node->site.caller), drop(node->site.queue), drop(node->site.subject);
    if (node->details != node->first_details) free(node->details);
    free(node);
}

void append(List *list, Node *node) {
    node->next = NULL;
    *(list->count++ ? &list->last->next : &list->first) = node;
    list->last = node;
}

/* Takes over a node, and the reference to the event of a command that is to be timed. */
void submit(Node *node) {
    Queue *queue = (Queue *)node->site.queue;
    if (node->site.blocking) last_wait_ns = Py_MAX(last_wait_ns, node->record.returned);
    if (node->site.outcome != PENDING) return append(&finished, node);
    if (queue->pending.count == 0) queue->next_busy = busy_queues, busy_queues = queue;
    append(&queue->pending, node);
}

/* ---- The figures that only some records have ---- */

i64 figure_named(const char *name) {
    size_t length = strlen(name);
    i64 figure = 0;
    for (const char *at = figure_names; *at; at = strchr(at, ' ') + 1, figure++)
        if (strncmp(at, name, length) == 0 && at[length] == ' ') return figure;
    return -1;
}

void add_detail(Node *node, i64 figure, i64 value) {
    if (node->detail_count == node->detail_capacity) {
        Detail *more = malloc(4 * node->detail_count * sizeof *more);
        if (more == NULL) return;
        memcpy(more, node->details, node->detail_count * sizeof *more);
        if (node->details != node->first_details) free(node->details);
        node->details = more, node->detail_capacity *= 4;
    }
    node->details[node->detail_count++] = (Detail){figure, value};
}

void note_comparison(Node *node, Handover how, word bytes, size_t size) {
    Label *caller = node->site.caller;
    Comparison found =
        compare_content(how, node->record.id, caller ? caller->hash : 0, (void *)bytes, size);
    if (found.twin) NOTE_FIGURE(node, twin, found.twin);
    if (found.likeness) NOTE_FIGURE(node, likeness, found.likeness);
    if (found.hashing_ns) NOTE_FIGURE(node, hashing_ns, found.hashing_ns);
}
