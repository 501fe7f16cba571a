/* Finds the process's loaders, and the libraries that call them.
 *
 * A loader takes its layers at its first platform call. So it lacks ours if that call came before
 * `import benchlib`, or if it never comes: CLBlast is handed a queue from pyopencl's loader, and
 * passes that to the system's. So the imports of each library that links to a loader are pointed
 * at the hooks too. A loader that nothing links to is started, once OpenCL is in use.
 */

enum { MAX_LOADERS = 8 };

typedef struct {
    Driver exported;
    const Driver *hooks; /* Those that its callers' imports lead to. */
    atomic_bool needs_starting;
} Loader;

static Loader found[MAX_LOADERS];
static atomic_int found_count;

/* The loader that exports this function, or NULL. */
static Loader *loader_of(int slot, Function function) {
    for (Loader *loader = found; loader < found + found_count; loader++)
        if (loader->exported.slots[slot] == function) return loader;
    return NULL;
}

/* A library's handle also finds the functions of the libraries that it links to. */
static void note_loader(const Library *library) {
    Function first = dlsym(library->handle, slot_names[0]);
    if (first == NULL || loader_of(0, first) || found_count == MAX_LOADERS) return;
    Loader *loader = &found[found_count];
    for (int slot = 0; slot < SLOTS; slot++)
        if (slot_names[slot]) loader->exported.slots[slot] = dlsym(library->handle, slot_names[slot]);
    keep_loaded(first);
    loader->needs_starting = true;
    found_count++;
}

static Function hook_for(const char *name, Function target) {
    for (int slot = 0; slot < SLOTS; slot++) {
        Loader *loader = loader_of(slot, target);
        if (loader == NULL) continue;
        if (loader->hooks == NULL) loader->hooks = hooks_before(&loader->exported);
        loader->needs_starting = loader->hooks == NULL; /* The hooks start it at its first call. */
        return loader->hooks ? loader->hooks->slots[slot] : NULL;
    }
    return NULL;
}

/* Python and ctypes look up a function in each library that they load, before they call it.
 * RTLD_NEXT and RTLD_DEFAULT go by the caller's address, so the last call must be a jump, at any
 * level of optimisation. */
#ifdef __clang__
#define JUMP __attribute__((musttail)) return
#else
#define JUMP return
__attribute__((optimize("O2")))
#endif
static void *notice_then_dlsym(void *handle, const char *name) {
    start_other_loaders();
    dlerror(); /* Our own failed look-ups are not the caller's. */
    JUMP dlsym(handle, name);
}

static Function hook_for_dlsym(const char *name, Function target) {
    return strcmp(name, "dlsym") == 0 ? (Function)notice_then_dlsym : NULL;
}

/* What a driver or another layer calls is not the program's doing. */
static bool is_behind_loader(const Library *library) {
    return dlsym(library->handle, "clIcdGetPlatformIDsKHR") || dlsym(library->handle, "clInitLayer");
}

static void notice(const Library *library) {
    bool calls_loader = links_to(library, "libOpenCL") && !is_behind_loader(library);
    if (calls_loader || starts_with(library->name, "libOpenCL")) note_loader(library);
    if (calls_loader) redirect_imports(library, "cl", hook_for);
    if (starts_with(library->name, "MPI.")) redirect_imports(library, "MPI_", hook_for_mpi);
    if (contains(library, (word)&PyType_Type) || starts_with(library->name, "_ctypes.") ||
        starts_with(library->name, "_cffi_backend."))
        redirect_imports(library, "dlsym", hook_for_dlsym);
}

/* Inlined, its variables would keep `notice_then_dlsym` from ending in a jump. */
__attribute__((noinline)) static void start_other_loaders(void) {
    if (settings.closed) return;
    visit_new_libraries(notice);
    for (Loader *loader = found; loaders && loader < found + found_count; loader++)
        if (atomic_exchange(&loader->needs_starting, false) && !start_loader(&loader->exported))
            has_unseen_loader = true;
}
