#include "lib/os/stop/seize.h"

#include "lib/os/core/clock.h"
#include "lib/os/file/proc.h"
#include "lib/os/process/threads.h"
#include "lib/os/stop/fuse.h"

#include <sys/prctl.h>
#include <sys/ptrace.h>

/*
 * How many milliseconds the stopped threads wait for those that sleep in the kernel, as in vfork or
 * on a dead file server. One that only lacks a processor is sure to stop, and is given far longer.
 */
enum { PATIENCE = 250 };
#define PATIENCE_IF_RUNNABLE (10 * PH_SECOND)

static const char too_slow[] = "a thread did not stop in time";
static const char no_list[] = "the list of threads in /proc cannot be read";

struct hunt {
    struct ph_tracer *tracer;
    bool leader_ended; /* it stays listed until the process ends */
    size_t known;      /* how many were seized before this listing */
    size_t last_known; /* where the search for one of them ended */
    size_t clients;    /* how many of the first threads are clients of a FUSE server */
    size_t waits;      /* of a millisecond, for sleepers */
};

static const char *explain_refusal(struct ph_thread_status status) {
    if (status.traced)
        return "a debugger is attached to the threads";
    if (PH_RAW_SYSCALL(SYS_prctl, PR_GET_DUMPABLE) != 1)
        return "the process is not dumpable, as after setuid, so ptrace cannot stop its threads";
    return "the system does not allow ptrace to stop the threads";
}

/* False if the thread has ended, or on a failure. */
static bool attach(struct hunt *hunt, int id) {
    struct ph_tracer *tracer = hunt->tracer;
    long result;
    while ((result = ph_ptrace(PTRACE_SEIZE, id, 0, NULL)) != 0) {
        const struct ph_thread_status status = ph_thread_status(tracer->directory, id);
        if (status.state == PH_THREAD_ENDED) {
            hunt->leader_ended |= id == tracer->process;
            return false;
        }
        if (!ph_tracer_finds_thread(tracer, id))
            return false;
        if (result != -EPERM || status.traced || !ph_tracer_ask_yama(tracer)) {
            ph_tracer_fail(tracer, explain_refusal(status));
            return false;
        }
    }
    /* The id may have passed to another process since it was listed. */
    return ph_tracer_finds_thread(tracer, id);
}

/* Listings keep their order, so each search starts where the last ended. */
static bool is_known(struct hunt *hunt, int id) {
    if (id == hunt->tracer->caller || (id == hunt->tracer->process && hunt->leader_ended))
        return true;
    for (size_t tries = 0; tries < hunt->known; tries++) {
        hunt->last_known = (hunt->last_known + 1) % hunt->known;
        const struct ph_seized_thread *thread = ph_seized(hunt->tracer, hunt->last_known);
        if (thread->tracee.id == id && thread->hold != PH_STOP_THREAD_GONE)
            return true;
    }
    return false;
}

static void seize(struct hunt *hunt, int id) {
    struct ph_tracer *tracer = hunt->tracer;
    if (tracer->failure || is_known(hunt, id))
        return;
    struct ph_seized_thread *thread = ph_tracer_reserve(tracer, &tracer->threads, sizeof *thread);
    if (!thread || !attach(hunt, id))
        return;
    *thread = (struct ph_seized_thread){PH_STOP_REQUESTED, .tracee = {tracer->directory, .id = id}};
    tracer->threads.length += sizeof *thread;
}

static void seize_unless_leader(void *context, int id) {
    struct hunt *hunt = context;
    if (id != hunt->tracer->process)
        seize(hunt, id);
}

static void interrupt_from(struct ph_tracer *tracer, size_t index) {
    for (; index < ph_seized_count(tracer); index++) {
        struct ph_tracee *tracee = &ph_seized(tracer, index)->tracee;
        ph_tracee_note_call(tracee);
        ph_ptrace(PTRACE_INTERRUPT, tracee->id, 0, NULL);
    }
}

/*
 * A signal that comes by way of a traced thread is queued even if it is ignored, and if that thread
 * is stopped it interrupts one that still runs. So threads are stopped only once all are seized,
 * and the leader, by way of which most signals come, is seized after that. It is also let go first.
 */
static void ask_to_stop(struct hunt *hunt) {
    struct ph_tracer *tracer = hunt->tracer;
    hunt->known = ph_seized_count(tracer);
    ph_threads_list(tracer->directory, seize_unless_leader, hunt);
    interrupt_from(tracer, hunt->known);
    const size_t others = ph_seized_count(tracer);
    seize(hunt, tracer->process);
    interrupt_from(tracer, others);
}

