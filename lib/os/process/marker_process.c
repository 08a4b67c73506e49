#include "lib/os/process/marker_process.h"

#include "lib/os/core/clock.h"
#include "lib/os/core/memory.h"
#include "lib/os/process/faults.h"
#include "lib/os/process/sandbox.h"
#include "lib/os/process/task.h"
#include "lib/os/process/threads.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

/* How long either side waits for the other before it checks for itself. */
#define MAX_WAIT (20 * PH_MILLISECOND)
/* A donating thread wakes this often for signals, unless that would preempt the marker process. */
#define MAX_DONOR_SLEEP PH_MILLISECOND

/*
 * Workers stop this long before a donation ends. Threads that wake while all processors are busy
 * may be queued on the same one, and then wait for milliseconds beside an idle one.
 */
#define TIME_TO_LEAVE (100 * PH_MICROSECOND)

/* Workers wait this long after a donation for the next, if that has been announced. */
#define TIME_TO_REPEAT (2 * TIME_TO_LEAVE)

/* On a slow machine, every donation can be over before the process has woken up for it. */
enum { MAX_MISSED_DONATIONS = 2 };

/* The state that both sides see. Every access is sequentially consistent. */
struct control_block {
    /* The program writes these. */
    atomic_uint wake_word;
    atomic_bool must_end;
    _Atomic size_t idle_processors, assisted_processors;
    _Atomic uint64_t own_quantum, donated_until, expected_until;
    /* The marker process writes these. */
    atomic_uint done;
    _Atomic uint64_t time_used, time_lost, own_quantum_end;
};

static struct control_block private_control;

static struct {
    struct ph_task task;
    struct control_block *control; /* NULL if there is no process; in shared memory for a copy */
    ph_marker_process_job *job;
    void *context;
    int parent;
    int id; /* 0 once it has been waited for */
    bool has_faulted;
    struct ph_marker_process_budget budget;
    uint64_t time_used, time_lost; /* by earlier processes */
} process;

/* The marker process's side. */

static _Noreturn void exit_process(int status) {
    for (;;)
        PH_RAW_SYSCALL(SYS_exit_group, status);
}

/* If memory runs out, the kernel should kill the copy and not the program. */
static void offer_to_oom_killer(void) {
    const int file =
        (int)PH_RAW_SYSCALL(SYS_openat, AT_FDCWD, "/proc/self/oom_score_adj", O_WRONLY);
    PH_RAW_SYSCALL(SYS_write, file, "1000", 4);
}

static _Noreturn int run_job(void *is_copy) {
    ph_faults_catch(!is_copy);
    if (!ph_task_drop_descriptors())
        exit_process(1);
    PH_RAW_SYSCALL(SYS_prctl, PR_SET_NAME, "phalloc");
    if (is_copy)
        offer_to_oom_killer();
    ph_marker_process_yield();
    process.job(process.context);
    struct control_block *control = process.control;
    atomic_store(&control->time_used, ph_process_cpu_time(0));
    atomic_store(&control->done, 1);
    ph_futex_wake_all(&control->done);
    exit_process(0);
}

/* Lets a task that is queued behind this one run now, and counts the loss. Returns the time. */
static uint64_t yield_to_others(struct control_block *control, uint64_t start) {
    PH_RAW_SYSCALL(SYS_sched_yield, 0);
    const uint64_t end = ph_now();
    atomic_fetch_add(&control->time_lost, end - start);
    return end;
}

size_t ph_marker_process_worker_limit(void) {
    struct control_block *control = process.control;
    /* PR_SET_PDEATHSIG is no use here: it acts as soon as the starting thread ends. */
    if (atomic_load(&control->must_end) || ph_parent_id() != process.parent)
        exit_process(1);
    uint64_t now = ph_now();
    const uint64_t donated_until = atomic_load(&control->donated_until);
    const uint64_t expected_until = atomic_load(&control->expected_until);
    /* Time that goes to the donor is no sign of other processes, so it does not count as lost. */
    if (now >= donated_until && now < expected_until)
        PH_RAW_SYSCALL(SYS_sched_yield, 0);
    else if (now >= donated_until && atomic_load(&control->idle_processors))
        now = yield_to_others(control, now);
    if (now < ph_max(atomic_load(&control->donated_until), expected_until))
        return atomic_load(&control->assisted_processors);
    return ph_max(atomic_load(&control->idle_processors),
                  now < atomic_load(&control->own_quantum_end));
}

void ph_marker_process_yield(void) {
    struct control_block *control = process.control;
    for (unsigned missed = 0;; missed++) {
        const unsigned seen = atomic_load(&control->wake_word);
        if (ph_marker_process_worker_limit())
            return;
        if (!ph_futex_wait_for(&control->wake_word, seen, MAX_WAIT) ||
            missed >= MAX_MISSED_DONATIONS)
            atomic_store(&control->own_quantum_end, ph_now() + atomic_load(&control->own_quantum));
    }
}

/* The program's side. */

static void wake(void) {
    atomic_fetch_add(&process.control->wake_word, 1);
    ph_futex_wake_all(&process.control->wake_word);
}

