/*
 * Stops threads with a signal (stop_signal.h). The tracer (tracer.h), here a thread, lists the
 * others and signals each, until the kernel's count shows that all have arrived.
 */
#include "lib/os/core/clock.h"
#include "lib/os/stop/idle_threads.h"
#include "lib/os/stop/stop_signal.h"
#include "lib/os/stop/thread_state.h"
#include "lib/os/stop/tracer.h"
#include "lib/os/stop/world.h"

/*
 * Threads that have not answered for this long are looked up in /proc, since they may have ended.
 */
#define POLL_INTERVAL (PH_MILLISECOND / 5)

static const char no_memory[] = "there is no memory for the threads' registers";
static const char deaf[] = "a thread blocks or consumes the signal that stops threads";

struct target {
    int id;
    enum { SIGNALLED, ARRIVED, GONE, RUNS_NO_CODE } state;
    struct ph_noted_call noted;
};

static struct ph_tracer *const tracer = &ph_pause_tracer;

/* The state of the current pause. */
static PH_VECTOR(struct target) targets;
static struct ph_arrival *arrived; /* every thread that must be released */
static struct progress {
    int own_id;        /* the tracer's */
    size_t known;      /* how many targets there were before the current listing */
    size_t last_found; /* where the last search among those ended */
    unsigned missing;  /* how many are SIGNALLED */
    uint64_t waited;   /* for threads that were not just short of a processor */
    bool hides_calls;  /* /proc does not show a thread's system call, as after setuid */
    bool may_have_queued_signals;
} progress;

/* The thread that an earlier pause gave up on. It is not sent a second signal. */
static struct straggler {
    int id;
    bool consumes_signal; /* as a call of sigwait does whose set was not made by libc */
} straggler;

/*
 * Signals would pile up for a thread that runs no code. Once there is one, all are checked first.
 */
static bool has_met_inert_thread;

/* The tracer's side. */

/*
 * Listings keep their order, and signals carry an index, so the first try is nearly always right.
 */
static struct target *find_target(int id, size_t index, size_t count) {
    for (size_t tries = 0; tries < count; tries++) {
        progress.last_found = (index + tries) % count;
        struct target *target = &targets.items[progress.last_found];
        if (target->id == id && target->state != GONE)
            return target;
    }
    return NULL;
}

static struct target *add_target(int id) {
    struct target *target = ph_tracer_reserve(tracer, &targets.bytes, sizeof *target);
    if (target) {
        *target = (struct target){.id = id, .state = SIGNALLED};
        targets.bytes.length += sizeof *target;
        progress.missing++;
    }
    return target;
}

static void settle(struct target *target, unsigned state) {
    progress.missing -= target->state == SIGNALLED;
    target->state = state;
}

/* An ended main thread stays listed until the process ends. */
static bool runs_no_code(int id) {
    return ph_thread_is_kernel_worker(tracer->directory, id) ||
           (id == tracer->process &&
            ph_thread_status(tracer->directory, id).state == PH_THREAD_ENDED);
}

/* A handler needs the call on any processor, though ptrace needs it only on some. */
static void note_call(struct target *target) {
    struct ph_tracee tracee = {.directory = tracer->directory, .id = target->id};
    ph_tracee_note_call(&tracee);
    if (!tracee.blocked_call.is_visible)
        tracee.blocked_call = ph_thread_blocked_call(tracee.directory, tracee.id);
    target->noted = (struct ph_noted_call){tracee.blocked_call, tracee.io_count, 0};
    progress.hides_calls =
        !tracee.blocked_call.is_visible && ph_tracer_finds_thread(tracer, tracee.id);
}

