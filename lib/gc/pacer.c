#include "lib/gc/pacer.h"

#include "lib/gc/cycle.h"
#include "lib/gc/record.h"
#include "lib/heap/hooks.h"
#include "lib/heap/purge.h"
#include "lib/heap/thread.h"
#include "lib/os/clock.h"
#include "lib/os/deputy.h"

enum {
    /* For each step of allocation the sweep goes this far, or frees this many steps' worth. */
    SWEEP_SLOTS = 256,
    SWEEP_STEPS = 4,
    PRESSED_SWEEP_FACTOR = 8,
};

/* A program that allocates less than this in a second is looked at by the clock, at each refill. */
#define SLOW_RATE (128 * PH_MIB)
#define LEAST_STALL (10 * PH_MICROSECOND)
#define TIME_BETWEEN_LOOKS (100 * PH_MICROSECOND)

static struct ph_space *const space = &ph_ordinary_space;
static struct ph_cycle *const cycle = &ph_cycle;

/* Written under the collector's lock. The atomic fields are read anywhere, relaxed. */
static struct {
    _Atomic size_t look_at, look_time; /* the next turn comes with either */
    _Atomic size_t volunteers_until;   /* up to this use, threads leave it to one that has asked */
    size_t restraints[PH_RESTRAINTS];
    bool was_pressed; /* in this cycle */
    size_t used_at_turn;
    uint64_t turn_ended_at;
    uint64_t rested_at; /* when the program has had its share */
} state;

static void store(_Atomic size_t *place, size_t value) {
    atomic_store_explicit(place, value, memory_order_relaxed);
}

static bool is_between_cycles(void) {
    return cycle->phase == PH_PHASE_IDLE || cycle->phase == PH_PHASE_MENDING;
}

static void set_next_look(void) {
    const struct ph_schedule *schedule = &cycle->course.schedule;
    const size_t used = ph_used_bytes(space);
    const bool is_held = state.restraints[PH_RESTRAINT_HOLD];
    size_t look_at = ph_min(state.used_at_turn, used) + PH_STEP_BYTES;
    uint64_t look_time = UINT64_MAX;
    /* In mid-cycle too, since a shortage then starts another. */
    ph_pause_reserve();
    if (cycle->phase == PH_PHASE_IDLE) {
        look_at = ph_min(is_held ? schedule->press : schedule->start, used + PH_RESERVED_GROWTH);
    } else if (cycle->phase == PH_PHASE_SWEEPING && cycle->course.barrier == PH_BARRIER_NONE) {
        look_at = is_held ? look_at : 0;
    } else if (!is_held && ph_strategy_rates().allocation < SLOW_RATE) {
        look_time = ph_max(state.rested_at, state.turn_ended_at + TIME_BETWEEN_LOOKS);
    }
    if (cycle->phase == PH_PHASE_MARKING && cycle->marking.is_urgent && !is_held)
        look_time = state.turn_ended_at + TIME_BETWEEN_LOOKS;
    if (state.restraints[PH_RESTRAINT_DISABLE] && cycle->phase != PH_PHASE_SWEEPING)
        look_at = look_time = SIZE_MAX;
    store(&state.look_at, look_at);
    store(&state.look_time, look_time);
    store(&ph_hooks.pace_at, look_time == UINT64_MAX ? look_at : 0);
}

static void enter(void) {
    ph_lock(&ph_collector_lock);
    ph_cycle_check_process();
}

static void leave(void) {
    set_next_look();
    ph_unlock(&ph_collector_lock);
}

/* Anything may have changed when it returns. */
static void admit_signals(void) {
    if (ph_pause_admit_signals())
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
    ph_pause_block_signals();
    ph_deputy_lend(turn->lends_until);
    turn->lent += ph_now() - start;
}

static bool can_go_on(void) {
    return (cycle->phase == PH_PHASE_MARKING || cycle->phase == PH_PHASE_MENDING) &&
           !state.restraints[PH_RESTRAINT_DISABLE];
}

/* A pause needs all of a turn, unless the turn is long. */
static bool has_time_for_pause(const struct turn *turn, uint64_t now) {
    return turn->end - now >= ph_options.gc_pause || now - turn->start < PH_LEAST_QUANTUM;
}

