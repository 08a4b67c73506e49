#include "lib/persist/program.h"

#include "lib/base/options.h"
#include "lib/base/path.h"
#include "lib/heap/binding.h"
#include "lib/heap/space/hooks.h"
#include "lib/heap/thread/all_locks.h"
#include "lib/heap/thread/route.h"
#include "lib/os/core/clock.h"
#include "lib/os/process/background.h"
#include "lib/os/process/sandbox.h"
#include "lib/os/vm/footprint.h"
#include "lib/persist/commit/commit.h"
#include "lib/persist/commit/fork.h"
#include "lib/persist/commit/schedule.h"
#include "lib/persist/commit/spill.h"
#include "lib/persist/heap/roots.h"
#include "lib/persist/pager/snapshots.h"
#include "policies/persist/checkpoints.h"

#include <pthread.h>
#include <string.h>

/* Allocation looks at the memory in use this many times as the heap grows by its budget. */
enum { LOOKS_PER_BUDGET = 16 };

struct ph_persistent *ph_programs_heap;

/* Read anywhere, relaxed. */
static atomic_bool may_start_keeper;
static _Atomic size_t last_seen_bytes;
static size_t budget; /* constant */
static int process;   /* likewise, but for fork */

/* Under the commit lock. */
static struct {
    struct ph_kept_fd statm;
    size_t baseline; /* the anonymous memory that the last spill left */
    uint64_t next_time;
    int last_error;
    bool has_finished;
    struct ph_error error; /* too large for the stack of every thread that may allocate */
} state;

static size_t taken_bytes(void) {
    return ph_slice_bytes(ph_load(&ph_ordinary_space.taken_slices));
}

static void complain(const char *path, const char *consequence) {
    struct ph_output line;
    ph_warning_begin(&line, STDERR_FILENO);
    ph_print(&line, "PHALLOC_PERSIST: ");
    ph_print_escaped(&line, path, strlen(path), PH_OUTPUT_BUFFER / 4);
    ph_print(&line, ": %s; %s", state.error.text.buffer, consequence);
    ph_warning_end(&line);
}

static bool keep_snapshot(struct ph_persistent *heap) {
    return ph_persistent_leave(
        heap,
        ph_persistent_enter(heap) &&
            ph_snapshot_create_if_new(&heap->pager, heap->writer.settings.retention),
        &state.error);
}

static bool is_forbidden(struct ph_persistent *heap) {
    const bool forbidden = !ph_persistent_enter(heap) || ph_roots_forbid_commit(heap);
    ph_unlock(heap->pager.lock);
    return forbidden;
}

/* A forked child that is not the writer has nothing to complain of but damage. */
static void commit(struct ph_persistent *heap, enum ph_commit_cause cause) {
    if (ph_sandbox_is_self_imposed())
        (void)PH_FAIL(&state.error, EPERM, "%s", ph_reason_confined);
    else if (is_forbidden(heap) || (ph_commit(heap, cause, &state.error) &&
                                    (cause == PH_COMMIT_LOW_MEMORY || keep_snapshot(heap))))
        return;
    if ((!heap->writer.is_inherited || state.error.code == EBADMSG) &&
        state.error.code != state.last_error)
        complain(heap->pager.disk.path, "the heap is not committed");
    state.last_error = state.error.code;
}

static size_t memory_in_use(void) {
    const size_t bytes = ph_anonymous_bytes(&state.statm);
    return bytes == SIZE_MAX ? taken_bytes() : bytes;
}

/* Returns how long it will be before anything can be due. */
static uint64_t relieve(struct ph_persistent *heap) {
    if (taken_bytes() <= budget)
        return ph_time_to_fill(SIZE_MAX);
    size_t used = memory_in_use();
    state.baseline = ph_min(state.baseline, used);
    if (used - state.baseline > budget) {
        commit(heap, PH_COMMIT_LOW_MEMORY);
        state.baseline = used = memory_in_use();
    }
    return ph_time_to_fill(state.baseline + budget - used);
}

static uint64_t keep_time(struct ph_persistent *heap) {
    if (!ph_options.persist_interval)
        return UINT64_MAX;
    if (ph_now() >= state.next_time) {
        commit(heap, PH_COMMIT_AUTOMATIC);
        state.next_time = ph_now() + ph_options.persist_interval;
    }
    return ph_excess(state.next_time, ph_now());
}

/* If threads cannot be stopped, the keeper's being there would only make a lone one unable to
 * spill. */
static void keep(void) {
    struct ph_persistent *heap = ph_programs_heap;
    for (bool is_needed = true; is_needed && !ph_only_background_threads_remain();) {
        ph_commit_lock(heap);
        const uint64_t wait = state.has_finished ? 0 : ph_min(keep_time(heap), relieve(heap));
        is_needed =
            !state.has_finished && (ph_options.persist_interval || !heap->writer.cannot_stop);
        if (!is_needed)
            state.baseline = 0;
        ph_commit_unlock(heap);
        ph_sleep_for(is_needed ? wait : 0);
    }
}

