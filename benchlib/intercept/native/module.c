/* The layer as intercept/layer.py sees it. The loader opens the same file, and shares its state. */

#define WITHOUT_GIL(statement) \
    Py_BEGIN_ALLOW_THREADS     \
    statement;                 \
    Py_END_ALLOW_THREADS

/* Appends a value as `Py_BuildValue` makes it. After a failure the list is NULL.
 *
 * It may run under `lock`, since it keeps the garbage collector from calling finalizers. */
static void append(PyObject **list, const char *format, ...) {
    int collects = PyGC_Disable();
    va_list values;
    va_start(values, format);
    PyObject *item = *list ? Py_VaBuildValue(format, values) : NULL;
    va_end(values);
    if (item == NULL || PyList_Append(*list, item) < 0) Py_CLEAR(*list);
    Py_XDECREF(item);
    if (collects) PyGC_Enable();
}

/* The two values for a "y#". That gives None where there is no label. */
#define TEXT(label) (label) ? (label)->text : NULL, (Py_ssize_t)((label) ? (label)->size : 0)

/* ---- Records ---- */

/* For each group, the fields of its site, its records and their details. It frees the groups. */
static PyObject *grouped(Groups groups) {
    PyObject *list = PyList_New(0);
    for (Group *group = groups.first; group; group = group->next) {
        if (group->records.size == 0) continue;
        Site *site = &group->site;
        append(&list, "(LLy#y#y#(nnn)(nnn)iiiii)y#y#", site->type, site->account,
               TEXT(site->caller), TEXT(site->queue), TEXT(site->subject), site->global[0],
               site->global[1], site->global[2], site->local[0], site->local[1], site->local[2],
               site->dimensions, site->outcome, site->blocking, site->alone, site->adopted,
               group->records.bytes, group->records.size, group->details.bytes,
               group->details.size);
    }
    pthread_mutex_lock(&lock);
    free_groups(&groups);
    pthread_mutex_unlock(&lock);
    return list;
}

static PyObject *take(PyObject *self, PyObject *with_pending) {
    Groups taken, unfinished = {0};
    WITHOUT_GIL(taken = take_finished(with_pending == Py_True, &unfinished))
    release_dead_threads();
    return Py_BuildValue("NNL", grouped(taken), grouped(unfinished), (i64)gpu_polling_ns);
}

static PyObject *peek(PyObject *self, PyObject *unused) {
    Groups sums;
    WITHOUT_GIL(sums = tally_untaken())
    PyObject *list = PyList_New(0);
    for (Group *sum = sums.first; sum; sum = sum->next)
        append(&list, "LLLLL", sum->site.account, sum->tally.commands, sum->tally.wait_ns,
               sum->tally.device_ns, sum->tally.untimed);
    free_groups(&sums);
    return list;
}

static PyObject *flush_all(PyObject *self, PyObject *unused) {
    WITHOUT_GIL(flush_queues())
    Py_RETURN_NONE;
}

static PyObject *find(PyObject *self, PyObject *event) {
    return PyLong_FromLongLong(find_pending(PyLong_AsSize_t(event)));
}

static PyObject *adopt(PyObject *self, PyObject *event) {
    return PyLong_FromLongLong(adopt_event(PyLong_AsSize_t(event)));
}

static PyObject *queue_label(PyObject *self, PyObject *handle) {
    word address = PyLong_AsSize_t(handle);
    pthread_mutex_lock(&lock);
    Label *label = (Label *)queue_of(probed_driver, address);
    PyObject *text = Py_BuildValue("y#", TEXT(label));
    drop(label);
    pthread_mutex_unlock(&lock);
    return text;
}

/* The number, the size and the flags of each. Those of unknown size are left out. */
static PyObject *live_buffers(PyObject *self, PyObject *unused) {
    PyObject *list = PyList_New(0);
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < objects.capacity; i++) {
        Object *each = (Object *)objects.entries[i].value;
        if (each && each->type == BUFFER && !each->is_view && each->nbytes)
            append(&list, "LLL", each->number, each->nbytes, each->flags);
    }
    pthread_mutex_unlock(&lock);
    return list;
}

/* ---- Threads ---- */

