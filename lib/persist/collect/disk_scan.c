#include "lib/persist/collect/disk_scan.h"

#include "lib/mark/pointer_rule.h"

enum {
    WORD = sizeof(uintptr_t),
    /* The extra effort, in bytes scanned, of starting on a block and on a pending run. */
    EFFORT_PER_BLOCK = 64,
    EFFORT_PER_RUN = 16 * 1024,
    /* A disk reads about this many consecutive slices in the time of one seek. */
    SLICES_PER_SEEK = 8,
    /* Up to this block size, the pointer filter's batches cost more than they save. */
    MAX_SHORT_SIZE = 128,
};
_Static_assert(PH_STACK_ITEMS >= PH_MAX_RUN_WORDS * PH_WORD_BITS, "a whole span may be grey");

bool ph_disk_scan_start(struct ph_disk_marker *marker) {
    marker->depth = marker->pending_count = marker->cursor = marker->effort = 0;
    marker->awaits_peers = marker->progress.peers;
    marker->is_idle = false;
    marker->outside_from = ph_address_space_end() / 2;
    /* The last block may end where the heap does. */
    const size_t past_end = marker->progress.rules & PH_RULE_PAST_END ? 1 : 0;
    ph_filter_init(&marker->filter, marker->view.base,
                   ph_slice_bytes(marker->view.slices) + past_end);
    return (ph_vector_reserve(&marker->stack, PH_STACK_ITEMS) &&
            ph_bitset_reserve(&marker->pending, marker->view.slices)) ||
           ph_error_no_memory(marker->view.error);
}

void ph_disk_scan_push_slice(struct ph_disk_marker *marker, size_t slice) {
    if (ph_bitset_has(&marker->pending, slice))
        return;
    ph_bitset_insert(&marker->pending, slice);
    marker->pending_count++;
}

static size_t held_at(const struct ph_disk_marker *marker, const struct ph_mark_entry *entry,
                      size_t index) {
    return marker->layout.held + (entry->word + index / PH_WORD_BITS) * sizeof(uint64_t);
}

void ph_disk_scan_hold(struct ph_disk_marker *marker, size_t offset) {
    if (offset >= ph_slice_bytes(marker->view.slices))
        return;
    const struct ph_mark_entry *entry = ph_disk_entry_at(marker, offset);
    const size_t index = ph_mark_entry_index(entry, offset);
    *(uint64_t *)ph_mark_state_edit(&marker->state, held_at(marker, entry, index)) |= ph_bit(index);
}

static void turn_grey(struct ph_disk_marker *marker, const struct ph_mark_entry *entry,
                      size_t index) {
    ph_disk_edit_marks(marker, entry, index)->grey |= ph_bit(index);
    ph_disk_scan_push_slice(marker, ph_mark_entry_first(entry));
}

static PH_NOINLINE void push_large(struct ph_disk_marker *marker,
                                   const struct ph_mark_entry *entry) {
    for (size_t slice = ph_mark_entry_first(entry);
         marker->entries.items[slice].word == entry->word; slice++)
        ph_disk_scan_push_slice(marker, slice);
}

PH_INLINE void push(struct ph_disk_marker *marker, const struct ph_mark_entry *entry,
                    size_t index) {
    if (PH_UNLIKELY(!entry->size))
        push_large(marker, entry);
    else if (marker->depth < PH_STACK_ITEMS &&
             ph_read_cache_has(&marker->cache, ph_mark_entry_offset(entry, index) / PH_PAGE))
        marker->stack.items[marker->depth++] = ph_mark_item_of(entry, index);
    else
        turn_grey(marker, entry, index);
}

void ph_disk_scan_push_block(struct ph_disk_marker *marker, const struct ph_mark_entry *entry,
                             size_t index) {
    push(marker, entry, index);
}

PH_INLINE void mark_in(struct ph_disk_marker *marker, const struct ph_mark_entry *entry,
                       size_t offset) {
    const size_t index = ph_mark_entry_index(entry, offset);
    if (!(ph_disk_marks(marker, entry, index)->unreached & ph_bit(index)))
        return;
    ph_disk_edit_marks(marker, entry, index)->unreached &= ~ph_bit(index);
    marker->progress.reached.blocks++;
    marker->progress.reached.bytes += ph_disk_block_size(marker, entry);
    /* A held block was reported already, when the pointer past its end was met. */
    if (PH_UNLIKELY(marker->observe) &&
        (marker->scanning || marker->progress.stage != PH_DISK_STAGE_HELD))
        marker->observe(ph_mark_entry_offset(entry, index), marker->scanning);
    push(marker, entry, index);
}

/* Marks the next run's first block, if the offset is in its lead, which lies in this slice. */
static PH_NOINLINE void mark_next_run(struct ph_disk_marker *marker, size_t offset) {
    const struct ph_mark_entry *next = ph_next_run_named(ph_disk_entry_at(marker, offset), offset);
    if (next)
        mark_in(marker, next, offset);
}

