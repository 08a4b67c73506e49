#include "lib/gc/pacer.h"

#include "lib/gc/cycle.h"
#include "lib/gc/stats.h"
#include "lib/heap/space/hooks.h"
#include "lib/heap/thread/thread.h"
#include "lib/os/core/clock.h"
#include "lib/os/process/marker_process.h"

enum {
    /* For each step of allocation the sweep goes this far, or frees this many steps' worth. */
    SWEEP_SLICES = 256,
    SWEEP_STEPS = 4,
    PRESSED_SWEEP_FACTOR = 8,
};

/* A program that allocates less than this in a second is looked at by the clock, at each refill. */
#define SLOW_RATE (128 * PH_MIB)
#define MIN_STALL (10 * PH_MICROSECOND)
#define TIME_BETWEEN_LOOKS (100 * PH_MICROSECOND)

static struct ph_space *const space = &ph_ordinary_space;
static struct ph_cycle *const cycle = &ph_cycle;

/* Written under the collector's lock. The atomic fields are read anywhere, relaxed. */
static struct {
    _Atomic size_t look_at, look_time; /* the next turn comes with either */
    _Atomic size_t volunteers_until;   /* up to this use, threads leave it to one that has asked */
    uint64_t last_pressed;             /* the number of a cycle */
    size_t used_at_turn;
    uint64_t turn_ended_at;
    uint64_t rested_at; /* when the program has had its share */
} state;

size_t ph_inhibitors[PH_INHIBITORS];

static void store(_Atomic size_t *place, size_t value) {
    atomic_store_explicit(place, value, memory_order_relaxed);
}

static void set_next_look(void) {
    const struct ph_schedule *schedule = &cycle->course.schedule;
    const size_t used = ph_used_bytes(space);
    const bool is_held = ph_inhibitors[PH_INHIBIT_HOLD];
    size_t look_at = ph_min(state.used_at_turn, used) + PH_STEP_BYTES;
    uint64_t look_time = UINT64_MAX;
    /* In mid-cycle too, since a shortage then starts another. */
    ph_mark_pause_reserve();
    if (cycle->phase == PH_PHASE_IDLE) {
        look_at = ph_min(is_held ? schedule->press : schedule->start, used + PH_RESERVED_GROWTH);
    } else if (cycle->phase == PH_PHASE_SWEEPING && cycle->course.barrier == PH_BARRIER_NONE) {
        look_at = is_held ? look_at : 0;
    } else if (!is_held && ph_planner_allocation_rate() < SLOW_RATE) {
        look_time = ph_max(state.rested_at, state.turn_ended_at + TIME_BETWEEN_LOOKS);
    }
    if (cycle->phase == PH_PHASE_MARKING && cycle->marking.is_urgent && !is_held)
        look_time = state.turn_ended_at + TIME_BETWEEN_LOOKS;
    if (ph_inhibitors[PH_INHIBIT_DISABLE] && cycle->phase != PH_PHASE_SWEEPING)
        look_at = look_time = SIZE_MAX;
    store(&state.look_at, look_at);
    store(&state.look_time, look_time);
    store(&ph_hooks.pace_at, look_time == UINT64_MAX ? look_at : 0);
}

void ph_pacer_enter(void) {
    ph_lock(&ph_collector_lock);
    ph_cycle_check_process();
}

void ph_pacer_leave(void) {
    set_next_look();
    ph_unlock(&ph_collector_lock);
}

/* Anything may have changed when it returns. */
static void admit_signals(void) {
    if (ph_mark_pause_admit_signals())
        ph_cycle_check_process();
}

struct turn {
    uint64_t start, end;
    uint64_t lends_until; /* to the deputy, rather than leave it to itself */
    bool is_voluntary;    /* the program has asked for it */
    uint64_t lent;
};

/* They would compete with the deputy for processors, or be interrupted by a chore. */
static void halt_other_threads(const struct turn *turn) {
    if (!turn->is_voluntary) {
        store(&state.look_at, 0);
        store(&ph_hooks.pace_at, 0);
    }
}

