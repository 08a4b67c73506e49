#include "lib/persist/commit/commit_pause.h"

#include "lib/base/locks.h"
#include "lib/heap/thread/thread.h"
#include "lib/os/file/proc.h"

#include <sys/single_threaded.h>

/* A bit for each heap's number. It is set from before a commit lock is taken until after. */
static PH_THREAD_LOCAL uint64_t committing;
_Static_assert((int)PH_MAX_SECONDARY_SPACES < (int)PH_WORD_BITS, "every heap needs a bit");

static void set_committer(const struct ph_persistent *heap, bool is_committer) {
    const uint64_t bit = ph_bit(heap->number);
    atomic_signal_fence(memory_order_seq_cst);
    committing = is_committer ? committing | bit : committing & ~bit;
    atomic_signal_fence(memory_order_seq_cst);
}

bool ph_is_committer(const struct ph_persistent *heap) {
    return committing & ph_bit(heap->number);
}

void ph_commit_lock(struct ph_persistent *heap) {
    set_committer(heap, true);
    ph_lock_fairly(&heap->commit_gate, &heap->commit_lock);
}

bool ph_commit_try_lock(struct ph_persistent *heap) {
    if (ph_is_committer(heap))
        return false;
    set_committer(heap, true);
    const bool locked = ph_try_lock(&heap->commit_lock);
    set_committer(heap, locked);
    return locked;
}

void ph_commit_unlock(struct ph_persistent *heap) {
    const struct ph_blocked_signals signals = heap->signals;
    heap->signals.are_blocked = false;
    ph_add(&heap->commit_unlocks, 1);
    ph_unlock(&heap->commit_lock);
    set_committer(heap, false);
    if (signals.are_blocked)
        ph_signals_restore(signals.old_mask);
}

struct call {
    struct ph_persistent *heap;
    ph_commit_pause_job *job;
    void *context;
    struct ph_error *error;
    bool succeeded;
};

static void run_job(struct ph_world_pause *base) {
    struct call *call = base->context;
    struct ph_persistent *heap = call->heap;
    struct ph_commit_pause pause = {heap, base->refusal, base->is_alone, {.memory = -1}};
    heap->writer.cannot_stop = pause.refusal;
    if (ph_may_be_protected(heap))
        ph_page_reader_open(&pause.pages);
    else
        pause.pages.pagemap = ph_pagemap_open();

    call->succeeded = ph_pager_ensure_open(&heap->pager) && call->job(&pause, call->context);
    if (!call->succeeded)
        *call->error = heap->pager.error;

    if (ph_may_be_protected(heap))
        ph_page_reader_close(&pause.pages);
    else
        ph_close(pause.pages.pagemap.descriptor);
}

bool ph_commit_pause_run(struct ph_persistent *heap, ph_commit_pause_job *job, void *context,
                         struct ph_error *error) {
    struct call call = {heap, job, context, error, false};
    struct ph_world_pause pause = {
        .stop_method = __libc_single_threaded ? NULL : &ph_stop_by_ptrace,
        .job = run_job,
        .context = &call,
        .signals = &heap->signals,
    };
    ph_assert_held(&heap->commit_lock);
    ph_lock(&ph_collector_lock);
    const struct ph_skip skip = ph_pause_world(&pause);
    ph_unlock(&ph_collector_lock);
    heap->writer.pause_time += pause.duration;
    ph_persist_totals.stopped_time += pause.duration;
    return skip.cause == PH_SKIP_MEMORY ? ph_error_no_memory(error) : call.succeeded;
}

bool ph_threads_stayed_stopped(const struct ph_commit_pause *pause) {
    return !pause->refusal && ph_world_is_stopped(&ph_paused_world);
}
