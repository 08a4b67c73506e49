#include "lib/os/seize.h"

#include "lib/os/threads.h"
#include "policies/arithmetic.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <time.h>

/*
 * How long the stopped threads wait for one that sleeps in the kernel, as in vfork or on a dead
 * file server. One that only lacks a processor is sure to stop, and is given far longer.
 */
#define PATIENCE (250 * PH_MILLISECOND)
#define PATIENCE_IF_RUNNABLE (10 * PH_SECOND)

static const char too_slow[] = "a thread did not stop in time";

struct hunt {
    struct ph_tracer *tracer;
    int threads; /* a descriptor */
    uint64_t start;
    bool leader_ended; /* it stays listed until the process ends */
    size_t known;      /* how many were seized before this listing */
};

static uint64_t now(void) {
    struct timespec time = {0};
    PH_BARE_CALL(SYS_clock_gettime, CLOCK_MONOTONIC, (uintptr_t)&time);
    return (uint64_t)time.tv_sec * PH_SECOND + (uint64_t)time.tv_nsec;
}

static long trace(unsigned request, int thread, uintptr_t address, void *data) {
    return PH_BARE_CALL(SYS_ptrace, request, (uintptr_t)thread, address, (uintptr_t)data);
}

/* Sleeps until a thread stops or ends. False if none did for a while. */
static bool await_news(uint64_t nanoseconds) {
    const uint64_t set = 1U << (SIGCHLD - 1);
    const struct timespec limit = {.tv_nsec = (long)nanoseconds};
    return PH_BARE_CALL(SYS_rt_sigtimedwait, (uintptr_t)&set, 0, (uintptr_t)&limit, sizeof set) > 0;
}

/* The tracer has a copy of the program's actions, which may silence that news. */
static void listen_for_news(void) {
    const uint64_t default_action[4] = {0};
    PH_BARE_CALL(SYS_rt_sigaction, SIGCHLD, (uintptr_t)default_action, 0, sizeof(uint64_t));
}

static const char *explain_refusal(struct ph_thread_status status) {
    if (status.traced)
        return "a debugger is attached to the threads";
    if (PH_BARE_CALL(SYS_prctl, PR_GET_DUMPABLE) != 1)
        return "the process is not dumpable, as after setuid, so ptrace cannot stop its threads";
    return "the system does not allow ptrace to stop the threads";
}

/* False if the thread has ended, or on a failure. */
static bool attach(struct hunt *hunt, int id) {
    struct ph_tracer *tracer = hunt->tracer;
    long result;
    while ((result = trace(PTRACE_SEIZE, id, 0, NULL)) != 0) {
        const struct ph_thread_status status = ph_thread_status(hunt->threads, id);
        if (status.state == PH_THREAD_ENDED) {
            hunt->leader_ended |= id == tracer->process;
            return false;
        }
        if (result != -EPERM || status.traced || !ph_tracer_seek_permit(tracer)) {
            ph_tracer_fail(tracer, explain_refusal(status));
            return false;
        }
    }
    /* The id may have passed to another process since it was listed. */
    return PH_BARE_CALL(SYS_tgkill, (uintptr_t)tracer->process, (uintptr_t)id, 0) != -ESRCH;
}

static bool is_known(const struct hunt *hunt, int id) {
    const struct ph_thread *threads = ph_threads_begin(hunt->tracer);
    for (size_t index = 0; index < hunt->known; index++)
        if (threads[index].id == id && threads[index].hold != PH_HOLD_GONE)
            return true;
    return id == hunt->tracer->caller || (id == hunt->tracer->process && hunt->leader_ended);
}

static void ask_to_stop(void *context, int id) {
    struct hunt *hunt = context;
    struct ph_tracer *tracer = hunt->tracer;
    if (tracer->failure || is_known(hunt, id))
        return;
    struct ph_thread *thread = ph_tracer_room(tracer, &tracer->threads, sizeof *thread);
    if (!thread || !attach(hunt, id))
        return;
    *thread = (struct ph_thread){.id = id, .hold = PH_HOLD_ASKED};
    tracer->threads.length += sizeof *thread;
    trace(PTRACE_INTERRUPT, id, 0, NULL);
}

