#include "lib/persist/collect/disk_scan.h"

#include "lib/mark/workers.h"
#include "policies/heap/padding.h"

enum {
    WORD = sizeof(uintptr_t),
    /*
     * Effort is counted in bytes scanned. A block, and a run that is out of sight, cost this more.
     */
    EFFORT_PER_BLOCK = 64,
    EFFORT_PER_RUN = 16 * 1024,
    /* A disk reads about this many in the time that it takes to fetch one page. */
    SLICES_PER_SEEK = 8,
    /* Up to here the sieve's batches cost more than they save. */
    MAX_SHORT_SIZE = 128,
    /* The places of aligned pointers in the result of ph_filter_sixteen. */
    ALIGNED = 1 << PH_FIFTH_BYTE | 1 << (PH_FIFTH_BYTE + WORD),
};
_Static_assert(PH_STACK_ITEMS >= PH_MAX_RUN_WORDS * PH_WORD_BITS, "a whole span may be grey");

bool ph_disk_scan_start(struct ph_disk_marker *marker) {
    marker->depth = marker->pending_count = marker->cursor = marker->effort = 0;
    marker->outside_from = ph_address_space_end() / 2;
    /* The last block may end where the heap does. */
    const size_t past_end = marker->progress.rules & PH_RULE_PAST_END ? 1 : 0;
    ph_filter_init(&marker->filter, marker->view.base,
                   ph_slice_bytes(marker->view.slices) + past_end);
    return (ph_metadata_reserve(&marker->stack, PH_STACK_ITEMS * sizeof(ph_mark_item)) &&
            ph_bitset_reserve(&marker->pending, marker->view.slices)) ||
           ph_view_fail_no_memory(&marker->view);
}

void ph_disk_scan_push_slice(struct ph_disk_marker *marker, size_t slice) {
    if (ph_bitset_has(&marker->pending, slice))
        return;
    ph_bitset_add(&marker->pending, slice, slice + 1);
    marker->pending_count++;
}

PH_INLINE struct ph_disk_marks *edit_marks(struct ph_disk_marker *marker,
                                           const struct ph_mark_entry *entry, size_t index) {
    return ph_mark_state_edit(&marker->work, ph_disk_marks_offset(marker, entry, index));
}

static void turn_grey(struct ph_disk_marker *marker, const struct ph_mark_entry *entry,
                      size_t index) {
    edit_marks(marker, entry, index)->grey |= ph_bit(index);
    ph_disk_scan_push_slice(marker, ph_mark_entry_first(entry));
}

static PH_NOINLINE void put_off_large(struct ph_disk_marker *marker,
                                      const struct ph_mark_entry *entry) {
    for (size_t slice = ph_mark_entry_first(entry);
         ph_disk_entry(marker, slice)->word == entry->word; slice++)
        ph_disk_scan_push_slice(marker, slice);
}

PH_INLINE void queue(struct ph_disk_marker *marker, const struct ph_mark_entry *entry,
                     size_t index) {
    if (PH_UNLIKELY(!entry->size))
        put_off_large(marker, entry);
    else if (marker->depth < PH_STACK_ITEMS &&
             ph_read_cache_has(&marker->window, ph_mark_entry_offset(entry, index) / PH_PAGE))
        ((ph_mark_item *)marker->stack.data)[marker->depth++] = ph_mark_item_of(entry, index);
    else
        turn_grey(marker, entry, index);
}

void ph_disk_scan_push_block(struct ph_disk_marker *marker, const struct ph_mark_entry *entry,
                             size_t index) {
    queue(marker, entry, index);
}

PH_INLINE void mark_in(struct ph_disk_marker *marker, const struct ph_mark_entry *entry,
                       size_t place) {
    const size_t index = ph_mark_entry_index(entry, place);
    if (!(ph_disk_unreached(marker, entry, index) & ph_bit(index)))
        return;
    edit_marks(marker, entry, index)->unreached &= ~ph_bit(index);
    marker->progress.reached.blocks++;
    marker->progress.reached.bytes += ph_disk_block_size(marker, entry);
    /* A held block was observed when the pointer past its end was. */
    if (PH_UNLIKELY(marker->observe) &&
        (marker->scanning || marker->progress.stage != PH_DISK_STAGE_HELD))
        marker->observe(ph_mark_entry_offset(entry, index), marker->scanning);
    queue(marker, entry, index);
}

/* The lead of a run's first block lies in the slice before. */
static PH_NOINLINE void mark_next_run(struct ph_disk_marker *marker, size_t place) {
    const struct ph_mark_entry *next = ph_disk_entry(marker, (place >> PH_SLICE_SHIFT) + 1);
    if (place >= next->origin)
        mark_in(marker, next, place);
}

