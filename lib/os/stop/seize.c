#include "lib/os/stop/seize.h"

#include "lib/os/core/clock.h"
#include "lib/os/process/threads.h"
#include "lib/os/stop/fuse.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>

enum { MAX_WAITS = PH_SLEEPER_TIMEOUT / PH_MILLISECOND };

/* The progress of one attempt to stop all threads. */
struct seizure {
    struct ph_tracer *tracer;
    bool main_has_ended; /* an ended main thread stays listed until the process ends */
    bool has_listed;
    size_t known;      /* how many threads were seized before the current listing */
    size_t last_known; /* where the last search among those ended */
    size_t clients;    /* how many threads at the front are FUSE clients */
    size_t waits;      /* milliseconds spent waiting for sleeping threads */
};

static const char *explain_refusal(struct ph_thread_status status) {
    if (status.traced)
        return "a debugger is attached to the threads";
    if (PH_RAW_SYSCALL(SYS_prctl, PR_GET_DUMPABLE) != 1)
        return "the process is not dumpable, as after setuid, so ptrace cannot stop its threads";
    return "the system does not allow ptrace to stop the threads";
}

/* Attaches to a thread without stopping it. Returns false if it has ended, or on a failure. */
static bool attach(struct seizure *seizure, int id) {
    struct ph_tracer *tracer = seizure->tracer;
    long result;
    while ((result = ph_ptrace(PTRACE_SEIZE, id, 0, NULL)) != 0) {
        const struct ph_thread_status status = ph_thread_status(tracer->directory, id);
        if (status.state == PH_THREAD_ENDED) {
            seizure->main_has_ended |= id == tracer->process;
            return false;
        }
        if (!ph_tracer_finds_thread(tracer, id))
            return false;
        if (result != -EPERM || status.traced || !ph_tracer_ask_yama(tracer)) {
            tracer->is_refused = true;
            ph_tracer_fail(tracer, explain_refusal(status));
            return false;
        }
    }
    /* The id may have passed to another process since it was listed. */
    return ph_tracer_finds_thread(tracer, id);
}

/* Listings keep their order, so each search starts where the last ended. */
static bool is_known(struct seizure *seizure, int id) {
    if (id == seizure->tracer->caller || ph_is_idle_thread(id) ||
        (id == seizure->tracer->process && seizure->main_has_ended))
        return true;
    for (size_t tries = 0; tries < seizure->known; tries++) {
        seizure->last_known = (seizure->last_known + 1) % seizure->known;
        const struct ph_seized_thread *thread =
            &seizure->tracer->threads.items[seizure->last_known];
        if (thread->tracee.id == id && thread->state != PH_STOP_THREAD_GONE)
            return true;
    }
    return false;
}

static void seize(struct seizure *seizure, int id) {
    struct ph_tracer *tracer = seizure->tracer;
    if (tracer->failure || is_known(seizure, id))
        return;
    struct ph_seized_thread *thread =
        ph_tracer_reserve(tracer, &tracer->threads.bytes, sizeof *thread);
    if (!thread || !attach(seizure, id))
        return;
    *thread = (struct ph_seized_thread){PH_STOP_REQUESTED, .tracee = {tracer->directory, .id = id}};
    ph_vector_set_count(&tracer->threads, ph_vector_count(&tracer->threads) + 1);
}

static void note_and_seize_unless_main(void *context, int id) {
    struct seizure *seizure = context;
    struct ph_tracer *tracer = seizure->tracer;
    if (ph_tracer_reserve(tracer, &tracer->listed.bytes, sizeof id))
        ph_vector_push(&tracer->listed, id);
    if (id != tracer->process)
        seize(seizure, id);
}

/* A listing takes a microsecond for each thread, so a stop first tries the last one. */
static void seize_all_but_main(struct seizure *seizure) {
    struct ph_tracer *tracer = seizure->tracer;
    if (!seizure->has_listed && ph_idle_thread_count() &&
        ph_vector_count(&tracer->listed) == ph_threads_count(tracer->directory)) {
        PH_FOR_EACH_ITEM (id, &tracer->listed)
            if (*id != tracer->process && !ph_is_idle_thread(*id) &&
                ph_tracer_finds_thread(tracer, *id))
                seize(seizure, *id);
    } else {
        ph_vector_clear(&tracer->listed);
        ph_threads_list(tracer->directory, note_and_seize_unless_main, seizure);
    }
    seizure->has_listed = true;
}

static void interrupt_from(struct ph_tracer *tracer, size_t index) {
    for (; index < ph_vector_count(&tracer->threads); index++) {
        struct ph_tracee *tracee = &tracer->threads.items[index].tracee;
        ph_tracee_note_call(tracee);
        ph_ptrace(PTRACE_INTERRUPT, tracee->id, 0, NULL);
    }
}

