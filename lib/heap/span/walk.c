#include "lib/heap/span/walk.h"

#include "lib/heap/span/span.h"

bool ph_walk_next_run(const struct ph_space *space, struct ph_run *run) {
    for (ph_slice slice = run->first + run->length; slice < ph_slice_count(space); slice++) {
        const size_t tag = ph_tag(space, slice);
        if (tag == PH_TAG_UNKNOWN)
            continue;
        /* Busy slices are between runs, and have no length of their own. */
        *run = (struct ph_run){slice, tag == PH_TAG_BUSY ? 1 : ph_run_length(space, slice), tag};
        return true;
    }
    return false;
}

void ph_walk_bitmap(const struct ph_space *space, const struct ph_run_info *span, uint64_t *words) {
    const ph_slice first = span->first;
    const size_t count = ph_span_words(span);
    for (size_t word = 0; word < count; word++)
        words[word] = *ph_used_word(space, first, word);
    PH_FOR_EACH_BIT (word, atomic_load(&span->remote_words) & ph_bits_below(count))
        words[word] &= ~ph_remote_bits(space, span->first, word);
}
