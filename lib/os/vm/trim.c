#include "lib/os/vm/trim.h"

#include "lib/os/core/memory.h"
#include "lib/os/core/syscall.h"
#include "lib/os/process/parallel.h"
#include "lib/os/process/sandbox.h"
#include "policies/arithmetic.h"

#include <sys/mman.h>

enum {
    /* Walking this many takes three times as long as starting a task, or longer. */
    MAPPINGS_PER_JOB = 256,
    /*
     * A mapping that fills a query by itself is left whole: the walk would cost more than it saves.
     */
    PAGES_PER_QUERY = 128,
    /* A pointer's zero bytes may lie in a page that has since been dropped. */
    OVERLAP = sizeof(void *) - 1,
};

/* mincore takes about a tenth of a second for this much. */
#define MAX_FOR_MINCORE (64 * 1024 * PH_MIB)

/* gVisor takes ten times as long to read this much as to list the mappings. */
#define MIN_BLANK_TO_SPLIT (16 * PH_MIB)

/* Consecutive mappings, of which those before `mapping` are done. */
struct walk {
    struct ph_mapping *mapping, *end;
};

static void make_blank(struct ph_mapping *mapping) {
    mapping->contents = (struct ph_range){mapping->range.to, mapping->range.to};
}

static bool add_pages(void *context, struct ph_range pages, bool resident) {
    (void)resident;
    struct walk *walk = context;
    while (walk->mapping < walk->end && walk->mapping->range.to <= pages.from)
        walk->mapping++;
    for (struct ph_mapping *each = walk->mapping; each < walk->end && each->range.from < pages.to;
         each++) {
        const bool is_first = each->contents.from == each->contents.to;
        const uintptr_t to = ph_min(pages.to + OVERLAP, each->range.to);
        each->contents.from =
            ph_clamp(ph_excess(pages.from, OVERLAP), each->range.from, each->contents.from);
        each->contents.to = is_first ? to : ph_max(to, each->contents.to);
    }
    return true;
}

static void trim_by_scan(struct walk walk, const struct ph_pagemap *pagemap) {
    for (struct ph_mapping *each = walk.mapping; each < walk.end; each++)
        make_blank(each);
    const uintptr_t end = walk.end[-1].range.to;
    for (uintptr_t at = walk.mapping->range.from; at < end;) {
        const uintptr_t start = at;
        at = ph_pagemap_find_first(pagemap, (struct ph_range){start, end}, PH_PAGES_COPIED_OR_ZERO,
                                   PAGES_PER_QUERY * ph_page_size(), add_pages, &walk);
        while (walk.mapping < walk.end && walk.mapping->range.to <= at)
            walk.mapping++;
        /* The query has failed, or has not got beyond one mapping. */
        if (at < end && (at == start || walk.mapping->range.from <= start)) {
            walk.mapping->contents = walk.mapping->range;
            at = walk.mapping++->range.to;
        }
    }
}

struct jobs {
    ph_mapping_vector *mappings;
    const struct ph_pagemap *pagemap;
};

static void trim_some(void *context, size_t index) {
    const struct jobs *jobs = context;
    struct ph_mapping *first = jobs->mappings->items + index * MAPPINGS_PER_JOB;
    const struct ph_mapping *end = jobs->mappings->items + ph_min((index + 1) * MAPPINGS_PER_JOB,
                                                                  ph_vector_count(jobs->mappings));
    while (first < end) {
        struct walk walk = {first, first};
        while (walk.end < end && walk.end->wants_trimming)
            walk.end++;
        if (walk.end > first)
            trim_by_scan(walk, jobs->pagemap);
        first = walk.end + 1;
    }
}

