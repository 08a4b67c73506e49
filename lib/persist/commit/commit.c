#include "lib/persist/commit/commit.h"

#include "lib/os/core/clock.h"
#include "lib/persist/commit/changes.h"
#include "lib/persist/commit/damage.h"
#include "lib/persist/commit/fork.h"
#include "lib/persist/commit/outside_pointers.h"
#include "lib/persist/commit/process_roots.h"
#include "lib/persist/commit/schedule.h"
#include "lib/persist/commit/spill.h"
#include "lib/persist/heap/roots.h"
#include "lib/persist/heap/tables.h"
#include "lib/persist/pager/snapshots.h"
#include "lib/persist/pager/stream.h"
#include "lib/persist/pager/wal.h"
#include "lib/persist/pager/wal_index.h"
#include "policies/persist/checkpoints.h"

#include <string.h>
#include <sys/single_threaded.h>

/* Staging memory up to this size is kept: faulting it in again would cost more than the copying. */
#define MAX_KEPT_STAGING (16 * PH_MIB)

/* Each round of copying from running threads is a fresh chance, so a few rounds will do. */
enum { MAX_ROUNDS = 16 };

struct commit {
    struct ph_persistent *heap;
    enum ph_commit_cause cause;
    struct ph_bitset *held; /* or NULL */
    size_t slices, chosen_bytes;
    bool is_staged; /* the chosen pages are in `staged_pages`, to be written after the pause */
    bool wants_spill;
};

/* Runs steps 2 and 3, and chooses the pending pages that are in use. */
static bool find_changes(struct ph_commit_pause *pause, struct commit *commit) {
    struct ph_persistent *heap = pause->heap;
    size_t new_bytes = 0;
    if (!ph_persistent_is_healthy(heap) || !ph_changes_find(pause, &new_bytes))
        return false;
    heap->writer.private_bytes =
        new_bytes + (heap->writer.is_tracked ? heap->writer.private_bytes : 0);
    commit->slices = ph_slice_count(heap->space);
    return ph_tables_update_and_choose_pages(heap, &commit->chosen_bytes);
}

static bool stage_pages(const struct ph_commit_pause *pause, struct commit *commit) {
    struct ph_persistent *heap = pause->heap;
    if (!ph_vector_reserve(&heap->staged_pages, commit->chosen_bytes / PH_PAGE))
        return ph_error_no_memory(&heap->pager.error);
    struct ph_page_copy *copy = heap->staged_pages.items;
    PH_FOR_EACH_MEMBER (index, &heap->chosen) {
        const void *bytes = ph_changes_read(pause, index, copy);
        if (!bytes)
            return false;
        if (bytes != copy)
            memcpy(copy, bytes, PH_PAGE);
        copy++;
    }
    commit->is_staged = true;
    return true;
}

/* Returns whether the copies show the heap as of one instant, although its threads have run. */
static bool is_consistent(struct ph_commit_pause *pause, uint64_t digest) {
    struct ph_persistent *heap = pause->heap;
    if (digest != ph_caches_digest(heap))
        return false;
    const struct ph_page_copy *copy = heap->staged_pages.items;
    PH_FOR_EACH_MEMBER (index, &heap->chosen) {
        struct ph_page_copy buffer;
        const void *bytes = ph_changes_read(pause, index, &buffer);
        if (!bytes || memcmp(bytes, copy++, PH_PAGE) != 0)
            return false;
    }
    size_t new_bytes = 0;
    const bool is_known = ph_changes_find(pause, &new_bytes);
    heap->writer.private_bytes += new_bytes;
    return is_known && !new_bytes;
}

/* If the threads cannot be stopped, stages the pages until nothing changes meanwhile. */
static bool stage_from_running(struct ph_commit_pause *pause, struct commit *commit) {
    for (size_t round = 0; round < MAX_ROUNDS; round++) {
        const uint64_t digest = ph_caches_digest(pause->heap);
        if (!find_changes(pause, commit) || !stage_pages(pause, commit))
            return false;
        if (is_consistent(pause, digest))
            return true;
    }
    return PH_FAIL(&pause->heap->pager.error, EBUSY,
                   "other threads keep changing the heap, and cannot be stopped: %s",
                   pause->refusal ? pause->refusal : "the tracer process was killed");
}

/* Chooses the pages to write, and stages them unless they are to be written within the pause. */
static bool gather_pages(struct ph_commit_pause *pause, struct commit *commit) {
    const bool may_stage = !pause->is_alone && commit->cause != PH_COMMIT_LOW_MEMORY;
    const size_t budget = may_stage ? ph_spill_budget(pause->heap) : 0;
    if (!pause->refusal) {
        if (!find_changes(pause, commit))
            return false;
        if (budget && commit->chosen_bytes <= budget)
            stage_pages(pause, commit); /* if this fails, they are written in the pause */
    }
    if (!ph_threads_stayed_stopped(pause))
        return stage_from_running(pause, commit);
    return true;
}

