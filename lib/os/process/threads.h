/* What /proc says about a process's threads. Helper tasks may call what needs no lock. */
#pragma once

#include "lib/os/core/syscall.h"
#include "lib/os/file/proc.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/*
 * How many threads this process has, counting those that have ended but are still listed; 0 without
 * /proc. It takes no descriptor.
 */
size_t ph_own_thread_count(void);

/* With the collector's lock. If not, a helper could become the init of a new one, and end it. */
bool ph_children_share_pid_namespace(void);

/* With the collector's lock: whether /proc, and a child, number tasks as this thread does. */
bool ph_has_one_pid_namespace(void);

/* Whether the name of what one of this thread's descriptors is open on starts in this way. */
bool ph_descriptor_path_starts(int descriptor, const char *prefix);

/* A descriptor for the functions below, or a negative number. */
int ph_threads_open(int process);
size_t ph_threads_count(int threads);

/* It can miss some while others start and end. */
void ph_threads_list(int threads, void (*visit)(void *context, int thread), void *context);

enum ph_thread_state {
    PH_THREAD_UNKNOWN, /* as when it is listed no more */
    PH_THREAD_RUNNABLE,
    PH_THREAD_WAITING,
    PH_THREAD_SUSPENDED, /* by job control */
    PH_THREAD_ENDED
};

struct ph_thread_status {
    enum ph_thread_state state;
    bool traced, is_uninterruptible;
    uint64_t pending, blocked, caught; /* sets of signals */
    uint64_t sleeps;                   /* how many it has begun */
};

struct ph_thread_status ph_thread_status(int threads, int thread);

/* Whether it could now run a handler, for a pending signal or for `taken`, which may be 0. */
bool ph_thread_has_handler_due(int threads, int thread, int taken);

struct ph_syscall {
    long number;
    struct ph_syscall_arguments arguments;
};

struct ph_blocked_call {
    struct ph_syscall call;
    uintptr_t stack_pointer, pc;
    bool is_visible; /* the kernel has answered */
};

/* The system call in which it sleeps; `pc` is 0 if there is none. */
struct ph_blocked_call ph_thread_blocked_call(int threads, int thread);

/* The kernel's function in which it sleeps, as text in `name`. Empty if that is not known. */
enum { PH_WCHAN_SIZE = 64 };
struct ph_line ph_thread_wchan(int threads, int thread, char name[PH_WCHAN_SIZE]);

/* What F_GETFL would give it for a descriptor; all ones if unknown. */
uint64_t ph_thread_open_flags(int threads, int thread, int descriptor);

/* One more than the calls of the read and write families that it has ended, or 0 if unknown. */
uint64_t ph_thread_io_count(int threads, int thread);