static void mark_on(struct turn *turn) {
    const uint64_t number = cycle->begun;
    for (uint64_t now; can_go_on() && cycle->begun == number && (now = ph_now()) < turn->end;
         admit_signals()) {
        const bool awaits_deputy = ph_cycle_awaits_deputy();
        if (awaits_deputy && now + PH_LEAST_QUANTUM / 2 >= turn->lends_until)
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
            ph_record_stall((struct ph_stall){now, ph_now()});
    }
}

static void begin_for_growth(void) {
    state.was_pressed = false;
    ph_cycle_begin(PH_OCCASION_GROWTH);
}

static void sweep_for(size_t size) {
    /* After a cycle that was pressed, the next cannot begin too soon. */
    const size_t steps = size / PH_STEP_BYTES + (state.was_pressed ? PRESSED_SWEEP_FACTOR : 1);
    /* After a long pause, a large block may as well have all its neighbours swept. */
    if (cycle->course.barrier == PH_BARRIER_NONE)
        ph_cycle_sweep(size > PH_CLASS_MAX_SIZE ? SIZE_MAX : SWEEP_SLOTS, SIZE_MAX);
    else
        ph_cycle_sweep(steps * SWEEP_SLOTS,
                       ph_min(steps, UINT32_MAX) * SWEEP_STEPS * PH_STEP_BYTES);
}

/* For as long as the heap has hardly grown since the marking, the sweep can wait for its share. */
static bool is_sweeping_at_ease(size_t use) {
    const struct ph_schedule *schedule = &cycle->course.schedule;
    return cycle->phase == PH_PHASE_SWEEPING && cycle->course.barrier != PH_BARRIER_NONE &&
           !state.was_pressed &&
           use < cycle->marking.pause.used_bytes + (schedule->press - schedule->aim) / 4;
}

static void sweep_until(uint64_t end) {
    while (cycle->phase == PH_PHASE_SWEEPING && ph_now() < end)
        ph_cycle_sweep(SWEEP_SLOTS, SWEEP_STEPS * PH_STEP_BYTES);
}

static bool should_lend(size_t use) {
    if (!ph_strategy_spare_processors())
        return true;
    return cycle->phase == PH_PHASE_MARKING &&
           ph_schedule_is_behind(cycle->course.schedule, use, ph_record_cycles_work(),
                                 cycle->course.expected_work);
}

/* Dirty pages pile up for as long as that pause waits, so the program has its rest afterwards. */
static bool is_last_round(void) {
    return cycle->phase == PH_PHASE_MARKING && cycle->marking.is_urgent &&
           cycle->marking.next == PH_STEP_PAUSE;
}

