#include "lib/gc/mode/tracking.h"

#include "lib/heap/thread/thread.h"
#include "lib/mark/ranges.h"
#include "lib/os/core/clock.h"
#include "lib/os/core/memory.h"

/* The quickest of this many faults is unlikely to have been interrupted. */
enum { FAULT_SAMPLES = 4 };

static struct ph_space *const space = &ph_primary_space;

bool ph_tracking_is_open(const struct ph_tracking *tracking) {
    return ph_write_tracker_is_open(&tracking->tracker) &&
           ph_kept_fd_is_open(&tracking->pagemap_descriptor);
}

void ph_tracking_close(struct ph_tracking *tracking) {
    ph_write_tracker_close(&tracking->tracker);
    ph_kept_fd_close(&tracking->pagemap_descriptor);
}

/* Returns whether a range holds blocks so short that the marker expects no fault in them. */
static bool has_short_blocks(struct ph_range range) {
    for (uintptr_t at = ph_round_down(range.from, PH_SLICE_SIZE); at < range.to;
         at += PH_SLICE_SIZE) {
        const ph_slice slice = ph_slice_of(space, (const void *)at);
        if (ph_is_span(ph_tag(space, slice)) &&
            ph_span_class(ph_run_info(space, ph_run_first(space, slice)))->size <
                PH_MIN_MPROTECT_SIZE)
            return true;
    }
    return false;
}

const char *ph_tracking_check(const struct ph_mark_pause *pause) {
    if (pause->roots->has_userfaultfd)
        return "the program has a userfaultfd of its own";
    if (pause->pages->mem_fd < 0 || !pause->pages->pagemap.has_scan_ioctl)
        return "the kernel is older than 6.9, or the process is not dumpable";
    PH_FOR_EACH_ITEM (range, &pause->roots->altered)
        if (has_short_blocks(*range))
            return "the program has protected a page of small blocks";
    return NULL;
}

/* Times the first write to a clean page. Returns 0 if there is no memory to try that on. */
static uint64_t measure_fault_cost(const struct ph_tracking *tracking) {
    volatile char *page = ph_map(ph_page_size());
    if (!page)
        return 0;
    const struct ph_range range = {(uintptr_t)page, (uintptr_t)page + ph_page_size()};
    uint64_t cost = UINT64_MAX;
    *page = 1;
    ph_write_tracker_register(&tracking->tracker, range);
    for (int sample = 0; sample < FAULT_SAMPLES; sample++) {
        ph_pagemap_write_protect(&tracking->pagemap, range, PH_PAGES_DIRTY, NULL, NULL);
        const uint64_t start = ph_now();
        *page = 1;
        cost = ph_min(cost, ph_now() - start);
    }
    ph_unmap((void *)page, ph_page_size());
    return cost;
}

const char *ph_tracking_open(struct ph_tracking *tracking, const struct ph_mark_pause *pause) {
    const struct ph_pagemap *pagemap = &pause->pages->pagemap;
    const char *reason = ph_tracking_check(pause);
    if (!reason && !ph_can_read_protected(pause->pages))
        reason = "the kernel will not read protected pages";
    if (!reason)
        reason = ph_write_tracker_open(&tracking->tracker, pagemap);
    if (!reason && !ph_kept_fd_dup(&tracking->pagemap_descriptor, pagemap->descriptor))
        reason = "no descriptor is spare";
    if (reason)
        return reason;
    tracking->pagemap = *pagemap;
    tracking->pagemap.descriptor = tracking->pagemap_descriptor.number;
    tracking->fault_cost = measure_fault_cost(tracking);
    for (struct ph_slice_range slices = {0}; ph_next_slice_range(space, ph_is_mapped, &slices);)
        ph_write_tracker_register(&tracking->tracker, ph_addresses_of(space, slices));
    return NULL;
}
