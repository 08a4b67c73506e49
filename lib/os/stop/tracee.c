#include "lib/os/stop/tracee.h"

#include "lib/os/process/task.h"
#include "policies/arithmetic.h"

#include <signal.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

bool ph_await_sigchld(uint64_t nanoseconds) {
    const uint64_t set = PH_SIGNAL_BIT(SIGCHLD);
    const struct timespec limit = {.tv_nsec = (long)nanoseconds};
    return PH_RAW_SYSCALL(SYS_rt_sigtimedwait, &set, 0, &limit, sizeof set) > 0;
}

void ph_reset_sigchld(void) {
    const uint64_t default_action[4] = {0};
    PH_RAW_SYSCALL(SYS_rt_sigaction, SIGCHLD, default_action, 0, sizeof(uint64_t));
}

/* Advances a FUSE client's repeated call at a stop. Returns true if it was resumed. */
static bool advance_repeat(struct ph_seized_thread *thread, int stop) {
    enum { AT_CALL = SIGTRAP | 0x80, ASKED = SIGTRAP | PTRACE_EVENT_STOP << 8 };
    const enum ph_repeat repeat = thread->repeat;
    const int id = thread->tracee.id;
    thread->repeat = PH_REPEAT_NO;
    if (repeat == PH_REPEAT_LEAVING && stop == AT_CALL) {
        ph_ptrace(PTRACE_INTERRUPT, id, 0, NULL);
        return ph_ptrace(PTRACE_CONT, id, 0, NULL) == 0;
    }
    /* TRACESYSGOOD marks the stops, which would be taken for SIGTRAP if the tracer died. */
    if (repeat == PH_REPEAT_IF_ABORTED && stop == ASKED &&
        ph_ptrace(PTRACE_SETOPTIONS, id, 0, (void *)PTRACE_O_TRACESYSGOOD) == 0 &&
        ph_restart_at_once(&thread->tracee, &thread->request))
        thread->repeat = PH_REPEAT_ENTERING;
    else if (repeat == PH_REPEAT_ENTERING && stop == AT_CALL)
        thread->repeat = PH_REPEAT_LEAVING;
    return thread->repeat != PH_REPEAT_NO && ph_ptrace(PTRACE_SYSCALL, id, 0, NULL) == 0;
}

/* With WNOWAIT, a thread keeps the signal that it stopped with even if the tracer is killed. */
void ph_poll_thread(struct ph_seized_thread *thread) {
    siginfo_t info = {0};
    const int id = thread->tracee.id;
    const long result = PH_RAW_SYSCALL(SYS_waitid, P_PID, id, &info,
                                       WSTOPPED | WEXITED | WNOHANG | WNOWAIT | __WALL);
    if (result == 0 && info.si_pid == 0)
        return;
    /* PTRACE_GETSIGINFO proves the stop, which gVisor's waitid describes as a death. */
    if (result == 0 && ph_ptrace(PTRACE_GETSIGINFO, id, 0, &info) == 0) {
        if (advance_repeat(thread, info.si_code))
            return;
        thread->state = PH_STOP_DONE;
        thread->tracee.signal = info.si_code >> 8 == PTRACE_EVENT_STOP ? 0 : info.si_signo;
    } else {
        thread->state = PH_STOP_THREAD_GONE;
        PH_RAW_SYSCALL(SYS_wait4, id, 0, WNOHANG | __WALL);
    }
}

void ph_await_stop_forever(struct ph_seized_thread *thread) {
    thread->state = PH_STOP_REQUESTED;
    for (ph_poll_thread(thread); thread->state == PH_STOP_REQUESTED; ph_poll_thread(thread))
        ph_await_sigchld(PH_MILLISECOND);
}

/* A thread interrupted before it resumes stops again inside the kernel, and takes no signal. */
void ph_stop_again(void *unused, int id) {
    (void)unused;
    struct ph_seized_thread thread = {PH_STOP_REQUESTED, .tracee.id = id};
    ph_poll_thread(&thread);
    if (thread.state != PH_STOP_DONE || thread.tracee.signal ||
        ph_ptrace(PTRACE_INTERRUPT, id, 0, NULL) != 0)
        return;
    ph_ptrace(PTRACE_CONT, id, 0, NULL);
    ph_await_stop_forever(&thread);
}
