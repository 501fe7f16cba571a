/* The layer as intercept/layer.py sees it. The loader opens the same file, and shares its state. */

#define WITHOUT_GIL(statement) \
    Py_BEGIN_ALLOW_THREADS     \
    statement;                 \
    Py_END_ALLOW_THREADS

static PyObject *text_of(Label *label) {
    return PyBytes_FromStringAndSize(label ? label->text : NULL, label ? label->size : 0);
}

static PyObject *bytes_of(Bytes *bytes) {
    return PyBytes_FromStringAndSize(bytes->bytes, bytes->size);
}

/* For each group, the fields of its site, its records and their details. It frees the groups. */
static PyObject *grouped(Groups groups) {
    PyObject *list = PyList_New(0);
    for (Group *group = groups.first; list && group; group = group->next) {
        if (group->records.size == 0) continue;
        Site *site = &group->site;
        PyObject *item = Py_BuildValue(
            "(LLNNN(nnn)(nnn)iiiii)NN", site->type, site->account, text_of(site->caller),
            text_of(site->queue), text_of(site->subject), site->global[0], site->global[1],
            site->global[2], site->local[0], site->local[1], site->local[2], site->dimensions,
            site->outcome, site->blocking, site->alone, site->adopted, bytes_of(&group->records),
            bytes_of(&group->details));
        if (item == NULL || PyList_Append(list, item) < 0) Py_CLEAR(list);
        Py_XDECREF(item);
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

static void free_tally(word tally) { free((Tally *)tally); }

static PyObject *peek(PyObject *self, PyObject *unused) {
    Table tallies = {.release = free_tally};
    WITHOUT_GIL(tally_untaken(&tallies))
    PyObject *list = PyList_New(0);
    for (size_t at = 0; list && at < tallies.capacity; at++) {
        Tally *tally = (Tally *)tallies.entries[at].value;
        if (tally == NULL) continue;
        PyObject *item = Py_BuildValue("kLLLL", tallies.entries[at].key, tally->commands,
                                       tally->wait_ns, tally->device_ns, tally->untimed);
        if (item == NULL || PyList_Append(list, item) < 0) Py_CLEAR(list);
        Py_XDECREF(item);
    }
    table_clear(&tallies);
    return list;
}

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

/* For each thread: its ident, whether it is waiting or building now, and `blocked_with_gil_ns`. */
static PyObject *waiting(PyObject *self, PyObject *unused) {
    enum { MOST = 1024 };
    struct {
        unsigned long ident;
        int now;
        i64 so_far;
    } found[MOST];
    int count = 0;
    pthread_mutex_lock(&lock);
    for (Thread *thread = threads; thread && count < MOST; thread = thread->next, count++) {
        found[count].ident = thread->ident, found[count].now = waits_or_builds(thread);
        found[count].so_far = thread->blocked_with_gil_ns;
    }
    pthread_mutex_unlock(&lock);
    PyObject *list = PyList_New(count);
    for (int i = 0; list && i < count; i++) {
        PyObject *item = Py_BuildValue("kiL", found[i].ident, found[i].now, found[i].so_far);
        if (item) PyList_SET_ITEM(list, i, item);
        else Py_CLEAR(list);
    }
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
    PyObject *text = text_of(label);
    drop(label);
    pthread_mutex_unlock(&lock);
    return text;
}

static PyObject *count_loaders(PyObject *self, PyObject *unused) {
    return PyLong_FromLong(loaders);
}

static PyObject *start_loaders(PyObject *self, PyObject *unused) {
    WITHOUT_GIL(start_other_loaders())
    Py_RETURN_NONE;
}

static PyObject *own_thread(PyObject *self, PyObject *arguments) {
    PyObject *cell, *task_cells, *name;
    if (!PyArg_ParseTuple(arguments, "O!O!U", &PyMemoryView_Type, &cell, &PyDict_Type, &task_cells,
                          &name))
        return NULL;
    adopt_thread(cell, task_cells, name);
    Py_RETURN_NONE;
}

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
    if (!PyArg_ParseTuple(arguments, "O!O!O!O!OOky", &PyMemoryView_Type, &python.default_cell,
                          &PyList_Type, &python.task_lookups, &PyDict_Type, &python.active_threads,
                          &PyDict_Type, &python.thread_names, &python.collect,
                          &python.collect_in_background, &python.main, &figure_names))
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
    {"fill", fill, METH_VARARGS, NULL},
    {"find", find, METH_O, NULL},
    {"flush", flush_all, METH_NOARGS, NULL},
    {"forget_mpi", forget_mpi, METH_O, NULL},
    {"intervals_of", intervals_of, METH_VARARGS, NULL},
    {"is_waiting", export_is_waiting, METH_NOARGS, NULL},
    {"loaders", count_loaders, METH_NOARGS, NULL},
    {"misses_a_loader", misses_a_loader, METH_NOARGS, NULL},
    {"mpi_totals", mpi_totals, METH_NOARGS, NULL},
    {"own_thread", own_thread, METH_VARARGS, NULL},
    {"peek", peek, METH_NOARGS, NULL},
    {"queue_label", queue_label, METH_O, NULL},
    {"records_imports", records_imports, METH_NOARGS, NULL},
    {"remember_layers", remember_layers, METH_NOARGS, NULL},
    {"sort_intervals", sort_intervals, METH_O, NULL},
    {"start_other_loaders", start_loaders, METH_NOARGS, NULL},
    {"start_tap", start_tap, METH_O, NULL},
    {"sum_records", sum_records, METH_O, NULL},
    {"take", take, METH_O, NULL},
    {"tapped_argument", tapped_argument, METH_VARARGS, NULL},
    {"waiting", waiting, METH_NOARGS, NULL},
    {"without_lone", without_lone, METH_VARARGS, NULL},
    {0},
};

PyMODINIT_FUNC PyInit__layer(void) {
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "benchlib.intercept._layer",
                                     .m_size = -1, .m_methods = functions};
    if (!check_python_version()) return NULL;
    pthread_atfork(before_fork, after_fork, in_child);
    return PyModule_Create(&definition);
}