static void signal_if_new(void *unused, int id) {
    (void)unused;
    if (tracer->failure || id == tracer->caller || id == progress.own_id || ph_is_idle_thread(id) ||
        find_target(id, progress.last_found + 1, progress.known))
        return;
    struct target *target = add_target(id);
    if (!target)
        return;
    if (has_met_inert_thread && runs_no_code(id)) {
        settle(target, RUNS_NO_CODE);
        return;
    }
    if (!progress.hides_calls)
        note_call(target);
    const long result =
        ph_stop_signal_send(tracer->process, id, (unsigned)(target - targets.items));
    if (result != 0)
        settle(target, GONE);
    if (result != 0 && result != -ESRCH)
        ph_tracer_fail(tracer, "the signal that stops threads cannot be sent");
}

static void keep(struct ph_arrival *arrival) {
    arrival->next = arrived;
    arrived = arrival;
}

/* A signal from an earlier pause may have stopped a thread that this one has not yet listed. */
static bool take_arrivals(void) {
    struct ph_arrival *const first = ph_stop_signal_take();
    for (struct ph_arrival *arrival = first, *next; arrival; arrival = next) {
        next = arrival->next;
        keep(arrival);
        struct target *target = find_target(arrival->id, arrival->hint, ph_vector_count(&targets));
        if (target || (target = add_target(arrival->id))) {
            arrival->noted = target->noted;
            if (target->noted.io_count)
                arrival->noted.io_count_at_stop = ph_thread_io_count(tracer->directory, target->id);
            settle(target, ARRIVED);
        }
    }
    return first;
}

static bool has_stop_signal(uint64_t set) {
    return set & PH_SIGNAL_BIT(PH_STOP_SIGNAL);
}

static void give_up_on(int id, struct ph_thread_status status) {
    /* It may have been asleep in the handler. */
    if (take_arrivals())
        return;
    const bool shows_signals = status.caught != 0; /* gVisor does not */
    straggler = (struct straggler){id, status.state == PH_THREAD_WAITING && shows_signals &&
                                           !status.traced && !has_stop_signal(status.pending)};
    ph_tracer_fail(tracer, straggler.consumes_signal || has_stop_signal(status.blocked)
                               ? deaf
                               : PH_REASON_TOO_SLOW);
}

/* Settles the threads that will never answer, up to the first that still may. */
static void examine_missing(void) {
    PH_FOR_EACH_ITEM (target, &targets) {
        if (target->state != SIGNALLED)
            continue;
        const int id = target->id;
        const struct ph_thread_status status = ph_thread_status(tracer->directory, id);
        if (!ph_tracer_finds_thread(tracer, id)) {
            settle(target, GONE);
        } else if (runs_no_code(id)) {
            settle(target, RUNS_NO_CODE);
            has_met_inert_thread = true;
        } else {
            if (status.state != PH_THREAD_RUNNABLE || has_stop_signal(status.blocked))
                progress.waited += POLL_INTERVAL;
            if (progress.waited > PH_SLEEPER_TIMEOUT || ph_tracer_is_late(tracer))
                give_up_on(id, status);
            return;
        }
    }
}

static void await_arrivals(void) {
    for (bool has_waited = false; !tracer->failure; has_waited = true) {
        const unsigned seen = ph_stop_signal_answers();
        if (!take_arrivals() && has_waited)
            examine_missing();
        if (progress.missing == 0)
            return;
        ph_stop_signal_await(seen, progress.missing, POLL_INTERVAL);
    }
}

/*
 * A listing can miss threads, so the proof is the kernel's count. A worker of the kernel's may end
 * at any time and hide a new thread from that, so each is looked for again afterwards.
 */
static bool has_stopped_all(void) {
    const size_t listed = ph_threads_count(tracer->directory);
    size_t count = 2 + ph_idle_thread_count();
    PH_FOR_EACH_ITEM (target, &targets) {
        if (target->state == RUNS_NO_CODE && !ph_tracer_finds_thread(tracer, target->id))
            settle(target, GONE);
        count += target->state != GONE;
    }
    if (listed == 0)
        ph_tracer_fail(tracer, PH_REASON_NO_LIST);
    return listed == count;
}