static void take_turn(struct turn *turn, size_t size) {
    const struct ph_schedule *schedule = &cycle->course.schedule;
    const size_t use = ph_pacing_use(cycle->live_bytes, ph_used_bytes(space), size);
    const bool is_held = state.restraints[PH_RESTRAINT_HOLD] && use < schedule->press;
    if (is_held)
        return;
    if (is_between_cycles() && use >= schedule->start && !state.restraints[PH_RESTRAINT_DISABLE])
        begin_for_growth();
    const bool is_marking = cycle->phase == PH_PHASE_MARKING;
    const bool is_hurried =
        is_marking && (use >= schedule->limit || cycle->course.barrier == PH_BARRIER_NONE);
    const bool is_pressed = is_hurried || (is_marking && use >= schedule->press);
    const bool is_rested = is_pressed || turn->start >= state.rested_at;
    if (!is_rested && is_marking && cycle->marking.is_urgent && !ph_cycle_awaits_deputy() &&
        cycle->marking.next == PH_STEP_RECEIVE)
        ph_cycle_step();
    if (can_go_on() && (is_rested || is_last_round())) {
        ph_strategy_watch_processors();
        cycle->marking.is_hurried = is_hurried;
        turn->end = is_hurried ? UINT64_MAX : turn->start + ph_longest_chores(ph_timing());
        if (is_pressed)
            turn->lends_until = turn->end;
        else if (should_lend(use))
            turn->lends_until = turn->start + ph_quantum(ph_timing());
        state.was_pressed |= is_pressed;
        /* Other threads get the lock between steps. */
        const uint64_t rested_at = state.rested_at;
        state.rested_at = turn->end;
        mark_on(turn);
        state.rested_at = rested_at;
        if (!is_hurried && size <= PH_CLASS_MAX_SIZE)
            return;
    }
    if (size > PH_CLASS_MAX_SIZE || !is_sweeping_at_ease(use))
        sweep_for(size);
    else if (is_rested)
        sweep_until(turn->start + ph_quantum(ph_timing()) / 2);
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

static void pace(size_t size) {
    if (ph_holds_every_lock || !is_due(size) || leaves_turn_to_parent(size))
        return;
    const uint64_t arrival = ph_now();
    enter();
    /* Unless another thread has just had the turn. */
    if (is_due(size)) {
        struct turn turn = {.start = ph_now()};
        take_turn(&turn, size);
        const uint64_t end = ph_now();
        /* Or the looks themselves could keep it from ever resting. */
        if (end - turn.start >= LEAST_STALL)
            state.rested_at =
                ph_quanta_next(ph_timing(), !turn.lends_until, state.rested_at, turn.start, end);
        if (turn.lent)
            ph_record_pause(end - turn.start);
        ph_cycle_note_stall(end - turn.start);
        ph_record_stall((struct ph_stall){arrival, end});
        state.used_at_turn = ph_used_bytes(space);
        state.turn_ended_at = end;
        set_next_look();
    }
    ph_unlock(&ph_collector_lock);
}

static void volunteer(struct turn *turn) {
    store(&state.volunteers_until, cycle->course.schedule.press);
    mark_on(turn);
    store(&state.volunteers_until, 0);
}

/* A cycle that began earlier keeps what has died since. */
static enum ph_cycle_result collect_locked(enum ph_occasion occasion) {
    const uint64_t wanted = cycle->begun + 1;
    while (cycle->last_thorough < wanted) {
        ph_cycle_sweep(SIZE_MAX, SIZE_MAX);
        if (state.restraints[PH_RESTRAINT_DISABLE])
            return PH_CYCLE_DISABLED;
        if (cycle->phase != PH_PHASE_MARKING || cycle->occasion < occasion) {
            ph_cycle_settle();
            ph_cycle_begin(occasion);
        }
        volunteer(&(struct turn){ph_now(), UINT64_MAX, UINT64_MAX, .is_voluntary = true});
    }
    ph_cycle_sweep(SIZE_MAX, SIZE_MAX);
    return cycle->last_was_sure ? PH_CYCLE_DONE : PH_CYCLE_SKIPPED;
}

static enum ph_cycle_result collect(enum ph_occasion occasion) {
    /* This is then a fork handler, or a handler for our abort. */
    if (ph_holds_every_lock)
        return PH_CYCLE_SKIPPED;
    const uint64_t start = ph_now();
    enter();
    const enum ph_cycle_result result = collect_locked(occasion);
    ph_cycle_note_stall(ph_now() - start);
    leave();
    ph_purge_if_due(space, 0);
    return result;
}

enum ph_cycle_result ph_pacer_collect(void) {
    /* Outside a pause, a root that has been freed into a cache looks like one that is in use. */
    ph_thread_close_caches();
    return collect(PH_OCCASION_ASKED);
}

static uint64_t collect_in_shortage(void) {
    collect(PH_OCCASION_SHORTAGE);
    struct ph_counters counters;
    ph_pacer_count(&counters);
    return counters.reclaimed_bytes;
}

/* Three quarters of the way there: sooner would cost more cycles than it is worth. */
static bool is_soon_due(uint64_t time_left) {
    const struct ph_course *course = &cycle->course;
    const size_t way = ph_excess(course->schedule.start, cycle->live_bytes);
    const size_t use = ph_used_bytes(space);
    /* Without a barrier it cannot be cut short. */
    const bool fits = course->barrier != PH_BARRIER_NONE || course->expected_work <= time_left;
    return !state.restraints[PH_RESTRAINT_DISABLE] && use >= ph_load(&cycle->min_bytes) &&
           use >= course->schedule.start - (fits ? way / 4 : 0);
}

bool ph_pacer_work(uint64_t nanoseconds) {
    ph_pacer_start();
    if (ph_holds_every_lock)
        return false;
    const uint64_t arrival = ph_now();
    enter();
    if (nanoseconds && is_between_cycles() && is_soon_due(nanoseconds))
        begin_for_growth();
    /* However short the time, it gets somewhere. */
    const uint64_t start = ph_now();
    const uint64_t end = ph_max(arrival + ph_min(nanoseconds, UINT64_MAX - arrival),
                                nanoseconds ? start + PH_LEAST_QUANTUM : 0);
    struct turn turn = {start, end, end, .is_voluntary = true};
    volunteer(&turn);
    sweep_until(turn.end);
    const bool has_more = cycle->phase == PH_PHASE_SWEEPING || can_go_on();
    leave();
    return has_more;
}

static size_t headroom(size_t used) {
    return ph_pacing_headroom(ph_cycle_pacing(), ph_load(&cycle->goal), used);
}

size_t ph_pacer_count(struct ph_counters *counters) {
    enter();
    /* Beside its pause that takes no time, and the figures are then those of a whole cycle. */
    if (cycle->course.barrier == PH_BARRIER_NONE)
        ph_cycle_sweep(SIZE_MAX, SIZE_MAX);
    ph_record_count(counters);
    const size_t disabled = state.restraints[PH_RESTRAINT_DISABLE];
    ph_unlock(&ph_collector_lock);
    return disabled;
}

static void count(struct ph_counters *counters) {
    ph_pacer_count(counters);
}

static void configure(struct ph_cycle_settings settings) {
    store(&cycle->growth_percent, settings.pacing.growth_percent);
    store(&cycle->min_bytes, settings.pacing.min_bytes);
    cycle->plain_stacks = settings.plain_stacks;
    ph_cycle_plan();
}

void ph_pacer_start(void) {
    if (PH_LIKELY(ph_hooks.pace))
        return;
    ph_lock(&ph_collector_lock);
    if (!ph_hooks.pace) {
        ph_pause_start();
        if (ph_options.gc_barrier != PH_BARRIER_NONE) {
            ph_lock(&space->lock);
            space->page_cost.longest_stall = ph_options.gc_pause;
            ph_unlock(&space->lock);
        }
        configure((struct ph_cycle_settings){{ph_options.gc_growth, ph_options.gc_min}, false});
        set_next_look();
        ph_hooks.forked = ph_cycle_forked;
        ph_hooks.collect = collect_in_shortage;
        ph_hooks.headroom = headroom;
        ph_hooks.count = count;
        ph_hooks.pace = pace;
    }
    ph_unlock(&ph_collector_lock);
}

/* An orphan would be left to init, which in a container may never wait for it. */
void ph_pacer_finish(void) {
    if (!ph_hooks.pace || ph_holds_every_lock || !ph_try_lock(&ph_collector_lock))
        return;
    ph_cycle_check_process();
    if (cycle->phase != PH_PHASE_SWEEPING)
        ph_cycle_settle();
    else if (!ph_pause_obstacle().reason)
        ph_deputy_dismiss();
    leave();
}

void ph_pacer_restrain(enum ph_restraint restraint) {
    ph_pacer_start();
    ph_lock(&ph_collector_lock);
    state.restraints[restraint]++;
    leave();
}

void ph_pacer_release(enum ph_restraint restraint) {
    ph_pacer_start();
    ph_lock(&ph_collector_lock);
    state.restraints[restraint] = ph_excess(state.restraints[restraint], 1);
    leave();
}

struct ph_cycle_settings ph_pacer_settings(void) {
    ph_pacer_start();
    ph_lock(&ph_collector_lock);
    const struct ph_cycle_settings settings = {ph_cycle_pacing(), cycle->plain_stacks};
    ph_unlock(&ph_collector_lock);
    return settings;
}

void ph_pacer_configure(struct ph_cycle_settings settings) {
    ph_pacer_start();
    enter();
    configure(settings);
    leave();
}