/* Marks the block that has the byte at `last`, or holds it until all roots have been followed. */
static PH_NOINLINE void mark_by_end(struct ph_disk_marker *marker, size_t last) {
    const struct ph_mark_entry *entry = ph_disk_entry_at(marker, last);
    const size_t index = ph_mark_entry_index(entry, last);
    if (marker->progress.held_by != PH_HELD_PAST_END ||
        marker->progress.stage != PH_DISK_STAGE_ROOTS) {
        mark_in(marker, entry, last);
    } else if (ph_disk_marks(marker, entry, index)->unreached & ph_bit(index)) {
        ph_disk_scan_hold(marker, last);
        if (PH_UNLIKELY(marker->observe))
            marker->observe(ph_mark_entry_offset(entry, index), marker->scanning);
    }
}

/* Marks every block that an offset names under the rule for heap files (pointer_rule.h). */
PH_INLINE void mark(struct ph_disk_marker *marker, size_t offset) {
    if (PH_UNLIKELY(ph_may_name_next_run(offset)))
        mark_next_run(marker, offset);
    if (marker->progress.rules & PH_RULE_PAST_END && ph_may_be_past_end(offset))
        mark_by_end(marker, offset - 1);
    const struct ph_mark_entry *entry = ph_disk_entry_at(marker, offset);
    const size_t lead = entry->lead;
    mark_in(marker, entry, offset);
    /* A block's lead is also the end of the block before, so a pointer there keeps both. */
    if (PH_UNLIKELY(lead))
        mark_in(marker, entry, offset - lead);
}

static PH_NOINLINE void mark_offsets(void *marker, const size_t *offsets, size_t count) {
    for (size_t index = 0; index < count; index++)
        mark(marker, offsets[index]);
}

void ph_disk_scan_mark(struct ph_disk_marker *marker, size_t offset) {
    marker->scanning = 0;
    mark_offsets(marker, &offset, 1);
}

/* Names each block by its second byte, since the first is also just past the block before. */
void ph_disk_scan_mark_held(struct ph_disk_marker *marker, const struct ph_mark_entry *entry) {
    for (size_t first = 0; first < entry->words * (size_t)PH_WORD_BITS; first += PH_WORD_BITS) {
        const uint64_t held =
            *(const uint64_t *)ph_mark_state_at(&marker->state, held_at(marker, entry, first));
        PH_FOR_EACH_BIT (bit, held & ph_disk_marks(marker, entry, first)->unreached)
            ph_disk_scan_mark(marker, ph_mark_entry_offset(entry, first + bit) + 1);
    }
}

/* Counts a word that seems to point outside the heap, unless it reads as up to six letters. */
static PH_NOINLINE void count_outside(struct ph_disk_marker *marker, uintptr_t value,
                                      size_t offset) {
    bool is_text = true;
    for (uintptr_t rest = value; rest; rest >>= 8)
        is_text &= (uint8_t)rest >= ' ' && (uint8_t)rest <= '~';
    if (!is_text && value - marker->filter.base > marker->filter.extent &&
        marker->progress.stage < PH_DISK_STAGE_COUNT && !marker->progress.outside_words++)
        marker->progress.first_outside = offset;
}

PH_INLINE void check_outside(struct ph_disk_marker *marker, const char *bytes, size_t offset) {
    uintptr_t value;
    memcpy(&value, bytes, sizeof value);
    if (PH_UNLIKELY(value - marker->outside_from < marker->outside_from))
        count_outside(marker, value, offset);
}

/* Marks from the aligned words. False if there may also be unaligned or mangled pointers. */
PH_INLINE bool scan_aligned(struct ph_disk_marker *marker, const char *bytes, size_t size) {
    unsigned fifths = 0, mangled = 0;
    for (size_t at = 0; at < size; at += sizeof(ph_sixteen_bytes)) {
        const unsigned found = ph_filter_sixteen(&marker->filter, bytes + at);
        fifths |= found;
        mangled |= ph_filter_sixteen_mangled(&marker->filter, bytes + at);
        for (size_t word = 0; found && word < 2; word++) {
            const size_t offset = ph_filter_offset(&marker->filter, bytes + at + word * WORD);
            if (offset < marker->filter.extent)
                mark(marker, offset);
        }
    }
    return !(fifths & ~(unsigned)PH_ALIGNED_FIFTHS) && !mangled;
}

/* Scans bytes that lie within one page. */
PH_INLINE void scan_bytes(struct ph_disk_marker *marker, const char *bytes, size_t offset,
                          size_t size) {
    for (size_t at = 0; at < size; at += WORD)
        check_outside(marker, bytes + at, offset + at);
    if (marker->progress.rules & PH_RULE_ALIGNED)
        scan_aligned(marker, bytes, size);
    else if (size > MAX_SHORT_SIZE || !scan_aligned(marker, bytes, size))
        ph_filter_run(&marker->filter, bytes, size, mark_offsets, marker);
    if (PH_UNLIKELY(marker->progress.peers))
        ph_remote_set_scan(marker, bytes, size);
}

