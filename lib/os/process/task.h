/*
 * Helper tasks, which live for one pause or one job. libc does not know of them.
 *
 * A task shares the memory and descriptors of the thread that starts it, and inherits its signal
 * mask, which must block everything. It has no true thread-local storage of its own, so it may not
 * touch errno or take a struct ph_lock: it reaches the kernel by PH_RAW_SYSCALL.
 */
#pragma once

#include "lib/os/core/metadata.h"
#include "lib/os/process/stack_switch.h"

enum ph_task_kind {
    PH_TASK_THREAD,
    /*
     * A child that raises no SIGCHLD, and that a plain wait does not see. Its thread-local storage
     * is blank, so it may outlive the thread.
     */
    PH_TASK_PROCESS,
};

enum { PH_TASK_STACK_SIZE = 128 * 1024 };

/* It starts zeroed, is never destroyed, and can be started again once it has been joined. */
struct ph_task {
    struct ph_metadata_mapping stack;
    enum ph_task_kind kind;
    int id;
    atomic_uint running; /* the kernel clears it, and wakes a futex there, when the task ends */

    /* For hosting.h. The task writes the first, and whoever started it all three. */
    atomic_bool is_resting;
    bool is_hosted;
    uint64_t time_used;
};

/* Gets its memory, which ph_task_start otherwise does. That takes a lock. */
bool ph_task_reserve(struct ph_task *task, enum ph_task_kind kind);

bool ph_task_start(struct ph_task *task, enum ph_task_kind kind, int (*run)(void *),
                   void *argument);

/* In a task: a word of its own, which starts as NULL. */
void *volatile *ph_task_local(void);

/* In a process task: empties its own copy of the descriptors. False if it cannot have one. */
bool ph_task_drop_descriptors(void);

/* Of a process task: whether joining it would return at once. */
bool ph_task_has_ended(const struct ph_task *task);

/* Returns when the task has ended and the kernel lists it no more. */
void ph_task_join(struct ph_task *task);

/* Sleeps if `*word` is `value`, and may return early. Tasks may call these three. */
void ph_futex_wait(atomic_uint *word, unsigned value);
bool ph_futex_wait_for(atomic_uint *word, unsigned value,
                       uint64_t nanoseconds); /* false: time's up */
void ph_futex_wake_all(atomic_uint *word);

#define PH_SIGNAL_BIT(signal) (UINT64_C(1) << ((signal)-1))
/* libc's signal for cancellation, which its functions do not let a program block. */
enum { PH_CANCEL_SIGNAL = 32 };

/* Blocks every signal in this thread, but for long waits (lock.h). Returns the mask that it had. */
uint64_t ph_signals_block(void);
void ph_signals_restore(uint64_t mask);

/*
 * With every signal blocked: calls `run` on a stack in an area, and keeps errno. The caller's
 * registers are meanwhile on its own stack, at or above `stack_pointer`. Calls must not overlap.
 * False if there is no memory for the stack.
 *
 * No handler may run on that stack, so `run` may take no lock. It is given the area lock.
 */
bool ph_call_on_pause_stack(ph_stack_job *run, void *argument);
