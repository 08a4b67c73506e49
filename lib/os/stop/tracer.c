#include "lib/os/stop/tracer.h"

#include "lib/os/core/clock.h"
#include "lib/os/core/syscall.h"
#include "lib/os/process/processors.h"
#include "policies/arithmetic.h"

#include <signal.h>
#include <sys/prctl.h>

/* The kernel stores DEAD before it lets any thread go. */
enum turn { DEAD, TRACERS_TURN, CALLERS_TURN, LAST_TURN };

/* The tracer leaves CLOSING when it has closed its descriptors, or the caller when it gives up. */
enum start { CLOSING, STARTED, GIVEN_UP };

/* The tracer's side. */

static unsigned yield_to_caller(struct ph_tracer *tracer) {
    atomic_uint *turn = &tracer->task.running;
    atomic_store(turn, CALLERS_TURN);
    ph_futex_wake_all(turn);
    /* Longer than most pauses, and short for a person who waits. */
    const uint64_t period = 50 * PH_MILLISECOND;
    while (atomic_load(turn) == CALLERS_TURN)
        if (!ph_futex_wait_for(turn, CALLERS_TURN, period) && tracer->watch)
            tracer->watch(tracer);
    return atomic_load(turn);
}

static void send_on_errand(struct ph_tracer *tracer, ph_tracer_job *errand) {
    tracer->errand = errand;
    yield_to_caller(tracer);
}

static void grow(struct ph_tracer *tracer) {
    if (!ph_metadata_reserve(tracer->wanted_area, tracer->wanted_size))
        ph_tracer_fail(tracer, "there is no memory for the threads' registers");
}

void *ph_tracer_reserve(struct ph_tracer *tracer, struct ph_buffer *buffer, size_t size) {
    tracer->wanted_area = &buffer->area;
    tracer->wanted_size = buffer->length + size;
    if (buffer->area.size < tracer->wanted_size)
        send_on_errand(tracer, grow);
    return buffer->area.size < tracer->wanted_size ? NULL
                                                   : (char *)buffer->area.data + buffer->length;
}

/* This replaces any tracer that the program has named, so it is done only after a refusal. */
static void permit(struct ph_tracer *tracer) {
    if (tracer->needs_permit)
        PH_RAW_SYSCALL(SYS_prctl, PR_SET_PTRACER, (uintptr_t)tracer->task.id);
}

bool ph_tracer_ask_yama(struct ph_tracer *tracer) {
    if (tracer->needs_permit)
        return false;
    tracer->needs_permit = true;
    send_on_errand(tracer, permit);
    return true;
}

bool ph_tracer_finds_thread(const struct ph_tracer *tracer, int id) {
    return PH_RAW_SYSCALL(SYS_tgkill, (uintptr_t)tracer->process, (uintptr_t)id, 0) != -ESRCH;
}

/* After exec, another thread may have the caller's id. Then only its silence tells. */
static void end_if_forsaken(struct ph_tracer *tracer) {
    enum { MAX_PERIODS = 100 };
    if (!ph_tracer_finds_thread(tracer, tracer->caller) || ++tracer->silent_periods > MAX_PERIODS)
        PH_RAW_SYSCALL(SYS_exit, 1);
}

/*
 * Another thread's exec may have killed the caller before we asked to die with it, and we would
 * stop the new program for ever. An errand proves that it was still alive.
 */
static void greet_caller(struct ph_tracer *tracer) {
    tracer->silent_periods = 0;
    tracer->watch = end_if_forsaken;
    send_on_errand(tracer, permit);
    tracer->watch = NULL;
}

static int serve(void *argument) {
    struct ph_tracer *tracer = argument;
    if (PH_RAW_SYSCALL(SYS_prctl, PR_SET_PDEATHSIG, SIGKILL) != 0 ||
        ph_parent_id() != tracer->process)
        return 1;
    /* In the shared table, a running thread could see our descriptors, or close and reuse them. */
    const bool has_left = ph_task_drop_descriptors();
    if (!atomic_compare_exchange_strong(&tracer->start, &(unsigned){CLOSING}, STARTED))
        return 1;
    if (!has_left) {
        ph_tracer_fail(tracer,
                       "the system allows the helper process neither close_range nor unshare");
        return 1;
    }
    greet_caller(tracer);
    do
        tracer->order(tracer);
    while (yield_to_caller(tracer) != LAST_TURN);
    tracer->order(tracer);
    return 0;
}