/* Finds pointers that straddle two pages. An absent page may hold a pointer's zero bytes. */
static void scan_page_boundary(struct ph_disk_marker *marker, size_t offset) {
    char bytes[2][WORD - 1] = {0};
    for (size_t side = 0; side < 2; side++) {
        const char *page = ph_read_cache_page(&marker->cache, offset / PH_PAGE - 1 + side);
        if (page)
            memcpy(bytes[side], side ? page : page + PH_PAGE - sizeof *bytes, sizeof *bytes);
    }
    ph_filter_run(&marker->filter, (const char *)bytes, sizeof bytes, mark_offsets, marker);
    if (marker->progress.peers)
        ph_remote_set_scan(marker, (const char *)bytes, sizeof bytes);
}

/* Scans the part `from` up to `to` of a block that ends at `end`. */
static PH_NOINLINE void scan_pages(struct ph_disk_marker *marker, size_t from, size_t to,
                                   size_t end) {
    while (from < to) {
        const size_t size = ph_min(to - from, PH_PAGE - from % PH_PAGE);
        const char *page = ph_read_cache_page(&marker->cache, from / PH_PAGE);
        if (page)
            scan_bytes(marker, page + from % PH_PAGE, from, size);
        from += size;
        if (from < end && !(marker->progress.rules & PH_RULE_ALIGNED))
            scan_page_boundary(marker, from);
    }
}

PH_INLINE void scan_item(struct ph_disk_marker *marker, ph_mark_item item) {
    const size_t offset = item >> PH_ITEM_SHIFT, size = item % (1 << PH_ITEM_SHIFT);
    marker->scanning = offset;
    marker->effort += size + EFFORT_PER_BLOCK;
    if (PH_UNLIKELY(offset % PH_PAGE + size > PH_PAGE)) {
        scan_pages(marker, offset, offset + size, offset + size);
        return;
    }
    const char *page = ph_read_cache_page(&marker->cache, offset / PH_PAGE);
    if (PH_LIKELY(page))
        scan_bytes(marker, page + offset % PH_PAGE, offset, size);
}

static void scan_slice_of_large(struct ph_disk_marker *marker, const struct ph_mark_entry *entry,
                                size_t slice) {
    const size_t block = ph_mark_entry_offset(entry, 0);
    marker->scanning = block;
    marker->effort += PH_SLICE_SIZE;
    scan_pages(marker, ph_max(block, ph_slice_bytes(slice)), ph_slice_bytes(slice + 1),
               block + ph_disk_block_size(marker, entry));
}

/* Moves a span's grey blocks to the mark stack, with the lowest on top. */
static void take_grey(struct ph_disk_marker *marker, const struct ph_mark_entry *entry) {
    PH_ASSERT(!marker->depth);
    for (size_t first = entry->words * (size_t)PH_WORD_BITS; first;) {
        first -= PH_WORD_BITS;
        const uint64_t grey = ph_disk_marks(marker, entry, first)->grey;
        if (!grey)
            continue;
        ph_disk_edit_marks(marker, entry, first)->grey = 0;
        size_t top = marker->depth += ph_count_bits(grey);
        PH_FOR_EACH_BIT (bit, grey)
            marker->stack.items[--top] = ph_mark_item_of(entry, first + bit);
    }
}

/* Takes up the next pending slice in address order, wrapping round at the heap's end. */
static void take_pending(struct ph_disk_marker *marker) {
    size_t slice = ph_bitset_next(&marker->pending, marker->cursor);
    if (slice == PH_NO_BIT)
        slice = ph_bitset_next(&marker->pending, 0);
    ph_bitset_remove(&marker->pending, slice);
    if (!--marker->pending_count)
        ph_bitset_clear(&marker->pending);
    marker->cursor = slice;
    if (marker->pending_count > marker->view.slices / SLICES_PER_SEEK)
        ph_read_cache_prefetch(&marker->cache, slice * PH_UNIT_PAGES, true);
    marker->effort += EFFORT_PER_RUN;
    const struct ph_mark_entry *entry = &marker->entries.items[slice];
    if (entry->size)
        take_grey(marker, entry);
    else if (entry->words)
        scan_slice_of_large(marker, entry, slice);
}

bool ph_disk_scan_drain(struct ph_disk_marker *marker, size_t until) {
    const ph_mark_item *stack = marker->stack.items;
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
        const size_t offset = marker->stack.items[--marker->depth] >> PH_ITEM_SHIFT;
        const struct ph_mark_entry *entry = ph_disk_entry_at(marker, offset);
        turn_grey(marker, entry, ph_mark_entry_index(entry, offset));
    }
}
