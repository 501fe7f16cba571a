/* The entry points of the hooks.
 *
 * A call comes by one of two routes: from a loader that has taken the layer, or from a library's
 * import table (see loaders.c). One process can hold several loaders, since wheels bring their own,
 * and each has other layers and drivers behind us. A hook cannot tell by which route and loader it
 * was called, so each route has its own entry points.
 */

#define ROUTES(X) X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8) X(9) X(10) X(11)
enum { MAX_ROUTES = 12 };

typedef enum { UNTRIED, RECORDING, PASSING } Duty;
typedef struct {
    Driver next, table; /* What its hooks call, and what is called in their place. */
    _Atomic Duty duty;
} Route;

static Route routes[MAX_ROUTES];
static atomic_int route_count;
static atomic_bool imports_in_use;
static atomic_bool has_unseen_loader; /* It lacks the layer, and no import table leads to it. */
static atomic_int loaders;            /* How many have taken the layer. */
static _Thread_local bool layer_reached;

/* Makes a loader's first platform call, if none was made. Says whether it has taken the layer. */
static bool start_loader(const Driver *exported) {
    layer_reached = false;
    ((int32_t (*)(uint32_t, void *, uint32_t *))exported->slots[0])(0, NULL, &(uint32_t){0});
    return layer_reached;
}

/* Where the loader has the layer, a call from an import table is recorded there, and so only once.
 * That cannot be asked without starting the loader, which has to wait until the program calls it. */
static Duty try_route(Route *route) {
    if (is_in_listener) return PASSING;
    if (start_loader(&route->next)) return route->duty = PASSING;
    imports_in_use = true;
    loaders++;
    return route->duty = RECORDING;
}

static inline bool records(Route *route) {
    Duty duty = route->duty;
    return (duty == UNTRIED ? try_route(route) : duty) == RECORDING;
}

#define SPEC(name, number, count, function, route, ...) \
    static const Spec name##_spec = {.slot = number, .hook = function, __VA_ARGS__};
HOOKS(SPEC, )

static word run_hook(Call *call) { return (tap_listener ? tap : call->spec->hook)(call); }

#define ENTRY(name, slot, arity, hook, route, ...)                                            \
    static word name##_##route(EACH_##arity(PARAMETER)) {                                     \
        bool wanted = settings.attached || name##_spec.is_early;                              \
        if (!wanted || !records(&routes[route]))                                              \
            return INVOKE(routes[route].next.slots[slot], arity, ARGUMENT);                   \
        return run_hook(&(Call){&routes[route].next, &name##_spec, {EACH_##arity(ARGUMENT)}}); \
    }
#define ENTRIES(route)                                           \
    static word clGetPlatformIDs_##route(EACH_3(PARAMETER)) {    \
        layer_reached |= routes[route].duty == RECORDING;        \
        return INVOKE(routes[route].next.slots[0], 3, ARGUMENT); \
    }                                                            \
    HOOKS(ENTRY, route)
ROUTES(ENTRIES)

#define SLOT(name, slot, arity, hook, route, ...) [slot] = (Function)name##_##route,
#define SLOTS_OF(route) {{(Function)clGetPlatformIDs_##route, HOOKS(SLOT, route)}},
static const Driver entries[MAX_ROUTES] = {ROUTES(SLOTS_OF)};

static const Driver *new_route(const Driver *next, Duty duty) {
    int number = route_count++;
    if (number >= MAX_ROUTES) return NULL;
    Route *route = &routes[number];
    route->next = route->table = *next;
    for (int slot = 0; slot < SLOTS; slot++)
        if (entries[number].slots[slot] && next->slots[slot])
            route->table.slots[slot] = entries[number].slots[slot];
    route->duty = duty;
    return &route->table;
}

/* The hooks that pass calls on to these functions of a loader, or NULL if there are too many. */
static const Driver *hooks_before(const Driver *exported) { return new_route(exported, UNTRIED); }

/* ---- What a loader calls ---- */

/* ocl-icd up to 2.3.4 cuts OPENCL_LAYERS at its colons, in place. A second loader, and a child
 * process, would then find only the first layer. */
static struct { char *in_environment, *whole; } layers;

static void mend_layers(void) {
    if (layers.whole && getenv("OPENCL_LAYERS") == layers.in_environment)
        strcpy(layers.in_environment, layers.whole);
}

/* Records point into a loader and its drivers, and one that is unloaded shuts its layers down. */
static int32_t join_loader(void *loader, uint32_t count, const Driver *next, uint32_t *our_count,
                           const Driver **ours) {
    if (count < SLOTS || !next || !our_count || !ours || !(*ours = new_route(next, RECORDING)))
        return CL_INVALID_VALUE;
    *our_count = SLOTS;
    keep_loaded(loader);
    mend_layers();
    loaders++;
    return CL_SUCCESS;
}

int32_t clGetLayerInfo(uint32_t key, size_t size, void *value, size_t *needed) {
    uint32_t version = CL_LAYER_API_VERSION_100;
    if (key != CL_LAYER_API_VERSION || (value && size < sizeof version)) return CL_INVALID_VALUE;
    if (value) memcpy(value, &version, sizeof version);
    if (needed) *needed = sizeof version;
    return CL_SUCCESS;
}

int32_t clInitLayer(uint32_t count, const Driver *next, uint32_t *our_count, const Driver **ours) {
    return join_loader(__builtin_return_address(0), count, next, our_count, ours);
}

/* The loader in recent wheels of pyopencl passes over a layer that lacks these two. */
int32_t clInitLayerWithProperties(uint32_t count, const Driver *next, uint32_t *our_count,
                                  const Driver **ours, const void *properties) {
    return join_loader(__builtin_return_address(0), count, next, our_count, ours);
}

int32_t clDeinitLayer(void) {
    settings.attached = false;
    return CL_SUCCESS;
}