/* Tables are always staged, since other threads may set roots while the commit writes. */
static bool stage_tables(struct ph_persistent *heap, struct ph_page_cache *cache) {
    PH_FOR_EACH_MEMBER (index, &cache->dirty) {
        const struct ph_page_copy *page = ph_cached_page(cache, index);
        if (!ph_vector_push(&heap->staged_tables, {cache, index, *page}))
            return ph_error_no_memory(&heap->pager.error);
    }
    return true;
}

/* Puts the chosen pages, from the heap itself during a pause, and else from their staged copies. */
static bool put_pages(struct ph_persistent *heap, const struct ph_commit_pause *pause) {
    const struct ph_page_copy *staged = heap->staged_pages.items;
    struct ph_page_copy buffer;
    PH_FOR_EACH_MEMBER (index, &heap->pending) {
        const void *bytes = NULL; /* a page that is not in use becomes absent */
        if (ph_bitset_has(&heap->chosen, index) &&
            !(bytes = pause ? ph_changes_read(pause, index, &buffer) : staged++))
            return false;
        if (!ph_put_checked(heap, index, bytes))
            return false;
    }
    return !pause || ph_threads_stayed_stopped(pause) ||
           PH_FAIL(&heap->pager.error, EBUSY, "a thread did not stay stopped");
}

static bool write_transaction(struct ph_persistent *heap, const struct ph_commit_pause *pause,
                              size_t slices) {
    struct ph_pager *pager = &heap->pager;
    /* With no changes and an empty WAL, only the file's name can still need a sync. */
    if (!ph_vector_count(&heap->staged_tables) && ph_bitset_next(&heap->pending, 0) == PH_NO_BIT &&
        !ph_wal_bytes(pager) && !pager->session.failure_code)
        return pager->session.name_is_durable || ph_pager_sync_directory(pager);

    /* The data grows in one step, since each growth writes a header and syncs twice. */
    bool all_put = ph_wal_begin(pager) && ph_verify_copy_sources(heap) &&
                   ph_pager_grow_durably(pager, PH_STREAM_DATA, slices * PH_UNIT_PAGES) &&
                   put_pages(heap, pause);
    PH_FOR_EACH_ITEM (table, &heap->staged_tables)
        all_put = all_put && ph_wal_put_table(pager, ph_page_in(table->cache->stream, table->index),
                                              &table->copy);
    if (ph_wal_end(pager, all_put, slices))
        return true;
    PH_FOR_EACH_ITEM (table, &heap->staged_tables)
        ph_bitset_insert(&table->cache->dirty, table->index);
    return false;
}

/* Runs step 5, and then a checkpoint if one is due. `pause` is NULL if the pause is over. */
static bool write_commit(struct commit *commit, const struct ph_commit_pause *pause) {
    struct ph_persistent *heap = commit->heap;
    struct ph_writer_state *writer = &heap->writer;
    const struct ph_session *session = &heap->pager.session;
    const size_t entries_before = ph_wal_index_count(&heap->pager);
    const bool written = write_transaction(heap, pause, commit->slices);
    if (heap->staged_pages.bytes.mapping.size > MAX_KEPT_STAGING)
        ph_vector_free(&heap->staged_pages);
    if (!written)
        return false;

    ph_changes_clear(heap);
    ph_release_reader_lock(heap);
    writer->commits++;
    ph_persist_totals.commits++;
    if (writer->has_finished_collection)
        writer->has_finished_collection = !ph_snapshot_cancel_collection(&heap->pager);
    if (!writer->is_tracked)
        writer->wasted_bytes += ph_excess(
            commit->chosen_bytes, (ph_wal_index_count(&heap->pager) - entries_before) * PH_PAGE);
    /* A spill keeps the pages that are in the WAL, so a checkpoint comes first if it can. */
    if (ph_checkpoint_after_commit(heap, commit->wants_spill) && !ph_wal_bytes(&heap->pager))
        commit->wants_spill |= ph_is_worth_remapping(session->unpunched_pages * PH_PAGE,
                                                     session->state.slices * PH_UNIT);
    commit->wants_spill &= !session->failure_code;
    return true;
}