/* Waiting again is futile while an earlier pause's straggler has not taken its signal. */
static const char *check_straggler(void) {
    if (!straggler.id)
        return NULL;
    const struct ph_thread_status status = ph_thread_status(tracer->directory, straggler.id);
    if (status.state != PH_THREAD_UNKNOWN && status.state != PH_THREAD_ENDED &&
        (straggler.consumes_signal || has_stop_signal(status.pending)))
        return straggler.consumes_signal || has_stop_signal(status.blocked) ? deaf
                                                                            : PH_REASON_TOO_SLOW;
    straggler.id = 0;
    return NULL;
}

static void stop_all(struct ph_tracer *self) {
    progress.own_id = (int)PH_RAW_SYSCALL(SYS_gettid, 0);
    self->stop_time = ph_now();
    self->directory = ph_threads_open(self->process);
    self->failure = self->directory < 0 ? PH_REASON_NO_LIST : check_straggler();
    while (!self->failure) {
        progress.known = ph_vector_count(&targets);
        ph_threads_list(self->directory, signal_if_new, NULL);
        await_arrivals();
        if (self->failure)
            break;
        if (has_stopped_all()) {
            if (ph_idle_threads_confirm(self))
                break;
            continue;
        }
        ph_idle_threads_review_again(self);
        if (ph_tracer_is_late(self))
            ph_tracer_fail(self, PH_REASON_TOO_SLOW);
        else if (progress.known == ph_vector_count(&targets))
            ph_sleep_on_futex(POLL_INTERVAL / 4); /* for an ended thread to leave the count */
    }
    progress.may_have_queued_signals =
        !ph_thread_status(self->directory, self->caller).user_has_no_signals;
}

/* The caller's side. */

/* Threads are asked only now, when none can queue a signal for another. */
static uint64_t ask_for_pending_signals(void) {
    unsigned count = 0;
    const unsigned seen = ph_stop_signal_answers();
    for (struct ph_arrival *arrival = arrived; arrival; arrival = arrival->next, count++)
        ph_arrival_ask_for_pending(arrival);
    ph_stop_signal_wake();
    for (const struct ph_arrival *arrival = arrived; arrival; arrival = arrival->next)
        while (!ph_arrival_has_answered(arrival))
            ph_stop_signal_await(seen, count, POLL_INTERVAL);
    return ph_stop_signal_reported_pending();
}

static struct ph_stack_state stack_state_of(const struct ph_arrival *arrival) {
    return ph_registers_stack_state(&(struct ph_registers){ph_context_registers(arrival->context),
                                                           arrival->bases.thread_pointer});
}

static bool save_thread(struct ph_world *world, struct ph_arrival *arrival) {
    const struct ph_range vectors = ph_context_vectors(arrival->context);
    const struct ph_stack_state state = stack_state_of(arrival);
    const struct user_regs_struct general = ph_context_registers(arrival->context);
    const uintptr_t implied = ph_registers_implied_address(&general);
    struct ph_buffer *saved = &world->saved;
    const size_t start = saved->length;
    if (!vectors.from)
        world->why_unsaved = "this system hides a thread's vector registers from a signal handler";
    if (!ph_vector_append(&world->stack_pointers, &state, 1) ||
        !ph_buffer_append(saved, &arrival->context->uc_mcontext, PH_GENERAL_CONTEXT_SIZE) ||
        !ph_buffer_append(saved, &implied, sizeof implied) ||
        !ph_buffer_append(saved, &arrival->bases, sizeof arrival->bases) ||
        !ph_buffer_append(saved, &arrival->noted, sizeof arrival->noted) ||
        (vectors.from &&
         !ph_buffer_append(saved, (const void *)vectors.from, vectors.to - vectors.from)))
        return false;
    saved->length =
        start + ph_squeeze_zeroes((char *)saved->mapping.data + start, saved->length - start);
    arrival->saved = (struct ph_range){start, saved->length};
    return true;
}

