#include "lib/persist/heirs.h"

#include "lib/heap/watch.h"
#include "lib/os/clock.h"
#include "lib/os/sandbox.h"
#include "lib/os/system_call.h"
#include "lib/persist/damage.h"
#include "lib/persist/log.h"
#include "lib/persist/roots.h"
#include "lib/persist/sheets.h"
#include "lib/persist/snapshots.h"
#include "lib/persist/stillness.h"
#include "lib/persist/stream.h"
#include "lib/persist/tables.h"

#include <sys/single_threaded.h>

/* A lone thread may be forking in a signal handler. Under ph_heap_files_lock if it is not alone. */
static bool took_locks;
static int forking_process;

static bool join_roll(struct ph_persistent *heap, void **mapping) {
    return !ph_sandbox_is_programs_own() && ph_roll_join(&heap->life.roll, mapping);
}

static bool make_childs_token(struct ph_persistent *heap) {
    struct ph_token *token = &heap->life.childs_token;
    if (ph_disk_claim(&heap->store.disk, PH_LOCK_READERS, PH_CLAIM_SHARED, token) != 0)
        return join_roll(heap, &token->mapping);
    /* Children often close every descriptor. */
    if (token->needs_descriptor)
        join_roll(heap, &token->lock_file);
    return true;
}

static void before_fork(struct ph_persistent *heap) {
    if (took_locks)
        ph_commit_lock(heap);
    if (ph_is_held(&heap->store.session.reader))
        return;
    /* A signal handler would wait for ever for a checkpoint that it has interrupted. */
    if ((!took_locks && ph_is_committer(heap)) || !make_childs_token(heap))
        heap->life.has_unseen_child = true;
}

static void in_child(struct ph_persistent *heap) {
    struct ph_session *session = &heap->store.session;
    /* If it became the writer after closing the roll's descriptor, it would wait for itself. */
    if (heap->life.childs_token.needs_descriptor)
        ph_roll_close(&heap->life.roll);
    if (ph_is_held(&heap->life.childs_token))
        session->reader = heap->life.childs_token;
    heap->life.childs_token = (struct ph_token){0};
    heap->life.writing_parent = ph_is_held(&session->writer) ? forking_process : 0;
    heap->life.is_inherited = !heap->image.read_only;
    heap->life.is_tracked = false;
    ph_disk_disown(&session->writer);
    ph_tracker_close(&heap->tracker);
    /* A collection stays with the parent. */
    heap->life.is_collecting = false;
    ph_watch_end(heap->space);
}

void ph_heirs_fork(enum ph_fork_step step) {
    if (step == PH_FORK_BEFORE) {
        took_locks = !__libc_single_threaded;
        forking_process = ph_process_id();
    }
    for (struct ph_persistent *heap = ph_persistents; heap; heap = heap->next) {
        /* The parent's other threads may hold these. */
        if (step == PH_FORK_IN_CHILD) {
            ph_lock_reset(&heap->commit_gate);
            ph_lock_reset(&heap->collection_gate);
            ph_lock_reset(&heap->collection_lock);
        }
        if (!heap->is_open)
            continue;
        if (step == PH_FORK_BEFORE)
            before_fork(heap);
        else if (step == PH_FORK_IN_PARENT)
            ph_disk_let_go(&heap->life.childs_token);
        else
            in_child(heap);
        if (step != PH_FORK_BEFORE && took_locks)
            ph_commit_unlock(heap);
    }
}

static bool discard_all(struct ph_store *store) {
    for (unsigned part = 0; part < PH_STREAM_CATALOG; part++)
        for (uint64_t index = 0; index < ph_stream_capacity(&store->header, part); index++)
            if (!ph_log_put(store, ph_page_in(part, index), NULL))
                return false;
    return true;
}

bool ph_start_afresh(struct ph_persistent *heap) {
    struct ph_store *store = &heap->store;
    ph_sheets_forget(&heap->tables);
    return !store->session.state.slots ||
           (ph_snapshot_cancel_collection(store) &&
            ph_snapshot_keep_if_new(store, heap->life.settings.retention) &&
            ph_log_end(store, ph_log_begin(store) && discard_all(store), 0));
}

static bool has_no_roots(struct ph_persistent *heap) {
    size_t count;
    return ph_roots_count(heap, &count) && !count;
}

static bool has_no_stored_roots(struct ph_store *store) {
    struct ph_version roots;
    return ph_store_locate(store, ph_page_in(PH_STREAM_TABLES, 0), PH_LATEST, &roots) &&
           roots.sum == PH_ABSENT;
}

/* Nobody can come back for a heap that has no roots, so the child's may replace its parent's. */
static bool replace_later_commit(struct ph_persistent *heap, uint64_t forked_at) {
    const size_t pages = ph_slot_count(heap->space) * PH_UNIT_PAGES;
    if (heap->number || !has_no_roots(heap) || !has_no_stored_roots(&heap->store))
        return PH_FAIL(&heap->store.trouble, ESTALE,
                       "the heap was committed after this process was forked");
    if (!ph_check_homes(heap, forked_at))
        return false;
    if (!ph_bits_reserve(&heap->pending, pages))
        return ph_store_lacks_memory(&heap->store);
    ph_bits_add(&heap->pending, PH_UNIT_PAGES, pages);
    ph_tables_doubt(heap);
    return ph_start_afresh(heap);
}

/* After a failure the store no longer describes this process's tables, which must not be read. */
static bool take_over(struct ph_stillness *stillness, void *token) {
    struct ph_persistent *heap = stillness->heap;
    struct ph_session *session = &heap->store.session;
    const struct ph_state forked = session->state;
    if (!ph_tables_restore_all(heap))
        return false;
    session->writer = *(const struct ph_token *)token;
    if (ph_store_reload(&heap->store) &&
        (session->state.commit == forked.commit || replace_later_commit(heap, forked.transaction)))
        return true;
    session->writer = (struct ph_token){0};
    return ph_tables_fail(heap);
}

/* True once. A lock can outlast its process for a moment, as a FUSE server hears of it later. */
static bool has_just_lost_parent(struct ph_life *life) {
    if (!life->writing_parent || ph_parent_id() == life->writing_parent)
        return false;
    life->writing_parent = 0;
    return true;
}

bool ph_heir_claim(struct ph_persistent *heap, bool waits, struct ph_trouble *trouble) {
    if (heap->image.read_only)
        return PH_FAIL(trouble, EROFS, "the heap is read-only");
    if (!heap->life.is_inherited)
        return true;
    waits |= has_just_lost_parent(&heap->life);
    /* daemon() returns in the child before the parent has ended. */
    struct ph_token token;
    int error;
    for (const uint64_t start = ph_now();; ph_sleep_for(PH_MILLISECOND)) {
        error = ph_disk_claim(&heap->store.disk, PH_LOCK_WRITER, PH_CLAIM_ALONE, &token);
        if (error != EAGAIN || !waits || ph_now() - start > PH_PATIENCE)
            break;
    }
    if (error == EAGAIN)
        return PH_FAIL(
            trouble, EBUSY,
            "the file is locked: this is a forked child, and another process is the writer");
    if (error) {
        ph_lock(heap->store.lock);
        return ph_store_leave(heap, ph_store_cannot_lock(&heap->store, error), trouble);
    }
    heap->life.is_inherited = !ph_hold_still(heap, take_over, &token, trouble);
    if (heap->life.is_inherited)
        ph_disk_let_go(&token);
    return !heap->life.is_inherited;
}
