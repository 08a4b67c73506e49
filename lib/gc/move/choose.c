/* Chooses the candidates. It reads spans without their locks, so each is checked before it is used.
 */
#include "lib/gc/move/evacuate.h"

#include "lib/heap/type.h"
#include "lib/mark/candidates.h"
#include "policies/gc/evacuation.h"

static struct ph_space *const space = &ph_primary_space;

struct span {
    ph_slice first;
    size_t size_class, used, rank, bytes;
};

/* Advances `span`, which starts zeroed, to the next one that has movable blocks. */
static bool next_span(struct span *span) {
    while (++span->first < ph_slice_count(space)) {
        if (ph_tag(space, span->first) != PH_TAG_MANAGED ||
            PH_LOAD_RELAXED(ph_run_bounds(space)[span->first]) <= 0)
            continue;
        const struct ph_run_info *info = ph_run_info(space, span->first);
        span->size_class = PH_LOAD_RELAXED(info->size_class);
        const struct ph_class *size_class = &ph_classes[span->size_class];
        span->used = ph_min(PH_LOAD_RELAXED(info->used), size_class->span_blocks);
        if (PH_LOAD_RELAXED(info->kind) != PH_KIND_MOVABLE || !span->used)
            continue;
        span->rank = ph_occupancy_rank(span->used, size_class->span_blocks);
        span->bytes = ph_slice_bytes(size_class->span_slices);
        return true;
    }
    return false;
}

struct budget {
    size_t span_bytes, note_bytes;
};

static struct budget cost_of(const struct span *span) {
    return (struct budget){span->bytes, ph_notes_for(span->used, false) * sizeof(uint64_t) +
                                            sizeof(struct ph_candidate)};
}

static bool spend(struct budget *left, struct budget cost) {
    if (cost.span_bytes > left->span_bytes || cost.note_bytes > left->note_bytes)
        return false;
    *left = (struct budget){left->span_bytes - cost.span_bytes, left->note_bytes - cost.note_bytes};
    return true;
}

struct census {
    struct budget by_rank[PH_OCCUPANCY_RANKS];
    size_t holes, span_bytes;
};

static struct census take_census(void) {
    struct census census = {0};
    for (struct span span = {0}; next_span(&span);) {
        const struct ph_class *size_class = &ph_classes[span.size_class];
        census.holes += (size_class->span_blocks - span.used) * size_class->size;
        census.span_bytes += span.bytes;
        census.by_rank[span.rank].span_bytes += span.bytes;
        census.by_rank[span.rank].note_bytes += cost_of(&span).note_bytes;
    }
    return census;
}

/* Adds the sparsest spans that the budget covers. */
static void add_sparsest(size_t live_bytes, bool is_forced) {
    const struct census census = take_census();
    struct budget left = {ph_bytes_to_evacuate(census.holes, live_bytes),
                          ph_bytes_for_notes(census.span_bytes, is_forced)};
    if (!left.span_bytes)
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

bool ph_evacuation_is_due(void) {
    return ph_types.any_is_movable && ph_options.gc_barrier != PH_BARRIER_SNAPSHOT &&
           ph_options.gc_test != PH_GC_TEST_MOVE &&
           ph_bytes_to_evacuate(take_census().holes, ph_used_bytes(space));
}

void ph_evacuation_choose(unsigned traced_kinds, size_t live_bytes, bool is_forced) {
    PH_ASSERT(!ph_has_candidates());
    /*
     * Unreached blocks from malloc may yet be spared, if their site proves to hide pointers. And a
     * heap file does not keep the types.
     */
    if (!ph_types.any_is_movable || !(traced_kinds >> PH_KIND_MOVABLE & 1) ||
        traced_kinds & PH_TRACE_BY_SITE || space->maps_file)
        return;
    if (ph_options.gc_test == PH_GC_TEST_MOVE)
        add_all();
    else
        add_sparsest(live_bytes, is_forced);
    ph_candidates_activate();
}
