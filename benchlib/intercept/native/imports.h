/* The libraries that the process has loaded, and the functions that they import. */
#ifndef BENCHLIB_IMPORTS_H
#define BENCHLIB_IMPORTS_H

#include "layer.h"

#include <dlfcn.h>
#include <link.h>

#pragma GCC visibility push(hidden)

typedef struct {
    char *path; /* Empty for the executable. */
    const char *name;
    word base;
    const ElfW(Phdr) *segments;
    int segment_count;
    void *handle;
} Library;

/* Visits those that have been loaded since last time, and perhaps a few others again. */
void visit_new_libraries(void (*visit)(const Library *));
void keep_loaded(void *address_in_library);
bool contains(const Library *library, word address);
bool links_to(const Library *library, const char *name_prefix);
/* `choose` gets each import's name and present target, and returns another target or NULL. */
void redirect_imports(const Library *library, const char *name_prefix,
                      Function (*choose)(const char *name, Function target));

/* ---- dispatch.c ---- */

/* The hooks that pass calls on to these functions of a loader, or NULL if there are too many. */
const Driver *hooks_before(const Driver *exported);
/* Makes a loader's first platform call, if none was made. Says whether it has taken the layer. */
bool start_loader(const Driver *exported);
/* Whether one lacks the layer, and is reached through no import table. */
extern atomic_bool has_unseen_loader;

/* ---- mpi.c ---- */

Function hook_for_mpi(const char *name, Function target);

static inline bool starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

#pragma GCC visibility pop
#endif