static void forget(void) {
    if (process.control)
        process.time_used += atomic_load(&process.control->time_used);
    process.time_lost = ph_marker_process_time_lost();
    if (process.control && process.control != &private_control)
        ph_unmap(process.control, ph_page_size());
    process.control = NULL;
    process.id = 0;
}

static int start_process(enum ph_marker_process_kind kind) {
    if (!ph_children_share_pid_namespace() || !ph_sandbox_allows(PH_FACILITY_MARKER_PROCESS))
        return 0;
    if (kind == PH_MARKER_SHARES_MEMORY)
        return ph_task_start(&process.task, PH_TASK_PROCESS, run_job, NULL) ? process.task.id : 0;
    const long id = PH_RAW_SYSCALL(SYS_clone, CLONE_FILES | CLONE_UNTRACED);
    if (id == 0)
        run_job(&process);
    return id > 0 ? (int)id : 0;
}

bool ph_marker_process_start(enum ph_marker_process_kind kind, ph_marker_process_job *job,
                             void *context) {
    ph_marker_process_stop();
    process.control =
        kind == PH_MARKER_COPIES_MEMORY ? ph_map_shared(ph_page_size()) : &private_control;
    if (!process.control)
        return false;
    *process.control = (struct control_block){0};
    process.job = job;
    process.context = context;
    process.parent = ph_process_id();
    const uint64_t mask = ph_signals_block();
    process.id = start_process(kind);
    ph_signals_restore(mask);
    if (!process.id) {
        forget();
        return false;
    }
    /* The process waits for its budget, so it cannot displace this thread before now. */
    ph_marker_process_set_budget(process.budget);
    return true;
}

void ph_marker_process_set_budget(struct ph_marker_process_budget budget) {
    struct control_block *control = process.control;
    process.budget = budget;
    if (!process.id)
        return;
    atomic_store(&control->own_quantum, budget.own_quantum);
    atomic_store(&control->assisted_processors, budget.assisted_processors);
    const size_t idle = budget.idle_processors;
    if (atomic_exchange(&control->idle_processors, idle) != idle)
        wake();
}

/* Reaps the process, unless the program has done so with __WALL. False if it is still running. */
static bool wait_for_end(unsigned flags) {
    int status = 0;
    long result;
    do
        result = PH_RAW_SYSCALL(SYS_wait4, process.id, &status, flags | __WCLONE | WUNTRACED);
    while (result == -EINTR);
    if (result == 0)
        return false;
    /* A suspended process would never finish. If the kill fails, wait for it to be continued. */
    if (result > 0 && WIFSTOPPED(status)) {
        PH_RAW_SYSCALL(SYS_kill, process.id, SIGKILL);
        ph_task_join(&(struct ph_task){.kind = PH_TASK_PROCESS, .id = process.id});
    }
    process.has_faulted = WIFEXITED(status) && WEXITSTATUS(status) == PH_FAULT_STATUS;
    process.id = 0;
    return true;
}

enum ph_marker_process_state ph_marker_process_poll(void) {
    if (!process.control)
        return PH_MARKER_ABSENT;
    if (process.id && !atomic_load(&process.control->done))
        wait_for_end(WNOHANG);
    return atomic_load(&process.control->done) ? PH_MARKER_DONE
           : process.id                        ? PH_MARKER_BUSY
           : process.has_faulted               ? PH_MARKER_FAULTED
                                               : PH_MARKER_LOST;
}

void ph_marker_process_donate(uint64_t until, bool will_repeat) {
    if (!process.id)
        return;
    until = ph_min(until, ph_now() + MAX_WAIT);
    const uint64_t margin = ph_min(TIME_TO_LEAVE, ph_excess(until, ph_now()) / 4);
    atomic_store(&process.control->donated_until, until - margin);
    atomic_store(&process.control->expected_until, will_repeat ? until + TIME_TO_REPEAT : 0);
    wake();
    /* The wake may have run the process on this processor for the whole donation. */
    const uint64_t left = ph_excess(until, ph_now());
    if (left)
        ph_futex_wait_for(&process.control->done, 0,
                          process.budget.idle_processors ? ph_min(left, MAX_DONOR_SLEEP) : left);
}

void ph_marker_process_await_exit(void) {
    if (process.id && process.control == &private_control && atomic_load(&process.control->done))
        wait_for_end(0);
}

void ph_marker_process_abandon(void) {
    if (process.control)
        atomic_store(&process.control->must_end, true);
}

void ph_marker_process_stop(void) {
    if (process.id && !wait_for_end(WNOHANG)) {
        ph_marker_process_abandon();
        wake();
        wait_for_end(0);
    }
    forget();
}

void ph_marker_process_forked(void) {
    if (process.parent != ph_process_id())
        forget();
}

int ph_marker_process_id(void) {
    return process.id;
}

uint64_t ph_marker_process_time(void) {
    if (!process.control)
        return process.time_used;
    const bool is_busy = process.id && !atomic_load(&process.control->done);
    return process.time_used +
           (is_busy ? ph_process_cpu_time(process.id) : atomic_load(&process.control->time_used));
}

uint64_t ph_marker_process_time_lost(void) {
    return process.time_lost + (process.control ? atomic_load(&process.control->time_lost) : 0);
}
