#include "lib/gc/mode/tracking.h"

#include "lib/heap/space/hooks.h"
#include "lib/heap/thread/thread.h"
#include "lib/mark/ranges.h"

struct ph_tracking ph_tracking;

static struct ph_space *const space = &ph_ordinary_space;
static struct ph_tracker *const tracker = &ph_tracking.tracker;
static struct ph_kept_fd kept_pagemap;

const char ph_reason_closed[] = "the program has closed its descriptor";

bool ph_tracking_is_open(void) {
    return ph_tracker_is_open(tracker) && ph_kept_fd_is_open(&kept_pagemap);
}

void ph_tracking_close(void) {
    ph_tracker_close(tracker);
    ph_kept_fd_close(&kept_pagemap);
}

static void cover(void *address, size_t size) {
    const struct ph_range range = {(uintptr_t)address, (uintptr_t)address + size};
    if (ph_tracker_is_open(tracker))
        ph_tracker_register(tracker, range);
}

static bool has_short_block(struct ph_range range) {
    for (uintptr_t at = ph_round_down(range.from, PH_SLICE_SIZE); at < range.to;
         at += PH_SLICE_SIZE) {
        const ph_slice slice = ph_slice_of(space, (const void *)at);
        if (ph_is_span(ph_tag(space, slice)) &&
            ph_span_class(ph_run_info(space, ph_run_first(space, slice)))->size <
                PH_MIN_PROTECTED_SIZE)
            return true;
    }
    return false;
}

static const char *obstacle(const struct ph_mark_pause *pause) {
    if (pause->roots->handles_faults)
        return "the program has a userfaultfd of its own";
    if (pause->pages->memory < 0 || !pause->pages->pagemap.scans)
        return "the kernel is older than 6.9, or the process is not dumpable";
    const ph_range_vector *altered = &pause->roots->altered;
    for (size_t index = 0; index < ph_vector_count(altered); index++)
        if (has_short_block(altered->items[index]))
            return "the program has protected a page of small blocks";
    return NULL;
}

const char *ph_tracking_open(const struct ph_mark_pause *pause) {
    const struct ph_pagemap *pagemap = &pause->pages->pagemap;
    const char *reason = obstacle(pause);
    if (!reason && !ph_page_reader_can_force(pause->pages))
        reason = "the kernel will not read protected pages";
    if (!reason)
        reason = ph_tracker_open(tracker, pagemap);
    if (!reason && !ph_kept_fd_dup(&kept_pagemap, pagemap->descriptor))
        reason = "no descriptor is spare";
    if (reason)
        return reason;
    ph_tracking.pagemap = *pagemap;
    ph_tracking.pagemap.descriptor = kept_pagemap.number;
    ph_hooks.mapped = cover;
    for (struct ph_slice_range slices = {0}; ph_next_slice_range(space, ph_is_mapped, &slices);)
        ph_tracker_register(tracker, ph_addresses_of(space, slices));
    return NULL;
}

const char *ph_tracking_check(const struct ph_mark_pause *pause) {
    return ph_tracking_is_open() ? obstacle(pause) : ph_reason_closed;
}
