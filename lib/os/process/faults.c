#include "lib/os/process/faults.h"

#include "lib/os/core/syscall.h"
#include "lib/os/process/task.h"

#include <signal.h>

struct attempt {
    void *jump[5];
    struct ph_range range;
};

static bool can_recover;

static void handle(int signal, siginfo_t *fault, void *context) {
    (void)signal, (void)context;
    struct attempt *attempt = can_recover ? *ph_task_local() : NULL;
    const uintptr_t address = (uintptr_t)fault->si_addr;
    if (attempt && fault->si_code > 0 && address >= attempt->range.from &&
        address < attempt->range.to)
        __builtin_longjmp(attempt->jump, 1);
    for (;;)
        PH_RAW_SYSCALL(SYS_exit_group, PH_FAULT_STATUS);
}

void ph_faults_catch(bool is_recoverable) {
    can_recover = is_recoverable;
    /* The handler never returns, but x86-64 requires a restorer all the same. */
    enum { HAS_RESTORER = 0x04000000 };
    const uintptr_t action[4] = {(uintptr_t)handle, SA_SIGINFO | SA_NODEFER | HAS_RESTORER,
                                 (uintptr_t)handle};
    PH_RAW_SYSCALL(SYS_rt_sigaction, SIGSEGV, action, 0, sizeof(uint64_t));
    PH_RAW_SYSCALL(SYS_rt_sigaction, SIGBUS, action, 0, sizeof(uint64_t));
    ph_signals_restore(~(PH_SIGNAL_BIT(SIGSEGV) | PH_SIGNAL_BIT(SIGBUS)));
}

bool ph_faults_try(struct ph_range range, void (*run)(void *argument), void *argument) {
    struct attempt attempt = {.range = range};
    void *volatile *const word = ph_task_local();
    void *const outer = *word;
    if (__builtin_setjmp(attempt.jump)) {
        *word = outer;
        return false;
    }
    *word = &attempt;
    run(argument);
    *word = outer;
    return true;
}