/* WNOWAIT leaves a thread the signal that it stopped with, even if the tracer is killed. */
static void poll_thread(struct ph_thread *thread) {
    siginfo_t news = {0};
    const uintptr_t id = (uintptr_t)thread->id;
    const long result = PH_BARE_CALL(SYS_waitid, P_PID, id, (uintptr_t)&news,
                                     WSTOPPED | WEXITED | WNOHANG | WNOWAIT | __WALL);
    if (result == 0 && news.si_pid == 0)
        return;
    if (result == 0 && news.si_code == CLD_TRAPPED) {
        thread->hold = PH_HOLD_STOPPED;
        thread->signal = news.si_status >> 8 == PTRACE_EVENT_STOP ? 0 : news.si_status;
    } else {
        thread->hold = PH_HOLD_GONE;
        PH_BARE_CALL(SYS_wait4, id, 0, WNOHANG | __WALL);
    }
}

static void await_stop(struct hunt *hunt, struct ph_thread *thread) {
    for (poll_thread(thread); thread->hold == PH_HOLD_ASKED; poll_thread(thread)) {
        if (await_news(PH_MILLISECOND))
            continue;
        const enum ph_thread_state state = ph_thread_status(hunt->threads, thread->id).state;
        poll_thread(thread);
        if (thread->hold != PH_HOLD_ASKED)
            return;
        /* The kernel does not report the leader's end while other threads live. */
        if (state == PH_THREAD_ENDED && thread->id == hunt->tracer->process) {
            hunt->leader_ended = true;
            thread->hold = PH_HOLD_GONE;
            return;
        }
        if (now() - hunt->start > (state == PH_THREAD_RUNNABLE ? PATIENCE_IF_RUNNABLE : PATIENCE)) {
            ph_tracer_fail(hunt->tracer, too_slow);
            return;
        }
    }
}

/* A listing can miss threads, so the proof is the kernel's count, taken once these are stopped. */
static bool has_stopped_all(const struct hunt *hunt) {
    const struct ph_thread *threads = ph_threads_begin(hunt->tracer);
    size_t count = 1 + (size_t)hunt->leader_ended;
    for (size_t index = 0; index < ph_threads_seized(hunt->tracer); index++)
        count += threads[index].hold == PH_HOLD_STOPPED;
    return ph_threads_count(hunt->threads) == count;
}

static void stop_all(struct hunt *hunt) {
    struct ph_tracer *tracer = hunt->tracer;
    for (;;) {
        hunt->known = ph_threads_seized(tracer);
        ph_threads_list(hunt->threads, ask_to_stop, hunt);
        /* Even after a failure: a thread that was asked may have a call to be restarted. */
        for (size_t index = hunt->known; index < ph_threads_seized(tracer); index++)
            await_stop(hunt, &ph_threads_begin(tracer)[index]);
        if (tracer->failure || has_stopped_all(hunt))
            return;
        if (now() - hunt->start > PATIENCE_IF_RUNNABLE)
            ph_tracer_fail(tracer, too_slow);
        else if (hunt->known == ph_threads_seized(tracer))
            await_news(PH_MILLISECOND / 20); /* for one that has ended to leave the count */
    }
}

/* Copying. */

static const char unreadable[] = "a stopped thread could not be read";

/* Most of a set is usually zeroes, for units that the thread has never used. */
static size_t without_last_zeroes(const uint64_t *words, size_t size) {
    size_t count = ph_round_up(size, sizeof *words) / sizeof *words;
    while (count > 1 && words[count - 1] == 0 && words[count - 2] == 0)
        count--;
    return count * sizeof *words;
}

static bool save_registers(struct ph_tracer *tracer, const struct ph_thread *thread) {
    struct ph_registers *general = ph_tracer_room(tracer, tracer->saved, sizeof *general);
    if (!general)
        return false;
    *general = thread->registers;
    tracer->saved->length += sizeof *general;
    for (size_t index = 0; index < ph_register_set_count(); index++) {
        void *room = ph_tracer_room(tracer, tracer->saved, PH_REGISTER_SET_LIMIT);
        const long size = room ? ph_register_set_get(thread->id, index, room) : -1;
        if (size < 0)
            return false;
        tracer->saved->length += without_last_zeroes(room, (size_t)size);
    }
    return true;
}

