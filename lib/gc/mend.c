#include "lib/gc/mend.h"

#include "lib/base/options.h"
#include "lib/heap/thread.h"
#include "lib/os/deputy.h"
#include "lib/os/inherit.h"
#include "lib/trace/slots.h"

static bool is_ours(const struct ph_space *space, struct ph_slots slots) {
    while (slots.from < slots.to && ph_is_mapped(ph_tag(space, slots.from)))
        slots.from++;
    return slots.from == slots.to;
}

/*
 * The heap changes meanwhile, but this changes no byte of it. Filling in blank pages would cost
 * memory, and so would pages that are shared with the program's own parent or child.
 */
static void mend(struct ph_pages *pages) {
    const struct ph_space *space = &ph_ordinary_space;
    if (!ph_may_collapse())
        return;
    for (size_t slot = 0; slot < ph_slot_count(space); slot += PH_CHUNK_SLOTS) {
        const struct ph_slots slots = {slot, slot + PH_CHUNK_SLOTS};
        const struct ph_range chunk = ph_addresses_of(space, slots);
        if (is_ours(space, slots) && ph_pages_are_own(&pages->pagemap, chunk))
            ph_collapse(chunk);
        ph_deputy_await_turn();
    }
}

bool ph_mend_start(void) {
    return ph_options.huge_pages != PH_HUGE_PAGES_NEVER && ph_deputy_start(PH_DEPUTY_SHARING, mend);
}
