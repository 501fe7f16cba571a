/* What watching a process from inside needs, and Python cannot do. */
#include "cpython.h"

#include <dirent.h>
#include <fcntl.h>
#include <semaphore.h>
#include <signal.h>

#ifndef __linux__
#error "This module needs Linux."
#endif

/* ---- The garbage collector ----
 *
 * It starts when its count of young objects passes a threshold. Lowering that count leaves its
 * switch and its thresholds to the program, and `gc.collect()` still works.
 */

enum { POSTPONED = -(1 << 30) };
static int count_before;

static PyObject *postpone_collection(PyObject *self, PyObject *unused) {
    int *count = young_object_count(PyInterpreterState_Get());
    if (*count > POSTPONED / 2) count_before = *count, *count = POSTPONED;
    Py_RETURN_NONE;
}

static PyObject *resume_collection(PyObject *self, PyObject *unused) {
    int *count = young_object_count(PyInterpreterState_Get());
    if (*count <= POSTPONED / 2) *count = count_before;
    Py_RETURN_NONE;
}

/* ---- Writing from the background ----
 *
 * The program may close any descriptor, and get its number for a file of its own. So the GIL is
 * kept from the opening to the closing.
 */

static PyObject *write_file(PyObject *self, PyObject *arguments) {
    const char *path, *bytes;
    Py_ssize_t left, written = 0;
    if (!PyArg_ParseTuple(arguments, "yy#", &path, &bytes, &left)) return NULL;
    int file = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (file < 0) return PyErr_SetFromErrno(PyExc_OSError);
    while (left > 0 && (written = write(file, bytes, left)) > 0) bytes += written, left -= written;
    PyObject *result = left ? PyErr_SetFromErrno(PyExc_OSError) : Py_NewRef(Py_None);
    close(file);
    return result;
}

/* ---- Signals ----
 *
 * Python goes on showing the default action, so a program that looks before it sets its own
 * handler finds none. Ours has the main thread call back at its next bytecode, so that the program
 * does no more work, and wakes a thread of ours, in case the main one hangs in a driver. If neither
 * gets the GIL, a timer sends the signal again, and the process ends as it was told to.
 */

enum { GRACE_S = 10 };

static struct {
    pid_t owner;
    timer_t timer;
} caught[NSIG];

static PyObject *callback;
static sem_t arrived;
static volatile sig_atomic_t latest;
static volatile time_t arrived_at;

static int call_back(void *unused) {
    timer_settime(caught[latest].timer, 0, &(struct itimerspec){0}, NULL);
    PyObject *result = PyObject_CallFunction(callback, "i", (int)latest);
    Py_XDECREF(result);
    return result ? 0 : -1;
}

static void *await_signal(void *unused) {
    while (sem_wait(&arrived) < 0) continue;
    PyGILState_STATE gil = PyGILState_Ensure();
    if (call_back(NULL) < 0) PyErr_WriteUnraisable(callback);
    PyGILState_Release(gil);
    return NULL;
}

/* A later signal kills at once. One that follows within a second or two is the same request, sent
 * both to the process and to its group.
 *
 * Adding a pending call takes a lock. If the signal has struck inside that lock, the timer ends it.
 */
static void wake(int number) {
    int error = errno;
    if (caught[number].owner != getpid() || !Py_IsInitialized() ||
        (latest && time(NULL) > arrived_at + 1)) {
        signal(number, SIG_DFL);
        raise(number);
    } else if (!latest) {
        timer_settime(caught[number].timer, 0, &(struct itimerspec){.it_value.tv_sec = GRACE_S},
                      NULL);
        arrived_at = time(NULL), latest = number;
        sem_post(&arrived);
        Py_AddPendingCall(call_back, NULL);
    }
    errno = error;
}

static bool is_handled_by(int number, void (*handler)(int)) {
    struct sigaction now;
    return sigaction(number, NULL, &now) == 0 && now.sa_handler == handler;
}

static void catch(int number) {
    struct sigaction action = {.sa_handler = wake, .sa_flags = SA_NODEFER | SA_RESTART | SA_ONSTACK};
    if (caught[number].owner == getpid() && is_handled_by(number, SIG_DFL))
        sigaction(number, &action, NULL);
}

