/* Chooses the candidates. Spans are read without their locks, so the choice is only advice. */
#include "lib/gc/move/evacuate.h"

#include "lib/heap/type.h"
#include "lib/mark/candidates.h"
#include "policies/gc/evacuation.h"

static struct ph_space *const space = &ph_primary_space;

/* The holes that the last evacuation could not remove. Written under the collector's lock. */
static _Atomic size_t lasting_holes;
static size_t lasting_holes_age; /* in major cycles */

/* Whether the last cycle traced such kinds that blocks could move. Written under the same lock. */
static atomic_bool could_move;

static size_t snapshots; /* since an evacuation was last overdue */
static bool is_overdue;

struct span {
    ph_slice first;
    size_t size_class, used, rank, bytes, holes;
};

/* Fills in the span that starts at `span->first`. False unless that has movable blocks. */
static bool read_span(struct span *span) {
    if (ph_tag(space, span->first) != PH_TAG_MANAGED ||
        PH_LOAD_RELAXED(ph_run_bounds(space)[span->first]) <= 0)
        return false;
    const struct ph_run_info *info = ph_run_info(space, span->first);
    span->size_class = PH_LOAD_RELAXED(info->size_class);
    const struct ph_class *size_class = &ph_classes[span->size_class];
    span->used = ph_min(PH_LOAD_RELAXED(info->used), size_class->span_blocks);
    if (PH_LOAD_RELAXED(info->kind) != PH_KIND_MOVABLE || !span->used)
        return false;
    span->rank = ph_occupancy_rank(span->used, size_class->span_blocks);
    span->bytes = ph_slice_bytes(size_class->span_slices);
    span->holes = (size_class->span_blocks - span->used) * size_class->size;
    return true;
}

/* Advances `span`, which starts zeroed, to the next one that has movable blocks. */
static bool next_span(struct span *span) {
    while (++span->first < ph_slice_count(space))
        if (read_span(span))
            return true;
    return false;
}

void ph_evacuation_note_lasting_holes(void) {
    size_t holes = 0;
    PH_FOR_EACH_ITEM (candidate, &ph_candidates.spans) {
        struct span span = {.first = candidate->first};
        holes += (candidate->stays || candidate->has_pins) && read_span(&span) ? span.holes : 0;
    }
    lasting_holes = holes;
    lasting_holes_age = 0;
}

static void age_lasting_holes(void) {
    if (++lasting_holes_age >= PH_CYCLES_BEFORE_RETRYING)
        lasting_holes = 0;
}

struct budget {
    size_t holes, note_bytes;
};

static struct budget cost_of(const struct span *span) {
    const size_t words = ph_candidate_words(span->size_class, ph_notes_for(span->used, false));
    return (struct budget){span->holes, words * sizeof(uint64_t)};
}

static bool spend(struct budget *left, struct budget cost) {
    if (cost.holes > left->holes || cost.note_bytes > left->note_bytes)
        return false;
    *left = (struct budget){left->holes - cost.holes, left->note_bytes - cost.note_bytes};
    return true;
}

struct census {
    struct budget by_rank[PH_OCCUPANCY_RANKS];
    size_t holes, span_bytes;
};

static struct census take_census(void) {
    struct census census = {0};
    for (struct span span = {0}; next_span(&span);) {
        census.holes += span.holes;
        census.span_bytes += span.bytes;
        census.by_rank[span.rank].holes += span.holes;
        census.by_rank[span.rank].note_bytes += cost_of(&span).note_bytes;
    }
    return census;
}

/* Adds the sparsest spans that the budget covers. */
static void add_sparsest(size_t live_bytes, bool may_be_last_for_long) {
    const struct census census = take_census();
    struct budget left = {ph_holes_to_remove(census.holes, lasting_holes, live_bytes),
                          ph_bytes_for_notes(census.span_bytes, may_be_last_for_long)};
    age_lasting_holes();
    if (!left.holes)
        return;
    size_t whole_ranks = 0;
    while (whole_ranks < PH_RANKS_TO_EVACUATE - 1 && spend(&left, census.by_rank[whole_ranks]))
        whole_ranks++;
    for (struct span span = {0}; next_span(&span);)
        if (span.rank < whole_ranks || (span.rank == whole_ranks && spend(&left, cost_of(&span))))
            ph_candidates_add(span.first, span.size_class, span.used,
                              ph_notes_for(span.used, false));
}

static void add_all(void) {
    for (struct span span = {0}; next_span(&span);) {
        const size_t blocks = ph_classes[span.size_class].span_blocks;
        ph_candidates_add(span.first, span.size_class, blocks, ph_notes_for(blocks, true));
    }
}

/* Returns whether a marking of these kinds may move blocks, and notes that for the next plan. */
static bool review_kinds(unsigned traced_kinds) {
    if (ph_is_survey(traced_kinds))
        return false;
    /*
     * Unreached blocks from malloc may yet be spared, if their site proves to hide pointers. And a
     * heap file does not keep the types.
     */
    could_move = ph_types.any_is_movable && !(traced_kinds & PH_TRACE_BY_SITE) && !space->maps_file;
    return could_move;
}

bool ph_evacuation_is_due(void) {
    return could_move && ph_options.gc_barrier != PH_BARRIER_SNAPSHOT &&
           ph_options.gc_test != PH_GC_TEST_MOVE &&
           ph_holes_to_remove(take_census().holes, lasting_holes, ph_used_bytes(space));
}

void ph_evacuation_note_snapshot(unsigned traced_kinds) {
    if (!review_kinds(traced_kinds) || ph_options.gc_barrier != PH_BARRIER_AUTO)
        return;
    age_lasting_holes();
    is_overdue =
        ++snapshots >= PH_MIN_SNAPSHOTS_PER_EVACUATION &&
        ph_holes_are_worth_long_pause(take_census().holes, lasting_holes, ph_used_bytes(space));
    if (is_overdue)
        snapshots = 0;
}

bool ph_evacuation_is_overdue(void) {
    return is_overdue;
}

void ph_evacuation_choose(unsigned traced_kinds, size_t live_bytes, bool is_forced) {
    const bool may_be_last_for_long = is_forced || is_overdue;
    is_overdue = false;
    ph_candidates_release(SIZE_MAX);
    if (!review_kinds(traced_kinds))
        return;
    if (ph_options.gc_test == PH_GC_TEST_MOVE)
        add_all();
    else
        add_sparsest(live_bytes, may_be_last_for_long);
    ph_candidates_activate();
}