/* Under `lock`. */
static bool waits_or_builds(Thread *thread) {
    enum { POLL_SLACK_NS = 200000 };
    if (thread->open || now_ns() < thread->in_mpi_until) return true;
    return thread->poll && thread->polls > 1 &&
           now_ns() - thread->poll->record.returned < 2 * thread->poll_gap_ns + POLL_SLACK_NS;
}

/* runtime/_sampler.c calls it without the GIL. */
static bool is_waiting(unsigned long ident) {
    pthread_mutex_lock(&lock);
    Thread *thread = threads;
    while (thread && thread->ident != ident) thread = thread->next;
    bool found = thread && waits_or_builds(thread);
    pthread_mutex_unlock(&lock);
    return found;
}

static PyObject *export_is_waiting(PyObject *self, PyObject *unused) {
    return PyCapsule_New(is_waiting, "is_waiting", NULL);
}

/* For each thread: its ident, whether it is waiting or building now, and for how long in all. */
static PyObject *waiting(PyObject *self, PyObject *unused) {
    PyObject *list = PyList_New(0);
    pthread_mutex_lock(&lock);
    for (Thread *thread = threads; thread; thread = thread->next) {
        i64 open_ns = thread->open ? now_ns() - thread->open->record.called : 0;
        append(&list, "kiL", thread->ident, waits_or_builds(thread), thread->waited_ns + open_ns);
    }
    pthread_mutex_unlock(&lock);
    return list;
}

static PyObject *own_thread(PyObject *self, PyObject *arguments) {
    PyObject *cell, *task_cells, *name;
    if (!PyArg_ParseTuple(arguments, "O!O!U", &PyMemoryView_Type, &cell, &PyDict_Type, &task_cells,
                          &name))
        return NULL;
    adopt_thread(cell, task_cells, name);
    Py_RETURN_NONE;
}

/* ---- MPI and the tap ---- */

/* The fields of `Calls` in intercept/mpi.py. */
static PyObject *mpi_totals(PyObject *self, PyObject *unused) {
    PyObject *list = PyList_New(0);
    pthread_mutex_lock(&lock);
    for (Totals *each = all_totals; each; each = each->next)
        append(&list, "Ly#sLLy#", each->account, TEXT(each->caller), each->import->name,
               each->calls + each->open, each->ns + each->open * now_ns(), each->samples,
               Py_MIN(each->calls, SAMPLES) * sizeof *each->samples);
    pthread_mutex_unlock(&lock);
    return list;
}

static PyObject *mpi_stays(PyObject *self, PyObject *unused) {
    pthread_mutex_lock(&lock);
    Py_ssize_t size = Py_MIN(stay_count, MAX_STAYS) * sizeof *stays;
    PyObject *bytes = PyBytes_FromStringAndSize((const char *)stays, size);
    pthread_mutex_unlock(&lock);
    return bytes;
}

static PyObject *forget_mpi(PyObject *self, PyObject *account) {
    forget_totals(PyLong_AsLongLong(account));
    Py_RETURN_NONE;
}

static PyObject *start_tap(PyObject *self, PyObject *listener) {
    tap_listener = Py_NewRef(listener);
    Py_RETURN_NONE;
}

/* Of this kind of launch, since the tap last showed one. */
static PyObject *skipped_launches(PyObject *self, PyObject *kind) {
    return PyLong_FromSize_t(table_get_locked(&skipped, PyLong_AsSize_t(kind)));
}

/* The fields of `Tapped` in tuning/tap/arguments.py, for each argument of a kernel. */
static PyObject *tapped_arguments(PyObject *self, PyObject *handle) {
    PyObject *list = PyList_New(0);
    word address = PyLong_AsSize_t(handle);
    pthread_mutex_lock(&lock);
    Object *kernel = find_object(address, KERNEL);
    for (uint32_t i = 0; kernel && i < kernel->argument_count; i++) {
        Argument *argument = &kernel->arguments[i];
        append(&list, "sy#L", argument->kind, TEXT(argument->bytes), argument->number);
    }
    pthread_mutex_unlock(&lock);
    return list;
}

/* ---- Loaders ---- */

static PyObject *remember_layers(PyObject *self, PyObject *unused) {
    layers.in_environment = getenv("OPENCL_LAYERS");
    layers.whole = layers.in_environment ? strdup(layers.in_environment) : NULL;
    Py_RETURN_NONE;
}

