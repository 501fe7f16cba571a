/* Whether the bytes of a transfer have passed between host and device before. */
#ifndef BENCHLIB_CONTENT_H
#define BENCHLIB_CONTENT_H

#include <stddef.h>
#include <stdint.h>

/* DOWNLOADING is a download that does not block, so its bytes have yet to come. */
typedef enum { UPLOADING, DOWNLOADED, DOWNLOADING } Handover;

/* `Likeness` of model/timeline.py, which says what each means. */
enum { CONTENT_UNKNOWN, CONTENT_NEW, CONTENT_ALIKE, CONTENT_EQUAL, CONTENT_UNIFORM, CONTENT_CHANGED };

typedef struct { int64_t twin, likeness, hashing_ns; } Comparison;

/* Call it inside the program's call, once the driver has accepted the range. It needs no lock. */
__attribute__((visibility("hidden"))) Comparison
compare_content(Handover how, int64_t id, uint64_t caller, const void *bytes, size_t size);

#endif