/*
 * A signal routed through a traced thread is queued even if it is ignored, and if that thread is
 * stopped the signal interrupts one that still runs. So threads are interrupted only once all are
 * seized. The main thread, through which most signals are routed, is seized last and released
 * first.
 */
static void ask_to_stop(struct seizure *seizure) {
    struct ph_tracer *tracer = seizure->tracer;
    seizure->known = ph_vector_count(&tracer->threads);
    seize_all_but_main(seizure);
    interrupt_from(tracer, seizure->known);
    const size_t others = ph_vector_count(&tracer->threads);
    seize(seizure, tracer->process);
    interrupt_from(tracer, others);
}

static void give_up_on(struct ph_tracer *tracer, int id, struct ph_thread_status status) {
    if (!tracer->failure) {
        tracer->straggler = id;
        tracer->straggler_sleep_count = status.sleep_count;
    }
    ph_tracer_fail(tracer, PH_REASON_TOO_SLOW);
}

/* Waiting again is futile while an earlier pause's straggler is still in the same sleep. */
static bool straggler_still_sleeps(struct ph_tracer *tracer) {
    if (!tracer->straggler)
        return false;
    const struct ph_thread_status status = ph_thread_status(tracer->directory, tracer->straggler);
    if (status.state != PH_THREAD_WAITING || !status.sleep_count ||
        status.sleep_count != tracer->straggler_sleep_count)
        tracer->straggler = 0;
    return tracer->straggler;
}

/* Polls the FUSE clients, so that they repeat their calls concurrently. */
static void poll_clients(const struct seizure *seizure, const struct ph_seized_thread *except) {
    for (size_t index = 0; index < seizure->clients; index++) {
        struct ph_seized_thread *client = &seizure->tracer->threads.items[index];
        if (client != except && client->state == PH_STOP_REQUESTED)
            ph_poll_thread(client);
    }
}

static void await_stop(struct seizure *seizure, struct ph_seized_thread *thread) {
    for (ph_poll_thread(thread); thread->state == PH_STOP_REQUESTED; ph_poll_thread(thread)) {
        poll_clients(seizure, thread);
        if (ph_await_sigchld(PH_MILLISECOND))
            continue;
        const struct ph_thread_status status =
            ph_thread_status(seizure->tracer->directory, thread->tracee.id);
        ph_poll_thread(thread);
        if (thread->state != PH_STOP_REQUESTED)
            return;
        /* The kernel does not report the main thread's end while other threads live. */
        if (status.state == PH_THREAD_ENDED && thread->tracee.id == seizure->tracer->process) {
            seizure->main_has_ended = true;
            thread->state = PH_STOP_THREAD_GONE;
            return;
        }
        if ((status.state != PH_THREAD_RUNNABLE && ++seizure->waits > MAX_WAITS) ||
            ph_tracer_is_late(seizure->tracer)) {
            give_up_on(seizure->tracer, thread->tracee.id, status);
            return;
        }
    }
}

/* Runs even after a failure, since a thread that was interrupted may have a call to restart. */
static void await_stops(struct seizure *seizure) {
    for (size_t index = seizure->known; index < ph_vector_count(&seizure->tracer->threads); index++)
        await_stop(seizure, &seizure->tracer->threads.items[index]);
}

/*
 * Waits until a stop would not harm a FUSE client: until it has begun a call that can be repeated,
 * or has twice been seen in none. Once is too few, since it may be about to make the next call. The
 * thread is not yet seized, or a signal that it ignores would interrupt it. Returns false on
 * timeout.
 */
static bool await_safe_moment(struct seizure *seizure, int id, struct ph_fuse_request *request) {
    const int directory = seizure->tracer->directory;
    uint64_t io_count = ph_thread_io_count(directory, id);
    for (bool was_idle = false; request->kind != PH_FUSE_REPEATABLE;) {
        if (request->kind == PH_FUSE_NONE && was_idle)
            return true;
        was_idle = request->kind == PH_FUSE_NONE;
        if (++seizure->waits > MAX_WAITS)
            return false;
        poll_clients(seizure, NULL);
        ph_sleep_for(PH_MILLISECOND);
        const uint64_t before = io_count;
        io_count = ph_thread_io_count(directory, id);
        *request = ph_fuse_request_of(directory, id);
        if (request->kind == PH_FUSE_TRANSFER && io_count != before)
            return true;
    }
    return true;
}

