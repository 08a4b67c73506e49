/*
 * The collector's cycles. Each marks, by way of a barrier (barrier.h), and then sweeps (sweep.h),
 * and the end of the sweep decides when and how the next runs (strategy.h). They have no thread of
 * their own: pacer.c moves them on.
 *
 * A cycle that cannot be sure reclaims nothing, is counted, and says why the first time.
 *
 * All of this needs the collector's lock.
 */
#pragma once

#include "lib/gc/planner.h"

enum ph_phase { PH_PHASE_IDLE, PH_PHASE_MARKING, PH_PHASE_SWEEPING, PH_PHASE_RECOLLAPSING };

/* Only cycle.c writes it, but for `marking.is_hurried`. */
struct ph_cycle {
    enum ph_phase phase;
    enum ph_cycle_cause occasion;
    struct ph_cycle_plan course; /* while none is marking, the likely one of the next */
    struct ph_marking marking;
    size_t live_bytes;
    _Atomic size_t goal; /* read anywhere, relaxed */

    /* Cycles are numbered as they begin. Of the last that was not for growth alone: */
    uint64_t begun, last_thorough;
    bool last_was_sure;

    /* The settings. */
    _Atomic size_t growth_percent, min_bytes; /* read anywhere, relaxed */
    bool plain_stacks;
};

extern PH_HIDDEN struct ph_cycle ph_cycle;

static inline struct ph_pacing ph_cycle_pacing(void) {
    return (struct ph_pacing){ph_load(&ph_cycle.growth_percent), ph_load(&ph_cycle.min_bytes)};
}

static inline bool ph_cycle_is_between(void) {
    return ph_cycle.phase == PH_PHASE_IDLE || ph_cycle.phase == PH_PHASE_RECOLLAPSING;
}

/* At the start, and whenever the settings change. */
void ph_cycle_configure(struct ph_pacing pacing, bool plain_stacks);

/* Comes before any of the rest, each time that the lock has been taken. */
void ph_cycle_check_process(void);

/* In a forked child, with or without the lock. */
void ph_cycle_forked(void);

/* While none is marking or sweeping. */
void ph_cycle_begin(enum ph_cycle_cause occasion);

/* While marking or mending: whether the next step must wait for the deputy. */
bool ph_cycle_awaits_deputy(void);

/* Otherwise takes it. Call ph_mark_pause_admit_signals after that. */
void ph_cycle_step(void);

/* Does nothing unless it is sweeping. See ph_sweep_step. */
void ph_cycle_sweep(size_t slices, size_t bytes);

/* Gives up any marking and finishes any sweep. There is then no deputy. */
void ph_cycle_settle(void);

/* At exit. It does not spend time on a sweep. */
void ph_cycle_end_deputy(void);

/* Time in which the program could not allocate. */
void ph_cycle_note_stall(uint64_t length);
