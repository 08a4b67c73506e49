#include "lib/persist/commit/commit_pause.h"

#include "lib/base/locks.h"
#include "lib/os/core/syscall.h"
#include "lib/os/file/descriptor.h"

#include <signal.h>
#include <sys/single_threaded.h>

struct call {
    struct ph_persistent *heap;
    ph_commit_pause_job *job;
    void *context;
    struct ph_error *error;
    bool stops_threads, succeeded;
};

static void run_job(struct ph_world_pause *base) {
    struct call *call = base->context;
    struct ph_persistent *heap = call->heap;
    struct ph_commit_pause pause = {
        heap, base->why_not_stopped, base->is_alone, ph_backs_malloc(heap), {.mem_fd = -1}};
    if (call->stops_threads) {
        heap->writer.cannot_stop = pause.refusal;
    } else {
        pause.refusal = "they were not asked to";
        pause.is_alone = false;
    }
    if (pause.may_meet_mprotect)
        ph_page_reader_open(&pause.pages);
    else
        pause.pages.pagemap = ph_pagemap_open();

    call->succeeded = ph_pager_ensure_open(&heap->pager) && call->job(&pause, call->context);
    if (!call->succeeded)
        *call->error = heap->pager.error;

    if (pause.may_meet_mprotect)
        ph_page_reader_close(&pause.pages);
    else
        ph_close(pause.pages.pagemap.descriptor);
}

/* Signals stay blocked while a commit writes, but another thread's pause may need this one. */
static void change_stop_signal(const struct ph_persistent *heap, int how) {
    const uint64_t set = PH_SIGNAL_BIT(PH_STOP_SIGNAL) & ~heap->signals.old_mask;
    PH_RAW_SYSCALL(SYS_rt_sigprocmask, how, &set, 0, sizeof set);
}

static bool run(struct call call) {
    struct ph_persistent *heap = call.heap;
    struct ph_world_pause pause = {
        .needs_no_stop = __libc_single_threaded || !call.stops_threads,
        .job = run_job,
        .context = &call,
        .signals = &heap->signals,
    };
    ph_assert_held(&heap->commit_lock);
    ph_lock(&ph_collector_lock);
    if (heap->signals.are_blocked)
        change_stop_signal(heap, SIG_BLOCK);
    const struct ph_skip skip = ph_pause_world(&pause);
    change_stop_signal(heap, SIG_UNBLOCK);
    ph_unlock(&ph_collector_lock);
    if (call.stops_threads) {
        heap->writer.pause_time += pause.duration;
        ph_persist_totals.stopped_time += pause.duration;
    }
    return skip.cause == PH_SKIP_MEMORY ? ph_error_no_memory(call.error) : call.succeeded;
}

bool ph_commit_pause_run(struct ph_persistent *heap, ph_commit_pause_job *job, void *context,
                         struct ph_error *error) {
    return run((struct call){heap, job, context, error, .stops_threads = true});
}

bool ph_commit_pause_run_beside_threads(struct ph_persistent *heap, ph_commit_pause_job *job,
                                        void *context, struct ph_error *error) {
    return run((struct call){heap, job, context, error, .stops_threads = false});
}
