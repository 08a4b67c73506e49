#include "lib/gc/cycle.h"

#include "lib/base/options.h"
#include "lib/gc/finalizers.h"
#include "lib/gc/links.h"
#include "lib/gc/pause.h"
#include "lib/gc/sweep.h"
#include "lib/heap/hooks.h"
#include "lib/heap/purge.h"
#include "lib/heap/thread.h"
#include "lib/os/clock.h"
#include "lib/os/output.h"

/* An allocation sweeps this many slots: some dozens of microseconds, and far more than it takes. */
enum { SWEEP_SLOTS = 256 };

static struct ph_space *const space = &ph_ordinary_space;

/* Written under the collector's lock. The atomic fields are read anywhere, relaxed. */
static struct {
    _Atomic size_t goal, growth_percent, min_bytes;
    _Atomic size_t cycles;
    bool plain_stacks;
    size_t disabled;

    bool sweeping;
    struct ph_sweep sweep;
    struct ph_cycle_facts facts; /* while sweeping, they include what is yet to be swept */
    size_t lingering_bytes;      /* of those: what only finalizers have kept */
    uint64_t resumed_at;

    uint64_t reclaimed_bytes, pause_time, longest_pause, finalizers, skipped[PH_DOUBTS];
} state;

static struct ph_pacing pacing(void) {
    return (struct ph_pacing){ph_load(&state.growth_percent), ph_load(&state.min_bytes)};
}

static void store(_Atomic size_t *place, size_t value) {
    atomic_store_explicit(place, value, memory_order_relaxed);
}

static void set_goal(size_t goal) {
    store(&state.goal, goal);
    if (!state.sweeping)
        ph_pause_reserve();
    const size_t next_look = ph_min(goal, ph_used_bytes(space) + PH_RESERVED_GROWTH);
    store(&ph_hooks.pace_at, state.sweeping ? 0 : state.disabled ? SIZE_MAX : next_look);
}

/* Room for new garbage that lingers for a cycle would make for more of it each time. */
static size_t next_goal(void) {
    struct ph_cycle_facts facts = state.facts;
    const size_t passing = ph_min(state.lingering_bytes, facts.grown_bytes);
    facts.live_bytes = ph_excess(facts.live_bytes, passing);
    facts.unread_bytes = ph_min(facts.unread_bytes, facts.live_bytes);
    const size_t goal = ph_pacing_goal(pacing(), facts);
    return goal + ph_min(passing, SIZE_MAX - goal);
}

static void sweep(size_t slots) {
    if (!state.sweeping || ph_sweep_on(&state.sweep, &ph_pause_chart, slots))
        return;
    state.sweeping = false;
    state.reclaimed_bytes += state.sweep.freed_bytes;
    state.facts.live_bytes = ph_excess(state.facts.live_bytes, state.sweep.freed_bytes);
    state.facts.unread_bytes -= state.sweep.pointer_free_bytes;
    set_goal(next_goal());
}

void ph_cycle_finish_sweep(void) {
    sweep(SIZE_MAX);
}

static void conclude(struct ph_pause *pause, struct ph_crew *crew) {
    (void)pause;
    ph_links_clear(PH_LINK_SHORT, crew->chart);
    const size_t garbage = ph_finalizers_exist() ? ph_chart_unreached_bytes(crew->chart) : 0;
    state.finalizers += ph_finalizers_conclude(crew);
    if (!ph_mark_finish(crew, NULL, 0))
        return;
    state.lingering_bytes = garbage ? garbage - ph_chart_unreached_bytes(crew->chart) : 0;
    ph_links_clear(PH_LINK_LONG, crew->chart);
    ph_links_forget_dead(crew->chart);
}

static void skip(struct ph_doubt doubt) {
    if (!state.skipped[doubt.cause]++)
        ph_warn("skipping a collection cycle: %s", doubt.reason);
    set_goal(ph_pacing_blind_goal(pacing(), ph_used_bytes(space)));
}

static void start_sweep(const struct ph_pause *pause, uint64_t start, uint64_t pause_time) {
    state.facts = (struct ph_cycle_facts){
        .live_bytes = pause->used_bytes,
        .root_bytes = pause->root_bytes,
        .grown_bytes = ph_excess(pause->used_bytes, state.facts.live_bytes),
        .running_time = start - state.resumed_at,
        .pause_time = pause_time,
        .unread_bytes = pause->untouched_bytes + ph_pause_chart.pointer_free_bytes,
    };
    state.resumed_at = start + pause_time;
    ph_add_locked(&state.cycles, 1);
    state.sweeping = true;
    state.sweep = (struct ph_sweep){0};
    set_goal(ph_max(ph_load(&state.goal), pause->used_bytes));
}

