#include "lib/persist/follow.h"

#include "lib/trace/crew.h"
#include "policies/padding.h"

enum {
    WORD = sizeof(uintptr_t),
    /*
     * Effort is counted in bytes scanned. A block, and a run that is out of sight, cost this more.
     */
    EFFORT_PER_BLOCK = 64,
    EFFORT_PER_RUN = 16 * 1024,
    /* A disk reads about this many in the time that it takes to fetch one page. */
    SLOTS_PER_SEEK = 8,
    /* Up to here the sieve's batches cost more than they save. */
    MOST_SHORT_SIZE = 128,
    /* The places of aligned pointers in the result of ph_sieve_sixteen. */
    ALIGNED = 1 << PH_SIEVE_LAG | 1 << (PH_SIEVE_LAG + WORD),
};
_Static_assert(PH_STACK_ITEMS >= PH_MOST_RUN_WORDS * PH_WORD_BITS, "a whole span may be grey");

bool ph_follow_start(struct ph_tour *tour) {
    tour->depth = tour->pending_count = tour->cursor = tour->effort = 0;
    tour->outside_from = ph_address_space_end() / 2;
    /* The last block may end where the heap does. */
    const size_t past_end = tour->progress.rules & PH_TOUR_PAST_END ? 1 : 0;
    ph_sieve_start(&tour->sieve, tour->view.base, ph_slot_bytes(tour->view.slots) + past_end);
    return (ph_area_reserve(&tour->stack, PH_STACK_ITEMS * sizeof(ph_item)) &&
            ph_bits_reserve(&tour->pending, tour->view.slots)) ||
           ph_view_lacks_memory(&tour->view);
}

void ph_follow_slot(struct ph_tour *tour, size_t slot) {
    if (ph_bits_has(&tour->pending, slot))
        return;
    ph_bits_add(&tour->pending, slot, slot + 1);
    tour->pending_count++;
}

PH_INLINE struct ph_marks *edit_marks(struct ph_tour *tour, const struct ph_chart_entry *entry,
                                      size_t index) {
    return ph_work_edit(&tour->work, ph_tour_marks_at(tour, entry, index));
}

static void turn_grey(struct ph_tour *tour, const struct ph_chart_entry *entry, size_t index) {
    edit_marks(tour, entry, index)->grey |= ph_bit(index);
    ph_follow_slot(tour, ph_chart_first(entry));
}

static PH_NOINLINE void put_off_large(struct ph_tour *tour, const struct ph_chart_entry *entry) {
    for (size_t slot = ph_chart_first(entry); ph_tour_entry(tour, slot)->word == entry->word;
         slot++)
        ph_follow_slot(tour, slot);
}

PH_INLINE void queue(struct ph_tour *tour, const struct ph_chart_entry *entry, size_t index) {
    if (PH_UNLIKELY(!entry->size))
        put_off_large(tour, entry);
    else if (tour->depth < PH_STACK_ITEMS &&
             ph_window_has(&tour->window, ph_chart_offset(entry, index) / PH_PAGE))
        ((ph_item *)tour->stack.data)[tour->depth++] = ph_item_of(entry, index);
    else
        turn_grey(tour, entry, index);
}

void ph_follow_block(struct ph_tour *tour, const struct ph_chart_entry *entry, size_t index) {
    queue(tour, entry, index);
}

PH_INLINE void mark_in(struct ph_tour *tour, const struct ph_chart_entry *entry, size_t place) {
    const size_t index = ph_chart_index(entry, place);
    if (!(ph_tour_unreached(tour, entry, index) & ph_bit(index)))
        return;
    edit_marks(tour, entry, index)->unreached &= ~ph_bit(index);
    tour->progress.reached.blocks++;
    tour->progress.reached.bytes += ph_tour_block_size(tour, entry);
    /* A held block was observed when the pointer past its end was. */
    if (PH_UNLIKELY(tour->observe) && (tour->scanning || tour->progress.stage != PH_TOUR_HELD))
        tour->observe(ph_chart_offset(entry, index), tour->scanning);
    queue(tour, entry, index);
}

/* The lead of a run's first block lies in the slot before. */
static PH_NOINLINE void mark_next_run(struct ph_tour *tour, size_t place) {
    const struct ph_chart_entry *next = ph_tour_entry(tour, (place >> PH_SLOT_SHIFT) + 1);
    if (place >= next->origin)
        mark_in(tour, next, place);
}