/* Ends step 4, once the pages have been gathered. */
static bool gather_tables(struct ph_commit_pause *pause, struct commit *commit) {
    struct ph_persistent *heap = commit->heap;
    commit->wants_spill = ph_spill_is_due(pause, commit->cause == PH_COMMIT_LOW_MEMORY);
    ph_vector_clear(&heap->staged_tables);
    if (!stage_tables(heap, &heap->tables) || !stage_tables(heap, &heap->counts))
        return false;
    ph_bitset_clear(&heap->tables.dirty);
    ph_bitset_clear(&heap->counts.dirty);
    return true;
}

/* A root may have been set since the caller looked. */
static bool is_forbidden(const struct commit *commit) {
    return commit->cause != PH_COMMIT_EXPLICIT && ph_roots_forbid_commit(commit->heap);
}

static bool check_pointers(const struct ph_commit_pause *pause) {
    return !pause->heap->writer.checks_pointers || ph_refuse_outside_pointers(pause);
}

/* Runs steps 2 to 4, and the rest too unless the pages are staged. */
static bool within_pause(struct ph_commit_pause *pause, void *context) {
    struct commit *commit = context;
    if (is_forbidden(commit))
        return true;
    if (!gather_pages(pause, commit) || !check_pointers(pause) ||
        (commit->held && !ph_find_process_roots(pause, commit->held)) ||
        !gather_tables(pause, commit))
        return false;
    if (commit->is_staged)
        return true;
    return write_commit(commit, pause) && (!commit->wants_spill || ph_spill(pause, NULL));
}

/* Tries steps 2 to 4 once beside the running threads. `is_staged` says whether that has worked. */
static bool without_stopping(struct ph_commit_pause *pause, void *context) {
    struct commit *commit = context;
    struct ph_persistent *heap = commit->heap;
    if (is_forbidden(commit))
        return true;
    const uint64_t digest = ph_caches_digest(heap);
    if (!find_changes(pause, commit))
        return false;
    commit->is_staged = commit->chosen_bytes <= ph_spill_budget(heap) &&
                        stage_pages(pause, commit) && check_pointers(pause) &&
                        is_consistent(pause, digest) && heap->writer.is_tracked;
    return !commit->is_staged || gather_tables(pause, commit);
}

/*
 * Stopping costs time for each thread, however idle. But only the write tracker can prove that no
 * thread has written, since bytes that compare equal may have been changed and changed back.
 */
static bool is_worth_trying_without_stopping(const struct commit *commit) {
    const struct ph_writer_state *writer = &commit->heap->writer;
    return !__libc_single_threaded && writer->is_tracked && !writer->cannot_stop && !commit->held &&
           commit->cause != PH_COMMIT_LOW_MEMORY;
}

/* Runs steps 5 and 6 beside the running threads. A spill needs a pause of its own. */
static bool write_staged(struct commit *commit, struct ph_error *error) {
    ph_lock(commit->heap->pager.lock);
    const bool written = write_commit(commit, NULL);
    ph_persistent_unlock_pager(commit->heap, written, error);
    if (written && commit->wants_spill)
        ph_commit_pause_run(commit->heap, ph_spill, NULL, error);
    return written;
}

bool ph_commit_and_find_roots(struct ph_persistent *heap, enum ph_commit_cause cause,
                              struct ph_bitset *held, struct ph_error *error) {
    struct commit commit = {heap, cause, .held = held};
    const uint64_t start = ph_now();
    bool succeeded = ph_become_writer(heap, cause == PH_COMMIT_EXPLICIT, error);
    if (succeeded && is_worth_trying_without_stopping(&commit))
        succeeded = ph_commit_pause_run_beside_threads(heap, without_stopping, &commit, error);
    if (succeeded && !commit.is_staged)
        succeeded = ph_commit_pause_run(heap, within_pause, &commit, error);
    if (succeeded && commit.is_staged)
        succeeded = write_staged(&commit, error);
    ph_persist_totals.commit_time += ph_now() - start;
    ph_persist_totals.failed_commits += !succeeded;
    return succeeded;
}

static bool discard_all(struct ph_pager *pager) {
    PH_FOR_EACH_PAGE (page, &pager->header, PH_STREAM_CATALOG)
        if (!ph_wal_put(pager, page, NULL))
            return false;
    return true;
}

bool ph_commit_empty_heap(struct ph_persistent *heap) {
    struct ph_pager *pager = &heap->pager;
    ph_page_cache_clear(&heap->tables);
    return !pager->session.state.slices ||
           (ph_snapshot_cancel_collection(pager) &&
            ph_snapshot_create_if_new(pager, heap->writer.settings.retention) &&
            ph_wal_end(pager, ph_wal_begin(pager) && discard_all(pager), 0));
}
