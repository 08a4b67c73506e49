#include "lib/persist/commit/fork.h"

#include "lib/heap/space/freed_set.h"
#include "lib/os/core/clock.h"
#include "lib/os/core/syscall.h"
#include "lib/os/process/sandbox.h"
#include "lib/persist/commit/commit_pause.h"
#include "lib/persist/commit/damage.h"
#include "lib/persist/heap/roots.h"
#include "lib/persist/heap/tables.h"
#include "lib/persist/pager/page_cache.h"
#include "lib/persist/pager/snapshots.h"
#include "lib/persist/pager/stream.h"
#include "lib/persist/pager/wal.h"

#include <sys/single_threaded.h>

/* A lone thread may be forking in a signal handler. Under ph_heap_files_lock if it is not alone. */
static bool took_locks;
static int forking_process;

static bool join_roll(struct ph_persistent *heap, void **mapping) {
    return !ph_sandbox_is_self_imposed() && ph_child_liveness_add(&heap->writer.roll, mapping);
}

static bool make_childs_token(struct ph_persistent *heap) {
    struct ph_file_lock *token = &heap->writer.childs_token;
    if (ph_file_lock_acquire(&heap->pager.disk, PH_LOCK_READERS, PH_FILE_LOCK_SHARED, token) != 0)
        return join_roll(heap, &token->mapping);
    /* Children often close every descriptor. */
    if (token->needs_descriptor)
        join_roll(heap, &token->lock_file);
    return true;
}

static void before_fork(struct ph_persistent *heap) {
    if (took_locks)
        ph_commit_lock(heap);
    if (ph_file_lock_is_held(&heap->pager.session.reader))
        return;
    /* A signal handler would wait for ever for a checkpoint that it has interrupted. */
    if ((!took_locks && ph_is_committer(heap)) || !make_childs_token(heap))
        heap->writer.has_untracked_child = true;
}

static void in_child(struct ph_persistent *heap) {
    struct ph_session *session = &heap->pager.session;
    /* If it became the writer after closing the roll's descriptor, it would wait for itself. */
    if (heap->writer.childs_token.needs_descriptor)
        ph_child_liveness_close(&heap->writer.roll);
    if (ph_file_lock_is_held(&heap->writer.childs_token))
        session->reader = heap->writer.childs_token;
    heap->writer.childs_token = (struct ph_file_lock){0};
    heap->writer.writing_parent = ph_file_lock_is_held(&session->writer) ? forking_process : 0;
    heap->writer.is_inherited = !heap->backing.read_only;
    heap->writer.is_tracked = false;
    ph_file_lock_disown(&session->writer);
    ph_tracker_close(&heap->tracker);
    /* A collection stays with the parent. */
    heap->writer.is_collecting = false;
    ph_freed_set_end(heap->space);
}

void ph_persistent_fork(enum ph_fork_step step) {
    if (step == PH_FORK_BEFORE) {
        took_locks = !__libc_single_threaded;
        forking_process = ph_process_id();
    }
    for (struct ph_persistent *heap = ph_persistent_heaps; heap; heap = heap->next) {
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
            ph_file_lock_release(&heap->writer.childs_token);
        else
            in_child(heap);
        if (step != PH_FORK_BEFORE && took_locks)
            ph_commit_unlock(heap);
    }
}

static bool discard_all(struct ph_pager *pager) {
    for (unsigned part = 0; part < PH_STREAM_CATALOG; part++)
        for (uint64_t index = 0; index < ph_stream_capacity(&pager->header, part); index++)
            if (!ph_wal_put(pager, ph_page_in(part, index), NULL))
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

static bool has_no_roots(struct ph_persistent *heap) {
    size_t count;
    return ph_roots_count(heap, &count) && !count;
}

static bool has_no_stored_roots(struct ph_pager *pager) {
    struct ph_page_version roots;
    return ph_pager_locate(pager, ph_page_in(PH_STREAM_TABLES, 0), PH_LATEST, &roots) &&
           roots.checksum == PH_ABSENT;
}

/* Nobody can come back for a heap that has no roots, so the child's may replace its parent's. */
static bool replace_later_commit(struct ph_persistent *heap, uint64_t forked_at) {
    const size_t pages = ph_slice_count(heap->space) * PH_UNIT_PAGES;
    if (heap->number || !has_no_roots(heap) || !has_no_stored_roots(&heap->pager))
        return PH_FAIL(&heap->pager.error, ESTALE,
                       "the heap was committed after this process was forked");
    if (!ph_check_base_pages(heap, forked_at))
        return false;
    if (!ph_bitset_reserve(&heap->pending, pages))
        return ph_pager_fail_no_memory(&heap->pager);
    ph_bitset_add(&heap->pending, PH_UNIT_PAGES, pages);
    ph_tables_mark_all_changed(heap);
    return ph_commit_empty_heap(heap);
}

/* After a failure the store no longer describes this process's tables, which must not be read. */
static bool take_over(struct ph_commit_pause *pause, void *token) {
    struct ph_persistent *heap = pause->heap;
    struct ph_session *session = &heap->pager.session;
    const struct ph_file_state forked = session->state;
    if (!ph_tables_restore_all(heap))
        return false;
    session->writer = *(const struct ph_file_lock *)token;
    if (ph_pager_reload(&heap->pager) &&
        (session->state.commit == forked.commit || replace_later_commit(heap, forked.transaction)))
        return true;
    session->writer = (struct ph_file_lock){0};
    return ph_persistent_poison(heap);
}

/* True once. A lock can outlast its process for a moment, as a FUSE server hears of it later. */
static bool has_just_lost_parent(struct ph_writer_state *writer) {
    if (!writer->writing_parent || ph_parent_id() == writer->writing_parent)
        return false;
    writer->writing_parent = 0;
    return true;
}

bool ph_become_writer(struct ph_persistent *heap, bool waits, struct ph_error *error) {
    if (heap->backing.read_only)
        return PH_FAIL(error, EROFS, "the heap is read-only");
    if (!heap->writer.is_inherited)
        return true;
    waits |= has_just_lost_parent(&heap->writer);
    /* daemon() returns in the child before the parent has ended. */
    struct ph_file_lock token;
    int code;
    for (const uint64_t start = ph_now();; ph_sleep_for(PH_MILLISECOND)) {
        code =
            ph_file_lock_acquire(&heap->pager.disk, PH_LOCK_WRITER, PH_FILE_LOCK_EXCLUSIVE, &token);
        if (code != EAGAIN || !waits || ph_now() - start > PH_WRITER_LOCK_TIMEOUT)
            break;
    }
    if (code == EAGAIN)
        return PH_FAIL(
            error, EBUSY,
            "the file is locked: this is a forked child, and another process is the writer");
    if (code) {
        ph_lock(heap->pager.lock);
        return ph_persistent_leave(heap, ph_pager_fail_lock(&heap->pager, code), error);
    }
    heap->writer.is_inherited = !ph_commit_pause_run(heap, take_over, &token, error);
    if (heap->writer.is_inherited)
        ph_file_lock_release(&token);
    return !heap->writer.is_inherited;
}
