#include "lib/heap/watch.h"

#include <string.h>

static size_t size_for(size_t extent) {
    return ph_round_up(sizeof(struct ph_watch) + extent / PH_MIN_ALIGNMENT / 8, ph_page_size());
}

/* Each is at least twice the last, which bounds the addresses that the old ones keep. */
bool ph_watch_start(struct ph_space *space, struct ph_watch **watch) {
    const size_t extent = ph_slot_bytes(ph_slot_count(space));
    if (!*watch || (*watch)->extent < extent) {
        struct ph_watch *larger = ph_map(size_for(2 * extent));
        if (!larger)
            return false;
        larger->extent = 2 * extent;
        *watch = larger;
    }
    atomic_store_explicit(&space->watch, *watch, memory_order_release);
    return true;
}

void ph_watch_end(struct ph_space *space) {
    struct ph_watch *watch = atomic_exchange(&space->watch, NULL);
    if (!watch)
        return;
    const size_t size = size_for(watch->extent), page = ph_page_size();
    const bool is_released = ph_release_pages((char *)watch + page, size - page);
    memset((void *)watch->freed, 0, (is_released ? page : size) - sizeof *watch);
}