/* Without pagemap, as after setuid. smaps has shown which mappings are wholly blank. */
static void trim_by_mincore(ph_mapping_vector *mappings) {
    if (!ph_sandbox_allows(PH_FACILITY_RESIDENCY))
        return;
    PH_FOR_EACH_ITEM (mapping, mappings) {
        const size_t size = mapping->range.to - mapping->range.from;
        if (!mapping->wants_trimming || mapping->kind > PH_MAPPING_MAIN_STACK ||
            !mapping->written || mapping->written > size / 2 || size > MAX_FOR_MINCORE)
            continue;
        make_blank(mapping);
        if (!ph_resident_pages_find(mapping->range, add_pages,
                                    &(struct walk){mapping, mapping + 1}))
            mapping->contents = mapping->range;
    }
    /*
     * mincore takes a swapped page for a blank one. The stopped program has swapped none back in.
     */
    if (ph_process_may_be_swapped())
        PH_FOR_EACH_ITEM (mapping, mappings)
            if (mapping->wants_trimming)
                mapping->contents = mapping->range;
}

/*
 * Narrows `contents` to those of its parts that smaps shows as written. A page that is locked on
 * fault splits a mapping, and has no other effect.
 */
static void trim_to_written_parts(struct ph_mapping *mapping) {
    enum { PARTS = 16 }; /* the smallest usual limit on locked memory is 16 pages */
    static ph_mapping_vector parts;
    const struct ph_range whole = mapping->contents;
    const size_t page = ph_page_size(), step = ph_round_up((whole.to - whole.from) / PARTS, page);
    const uintptr_t first = ph_round_up(whole.from, page) + step;
    for (uintptr_t at = first; at + page < whole.to; at += step)
        PH_RAW_SYSCALL(SYS_mlock2, at, page, MLOCK_ONFAULT);
    const bool is_listed = ph_maps_read_details(&parts);
    PH_RAW_SYSCALL(SYS_munlock, first, ph_round_down(whole.to, page) - first);

    make_blank(mapping);
    uintptr_t covered = whole.from;
    PH_FOR_EACH_ITEM (part, &parts) {
        if (covered >= whole.to || part->range.from > covered || part->range.to <= covered)
            continue;
        const struct ph_range pages = {covered, ph_min(part->range.to, whole.to)};
        if (part->written)
            add_pages(&(struct walk){mapping, mapping + 1}, pages, false);
        covered = pages.to;
    }
    if (!is_listed || covered < whole.to)
        mapping->contents = whole;
}

static size_t size_of_contents(const struct ph_mapping *mapping) {
    return mapping->contents.to - mapping->contents.from;
}

/* Where mincore tells nothing, as under gVisor. Reading a blank page there makes it resident. */
static void trim_by_splitting(struct ph_mapping *mapping) {
    if (!mapping->wants_trimming || mapping->kind != PH_MAPPING_ANONYMOUS || !mapping->written ||
        mapping->is_locked || size_of_contents(mapping) < mapping->range.to - mapping->range.from)
        return;
    for (size_t before = SIZE_MAX; size_of_contents(mapping) < before / 4 * 3;) {
        before = size_of_contents(mapping);
        if (ph_excess(before, mapping->written) >= MIN_BLANK_TO_SPLIT &&
            ph_sandbox_allows(PH_FACILITY_SPLITTING))
            trim_to_written_parts(mapping);
    }
}

void ph_trim_mappings(ph_mapping_vector *mappings, const struct ph_pagemap *pagemap) {
    if (pagemap->descriptor < 0) {
        trim_by_mincore(mappings);
        PH_FOR_EACH_ITEM (mapping, mappings)
            trim_by_splitting(mapping);
    }
    if (!pagemap->has_scan_ioctl)
        return;
    size_t wanted = 0;
    PH_FOR_EACH_ITEM (mapping, mappings)
        wanted += mapping->wants_trimming;
    const size_t count = (ph_vector_count(mappings) + MAPPINGS_PER_JOB - 1) / MAPPINGS_PER_JOB;
    ph_run_in_parallel(trim_some, &(struct jobs){mappings, pagemap}, count,
                       ph_excess(wanted / MAPPINGS_PER_JOB, 1));
}
