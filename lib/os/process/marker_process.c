#include "lib/os/process/marker_process.h"

#include "lib/os/core/clock.h"
#include "lib/os/core/memory.h"
#include "lib/os/process/faults.h"
#include "lib/os/process/processors.h"
#include "lib/os/process/sandbox.h"
#include "lib/os/process/task.h"
#include "lib/os/process/threads.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

/* How long it waits before it takes a turn by itself, and the program before it looks again. */
#define PATIENCE (20 * PH_MILLISECOND)
/* At work, it asks for its allowance more often than this. */
#define LONGEST_SILENCE (500 * PH_MICROSECOND)

enum { MAX_MISSED_TURNS = 2 };

/* What both sides see. All of it is sequentially consistent. */
struct desk {
    /* The program writes these. */
    atomic_uint bell;
    atomic_bool dismissed;
    _Atomic size_t spare, when_lent;
    _Atomic uint64_t lent_until;
    /* The deputy writes these. */
    atomic_uint done;
    _Atomic uint64_t time_used, time_lost, asked_at;
};

static struct desk private_desk;

static struct {
    struct ph_task task;
    struct desk *desk; /* NULL if there is no deputy; in shared memory for a copy */
    ph_marker_process_job *job;
    void *context;
    int parent;
    int id; /* 0 once it has been waited for */
    struct ph_marker_process_budget terms;
    uint64_t time_used, time_lost;
    _Atomic uint64_t own_turn_end; /* the deputy's */
} deputy;

/* The deputy's side. */

static _Noreturn void leave(int status) {
    for (;;)
        PH_RAW_SYSCALL(SYS_exit_group, (uintptr_t)status);
}

/* If memory runs out, a copy should be the one to go. */
static void volunteer(void) {
    const int file = (int)PH_RAW_SYSCALL(SYS_openat, (uintptr_t)AT_FDCWD,
                                         (uintptr_t) "/proc/self/oom_score_adj", O_WRONLY);
    PH_RAW_SYSCALL(SYS_write, (uintptr_t)file, (uintptr_t) "1000", 4);
}

static _Noreturn int serve(void *is_copy) {
    ph_faults_catch(!is_copy);
    if (!ph_task_drop_descriptors())
        leave(1);
    PH_RAW_SYSCALL(SYS_prctl, PR_SET_NAME, (uintptr_t) "phalloc");
    if (is_copy)
        volunteer();
    ph_marker_process_yield();
    deputy.job(deputy.context);
    struct desk *desk = deputy.desk;
    atomic_store(&desk->time_used, ph_process_cpu_time(0));
    atomic_store(&desk->done, 1);
    ph_futex_wake_all(&desk->done);
    leave(0);
}

/* A thread that the kernel has queued behind us would otherwise wait for its next tick. */
static uint64_t give_way(struct desk *desk, uint64_t start) {
    PH_RAW_SYSCALL(SYS_sched_yield, 0);
    const uint64_t end = ph_now();
    atomic_fetch_add(&desk->time_lost, end - start);
    return end;
}

size_t ph_marker_process_worker_limit(void) {
    struct desk *desk = deputy.desk;
    /* PR_SET_PDEATHSIG would end it with the thread that started it. */
    if (atomic_load(&desk->dismissed) || ph_parent_id() != deputy.parent)
        leave(1);
    uint64_t now = ph_now();
    if (now >= atomic_load(&desk->lent_until) && atomic_load(&desk->spare))
        now = give_way(desk, now);
    atomic_store(&desk->asked_at, now);
    if (now < atomic_load(&desk->lent_until))
        return atomic_load(&desk->when_lent);
    return ph_max(atomic_load(&desk->spare), now < atomic_load(&deputy.own_turn_end));
}

/* On a slow machine every lent turn can be over before it wakes, so it makes up for missed ones. */
void ph_marker_process_yield(void) {
    atomic_uint *bell = &deputy.desk->bell;
    for (unsigned rings, missed = 0; rings = atomic_load(bell), !ph_marker_process_worker_limit();
         missed++)
        if (!ph_futex_wait_for(bell, rings, PATIENCE) || missed >= MAX_MISSED_TURNS)
            atomic_store(&deputy.own_turn_end, ph_now() + deputy.terms.turn);
}

/* The program's side. */

static void ring(void) {
    atomic_fetch_add(&deputy.desk->bell, 1);
    ph_futex_wake_all(&deputy.desk->bell);
}

static void forget(void) {
    if (deputy.desk)
        deputy.time_used += atomic_load(&deputy.desk->time_used);
    deputy.time_lost = ph_marker_process_time_lost();
    if (deputy.desk && deputy.desk != &private_desk)
        ph_unmap(deputy.desk, ph_page_size());
    deputy.desk = NULL;
    deputy.id = 0;
}

static int start_process(enum ph_marker_process_kind kind) {
    if (!ph_children_share_pid_namespace() || !ph_sandbox_allows(PH_FACILITY_MARKER_PROCESS))
        return 0;
    if (kind == PH_MARKER_SHARES_MEMORY)
        return ph_task_start(&deputy.task, PH_TASK_PROCESS, serve, NULL) ? deputy.task.id : 0;
    const long id = PH_RAW_SYSCALL(SYS_clone, CLONE_FILES | CLONE_UNTRACED);
    if (id == 0)
        serve(&deputy);
    return id > 0 ? (int)id : 0;
}

