#include "lib/mark/ranges.h"

#include "policies/arithmetic.h"

bool ph_ranges_add(ph_range_vector *ranges, struct ph_range range) {
    return range.from >= range.to || ph_vector_push(ranges, range);
}

/* One step of heapsort, which is used because qsort may call malloc. */
static void sift_down(struct ph_range *heap, size_t count, size_t at, struct ph_range range) {
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && heap[child + 1].from > heap[child].from;
        if (heap[child].from <= range.from)
            break;
        heap[at] = heap[child];
    }
    heap[at] = range;
}

static void sort(struct ph_range *all, size_t count) {
    size_t sorted = 1;
    while (sorted < count && all[sorted - 1].from <= all[sorted].from)
        sorted++;
    if (sorted >= count)
        return;
    for (size_t i = count / 2; i-- > 0;)
        sift_down(all, count, i, all[i]);
    while (count-- > 1) {
        const struct ph_range last = all[count];
        all[count] = all[0];
        sift_down(all, count, 0, last);
    }
}

void ph_ranges_normalize(ph_range_vector *ranges) {
    struct ph_range *all = ranges->items;
    const size_t count = ph_vector_count(ranges);
    sort(all, count);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++)
        if (kept && all[i].from <= all[kept - 1].to)
            all[kept - 1].to = ph_max(all[kept - 1].to, all[i].to);
        else
            all[kept++] = all[i];
    ph_vector_set_count(ranges, kept);
}

struct ph_range ph_ranges_first_gap(const ph_range_vector *ranges, struct ph_range within) {
    const struct ph_range *all = ranges->items;
    const size_t count = ph_vector_count(ranges);
    size_t next = 0;
    for (size_t high = count; next < high;) {
        const size_t middle = (next + high) / 2;
        if (all[middle].to <= within.from)
            next = middle + 1;
        else
            high = middle;
    }
    if (next < count && all[next].from <= within.from)
        within.from = ph_min(all[next++].to, within.to);
    if (next < count)
        within.to = ph_min(all[next].from, within.to);
    return within;
}

bool ph_ranges_add_gaps(ph_range_vector *gaps, const ph_range_vector *ranges,
                        struct ph_range within) {
    for (struct ph_range gap = {.to = within.from}; gap.to < within.to;) {
        gap = ph_ranges_first_gap(ranges, (struct ph_range){gap.to, within.to});
        if (!ph_ranges_add(gaps, gap))
            return false;
    }
    return true;
}

const struct ph_mapping *ph_mapping_from(const ph_mapping_vector *mappings, uintptr_t address) {
    const struct ph_mapping *all = mappings->items;
    size_t low = 0;
    for (size_t high = ph_vector_count(mappings); low < high;) {
        const size_t middle = (low + high) / 2;
        if (address >= all[middle].range.to)
            low = middle + 1;
        else
            high = middle;
    }
    return low < ph_vector_count(mappings) ? &all[low] : NULL;
}
