#include "lib/persist/commit/fork.h"

#include "lib/heap/space/freed_set.h"
#include "lib/os/core/clock.h"
#include "lib/os/core/syscall.h"
#include "lib/os/process/sandbox.h"
#include "lib/persist/commit/commit.h"
#include "lib/persist/commit/damage.h"
#include "lib/persist/heap/roots.h"
#include "lib/persist/heap/tables.h"
#include "lib/persist/pager/header.h"
#include "lib/persist/pager/readers.h"

#include <sys/single_threaded.h>

/* A process with one thread takes no lock, since it may be forking in a signal handler. */
static bool took_locks;
static int forking_process; /* both are under ph_heap_files_lock, if there are threads */

static bool is_reader(const struct ph_persistent *heap) {
    return ph_file_lock_is_held(&heap->pager.session.reader) || heap->writer.liveness_mapping;
}

/* Takes what the child will inherit. False if nothing will show that the child uses the file. */
static bool make_child_claim(struct ph_persistent *heap) {
    struct ph_child_claim *child = &heap->writer.child;
    const bool has_lock =
        ph_file_lock_acquire(&heap->pager.file, ph_readers_lock(heap->pager.session.phase),
                             PH_FILE_LOCK_SHARED, &child->reader) == 0;
    /* A lock that needs its descriptor may not last: children often close every descriptor. */
    if ((!has_lock || child->reader.needs_descriptor) && !ph_sandbox_is_self_imposed())
        ph_child_liveness_add(&heap->writer.children, &child->liveness_mapping);
    return has_lock || child->liveness_mapping;
}

static void before_fork(struct ph_persistent *heap) {
    if (took_locks)
        ph_commit_lock(heap);
    if (is_reader(heap))
        return; /* the child inherits this process's own claim */
    /* In a signal handler, the reader's lock would wait for ever for an interrupted checkpoint. */
    if ((!took_locks && ph_is_committer(heap)) || !make_child_claim(heap))
        heap->writer.has_untracked_child = true;
}

static void in_parent(struct ph_persistent *heap) {
    ph_child_liveness_remove(&heap->writer.child.liveness_mapping);
    ph_file_lock_release(&heap->writer.child.reader);
}

static void in_child(struct ph_persistent *heap) {
    struct ph_session *session = &heap->pager.session;
    struct ph_writer_state *writer = &heap->writer;
    /* A child that closed its descriptors and then became the writer would wait for itself. */
    if (writer->child.reader.needs_descriptor)
        ph_child_liveness_close(&writer->children);
    if (!is_reader(heap)) {
        session->reader = writer->child.reader;
        writer->liveness_mapping = writer->child.liveness_mapping;
    }
    writer->child = (struct ph_child_claim){0};
    writer->writing_parent = ph_file_lock_is_held(&session->writer) ? forking_process : 0;
    writer->is_inherited = !heap->backing.read_only;
    writer->is_tracked = false;
    ph_file_lock_disown(&session->writer);
    ph_write_tracker_close(&heap->tracker);
    /* A collection stays with the parent. */
    writer->is_collecting = false;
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
            in_parent(heap);
        else
            in_child(heap);
        if (step != PH_FORK_BEFORE && took_locks)
            ph_commit_unlock(heap);
    }
}

void ph_release_reader_lock(struct ph_persistent *heap) {
    if (!is_reader(heap))
        return;
    ph_child_liveness_remove(&heap->writer.liveness_mapping);
    ph_file_lock_release(&heap->pager.session.reader);
    /* If the program has closed descriptors, the number just closed may have been the pager's. */
    ph_pager_ensure_open(&heap->pager);
    ph_file_lock_renew(&heap->pager.file, &heap->pager.session.writer);
}

/*
 * Replaces the parent's commit if neither it nor the child has roots: no later run can use it. But
 * if it has been sealed, a checkpoint would copy it to base pages that the child has mapped.
 */
static bool replace_later_commit(struct ph_persistent *heap, uint64_t forked_at) {
    const size_t pages = ph_slice_count(heap->space) * PH_UNIT_PAGES;
    size_t roots;
    struct ph_page_version stored_roots;
    if (!ph_backs_malloc(heap) || heap->pager.header.sealed.state.commit > forked_at ||
        !ph_roots_count(heap, &roots) || roots ||
        !ph_pager_locate(&heap->pager, ph_page_in(PH_STREAM_TABLES, 0), PH_LATEST, &stored_roots) ||
        stored_roots.checksum != PH_ABSENT)
        return PH_FAIL(&heap->pager.error, ESTALE,
                       "the heap was committed after this process was forked");
    if (!ph_check_base_pages(heap, forked_at))
        return false;
    if (!ph_bitset_reserve(&heap->pending, pages))
        return ph_error_no_memory(&heap->pager.error);
    ph_bitset_add(&heap->pending, PH_UNIT_PAGES, pages);
    for (ph_slice slice = 1; slice < ph_slice_count(heap->space); slice++)
        ph_note_change(heap->space, ph_run_info(heap->space, slice), slice);
    return ph_commit_empty_heap(heap);
}

/* Takes up the file as the parent left it. After a failure the pager no longer matches memory. */
static bool take_over(struct ph_commit_pause *pause, void *lock) {
    struct ph_persistent *heap = pause->heap;
    struct ph_session *session = &heap->pager.session;
    const struct ph_file_state forked = session->state;
    if (!ph_tables_restore_all(heap))
        return false;
    session->writer = *(const struct ph_file_lock *)lock;
    if (ph_pager_reload(&heap->pager) &&
        (session->state.commit == forked.commit || replace_later_commit(heap, forked.transaction)))
        return true;
    session->writer = (struct ph_file_lock){0};
    return ph_persistent_poison(heap);
}

bool ph_become_writer(struct ph_persistent *heap, bool waits, struct ph_error *error) {
    ph_assert_held(&heap->commit_lock);
    if (heap->backing.read_only)
        return ph_error_read_only(error);
    if (!heap->writer.is_inherited)
        return true;
    /* A lock can outlast its process briefly, as a FUSE server hears of it later. So wait once. */
    if (heap->writer.writing_parent && ph_parent_id() != heap->writer.writing_parent) {
        heap->writer.writing_parent = 0;
        waits = true;
    }
    /* daemon() returns in the child before the parent has ended. */
    struct ph_file_lock lock;
    int code;
    for (const uint64_t start = ph_now();; ph_sleep_for(PH_MILLISECOND)) {
        code =
            ph_file_lock_acquire(&heap->pager.file, PH_LOCK_WRITER, PH_FILE_LOCK_EXCLUSIVE, &lock);
        if (code != EAGAIN || !waits || ph_now() - start > PH_WRITER_LOCK_TIMEOUT)
            break;
    }
    if (code == EAGAIN)
        return PH_FAIL(
            error, EBUSY,
            "the file is locked: this is a forked child, and another process is the writer");
    if (code) {
        ph_lock(heap->pager.lock);
        return ph_persistent_unlock_pager(heap, ph_pager_fail_lock(&heap->pager, code), error);
    }
    heap->writer.is_inherited = !ph_commit_pause_run(heap, take_over, &lock, error);
    if (heap->writer.is_inherited)
        ph_file_lock_release(&lock);
    return !heap->writer.is_inherited;
}