/* Marks the block that has this last byte, or has the held blocks' stage do that. */
static PH_NOINLINE void mark_by_end(struct ph_disk_marker *marker, size_t last) {
    const struct ph_mark_entry *entry = ph_disk_entry(marker, last >> PH_SLICE_SHIFT);
    const size_t index = ph_mark_entry_index(entry, last);
    if (marker->progress.held_by != PH_HELD_PAST_END ||
        marker->progress.stage != PH_DISK_STAGE_ROOTS) {
        mark_in(marker, entry, last);
    } else if (ph_disk_unreached(marker, entry, index) & ph_bit(index)) {
        *(uint64_t *)ph_mark_state_edit(&marker->work, ph_disk_held_offset(marker, entry, index)) |=
            ph_bit(index);
        if (PH_UNLIKELY(marker->observe))
            marker->observe(ph_mark_entry_offset(entry, index), marker->scanning);
    }
}

PH_INLINE void mark(struct ph_disk_marker *marker, size_t place) {
    if (PH_UNLIKELY(place % PH_SLICE_SIZE >= PH_SLICE_SIZE - PH_MAX_LEAD))
        mark_next_run(marker, place);
    if (marker->progress.rules & PH_RULE_PAST_END && place % PH_MIN_ALIGNMENT == 0 && place)
        mark_by_end(marker, place - 1);
    const struct ph_mark_entry *entry = ph_disk_entry(marker, place >> PH_SLICE_SHIFT);
    const size_t lead = entry->lead;
    mark_in(marker, entry, place);
    /* A block's lead is also the end of the one before, and may be all that points to either. */
    if (PH_UNLIKELY(lead))
        mark_in(marker, entry, place - lead);
}

void ph_disk_scan_mark(struct ph_disk_marker *marker, size_t place) {
    marker->scanning = 0;
    mark(marker, place);
}

static void mark_places(void *marker, const size_t *places, size_t count) {
    for (size_t index = 0; index < count; index++)
        mark(marker, places[index]);
}

/* Six letters and two zeroes make such a number too. */
static PH_NOINLINE void note_outside(struct ph_disk_marker *marker, uintptr_t value, size_t place) {
    bool is_text = true;
    for (uintptr_t rest = value; rest; rest >>= 8)
        is_text &= (uint8_t)rest >= ' ' && (uint8_t)rest <= '~';
    if (!is_text && value - marker->filter.base > marker->filter.extent &&
        marker->progress.stage < PH_DISK_STAGE_COUNT && !marker->progress.outside_words++)
        marker->progress.first_outside = place;
}

PH_INLINE void look_outside(struct ph_disk_marker *marker, const char *bytes, size_t place) {
    uintptr_t value;
    memcpy(&value, bytes, sizeof value);
    if (PH_UNLIKELY(value - marker->outside_from < marker->outside_from))
        note_outside(marker, value, place);
}

/* False if there may be pointers that are not aligned, or are mangled. */
PH_INLINE bool scan_aligned(struct ph_disk_marker *marker, const char *bytes, size_t size) {
    unsigned fifths = 0, mangled = 0;
    for (size_t at = 0; at < size; at += sizeof(ph_sixteen_bytes)) {
        const unsigned found = ph_filter_sixteen(&marker->filter, bytes + at);
        fifths |= found;
        mangled |= ph_filter_sixteen_mangled(&marker->filter, bytes + at);
        for (size_t word = 0; found && word < 2; word++) {
            const size_t place = ph_filter_offset(&marker->filter, bytes + at + word * WORD);
            if (place < marker->filter.extent)
                mark(marker, place);
        }
    }
    return !(fifths & ~(unsigned)ALIGNED) && !mangled;
}

/* Within one page. */
PH_INLINE void scan_bytes(struct ph_disk_marker *marker, const char *bytes, size_t place,
                          size_t size) {
    for (size_t at = 0; at < size; at += WORD)
        look_outside(marker, bytes + at, place + at);
    if (marker->progress.rules & PH_RULE_ALIGNED)
        scan_aligned(marker, bytes, size);
    else if (size > MAX_SHORT_SIZE || !scan_aligned(marker, bytes, size))
        ph_filter_run(&marker->filter, bytes, size, mark_places, marker);
}

