#include "lib/heap/image.h"

#include "lib/heap/arena.h"
#include "lib/heap/cache.h"
#include "lib/heap/shelf.h"

#include <string.h>

enum ph_map_result ph_image_start(struct ph_space *space, struct ph_image *image, uintptr_t base,
                                  ph_slot slots) {
    ph_lock(&space->lock);
    space->image = image;
    space->is_exact = true;
    image->file_end = slots;
    const enum ph_map_result result = ph_space_start_at(space, base, slots);
    ph_unlock(&space->lock);
    return result;
}

void ph_image_note_source(const struct ph_space *space, const void *block, size_t size) {
    const size_t page_size = PH_SLOT_SIZE / PH_SOURCE_PAGES;
    const size_t from = (uintptr_t)block - ph_base(space);
    const size_t to = ph_min(from + size, ph_slot_bytes(space->image->file_end));
    for (size_t page = from / page_size; page * page_size < to; page++) {
        const size_t slot = page / PH_SOURCE_PAGES;
        const uint16_t bit = (uint16_t)ph_bit(page % PH_SOURCE_PAGES);
        struct ph_record *record = ph_record(space, slot);
        struct ph_record *first = ph_ledger(space, slot)->records;
        /* Loading first keeps the line shared between threads. */
        if (!(atomic_load(&record->source_pages) & bit))
            atomic_fetch_or(&record->source_pages, bit);
        if (!atomic_load(&first->ledger_has_sources))
            atomic_store(&first->ledger_has_sources, true);
    }
}

static void empty_arena(struct ph_arena *arena) {
    struct ph_cache *cache = ph_cache_of(arena);
    memset(&cache->bins, 0, sizeof cache->bins);
    memset(cache->history, 0, sizeof cache->history);
    cache->stack_used = cache->growth = cache->earned = 0;
    arena->inbox = 0;
    arena->idle_bytes = arena->published_idle = 0;
    memset(&arena->empties, 0, sizeof *arena - offsetof(struct ph_arena, empties));
}

void ph_image_end(struct ph_space *space) {
    for (struct ph_arena *arena = ph_first_arena(space); arena; arena = arena->next)
        empty_arena(arena);
    ph_space_end(space);
}

void ph_image_restore_free(struct ph_space *space, ph_slot from, ph_slot to) {
    ph_lock(&space->lock);
    ph_extent_add(space, from, to, PH_TAG_RELEASED);
    ph_unlock(&space->lock);
}

void ph_image_restore_large(struct ph_space *space, ph_slot first, ph_slot length, uint16_t offset,
                            enum ph_kind kind) {
    struct ph_record *record = ph_record(space, first);
    record->kind = (uint8_t)kind;
    record->asked = length;
    record->offset = offset;
    ph_run_restore(space, first, length, PH_TAG_LARGE);
}

void ph_image_restore_span(struct ph_arena *attic, ph_slot first, size_t size_class,
                           const uint64_t *words) {
    struct ph_space *space = attic->space;
    struct ph_record *span = ph_span_start(space, (struct ph_grant){.first = first}, size_class);
    span->kind = (uint8_t)attic->kind;
    for (size_t word = 0; word < ph_span_words(span); word++) {
        *ph_used_word(space, first, word) = words[word];
        span->used = (uint16_t)(span->used + ph_count_bits(words[word]));
    }
    ph_span_set_live(space, span);
    ph_shelf_adopt(attic, span);
    ph_shelf_note_taken(attic, span, (size_t)span->used * ph_classes[size_class].size);
    ph_run_restore(space, first, ph_classes[size_class].span_slots, ph_span_tag(attic, size_class));
}

bool ph_image_seek_room(struct ph_space *space, struct ph_shape shape) {
    ph_lock(&space->lock);
    const bool has_room = ph_extent_find(space, PH_TAG_RELEASED, shape) ||
                          ph_extent_find(space, PH_TAG_RESIDENT, shape);
    ph_unlock(&space->lock);
    return !has_room && space->image->restore_more(space->image);
}