bool ph_marker_process_start(enum ph_marker_process_kind kind, ph_marker_process_job *job,
                             void *context) {
    ph_marker_process_stop();
    deputy.desk = kind == PH_MARKER_COPIES_MEMORY ? ph_map_shared(ph_page_size()) : &private_desk;
    if (!deputy.desk)
        return false;
    *deputy.desk = (struct desk){0};
    deputy.job = job;
    deputy.context = context;
    deputy.parent = ph_process_id();
    const uint64_t mask = ph_signals_block();
    deputy.id = start_process(kind);
    ph_signals_restore(mask);
    if (!deputy.id) {
        forget();
        return false;
    }
    atomic_store(&deputy.desk->asked_at, ph_now());
    /* It waits for this, in case it has started on our own processor. */
    ph_marker_process_set_budget(deputy.terms);
    return true;
}

/* If it has ended, the program may have waited for it, and another task may have its id. */
static void send_elsewhere(void) {
    if (ph_marker_process_poll() == PH_MARKER_BUSY)
        ph_set_affinity(deputy.id, PH_AFFINITY_ELSEWHERE);
}

void ph_marker_process_set_budget(struct ph_marker_process_budget terms) {
    if (!deputy.id) {
        deputy.terms = terms;
        return;
    }
    deputy.terms.spare = terms.spare;
    deputy.terms.when_lent = terms.when_lent;
    atomic_store(&deputy.desk->when_lent, terms.when_lent);
    if (atomic_load(&deputy.desk->spare) != terms.spare) {
        send_elsewhere();
        atomic_store(&deputy.desk->spare, terms.spare);
        ring();
    }
}

/* False if it is still running. A program that waits with __WALL may have done this for us. */
static bool wait_for_end(unsigned flags) {
    int status = 0;
    long result;
    do
        result = PH_RAW_SYSCALL(SYS_wait4, (uintptr_t)deputy.id, (uintptr_t)&status,
                                flags | __WCLONE | WUNTRACED);
    while (result == -EINTR);
    if (result == 0)
        return false;
    /* Someone has suspended it and not us. If it cannot be killed, it may yet go on. */
    if (result > 0 && WIFSTOPPED(status)) {
        PH_RAW_SYSCALL(SYS_kill, (uintptr_t)deputy.id, SIGKILL);
        ph_task_join(&(struct ph_task){.kind = PH_TASK_PROCESS, .id = deputy.id});
    }
    deputy.id = 0;
    return true;
}

enum ph_marker_process_state ph_marker_process_poll(void) {
    if (!deputy.desk)
        return PH_MARKER_ABSENT;
    if (deputy.id && !atomic_load(&deputy.desk->done))
        wait_for_end(WNOHANG);
    return atomic_load(&deputy.desk->done) ? PH_MARKER_DONE
           : deputy.id                     ? PH_MARKER_BUSY
                                           : PH_MARKER_LOST;
}

void ph_marker_process_donate(uint64_t until) {
    if (!deputy.id)
        return;
    const uint64_t now = ph_now();
    until = ph_min(until, now + PATIENCE);
    const bool is_hosted =
        !deputy.terms.spare || now > atomic_load(&deputy.desk->asked_at) + LONGEST_SILENCE;
    atomic_store(&deputy.desk->lent_until, until);
    if (is_hosted)
        ph_set_affinity(deputy.id, PH_AFFINITY_HERE);
    ring();
    /* It may have had its time already. */
    const uint64_t left = ph_excess(until, ph_now());
    if (left)
        ph_futex_wait_for(&deputy.desk->done, 0,
                          is_hosted ? left : ph_min(left, 2 * LONGEST_SILENCE));
    if (is_hosted && deputy.terms.spare)
        send_elsewhere();
}

void ph_marker_process_await_exit(void) {
    if (deputy.id && deputy.desk == &private_desk && atomic_load(&deputy.desk->done))
        wait_for_end(0);
}

void ph_marker_process_abandon(void) {
    if (deputy.desk)
        atomic_store(&deputy.desk->dismissed, true);
}

void ph_marker_process_stop(void) {
    if (deputy.id && !wait_for_end(WNOHANG)) {
        ph_marker_process_abandon();
        ph_set_affinity(deputy.id, PH_AFFINITY_HERE);
        ring();
        wait_for_end(0);
    }
    forget();
}

void ph_marker_process_forked(void) {
    if (deputy.parent != ph_process_id())
        forget();
}

uint64_t ph_marker_process_time(void) {
    if (!deputy.desk)
        return deputy.time_used;
    const bool is_busy = deputy.id && !atomic_load(&deputy.desk->done);
    return deputy.time_used +
           (is_busy ? ph_process_cpu_time(deputy.id) : atomic_load(&deputy.desk->time_used));
}

uint64_t ph_marker_process_time_lost(void) {
    return deputy.time_lost + (deputy.desk ? atomic_load(&deputy.desk->time_lost) : 0);
}
