/* Times the calls of MPI that can block, through the import table of mpi4py's extension.
 *
 * They make no records: each is added to the totals of its caller, so nothing has to be folded.
 */

#define WAITING(X)                                                                                 \
    X(Send) X(Ssend) X(Bsend) X(Rsend) X(Recv) X(Mrecv) X(Sendrecv) X(Sendrecv_replace) X(Probe)   \
    X(Mprobe) X(Wait) X(Waitall) X(Waitany) X(Waitsome) X(Buffer_detach) X(Barrier) X(Bcast)       \
    X(Gather) X(Gatherv) X(Scatter) X(Scatterv) X(Allgather) X(Allgatherv) X(Alltoall)             \
    X(Alltoallv) X(Alltoallw) X(Reduce) X(Allreduce) X(Reduce_scatter) X(Scan)                     \
    X(Reduce_scatter_block) X(Exscan) X(Neighbor_allgather) X(Neighbor_allgatherv)                 \
    X(Neighbor_alltoall) X(Neighbor_alltoallv) X(Neighbor_alltoallw) X(Comm_dup)                   \
    X(Comm_dup_with_info) X(Comm_split) X(Comm_split_type) X(Comm_create) X(Comm_create_group)     \
    X(Cart_create) X(Cart_sub) X(Graph_create) X(Dist_graph_create) X(Dist_graph_create_adjacent)  \
    X(Intercomm_create) X(Intercomm_merge) X(Comm_disconnect) X(Win_create) X(Win_allocate)        \
    X(Win_allocate_shared) X(Win_free) X(Win_fence) X(Win_start) X(Win_complete) X(Win_wait)       \
    X(Win_lock) X(Win_lock_all) X(Win_unlock) X(Win_unlock_all) X(Win_flush) X(Win_flush_all)      \
    X(File_open) X(File_close) X(File_set_view) X(File_read_all) X(File_write_all)                 \
    X(File_read_at_all) X(File_write_at_all) X(Comm_accept) X(Comm_connect) X(Comm_join)           \
    X(Comm_spawn) X(Comm_spawn_multiple) X(Comm_create_from_group) X(Comm_free) X(Comm_set_info)   \
    X(Intercomm_create_from_groups) X(Buffer_flush) X(Comm_flush_buffer) X(Comm_detach_buffer)     \
    X(Session_flush_buffer) X(Session_detach_buffer) X(Session_finalize) X(Win_create_dynamic)     \
    X(Win_flush_local) X(Win_flush_local_all) X(Win_set_info) X(File_read) X(File_read_at)         \
    X(File_read_shared) X(File_read_ordered) X(File_write) X(File_write_at) X(File_write_shared)   \
    X(File_write_ordered) X(File_sync) X(File_seek_shared) X(File_set_size) X(File_preallocate)    \
    X(File_set_atomicity) X(File_set_info) X(File_read_all_begin) X(File_read_all_end)             \
    X(File_read_at_all_begin) X(File_read_at_all_end) X(File_read_ordered_begin)                   \
    X(File_read_ordered_end) X(File_write_all_begin) X(File_write_all_end)                         \
    X(File_write_at_all_begin) X(File_write_at_all_end) X(File_write_ordered_begin)                \
    X(File_write_ordered_end) X(Finalize)
#define POLLING(X)                                                                                 \
    X(Test) X(Testall) X(Testany) X(Testsome) X(Iprobe) X(Improbe) X(Win_test) X(Parrived)         \
    X(Request_get_status) X(Request_get_status_all) X(Request_get_status_any)                      \
    X(Request_get_status_some)

enum {
    MAX_CALLERS = 4096, /* Later ones are pooled by account. */
    SAMPLES = 32,
    MAX_STAYS = 16384,
    POLL_GAP_NS = 5000, /* A loop that polls again this soon does nothing else. */
};

typedef struct {
    const char *name;
    bool polls;
    Function target;
} Import;

typedef struct Totals {
    struct Totals *next;
    u64 key;
    i64 account;
    Label *caller;
    const Import *import;
    i64 calls, open;
    i64 ns; /* The ends of its calls, less their starts. So an open call lacks its end. */
    i64 samples[SAMPLES];
} Totals;

/* When a thread was in MPI. */
typedef struct {
    i64 thread, start, end;
} Stay;

/* Under `lock`. */
static Stay stays[MAX_STAYS]; /* The latest, as a ring. */
static u64 stay_count;
static Totals *all_totals;
static Table by_key;
static int caller_count;

static _Thread_local const Totals *last_totals;