static void lend(struct turn *turn) {
    const uint64_t start = ph_now();
    ph_mark_pause_block_signals();
    ph_marker_process_donate(turn->lends_until);
    turn->lent += ph_now() - start;
}

bool ph_pacer_has_steps(void) {
    return (cycle->phase == PH_PHASE_MARKING || cycle->phase == PH_PHASE_RECOLLAPSING) &&
           !ph_inhibitors[PH_INHIBIT_DISABLE];
}

/* A pause needs all of a turn, unless the turn is long. */
static bool has_time_for_pause(const struct turn *turn, uint64_t now) {
    return turn->end - now >= ph_options.gc_pause || now - turn->start < PH_MIN_QUANTUM;
}

static void mark_on(struct turn *turn) {
    const uint64_t number = cycle->begun;
    for (uint64_t now;
         ph_pacer_has_steps() && cycle->begun == number && (now = ph_now()) < turn->end;
         admit_signals()) {
        const bool awaits_deputy = ph_cycle_awaits_deputy();
        if (awaits_deputy && now + PH_MIN_QUANTUM / 2 >= turn->lends_until)
            return;
        halt_other_threads(turn);
        if (awaits_deputy) {
            lend(turn);
            continue;
        }
        const bool is_pause =
            cycle->phase == PH_PHASE_MARKING && cycle->marking.next == PH_STEP_PAUSE;
        if (is_pause && !has_time_for_pause(turn, now))
            return;
        ph_cycle_step();
        if (is_pause && turn->is_voluntary)
            ph_stats_add_stall((struct ph_stall){now, ph_now()});
    }
}

static bool was_pressed(void) {
    return state.last_pressed == cycle->begun;
}

static void sweep_for(size_t size) {
    /* After a cycle that was pressed, the next cannot begin too soon. */
    const size_t steps = size / PH_STEP_BYTES + (was_pressed() ? PRESSED_SWEEP_FACTOR : 1);
    /* After a long pause, a large block may as well have all its neighbours swept. */
    if (cycle->course.barrier == PH_BARRIER_NONE)
        ph_cycle_sweep(size > PH_CLASS_MAX_SIZE ? SIZE_MAX : SWEEP_SLICES, SIZE_MAX);
    else
        ph_cycle_sweep(steps * SWEEP_SLICES,
                       ph_min(steps, UINT32_MAX) * SWEEP_STEPS * PH_STEP_BYTES);
}

/* For as long as the heap has hardly grown since the marking, the sweep can wait for its share. */
static bool is_sweeping_at_ease(size_t use) {
    const struct ph_schedule *schedule = &cycle->course.schedule;
    return cycle->phase == PH_PHASE_SWEEPING && cycle->course.barrier != PH_BARRIER_NONE &&
           !was_pressed() &&
           use < cycle->marking.pause.used_bytes + (schedule->press - schedule->aim) / 4;
}

void ph_pacer_sweep_until(uint64_t end) {
    while (cycle->phase == PH_PHASE_SWEEPING && ph_now() < end)
        ph_cycle_sweep(SWEEP_SLICES, SWEEP_STEPS * PH_STEP_BYTES);
}

static bool should_lend(size_t use) {
    if (!ph_planner_idle_processors())
        return true;
    return cycle->phase == PH_PHASE_MARKING &&
           ph_schedule_is_behind(cycle->course.schedule, use, ph_stats_cycle_work(),
                                 cycle->course.expected_work);
}

/* Dirty pages pile up for as long as the last pause waits, so the program has its rest afterwards.
 */
static bool is_urgent(enum ph_step step) {
    return cycle->phase == PH_PHASE_MARKING && cycle->marking.is_urgent &&
           cycle->marking.next == step;
}

/* How far allocation has outrun the marking (policies/gc/schedule.h). */
enum pressure { UNPRESSED, PRESSED, HURRIED };

static enum pressure pressure_at(size_t use) {
    if (cycle->phase != PH_PHASE_MARKING)
        return UNPRESSED;
    if (use >= cycle->course.schedule.limit || cycle->course.barrier == PH_BARRIER_NONE)
        return HURRIED;
    return use >= cycle->course.schedule.press ? PRESSED : UNPRESSED;
}