static void note_pending(struct ph_world *world, uint64_t pending) {
    if (pending & ~PH_VALUELESS_SIGNALS)
        world->why_unsaved = "a signal is pending whose value only ptrace could show";
}

/*
 * A signal for the process goes to its main thread if that one will take it, and programs count on
 * this to wake it. So if one has come during the pause, the main thread is released early.
 */
static void release_main_first(void) {
    enum { TRIES = 50 };
    for (struct ph_arrival **link = &arrived; *link; link = &(*link)->next) {
        struct ph_arrival *const main_thread = *link;
        if (main_thread->id != tracer->process)
            continue;
        const uint64_t accepted = ~ph_context_mask(main_thread->context);
        if (!(ph_signals_pending() & accepted))
            return;
        *link = main_thread->next;
        ph_arrival_release(main_thread);
        ph_stop_signal_wake();
        for (int tries = 0; tries < TRIES && ph_signals_pending() & accepted; tries++)
            ph_sleep_on_futex(POLL_INTERVAL / 4);
        return;
    }
}

static void release_threads(void) {
    for (struct ph_arrival *arrival = ph_stop_signal_close(), *next; arrival; arrival = next) {
        next = arrival->next;
        keep(arrival);
    }
    release_main_first();
    while (arrived) {
        struct ph_arrival *const arrival = arrived;
        arrived = arrival->next;
        ph_arrival_release(arrival);
    }
    ph_stop_signal_wake();
}

static void do_nothing(struct ph_tracer *self) {
    (void)self;
}

static bool is_accepted_as_idle(const struct ph_world *world, const struct ph_arrival *arrival) {
    const struct ph_tracee tracee = ph_arrival_tracee(arrival);
    struct ph_idle_candidate candidate = {.id = arrival->id,
                                          .blocked_signals = ph_context_mask(arrival->context),
                                          .stack = stack_state_of(arrival),
                                          .saved = arrival->saved};
    return ph_tracee_repeated_call(&tracee, &candidate.call) &&
           ph_idle_threads_accept(world, &candidate);
}

static void release_idle_threads(const struct ph_world *world) {
    for (struct ph_arrival **link = &arrived; *link;) {
        struct ph_arrival *const arrival = *link;
        if (is_accepted_as_idle(world, arrival)) {
            *link = arrival->next;
            ph_arrival_release(arrival);
        } else {
            link = &arrival->next;
        }
    }
    ph_stop_signal_wake();
    ph_idle_threads_note_times();
}

static bool resume(const struct ph_world *world) {
    if (world && world->thread_count >= PH_MANY_THREADS && !world->why_unsaved)
        release_idle_threads(world);
    release_threads();
    ph_tracer_finish(tracer, do_nothing);
    return true;
}

static bool is_stopped(void) {
    return true;
}

static const char *stop(struct ph_world *world) {
    if (world->is_alone) {
        note_pending(world, ph_signals_pending());
        return NULL;
    }
    const char *failure = ph_stop_signal_open();
    if (failure)
        return failure;
    progress = (struct progress){0};
    arrived = NULL; /* a snapshot or a raw fork may have copied another pause's */
    ph_vector_clear(&targets);
    failure = ph_tracer_start(tracer, PH_TASK_THREAD, stop_all);
    if (failure) {
        release_threads();
        return failure;
    }
    for (struct ph_arrival *arrival = arrived; arrival; arrival = arrival->next)
        if (!save_thread(world, arrival))
            ph_tracer_fail(tracer, no_memory);
    if (!ph_idle_threads_save(world))
        ph_tracer_fail(tracer, no_memory);
    failure = tracer->failure;
    if (failure) {
        resume(NULL);
        return failure;
    }
    if (progress.may_have_queued_signals)
        note_pending(world, ph_signals_pending() | ask_for_pending_signals());
    world->active_method = &ph_stop_by_signal;
    return NULL;
}

const struct ph_stop_method ph_stop_by_signal = {stop, is_stopped, resume};