static bool is_late(const struct ph_tracer *tracer) {
    return ph_now() - tracer->stop_time > PATIENCE_IF_RUNNABLE;
}

static void give_up_on(struct ph_tracer *tracer, int id, struct ph_thread_status status) {
    if (!tracer->failure) {
        tracer->straggler = id;
        tracer->stragglers_sleeps = status.sleeps;
    }
    ph_tracer_fail(tracer, too_slow);
}

/* While it is in the same sleep, to wait for it again would only stall the others. */
static bool straggler_sleeps_on(struct ph_tracer *tracer) {
    if (!tracer->straggler)
        return false;
    const struct ph_thread_status status = ph_thread_status(tracer->directory, tracer->straggler);
    if (status.state != PH_THREAD_WAITING || !status.sleeps ||
        status.sleeps != tracer->stragglers_sleeps)
        tracer->straggler = 0;
    return tracer->straggler;
}

/* Clients repeat their calls side by side. */
static void poll_clients(const struct hunt *hunt, const struct ph_seized_thread *but) {
    for (size_t index = 0; index < hunt->clients; index++) {
        struct ph_seized_thread *client = ph_seized(hunt->tracer, index);
        if (client != but && client->hold == PH_STOP_REQUESTED)
            ph_poll_thread(client);
    }
}

static void await_stop(struct hunt *hunt, struct ph_seized_thread *thread) {
    for (ph_poll_thread(thread); thread->hold == PH_STOP_REQUESTED; ph_poll_thread(thread)) {
        poll_clients(hunt, thread);
        if (ph_await_sigchld(PH_MILLISECOND))
            continue;
        const struct ph_thread_status status =
            ph_thread_status(hunt->tracer->directory, thread->tracee.id);
        ph_poll_thread(thread);
        if (thread->hold != PH_STOP_REQUESTED)
            return;
        /* The kernel does not report the leader's end while other threads live. */
        if (status.state == PH_THREAD_ENDED && thread->tracee.id == hunt->tracer->process) {
            hunt->leader_ended = true;
            thread->hold = PH_STOP_THREAD_GONE;
            return;
        }
        if ((status.state != PH_THREAD_RUNNABLE && ++hunt->waits > PATIENCE) ||
            is_late(hunt->tracer)) {
            give_up_on(hunt->tracer, thread->tracee.id, status);
            return;
        }
    }
}

/* Even after a failure: a thread that was asked may have a call to be restarted. */
static void await_stops(struct hunt *hunt) {
    for (size_t index = hunt->known; index < ph_seized_count(hunt->tracer); index++)
        await_stop(hunt, ph_seized(hunt->tracer, index));
}

/*
 * Waits until a stop would not harm the client's call: until it has begun one that can be repeated,
 * or has twice been seen in none. Once is too few, since it may be about to make the next. The
 * thread is not yet seized, or a signal that it ignores would interrupt it. False: it took too
 * long.
 */
static bool await_safe_moment(struct hunt *hunt, int id, struct ph_fuse_request *request) {
    const int threads = hunt->tracer->directory;
    uint64_t transfers = ph_thread_io_count(threads, id);
    for (bool was_idle = false; request->kind != PH_FUSE_REPEATABLE;) {
        if (request->kind == PH_FUSE_NONE && was_idle)
            return true;
        was_idle = request->kind == PH_FUSE_NONE;
        if (++hunt->waits > PATIENCE)
            return false;
        poll_clients(hunt, NULL);
        ph_sleep_for(PH_MILLISECOND);
        const uint64_t before = transfers;
        transfers = ph_thread_io_count(threads, id);
        *request = ph_fuse_request_of(threads, id);
        if (request->kind == PH_FUSE_TRANSFER && transfers != before)
            return true;
    }
    return true;
}

static void ask_if_client(void *context, int id) {
    struct hunt *hunt = context;
    struct ph_tracer *tracer = hunt->tracer;
    if (tracer->failure || is_known(hunt, id))
        return;
    struct ph_fuse_request request = ph_fuse_request_of(tracer->directory, id);
    if (request.kind == PH_FUSE_HIDDEN && ph_tracer_ask_yama(tracer))
        request = ph_fuse_request_of(tracer->directory, id);
    if (request.kind == PH_FUSE_NONE || request.kind == PH_FUSE_HIDDEN)
        return;
    if (!await_safe_moment(hunt, id, &request)) {
        give_up_on(tracer, id, ph_thread_status(tracer->directory, id));
        return;
    }
    seize(hunt, id);
    if (ph_seized_count(tracer) == hunt->clients)
        return;
    struct ph_seized_thread *client = ph_seized(tracer, hunt->clients);
    client->is_client = true;
    client->repeat = request.kind == PH_FUSE_NONE ? PH_REPEAT_NO : PH_REPEAT_IF_ABORTED;
    client->request = request.call;
    interrupt_from(tracer, hunt->clients++);
}

