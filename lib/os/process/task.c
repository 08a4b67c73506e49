#include "lib/os/process/task.h"

#include "lib/os/core/clock.h"
#include "lib/os/file/proc.h"
#include "lib/os/process/sanitizer.h"
#include "policies/arithmetic.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/close_range.h>
#include <linux/futex.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>

/* glibc's other name for clone, which sanitizers and sandboxes do not replace. */
int __clone(int (*run)(void *), void *stack, int flags, void *argument, ...);

/* More than libc keeps at and above the thread pointer. */
enum { THREAD_HEADER_SIZE = 4096 };

/* The blank TLS on each side of a process task's thread pointer covers the variables it touches. */
static size_t tls_reach(void) {
    const ptrdiff_t to_errno = (char *)&errno - (char *)__builtin_thread_pointer();
    const ptrdiff_t to_ours = (char *)&ph_skips_locking - (char *)__builtin_thread_pointer();
    return ph_round_up(ph_max((size_t)labs(to_errno), (size_t)labs(to_ours)), THREAD_HEADER_SIZE) +
           THREAD_HEADER_SIZE;
}

bool ph_task_reserve(struct ph_task *task, enum ph_task_kind kind) {
    return ph_metadata_grow(&task->stack, 2 * (size_t)PH_TASK_STACK_SIZE +
                                              (kind == PH_TASK_PROCESS ? 2 * tls_reach() : 0));
}

bool ph_task_start(struct ph_task *task, enum ph_task_kind kind, int (*run)(void *),
                   void *argument) {
    static const int flags[] = {
        [PH_TASK_THREAD] = CLONE_FS | CLONE_THREAD | CLONE_SIGHAND | CLONE_SYSVSEM,
        [PH_TASK_PROCESS] = CLONE_SETTLS,
    };
    if (!ph_task_reserve(task, kind))
        return false;
    void **const word = (void **)ph_round_up((uintptr_t)task->stack.data, PH_TASK_STACK_SIZE);
    *word = NULL;
    char *const stack = (char *)word + PH_TASK_STACK_SIZE;
    void **thread_pointer = NULL;
    if (kind == PH_TASK_PROCESS) {
        thread_pointer = (void **)(stack + tls_reach());
        *thread_pointer = thread_pointer; /* as x86-64 requires */
    }
    const int saved_errno = errno;
    task->kind = kind;
    atomic_store(&task->running, 1);
    task->id = __clone(run, stack,
                       CLONE_VM | CLONE_FILES | CLONE_UNTRACED | CLONE_CHILD_CLEARTID | flags[kind],
                       argument, NULL, thread_pointer, &task->running);
    errno = saved_errno;
    return task->id > 0;
}

/* The word is at the bottom of the task's stack, which is aligned to its size. */
void *volatile *ph_task_local(void) {
    return (void *volatile *)ph_round_down((uintptr_t)__builtin_frame_address(0),
                                           PH_TASK_STACK_SIZE);
}

static void close_unless_listing(void *listing, int descriptor) {
    if (descriptor != *(int *)listing)
        ph_close(descriptor);
}

bool ph_task_drop_descriptors(void) {
    if (PH_RAW_SYSCALL(SYS_close_range, 0, ~0U, CLOSE_RANGE_UNSHARE) == 0)
        return true;
    /* Linux before 5.9 lacks close_range. Closing descriptor 0 makes room if the table is full. */
    if (PH_RAW_SYSCALL(SYS_unshare, CLONE_FILES) != 0)
        return false;
    ph_close(0);
    int listing = ph_proc_open(AT_FDCWD, PH_PROC "fd");
    const bool emptied = ph_proc_numbers(listing, close_unless_listing, &listing);
    ph_close(listing);
    return emptied;
}

bool ph_task_has_ended(const struct ph_task *task) {
    if (task->kind == PH_TASK_THREAD)
        return !atomic_load(&task->running);
    siginfo_t info = {0};
    return PH_RAW_SYSCALL(SYS_waitid, P_PID, task->id, &info,
                          WEXITED | WNOHANG | WNOWAIT | __WCLONE) != 0 ||
           info.si_pid;
}

void ph_task_join(struct ph_task *task) {
    if (task->kind != PH_TASK_THREAD) {
        while (PH_RAW_SYSCALL(SYS_wait4, task->id, 0, __WCLONE) == -EINTR) {
        }
        return;
    }
    for (unsigned value; (value = atomic_load(&task->running));)
        ph_futex_wait(&task->running, value);
    /* The thread stays listed for some microseconds, in which the program could count it. */
    const int process = ph_process_id();
    static const struct timespec microsecond = {.tv_nsec = 1000};
    for (int tries = 0; PH_RAW_SYSCALL(SYS_tgkill, process, task->id, 0) == 0; tries++)
        if (tries > 100)
            PH_RAW_SYSCALL(SYS_nanosleep, &microsecond);
}

/* These futexes are shared, because the kernel's own wake at a task's exit is. */
void ph_futex_wait(atomic_uint *word, unsigned value) {
    PH_RAW_SYSCALL(SYS_futex, word, FUTEX_WAIT, value);
}

bool ph_futex_wait_for(atomic_uint *word, unsigned value, uint64_t nanoseconds) {
    const struct timespec limit = ph_timespec(nanoseconds);
    return PH_RAW_SYSCALL(SYS_futex, word, FUTEX_WAIT, value, &limit) != -ETIMEDOUT;
}

void ph_futex_wake_all(atomic_uint *word) {
    PH_RAW_SYSCALL(SYS_futex, word, FUTEX_WAKE, INT_MAX);
}

/* libc's own functions would leave its cancellation signal unblocked. */
uint64_t ph_signals_block(void) {
    const uint64_t all = UINT64_MAX;
    uint64_t mask = 0;
    PH_RAW_SYSCALL(SYS_rt_sigprocmask, SIG_SETMASK, &all, &mask, sizeof all);
    ph_deferred_signals |= ~mask;
    return mask;
}

void ph_signals_restore(uint64_t mask) {
    ph_deferred_signals &= mask;
    PH_RAW_SYSCALL(SYS_rt_sigprocmask, SIG_SETMASK, &mask, 0, sizeof mask);
}

uint64_t ph_signals_pending(void) {
    uint64_t set = UINT64_MAX;
    PH_RAW_SYSCALL(SYS_rt_sigpending, &set, sizeof set);
    return set;
}

bool ph_call_on_unscanned_stack(ph_stack_job *run, void *argument) {
    static struct ph_metadata_mapping stack;
    if (!stack.data) {
        if (!ph_metadata_grow(&stack, PH_TASK_STACK_SIZE))
            return false;
        ph_valgrind_add_stack(stack.data, stack.size);
    }
    /* Saves every callee-saved register on the stack. setjmp would mangle some of them. */
    __builtin_unwind_init();
    const int saved_errno = errno;
    ph_metadata_hold_lock();
    ph_call_on_stack(argument, run, (char *)stack.data + stack.size);
    ph_metadata_release_lock();
    errno = saved_errno;
    return true;
}
