#include "lib/persist/stillness.h"

#include "lib/heap/hooks.h"
#include "lib/heap/thread.h"
#include "lib/os/clock.h"
#include "lib/os/proc.h"
#include "lib/os/world.h"

#include <sys/single_threaded.h>

/* Under the collector's lock. */
static struct ph_world world;

/* A bit for each heap's number. It is set from before a commit lock is taken until after. */
static PH_THREAD_LOCAL uint64_t committing;
_Static_assert((int)PH_MOST_GUESTS < (int)PH_WORD_BITS, "every heap needs a bit");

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
    ph_add(&heap->commit_turns, 1);
    ph_unlock(&heap->commit_lock);
    set_committer(heap, false);
    if (deferred)
        ph_signals_restore(mask);
}

struct call {
    struct ph_persistent *heap;
    ph_still_job *job;
    void *context;
    bool succeeded;
};

static void run_job(void *argument, uintptr_t stack_pointer) {
    (void)stack_pointer;
    struct call *call = argument;
    struct ph_persistent *heap = call->heap;
    struct ph_stillness stillness = {.heap = heap, .world = &world};
    stillness.refusal = __libc_single_threaded ? NULL : ph_world_stop(&world);
    stillness.is_alone = !stillness.refusal && !world.traced;
    heap->life.cannot_stop = stillness.refusal;
    if (ph_may_be_protected(heap))
        ph_pages_open(&stillness.pages);
    else
        stillness.pages.pagemap = ph_pagemap_open();

    call->succeeded = ph_store_regain(&heap->store) && call->job(&stillness, call->context);

    if (ph_may_be_protected(heap))
        ph_pages_close(&stillness.pages);
    else
        ph_proc_close(stillness.pages.pagemap.descriptor);
    ph_world_resume(&world);
}

bool ph_hold_still(struct ph_persistent *heap, ph_still_job *job, void *context,
                   struct ph_trouble *trouble) {
    struct call call = {heap, job, context, false};
    ph_lock(&ph_collector_lock);
    ph_lock_everything();
    const uint64_t start = ph_now();
    if (!heap->defers_signals)
        heap->signal_mask = ph_signals_block();
    heap->defers_signals = true;
    if (!ph_call_aside(run_job, &call))
        ph_store_lacks_memory(&heap->store);
    if (!call.succeeded)
        *trouble = heap->store.trouble;
    const uint64_t length = ph_now() - start;
    heap->life.pause_time += length;
    ph_persist_totals.stopped_time += length;
    ph_unlock_everything();
    ph_unlock(&ph_collector_lock);
    return call.succeeded;
}

bool ph_is_still(const struct ph_stillness *stillness) {
    return !stillness->refusal && ph_world_is_held(&world);
}