/* Leaves the sweep to be done. Another thread may have a turn before it returns. */
static enum ph_cycle_result mark(void) {
    ph_cycle_finish_sweep();
    if (state.disabled)
        return PH_CYCLE_DISABLED;
    struct ph_pause pause = {
        .traced_kinds = 1U << PH_KIND_COLLECTABLE | 1U << PH_KIND_POINTER_FREE |
                        (unsigned)(ph_options.gc == PH_GC_COLLECT) << PH_KIND_WATCHED,
        .trims_stacks = state.plain_stacks,
        .conclude = conclude,
    };
    const uint64_t start = ph_now();
    ph_pause_run(&pause);
    const uint64_t pause_time = ph_now() - start;
    state.pause_time += pause_time;
    state.longest_pause = ph_max(state.longest_pause, pause_time);
    if (pause.doubt.reason)
        skip(pause.doubt);
    else
        start_sweep(&pause, start, pause_time);
    ph_pause_admit_signals(&pause);
    return pause.doubt.reason ? PH_CYCLE_SKIPPED : PH_CYCLE_DONE;
}

enum ph_cycle_result ph_cycle_run(void) {
    /* This is then a fork handler, or a handler for our abort. */
    if (ph_holds_every_lock)
        return PH_CYCLE_SKIPPED;
    ph_lock(&ph_collector_lock);
    const enum ph_cycle_result result = mark();
    ph_cycle_finish_sweep();
    ph_unlock(&ph_collector_lock);
    ph_purge_if_due(space, 0);
    return result;
}

static void pace(size_t size) {
    if (ph_holds_every_lock)
        return;
    ph_lock(&ph_collector_lock);
    if (!state.sweeping &&
        ph_pacing_is_due(ph_load(&state.goal), state.facts.live_bytes, ph_used_bytes(space), size))
        mark();
    else
        set_goal(ph_load(&state.goal));
    /* A large block needs all its neighbours swept to find a place. */
    sweep(size > PH_CLASS_MAX_SIZE ? SIZE_MAX : SWEEP_SLOTS);
    ph_unlock(&ph_collector_lock);
}

static uint64_t collect(void) {
    ph_cycle_run();
    ph_lock(&ph_collector_lock);
    const uint64_t reclaimed = state.reclaimed_bytes;
    ph_unlock(&ph_collector_lock);
    return reclaimed;
}

static size_t headroom(size_t used) {
    return ph_pacing_headroom(pacing(), ph_load(&state.goal), used);
}

size_t ph_cycles_count(struct ph_counters *counters) {
    ph_lock(&ph_collector_lock);
    ph_cycle_finish_sweep();
    counters->cycles = ph_cycles_done();
    counters->reclaimed_bytes = state.reclaimed_bytes;
    counters->live_bytes = state.facts.live_bytes;
    counters->pause_nanoseconds = state.pause_time;
    counters->longest_nanoseconds = state.longest_pause;
    counters->finalizers = state.finalizers;
    counters->skipped_for_threads = state.skipped[PH_DOUBT_THREADS];
    counters->skipped_for_roots = state.skipped[PH_DOUBT_ROOTS];
    counters->skipped_for_memory = state.skipped[PH_DOUBT_MEMORY];
    const size_t disabled = state.disabled;
    ph_unlock(&ph_collector_lock);
    return disabled;
}

static void count(struct ph_counters *counters) {
    ph_cycles_count(counters);
}

uint64_t ph_cycles_done(void) {
    return ph_load(&state.cycles);
}

static void set_pacing(struct ph_pacing next) {
    store(&state.growth_percent, next.growth_percent);
    store(&state.min_bytes, next.min_bytes);
    set_goal(next_goal());
}

void ph_cycles_start(void) {
    if (PH_LIKELY(ph_hooks.pace))
        return;
    ph_lock(&ph_collector_lock);
    if (!ph_hooks.pace) {
        ph_pause_start();
        state.resumed_at = ph_now();
        set_pacing((struct ph_pacing){ph_options.gc_growth, ph_options.gc_min});
        ph_hooks.collect = collect;
        ph_hooks.headroom = headroom;
        ph_hooks.count = count;
        ph_hooks.pace = pace;
    }
    ph_unlock(&ph_collector_lock);
}

static void lock_started(void) {
    ph_cycles_start();
    ph_lock(&ph_collector_lock);
}

void ph_cycles_disable(void) {
    lock_started();
    state.disabled++;
    set_goal(ph_load(&state.goal));
    ph_unlock(&ph_collector_lock);
}

void ph_cycles_enable(void) {
    lock_started();
    state.disabled = ph_excess(state.disabled, 1);
    set_goal(ph_load(&state.goal));
    ph_unlock(&ph_collector_lock);
}

struct ph_cycle_settings ph_cycles_settings(void) {
    lock_started();
    const struct ph_cycle_settings settings = {pacing(), state.plain_stacks};
    ph_unlock(&ph_collector_lock);
    return settings;
}

void ph_cycles_configure(struct ph_cycle_settings settings) {
    lock_started();
    state.plain_stacks = settings.plain_stacks;
    set_pacing(settings.pacing);
    ph_unlock(&ph_collector_lock);
}