/* Clients of FUSE servers are stopped while the rest still run, since one may be their server. */
static void stop_clients(struct hunt *hunt) {
    struct ph_tracer *tracer = hunt->tracer;
    do {
        hunt->known = hunt->clients;
        ph_threads_list(tracer->directory, ask_if_client, hunt);
        await_stops(hunt);
    } while (hunt->clients > hunt->known && !tracer->failure && !is_late(tracer));
}

/* A listing can miss threads, so the proof is the kernel's count, taken once these are stopped. */
static bool has_stopped_all(const struct hunt *hunt) {
    size_t count = 1 + (size_t)hunt->leader_ended;
    for (size_t index = 0; index < ph_seized_count(hunt->tracer); index++)
        count += ph_seized(hunt->tracer, index)->hold == PH_STOP_DONE;
    return ph_threads_count(hunt->tracer->directory) == count;
}

static void stop_all(struct hunt *hunt) {
    struct ph_tracer *tracer = hunt->tracer;
    stop_clients(hunt);
    for (;;) {
        ask_to_stop(hunt);
        await_stops(hunt);
        if (tracer->failure || has_stopped_all(hunt))
            return;
        /* gVisor drops the list when the first thread ends. */
        if (ph_threads_count(tracer->directory) == 0)
            ph_tracer_fail(tracer, no_list);
        else if (is_late(tracer))
            ph_tracer_fail(tracer, too_slow);
        else if (hunt->known == ph_seized_count(tracer))
            ph_await_sigchld(PH_MILLISECOND / 20); /* for one that has ended to leave the count */
    }
}

/*
 * SIGSTOP suspends the caller in mid-pause. The parent, such as a shell, hears of it only once
 * every thread has seen it, which those that we hold have not.
 */
static void join_suspension(struct ph_tracer *tracer) {
    if (ph_thread_status(tracer->directory, tracer->caller).state != PH_THREAD_SUSPENDED)
        return;
    /* We may be in the middle of a listing. */
    const int directory = ph_threads_open(tracer->process);
    ph_threads_list(directory, ph_stop_again, NULL);
    ph_close(directory);
}

void ph_seize_threads(struct ph_tracer *tracer) {
    tracer->stop_time = ph_now();
    tracer->directory = ph_threads_open(tracer->process);
    if (tracer->directory < 0) {
        ph_tracer_fail(tracer, no_list);
        return;
    }
    if (straggler_sleeps_on(tracer)) {
        ph_tracer_fail(tracer, too_slow);
        return;
    }
    ph_reset_sigchld();
    tracer->watch = join_suspension;
    stop_all(&(struct hunt){.tracer = tracer});
    const uint64_t now = ph_now();
    for (size_t index = 0; index < ph_seized_count(tracer); index++) {
        struct ph_seized_thread *thread = ph_seized(tracer, index);
        /* After a failure, one that was given up on may have stopped since. */
        if (thread->hold == PH_STOP_REQUESTED) {
            thread->is_client |=
                ph_fuse_request_of(tracer->directory, thread->tracee.id).kind != PH_FUSE_NONE;
            ph_poll_thread(thread);
        }
        if (thread->hold == PH_STOP_REQUESTED && thread->is_client)
            tracer->lingers = true;
        if (thread->hold != PH_STOP_DONE)
            continue;
        thread->tracee.stopped_by = now;
        if (ph_registers_get(thread->tracee.id, &thread->tracee.registers))
            ph_restart_find(&thread->restart, &thread->tracee);
        else
            ph_tracer_fail(tracer, "a stopped thread's registers cannot be read");
    }
}

/* It blocks every signal but SIGSTOP, and waits in a call that the kernel restarts. */
bool ph_seize_caller(struct ph_tracer *tracer) {
    struct ph_seized_thread caller = {PH_STOP_REQUESTED, .tracee.id = tracer->caller};
    if (!attach(&(struct hunt){.tracer = tracer}, tracer->caller))
        return false;
    ph_ptrace(PTRACE_INTERRUPT, tracer->caller, 0, NULL);
    ph_await_stop_forever(&caller);
    tracer->callers_signal = caller.tracee.signal;
    return true;
}

void ph_release_caller(struct ph_tracer *tracer) {
    /* Never wait for a caller that we still hold. */
    if (ph_ptrace(PTRACE_DETACH, tracer->caller, 0, (void *)(uintptr_t)tracer->callers_signal) != 0)
        PH_RAW_SYSCALL(SYS_exit, 1);
}
