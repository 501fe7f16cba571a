/* Redirects a library's calls to another library, by writing to its import table (the GOT). */

typedef struct {
    char *path; /* Empty for the executable. */
    const char *name;
    word base;
    const ElfW(Phdr) *segments;
    int segment_count;
    void *handle;
} Library;

typedef struct {
    u64 loaded;
    Library *libraries;
    size_t count;
} Listing;

static atomic_ullong loaded; /* How many libraries the process had loaded at the last visit. */

/* The dynamic linker holds a lock here, under which `dlopen` could deadlock. */
static int list_library(struct dl_phdr_info *info, size_t size, void *data) {
    Listing *listing = data;
    if ((listing->loaded = info->dlpi_adds) == loaded) return 1;
    Library *longer = realloc(listing->libraries, (listing->count + 1) * sizeof *longer);
    if (longer == NULL) return 1;
    listing->libraries = longer;
    char *path = strdup(info->dlpi_name);
    if (path == NULL) return 1;
    const char *name = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
    longer[listing->count++] =
        (Library){path, name, info->dlpi_addr, info->dlpi_phdr, info->dlpi_phnum, NULL};
    return 0;
}

/* Keeps the library loaded, unless it has gone since it was listed. */
static bool hold_open(Library *library) {
    struct link_map *map;
    library->handle = dlopen(*library->path ? library->path : NULL, RTLD_LAZY | RTLD_NOLOAD);
    return library->handle && dlinfo(library->handle, RTLD_DI_LINKMAP, &map) == 0 &&
           map->l_addr == library->base;
}

/* Visits those that have been loaded since last time, and perhaps a few others again. */
static void visit_new_libraries(void (*visit)(const Library *)) {
    /* No thread waits for another, since it may hold the dynamic linker's lock. This is a pid so
     * that a fork does not inherit it. */
    static atomic_int visiting;
    if (atomic_exchange(&visiting, getpid()) == getpid()) return;
    Listing listing = {0};
    dl_iterate_phdr(list_library, &listing);
    for (size_t i = 0; i < listing.count; i++) {
        Library *each = &listing.libraries[i];
        bool may_be_new = listing.count - i <= listing.loaded - loaded; /* The newest is last. */
        if (may_be_new && hold_open(each)) visit(each);
        if (each->handle) dlclose(each->handle);
        free(each->path);
    }
    free(listing.libraries);
    loaded = listing.loaded;
    visiting = 0;
}

static void keep_loaded(void *address) {
    Dl_info info;
    if (dladdr(address, &info)) dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
}

/* ---- Reading ELF ---- */

static bool starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

#define EACH_SEGMENT(segment, library)                 \
    for (const ElfW(Phdr) *segment = library->segments; \
         segment < library->segments + library->segment_count; segment++)

static const ElfW(Phdr) *segment_at(const Library *library, ElfW(Word) type, word address) {
    EACH_SEGMENT(segment, library)
        if (segment->p_type == type && address - library->base - segment->p_vaddr < segment->p_memsz)
            return segment;
    return NULL;
}

static bool contains(const Library *library, word address) {
    return segment_at(library, PT_LOAD, address);
}

static const ElfW(Dyn) *dynamic_entries(const Library *library) {
    static const ElfW(Dyn) none = {.d_tag = DT_NULL};
    EACH_SEGMENT(segment, library)
        if (segment->p_type == PT_DYNAMIC) return (void *)(library->base + segment->p_vaddr);
    return &none;
}

static word dynamic_value(const Library *library, int tag) {
    for (const ElfW(Dyn) *entry = dynamic_entries(library); entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag) return entry->d_un.d_val;
    return 0;
}

/* glibc has made these addresses absolute, and musl has not. */
static const void *dynamic_table(const Library *library, int tag) {
    word address = dynamic_value(library, tag);
    return (void *)(address < library->base ? library->base + address : address);
}

static bool links_to(const Library *library, const char *name_prefix) {
    const char *strings = dynamic_table(library, DT_STRTAB);
    for (const ElfW(Dyn) *entry = dynamic_entries(library); entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == DT_NEEDED && starts_with(strings + entry->d_un.d_val, name_prefix))
            return true;
    return false;
}

/* ---- Writing ---- */

/* After linking, the whole pages of the RELRO segment are made read-only. */
static void write_import(const Library *library, Function *place, Function target) {
    word size = sysconf(_SC_PAGESIZE), page = (word)place & -size;
    const ElfW(Phdr) *segment = segment_at(library, PT_LOAD, (word)place);
    bool sealed = segment_at(library, PT_GNU_RELRO, page + size - 1);
    if (!segment || !(segment->p_flags & PF_W)) return;
    if (sealed && mprotect((void *)page, size, PROT_READ | PROT_WRITE) != 0) return;
    __atomic_store_n(place, target, __ATOMIC_RELEASE);
    if (sealed) mprotect((void *)page, size, PROT_READ);
}

/* Under lazy binding, an import leads back into its own library until it is first called. */
static Function target_of(const Library *library, Function *place, const char *name) {
    if (!contains(library, (word)*place)) return *place;
    void *global = dlsym(RTLD_DEFAULT, name);
    return global ? global : dlsym(library->handle, name);
}

/* `choose` gets each import's name and present target, and returns another target or NULL. */
static void redirect_imports(const Library *library, const char *name_prefix,
                             Function (*choose)(const char *name, Function target)) {
    static const int tables[][2] = {{DT_JMPREL, DT_PLTRELSZ}, {DT_RELA, DT_RELASZ}};
    const ElfW(Sym) *symbols = dynamic_table(library, DT_SYMTAB);
    const char *strings = dynamic_table(library, DT_STRTAB);
    for (int table = 0; table < 2; table++) {
        const ElfW(Rela) *relocations = dynamic_table(library, tables[table][0]);
        for (size_t i = 0; i < dynamic_value(library, tables[table][1]) / sizeof *relocations; i++) {
            const ElfW(Sym) *symbol = &symbols[ELF64_R_SYM(relocations[i].r_info)];
            const char *name = strings + symbol->st_name;
            if (symbol->st_shndx != SHN_UNDEF || !starts_with(name, name_prefix)) continue;
            Function *place = (Function *)(library->base + relocations[i].r_offset);
            /* The other table also fills variables, which the library may have changed since. */
            bool may_be_lazy = tables[table][0] == DT_JMPREL;
            Function target = may_be_lazy ? target_of(library, place, name) : *place;
            if (target && (target = choose(name, target))) write_import(library, place, target);
        }
    }
}