static void mark_for(struct turn *turn, size_t use, enum pressure pressure) {
    ph_planner_sample_processors();
    cycle->marking.is_hurried = pressure == HURRIED;
    turn->end =
        pressure == HURRIED ? UINT64_MAX : turn->start + ph_max_assist_time(ph_latency_goal());
    if (pressure != UNPRESSED) {
        turn->lends_until = turn->end;
        state.last_pressed = cycle->begun;
    } else if (should_lend(use)) {
        turn->lends_until = turn->start + ph_quantum(ph_latency_goal());
    }
    /* Other threads get the lock between steps. */
    const uint64_t rested_at = state.rested_at;
    state.rested_at = turn->end;
    mark_on(turn);
    state.rested_at = rested_at;
}

static void take_turn(struct turn *turn, size_t size) {
    const struct ph_schedule *schedule = &cycle->course.schedule;
    const size_t use = ph_use_with_request(cycle->live_bytes, ph_used_bytes(space), size);
    if (ph_inhibitors[PH_INHIBIT_HOLD] && use < schedule->press)
        return;
    if (ph_cycle_is_between() && use >= schedule->start && !ph_inhibitors[PH_INHIBIT_DISABLE])
        ph_cycle_begin(PH_CAUSE_GROWTH);
    const enum pressure pressure = pressure_at(use);
    const bool is_rested = pressure != UNPRESSED || turn->start >= state.rested_at;
    if (!is_rested && is_urgent(PH_STEP_RECEIVE) && !ph_cycle_awaits_deputy())
        ph_cycle_step();
    if (ph_pacer_has_steps() && (is_rested || is_urgent(PH_STEP_PAUSE))) {
        mark_for(turn, use, pressure);
        if (pressure != HURRIED && size <= PH_CLASS_MAX_SIZE)
            return;
    }
    if (size > PH_CLASS_MAX_SIZE || !is_sweeping_at_ease(use))
        sweep_for(size);
    else if (is_rested)
        ph_pacer_sweep_until(turn->start + ph_quantum(ph_latency_goal()) / 2);
}

static bool is_due(size_t size) {
    const size_t used = ph_used_bytes(space);
    const size_t look_at = ph_max(ph_load(&state.look_at), ph_load(&state.volunteers_until));
    return size >= ph_excess(look_at, used) ||
           (!ph_load(&state.volunteers_until) && ph_now() >= ph_load(&state.look_time));
}

/* A child of vfork is soon gone, and could only have the cycle skipped. */
static bool leaves_turn_to_parent(size_t size) {
    if (!ph_pause_is_in_other_process())
        return false;
    ph_lock(&ph_collector_lock);
    const bool can_wait = size < ph_excess(cycle->course.schedule.limit, ph_used_bytes(space));
    ph_unlock(&ph_collector_lock);
    return can_wait;
}

void ph_pacer_pace(size_t size) {
    if (ph_holds_every_lock || !is_due(size) || leaves_turn_to_parent(size))
        return;
    const uint64_t arrival = ph_now();
    ph_pacer_enter();
    /* Unless another thread has just had the turn. */
    if (is_due(size)) {
        struct turn turn = {.start = ph_now()};
        take_turn(&turn, size);
        const uint64_t end = ph_now();
        /* Or the looks themselves could keep it from ever resting. */
        if (end - turn.start >= MIN_STALL)
            state.rested_at = ph_next_assist_time(ph_latency_goal(), !turn.lends_until,
                                                  state.rested_at, turn.start, end);
        if (turn.lent)
            ph_stats_add_pause(end - turn.start);
        ph_cycle_note_stall(end - turn.start);
        ph_stats_add_stall((struct ph_stall){arrival, end});
        state.used_at_turn = ph_used_bytes(space);
        state.turn_ended_at = end;
        set_next_look();
    }
    ph_unlock(&ph_collector_lock);
}

void ph_pacer_mark_until(uint64_t end) {
    store(&state.volunteers_until, cycle->course.schedule.press);
    mark_on(&(struct turn){ph_now(), end, end, .is_voluntary = true});
    store(&state.volunteers_until, 0);
}
