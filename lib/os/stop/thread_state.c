#include "lib/os/stop/thread_state.h"

#include "lib/os/stop/seize.h"
#include "policies/arithmetic.h"

#include <string.h>
#include <sys/ptrace.h>

size_t ph_squeeze_zeroes(void *bytes, size_t size) {
    uint64_t *words = bytes;
    const size_t count = size / sizeof *words;
    size_t kept = 0;
    for (size_t index = 0; index < count; index++)
        if (words[index] || kept == 0 || words[kept - 1])
            words[kept++] = words[index];
    return kept * sizeof *words;
}

static bool save(struct ph_tracer *tracer, const void *bytes, size_t size) {
    void *room = ph_tracer_reserve(tracer, tracer->saved, size);
    if (room) {
        memcpy(room, bytes, size);
        tracer->saved->length += size;
    }
    return room;
}

static bool save_register_sets(struct ph_tracer *tracer, const struct ph_tracee *thread) {
    for (size_t index = 0; index < ph_register_set_count; index++) {
        void *room = ph_tracer_reserve(tracer, tracer->saved, PH_REGISTER_SET_LIMIT);
        const long size = room ? ph_register_set_get(thread->id, index, room) : -1;
        if (size < 0)
            return false;
        tracer->saved->length +=
            ph_squeeze_zeroes(room, ph_round_up((size_t)size, sizeof(uint64_t)));
    }
    return true;
}

/* Saves queued signals until the buffer's capacity is used up. Returns false on an error. */
static bool save_signal_queue(struct ph_buffer *saved, int id, unsigned flags) {
    struct __ptrace_peeksiginfo_args range = {.flags = flags};
    for (;;) {
        range.nr =
            (int)ph_min((saved->mapping.size - saved->length) / sizeof(siginfo_t), INT32_MAX);
        const long count = ph_ptrace(PTRACE_PEEKSIGINFO, id, (uintptr_t)&range,
                                     (char *)saved->mapping.data + saved->length);
        if (count <= 0)
            return count == 0;
        range.off += (size_t)count;
        saved->length += (size_t)count * sizeof(siginfo_t);
    }
}

/* Programs send values with these. libc reserves the real-time signals 32 and 33. */
static bool may_carry_values(uint64_t signals) {
    return signals & (PH_SIGNAL_BIT(SIGUSR1) | PH_SIGNAL_BIT(SIGUSR2) | ~(PH_SIGNAL_BIT(34) - 1));
}

/*
 * Only a blocked signal stays queued. A mask that blocks libc's cancellation signal is not the
 * program's: libc or phalloc has set it, briefly or in a thread of its own.
 */
static bool may_hold_values(int id) {
    uint64_t blocked = 0;
    return ph_ptrace(PTRACE_GETSIGMASK, id, sizeof blocked, &blocked) != 0 ||
           (may_carry_values(blocked) && !(blocked & PH_SIGNAL_BIT(PH_CANCEL_SIGNAL)));
}

static bool save_thread_queue(struct ph_tracer *tracer, const struct ph_tracee *thread) {
    struct ph_buffer *saved = tracer->saved;
    if (thread->signal) {
        if (ph_ptrace(PTRACE_GETSIGINFO, thread->id, 0,
                      (char *)saved->mapping.data + saved->length) != 0)
            return false;
        saved->length += sizeof(siginfo_t);
    }
    if (save_signal_queue(saved, thread->id, 0))
        return true;
    if (may_hold_values(thread->id))
        tracer->why_unsaved = "a thread blocks signals whose values this system does not show";
    return !ph_ptrace_lists_signals(thread->id);
}

/* The caller cannot grow the buffer while it is stopped, so each attempt stops it anew. */
static bool save_caller_queues(struct ph_tracer *tracer, const struct ph_tracee *caller) {
    if (!ph_seize_caller(tracer))
        return false;
    const bool done = save_signal_queue(tracer->saved, caller->id, 0) &&
                      save_signal_queue(tracer->saved, caller->id, PTRACE_PEEKSIGINFO_SHARED);
    const bool is_unlisted = !done && !ph_ptrace_lists_signals(caller->id);
    if (is_unlisted && tracer->pending & ~PH_VALUELESS_SIGNALS)
        tracer->why_unsaved = "a signal is pending whose value this system does not show";
    ph_release_caller(tracer);
    return done || is_unlisted;
}

/* Runs `save_queue` with ever more room, until some is left over and so nothing was cut off. */
static bool save_signals(struct ph_tracer *tracer, const struct ph_tracee *thread,
                         bool (*save_queue)(struct ph_tracer *, const struct ph_tracee *)) {
    struct ph_buffer *saved = tracer->saved;
    const size_t start = saved->length;
    for (size_t room = 2 * sizeof(siginfo_t);; room = 2 * (saved->mapping.size - start)) {
        saved->length = start;
        if (!ph_tracer_reserve(tracer, saved, room) || !save_queue(tracer, thread))
            return false;
        if (saved->mapping.size - saved->length >= sizeof(siginfo_t))
            return true;
    }
}

static bool save_thread(struct ph_tracer *tracer, struct ph_seized_thread *thread) {
    const struct ph_tracee *tracee = &thread->tracee;
    /* A call that will be restarted may have an argument that is no longer in a register. */
    const struct ph_syscall *call = &thread->restart.frame.call;
    struct ph_idle_candidate *idle = &thread->idle;
    const uintptr_t implied = ph_registers_implied_address(&tracee->registers.general);
    idle->saved.from = tracer->saved->length;
    if (!save(tracer, &tracee->registers, sizeof tracee->registers) ||
        !save(tracer, &implied, sizeof implied) || !save(tracer, call, sizeof *call) ||
        !save_register_sets(tracer, tracee))
        return false;
    idle->saved.to = tracer->saved->length;
    if (!save_signals(tracer, tracee, save_thread_queue))
        return false;
    if (tracer->has_many_threads && tracer->saved->length == idle->saved.to &&
        ph_tracee_repeated_call(tracee, &idle->call) && ph_call_waits_for_thread(&idle->call) &&
        ph_ptrace(PTRACE_GETSIGMASK, tracee->id, sizeof(uint64_t), &idle->blocked_signals) == 0) {
        idle->id = tracee->id;
        idle->stack = ph_registers_stack_state(&tracee->registers);
    }
    return true;
}

void ph_save_thread_state(struct ph_tracer *tracer) {
    for (size_t index = 0; index < ph_vector_count(&tracer->threads) && !tracer->failure; index++) {
        struct ph_seized_thread *thread = &tracer->threads.items[index];
        if (thread->state == PH_STOP_DONE && !save_thread(tracer, thread))
            ph_tracer_fail(tracer, "a stopped thread's registers or signals cannot be read");
    }
}

void ph_save_callers_signals(struct ph_tracer *tracer) {
    if (!save_signals(tracer, &(struct ph_tracee){.id = tracer->caller}, save_caller_queues))
        ph_tracer_fail(tracer, "the pending signals cannot be read");
}
