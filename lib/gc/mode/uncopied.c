#include "lib/gc/mode/uncopied.h"

#include "lib/mark/ranges.h"
#include "lib/os/core/memory.h"
#include "lib/os/vm/inherit.h"
#include "lib/os/vm/pointer_filter.h"

struct reading {
    struct ph_pointer_filter filter;
    struct ph_roots *roots;
    const struct ph_page_reader *pages;
    const char *failure;
};

static void save_pointers(void *context, const size_t *offsets, size_t count) {
    struct reading *reading = context;
    uintptr_t pointers[PH_FILTER_BATCH];
    for (size_t index = 0; index < count; index++)
        pointers[index] = reading->filter.base + offsets[index];
    if (!ph_buffer_append(&reading->roots->kernel_values, pointers, count * sizeof *pointers))
        reading->failure = ph_reason_no_memory;
}

static void filter_bytes(void *context, const char *bytes, size_t size) {
    ph_filter_run(&((struct reading *)context)->filter, bytes, size, save_pointers, context);
}

static void read_scan_range(struct reading *reading, struct ph_scan_range range) {
    if (!ph_page_reader_visit(reading->pages, range, filter_bytes, reading))
        reading->failure = "some memory could not be read";
}

/* Reads all that the process has written in a range, whichever private mappings lie there now. */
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
        const uintptr_t end = ph_min(whole.to, to);
        for (struct ph_range part = {.to = ph_max(whole.from, from)}; part.to < end;) {
            part = (struct ph_range){part.to, end};
            part = is_in_heap ? part : ph_ranges_first_gap(excluded, part);
            read_scan_range(reading, (struct ph_scan_range){part.from, part.to, whole.access});
        }
    }
}

const char *ph_uncopied_read(const struct ph_uncopied *uncopied, struct ph_roots *roots,
                             const struct ph_space *space, const struct ph_page_reader *pages) {
    struct reading reading = {.roots = roots, .pages = pages};
    ph_filter_init(&reading.filter, ph_base(space), ph_slice_bytes(ph_slice_count(space)));
    for (size_t index = 0; index < uncopied->count; index++)
        read_range(&reading, space, uncopied->ranges[index]);

    /* The kernel takes a hugetlbfs page away from the clone if it has none to copy it to. */
    PH_FOR_EACH_ITEM (mapping, &roots->mappings)
        if (mapping->kind == PH_MAPPING_MEMORY)
            read_range(&reading, space, mapping->range);

    /* A plain root may be in memory of any kind, so it too is read now. */
    size_t kept = 0;
    PH_FOR_EACH_ITEM (item, &roots->scan_ranges) {
        const struct ph_scan_range range = *item;
        if (range.access >= PH_ACCESS_SHARED_MEMORY || range.access == PH_ACCESS_PLAIN)
            read_scan_range(&reading, range);
        else
            roots->scan_ranges.items[kept++] = range;
    }
    ph_vector_set_count(&roots->scan_ranges, kept);
    return reading.failure;
}

/* Returns the first page of `range` that is a root or lies in a block, or else the range's end. */
static uintptr_t first_page_to_read(const struct ph_roots *roots, const struct ph_space *space,
                                    struct ph_range range) {
    const uintptr_t root = ph_ranges_first_gap(&roots->excluded, range).from;
    for (uintptr_t at = range.from; at < root;
         at = ph_round_down(at, PH_SLICE_SIZE) + PH_SLICE_SIZE) {
        const size_t tag = ph_tag_at(space, (const void *)at);
        if (ph_is_taken(tag))
            return at;
        if (tag == PH_TAG_UNKNOWN && at - ph_base(space) > ph_slice_bytes(ph_slice_count(space)))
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
    /* A mapping with MADV_DONTFORK is missing from the clone. */
    PH_FOR_EACH_ITEM (mapping, &roots->mappings) {
        const uintptr_t page = first_page_to_read(roots, space, mapping->range);
        if (!mapping->shared && mapping->kind != PH_MAPPING_DEVICE && page < mapping->range.to &&
            !ph_is_page_mapped(page))
            fits &= add(uncopied, mapping->range);
    }
    static ph_mapping_vector details;
    const char *reason = ph_maps_read(&details, pages, true);
    PH_FOR_EACH_ITEM (mapping, &details)
        if (!reason && mapping->is_wiped_on_fork)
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

bool ph_uncopied_exclude(const struct ph_uncopied *uncopied, struct ph_roots *roots,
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
