#include "lib/mark/roots.h"

#include "lib/heap/space/backing.h"
#include "lib/heap/span/arena.h"
#include "lib/heap/thread/cache.h"
#include "lib/mark/ranges.h"
#include "lib/mark/slice_ranges.h"
#include "lib/os/kernel_roots/kernel_roots.h"
#include "lib/os/vm/dead_stack.h"
#include "lib/os/vm/mangling.h"

/* Without pagemap every page is read. This many unwritten bytes take a quarter of a second. */
#define MAX_BLANK_TO_READ (1024 * PH_MIB)

static struct ph_range range_of(const void *start, size_t size) {
    return (struct ph_range){(uintptr_t)start, (uintptr_t)start + size};
}

static bool has_metadata(size_t tag) {
    return tag != PH_TAG_FOREIGN;
}

/* The directory's older copies stay in: they have no addresses, and are smaller than the newest. */
static bool leave_out_heap(struct ph_buffer *excluded, const struct ph_space *space) {
    bool fits = ph_ranges_add(excluded, range_of(space, sizeof *space));
    if (space->directory_slices > PH_FIRST_DIRECTORY_SLICES)
        fits &= ph_ranges_add(
            excluded, (struct ph_range){(uintptr_t)ph_tags(space), (uintptr_t)space->index.top});
    for (struct ph_slice_range slices = {0}; ph_next_slice_range(space, ph_is_mapped, &slices);)
        fits &= ph_ranges_add(excluded, ph_addresses_of(space, slices));
    for (struct ph_slice_range slices = {0}; ph_next_slice_range(space, has_metadata, &slices);)
        fits &= ph_ranges_add(
            excluded, (struct ph_range){(uintptr_t)ph_metadata_block(space, slices.to - 1),
                                        (uintptr_t)(ph_metadata_block(space, slices.from) + 1)});
    for (struct ph_arena *arena = ph_first_arena(space); arena; arena = arena->next)
        fits &= ph_ranges_add(excluded, range_of(ph_cache_of(arena), sizeof(struct ph_cache)));
    return fits;
}

static size_t bytes_in_areas(void) {
    size_t total = 0;
    for (const struct ph_metadata_mapping *area = ph_metadata_mappings; area; area = area->next)
        total += area->size;
    return total;
}

/* The lists are themselves in areas. They agree only if none grew while they were being made. */
static const char *list_mappings_and_areas(struct ph_roots *roots,
                                           const struct ph_page_reader *pages, bool in_detail) {
    size_t before;
    do {
        before = bytes_in_areas();
        const char *reason = ph_maps_read(&roots->mappings, pages, in_detail);
        if (reason && before == bytes_in_areas())
            return reason;
        roots->excluded.length = 0;
        for (const struct ph_metadata_mapping *area = ph_metadata_mappings; area; area = area->next)
            if (!ph_ranges_add(&roots->excluded, range_of(area->data, area->size)))
                return ph_reason_no_memory;
    } while (before != bytes_in_areas());
    return NULL;
}

static size_t mapping_count(const struct ph_roots *roots) {
    return ph_vector_count(&roots->mappings);
}

const struct ph_mapping *ph_roots_mapping_from(const struct ph_roots *roots, uintptr_t address) {
    const struct ph_mapping *all = roots->mappings.items;
    size_t low = 0;
    for (size_t high = mapping_count(roots); low < high;) {
        const size_t middle = (low + high) / 2;
        if (address >= all[middle].range.to)
            low = middle + 1;
        else
            high = middle;
    }
    return low < mapping_count(roots) ? &all[low] : NULL;
}

const struct ph_mapping *ph_roots_mapping_at(const struct ph_roots *roots, uintptr_t address) {
    const struct ph_mapping *mapping = ph_roots_mapping_from(roots, address);
    return mapping && mapping->range.from <= address ? mapping : NULL;
}

static bool is_plain(const struct ph_mapping *mapping) {
    return mapping->kind < PH_MAPPING_FILE && mapping->readable && mapping->writable &&
           !mapping->shared && !mapping->has_fault_handler;
}

static bool leave_out_dead_stack(struct ph_roots *roots, const struct ph_space *space,
                                 const struct ph_page_reader *pages, struct ph_stack_state stack) {
    const struct ph_mapping *mapping = ph_roots_mapping_at(roots, stack.top);
    if (!mapping || !is_plain(mapping) || ph_is_mapped(ph_tag_at(space, (const void *)stack.top)))
        return true;
    return ph_ranges_add(&roots->excluded, ph_dead_stack(pages, mapping, stack));
}

/* A pointer may lie across the border of two mappings, as between a program's data and its bss. */
static bool add_region(struct ph_buffer *scan_ranges, struct ph_scan_range region) {
    struct ph_scan_range *last = NULL;
    if (scan_ranges->length)
        last = (struct ph_scan_range *)((char *)scan_ranges->area.data + scan_ranges->length) - 1;
    if (last && last->to == region.from) {
        if (last->access == region.access) {
            last->to = region.to;
            return true;
        }
        const size_t overlap = sizeof(void *) - 1;
        if (last->access > region.access)
            last->to += overlap;
        else
            region.from -= overlap;
    }
    return ph_buffer_append(scan_ranges, &region, sizeof region);
}

