/*
 * Stops threads with ptrace. A pause starts the tracer (tracer.h), which stops the threads
 * (seize.h), saves their state (thread_state.h), and at the end restarts the system calls that the
 * stop interrupted (restart.h). A lone thread needs the tracer only to read its pending signals.
 */
#include "lib/os/process/sandbox.h"
#include "lib/os/process/threads.h"
#include "lib/os/stop/seize.h"
#include "lib/os/stop/thread_state.h"
#include "lib/os/stop/world.h"

#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/single_threaded.h>

struct ph_tracer ph_pause_tracer;
static struct ph_tracer *const tracer = &ph_pause_tracer;

/*
 * Set if a failed pause has left its tracer behind for a FUSE server. The tracer either waits to
 * close a descriptor, or must still restart a client's call that it has interrupted.
 */
static bool must_join_tracer;

/* The caller blocks every signal, so this returns all that are pending for it or the process. */
static uint64_t pending_signals(void) {
    uint64_t set = UINT64_MAX;
    PH_RAW_SYSCALL(SYS_rt_sigpending, &set, sizeof set);
    return set;
}

/* qemu-user has threads of its own, and neither ptrace nor seccomp. */
static bool is_alone_in_emulator(void) {
    return __libc_single_threaded && PH_RAW_SYSCALL(SYS_prctl, PR_GET_SECCOMP) == -EINVAL &&
           PH_RAW_SYSCALL(SYS_ptrace, PTRACE_INTERRUPT, 0) == -ENOSYS;
}

/* Signals are saved after the stop, when no thread can queue one for another. */
static void stop_and_save(struct ph_tracer *self) {
    ph_seize_threads(self);
    ph_save_thread_state(self);
}

static void inspect_threads(struct ph_world *world) {
    PH_FOR_EACH_ITEM (thread, &tracer->threads) {
        if (thread->state != PH_STOP_DONE)
            continue;
        ph_restart_inspect(&thread->restart);
        const struct ph_stack_state state = ph_registers_stack_state(&thread->tracee.registers);
        if (!ph_vector_append(&world->stack_pointers, &state, 1))
            ph_tracer_fail(tracer, "there is no memory for the threads' stack pointers");
    }
}

static bool is_stopped(void) {
    return ph_tracer_is_alive(tracer);
}

static bool resume(void) {
    return ph_tracer_finish(tracer, ph_release_threads);
}

static void abandon_pause(void) {
    must_join_tracer = tracer->lingers;
    if (must_join_tracer) {
        ph_tracer_run(tracer, ph_release_stopped_threads);
        ph_tracer_finish_async(tracer, ph_release_late_threads);
    } else {
        resume();
    }
}

static bool join_lingering_tracer(void) {
    if (must_join_tracer && tracer->process == ph_process_id()) {
        if (tracer->lingers && ph_tracer_is_alive(tracer))
            return false;
        ph_task_join(&tracer->task);
    }
    must_join_tracer = false;
    return true;
}

static const char *stop_by_tracer(struct ph_world *world) {
    if (!ph_has_one_pid_namespace())
        return "the process is between PID namespaces";
    if (!ph_sandbox_allows(PH_FACILITY_TRACER))
        return "a seccomp filter forbids ptrace, which stops the threads";
    tracer->saved = &world->saved;
    tracer->why_unsaved = NULL;
    ph_vector_clear(&tracer->threads);
    if (!ph_tracer_start(tracer, stop_and_save)) {
        must_join_tracer = tracer->lingers;
        return must_join_tracer ? "a file server did not answer the tracer process in time"
                                : "the tracer process that stops threads cannot be started";
    }
    tracer->pending = pending_signals();
    if (!tracer->failure && tracer->pending)
        ph_tracer_run(tracer, ph_save_callers_signals);
    inspect_threads(world);
    world->why_unsaved = tracer->why_unsaved;
    const char *failure = tracer->failure;
    if (failure)
        abandon_pause();
    else
        world->active_method = &ph_stop_by_ptrace;
    return failure;
}

static const char *stop(struct ph_world *world) {
    if (ph_sandbox_is_self_imposed())
        return ph_reason_confined;
    if (!join_lingering_tracer())
        return "a thread still waits for a FUSE server";
    const size_t count = ph_own_thread_count();
    if (count == 0)
        return "/proc is not mounted";
    if (count > 1 && !is_alone_in_emulator())
        return stop_by_tracer(world);
    /* A lone thread can do without the tracer if its pending signals carry no values. */
    const uint64_t pending = pending_signals();
    const char *failure = pending ? stop_by_tracer(world) : NULL;
    return pending & ~PH_VALUELESS_SIGNALS ? failure : NULL;
}

const struct ph_stop_method ph_stop_by_ptrace = {stop, is_stopped, resume};
