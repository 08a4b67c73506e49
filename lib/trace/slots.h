/* Stretches of a space's slots whose tags are in some set. */
#pragma once

#include "lib/heap/space.h"
#include "lib/os/area.h"

/* In a span or a large block. */
static inline bool ph_is_taken(size_t tag) {
    return tag != PH_TAG_FOREIGN && tag < PH_TAG_BUSY;
}

struct ph_slots {
    size_t from, to;
};

/* Moves on to the next stretch. It starts zeroed. */
PH_INLINE bool ph_next_slots(const struct ph_space *space, bool (*is_wanted)(size_t tag),
                             struct ph_slots *slots) {
    const size_t count = ph_slot_count(space);
    const uint8_t *tags = ph_tags(space);
    size_t slot = slots->to;
    while (slot < count && !is_wanted(tags[slot]))
        slot++;
    slots->from = slot;
    while (slot < count && is_wanted(tags[slot]))
        slot++;
    slots->to = slot;
    return slots->from < slots->to;
}

static inline struct ph_range ph_addresses_of(const struct ph_space *space, struct ph_slots slots) {
    return (struct ph_range){(uintptr_t)ph_slot_address(space, slots.from),
                             (uintptr_t)ph_slot_address(space, slots.to)};
}
