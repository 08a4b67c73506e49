#include "lib/os/task.h"

#include "lib/os/sandbox.h"
#include "lib/os/system_call.h"

#include <limits.h>
#include <linux/futex.h>
#include <sched.h>
#include <signal.h>
#include <sys/wait.h>
#include <ucontext.h>

/* glibc's other name for clone, which sanitizers and sandboxes do not replace. */
int __clone(int (*run)(void *), void *stack, int flags, void *argument, ...);

bool ph_task_start(struct ph_task *task, enum ph_task_kind kind, int (*run)(void *),
                   void *argument) {
    if (!ph_area_reserve(&task->stack, PH_TASK_STACK_SIZE))
        return false;
    const int flags = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_UNTRACED | CLONE_CHILD_CLEARTID |
                      (kind == PH_TASK_THREAD ? CLONE_THREAD | CLONE_SIGHAND | CLONE_SYSVSEM : 0);
    const int saved_errno = errno;
    task->kind = kind;
    atomic_store(&task->running, 1);
    task->id = __clone(run, (char *)task->stack.data + task->stack.size, flags, argument, NULL,
                       NULL, &task->running);
    errno = saved_errno;
    return task->id > 0;
}

void ph_task_place(const struct ph_task *task, enum ph_task_place place) {
    cpu_set_t set;
    CPU_ZERO(&set);
    unsigned here = 0;
    /* A service's filter may well kill for sched_setaffinity. */
    if (ph_sandbox_has_filter() || PH_BARE_CALL(SYS_getcpu, (uintptr_t)&here) != 0)
        return;
    if (place == PH_TASK_HERE)
        CPU_SET(here, &set);
    else if (PH_BARE_CALL(SYS_sched_getaffinity, 0, sizeof set, (uintptr_t)&set) > 0)
        CPU_CLR(here, &set);
    PH_BARE_CALL(SYS_sched_setaffinity, (uintptr_t)task->id, sizeof set, (uintptr_t)&set);
}

void ph_task_join(struct ph_task *task) {
    const uintptr_t id = (uintptr_t)task->id;
    if (task->kind == PH_TASK_PROCESS) {
        while (PH_BARE_CALL(SYS_wait4, id, 0, __WCLONE) == -EINTR) {
        }
        return;
    }
    while (atomic_load(&task->running))
        ph_wait_while(&task->running, 1);
    /* It lingers for some microseconds, in which the program could count it among its threads. */
    const uintptr_t process = (uintptr_t)ph_process_id();
    static const struct timespec moment = {.tv_nsec = 1000};
    for (int tries = 0; PH_BARE_CALL(SYS_tgkill, process, id, 0) == 0; tries++)
        if (tries > 100)
            PH_BARE_CALL(SYS_nanosleep, (uintptr_t)&moment);
}

size_t ph_processor_count(void) {
    cpu_set_t set;
    CPU_ZERO(&set);
    /* EINVAL: there are more than the set holds. */
    const long result = PH_BARE_CALL(SYS_sched_getaffinity, 0, sizeof set, (uintptr_t)&set);
    return result > 0 ? (size_t)CPU_COUNT(&set) : result == -EINVAL ? CPU_SETSIZE : 1;
}

/* Not private futexes: the kernel's own wake at the end of a task is not. */
void ph_wait_while(atomic_uint *word, unsigned value) {
    PH_BARE_CALL(SYS_futex, (uintptr_t)word, FUTEX_WAIT, value);
}

void ph_wake_all(atomic_uint *word) {
    PH_BARE_CALL(SYS_futex, (uintptr_t)word, FUTEX_WAKE, INT_MAX);
}

/* libc's own functions would leave its signal for cancellation open. */
uint64_t ph_signals_block(void) {
    const uint64_t all = UINT64_MAX;
    uint64_t mask = 0;
    PH_BARE_CALL(SYS_rt_sigprocmask, SIG_SETMASK, (uintptr_t)&all, (uintptr_t)&mask, sizeof all);
    return mask;
}

void ph_signals_restore(uint64_t mask) {
    PH_BARE_CALL(SYS_rt_sigprocmask, SIG_SETMASK, (uintptr_t)&mask, 0, sizeof mask);
}

/* At the bottom of the stack's area. */
struct aside {
    ucontext_t caller, callee;
    void (*run)(void *argument, uintptr_t stack_pointer);
    void *argument;
    uintptr_t stack_pointer;
};

static struct ph_area aside_area;

static void enter_aside(void) {
    const struct aside *aside = aside_area.data;
    aside->run(aside->argument, aside->stack_pointer);
}

static PH_NOINLINE void switch_aside(struct aside *aside) {
    aside->stack_pointer = (uintptr_t)__builtin_frame_address(0);
    getcontext(&aside->callee);
    aside->callee.uc_link = &aside->caller;
    aside->callee.uc_stack = (stack_t){.ss_sp = aside + 1, .ss_size = PH_TASK_STACK_SIZE};
    makecontext(&aside->callee, enter_aside, 0);
    swapcontext(&aside->caller, &aside->callee);
}

bool ph_call_aside(void (*run)(void *argument, uintptr_t stack_pointer), void *argument) {
    if (!ph_area_reserve(&aside_area, sizeof(struct aside) + PH_TASK_STACK_SIZE))
        return false;
    /* Saves every register that a call preserves. setjmp would mangle some of them. */
    __builtin_unwind_init();
    const int saved_errno = errno;
    struct aside *aside = aside_area.data;
    aside->run = run;
    aside->argument = argument;
    switch_aside(aside);
    errno = saved_errno;
    return true;
}