static void stop_if_client(void *context, int id) {
    struct seizure *seizure = context;
    struct ph_tracer *tracer = seizure->tracer;
    if (tracer->failure || is_known(seizure, id))
        return;
    struct ph_fuse_request request = ph_fuse_request_of(tracer->directory, id);
    if (request.kind == PH_FUSE_HIDDEN && ph_tracer_ask_yama(tracer))
        request = ph_fuse_request_of(tracer->directory, id);
    if (request.kind == PH_FUSE_NONE || request.kind == PH_FUSE_HIDDEN)
        return;
    if (!await_safe_moment(seizure, id, &request)) {
        give_up_on(tracer, id, ph_thread_status(tracer->directory, id));
        return;
    }
    seize(seizure, id);
    if (ph_vector_count(&tracer->threads) == seizure->clients)
        return;
    struct ph_seized_thread *client = &tracer->threads.items[seizure->clients];
    client->is_fuse_client = true;
    client->repeat = request.kind == PH_FUSE_NONE ? PH_REPEAT_NO : PH_REPEAT_IF_ABORTED;
    client->request = request.call;
    interrupt_from(tracer, seizure->clients++);
}

/* Stops FUSE clients while the other threads still run, since one may be their server. */
static void stop_clients(struct seizure *seizure) {
    struct ph_tracer *tracer = seizure->tracer;
    do {
        seizure->known = seizure->clients;
        ph_threads_list(tracer->directory, stop_if_client, seizure);
        await_stops(seizure);
    } while (seizure->clients > seizure->known && !tracer->failure && !ph_tracer_is_late(tracer));
}

/* A listing can miss threads, so the proof is the kernel's count, taken once these are stopped. */
static bool has_stopped_all(const struct seizure *seizure) {
    size_t count = 1 + (size_t)seizure->main_has_ended + ph_idle_thread_count();
    PH_FOR_EACH_ITEM (thread, &seizure->tracer->threads)
        count += thread->state == PH_STOP_DONE;
    return ph_threads_count(seizure->tracer->directory) == count;
}

static void stop_all(struct seizure *seizure) {
    struct ph_tracer *tracer = seizure->tracer;
    /* Reading the mounts costs about as much as looking at a few dozen threads. */
    if (!tracer->has_many_threads || ph_fuse_may_be_mounted(tracer->directory, tracer->caller))
        stop_clients(seizure);
    for (;;) {
        ask_to_stop(seizure);
        await_stops(seizure);
        if (tracer->failure)
            return;
        if (has_stopped_all(seizure)) {
            if (ph_idle_threads_confirm(tracer))
                return;
            continue;
        }
        /* An idle thread that has since ended would keep the count from ever agreeing. */
        ph_idle_threads_review_again(tracer);
        /* gVisor drops the list when the main thread ends. */
        if (ph_threads_count(tracer->directory) == 0)
            ph_tracer_fail(tracer, PH_REASON_NO_LIST);
        else if (ph_tracer_is_late(tracer))
            ph_tracer_fail(tracer, PH_REASON_TOO_SLOW);
        else if (seizure->known == ph_vector_count(&tracer->threads))
            ph_await_sigchld(PH_MILLISECOND / 20); /* for an ended thread to leave the count */
    }
}

/*
 * A SIGSTOP suspends the caller in mid-pause. The parent, such as a shell, is told only once every
 * thread has seen the signal, so the stopped threads are made to see it too.
 */
static void propagate_group_stop(struct ph_tracer *tracer) {
    if (ph_thread_status(tracer->directory, tracer->caller).state != PH_THREAD_SUSPENDED)
        return;
    /* The tracer's own descriptor may be in the middle of a listing. */
    const int directory = ph_threads_open(tracer->process);
    ph_threads_list(directory, ph_stop_again, NULL);
    ph_close(directory);
}

void ph_seize_threads(struct ph_tracer *tracer) {
    tracer->stop_time = ph_now();
    tracer->directory = ph_threads_open(tracer->process);
    if (tracer->directory < 0) {
        ph_tracer_fail(tracer, PH_REASON_NO_LIST);
        return;
    }
    if (straggler_still_sleeps(tracer)) {
        ph_tracer_fail(tracer, PH_REASON_TOO_SLOW);
        return;
    }
    ph_reset_sigchld();
    tracer->watch = propagate_group_stop;
    stop_all(&(struct seizure){.tracer = tracer});
    const uint64_t now = ph_now();
    PH_FOR_EACH_ITEM (thread, &tracer->threads) {
        /* After a failure, a thread that timed out may have stopped since. */
        if (thread->state == PH_STOP_REQUESTED) {
            thread->is_fuse_client |=
                ph_fuse_request_of(tracer->directory, thread->tracee.id).kind != PH_FUSE_NONE;
            ph_poll_thread(thread);
        }
        if (thread->state == PH_STOP_REQUESTED && thread->is_fuse_client)
            tracer->lingers = true;
        if (thread->state != PH_STOP_DONE)
            continue;
        thread->tracee.stop_time = now;
        if (ph_registers_get(thread->tracee.id, &thread->tracee.registers))
            ph_restart_find(&thread->restart, &thread->tracee);
        else
            ph_tracer_fail(tracer, "a stopped thread's registers cannot be read");
    }
}