/* For a pointer that starts in one page and ends in the next. A blank page may have its zeroes. */
static void scan_seam(struct ph_disk_marker *marker, size_t place) {
    char seam[2][WORD - 1] = {0};
    for (size_t side = 0; side < 2; side++) {
        const char *page = ph_read_cache_page(&marker->window, place / PH_PAGE - 1 + side);
        if (page)
            memcpy(seam[side], side ? page : page + PH_PAGE - sizeof *seam, sizeof *seam);
    }
    ph_filter_run(&marker->filter, (const char *)seam, sizeof seam, mark_places, marker);
}

/* A part of a block that ends at `end`. */
static PH_NOINLINE void scan_pages(struct ph_disk_marker *marker, size_t from, size_t to,
                                   size_t end) {
    while (from < to) {
        const size_t size = ph_min(to - from, PH_PAGE - from % PH_PAGE);
        const char *page = ph_read_cache_page(&marker->window, from / PH_PAGE);
        if (page)
            scan_bytes(marker, page + from % PH_PAGE, from, size);
        from += size;
        if (from < end && !(marker->progress.rules & PH_RULE_ALIGNED))
            scan_seam(marker, from);
    }
}

PH_INLINE void scan_item(struct ph_disk_marker *marker, ph_mark_item item) {
    const size_t place = item >> PH_ITEM_SHIFT, size = item % (1 << PH_ITEM_SHIFT);
    marker->scanning = place;
    marker->effort += size + EFFORT_PER_BLOCK;
    if (PH_UNLIKELY(place % PH_PAGE + size > PH_PAGE)) {
        scan_pages(marker, place, place + size, place + size);
        return;
    }
    const char *page = ph_read_cache_page(&marker->window, place / PH_PAGE);
    if (PH_LIKELY(page))
        scan_bytes(marker, page + place % PH_PAGE, place, size);
}

static void scan_slice_of_large(struct ph_disk_marker *marker, const struct ph_mark_entry *entry,
                                size_t slice) {
    const size_t block = ph_mark_entry_offset(entry, 0);
    marker->scanning = block;
    marker->effort += PH_SLICE_SIZE;
    scan_pages(marker, ph_max(block, ph_slice_bytes(slice)), ph_slice_bytes(slice + 1),
               block + ph_disk_block_size(marker, entry));
}

/* From the highest down, so that the lowest comes off the stack first. */
static void take_grey(struct ph_disk_marker *marker, const struct ph_mark_entry *entry) {
    ph_mark_item *stack = marker->stack.data;
    for (size_t first = entry->words * (size_t)PH_WORD_BITS; first;) {
        first -= PH_WORD_BITS;
        const struct ph_disk_marks *marks =
            ph_mark_state_at(&marker->work, ph_disk_marks_offset(marker, entry, first));
        const uint64_t grey = marks->grey;
        if (!grey)
            continue;
        edit_marks(marker, entry, first)->grey = 0;
        size_t top = marker->depth += ph_count_bits(grey);
        PH_FOR_EACH_BIT (bit, grey)
            stack[--top] = ph_mark_item_of(entry, first + bit);
    }
}

static void take_pending(struct ph_disk_marker *marker) {
    size_t slice = ph_bitset_next(&marker->pending, marker->cursor);
    if (slice == PH_NO_BIT)
        slice = ph_bitset_next(&marker->pending, 0);
    ph_bitset_remove(&marker->pending, slice);
    if (!--marker->pending_count)
        ph_bitset_clear(&marker->pending);
    marker->cursor = slice;
    if (marker->pending_count > marker->view.slices / SLICES_PER_SEEK)
        ph_read_cache_prefetch(&marker->window, slice * PH_UNIT_PAGES, true);
    marker->effort += EFFORT_PER_RUN;
    const struct ph_mark_entry *entry = ph_disk_entry(marker, slice);
    if (entry->size)
        take_grey(marker, entry);
    else if (entry->words)
        scan_slice_of_large(marker, entry, slice);
}

bool ph_disk_scan_drain(struct ph_disk_marker *marker, size_t until) {
    const ph_mark_item *stack = marker->stack.data;
    while (marker->effort < until) {
        if (PH_LIKELY(marker->depth))
            scan_item(marker, stack[--marker->depth]);
        else if (marker->pending_count)
            take_pending(marker);
        else
            return true;
    }
    return false;
}

void ph_disk_scan_flush_stack(struct ph_disk_marker *marker) {
    while (marker->depth) {
        const size_t place =
            ((const ph_mark_item *)marker->stack.data)[--marker->depth] >> PH_ITEM_SHIFT;
        const struct ph_mark_entry *entry = ph_disk_entry(marker, place >> PH_SLICE_SHIFT);
        turn_grey(marker, entry, ph_mark_entry_index(entry, place));
    }
}
