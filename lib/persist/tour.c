/* A tour's stages. Each goes on only when all that it has marked has been followed. */
#include "lib/persist/follow.h"

enum {
    /* For looking at a word of a bitmap. */
    EFFORT_PER_WORD = 16,
    /* Roots whose blocks share pages each read those again. Past this many heaps, that must end. */
    MOST_READINGS = 2,
};

static void enter(struct ph_tour *tour, enum ph_tour_stage stage) {
    tour->progress.stage = stage;
    tour->progress.next = 0;
}

/* Adds what has been reached since the last call to the tally of whatever led to it. */
static void give_credit(struct ph_tour *tour) {
    struct ph_progress *progress = &tour->progress;
    if (progress->stage >= PH_TOUR_COUNT) {
        progress->reached = tour->credited;
        return;
    }
    struct ph_amount *tally = progress->stage == PH_TOUR_HELD ? &progress->held
                              : progress->next && progress->next == progress->roots_apart
                                  ? &ph_tour_root(tour, progress->next - 1)->reached
                                  : &progress->other_roots;
    tally->blocks += progress->reached.blocks - tour->credited.blocks;
    tally->bytes += progress->reached.bytes - tour->credited.bytes;
    tour->credited = progress->reached;
}

static void follow_next_root(struct ph_tour *tour) {
    struct ph_progress *progress = &tour->progress;
    if (progress->next >= progress->roots) {
        enter(tour, progress->held_by ? PH_TOUR_HELD : PH_TOUR_COUNT);
        return;
    }
    const bool is_apart = progress->next + 1 == progress->roots ||
                          tour->window.read_bytes <= MOST_READINGS * tour->sieve.extent;
    progress->roots_apart += is_apart;
    do {
        const size_t place = ph_tour_root(tour, progress->next++)->root.address - tour->view.base;
        if (place < tour->sieve.extent)
            ph_follow_place(tour, place);
    } while (!is_apart && progress->next < progress->roots);
}

/* By each block's second byte, since its first is also just past the block before. */
static void follow_held(struct ph_tour *tour, const struct ph_chart_entry *entry) {
    for (size_t first = 0; first < entry->words * (size_t)PH_WORD_BITS; first += PH_WORD_BITS) {
        const uint64_t held =
            *(const uint64_t *)ph_work_at(&tour->work, ph_tour_held_at(tour, entry, first));
        PH_FOR_EACH_BIT (bit, held & ph_tour_unreached(tour, entry, first))
            ph_follow_place(tour, ph_chart_offset(entry, first + bit) + 1);
    }
}

static void count_unreached(struct ph_tour *tour, const struct ph_chart_entry *entry) {
    size_t blocks = 0;
    for (size_t word = 0; word < entry->words; word++)
        blocks += ph_count_bits(ph_tour_unreached(tour, entry, word * PH_WORD_BITS));
    const size_t size = ph_tour_block_size(tour, entry);
    ph_amount_add(&ph_tour_class(tour, entry)->unreached, blocks, size);
    ph_amount_add(&tour->progress.unreached, blocks, size);
}

/* False once it has been through them all, and they have all been followed. */
static bool visit_runs(struct ph_tour *tour, size_t until,
                       void (*visit)(struct ph_tour *tour, const struct ph_chart_entry *entry)) {
    struct ph_progress *progress = &tour->progress;
    if (progress->next >= progress->slots)
        return false;
    for (; progress->next < progress->slots && tour->effort < until; progress->next++) {
        const struct ph_chart_entry *entry = ph_tour_run(tour, progress->next);
        tour->effort += EFFORT_PER_WORD * (entry ? entry->words + 1U : 1);
        if (entry)
            visit(tour, entry);
    }
    return true;
}

/* A ring has then marked its own first orphan, which must stay as its head. */
static void restore_orphan(struct ph_tour *tour) {
    const size_t place = tour->progress.orphan;
    const struct ph_chart_entry *entry = ph_tour_entry(tour, place >> PH_SLOT_SHIFT);
    const size_t index = ph_chart_index(entry, place);
    if (place)
        ((struct ph_marks *)ph_work_edit(&tour->work, ph_tour_marks_at(tour, entry, index)))
            ->unreached |= ph_bit(index);
    tour->progress.orphan = 0;
}

/* Looks at one word. An orphan that a later one leads to is marked then, and so is no head. */
static void follow_next_orphan(struct ph_tour *tour) {
    struct ph_progress *progress = &tour->progress;
    restore_orphan(tour);
    if (progress->next >= tour->sieve.extent) {
        enter(tour, PH_TOUR_DONE);
        return;
    }
    const size_t slot = progress->next >> PH_SLOT_SHIFT;
    const struct ph_chart_entry *entry = ph_tour_entry(tour, slot);
    size_t index = ph_chart_index(entry, progress->next);
    const bool has_blocks = entry->size || ph_tour_run(tour, slot);
    const uint64_t orphans =
        has_blocks ? ph_tour_unreached(tour, entry, index) & ~(ph_bit(index) - 1) : 0;
    tour->effort += EFFORT_PER_WORD;
    index =
        ph_round_down(index, PH_WORD_BITS) + (orphans ? ph_lowest_bit(orphans) : PH_WORD_BITS - 1);
    if (orphans) {
        progress->orphan = ph_chart_offset(entry, index);
        ph_follow_block(tour, entry, index);
    }
    const size_t run_end = ph_slot_bytes(
        entry->size ? ph_chart_first(entry) + ph_tour_slot(tour, ph_chart_first(entry)).reach
                    : slot + 1);
    progress->next = entry->size ? ph_min(ph_chart_offset(entry, index + 1), run_end) : run_end;
}

static void advance(struct ph_tour *tour, size_t until) {
    switch (tour->progress.stage) {
    case PH_TOUR_ROOTS:
        follow_next_root(tour);
        break;
    case PH_TOUR_HELD:
        if (!visit_runs(tour, until, follow_held))
            enter(tour, PH_TOUR_COUNT);
        break;
    case PH_TOUR_COUNT:
        if (!visit_runs(tour, until, count_unreached))
            enter(tour, tour->window.lost_pages ? PH_TOUR_ORPHANS : PH_TOUR_DONE);
        break;
    default:
        follow_next_orphan(tour);
    }
}

bool ph_tour_step(struct ph_tour *tour, size_t effort) {
    struct ph_progress *progress = &tour->progress;
    const size_t until = tour->effort + effort;
    while (!ph_tour_is_done(tour) && !tour->work.has_failed && ph_follow_on(tour, until)) {
        give_credit(tour);
        advance(tour, until);
    }
    give_credit(tour);
    progress->read_bytes = tour->window.read_bytes;
    progress->salvaged_pages = tour->view.salvaged_pages;
    progress->lost_pages = tour->window.lost_pages;
    progress->first_lost = tour->window.first_lost;
    return !tour->work.has_failed;
}
