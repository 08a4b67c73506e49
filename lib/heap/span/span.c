#include "lib/heap/span/span.h"

#include "lib/heap/span/live.h"

#include <string.h>

/* Returns a bit for each page that bytes `from` up to `to` of the span lie on. */
static uint64_t pages_of(const struct ph_run_info *span, size_t from, size_t to) {
    return ph_bits_between(from >> span->page_shift, ((to - 1) >> span->page_shift) + 1);
}

struct ph_run_info *ph_span_start(const struct ph_space *space, struct ph_grant grant,
                                  size_t size_class) {
    struct ph_run_info *span = ph_run_info(space, grant.first);
    PH_ASSERT(!span->owner);
    span->first = grant.first;
    span->size_class = (uint8_t)size_class;
    span->state = PH_RUN_UNAVAILABLE;
    span->used = span->review_at = 0;
    span->purged = false;
    /* The word is zero already, but a page that is read before it is written faults twice. */
    *ph_used_word(space, grant.first, 0) = 0;

    const size_t bytes = ph_span_bytes(span);
    const size_t min_page = ph_max(ph_page_size(), bytes / PH_WORD_BITS);
    span->page_shift = (uint8_t)(ph_log2(min_page - 1) + 1);
    span->touched_pages = pages_of(span, 0, bytes);
    if (!grant.populated && grant.fresh_from < grant.fresh_to)
        span->touched_pages &= ~pages_of(span, ph_slice_bytes(grant.fresh_from - grant.first),
                                         ph_slice_bytes(grant.fresh_to - grant.first));
    return span;
}

void ph_span_clear_live(const struct ph_space *space, const struct ph_run_info *span, size_t word,
                        uint64_t bits) {
    PH_FOR_EACH_BIT (bit, bits)
        ph_clear_live(space, ph_span_block(space, span, word * PH_WORD_BITS + bit));
}

void ph_span_set_live(const struct ph_space *space, const struct ph_run_info *span) {
    for (size_t word = 0; word < ph_span_words(span); word++)
        PH_FOR_EACH_BIT (bit, *ph_used_word(space, span->first, word))
            ph_set_live(space, ph_span_block(space, span, word * PH_WORD_BITS + bit));
}

static void note_touched(struct ph_space *space, struct ph_run_info *span, size_t from, size_t to) {
    const uint64_t fresh = pages_of(span, from, to) & ~span->touched_pages;
    span->touched_pages |= fresh;
    if (span->purged && fresh)
        ph_add(&space->refaulted_bytes, ph_count_bits(fresh) << span->page_shift);
}

static void fill_descending(void **out, size_t count, char *highest, size_t size) {
    ph_address_pair pair = {(uintptr_t)highest, (uintptr_t)highest - size};
    size_t done = 0;
#pragma GCC unroll 4
    for (; done + 2 <= count; done += 2, pair -= 2 * size)
        memcpy(out + done, &pair, sizeof pair);
    if (done < count)
        out[done] = (void *)pair[0];
}

void ph_span_take(struct ph_space *space, struct ph_run_info *span, void **end, size_t count) {
    PH_ASSERT(count && span->used + count <= ph_span_class(span)->span_blocks);
    const size_t size = ph_span_class(span)->size;
    const ph_slice first = span->first;
    char *const start = ph_slice_address(space, first);
    void **const stop = end - count;
    void **out = end;

    /* The lowest free bits are all real blocks, so the bits past the last need no mask. */
    for (size_t word = 0; out != stop; word++) {
        uint64_t *used = ph_used_word(space, first, word);
        char *const word_start = start + word * PH_WORD_BITS * size;
        uint64_t free = ~*used;
        if (!free)
            continue;
        const size_t lowest = ph_lowest_bit(free);
        if (free == UINT64_MAX << lowest) {
            /* No gaps, as in any span that is new or was empty. */
            const size_t length = ph_min(PH_WORD_BITS - lowest, (size_t)(out - stop));
            out -= length;
            fill_descending(out, length, word_start + (lowest + length - 1) * size, size);
            free &= ~ph_bits_below(lowest + length);
        } else {
            for (; free && out != stop; free &= free - 1)
                *--out = word_start + ph_lowest_bit(free) * size;
        }
        __atomic_store_n(used, ~free, __ATOMIC_RELAXED);
    }
    span->used = (uint16_t)(span->used + count);
    ph_note_change(space, span, first);
    note_touched(space, span, (size_t)((char *)end[-1] - start),
                 (size_t)((char *)*stop - start) + size);
}