/* Marks the block that has this last byte, or has the held blocks' stage do that. */
static PH_NOINLINE void mark_by_end(struct ph_tour *tour, size_t last) {
    const struct ph_chart_entry *entry = ph_tour_entry(tour, last >> PH_SLOT_SHIFT);
    const size_t index = ph_chart_index(entry, last);
    if (tour->progress.held_by != PH_HELD_PAST_END || tour->progress.stage != PH_TOUR_ROOTS) {
        mark_in(tour, entry, last);
    } else if (ph_tour_unreached(tour, entry, index) & ph_bit(index)) {
        *(uint64_t *)ph_work_edit(&tour->work, ph_tour_held_at(tour, entry, index)) |=
            ph_bit(index);
        if (PH_UNLIKELY(tour->observe))
            tour->observe(ph_chart_offset(entry, index), tour->scanning);
    }
}

PH_INLINE void mark(struct ph_tour *tour, size_t place) {
    if (PH_UNLIKELY(place % PH_SLOT_SIZE >= PH_SLOT_SIZE - PH_LONGEST_LEAD))
        mark_next_run(tour, place);
    if (tour->progress.rules & PH_TOUR_PAST_END && place % PH_MIN_ALIGNMENT == 0 && place)
        mark_by_end(tour, place - 1);
    const struct ph_chart_entry *entry = ph_tour_entry(tour, place >> PH_SLOT_SHIFT);
    const size_t lead = entry->lead;
    mark_in(tour, entry, place);
    /* A block's lead is also the end of the one before, and may be all that points to either. */
    if (PH_UNLIKELY(lead))
        mark_in(tour, entry, place - lead);
}

void ph_follow_place(struct ph_tour *tour, size_t place) {
    tour->scanning = 0;
    mark(tour, place);
}

static void mark_places(void *tour, const size_t *places, size_t count) {
    for (size_t index = 0; index < count; index++)
        mark(tour, places[index]);
}

/* Six letters and two zeroes make such a number too. */
static PH_NOINLINE void note_outside(struct ph_tour *tour, uintptr_t value, size_t place) {
    bool is_text = true;
    for (uintptr_t rest = value; rest; rest >>= 8)
        is_text &= (uint8_t)rest >= ' ' && (uint8_t)rest <= '~';
    if (!is_text && value - tour->sieve.base > tour->sieve.extent &&
        tour->progress.stage < PH_TOUR_COUNT && !tour->progress.outside_words++)
        tour->progress.first_outside = place;
}

PH_INLINE void look_outside(struct ph_tour *tour, const char *bytes, size_t place) {
    uintptr_t value;
    memcpy(&value, bytes, sizeof value);
    if (PH_UNLIKELY(value - tour->outside_from < tour->outside_from))
        note_outside(tour, value, place);
}

/* False if there may be pointers that are not aligned, or are mangled. */
PH_INLINE bool scan_aligned(struct ph_tour *tour, const char *bytes, size_t size) {
    unsigned fifths = 0, mangled = 0;
    for (size_t at = 0; at < size; at += sizeof(ph_sixteen_bytes)) {
        const unsigned found = ph_sieve_sixteen(&tour->sieve, bytes + at);
        fifths |= found;
        mangled |= ph_sieve_sixteen_mangled(&tour->sieve, bytes + at);
        for (size_t word = 0; found && word < 2; word++) {
            const size_t place = ph_sieve_offset(&tour->sieve, bytes + at + word * WORD);
            if (place < tour->sieve.extent)
                mark(tour, place);
        }
    }
    return !(fifths & ~(unsigned)ALIGNED) && !mangled;
}

/* Within one page. */
PH_INLINE void scan_bytes(struct ph_tour *tour, const char *bytes, size_t place, size_t size) {
    for (size_t at = 0; at < size; at += WORD)
        look_outside(tour, bytes + at, place + at);
    if (tour->progress.rules & PH_TOUR_ALIGNED)
        scan_aligned(tour, bytes, size);
    else if (size > MOST_SHORT_SIZE || !scan_aligned(tour, bytes, size))
        ph_sieve_run(&tour->sieve, bytes, size, mark_places, tour);
}

