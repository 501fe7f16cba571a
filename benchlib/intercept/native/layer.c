/* The loader layer: the source of records that sees every OpenCL call of the process.
 *
 * A hook may run on any thread, with or without the GIL, under a native library's own locks. A
 * caller that holds the GIL may rely on keeping it, as pyopencl's memory pool does. So a hook then
 * neither runs Python code nor lets go of the GIL, but for tap.c at a launch or a build. Otherwise
 * it takes the GIL only for the two cases in callers.c. `lock` guards all shared state. It is never
 * held while waiting for the GIL, or in a driver call that can block or call back.
 *
 * Only this file is compiled. Each of those below can use all that stands before it, and no more.
 */
#include "../../runtime/cpython.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <search.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/uio.h>

#if !defined(__linux__) || !defined(__LP64__)
#error "The layer needs 64-bit Linux. The wrappers take its place."
#endif

#include "opencl.h"
#include "hooks.h"
#include "invoke.h"

#include "calls.c"    /* A call on its way to the driver. */
#include "tables.c"   /* Hash tables, and the labels that records share. */
#include "nodes.c"    /* A record, from its call until Python takes it. */
#include "content.c"  /* Whether the bytes of a transfer have been transferred before. */
#include "callers.c"  /* The calling thread, its account and its Python frames. */
#include "stream.c"   /* Polls the commands, and has Python collect the records. */
#include "objects.c"  /* The lives of buffers, kernels, queues and contexts. */
#include "queues.c"
#include "memory.c"
#include "programs.c"
#include "kernels.c"
#include "commands.c" /* The hooks that enqueue and wait. */
#include "tap.c"      /* Shows `benchlib tune` builds and launches. */
#include "imports.c"  /* Rewrites the import tables of libraries. */
#include "dispatch.c" /* The entry points of the hooks. */
#include "mpi.c"
#include "loaders.c"  /* Finds the loaders that have not taken the layer. */
#include "columns.c"
#include "module.c"   /* What Python calls. */