static const char *add_mapping(struct ph_roots *roots, const struct ph_page_reader *pages,
                               const struct ph_mapping *mapping, size_t *blank) {
    struct ph_scan_range whole;
    const char *reason = ph_mapping_scan_range(mapping, pages, &whole);
    if (reason)
        return reason;
    /* It is the program's even in the heap's slices, where the marker sees only private pages. */
    if (mapping->shared)
        return whole.from == whole.to || add_region(&roots->scan_ranges, whole)
                   ? NULL
                   : ph_reason_no_memory;
    size_t size = 0;
    for (struct ph_range part = {.to = whole.from}; part.to < whole.to;) {
        part = ph_ranges_first_gap(&roots->excluded, (struct ph_range){part.to, whole.to});
        size += part.to - part.from;
        if (part.from < part.to &&
            !add_region(&roots->scan_ranges,
                        (struct ph_scan_range){part.from, part.to, whole.access}))
            return ph_reason_no_memory;
    }
    *blank += ph_excess(size, mapping->written);
    return NULL;
}

/* A heap that lives in a file maps its own slices from that. */
static bool is_heaps_own(const struct ph_space *space, struct ph_mapping mapping) {
    if (space->backing->maps_file &&
        ph_is_mapped(ph_tag_at(space, (const void *)mapping.range.from)))
        mapping.kind = PH_MAPPING_ANONYMOUS;
    return is_plain(&mapping);
}

static const char *find_regions(struct ph_roots *roots, const struct ph_space *space,
                                const struct ph_page_reader *pages) {
    const struct ph_mapping *all = roots->mappings.items;
    size_t blank = 0;
    for (size_t i = 0; i < mapping_count(roots); i++) {
        const char *reason = add_mapping(roots, pages, &all[i], &blank);
        if (reason)
            return reason;
        if (is_heaps_own(space, all[i]) && !ph_ranges_add(&roots->plain, all[i].range))
            return ph_reason_no_memory;
    }
    if (pages->pagemap.descriptor < 0 && blank > MAX_BLANK_TO_READ)
        return "/proc/self/pagemap cannot be read, and the mappings are too sparse without it";
    return ph_check_shared_size(roots->scan_ranges.area.data,
                                roots->scan_ranges.length / sizeof(struct ph_scan_range));
}

struct guard_search {
    struct ph_buffer *found;
    const struct ph_page_reader *pages;
};

/* Where pagemap does not name guards, it lists swapped pages with them. Those can be read. */
static bool add_guards(void *context, struct ph_range range, bool resident) {
    (void)resident;
    const struct guard_search *search = context;
    if (search->pages->pagemap.reports_guards)
        return ph_ranges_add(search->found, range);
    const size_t size = ph_page_size();
    for (uintptr_t page = range.from; page < range.to; page += size) {
        char byte;
        if (!ph_page_reader_copy(search->pages, &byte, page, 1) &&
            !ph_ranges_add(search->found, (struct ph_range){page, page + size}))
            return false;
    }
    return true;
}

/* Guard pages leave no trace in the list of mappings. */
const char *ph_roots_find_guards(struct ph_roots *roots, const struct ph_space *space,
                                 const struct ph_page_reader *pages) {
    const bool has_pagemap = pages->pagemap.descriptor >= 0;
    if (!pages->pagemap.reports_guards && !ph_kernel_has_guards())
        return NULL;
    for (struct ph_slice_range slices = {0};
         ph_next_slice_range(space, has_pagemap ? ph_is_mapped : ph_is_taken, &slices);) {
        const struct ph_range range = ph_addresses_of(space, slices);
        if (has_pagemap ? !ph_pagemap_find(&pages->pagemap, range, PH_PAGES_GUARDS, add_guards,
                                           &(struct guard_search){&roots->altered, pages})
                        : ph_range_has_guard(range))
            return "the guard pages in the heap cannot be found";
    }
    ph_ranges_normalize(&roots->altered);
    return NULL;
}

static const char *find_altered(struct ph_roots *roots, const struct ph_space *space) {
    ph_ranges_normalize(&roots->plain);
    for (struct ph_slice_range slices = {0}; ph_next_slice_range(space, ph_is_mapped, &slices);) {
        const struct ph_range whole = ph_addresses_of(space, slices);
        for (struct ph_range part = {.to = whole.from}; part.to < whole.to;) {
            part = ph_ranges_first_gap(&roots->plain, (struct ph_range){part.to, whole.to});
            if (!ph_ranges_add(&roots->altered, part))
                return ph_reason_no_memory;
        }
    }
    return NULL;
}

const char *ph_roots_find(struct ph_roots *roots, const struct ph_space *space,
                          const struct ph_page_reader *pages, const struct ph_stack_state *stacks,
                          size_t count) {
    roots->scan_ranges.length = roots->altered.length = roots->held.length = roots->plain.length =
        0;
    if (!ph_mangling().is_known)
        return "this libc's setjmp disguises pointers in an unknown way";
    /* Only the details show a block on which a load would wait for a stopped thread. */
    const char *reason =
        ph_kernel_roots_find(&roots->held, &roots->sockets, &roots->handles_faults);
    if (!reason)
        reason = list_mappings_and_areas(roots, pages, roots->handles_faults);
    if (reason)
        return reason;
    bool fits = leave_out_heap(&roots->excluded, space);
    for (size_t i = 0; i < count; i++)
        fits &= leave_out_dead_stack(roots, space, pages, stacks[i]);
    if (!fits)
        return ph_reason_no_memory;
    ph_ranges_normalize(&roots->excluded);

    reason = find_regions(roots, space, pages);
    return reason ? reason : find_altered(roots, space);
}

bool ph_roots_cover(const struct ph_roots *roots, struct ph_scan_range added) {
    const struct ph_range range = {added.from, added.to};
    const struct ph_range gap = ph_ranges_first_gap(&roots->excluded, range);
    return gap.from == range.from && gap.to == range.to && ph_ranges_contain(&roots->plain, range);
}
