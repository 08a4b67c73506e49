#include "lib/trace/claim.h"

_Static_assert(2 * PH_SIEVE_BATCH <= PH_STACK_SLACK, "an offset can mark two blocks");

ph_item *ph_claim_in_next_slot(struct ph_worker *worker, size_t offset, ph_item *top) {
    const struct ph_claims claims = ph_claims_of(worker, ph_has_helpers(worker));
    const struct ph_chart_entry *next = &claims.entries[(offset >> PH_SLOT_SHIFT) + 1];
    return offset >= next->origin ? ph_claim_in(claims, next, offset, top) : top;
}

PH_INLINE void claim_each(struct ph_claims claims, const size_t *offsets, size_t count) {
    ph_item *top = claims.worker->top;
    for (const size_t *end = offsets + count; offsets != end; offsets++)
        top = ph_claim(claims, *offsets, top);
    claims.worker->top = top;
}

void ph_claim_offsets(void *context, const size_t *offsets, size_t count) {
    struct ph_worker *worker = context;
    worker->effort += count * PH_EFFORT_PER_POINTER;
    if (ph_has_helpers(worker))
        claim_each(ph_claims_of(worker, true), offsets, count);
    else
        claim_each(ph_claims_of(worker, false), offsets, count);
    if (worker->top - worker->bottom >= PH_STACK_ITEMS)
        ph_crew_spill(worker);
}

void ph_claim_new_offsets(void *context, const size_t *offsets, size_t count) {
    struct ph_worker *worker = context;
    size_t fresh[PH_SIEVE_BATCH], kept = 0;
#pragma GCC unroll 4
    for (size_t index = 0; index < count; index++) {
        const size_t offset = offsets[index];
        size_t *recent = &worker->recent[offset / PH_MIN_ALIGNMENT % PH_RECENT_OFFSETS];
        if (*recent != offset)
            *recent = fresh[kept++] = offset;
    }
    worker->effort += (count - kept) * sizeof(void *);
    ph_claim_offsets(worker, fresh, kept);
}
