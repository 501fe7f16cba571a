/* Hash tables from one word to another, and labels. Callers hold `lock` for whatever is shared.
 *
 * Where memory runs out, a table forgets and a label comes short, which costs only names.
 */

typedef struct {
    struct { word key, value; } *entries;
    size_t capacity, used;
    size_t limit;           /* If not 0, it forgets everything once it holds this many. */
    void (*release)(word);  /* Called for each value that it lets go of. */
} Table;

/* Text for Python to parse: fields that each end in a zero byte. */
typedef struct { i64 references; char *text; size_t size; u64 hash; } Label;

static inline u64 mix(u64 hash, u64 value) {
    hash = (hash ^ value) * 0x9E3779B97F4A7C15u;
    return hash ^ hash >> 29;
}

static u64 mix_bytes(u64 hash, const void *bytes, size_t size) {
    const char *at = bytes;
    u64 piece;
    for (hash = mix(hash, size); size >= sizeof piece; size -= sizeof piece, at += sizeof piece) {
        memcpy(&piece, at, sizeof piece);
        hash = mix(hash, piece);
    }
    while (size--) hash = mix(hash, *at++);
    return hash;
}

static size_t place_of(Table *table, word key) {
    size_t mask = table->capacity - 1, at = mix(0, key) >> 20 & mask;
    while (table->entries[at].key && table->entries[at].key != key) at = (at + 1) & mask;
    return at;
}

/* 0 if there is none. */
static word table_get(Table *table, word key) {
    return table->capacity ? table->entries[place_of(table, key)].value : 0;
}

static void table_clear(Table *table) {
    for (size_t at = 0; table->release && at < table->capacity; at++)
        if (table->entries[at].value) table->release(table->entries[at].value);
    free(table->entries);
    table->entries = NULL;
    table->capacity = table->used = 0;
}

/* Entries whose value is 0 are left behind. */
static bool make_room(Table *table) {
    if (table->limit && table->used >= table->limit) table_clear(table);
    size_t live = 0, capacity = 64;
    for (size_t at = 0; at < table->capacity; at++) live += table->entries[at].value != 0;
    while (capacity < 3 * live) capacity *= 2;

    Table larger = {calloc(capacity, sizeof *table->entries), capacity, live, table->limit,
                    table->release};
    if (larger.entries == NULL) return false;
    for (size_t at = 0; at < table->capacity; at++)
        if (table->entries[at].value)
            larger.entries[place_of(&larger, table->entries[at].key)] = table->entries[at];
    free(table->entries);
    *table = larger;
    return true;
}

static void table_set(Table *table, word key, word value) {
    word old = value;
    if (key && (2 * table->used < table->capacity || make_room(table))) {
        size_t at = place_of(table, key);
        if (!table->entries[at].key && !value) return;
        table->used += !table->entries[at].key;
        old = table->entries[at].value;
        table->entries[at].key = key;
        table->entries[at].value = value;
    }
    if (old && table->release) table->release(old);
}

static word table_get_locked(Table *table, word key) {
    pthread_mutex_lock(&lock);
    word value = table_get(table, key);
    pthread_mutex_unlock(&lock);
    return value;
}

static void table_set_locked(Table *table, word key, word value) {
    pthread_mutex_lock(&lock);
    table_set(table, key, value);
    pthread_mutex_unlock(&lock);
}

static Label *hold(Label *label) {
    if (label) label->references++;
    return label;
}

/* An empty label at the start of a struct of this size. The caller holds it. */
static void *new_label(size_t struct_size) {
    Label *label = calloc(1, struct_size);
    return hold(label);
}

static void add_fields(Label *label, const char *fields, size_t size) {
    char *text = label && size ? realloc(label->text, label->size + size) : NULL;
    if (text == NULL) return;
    memcpy(text + label->size, fields, size);
    label->text = text, label->size += size, label->hash = mix_bytes(label->hash, fields, size);
}

__attribute__((format(printf, 2, 3)))
static void add_field(Label *label, const char *format, ...) {
    char *field;
    va_list values;
    va_start(values, format);
    int length = vasprintf(&field, format, values);
    va_end(values);
    if (length < 0) return;
    add_fields(label, field, length + 1);
    free(field);
}

/* Adds the text that a `clGet…Info` gives, or an empty field. */
static void add_answer(Label *label, const Driver *driver, int query, word handle, word key) {
    int32_t (*ask)(word, word, word, void *, size_t *) = (void *)driver->slots[query];
    size_t size = 0;
    char *text = handle && !ask(handle, key, 0, NULL, &size) ? calloc(1, size + 1) : NULL;
    add_field(label, "%s", text && !ask(handle, key, size, text, NULL) ? text : "");
    free(text);
}

static void drop(Label *label) {
    if (label && --label->references == 0) {
        free(label->text);
        free(label);
    }
}

static void drop_word(word label) { drop((Label *)label); }
