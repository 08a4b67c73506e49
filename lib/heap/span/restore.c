#include "lib/heap/span/restore.h"

#include "lib/heap/span/span_lists.h"

void ph_restore_free(struct ph_space *space, ph_slice from, ph_slice to) {
    ph_lock(&space->lock);
    ph_extent_add(space, from, to, PH_TAG_RELEASED);
    ph_unlock(&space->lock);
}

void ph_restore_large(struct ph_space *space, ph_slice first, ph_slice length, uint16_t offset,
                      enum ph_kind kind) {
    struct ph_run_info *run = ph_run_info(space, first);
    run->kind = (uint8_t)kind;
    run->needed_slices = length;
    run->offset = offset;
    ph_run_restore(space, first, length, PH_TAG_LARGE);
}

void ph_restore_span(struct ph_arena *arena, ph_slice first, size_t size_class,
                     const uint64_t *words) {
    struct ph_space *space = arena->space;
    struct ph_run_info *span = ph_span_start(space, (struct ph_grant){.first = first}, size_class);
    span->kind = (uint8_t)arena->kind;
    for (size_t word = 0; word < ph_span_words(span); word++) {
        *ph_used_word(space, first, word) = words[word];
        span->used = (uint16_t)(span->used + ph_count_bits(words[word]));
    }
    ph_span_set_live(space, span);
    ph_span_adopt(arena, span);
    ph_span_note_taken(arena, span, (size_t)span->used * ph_classes[size_class].size);
    ph_run_restore(space, first, ph_classes[size_class].span_slices,
                   ph_span_tag(arena, size_class));
}