static void make_timer(int number) {
    struct sigevent again = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = number};
    if (timer_create(CLOCK_MONOTONIC, &again, &caught[number].timer) == 0)
        caught[number].owner = getpid();
}

/* Once in each process. Without a thread to be had, the main one and the timer still serve. */
static PyObject *catch_signals(PyObject *self, PyObject *arguments) {
    PyObject *function;
    int first, second;
    if (!PyArg_ParseTuple(arguments, "Oii", &function, &first, &second)) return NULL;
    Py_XSETREF(callback, Py_NewRef(function));
    sem_init(&arrived, 0, 0), latest = 0;
    sigset_t all, theirs; /* The program's signals must not land on our thread. */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &theirs);
    pthread_t thread;
    if (pthread_create(&thread, NULL, await_signal, NULL) == 0) {
        pthread_setname_np(thread, "benchlib");
        pthread_detach(thread);
    }
    pthread_sigmask(SIG_SETMASK, &theirs, NULL);
    make_timer(first), make_timer(second);
    catch(first), catch(second);
    Py_RETURN_NONE;
}

/* The number is one that `signal.signal` has accepted. */
static PyObject *catch_again(PyObject *self, PyObject *number) {
    catch((int)PyLong_AsLong(number));
    Py_RETURN_NONE;
}

/* A handler of the program's may have passed the signal on to ours. Then that one goes too. */
static PyObject *release_signals(PyObject *self, PyObject *unused) {
    for (int number = 1; number < NSIG; number++)
        if (number == latest || is_handled_by(number, wake)) signal(number, SIG_DFL);
    Py_RETURN_NONE;
}

/* ---- Waiting for a core ---- */

static PyObject *queued_ns(const char *thread) {
    char path[32 + NAME_MAX];
    long long ns = 0;
    snprintf(path, sizeof path, "/proc/self/task/%s/schedstat", thread);
    FILE *figures = fopen(path, "re");
    if (figures && fscanf(figures, "%*s %lld", &ns) != 1) ns = 0;
    if (figures) fclose(figures);
    return PyLong_FromLongLong(ns);
}

static int is_thread(const struct dirent *entry) { return entry->d_name[0] != '.'; }

/* By thread: of at most so many, evenly spread from the main one on, and None for the others.
 * Python would let go of the GIL several times for each, and a busy thread then keeps it for 5 ms. */
static PyObject *queued_by_thread(PyObject *self, PyObject *arguments) {
    int most;
    if (!PyArg_ParseTuple(arguments, "i", &most)) return NULL;
    struct dirent **threads = NULL;
    int count = scandir("/proc/self/task", &threads, is_thread, NULL);
    PyObject *found = PyDict_New();
    for (int i = 0, step = (count - 1) / Py_MAX(most, 1) + 1; i < count; free(threads[i++])) {
        if (found == NULL) continue;
        PyObject *ns = i % step ? Py_NewRef(Py_None) : queued_ns(threads[i]->d_name);
        if (!ns || PyDict_SetItemString(found, threads[i]->d_name, ns)) Py_CLEAR(found);
        Py_XDECREF(ns);
    }
    free(threads);
    return found;
}

static PyMethodDef functions[] = {
    {"catch_again", catch_again, METH_O, NULL},
    {"catch_signals", catch_signals, METH_VARARGS, NULL},
    {"postpone_collection", postpone_collection, METH_NOARGS, NULL},
    {"queued_by_thread", queued_by_thread, METH_VARARGS, NULL},
    {"release_signals", release_signals, METH_NOARGS, NULL},
    {"resume_collection", resume_collection, METH_NOARGS, NULL},
    {"write_file", write_file, METH_VARARGS, NULL},
    {0},
};

PyMODINIT_FUNC PyInit__watch(void) {
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "benchlib.runtime._watch",
                                     .m_size = -1, .m_methods = functions};
    return check_layout(knows_young_objects) ? PyModule_Create(&definition) : NULL;
}
