#include "lib/gc/mode/recollapse.h"

#include "lib/base/options.h"
#include "lib/heap/thread/thread.h"
#include "lib/mark/ranges.h"
#include "lib/os/process/marker_process.h"
#include "lib/os/vm/inherit.h"
#include "lib/os/vm/pagemap.h"

static bool is_all_mapped(const struct ph_space *space, struct ph_slice_range slices) {
    while (slices.from < slices.to && ph_is_mapped(ph_tag(space, slices.from)))
        slices.from++;
    return slices.from == slices.to;
}

/*
 * Collapses each chunk whose pages are all resident and private: filling in blank pages, or copying
 * those shared with a forked relative, would cost memory. A collapse changes no byte, so it is safe
 * while the program runs.
 */
static void recollapse(void *context) {
    (void)context;
    const struct ph_pagemap pagemap = ph_pagemap_open();
    const struct ph_space *space = &ph_ordinary_space;
    if (!ph_may_collapse())
        return;
    for (size_t slice = 0; slice < ph_slice_count(space); slice += PH_CHUNK_SLICES) {
        const struct ph_slice_range slices = {slice, slice + PH_CHUNK_SLICES};
        const struct ph_range chunk = ph_addresses_of(space, slices);
        if (is_all_mapped(space, slices) && ph_pages_are_exclusive(&pagemap, chunk))
            ph_collapse(chunk);
        ph_marker_process_yield();
    }
}

bool ph_recollapse_start(void) {
    return ph_options.huge_pages != PH_HUGE_PAGES_NEVER &&
           ph_marker_process_start(PH_MARKER_SHARES_MEMORY, recollapse, NULL);
}