/* Saves as many signals as there is room for: all, unless no room is left. False on an error. */
static bool peek_queue(struct ph_buffer *saved, int id, unsigned flags) {
    struct __ptrace_peeksiginfo_args range = {.flags = flags};
    for (;;) {
        range.nr = (int)ph_min((saved->area.size - saved->length) / sizeof(siginfo_t), INT32_MAX);
        const long count = trace(PTRACE_PEEKSIGINFO, id, (uintptr_t)&range,
                                 (char *)saved->area.data + saved->length);
        if (count <= 0)
            return count == 0;
        range.off += (size_t)count;
        saved->length += (size_t)count * sizeof(siginfo_t);
    }
}

static bool peek_thread(struct ph_tracer *tracer, const struct ph_thread *thread) {
    struct ph_buffer *saved = tracer->saved;
    if (thread->signal) {
        if (trace(PTRACE_GETSIGINFO, thread->id, 0, (char *)saved->area.data + saved->length) != 0)
            return false;
        saved->length += sizeof(siginfo_t);
    }
    return peek_queue(saved, thread->id, 0);
}

/* The caller cannot make room while it is stopped, so it is stopped only for one attempt. */
static bool peek_caller(struct ph_tracer *tracer, const struct ph_thread *unused) {
    (void)unused;
    struct hunt hunt = {tracer, ph_threads_open(tracer->process), .start = now()};
    struct ph_thread caller = {.id = tracer->caller, .hold = PH_HOLD_ASKED};
    bool done = attach(&hunt, caller.id);
    if (done) {
        trace(PTRACE_INTERRUPT, caller.id, 0, NULL);
        while (poll_thread(&caller), caller.hold == PH_HOLD_ASKED)
            await_news(PH_MILLISECOND);
        done = peek_queue(tracer->saved, caller.id, 0) &&
               peek_queue(tracer->saved, caller.id, PTRACE_PEEKSIGINFO_SHARED);
        if (trace(PTRACE_DETACH, caller.id, 0, (void *)(uintptr_t)caller.signal) != 0)
            PH_BARE_CALL(SYS_exit, 1);
    }
    PH_BARE_CALL(SYS_close, (uintptr_t)hunt.threads);
    return done;
}

static bool save_signals(struct ph_tracer *tracer, const struct ph_thread *thread,
                         bool (*peek)(struct ph_tracer *, const struct ph_thread *)) {
    struct ph_buffer *saved = tracer->saved;
    const size_t start = saved->length;
    for (size_t room = 2 * sizeof(siginfo_t);; room = 2 * (saved->area.size - start)) {
        saved->length = start;
        if (!ph_tracer_room(tracer, saved, room) || !peek(tracer, thread))
            return false;
        if (saved->area.size - saved->length >= sizeof(siginfo_t))
            return true;
    }
}

void ph_seize_threads(struct ph_tracer *tracer) {
    struct hunt hunt = {tracer, ph_threads_open(tracer->process), .start = now()};
    if (hunt.threads < 0) {
        ph_tracer_fail(tracer, "the list of threads in /proc cannot be opened");
        return;
    }
    listen_for_news();
    stop_all(&hunt);
    /* Only now can no thread queue a signal for another. */
    for (size_t index = 0; index < ph_threads_seized(tracer); index++) {
        struct ph_thread *thread = &ph_threads_begin(tracer)[index];
        if (thread->hold != PH_HOLD_STOPPED)
            continue;
        if (!ph_registers_get(thread->id, &thread->registers) || !save_registers(tracer, thread) ||
            !save_signals(tracer, thread, peek_thread))
            ph_tracer_fail(tracer, unreadable);
    }
    PH_BARE_CALL(SYS_close, (uintptr_t)hunt.threads);
}

void ph_save_callers_signals(struct ph_tracer *tracer) {
    if (!save_signals(tracer, NULL, peek_caller))
        ph_tracer_fail(tracer, unreadable);
}

void ph_release_threads(struct ph_tracer *tracer) {
    (void)tracer;
}
