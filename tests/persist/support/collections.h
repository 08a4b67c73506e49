/* What the tests of a persistent heap's collection share. */
#pragma once

#include "lib/persist/collect/collection.h"
#include "tests/persist/support/graph.h"

extern struct ph_error error;

/* Uses the least memory, and saves after every step. */
#define FRUGAL ((struct ph_collection_settings){.step_effort = 256 * PH_KIB})
#define ROOMY ph_collection_settings(64 * PH_MIB, 0)

static inline struct ph_persistent *inside(phalloc_heap *heap) {
    return (struct ph_persistent *)heap;
}

/* Runs the collection to its end. On a failure, sets `error` and returns false. */
bool finish_collecting(phalloc_heap *heap);

/* Collects the file as the command does. The result is valid until the next call. */
const struct ph_collection *collect_file(struct ph_collection_settings settings);

/* Returns the file offset of a page of the latest commit, or of a snapshot. */
size_t offset_in_file(ph_page_id page, const char *snapshot);

static inline char *end_of_first_group(void) {
    return graph_base() + ph_slice_bytes(PH_GROUP_SLICES);
}

/* Allocates until a block ends there, where the heap does too. Returns how many came before it. */
size_t fill_to_the_end(phalloc_heap *heap);

static inline ph_page_id page_of(const void *address) {
    return ph_page_in(PH_STREAM_DATA, (size_t)((const char *)address - graph_base()) / PH_PAGE);
}
