/*
 * The tracer: a helper process that shares our memory and lives for one pause, since a thread may
 * not trace its own process.
 *
 * It takes turns with the thread that started it, the caller: only one of the two works at a time.
 * It has a descriptor table of its own, and dies with the caller unless it lingers. However it
 * ends, the kernel lets its threads go, each with any signal that it was about to take.
 */
#pragma once

#include "lib/os/process/task.h"

struct ph_tracer;
typedef void ph_tracer_job(struct ph_tracer *tracer);

/* It starts zeroed and is never destroyed. */
struct ph_tracer {
    struct ph_task task; /* its `running` also says whose turn it is */
    atomic_uint start;   /* how far it has come before its first job */
    ph_tracer_job *order, *errand;
    ph_tracer_job *watch; /* runs now and then in the caller's turn, so may not use the buffers */
    struct ph_metadata_mapping *wanted_area;
    size_t wanted_size;
    unsigned silent_periods;

    int process, caller;
    const char *failure; /* the first of this pause */
    atomic_bool lingers; /* the pause has failed, but it or a thread still waits for FUSE */
    bool needs_permit;   /* Yama has refused it before */

    /* For its jobs. */
    int directory;      /* from ph_threads_open */
    uint64_t stop_time; /* before any thread was asked */
    int callers_signal; /* that the caller was about to take, while it is stopped itself */
    int straggler;      /* a thread that would not stop in an earlier pause, or 0 */
    uint64_t stragglers_sleeps;
    struct ph_buffer threads; /* of struct ph_seized_thread */
    struct ph_buffer *saved;
    const char *unsaved; /* why `saved` is incomplete, or NULL */
    uint64_t pending;    /* the signals that wait for the caller or the whole process */
};

/* The caller's side. */

/*
 * Starts the tracer on its first job, and waits for that. False if there is no tracer, or if it
 * `lingers`: it then ends by itself without doing the job, and its task must be joined later.
 */
bool ph_tracer_start(struct ph_tracer *tracer, ph_tracer_job *job);
/* Has it do another. */
void ph_tracer_run(struct ph_tracer *tracer, ph_tracer_job *job);
bool ph_tracer_is_alive(const struct ph_tracer *tracer);
/* Has it do a last job and end. False if it had died before. */
bool ph_tracer_finish(struct ph_tracer *tracer, ph_tracer_job *job);
/* Leaves it to do a last job beside the program. Its task must be joined later. */
void ph_tracer_finish_async(struct ph_tracer *tracer, ph_tracer_job *job);

/* The tracer's side. */

/* Room for `size` more bytes at the end of a buffer, which may move. NULL is a failure. */
void *ph_tracer_reserve(struct ph_tracer *tracer, struct ph_buffer *buffer, size_t size);
/* Has the caller tell Yama to allow this tracer. False if that was done already. */
bool ph_tracer_ask_yama(struct ph_tracer *tracer);
/* Whether the caller's process has a thread with this id. */
bool ph_tracer_finds_thread(const struct ph_tracer *tracer, int id);

static inline void ph_tracer_fail(struct ph_tracer *tracer, const char *reason) {
    if (!tracer->failure)
        tracer->failure = reason;
}