/* The caller's side. */

static bool pass_turn(struct ph_tracer *tracer, enum turn next) {
    unsigned expected = CALLERS_TURN;
    if (!atomic_compare_exchange_strong(&tracer->task.running, &expected, next))
        return false;
    ph_futex_wake_all(&tracer->task.running);
    return true;
}

/* The tracer's processor time at the caller's last look, and how many looks have found the same. */
struct progress {
    uint64_t time_used;
    unsigned idle_looks;
};

#define TIME_BETWEEN_LOOKS (50 * PH_MILLISECOND)
enum { MAX_IDLE_LOOKS = 5 };

/* To close a descriptor is to wait for its FUSE server, which may need a lock that we hold. */
static bool gives_up_on_start(struct ph_tracer *tracer, struct progress *progress) {
    if (atomic_load(&tracer->start) != CLOSING)
        return false;
    const uint64_t time_used = ph_process_cpu_time(tracer->task.id);
    progress->idle_looks = time_used == progress->time_used ? progress->idle_looks + 1 : 0;
    progress->time_used = time_used;
    return progress->idle_looks >= MAX_IDLE_LOOKS &&
           atomic_compare_exchange_strong(&tracer->start, &(unsigned){CLOSING}, GIVEN_UP);
}

static void await_job(struct ph_tracer *tracer) {
    atomic_uint *turn = &tracer->task.running;
    struct progress progress = {0};
    for (uint64_t since = 0;;) {
        while (atomic_load(turn) == TRACERS_TURN) {
            if (ph_yield_to_task(&since) ||
                ph_futex_wait_for(turn, TRACERS_TURN, TIME_BETWEEN_LOOKS))
                continue;
            if (!ph_tracer_is_alive(tracer))
                atomic_store(turn, DEAD);
            else if (gives_up_on_start(tracer, &progress))
                return;
        }
        if (atomic_load(turn) == DEAD) {
            ph_tracer_fail(tracer, "the helper process that stops threads has died");
            return;
        }
        if (!tracer->errand)
            return;
        tracer->errand(tracer);
        tracer->errand = NULL;
        pass_turn(tracer, TRACERS_TURN);
    }
}

bool ph_tracer_start(struct ph_tracer *tracer, ph_tracer_job *job) {
    tracer->process = ph_process_id();
    tracer->caller = (int)PH_RAW_SYSCALL(SYS_gettid, 0);
    tracer->order = job;
    tracer->errand = tracer->watch = NULL;
    tracer->failure = NULL;
    tracer->lingers = false;
    tracer->start = CLOSING;
    if (!ph_task_start(&tracer->task, PH_TASK_PROCESS, serve, tracer))
        return false;
    /* It takes turns with this thread. Elsewhere it would displace the threads that it wakes. */
    ph_set_affinity(tracer->task.id, PH_AFFINITY_HERE);
    await_job(tracer);
    if (tracer->start != GIVEN_UP)
        return true;
    tracer->lingers = true;
    return false;
}

void ph_tracer_run(struct ph_tracer *tracer, ph_tracer_job *job) {
    tracer->order = job;
    pass_turn(tracer, TRACERS_TURN);
    await_job(tracer);
}

bool ph_tracer_is_alive(const struct ph_tracer *tracer) {
    /* What the caller read before must not be read after. */
    atomic_thread_fence(memory_order_acquire);
    /* gVisor does not store DEAD for a task that is killed. A copy of the process cannot ask. */
    return atomic_load(&tracer->task.running) != DEAD &&
           (ph_process_id() != tracer->process || !ph_task_has_ended(&tracer->task));
}

void ph_tracer_finish_async(struct ph_tracer *tracer, ph_tracer_job *job) {
    tracer->order = job;
    pass_turn(tracer, LAST_TURN);
}

bool ph_tracer_finish(struct ph_tracer *tracer, ph_tracer_job *job) {
    const bool was_alive = ph_tracer_is_alive(tracer);
    ph_tracer_finish_async(tracer, job);
    for (uint64_t since = 0; !ph_task_has_ended(&tracer->task) && ph_yield_to_task(&since);)
        continue;
    ph_task_join(&tracer->task);
    return was_alive;
}
