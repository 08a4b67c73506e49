#include "lib/persist/commit.h"

#include "lib/os/clock.h"
#include "lib/persist/changes.h"
#include "lib/persist/damage.h"
#include "lib/persist/gather.h"
#include "lib/persist/header.h"
#include "lib/persist/heirs.h"
#include "lib/persist/log.h"
#include "lib/persist/roots.h"
#include "lib/persist/snapshots.h"
#include "lib/persist/spill.h"
#include "lib/persist/stream.h"
#include "lib/persist/upkeep.h"
#include "policies/checkpoints.h"

/* What is kept for the next commit's copies, whose fresh pages would cost more than the copying. */
#define KEPT_STAGING (16 * PH_MIB)

struct commit {
    struct ph_persistent *heap;
    enum ph_commit_cause cause;
    struct ph_gathering gathering;
    bool is_done, wants_spill;
};

/* `stillness` is NULL if the pages are staged. */
static bool put_pages(const struct ph_stillness *stillness, const struct commit *commit) {
    struct ph_persistent *heap = commit->heap;
    const char *copy = heap->staged_pages.area.data;
    char spare[PH_PAGE];
    PH_FOR_EACH_MEMBER (index, &heap->pending) {
        const void *bytes = NULL;
        if (ph_bits_has(&heap->chosen, index) && stillness) {
            if (!(bytes = ph_changes_read(stillness, index, spare)))
                return false;
        } else if (ph_bits_has(&heap->chosen, index)) {
            bytes = copy;
            copy += PH_PAGE;
        }
        if (!ph_put_checked(heap, index, bytes))
            return false;
    }
    return !stillness || ph_is_still(stillness) ||
           PH_FAIL(&heap->store.trouble, EBUSY, "a thread did not stay stopped");
}

static bool write_pages(const struct ph_stillness *stillness, const struct commit *commit) {
    struct ph_persistent *heap = commit->heap;
    struct ph_store *store = &heap->store;
    const struct ph_staged_table *tables = heap->staged_tables.area.data;
    const size_t count = ph_staged_table_count(heap);
    if (!count && ph_bits_next(&heap->pending, 0) == PH_NO_BIT && !store->session.log_end &&
        !store->session.broken)
        return store->session.name_is_durable || ph_store_sync_name(store);

    /* Growing by one extent at a time would cost a header for each. */
    bool filled =
        ph_log_begin(store) && ph_check_sources(heap) &&
        ph_header_reserve(store, PH_STREAM_DATA, commit->gathering.slots * PH_UNIT_PAGES) &&
        put_pages(stillness, commit);
    for (size_t index = 0; filled && index < count; index++)
        filled = ph_log_put_table(store, tables[index].page, tables[index].bytes);
    if (ph_log_end(store, filled, commit->gathering.slots))
        return true;
    ph_gather_tables_undo(heap);
    return false;
}

/* With the store's lock. */
static bool finish(const struct ph_stillness *stillness, struct commit *commit) {
    struct ph_persistent *heap = commit->heap;
    struct ph_life *life = &heap->life;
    const uint64_t written_before = heap->store.session.written_bytes;
    commit->is_done = true;
    const bool written = write_pages(stillness, commit);
    if (heap->staged_pages.area.size > KEPT_STAGING)
        ph_area_drop(&heap->staged_pages.area);
    if (!written)
        return false;
    ph_bits_clear(&heap->pending);
    ph_heir_settle(heap);
    life->commits++;
    ph_persist_totals.commits++;
    if (life->has_spent_work)
        life->has_spent_work = !ph_snapshot_cancel_collection(&heap->store);
    if (!life->is_tracked)
        life->wasted_bytes += ph_excess(commit->gathering.chosen_bytes,
                                        heap->store.session.written_bytes - written_before);
    const struct ph_session *session = &heap->store.session;
    commit->wants_spill =
        ph_upkeep_after_commit(heap, commit->wants_spill) &&
        (commit->wants_spill ||
         ph_is_worth_remapping(session->unpunched_pages * PH_PAGE, session->state.slots * PH_UNIT));
    return true;
}

static bool within_pause(struct ph_stillness *stillness, void *context) {
    struct commit *commit = context;
    struct ph_persistent *heap = commit->heap;
    const bool is_pressed = commit->cause == PH_COMMIT_PRESSED;
    /* A root may have been set since the caller looked. */
    if (commit->cause != PH_COMMIT_ASKED && ph_roots_forbid_commit(heap))
        return commit->is_done = true;
    const size_t most_staged_bytes = stillness->is_alone || is_pressed ? 0 : ph_spill_budget(heap);
    if (!ph_gather_pages(stillness, most_staged_bytes, &commit->gathering) ||
        (heap->life.witness && !heap->life.witness(stillness)))
        return false;
    commit->wants_spill = ph_spill_is_due(stillness, is_pressed);
    if (!ph_gather_tables(heap))
        return false;
    return commit->gathering.is_staged ||
           (finish(stillness, commit) && (!commit->wants_spill || ph_spill(stillness, NULL)));
}

static bool try_commit(struct ph_persistent *heap, enum ph_commit_cause cause,
                       struct ph_trouble *trouble) {
    struct commit commit = {.heap = heap, .cause = cause};
    if (!ph_heir_claim(heap, cause == PH_COMMIT_ASKED, trouble) ||
        !ph_hold_still(heap, within_pause, &commit, trouble))
        return false;
    if (commit.is_done)
        return true;
    ph_lock(heap->store.lock);
    if (!ph_store_leave(heap, finish(NULL, &commit), trouble))
        return false;
    if (commit.wants_spill)
        ph_hold_still(heap, ph_spill, NULL, trouble);
    return true;
}

bool ph_commit(struct ph_persistent *heap, enum ph_commit_cause cause, struct ph_trouble *trouble) {
    const uint64_t start = ph_now();
    const bool succeeded = try_commit(heap, cause, trouble);
    ph_persist_totals.commit_time += ph_now() - start;
    ph_persist_totals.failed_commits += !succeeded;
    return succeeded;
}