/* For a pointer that starts in one page and ends in the next. A blank page may have its zeroes. */
static void scan_seam(struct ph_tour *tour, size_t place) {
    char seam[2][WORD - 1] = {0};
    for (size_t side = 0; side < 2; side++) {
        const char *page = ph_window_page(&tour->window, place / PH_PAGE - 1 + side);
        if (page)
            memcpy(seam[side], side ? page : page + PH_PAGE - sizeof *seam, sizeof *seam);
    }
    ph_sieve_run(&tour->sieve, (const char *)seam, sizeof seam, mark_places, tour);
}

/* A part of a block that ends at `end`. */
static PH_NOINLINE void scan_pages(struct ph_tour *tour, size_t from, size_t to, size_t end) {
    while (from < to) {
        const size_t size = ph_min(to - from, PH_PAGE - from % PH_PAGE);
        const char *page = ph_window_page(&tour->window, from / PH_PAGE);
        if (page)
            scan_bytes(tour, page + from % PH_PAGE, from, size);
        from += size;
        if (from < end && !(tour->progress.rules & PH_TOUR_ALIGNED))
            scan_seam(tour, from);
    }
}

PH_INLINE void scan_item(struct ph_tour *tour, ph_item item) {
    const size_t place = item >> PH_ITEM_SHIFT, size = item % (1 << PH_ITEM_SHIFT);
    tour->scanning = place;
    tour->effort += size + EFFORT_PER_BLOCK;
    if (PH_UNLIKELY(place % PH_PAGE + size > PH_PAGE)) {
        scan_pages(tour, place, place + size, place + size);
        return;
    }
    const char *page = ph_window_page(&tour->window, place / PH_PAGE);
    if (PH_LIKELY(page))
        scan_bytes(tour, page + place % PH_PAGE, place, size);
}

static void scan_slot_of_large(struct ph_tour *tour, const struct ph_chart_entry *entry,
                               size_t slot) {
    const size_t block = ph_chart_offset(entry, 0);
    tour->scanning = block;
    tour->effort += PH_SLOT_SIZE;
    scan_pages(tour, ph_max(block, ph_slot_bytes(slot)), ph_slot_bytes(slot + 1),
               block + ph_tour_block_size(tour, entry));
}

/* From the highest down, so that the lowest comes off the stack first. */
static void take_grey(struct ph_tour *tour, const struct ph_chart_entry *entry) {
    ph_item *stack = tour->stack.data;
    for (size_t first = entry->words * (size_t)PH_WORD_BITS; first;) {
        first -= PH_WORD_BITS;
        const struct ph_marks *marks =
            ph_work_at(&tour->work, ph_tour_marks_at(tour, entry, first));
        const uint64_t grey = marks->grey;
        if (!grey)
            continue;
        edit_marks(tour, entry, first)->grey = 0;
        size_t top = tour->depth += ph_count_bits(grey);
        PH_FOR_EACH_BIT (bit, grey)
            stack[--top] = ph_item_of(entry, first + bit);
    }
}

static void take_pending(struct ph_tour *tour) {
    size_t slot = ph_bits_next(&tour->pending, tour->cursor);
    if (slot == PH_NO_BIT)
        slot = ph_bits_next(&tour->pending, 0);
    ph_bits_remove(&tour->pending, slot);
    if (!--tour->pending_count)
        ph_bits_clear(&tour->pending);
    tour->cursor = slot;
    if (tour->pending_count > tour->view.slots / SLOTS_PER_SEEK)
        ph_window_expect(&tour->window, slot * PH_UNIT_PAGES, true);
    tour->effort += EFFORT_PER_RUN;
    const struct ph_chart_entry *entry = ph_tour_entry(tour, slot);
    if (entry->size)
        take_grey(tour, entry);
    else if (entry->words)
        scan_slot_of_large(tour, entry, slot);
}

bool ph_follow_on(struct ph_tour *tour, size_t until) {
    const ph_item *stack = tour->stack.data;
    while (tour->effort < until) {
        if (PH_LIKELY(tour->depth))
            scan_item(tour, stack[--tour->depth]);
        else if (tour->pending_count)
            take_pending(tour);
        else
            return true;
    }
    return false;
}

void ph_follow_put_off(struct ph_tour *tour) {
    while (tour->depth) {
        const size_t place = ((const ph_item *)tour->stack.data)[--tour->depth] >> PH_ITEM_SHIFT;
        const struct ph_chart_entry *entry = ph_tour_entry(tour, place >> PH_SLOT_SHIFT);
        turn_grey(tour, entry, ph_chart_index(entry, place));
    }
}
