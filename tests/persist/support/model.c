#include "tests/persist/support/model.h"

#include <malloc.h>

static void fill(struct slot *slot, void *block, size_t size, uint64_t seed) {
    REQUIRE(block);
    *slot = (struct slot){paint(block, size, seed), size, seed, .references = 1};
}

static void change_slot(phalloc_heap *heap, struct choices *choices, struct slot *slot) {
    const size_t size = 1 + choose(choices, one_in(choices, 16) ? 600000 : 3000);
    const uint64_t seed = choose(choices, UINT32_MAX);
    const size_t kind = choose(choices, 8);
    if (!slot->block) {
        fill(slot, allocate(heap, size), size, seed);
    } else if (kind == 0) {
        slot->references = phalloc_retain(slot->block);
    } else if (kind < 4) {
        slot->block[slot->mark_at] ^= slot->mark;
        slot->mark_at = choose(choices, slot->size);
        slot->block[slot->mark_at] ^= slot->mark = (unsigned char)seed;
    } else if (kind == 4 && slot->references == 1) {
        fill(slot, realloc(slot->block, size), size, seed);
    } else if (!(slot->references = phalloc_release(slot->block, NULL))) {
        *slot = (struct slot){0};
    }
}

void change_at_random(phalloc_heap *heap, struct choices *choices, size_t changes) {
    struct table *table = phalloc_root_get(heap, "table");
    if (!table)
        succeeds(
            phalloc_root_set(heap, "table", table = phalloc_heap_calloc(heap, 1, sizeof *table)));
    while (changes--)
        change_slot(heap, choices, &table->slots[choose(choices, SLOTS)]);
    table->round++;
}

const struct table *check_blocks(phalloc_heap *heap) {
    static unsigned char copy[600000];
    const struct table *table = root(heap, "table");
    for (const struct slot *slot = table->slots; slot < table->slots + SLOTS; slot++) {
        if (!slot->block)
            continue;
        memcpy(copy, slot->block, slot->size);
        copy[slot->mark_at] ^= slot->mark;
        REQUIRE(is_painted(copy, slot->size, slot->seed));
        REQUIRE(phalloc_references(slot->block) == slot->references);
        REQUIRE(malloc_usable_size(slot->block) >= slot->size);
    }
    return table;
}
