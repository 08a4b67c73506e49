/*
 * Finds the system call that a stopped thread is returning from, and has it make another in its
 * place. This is the part of restart.h that differs between processors. It runs in the tracer.
 *
 * The program expects its registers back as it left them. So a call with other arguments takes a
 * detour: it is made from a stub, which then restores them from a record on the thread's stack and
 * returns. To unwinders, as in cancellation, and to a shadow stack, the stub is a function that the
 * program has called.
 */
#pragma once

#include "lib/os/core/compiler.h"
#include "lib/os/process/threads.h"
#include "lib/os/stop/registers.h"

#include <poll.h>
#include <stddef.h>
#include <sys/socket.h>
#include <time.h>

/* More would take too much of a small stack. */
enum { PH_TRAMPOLINE_IOVECS = 8 };

struct ph_trampoline_frame {
    /* The stub reads these four. */
    _Alignas(16) struct ph_syscall call; /* as the program made it */
    uintptr_t return_address;
    size_t done; /* bytes moved so far, which it adds to the result or gives in place of an error */
    struct ph_syscall rest; /* of three arguments, to follow a ppoll */

    uint64_t deadline; /* or 0 */
    /* For the new call's arguments to point to. */
    struct timespec remaining;
    struct pollfd readiness;
    struct msghdr message;
    struct iovec pieces[PH_TRAMPOLINE_IOVECS];
};

struct ph_interrupted_call {
    struct ph_syscall call;
    long result;
    bool from_stub;
    bool doubtful;     /* the first argument may be that of the thread's call before */
    uintptr_t address; /* that it returns to */
    uintptr_t record;  /* the address of its struct ph_trampoline_frame, or of room for one */
};

/* The thread as the functions below need it. `threads` is from ph_threads_open. */
struct ph_tracee {
    int threads, id;
    int signal;          /* that it was about to take when it stopped, or 0 */
    uint64_t stopped_by; /* a time */
    struct ph_registers registers;
    /* From ph_tracee_note_call. */
    struct ph_blocked_call seen;
    uint64_t transfers;
};

/* Just before the thread is asked to stop. */
void ph_tracee_note_call(struct ph_tracee *tracee);

/* False if it is not returning from a call, or if `matters` rejects the call. */
bool ph_tracee_find_call(const struct ph_tracee *tracee, bool (*matters)(long number, long result),
                         struct ph_interrupted_call *found);

/* Whether the thread could find its way back from the stub. */
bool ph_trampoline_can_return(const struct ph_interrupted_call *from);

/*
 * The thread will make its call again or, if `instead` is not NULL, make that one from the stub,
 * whose record must be in place. If a signal handler runs first, the call fails with EINTR. A ppoll
 * that succeeds is followed by the record's `rest`.
 */
void ph_tracee_restart_call(struct ph_tracee *tracee, const struct ph_interrupted_call *from,
                            const struct ph_syscall *instead);

/* The call will return this. */
void ph_tracee_set_result(struct ph_tracee *tracee, long result);

/*
 * Results that the kernel turns into a restart, or else EINTR, before the program can see them. The
 * first is restarted also after a handler that has SA_RESTART.
 */
enum { PH_RESTART = 512, PH_RESTART_UNLESS_HANDLED = 514 };

/* The stubs are written with these numbers. */
_Static_assert(offsetof(struct ph_trampoline_frame, call.arguments) == 8 &&
                   offsetof(struct ph_trampoline_frame, return_address) == 56 &&
                   offsetof(struct ph_trampoline_frame, done) == 64 &&
                   offsetof(struct ph_trampoline_frame, rest) == 72 &&
                   sizeof(struct ph_trampoline_frame) == 352 && EALREADY == 114 &&
                   EINPROGRESS == 115,
               "the stubs must change too");

/* The instructions that follow the stub's ppoll and its other call. */
extern PH_HIDDEN const char ph_stub_ready[], ph_stub_return[];

static inline uintptr_t ph_trampoline_address_after(const struct ph_syscall *call) {
    return (uintptr_t)(call->number == SYS_ppoll ? ph_stub_ready : ph_stub_return);
}
