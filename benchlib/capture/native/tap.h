/* The tap, which stands round every hook under `benchlib tune`. */
#ifndef BENCHLIB_TAP_H
#define BENCHLIB_TAP_H

#include "layer.h"

#pragma GCC visibility push(hidden)
extern PyObject *tap_listener; /* NULL in every other run. */
word tap(Call *call);          /* Calls the call's hook. */
#pragma GCC visibility pop

#endif
