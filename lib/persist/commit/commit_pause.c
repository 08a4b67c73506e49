#include "lib/persist/commit/commit_pause.h"

#include "lib/heap/space/hooks.h"
#include "lib/heap/thread/thread.h"
#include "lib/os/core/clock.h"
#include "lib/os/file/proc.h"
#include "lib/os/stop/world.h"

#include <sys/single_threaded.h>

/* Under the collector's lock. */
static struct ph_world world;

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
    const bool deferred = heap->defers_signals;
    const uint64_t mask = heap->signal_mask;
    heap->defers_signals = false;
    ph_add(&heap->commit_unlocks, 1);
    ph_unlock(&heap->commit_lock);
    set_committer(heap, false);
    if (deferred)
        ph_signals_restore(mask);
}

struct call {
    struct ph_persistent *heap;
    ph_commit_pause_job *job;
    void *context;
    bool succeeded;
};

static void run_job(void *argument, uintptr_t stack_pointer) {
    (void)stack_pointer;
    struct call *call = argument;
    struct ph_persistent *heap = call->heap;
    struct ph_commit_pause pause = {.heap = heap, .world = &world};
    pause.refusal = __libc_single_threaded ? NULL : ph_world_stop(&world);
    pause.is_alone = !pause.refusal && !world.traced;
    heap->writer.cannot_stop = pause.refusal;
    if (ph_may_be_protected(heap))
        ph_page_reader_open(&pause.pages);
    else
        pause.pages.pagemap = ph_pagemap_open();

    call->succeeded = ph_pager_ensure_open(&heap->pager) && call->job(&pause, call->context);

    if (ph_may_be_protected(heap))
        ph_page_reader_close(&pause.pages);
    else
        ph_close(pause.pages.pagemap.descriptor);
    ph_world_resume(&world);
}

bool ph_commit_pause_run(struct ph_persistent *heap, ph_commit_pause_job *job, void *context,
                         struct ph_error *error) {
    struct call call = {heap, job, context, false};
    ph_lock(&ph_collector_lock);
    ph_lock_everything();
    const uint64_t start = ph_now();
    if (!heap->defers_signals)
        heap->signal_mask = ph_signals_block();
    heap->defers_signals = true;
    if (!ph_call_on_pause_stack(run_job, &call))
        ph_pager_fail_no_memory(&heap->pager);
    if (!call.succeeded)
        *error = heap->pager.error;
    const uint64_t length = ph_now() - start;
    heap->writer.pause_time += length;
    ph_persist_totals.stopped_time += length;
    ph_unlock_everything();
    ph_unlock(&ph_collector_lock);
    return call.succeeded;
}

bool ph_threads_stayed_stopped(const struct ph_commit_pause *pause) {
    return !pause->refusal && ph_world_is_stopped(&world);
}
