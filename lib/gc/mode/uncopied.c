#include "lib/gc/mode/uncopied.h"

#include "lib/mark/ranges.h"
#include "lib/os/core/memory.h"
#include "lib/os/vm/inherit.h"
#include "lib/os/vm/pointer_filter.h"

struct reading {
    struct ph_pointer_filter filter;
    struct ph_roots *roots;
    const struct ph_page_reader *pages;
    const char *doubt;
};

static void hold_pointers(void *context, const size_t *offsets, size_t count) {
    struct reading *reading = context;
    uintptr_t pointers[PH_FILTER_BATCH];
    for (size_t index = 0; index < count; index++)
        pointers[index] = reading->filter.base + offsets[index];
    if (!ph_buffer_append(&reading->roots->held, pointers, count * sizeof *pointers))
        reading->doubt = ph_reason_no_memory;
}

static void sift(void *context, const char *bytes, size_t size) {
    ph_filter_run(&((struct reading *)context)->filter, bytes, size, hold_pointers, context);
}

static void read_region(struct reading *reading, struct ph_scan_range region) {
    if (!ph_page_reader_visit(reading->pages, region, sift, reading))
        reading->doubt = "some memory could not be read";
}

/* All that the process has written there, wherever it is mapped by now. */
static void read_range(struct reading *reading, const struct ph_space *space,
                       struct ph_range range) {
    const ph_range_vector *excluded = &reading->roots->excluded;
    for (uintptr_t from = range.from, to; from < range.to; from = to) {
        const struct ph_mapping *mapping = ph_roots_mapping_from(reading->roots, from);
        if (!mapping || mapping->range.from >= range.to)
            return;
        from = ph_max(from, mapping->range.from);
        to = ph_min(mapping->range.to, range.to);
        struct ph_scan_range whole;
        if (mapping->shared || ph_mapping_scan_range(mapping, reading->pages, &whole) ||
            whole.from == whole.to)
            continue;
        const bool is_in_heap = ph_is_mapped(ph_tag_at(space, (const void *)from));
        for (struct ph_range part = {.to = from}; part.to < to;) {
            part = (struct ph_range){part.to, to};
            part = is_in_heap ? part : ph_ranges_first_gap(excluded, part);
            read_region(reading, (struct ph_scan_range){part.from, part.to, whole.access});
        }
    }
}

const char *ph_uncopied_read(const struct ph_uncopied *uncopied, struct ph_roots *roots,
                             const struct ph_space *space, const struct ph_page_reader *pages) {
    struct reading reading = {.roots = roots, .pages = pages};
    ph_filter_init(&reading.filter, ph_base(space), ph_slice_bytes(ph_slice_count(space)));
    for (size_t index = 0; index < uncopied->count; index++)
        read_range(&reading, space, uncopied->ranges[index]);

    /* The kernel takes a page of hugetlbfs away from the copy if it has no second one. */
    const struct ph_mapping *mappings = roots->mappings.items;
    for (size_t index = 0; index < ph_vector_count(&roots->mappings); index++)
        if (mappings[index].kind == PH_MAPPING_MEMORY)
            read_range(&reading, space, mappings[index].range);

    /* A range that the program has added may be anywhere, and is seldom large. */
    struct ph_scan_range *scan_ranges = roots->scan_ranges.items;
    size_t kept = 0;
    for (size_t index = 0; index < ph_vector_count(&roots->scan_ranges); index++) {
        const struct ph_scan_range region = scan_ranges[index];
        if (region.access >= PH_ACCESS_SHARED_MEMORY ||
            (region.access == PH_ACCESS_PLAIN && !ph_roots_cover(roots, region)))
            read_region(&reading, region);
        else if (region.access != PH_ACCESS_PLAIN)
            scan_ranges[kept++] = region;
    }
    ph_vector_set_count(&roots->scan_ranges, kept);
    return reading.doubt;
}

/* The first page of a mapping that is a root or in a block, or its end. */
static uintptr_t first_page_to_read(const struct ph_roots *roots, const struct ph_space *space,
                                    struct ph_range range) {
    const uintptr_t root = ph_ranges_first_gap(&roots->excluded, range).from;
    for (uintptr_t at = range.from; at < root;
         at = ph_round_down(at, PH_SLICE_SIZE) + PH_SLICE_SIZE) {
        const size_t tag = ph_tag_at(space, (const void *)at);
        if (ph_is_taken(tag))
            return at;
        if (tag == PH_TAG_FOREIGN && at - ph_base(space) > ph_slice_bytes(ph_slice_count(space)))
            break;
    }
    return ph_round_down(root, ph_page_size());
}

static bool add(struct ph_uncopied *uncopied, struct ph_range range) {
    if (uncopied->count == sizeof uncopied->ranges / sizeof *uncopied->ranges)
        return false;
    uncopied->ranges[uncopied->count++] = range;
    return true;
}

const char *ph_uncopied_find(struct ph_uncopied *uncopied, const struct ph_roots *roots,
                             const struct ph_space *space, const struct ph_page_reader *pages) {
    bool fits = true;
    const struct ph_mapping *mapping = roots->mappings.items;
    for (size_t left = ph_vector_count(&roots->mappings); left--; mapping++) {
        const uintptr_t page = first_page_to_read(roots, space, mapping->range);
        if (!mapping->shared && mapping->kind != PH_MAPPING_DEVICE && page < mapping->range.to &&
            !ph_is_page_mapped(page))
            fits &= add(uncopied, mapping->range);
    }
    static ph_mapping_vector details;
    const char *reason = ph_maps_read(&details, pages, true);
    mapping = details.items;
    for (size_t left = reason ? 0 : ph_vector_count(&details); left--; mapping++)
        if (mapping->is_wiped_on_fork)
            fits &= add(uncopied, mapping->range);
    return fits ? reason : "a copy would lack too many mappings";
}

bool ph_uncopied_is_within(const struct ph_uncopied *found, const struct ph_uncopied *read) {
    for (const struct ph_range *range = found->ranges; range < found->ranges + found->count;
         range++) {
        size_t index = 0;
        while (index < read->count &&
               (read->ranges[index].from > range->from || read->ranges[index].to < range->to))
            index++;
        if (index == read->count)
            return false;
    }
    return true;
}

bool ph_uncopied_leave_out(const struct ph_uncopied *uncopied, struct ph_roots *roots,
                           const struct ph_space *space) {
    const struct ph_range heap =
        ph_addresses_of(space, (struct ph_slice_range){0, ph_slice_count(space)});
    for (const struct ph_range *range = uncopied->ranges;
         range < uncopied->ranges + uncopied->count; range++)
        if (!ph_ranges_add(&roots->altered, (struct ph_range){ph_max(range->from, heap.from),
                                                              ph_min(range->to, heap.to)}))
            return false;
    ph_ranges_normalize(&roots->altered);
    return true;
}