void *ph_span_take_one(struct ph_space *space, struct ph_run_info *span,
                       struct ph_byte_range *nonzero) {
    const uint64_t touched_before = space->maps_file ? UINT64_MAX : span->touched_pages;
    void *block = NULL;
    ph_span_take(space, span, &block + 1, 1);
    if (space->is_strict)
        ph_set_live(space, block);
    if (!nonzero)
        return block;

    const size_t size = ph_span_class(span)->size;
    const size_t offset = (size_t)((char *)block - ph_slice_address(space, span->first));
    const uint64_t pages = touched_before & pages_of(span, offset, offset + size);
    *nonzero = (struct ph_byte_range){0};
    if (pages) {
        nonzero->from = ph_excess(ph_lowest_bit(pages) << span->page_shift, offset);
        nonzero->to = ph_min(((ph_log2(pages) + 1) << span->page_shift) - offset, size);
    }
    return block;
}

bool ph_span_is_used_within(const struct ph_space *space, const struct ph_run_info *span,
                            size_t from, size_t to) {
    const size_t low = ph_class_block_at(ph_span_class(span), from);
    const size_t high = ph_class_block_at(ph_span_class(span), to - 1);
    uint64_t mask = ~(ph_bit(low) - 1);
    for (size_t word = low / PH_WORD_BITS; word < high / PH_WORD_BITS; word++, mask = UINT64_MAX)
        if (*ph_used_word(space, span->first, word) & mask)
            return true;
    return *ph_used_word(space, span->first, high / PH_WORD_BITS) & mask & (2 * ph_bit(high) - 1);
}

static uint64_t merged_pages(const struct ph_run_info *span) {
    uint64_t pages = 0;
    PH_FOR_EACH_BIT (quarter, span->merged_quarters)
        pages |= pages_of(span, quarter * PH_QUARTER_SIZE, (quarter + 1) * PH_QUARTER_SIZE);
    return pages;
}

void ph_span_set_merged(struct ph_space *space, struct ph_run_info *span, uint8_t quarters,
                        bool is_merged) {
    PH_ASSERT((span->merged_quarters & quarters) == (is_merged ? 0 : quarters));
    __atomic_store_n(&span->merged_quarters, span->merged_quarters ^ quarters, __ATOMIC_RELAXED);
    span->touched_pages |= merged_pages(span);
    if (is_merged)
        space->has_merged = true;
    const size_t bytes = ph_count_bits(quarters) * PH_QUARTER_SIZE;
    ph_add(&space->merged_bytes, is_merged ? bytes : -bytes);
}

uint64_t ph_span_empty_pages(const struct ph_space *space, const struct ph_run_info *span) {
    /* The usual case when a whole heap is trimmed. */
    if (ph_span_bytes(span) - (size_t)span->used * ph_span_class(span)->size <
        (size_t)1 << span->page_shift)
        return 0;
    uint64_t empty = 0;
    PH_FOR_EACH_BIT (page, span->touched_pages & ~merged_pages(span)) {
        const size_t from = page << span->page_shift;
        const size_t to = (page + 1) << span->page_shift;
        empty |= (uint64_t)!ph_span_is_used_within(space, span, from, to) << page;
    }
    return empty;
}

size_t ph_span_release_pages(struct ph_space *space, struct ph_run_info *span, uint64_t pages) {
    ph_assert_held(&space->purge_lock);
    PH_ASSERT(!(pages & ~ph_span_empty_pages(space, span)));
    char *const start = ph_slice_address(space, span->first);
    size_t released = 0;
    while (pages) {
        /* One call covers each gap between pages that stay, its untouched pages included. */
        const size_t from = ph_lowest_bit(pages);
        const uint64_t survivors = span->touched_pages & ~pages & ~ph_bits_below(from);
        const uint64_t gap = survivors ? pages & ph_bits_below(ph_lowest_bit(survivors)) : pages;
        pages &= ~gap;

        const size_t length = ph_log2(gap) + 1 - from;
        if (ph_release_pages(start + (from << span->page_shift), length << span->page_shift)) {
            span->touched_pages &= ~gap;
            span->purged = true;
            released += ph_count_bits(gap) << span->page_shift;
            space->releases++;
        }
    }
    return released;
}