/* libc allocates the new thread's tables, which must outlive any heap that malloc is routed to. */
static void start_keeper(void) {
    struct ph_cache *route = ph_route_suspend();
    ph_background_spawn(keep);
    ph_route_resume(route);
}

/* In one allocation. A heap then grows by less than 1 MiB of small blocks a second. */
enum { MAX_NAPS_FOR_A_COMMIT = 100 };

static void note_look(size_t taken) {
    atomic_store_explicit(&last_seen_bytes, taken, memory_order_relaxed);
}

/*
 * Tries for the commit lock. A thread that has run a whole budget ahead of another's commit waits
 * for that, or a slow disk would let memory grow without bound. It naps instead of blocking, since
 * it may be in a signal handler, and hold what the commit needs.
 */
static bool catch_up(struct ph_persistent *heap, size_t taken) {
    const bool is_ahead = taken > ph_load(&last_seen_bytes) + budget && !ph_is_committer(heap);
    const size_t turn = ph_load(&heap->commit_unlocks);
    for (int naps = is_ahead ? MAX_NAPS_FOR_A_COMMIT : 0; !ph_commit_try_lock(heap); naps--) {
        if (!naps)
            return false;
        /* If commits follow each other closely, the lock is never seen free. They spill for us. */
        if (ph_load(&heap->commit_unlocks) != turn) {
            note_look(taken);
            return false;
        }
        ph_sleep_for(PH_MILLISECOND);
    }
    return true;
}

/* A child of vfork shares its parent's memory, and must leave all of this alone. */
static void pace(void) {
    const size_t taken = taken_bytes();
    const size_t step = budget / LOOKS_PER_BUDGET;
    /* libc sets environ as it starts. */
    const bool wants_keeper = (taken > budget || ph_options.persist_interval) && environ &&
                              atomic_load_explicit(&may_start_keeper, memory_order_relaxed);
    const bool has_moved = taken > budget && taken - ph_load(&last_seen_bytes) + step > 2 * step;
    if (PH_LIKELY(!wants_keeper && !has_moved) || ph_holds_every_lock || ph_process_id() != process)
        return;
    if (wants_keeper && atomic_exchange(&may_start_keeper, false))
        start_keeper();
    if (has_moved && catch_up(ph_programs_heap, taken)) {
        note_look(taken);
        if (!state.has_finished)
            relieve(ph_programs_heap);
        ph_commit_unlock(ph_programs_heap);
    }
}

static void start_child(void) {
    process = ph_process_id();
    ph_kept_fd_close(&state.statm);
    may_start_keeper = true;
}

void ph_program_start(void) {
    static struct ph_path path;
    const struct ph_open_settings settings = {.budget = ph_options.persist_memory,
                                              .retention.count = ph_options.persist_keep};
    ph_path_prepare(&path, ph_options.persist, ph_options.home);
    const int code = ph_path_expand(&path, ph_process_id());
    if (code)
        (void)PH_FAIL(&state.error, code, "%s", ph_path_failure(&path, code));
    else if (ph_base(&ph_ordinary_space))
        (void)PH_FAIL(&state.error, EBUSY, "malloc was called before phalloc could start");
    else
        ph_programs_heap = ph_persistent_open(path.name, &settings, true, &state.error);
    if (!ph_programs_heap) {
        complain(path.name, "using ordinary memory");
        return;
    }
    process = ph_process_id();
    budget = ph_spill_budget(ph_programs_heap);
    state.next_time = ph_now() + ph_options.persist_interval;
    may_start_keeper = true;
    ph_programs_heap->backing.pace = pace;
    pthread_atfork(NULL, NULL, start_child);
}

void ph_program_finish(void) {
    struct ph_persistent *heap = ph_programs_heap;
    if (ph_process_id() != process)
        return;
    const bool is_in_commit = ph_is_committer(heap);
    if (is_in_commit || ph_has_interrupted_allocator()) {
        if (!heap->writer.is_inherited)
            ph_warn("PHALLOC_PERSIST: the heap is not committed: exit has interrupted %s",
                    is_in_commit ? "a commit" : "the allocator");
        return;
    }
    ph_commit_lock(heap);
    state.has_finished = true;
    commit(heap, PH_COMMIT_AUTOMATIC);
    if (!heap->writer.is_inherited && !ph_sandbox_is_self_imposed())
        ph_final_checkpoint(heap);
    ph_commit_unlock(heap);
    if (!taken_bytes() && !ph_sandbox_is_self_imposed() && !ph_serves_malloc())
        ph_warn("PHALLOC_PERSIST has had no effect: " PH_MALLOC_IS_FOREIGN);
}