/* The caller blocks every signal but SIGSTOP, and waits in a call that the kernel restarts. */
bool ph_seize_caller(struct ph_tracer *tracer) {
    struct ph_seized_thread caller = {PH_STOP_REQUESTED, .tracee.id = tracer->caller};
    if (!attach(&(struct seizure){.tracer = tracer}, tracer->caller))
        return false;
    ph_ptrace(PTRACE_INTERRUPT, tracer->caller, 0, NULL);
    ph_await_stop_forever(&caller);
    tracer->callers_signal = caller.tracee.signal;
    return true;
}

void ph_release_caller(struct ph_tracer *tracer) {
    /* If detaching fails, exiting is the only way to resume the caller. */
    if (ph_ptrace(PTRACE_DETACH, tracer->caller, 0, (void *)(uintptr_t)tracer->callers_signal) != 0)
        PH_RAW_SYSCALL(SYS_exit, 1);
}

/* Releasing the threads. */

static void detach(const struct ph_tracee *tracee) {
    ph_ptrace(PTRACE_DETACH, tracee->id, 0, (void *)(uintptr_t)tracee->signal);
}

/*
 * A signal for the process goes to its main thread if that one will take it, and programs count on
 * this to wake it. One that arrived during the pause would go to whichever thread ran first, so the
 * main thread is released early.
 */
static void release_main_first(const struct ph_tracee *main_thread) {
    enum { TRIES = 500 }; /* some 50 ms */
    struct __ptrace_peeksiginfo_args first = {.flags = PTRACE_PEEKSIGINFO_SHARED, .nr = 1};
    siginfo_t signal;
    if (ph_ptrace(PTRACE_PEEKSIGINFO, main_thread->id, (uintptr_t)&first, &signal) <= 0)
        return;
    detach(main_thread);
    for (int tries = 0;
         tries < TRIES && ph_thread_has_handler_due(main_thread->directory, main_thread->id, 0);
         tries++)
        ph_await_sigchld(PH_MILLISECOND / 20);
}

void ph_release_idle_threads(struct ph_tracer *tracer) {
    PH_FOR_EACH_ITEM (thread, &tracer->threads)
        if (thread->idle.id) {
            detach(&thread->tracee);
            thread->state = PH_STOP_THREAD_GONE;
        }
}

void ph_release_threads(struct ph_tracer *tracer) {
    PH_FOR_EACH_ITEM (thread, &tracer->threads) {
        if (thread->state == PH_STOP_THREAD_GONE)
            continue;
        /* gVisor would suspend a thread that is released with a SIGCONT still unreported. */
        if (thread->state == PH_STOP_DONE && !ph_ptrace_lists_signals(thread->tracee.id))
            ph_stop_again(NULL, thread->tracee.id);
        ph_restart_apply(&thread->restart, &thread->tracee, tracer->stop_time);
        if (thread->tracee.id == tracer->process)
            release_main_first(&thread->tracee);
    }
}

void ph_release_stopped_threads(struct ph_tracer *tracer) {
    ph_release_threads(tracer);
    PH_FOR_EACH_ITEM (thread, &tracer->threads)
        if (thread->state == PH_STOP_DONE)
            detach(&thread->tracee);
    /* The tracer must now outlive the caller. If the whole process ends, so do the clients. */
    PH_RAW_SYSCALL(SYS_prctl, PR_SET_PDEATHSIG, 0);
}

static bool has_late_client(const struct ph_tracer *tracer) {
    PH_FOR_EACH_ITEM (thread, &tracer->threads)
        if (thread->state == PH_STOP_REQUESTED && thread->is_fuse_client)
            return true;
    return false;
}

void ph_release_late_threads(struct ph_tracer *tracer) {
    while (tracer->lingers) {
        PH_FOR_EACH_ITEM (thread, &tracer->threads) {
            if (thread->state != PH_STOP_REQUESTED)
                continue;
            ph_poll_thread(thread);
            /* Set before the thread resumes, so that it finds the tracer ready for a pause. */
            if (thread->state != PH_STOP_REQUESTED)
                tracer->lingers = has_late_client(tracer);
            if (thread->state == PH_STOP_DONE) {
                ph_restart_at_once(&thread->tracee, NULL);
                detach(&thread->tracee);
            }
        }
        if (tracer->lingers)
            ph_await_sigchld(PH_SECOND / 2);
    }
}
