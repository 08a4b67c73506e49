#include "lib/os/process/sandbox.h"

#include "lib/os/core/syscall.h"
#include "lib/os/process/sanitizer.h"
#include "lib/os/process/seccomp.h"
#include "lib/os/process/task.h"
#include "lib/os/process/threads.h"
#include "policies/arithmetic.h"

#include <sched.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/single_threaded.h>
#include <sys/wait.h>

const char ph_reason_confined[] = "the program has confined itself with a seccomp filter";

#define COUNT(array) (sizeof(array) / sizeof *(array))

/* Helper tasks and the stop signal's handler could not cope with the failure of these. */
static const short essential_calls[] = {
    SYS_clock_gettime,  SYS_close,        SYS_exit,   SYS_exit_group,
    SYS_futex,          SYS_getpid,       SYS_gettid, SYS_rt_sigpending,
    SYS_rt_sigprocmask, SYS_rt_sigreturn, SYS_tgkill, SYS_wait4,
#if defined(__x86_64__)
    SYS_arch_prctl,
#endif
};

/* The other calls of the collector and of commits, apart from the facilities'. They may fail. */
static const short ordinary_calls[] = {
    SYS_clone,
    SYS_epoll_create1,
    SYS_epoll_ctl,
    SYS_faccessat,
    SYS_fadvise64,
    SYS_fallocate,
    SYS_fchmod,
    SYS_fchown,
    SYS_fcntl,
    SYS_fdatasync,
    SYS_flock,
    SYS_fstat,
    SYS_fstatfs,
    SYS_fsync,
    SYS_ftruncate,
    SYS_getcwd,
    SYS_getdents64,
    SYS_geteuid,
    SYS_getpeername,
    SYS_getrandom,
    SYS_getsockname,
    SYS_getsockopt,
    SYS_ioctl,
    SYS_kill,
    SYS_linkat,
    SYS_lseek,
    SYS_madvise,
    SYS_memfd_create,
    SYS_mmap,
    SYS_mprotect,
    SYS_mremap,
    SYS_msync,
    SYS_munmap,
    SYS_nanosleep,
    SYS_newfstatat,
    SYS_openat,
    SYS_pipe2,
    SYS_ppoll,
    SYS_prctl,
    SYS_pread64,
    SYS_preadv,
    SYS_prlimit64,
    SYS_pwrite64,
    SYS_pwritev,
    SYS_read,
    SYS_readlinkat,
    SYS_readv,
    SYS_recvfrom,
    SYS_recvmsg,
    SYS_renameat,
    SYS_renameat2,
    SYS_rt_sigaction,
    SYS_rt_sigtimedwait,
    SYS_sched_getaffinity,
    SYS_sendmsg,
    SYS_setsockopt,
    SYS_sigaltstack,
    SYS_statfs,
    SYS_statx,
    SYS_sync_file_range,
    SYS_syncfs,
    SYS_tee,
    SYS_timer_getoverrun,
    SYS_unlinkat,
    SYS_waitid,
    SYS_write,
    SYS_writev,
};

/* The facilities' calls, with arguments that have no effect. */
static const struct facility_call {
    enum ph_facility facility;
    short number;
    long first, second;
} facility_calls[] = {
    {PH_FACILITY_TRACER, SYS_ptrace, PTRACE_SEIZE, 0},
    {PH_FACILITY_TRACER, SYS_getppid, 0, 0},
    {PH_FACILITY_TRACER, SYS_waitid, P_PID, 0},
    {PH_FACILITY_TRACER, SYS_process_vm_readv, 0, 0},
    {PH_FACILITY_TRACER, SYS_process_vm_writev, 0, 0},
    {PH_FACILITY_TRACER, SYS_close_range, ~0U, ~0U},
    {PH_FACILITY_STOP_SIGNAL, SYS_rt_tgsigqueueinfo, 0, 0},
    {PH_FACILITY_STOP_SIGNAL, SYS_close_range, ~0U, ~0U},
    {PH_FACILITY_WRITE_TRACKER, SYS_userfaultfd, UINT32_MAX, 0},
    {PH_FACILITY_AFFINITY, SYS_getcpu, 0, 0},
    {PH_FACILITY_AFFINITY, SYS_sched_yield, 0, 0},
    {PH_FACILITY_AFFINITY, SYS_sched_setaffinity, 0, 0},
    {PH_FACILITY_MARKER_PROCESS, SYS_prctl, PR_SET_NAME, 0},
    {PH_FACILITY_MARKER_PROCESS, SYS_getppid, 0, 0},
    {PH_FACILITY_MARKER_PROCESS, SYS_sched_yield, 0, 0},
    {PH_FACILITY_MARKER_PROCESS, SYS_msync, 0, 0},
    {PH_FACILITY_MARKER_PROCESS, SYS_close_range, ~0U, ~0U},
    {PH_FACILITY_PAGE_FILES, SYS_memfd_create, 0, 0},
    {PH_FACILITY_PAGE_FILES, SYS_ftruncate, -1, 0},
    {PH_FACILITY_PAGE_FILES, SYS_pwrite64, -1, 0},
    {PH_FACILITY_PAGE_FILES, SYS_prlimit64, 0, -1},
    {PH_FACILITY_PAGE_FILES, SYS_msync, 0, 0},
    {PH_FACILITY_RESIDENCY, SYS_mincore, 0, 0},
    {PH_FACILITY_RESIDENCY, SYS_sysinfo, 0, 0},
    {PH_FACILITY_SPLITTING, SYS_mlock2, 0, 0},
    {PH_FACILITY_SPLITTING, SYS_munlock, 0, 0},
};

struct ph_filter_lock ph_filter_lock;

