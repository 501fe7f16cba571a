/* The tap, which stands round every hook under `benchlib tune`. */
#include "tap.h"

PyObject *tap_listener;

word tap(Call *call) { return call->spec->hook(call); }
