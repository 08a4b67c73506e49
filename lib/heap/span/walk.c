#include "lib/heap/span/walk.h"

#include "lib/heap/span/large.h"
#include "lib/heap/span/span.h"

bool ph_walk_next_run(const struct ph_space *space, struct ph_run *run) {
    const size_t count = ph_slice_count(space);
    ph_slice slice = run->first + run->length;
    while (slice < count && ph_tag(space, slice) == PH_TAG_FOREIGN)
        slice++;
    if (slice >= count)
        return false;
    /* Busy slices are between runs, and have no length of their own. */
    const size_t tag = ph_tag(space, slice);
    *run = (struct ph_run){slice, tag == PH_TAG_BUSY ? 1 : ph_run_length(space, slice), tag};
    return true;
}

void ph_walk_bitmap(const struct ph_space *space, const struct ph_run_info *span, uint64_t *words) {
    const ph_slice first = span->first;
    const size_t count = ph_span_words(span);
    for (size_t word = 0; word < count; word++)
        words[word] = *ph_used_word(space, first, word);
    PH_FOR_EACH_BIT (word, atomic_load(&span->remote_words) & ph_bits_below(count))
        words[word] &= ~ph_remote_bits(space, span->first, word);
}

struct ph_run_contents ph_walk_contents(const struct ph_space *space, struct ph_run run) {
    if (ph_holds_large_block(space, run.first))
        return (struct ph_run_contents){1, ph_large_size(space, run.first)};
    if (!ph_is_span(run.tag))
        return (struct ph_run_contents){0};
    const struct ph_run_info *span = ph_run_info(space, run.first);
    struct ph_run_contents contents = {span->used, ph_span_class(span)->size};
    PH_FOR_EACH_BIT (word, atomic_load(&span->remote_words))
        contents.count -= ph_count_bits(ph_remote_bits(space, span->first, word));
    return contents;
}

void *ph_walk_next_block(const struct ph_space *space, struct ph_run run, const void *after) {
    if (ph_holds_large_block(space, run.first))
        return after ? NULL : ph_large_block(space, run.first);
    if (!ph_is_span(run.tag))
        return NULL;
    const struct ph_run_info *span = ph_run_info(space, run.first);
    const char *start = ph_slice_address(space, run.first);
    const size_t next =
        after ? ph_class_block_at(ph_span_class(span), (size_t)((const char *)after - start)) + 1
              : 0;

    uint64_t mask = ~(ph_bit(next) - 1);
    for (size_t word = next / PH_WORD_BITS; word < ph_span_words(span); word++, mask = UINT64_MAX) {
        const uint64_t bits = *ph_used_word(space, run.first, word) &
                              ~ph_remote_bits(space, span->first, word) & mask;
        if (bits)
            return ph_span_block(space, span, word * PH_WORD_BITS + ph_lowest_bit(bits));
    }
    return NULL;
}