static bool is_initialised, started_unfiltered;
/* The collector's lock guards these. */
static enum { UNTRIED, SURVIVED, KILLED } trials[PH_FACILITY_COUNT];

/* What is known of the program's own filters, in whichever thread. */
static atomic_bool has_seen_filter, forbids_collector, forbids_prctl, forbids_unshare;
static atomic_bool has_close_range; /* it is known to work */
static atomic_bool forbids[PH_FACILITY_COUNT];

bool ph_sandbox_has_filter(void) {
    /* EINVAL: the kernel has no seccomp. Any other failure is a filter's doing. */
    const long mode = forbids_prctl ? 1 : PH_RAW_SYSCALL(SYS_prctl, PR_GET_SECCOMP);
    return mode != 0 && mode != -EINVAL;
}

static enum ph_verdict worst_verdict(const struct sock_fprog *filter, const short *calls,
                                     size_t count) {
    enum ph_verdict worst = PH_CALL_IS_ALLOWED;
    for (size_t index = 0; index < count; index++)
        worst = (enum ph_verdict)ph_max(worst, ph_filter_verdict(filter, calls[index]));
    return worst;
}

/* A task uses unshare where close_range fails. */
static bool may_kill(const struct sock_fprog *filter, long number) {
    const enum ph_verdict verdict = ph_filter_verdict(filter, number);
    if (number == SYS_close_range && verdict != PH_CALL_MAY_KILL) {
        has_close_range &= verdict == PH_CALL_IS_ALLOWED;
        forbids_unshare |= ph_filter_verdict(filter, SYS_unshare) == PH_CALL_MAY_KILL;
        return !has_close_range && forbids_unshare;
    }
    return verdict == PH_CALL_MAY_KILL;
}

static void examine_filter(const struct sock_fprog *filter) {
    if (!ph_sandbox_has_filter())
        has_close_range = PH_RAW_SYSCALL(SYS_close_range, ~0U, ~0U) == 0;
    for (size_t index = 0; index < COUNT(facility_calls); index++)
        forbids[facility_calls[index].facility] |= may_kill(filter, facility_calls[index].number);
    /* The kernel makes a thread that ptrace has stopped resume a timed sleep with this call. */
    forbids[PH_FACILITY_TRACER] |=
        ph_filter_verdict(filter, SYS_restart_syscall) != PH_CALL_IS_ALLOWED;
    if (worst_verdict(filter, essential_calls, COUNT(essential_calls)) != PH_CALL_IS_ALLOWED ||
        worst_verdict(filter, ordinary_calls, COUNT(ordinary_calls)) == PH_CALL_MAY_KILL) {
        forbids_collector = true;
        /* Another thread may still collect, but must not make this one run a handler. */
        forbids[PH_FACILITY_STOP_SIGNAL] = true;
    }
    forbids_prctl |= ph_filter_verdict(filter, SYS_prctl) == PH_CALL_MAY_KILL;
}

static bool before_filter(const struct sock_fprog *filter) {
    const bool has_lock = !__libc_single_threaded && ph_filter_lock.acquire &&
                          !(forbids_collector && ph_sandbox_has_filter()) &&
                          ph_filter_lock.acquire();
    examine_filter(filter);
    if (!has_lock || ph_filter_verdict(filter, SYS_futex) == PH_CALL_IS_ALLOWED)
        return has_lock;
    ph_filter_lock.release(); /* under the filter, it could not wake a waiter */
    return false;
}

static void after_filter(bool is_installed, bool has_lock) {
    has_seen_filter |= is_installed;
    if (has_lock)
        ph_filter_lock.release();
}

void ph_sandbox_init(void) {
    if (is_initialised)
        return;
    is_initialised = true;
    started_unfiltered = !ph_sandbox_has_filter();
    if (__libc_single_threaded)
        ph_filters_watch((struct ph_filter_watcher){before_filter, after_filter});
}

bool ph_sandbox_is_self_imposed(void) {
    return (forbids_collector || (started_unfiltered && !has_seen_filter)) &&
           ph_sandbox_has_filter();
}

static void try_calls_and_exit(enum ph_facility facility) {
    PH_RAW_SYSCALL(SYS_prctl, PR_SET_DUMPABLE, 0);
    for (const struct facility_call *call = facility_calls;
         call < facility_calls + COUNT(facility_calls); call++)
        if (call->facility == facility &&
            PH_RAW_SYSCALL(call->number, call->first, call->second) != 0 &&
            call->number == SYS_close_range)
            PH_RAW_SYSCALL(SYS_unshare, 0);
    PH_RAW_SYSCALL(SYS_exit, 0);
}

/*
 * Uses a child with its own memory. A task that shares ours would dump core when killed, and
 * before Linux 5.16 take our threads with it.
 */
static bool run_trial(enum ph_facility facility) {
    const uint64_t mask = ph_signals_block();
    const long child = PH_RAW_SYSCALL(SYS_clone, CLONE_FILES | CLONE_UNTRACED);
    if (child == 0)
        try_calls_and_exit(facility);
    int status = 0;
    const bool has_run = child > 0 && PH_RAW_SYSCALL(SYS_wait4, child, &status, __WCLONE) == child;
    if (has_run)
        trials[facility] = status == 0 ? SURVIVED : KILLED;
    ph_signals_restore(mask);
    return has_run;
}

bool ph_sandbox_allows(enum ph_facility facility) {
    if (forbids[facility] || (facility != PH_FACILITY_STOP_SIGNAL && ph_is_under_valgrind()))
        return false;
    if (trials[facility] == UNTRIED && !(started_unfiltered && has_seen_filter) &&
        ph_sandbox_has_filter() && !(ph_children_share_pid_namespace() && run_trial(facility)))
        return false;
    return trials[facility] != KILLED;
}
