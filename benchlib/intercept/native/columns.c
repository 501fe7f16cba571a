/* The compiled twins of intercept/columns.py, which says what each does. */

typedef struct { i64 start, end, number, reach; } Interval;
typedef struct { i64 low, high; } Gap;

#define END_OF(Type, view) ((Type *)(view).buf + (view).len / sizeof(Type))
#define EACH(Type, item, view) for (Type *item = (view).buf; item < END_OF(Type, view); item++)

static PyObject *bytes_between(void *start, void *end) {
    PyObject *bytes = PyBytes_FromStringAndSize(start, (char *)end - (char *)start);
    free(start);
    return bytes;
}

/* Stamps can be anything, so these sums wrap round. Those with false stamps are never used. */
static PyObject *sum_records(PyObject *self, PyObject *records) {
    Py_buffer view;
    if (PyObject_GetBuffer(records, &view, PyBUF_SIMPLE) < 0) return NULL;
    u64 host = 0, device = 0, queued = 0, submitted = 0, nbytes = 0, unsized = 0, false_stamps = 0;
    i64 first_called = INT64_MAX, last_called = INT64_MIN, last_returned = INT64_MIN;
    i64 first_start = INT64_MAX;
    EACH(Record, r, view) {
        i64 handed_over = Py_MIN(Py_MAX(r->submit, r->queued), r->start);
        host += r->returned - r->called, device += (u64)r->end - r->start;
        queued += handed_over > r->queued ? (u64)handed_over - r->queued : 0;
        submitted += (u64)r->start - handed_over;
        nbytes += Py_MAX(r->nbytes, 0), unsized += r->nbytes < 0;
        false_stamps += !(r->queued > 0 && 0 < r->start && r->start <= r->end);
        first_called = Py_MIN(first_called, r->called);
        last_called = Py_MAX(last_called, r->called);
        last_returned = Py_MAX(last_returned, r->returned);
        first_start = Py_MIN(first_start, r->start);
    }
    PyBuffer_Release(&view);
    return Py_BuildValue("LLKKLLLLLLL", host, device, queued, submitted, nbytes, unsized,
                         false_stamps, first_called, last_called, last_returned, first_start);
}

/* They come as a few long runs, of which qsort would make no use. */
static void merge_sort(Interval *all, size_t count, Interval *spare) {
    if (count < 2) return;
    size_t half = count / 2;
    merge_sort(all, half, spare), merge_sort(all + half, count - half, spare);
    if (all[half - 1].start <= all[half].start) return;
    Interval *left = memcpy(spare, all, half * sizeof *all);
    Interval *right = all + half, *end = all + count;
    while (left < spare + half)
        *all++ = right < end && right->start < left->start ? *right++ : *left++;
}

static PyObject *sort_intervals(PyObject *self, PyObject *intervals) {
    Py_buffer view;
    if (PyObject_GetBuffer(intervals, &view, PyBUF_SIMPLE) < 0) return NULL;
    size_t count = view.len / sizeof(Interval);
    Interval *spare = malloc(view.len / 2 + 1);
    PyObject *sorted = spare ? PyBytes_FromStringAndSize(view.buf, view.len) : PyErr_NoMemory();
    if (sorted) {
        Interval *all = (Interval *)PyBytes_AS_STRING(sorted);
        merge_sort(all, count, spare);
        for (size_t i = 0; i < count; i++)
            all[i].reach = i ? Py_MAX(all[i - 1].reach, all[i].end) : all[i].end;
    }
    free(spare), PyBuffer_Release(&view);
    return sorted;
}

static PyObject *without_lone(PyObject *self, PyObject *arguments) {
    Interval *all;
    const char *is_kernel;
    Py_ssize_t size, numbers;
    i64 after, lone_ns = 0, kernel_ns = 0;
    if (!PyArg_ParseTuple(arguments, "y#Ly#", &all, &size, &after, &is_kernel, &numbers))
        return NULL;
    Interval *rest = malloc(size + 1), *kept = rest, *end = all + size / sizeof *all;
    if (rest == NULL) return PyErr_NoMemory();
    for (Interval *at = all; at < end; at++) {
        if (all < at && at + 1 < end && at->start >= Py_MAX(after, at[-1].reach) &&
            at->end <= at[1].start && (size_t)at->number < (size_t)numbers) {
            lone_ns += at->end - at->start;
            kernel_ns += (at->end - at->start) * is_kernel[at->number];
        } else {
            *kept++ = *at;
        }
    }
    return Py_BuildValue("NLL", bytes_between(rest, kept), lone_ns, kernel_ns);
}

static bool add_time(PyObject *times, i64 number, i64 ns) {
    PyObject *key = PyLong_FromLongLong(number), *before = key ? PyDict_GetItem(times, key) : NULL;
    PyObject *sum = PyLong_FromLongLong(ns + (before ? PyLong_AsLongLong(before) : 0));
    bool added = key && sum && PyDict_SetItem(times, key, sum) == 0;
    Py_XDECREF(key), Py_XDECREF(sum);
    return added;
}

static Interval *first_reaching_past(Interval *first, Interval *end, i64 stamp) {
    while (first < end) {
        Interval *middle = first + (end - first) / 2;
        if (middle->reach > stamp) end = middle;
        else first = middle + 1;
    }
    return first;
}

static PyObject *claim(PyObject *self, PyObject *arguments) {
    Interval *all;
    Gap *gaps;
    Py_ssize_t size, gaps_size;
    PyObject *times;
    i64 offset, number = 0, claimed_ns = 0;
    if (!PyArg_ParseTuple(arguments, "y#Ly#O!", &all, &size, &offset, &gaps, &gaps_size,
                          &PyDict_Type, &times))
        return NULL;
    Interval *end = all + size / sizeof *all;
    Gap *left = malloc(gaps_size + (end - all + 1) * sizeof *left), *last = left;
    if (left == NULL) return PyErr_NoMemory();
    bool sound = true;
    for (Gap *gap = gaps; gap < gaps + gaps_size / sizeof *gap; gap++) {
        i64 low = gap->low - offset, high = gap->high - offset;
        all = first_reaching_past(all, end, low);
        for (Interval *at = all; at < end && low < high && at->start < high; at++) {
            if (at->start > low) *last++ = (Gap){low + offset, at->start + offset}, low = at->start;
            if (at->end <= low) continue;
            if (claimed_ns && at->number != number)
                sound &= add_time(times, number, claimed_ns), claimed_ns = 0;
            number = at->number, claimed_ns += Py_MIN(at->end, high) - low;
            low = Py_MIN(at->end, high);
        }
        if (low < high) *last++ = (Gap){low + offset, high + offset};
    }
    if (claimed_ns) sound &= add_time(times, number, claimed_ns);
    if (sound) return bytes_between(left, last);
    free(left);
    return NULL;
}

static PyObject *fill(PyObject *self, PyObject *arguments) {
    PyObject *slot, *objects, *column, *value;
    if (!PyArg_ParseTuple(arguments, "O!O!O", &PyMemberDescr_Type, &slot, &PyList_Type, &objects,
                          &column) ||
        !(column = PyObject_GetIter(column)))
        return NULL;
    int done = 0;
    for (Py_ssize_t at = 0; !done && (value = PyIter_Next(column)); at++) {
        done = at >= PyList_GET_SIZE(objects) ||
                 Py_TYPE(slot)->tp_descr_set(slot, PyList_GET_ITEM(objects, at), value);
        Py_DECREF(value);
    }
    Py_DECREF(column);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}
