/* Compares the bytes that a program uploads with those of its earlier uploads and downloads.
 *
 * A few words of each transfer make its fingerprint, and the latest transfer with the same one is
 * its twin. That can prove two transfers different. Only a hash of both whole ranges shows them to
 * be equal, since one element may be all that changed. So some of each caller's twins are
 * hashed, as far as a budget allows. Nothing of the bytes leaves this file.
 */

typedef enum { UPLOADING, DOWNLOADED } Handover;

/* `Likeness` of model/timeline.py, which says what each means. */
enum { CONTENT_UNKNOWN, CONTENT_NEW, CONTENT_ALIKE, CONTENT_EQUAL, CONTENT_UNIFORM, CONTENT_CHANGED };

enum {
    SAMPLED_WORDS = 16,
    SMALL = SAMPLED_WORDS * sizeof(u64), /* The fingerprint of so few bytes is their hash. */
    CONTENTS = 8192,
    CALLERS = 1024,
    LONGEST_GAP = 32,
    BUDGET_PERCENT = 2,
    LEAST_BYTES_PER_NS = 8, /* What a hash is expected to cost. What it did cost is then counted. */
};

typedef struct {
    u64 fingerprint, digest; /* The digest is that of the latest twin that was hashed, or 0. */
    i64 id;
    u64 downloader;          /* The caller, if the latest twin was a download. */
    bool unpaired;           /* The digest has not been compared with any other yet. */
} Content;

typedef struct {
    u64 key;
    i64 transfers, next_check;
    bool sends_back; /* What it downloads has been seen to go up again. */
} Caller;

static Content contents[CONTENTS];
static Caller callers[CALLERS];
static i64 loaded_ns;
static atomic_llong hashed_ns;

/* It guards the tables. Nobody waits for it: a thread that finds it taken compares nothing. */
static atomic_flag comparing = ATOMIC_FLAG_INIT;

__attribute__((constructor)) static void start_budget(void) { loaded_ns = now_ns(); }

static u64 word_at(const char *bytes) {
    u64 value;
    memcpy(&value, bytes, sizeof value);
    return value;
}

/* `flat` says whether all the words that it looked at are the same. */
static u64 fingerprint_of(const char *bytes, size_t size, bool *flat) {
    *flat = size > SMALL;
    if (size <= SMALL) return mix_bytes(1, bytes, size);
    u64 sampled[SAMPLED_WORDS], last = size / sizeof(u64) - 1;
    for (int i = 0; i < SAMPLED_WORDS; i++) {
        sampled[i] = word_at(bytes + last * i / (SAMPLED_WORDS - 1) * sizeof(u64));
        *flat &= sampled[i] == sampled[0];
    }
    return mix_bytes(size, sampled, sizeof sampled);
}

/* Eight lanes keep the multiplier busy. Each step is one to one, so no single change is missed. */
static u64 digest_of(const char *bytes, size_t size) {
    u64 lanes[8] = {0};
    for (; size >= sizeof lanes; size -= sizeof lanes, bytes += sizeof lanes) {
#pragma GCC unroll 8
        for (int i = 0; i < 8; i++) {
            u64 product = (lanes[i] ^ word_at(bytes + i * sizeof(u64))) * 0xD6E8FEB86659FD93u;
            lanes[i] = product << 31 | product >> 33;
        }
    }
    return mix_bytes(mix_bytes(0, lanes, sizeof lanes), bytes, size) | 1;
}

static bool affordable(size_t size) {
    i64 budget_ns = (now_ns() - loaded_ns) * BUDGET_PERCENT / 100;
    return hashed_ns + (i64)(size / LEAST_BYTES_PER_NS) <= budget_ns;
}

static Caller *caller_of(u64 key) {
    Caller *caller = &callers[key % CALLERS];
    if (caller->key != key) *caller = (Caller){.key = key};
    return caller;
}

/* Whether this transfer is one of the caller's to be hashed, at the cost of so many bytes. */
static bool is_due(Caller *caller, size_t size) {
    if (++caller->transfers < caller->next_check || !affordable(size)) return false;
    /* The gaps vary, so as not to keep step with a loop. */
    i64 longest = caller->transfers < 2 * LONGEST_GAP ? caller->transfers / 2 + 1 : LONGEST_GAP;
    caller->next_check = caller->transfers + 1 + mix(1, caller->transfers) % longest;
    return true;
}

/* Makes `latest` the entry of its fingerprint. Returns whether its bytes are to be hashed. */
static bool replace_twin(Content *twin, Content latest, u64 caller, size_t size, bool flat) {
    Content *entry = &contents[latest.fingerprint % CONTENTS];
    *twin = entry->fingerprint == latest.fingerprint ? *entry : (Content){0};
    if (!latest.downloader && !twin->downloader)
        latest.digest = twin->digest, latest.unpaired = twin->unpaired;
    *entry = latest;

    if (size <= SMALL) return false;
    if (latest.downloader) return caller_of(caller)->sends_back && is_due(caller_of(caller), 2 * size);
    if (twin->downloader) {
        caller_of(twin->downloader)->sends_back = true;
        return twin->digest; /* The download has paid for both. */
    }
    return twin->unpaired ? affordable(size) : (twin->id || flat) && is_due(caller_of(caller), size);
}

static void keep_digest(Content latest, u64 digest, bool unpaired) {
    if (atomic_flag_test_and_set(&comparing)) return;
    Content *entry = &contents[latest.fingerprint % CONTENTS];
    if (entry->id == latest.id) entry->digest = digest, entry->unpaired = unpaired;
    atomic_flag_clear(&comparing);
}

/* Call it inside the program's call, once the driver has accepted the range, and without `lock`. */
static void note_comparison(Node *node, Handover how, const char *bytes, size_t size) {
    if (bytes == NULL || size == 0 || atomic_flag_test_and_set(&comparing)) return;
    bool flat;
    u64 caller = mix(node->site.caller ? node->site.caller->hash : 0, size) | 1ull << 63;
    Content twin, latest = {fingerprint_of(bytes, size, &flat), .id = node->record.id};
    if (how == DOWNLOADED) latest.downloader = caller;
    bool to_hash = replace_twin(&twin, latest, caller, size, flat);
    atomic_flag_clear(&comparing);

    int likeness = !twin.id && !flat ? CONTENT_NEW : size <= SMALL ? CONTENT_EQUAL : CONTENT_ALIKE;
    if (to_hash) {
        i64 began = now_ns();
        bool uniform = flat && memcmp(bytes, bytes + sizeof(u64), size - sizeof(u64)) == 0;
        u64 digest = uniform ? word_at(bytes) << 2 | 2 : digest_of(bytes, size);
        keep_digest(latest, digest, !twin.digest && !uniform);
        i64 took_ns = now_ns() - began;
        hashed_ns += took_ns;
        NOTE_FIGURE(node, hashing_ns, took_ns);
        if (twin.digest) likeness = digest == twin.digest ? CONTENT_EQUAL : CONTENT_CHANGED;
        if (uniform && !twin.downloader) likeness = CONTENT_UNIFORM;
    }
    if (how == UPLOADING && twin.id) NOTE_FIGURE(node, twin, twin.id);
    if (how == UPLOADING) NOTE_FIGURE(node, likeness, likeness);
}
