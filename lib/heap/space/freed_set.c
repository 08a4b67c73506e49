#include "lib/heap/space/freed_set.h"

#include <string.h>

static size_t size_for(size_t extent) {
    return ph_round_up(sizeof(struct ph_freed_set) + extent / PH_MIN_ALIGNMENT / 8, ph_page_size());
}

/* A new set is at least twice as large as the last, which bounds what the old ones keep mapped. */
bool ph_freed_set_start(struct ph_space *space, struct ph_freed_set **freed_set) {
    const size_t extent = ph_slice_bytes(ph_slice_count(space));
    if (!*freed_set || (*freed_set)->extent < extent) {
        struct ph_freed_set *larger = ph_map(size_for(2 * extent));
        if (!larger)
            return false;
        larger->extent = 2 * extent;
        *freed_set = larger;
    }
    atomic_store_explicit(&space->freed_set, *freed_set, memory_order_release);
    return true;
}

void ph_freed_set_end(struct ph_space *space) {
    struct ph_freed_set *freed_set = atomic_exchange(&space->freed_set, NULL);
    if (!freed_set)
        return;
    const size_t size = size_for(freed_set->extent), page = ph_page_size();
    const bool is_released = ph_release_pages((char *)freed_set + page, size - page);
    memset((void *)freed_set->freed, 0, (is_released ? page : size) - sizeof *freed_set);
}
