/*
 * The tracer is a process that shares our memory and lives for one pause. It exists because
 * a thread may not trace its own process. To stop threads by signal, it is a thread instead, which
 * exists only to read /proc with descriptors that the program cannot see.
 *
 * The tracer and the thread that started it, the caller, work alternately: only one runs at a time.
 * The tracer has its own descriptor table, and dies with the caller unless it lingers. However it
 * ends, the kernel resumes its threads, each with any signal that it was about to take.
 */
#pragma once

#include "lib/os/core/vector.h"
#include "lib/os/process/task.h"

#include <signal.h>

/* Signals that programs leave blocked and pending for ever, and send no values with. */
#define PH_VALUELESS_SIGNALS                                                     \
    (PH_SIGNAL_BIT(SIGCHLD) | PH_SIGNAL_BIT(SIGPIPE) | PH_SIGNAL_BIT(SIGWINCH) | \
     PH_SIGNAL_BIT(SIGHUP) | PH_SIGNAL_BIT(SIGCONT))

/*
 * How long a pause waits for threads that sleep in the kernel, as in vfork or on a dead file
 * server. A thread that only lacks a processor is sure to stop, and gets far longer.
 */
#define PH_SLEEPER_TIMEOUT (250 * PH_MILLISECOND)
#define PH_RUNNABLE_TIMEOUT (10 * PH_SECOND)

#define PH_REASON_TOO_SLOW "a thread did not stop in time"
#define PH_REASON_NO_LIST "the list of threads in /proc cannot be read"

struct ph_tracer;
typedef void ph_tracer_job(struct ph_tracer *tracer);

/* The struct starts zeroed and is never destroyed. */
struct ph_tracer {
    struct ph_task task;     /* its `running` also says which side may run */
    atomic_uint start_state; /* how far the tracer has come before its first job */
    ph_tracer_job *job;      /* for the tracer to run */
    ph_tracer_job *request;  /* for the caller to run on the tracer's behalf */
    ph_tracer_job *watch;    /* run periodically in the caller's turn; may not use the buffers */
    struct ph_metadata_mapping *wanted_mapping; /* for the caller to grow to `wanted_size` */
    size_t wanted_size;
    unsigned silent_periods; /* runs of `watch` since the tracer's first request */

    int process, caller;
    const char *failure;        /* the first of this pause */
    atomic_bool lingers;        /* the pause has failed, but the tracer or a thread awaits FUSE */
    bool must_join;             /* it was left to end by itself */
    bool is_refused;            /* the failure is that it may not trace a thread */
    bool needs_yama_permission; /* Yama has refused a tracer before */

    /* State of the tracer's jobs. */
    bool has_many_threads; /* PH_MANY_THREADS, so that work for each is worth avoiding */
    int directory;         /* from ph_threads_open */
    uint64_t stop_time;    /* taken before any thread was asked to stop */
    int callers_signal;    /* that the caller was about to take when it was itself stopped */
    int straggler;         /* a thread that would not stop in an earlier pause, or 0 */
    uint64_t straggler_sleep_count;
    PH_VECTOR(struct ph_seized_thread) threads;
    PH_VECTOR(int) listed; /* the ids in the latest listing, which may be an earlier pause's */
    struct ph_buffer *saved;
    const char *why_unsaved; /* why `saved` is incomplete, or NULL */
    uint64_t pending;        /* the signals pending for the caller or the whole process */
};

/* Pauses never overlap, so one tracer serves the process. */
extern PH_HIDDEN struct ph_tracer ph_pause_tracer;

/* The caller's side. */

/*
 * Starts the tracer and waits for its first job. Returns NULL, or why it cannot start. If `lingers`
 * is then set, the tracer ends by itself without doing the job.
 */
const char *ph_tracer_start(struct ph_tracer *tracer, enum ph_task_kind kind, ph_tracer_job *job);
/* Has the tracer run another job, and waits for that. */
void ph_tracer_run(struct ph_tracer *tracer, ph_tracer_job *job);
bool ph_tracer_is_alive(const struct ph_tracer *tracer);
/* Has the tracer run a last job, and joins it. Returns false if it had died before. */
bool ph_tracer_finish(struct ph_tracer *tracer, ph_tracer_job *job);
/* Has the tracer run a last job beside the program. */
void ph_tracer_finish_async(struct ph_tracer *tracer, ph_tracer_job *job);
/* Joins a tracer that was left to end by itself. Returns false if it still lingers. */
bool ph_tracer_join_if_left(struct ph_tracer *tracer);

/* The tracer's side. */

/* Has the caller run `request`, and waits for that. */
void ph_tracer_ask_caller(struct ph_tracer *tracer, ph_tracer_job *request);
/* Has the caller, which may lock, make room at a buffer's end. Returns the room, or NULL. */
void *ph_tracer_reserve(struct ph_tracer *tracer, struct ph_buffer *buffer, size_t size);
/* Has the caller tell Yama to allow this tracer. Returns false if that was done already. */
bool ph_tracer_ask_yama(struct ph_tracer *tracer);
/* Whether PH_RUNNABLE_TIMEOUT has passed since `stop_time`. */
bool ph_tracer_is_late(const struct ph_tracer *tracer);
/* Whether the caller's process has a thread with this id. */
bool ph_tracer_finds_thread(const struct ph_tracer *tracer, int id);

static inline void ph_tracer_fail(struct ph_tracer *tracer, const char *reason) {
    if (!tracer->failure)
        tracer->failure = reason;
}