static Totals *totals_of(i64 account, Label *caller, const Import *import) {
    u64 key = mix(mix(mix(0, account), (word)caller), (word)import);
    Totals *totals = (Totals *)table_get(&by_key, key);
    if (totals) return totals;
    if (caller && caller_count >= MAX_CALLERS) return totals_of(account, NULL, import);
    if ((totals = malloc(sizeof *totals)) == NULL) return NULL;
    *totals = (Totals){all_totals, key, account, hold(caller), .import = import};
    table_set(&by_key, key, (word)(all_totals = totals));
    caller_count++;
    return totals;
}

static void forget_totals(i64 account) {
    pthread_mutex_lock(&lock);
    for (Totals **link = &all_totals, *totals; (totals = *link);) {
        if (totals->account != account || totals->open) {
            link = &totals->next;
            continue;
        }
        *link = totals->next;
        table_set(&by_key, totals->key, 0);
        drop(totals->caller);
        free(totals);
        caller_count--;
    }
    pthread_mutex_unlock(&lock);
}

/* Reservoir sampling, with a choice that depends on the count alone. So each rank keeps the same
 * calls, and they can be compared without a common clock. */
static void add_sample(Totals *totals, i64 ns) {
    u64 count = totals->calls++, place = count < SAMPLES ? count : mix(1, count) % (count + 1);
    if (place < SAMPLES) totals->samples[place] = ns;
}

/* Returns the stay's number. A poll that goes on from the last one lengthens its stay. */
static u64 begin_stay(i64 thread, i64 start) {
    Stay *last = &stays[(stay_count - 1) % MAX_STAYS];
    if (stay_count && last->thread == thread && last->end == start) last->end = INT64_MAX;
    else stays[stay_count++ % MAX_STAYS] = (Stay){thread, start, INT64_MAX};
    return stay_count - 1;
}

/* All arguments are integers or pointers, as in opencl.h, and MPI_Sendrecv has the most. Words past
 * a function's last argument are passed on and never looked at. */
static word timed(const Import *import, EACH_12(PARAMETER)) {
    Thread *thread = settings.attached ? this_thread() : NULL;
    /* A reduction that is written in Python can call MPI from inside MPI. */
    i64 account = thread && thread->in_mpi_until != INT64_MAX ? current_account() : UNBILLED;
    if (account == UNBILLED) return INVOKE(import->target, 12, ARGUMENT);

    i64 start = now_ns();
    pthread_mutex_lock(&lock);
    end_poll(thread);
    Label *caller = caller_label(thread);
    Totals *totals = totals_of(account, caller, import);
    drop(caller);
    if (totals == last_totals && start < thread->in_mpi_until)
        start = thread->in_mpi_until - POLL_GAP_NS;
    if (totals) totals->open++, totals->ns -= start;
    u64 stay = totals ? begin_stay(thread->ident, start) : 0;
    pthread_mutex_unlock(&lock);
    if (totals == NULL) return INVOKE(import->target, 12, ARGUMENT);

    thread->in_mpi_until = INT64_MAX;
    word result = INVOKE(import->target, 12, ARGUMENT);
    i64 end = now_ns();
    thread->in_mpi_until = import->polls ? end + POLL_GAP_NS : 0;
    last_totals = totals;

    pthread_mutex_lock(&lock);
    totals->open--, totals->ns += end;
    thread->waited_ns += end - start;
    add_sample(totals, end - start);
    if (stay_count - stay <= MAX_STAYS) stays[stay % MAX_STAYS].end = end;
    pthread_mutex_unlock(&lock);
    return result;
}

/* MPI 4 has a twin of many functions, for large counts. */
#define MPI_ENTRY(name, polls)                              \
    static Import name##_import = {#name, polls, NULL};     \
    static word name##_hook(EACH_12(PARAMETER)) { return timed(&name##_import, EACH_12(ARGUMENT)); }
#define WAITING_ENTRIES(name) MPI_ENTRY(MPI_##name, false) MPI_ENTRY(MPI_##name##_c, false)
#define POLLING_ENTRY(name) MPI_ENTRY(MPI_##name, true)
WAITING(WAITING_ENTRIES)
POLLING(POLLING_ENTRY)

#define ROW(name) {&MPI_##name##_import, MPI_##name##_hook},
#define TWO_ROWS(name) ROW(name) ROW(name##_c)
static const struct {
    Import *import;
    word (*entry)(EACH_12(PARAMETER));
} mpi_entries[] = {WAITING(TWO_ROWS) POLLING(ROW)};

static Function hook_for_mpi(const char *name, Function target) {
    for (size_t i = 0; i < sizeof mpi_entries / sizeof *mpi_entries; i++) {
        Import *import = mpi_entries[i].import;
        if (strcmp(import->name, name) != 0) continue;
        if (import->target == NULL) import->target = target;
        return import->target == target ? (Function)mpi_entries[i].entry : NULL;
    }
    return NULL;
}
