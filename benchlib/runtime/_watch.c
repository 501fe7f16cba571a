/* What watching a process from inside needs, and Python cannot do. */
#include "cpython.h"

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

/* ---- The exit status, which Python does not show to its exit handlers ---- */

#ifdef __GLIBC__
static void replace_success(int status, void *failure) {
    if (status == 0) exit((int)(intptr_t)failure); /* glibc goes on with the other handlers. */
}

static PyObject *fail_at_exit(PyObject *self, PyObject *status) {
    on_exit(replace_success, PyLong_AsVoidPtr(status));
    Py_RETURN_NONE;
}
#endif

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

static int call_back(void *unused) {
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

/* Adding a pending call takes a lock. If the signal has struck inside that lock, the timer ends it.
 */
static void wake(int number) {
    int error = errno;
    if (caught[number].owner != getpid() || !Py_IsInitialized()) {
        raise(number);
    } else {
        timer_settime(caught[number].timer, 0, &(struct itimerspec){.it_value.tv_sec = GRACE_S},
                      NULL);
        latest = number;
        sem_post(&arrived);
        Py_AddPendingCall(call_back, NULL);
    }
    errno = error;
}

/* Once in each process. Without a thread to be had, the main one and the timer still serve. */
static PyObject *listen_for_signals(PyObject *self, PyObject *function) {
    Py_XSETREF(callback, Py_NewRef(function));
    sem_init(&arrived, 0, 0);
    sigset_t all, theirs; /* The program's signals must not land on our thread. */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &theirs);
    pthread_t thread;
    if (pthread_create(&thread, NULL, await_signal, NULL) == 0) {
        pthread_setname_np(thread, "benchlib");
        pthread_detach(thread);
    }
    pthread_sigmask(SIG_SETMASK, &theirs, NULL);
    Py_RETURN_NONE;
}

static PyObject *catch_once(PyObject *self, PyObject *signal_number) {
    int number = (int)PyLong_AsLong(signal_number);
    struct sigevent again = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = number};
    if (caught[number].owner != getpid() &&
        timer_create(CLOCK_MONOTONIC, &again, &caught[number].timer) < 0)
        return PyErr_SetFromErrno(PyExc_OSError);
    caught[number].owner = getpid();
    struct sigaction action = {.sa_handler = wake,
                               .sa_flags = SA_RESETHAND | SA_RESTART | SA_ONSTACK};
    sigaction(number, &action, NULL);
    Py_RETURN_NONE;
}

static PyObject *stop_timers(PyObject *self, PyObject *unused) {
    for (int number = 1; number < NSIG; number++)
        if (caught[number].owner == getpid())
            timer_settime(caught[number].timer, 0, &(struct itimerspec){0}, NULL);
    Py_RETURN_NONE;
}

static PyObject *restore_default(PyObject *self, PyObject *number) {
    signal((int)PyLong_AsLong(number), SIG_DFL);
    Py_RETURN_NONE;
}

static PyMethodDef functions[] = {
    {"catch_once", catch_once, METH_O, NULL},
#ifdef __GLIBC__
    {"fail_at_exit", fail_at_exit, METH_O, NULL},
#endif
    {"listen", listen_for_signals, METH_O, NULL},
    {"postpone_collection", postpone_collection, METH_NOARGS, NULL},
    {"restore_default", restore_default, METH_O, NULL},
    {"resume_collection", resume_collection, METH_NOARGS, NULL},
    {"stop_timers", stop_timers, METH_NOARGS, NULL},
    {0},
};

PyMODINIT_FUNC PyInit__watch(void) {
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "benchlib.runtime._watch",
                                     .m_size = -1, .m_methods = functions};
    return check_python_version() ? PyModule_Create(&definition) : NULL;
}
