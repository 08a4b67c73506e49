#include "lib/persist/commit/commit.h"

#include "lib/os/core/clock.h"
#include "lib/persist/commit/changes.h"
#include "lib/persist/commit/damage.h"
#include "lib/persist/commit/fork.h"
#include "lib/persist/commit/gather.h"
#include "lib/persist/commit/schedule.h"
#include "lib/persist/commit/spill.h"
#include "lib/persist/heap/roots.h"
#include "lib/persist/pager/header.h"
#include "lib/persist/pager/snapshots.h"
#include "lib/persist/pager/stream.h"
#include "lib/persist/pager/wal.h"
#include "policies/persist/checkpoints.h"

/* What is kept for the next commit's copies, whose fresh pages would cost more than the copying. */
#define KEPT_STAGING (16 * PH_MIB)

struct commit {
    struct ph_persistent *heap;
    enum ph_commit_cause cause;
    struct ph_gathering gathering;
    bool is_done, wants_spill;
};

/* `pause` is NULL if the pages are staged. */
static bool put_pages(const struct ph_commit_pause *pause, const struct commit *commit) {
    struct ph_persistent *heap = commit->heap;
    const char *copy = heap->staged_pages.area.data;
    char spare[PH_PAGE];
    PH_FOR_EACH_MEMBER (index, &heap->pending) {
        const void *bytes = NULL;
        if (ph_bitset_has(&heap->chosen, index) && pause) {
            if (!(bytes = ph_changes_read(pause, index, spare)))
                return false;
        } else if (ph_bitset_has(&heap->chosen, index)) {
            bytes = copy;
            copy += PH_PAGE;
        }
        if (!ph_put_checked(heap, index, bytes))
            return false;
    }
    return !pause || ph_threads_stayed_stopped(pause) ||
           PH_FAIL(&heap->pager.error, EBUSY, "a thread did not stay stopped");
}

static bool write_pages(const struct ph_commit_pause *pause, const struct commit *commit) {
    struct ph_persistent *heap = commit->heap;
    struct ph_pager *pager = &heap->pager;
    const struct ph_staged_table *tables = heap->staged_tables.area.data;
    const size_t count = ph_staged_table_count(heap);
    if (!count && ph_bitset_next(&heap->pending, 0) == PH_NO_BIT && !pager->session.wal_end &&
        !pager->session.failure_code)
        return pager->session.name_is_durable || ph_pager_sync_directory(pager);

    /* Growing by one extent at a time would cost a header for each. */
    bool filled =
        ph_wal_begin(pager) && ph_check_sources(heap) &&
        ph_pager_reserve(pager, PH_STREAM_DATA, commit->gathering.slices * PH_UNIT_PAGES) &&
        put_pages(pause, commit);
    for (size_t index = 0; filled && index < count; index++)
        filled = ph_wal_put_table(pager, tables[index].page, tables[index].bytes);
    if (ph_wal_end(pager, filled, commit->gathering.slices))
        return true;
    ph_gather_tables_undo(heap);
    return false;
}

/* With the store's lock. */
static bool finish(const struct ph_commit_pause *pause, struct commit *commit) {
    struct ph_persistent *heap = commit->heap;
    struct ph_writer_state *writer = &heap->writer;
    const uint64_t written_before = heap->pager.session.written_bytes;
    commit->is_done = true;
    const bool written = write_pages(pause, commit);
    if (heap->staged_pages.area.size > KEPT_STAGING)
        ph_metadata_unmap(&heap->staged_pages.area);
    if (!written)
        return false;
    ph_bitset_clear(&heap->pending);
    ph_release_reader_lock(heap);
    writer->commits++;
    ph_persist_totals.commits++;
    if (writer->has_finished_collection)
        writer->has_finished_collection = !ph_snapshot_cancel_collection(&heap->pager);
    if (!writer->is_tracked)
        writer->wasted_bytes += ph_excess(commit->gathering.chosen_bytes,
                                          heap->pager.session.written_bytes - written_before);
    const struct ph_session *session = &heap->pager.session;
    commit->wants_spill =
        ph_checkpoint_after_commit(heap, commit->wants_spill) &&
        (commit->wants_spill || ph_is_worth_remapping(session->unpunched_pages * PH_PAGE,
                                                      session->state.slices * PH_UNIT));
    return true;
}

static bool within_pause(struct ph_commit_pause *pause, void *context) {
    struct commit *commit = context;
    struct ph_persistent *heap = commit->heap;
    const bool is_pressed = commit->cause == PH_COMMIT_LOW_MEMORY;
    /* A root may have been set since the caller looked. */
    if (commit->cause != PH_COMMIT_EXPLICIT && ph_roots_forbid_commit(heap))
        return commit->is_done = true;
    const size_t most_staged_bytes = pause->is_alone || is_pressed ? 0 : ph_spill_budget(heap);
    if (!ph_gather_pages(pause, most_staged_bytes, &commit->gathering) ||
        (heap->writer.witness && !heap->writer.witness(pause)))
        return false;
    commit->wants_spill = ph_spill_is_due(pause, is_pressed);
    if (!ph_gather_tables(heap))
        return false;
    return commit->gathering.is_staged ||
           (finish(pause, commit) && (!commit->wants_spill || ph_spill(pause, NULL)));
}

static bool try_commit(struct ph_persistent *heap, enum ph_commit_cause cause,
                       struct ph_error *error) {
    struct commit commit = {.heap = heap, .cause = cause};
    if (!ph_become_writer(heap, cause == PH_COMMIT_EXPLICIT, error) ||
        !ph_commit_pause_run(heap, within_pause, &commit, error))
        return false;
    if (commit.is_done)
        return true;
    ph_lock(heap->pager.lock);
    if (!ph_persistent_leave(heap, finish(NULL, &commit), error))
        return false;
    if (commit.wants_spill)
        ph_commit_pause_run(heap, ph_spill, NULL, error);
    return true;
}

bool ph_commit(struct ph_persistent *heap, enum ph_commit_cause cause, struct ph_error *error) {
    const uint64_t start = ph_now();
    const bool succeeded = try_commit(heap, cause, error);
    ph_persist_totals.commit_time += ph_now() - start;
    ph_persist_totals.failed_commits += !succeeded;
    return succeeded;
}