static PyObject *describe_loaders(PyObject *self, PyObject *unused) {
    return Py_BuildValue("{sisisi}", "layer", loaders > 0, "import tables", (int)imports_in_use,
                         "unseen loader", (int)has_unseen_loader);
}

/* For pyopencl's objects that Python hands over. They dispatch by themselves, so any loader does. */
static PyObject *choose_driver(PyObject *self, PyObject *unused) {
    for (Route *route = routes; !probed_driver && route < routes + MAX_ROUTES; route++)
        if (route->table.slots[0] && records(route)) probed_driver = &route->next;
    return PyBool_FromLong(probed_driver != NULL);
}

static PyObject *start_loaders(PyObject *self, PyObject *unused) {
    WITHOUT_GIL(start_other_loaders())
    Py_RETURN_NONE;
}

/* ---- Starting and ending ---- */

static PyObject *configure(PyObject *self, PyObject *arguments) {
    int profiling, memory, everything, eager;
    if (!PyArg_ParseTuple(arguments, "pppp", &profiling, &memory, &everything, &eager)) return NULL;
    settings.imported = true;
    settings.profiling = profiling;
    settings.memory = memory;
    settings.everything = everything;
    settings.eager = eager;
    Py_RETURN_NONE;
}

static PyObject *attach(PyObject *self, PyObject *arguments) {
    if (!PyArg_ParseTuple(arguments, "O!O!O!O!OOk", &PyMemoryView_Type, &python.default_cell,
                          &PyList_Type, &python.task_lookups, &PyDict_Type, &python.active_threads,
                          &PyDict_Type, &python.thread_names, &python.collect,
                          &python.collect_in_background, &python.main))
        return NULL;
    Py_INCREF(arguments); /* For good. */
    settings.attached = true;
    Py_RETURN_NONE;
}

static PyObject *close_layer(PyObject *self, PyObject *unused) {
    WITHOUT_GIL(close_stream())
    Py_RETURN_NONE;
}

static void before_fork(void) { pthread_mutex_lock(&lock); }

static void after_fork(void) { pthread_mutex_unlock(&lock); }

static void in_child(void) {
    forget_stream_in_child();
    forget_threads_in_child();
    after_fork();
}

static PyMethodDef functions[] = {
    {"adopt", adopt, METH_O, NULL},
    {"attach", attach, METH_VARARGS, NULL},
    {"choose_driver", choose_driver, METH_NOARGS, NULL},
    {"claim", claim, METH_VARARGS, NULL},
    {"close", close_layer, METH_NOARGS, NULL},
    {"configure", configure, METH_VARARGS, NULL},
    {"describe_loaders", describe_loaders, METH_NOARGS, NULL},
    {"fill", fill, METH_VARARGS, NULL},
    {"find", find, METH_O, NULL},
    {"flush", flush_all, METH_NOARGS, NULL},
    {"forget_mpi", forget_mpi, METH_O, NULL},
    {"is_waiting", export_is_waiting, METH_NOARGS, NULL},
    {"live_buffers", live_buffers, METH_NOARGS, NULL},
    {"mpi_stays", mpi_stays, METH_NOARGS, NULL},
    {"mpi_totals", mpi_totals, METH_NOARGS, NULL},
    {"own_thread", own_thread, METH_VARARGS, NULL},
    {"peek", peek, METH_NOARGS, NULL},
    {"queue_label", queue_label, METH_O, NULL},
    {"remember_layers", remember_layers, METH_NOARGS, NULL},
    {"skipped_launches", skipped_launches, METH_O, NULL},
    {"sort_intervals", sort_intervals, METH_O, NULL},
    {"start_other_loaders", start_loaders, METH_NOARGS, NULL},
    {"start_tap", start_tap, METH_O, NULL},
    {"sum_records", sum_records, METH_O, NULL},
    {"take", take, METH_O, NULL},
    {"tapped_arguments", tapped_arguments, METH_O, NULL},
    {"waiting", waiting, METH_NOARGS, NULL},
    {"without_lone", without_lone, METH_VARARGS, NULL},
    {0},
};

PyMODINIT_FUNC PyInit__layer(void) {
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "benchlib.intercept._layer",
                                     .m_size = -1, .m_methods = functions};
    if (!check_layout(knows_frames)) return NULL;
    pthread_atfork(before_fork, after_fork, in_child);
    return PyModule_Create(&definition);
}
