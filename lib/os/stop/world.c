#include "lib/os/stop/world.h"

#include "lib/os/process/sandbox.h"
#include "lib/os/process/threads.h"
#include "lib/os/stop/seize.h"
#include "lib/os/stop/thread_state.h"

#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/single_threaded.h>

/* The caller blocks everything, so this is all that waits for it or for the whole process. */
static uint64_t pending_signals(void) {
    uint64_t set = UINT64_MAX;
    PH_RAW_SYSCALL(SYS_rt_sigpending, (uintptr_t)&set, sizeof set);
    return set;
}

/* qemu-user has threads of its own, and neither ptrace nor seccomp. */
static bool is_alone_in_emulator(void) {
    return __libc_single_threaded && PH_RAW_SYSCALL(SYS_prctl, PR_GET_SECCOMP) == -EINVAL &&
           PH_RAW_SYSCALL(SYS_ptrace, PTRACE_INTERRUPT, 0) == -ENOSYS;
}

/* Signals are read last, when no thread can queue one for another. */
static void stop_and_save(struct ph_tracer *tracer) {
    ph_seize_threads(tracer);
    ph_save_thread_state(tracer);
}

static void inspect_threads(struct ph_world *world) {
    struct ph_tracer *tracer = &world->tracer;
    PH_FOR_EACH_ITEM (thread, &tracer->threads) {
        if (thread->state != PH_STOP_DONE)
            continue;
        ph_restart_inspect(&thread->restart);
        const struct ph_stack_state state = ph_registers_stack_state(&thread->tracee.registers);
        if (!ph_buffer_append(&world->stack_pointers, &state, sizeof state))
            ph_tracer_fail(tracer, "there is no memory for the threads' stack pointers");
    }
}

/*
 * The tracer of a failed pause, in any world, that stayed for a FUSE server. Either it waits to
 * close a descriptor, or it has interrupted a client's call, which would fail if nobody restarted
 * it.
 */
static struct ph_tracer *lingering;

static void abandon_pause(struct ph_world *world) {
    if (!world->tracer.lingers) {
        ph_world_resume(world);
        return;
    }
    lingering = &world->tracer;
    ph_tracer_run(lingering, ph_release_stopped_threads);
    ph_tracer_finish_async(lingering, ph_release_late_threads);
    world->holder = NULL;
}

static bool join_lingering_tracer(void) {
    if (lingering && lingering->process == ph_process_id()) {
        if (lingering->lingers && ph_tracer_is_alive(lingering))
            return false;
        ph_task_join(&lingering->task);
    }
    lingering = NULL;
    return true;
}

static const char *stop_by_tracer(struct ph_world *world) {
    struct ph_tracer *tracer = &world->tracer;
    if (!ph_has_one_pid_namespace())
        return "the process is between PID namespaces";
    if (!ph_sandbox_allows(PH_FACILITY_TRACER))
        return "a seccomp filter forbids ptrace, which stops the threads";
    tracer->saved = &world->saved;
    ph_vector_clear(&tracer->threads);
    if (!ph_tracer_start(tracer, stop_and_save)) {
        lingering = tracer->lingers ? tracer : NULL;
        return lingering ? "a file server did not answer the helper process in time"
                         : "the helper process that stops threads cannot be started";
    }
    world->holder = &ph_stop_by_ptrace;
    tracer->pending = pending_signals();
    if (!tracer->failure && tracer->pending)
        ph_tracer_run(tracer, ph_save_callers_signals);
    inspect_threads(world);
    const char *failure = tracer->failure;
    if (failure)
        abandon_pause(world);
    return failure;
}

static const char *stop_by_ptrace(struct ph_world *world) {
    if (ph_sandbox_is_self_imposed())
        return ph_reason_confined;
    if (!join_lingering_tracer())
        return "a thread still waits for a FUSE server";
    const size_t count = ph_own_thread_count();
    if (count == 0)
        return "/proc is not mounted";
    if (count > 1 && !is_alone_in_emulator())
        return stop_by_tracer(world);
    const uint64_t pending = pending_signals();
    const char *failure = pending ? stop_by_tracer(world) : NULL;
    return pending & ~PH_VALUELESS_SIGNALS ? failure : NULL;
}

static bool tracer_is_alive(const struct ph_world *world) {
    return ph_tracer_is_alive(&world->tracer);
}

static bool finish_tracer(struct ph_world *world) {
    return ph_tracer_finish(&world->tracer, ph_release_threads);
}

const struct ph_stop_method ph_stop_by_ptrace = {stop_by_ptrace, tracer_is_alive, finish_tracer};

const char *ph_world_stop(struct ph_world *world, const struct ph_stop_method *method) {
    world->saved.length = 0;
    world->tracer.unsaved = NULL;
    world->stack_pointers.length = 0;
    return method ? method->stop(world) : NULL;
}

bool ph_world_is_stopped(const struct ph_world *world) {
    return !world->holder || world->holder->is_stopped(world);
}

bool ph_world_resume(struct ph_world *world) {
    const bool held = !world->holder || world->holder->resume(world);
    world->holder = NULL;
    return held;
}
