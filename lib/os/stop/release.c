#include "lib/os/stop/release.h"

#include "lib/os/stop/seize.h"
#include "policies/arithmetic.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>

static void detach(const struct ph_tracee *tracee) {
    ph_ptrace(PTRACE_DETACH, tracee->id, 0, (void *)(uintptr_t)tracee->signal);
}

/*
 * A signal for the process goes to its first thread if that one will take it, and programs count on
 * this to wake it. One that came during the pause would go to whichever thread ran first.
 */
static void give_head_start(const struct ph_tracee *leader) {
    enum { TRIES = 500 }; /* some 50 ms */
    struct __ptrace_peeksiginfo_args first = {.flags = PTRACE_PEEKSIGINFO_SHARED, .nr = 1};
    siginfo_t signal;
    if (ph_ptrace(PTRACE_PEEKSIGINFO, leader->id, (uintptr_t)&first, &signal) <= 0)
        return;
    detach(leader);
    for (int tries = 0; tries < TRIES && ph_thread_has_handler_due(leader->threads, leader->id, 0);
         tries++)
        ph_await_sigchld(PH_MILLISECOND / 20);
}

void ph_release_threads(struct ph_tracer *tracer) {
    for (size_t index = 0; index < ph_seized_count(tracer); index++) {
        struct ph_seized_thread *thread = ph_seized(tracer, index);
        /* gVisor would suspend a thread that is let go with a SIGCONT still unreported. */
        if (thread->hold == PH_STOP_DONE && !ph_ptrace_lists_signals(thread->tracee.id))
            ph_stop_again(NULL, thread->tracee.id);
        ph_restart_apply(&thread->restart, &thread->tracee, tracer->stop_time);
        if (thread->tracee.id == tracer->process)
            give_head_start(&thread->tracee);
    }
}

void ph_release_stopped_threads(struct ph_tracer *tracer) {
    ph_release_threads(tracer);
    for (size_t index = 0; index < ph_seized_count(tracer); index++)
        if (ph_seized(tracer, index)->hold == PH_STOP_DONE)
            detach(&ph_seized(tracer, index)->tracee);
    /* The caller may end first. If the whole process does, so do the clients. */
    PH_RAW_SYSCALL(SYS_prctl, PR_SET_PDEATHSIG, 0);
}

static bool has_late_client(const struct ph_tracer *tracer) {
    for (size_t index = 0; index < ph_seized_count(tracer); index++)
        if (ph_seized(tracer, index)->hold == PH_STOP_REQUESTED &&
            ph_seized(tracer, index)->is_client)
            return true;
    return false;
}

void ph_release_late_threads(struct ph_tracer *tracer) {
    while (tracer->lingers) {
        for (size_t index = 0; index < ph_seized_count(tracer); index++) {
            struct ph_seized_thread *thread = ph_seized(tracer, index);
            if (thread->hold != PH_STOP_REQUESTED)
                continue;
            ph_poll_thread(thread);
            /* Before the thread goes on, so that it finds the tracer ready for another pause. */
            if (thread->hold != PH_STOP_REQUESTED)
                tracer->lingers = has_late_client(tracer);
            if (thread->hold == PH_STOP_DONE) {
                ph_restart_at_once(&thread->tracee, NULL);
                detach(&thread->tracee);
            }
        }
        if (tracer->lingers)
            ph_await_sigchld(PH_SECOND / 2);
    }
}
