#include "lib/os/process/background.h"

#include "lib/os/core/clock.h"
#include "lib/os/core/output.h"
#include "lib/os/process/dso.h"
#include "lib/os/process/task.h"
#include "lib/os/process/threads.h"

#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>

/* Nothing announces the last thread's exit, so we poll once the main thread has ended. */
#define EXIT_POLL_INTERVAL (100 * PH_MILLISECOND)

static struct ph_background_job *jobs;
static atomic_uint wake_word;
static pthread_key_t main_thread_key;

/* The key's destructor reports the main thread's exit, but only if that thread set the key. */
static _Atomic enum { UNWATCHED, RUNNING, ENDED } main_thread;

static void wake(void) {
    wake_word++;
    ph_futex_wake_all(&wake_word);
}

void ph_background_request(struct ph_background_job *job) {
    job->is_requested = true;
    wake();
}

void ph_background_set_interval(struct ph_background_job *job, uint64_t interval) {
    job->interval = interval;
    job->due = interval ? ph_now() + interval : UINT64_MAX;
}

static void note_main_thread_exit(void *unused) {
    (void)unused;
    main_thread = ENDED;
    wake();
}

/* Returns glibc's private count of live threads, or 0 if it does not export that. */
static size_t count_by_libc(void) {
    static const atomic_uint *_Atomic count;
    if (!count)
        count = ph_function_find(PH_ANYWHERE, "__nptl_nthreads");
    return count ? *count : 0;
}

/*
 * Returns -ENOENT if the main thread has ended, when /proc/self/exe leads nowhere. gVisor gives
 * -EACCES instead, but so may a security module while the main thread runs.
 */
static long probe_main_thread(void) {
    char program;
    if (main_thread != UNWATCHED)
        return main_thread == ENDED ? -ENOENT : 0;
    return PH_SYSCALL(SYS_readlinkat, AT_FDCWD, "/proc/self/exe", &program, 1);
}

/*
 * Whether at most `ours` threads still run. /proc lists an ended main thread until the process
 * ends, except under gVisor, which then has no list at all.
 */
static bool remain_at_most(size_t ours) {
    const long probe = probe_main_thread();
    const bool has_ended = probe == -ENOENT;
    if (!has_ended && probe != -EACCES)
        return false;
    const size_t listed = has_ended ? ph_own_thread_count() : 0;
    const size_t running = listed ? listed - 1 : count_by_libc();
    return running ? running <= ours : has_ended;
}

bool ph_only_background_threads_remain(void) {
    return remain_at_most(jobs ? 2 : 1);
}

/* Returns the time at which the next job is due. */
static uint64_t run_due_jobs(void) {
    uint64_t next = UINT64_MAX;
    for (struct ph_background_job *job = jobs; job; job = job->next) {
        const bool is_due = ph_now() >= job->due;
        if (atomic_exchange(&job->is_requested, false) || is_due)
            job->run();
        /* A job stays on its schedule, but does not make up for runs that it missed. */
        if (is_due && ph_now() >= job->due)
            job->due += ((ph_now() - job->due) / job->interval + 1) * job->interval;
        next = ph_min(next, job->due);
    }
    return next;
}

/*
 * Blocking libc's cancellation signal marks a thread as ours, so that stop/thread_state.c knows it
 * has no signal queued by the program. If this is the last thread, libc exits when it returns.
 */
static void *thread_main(void *run) {
    const uint64_t cancel = PH_SIGNAL_BIT(PH_CANCEL_SIGNAL);
    PH_RAW_SYSCALL(SYS_rt_sigprocmask, SIG_BLOCK, &cancel, 0, sizeof cancel);
    ((void (*)(void))run)();
    return NULL;
}

/* This thread ends last, after any that waits for ph_only_background_threads_remain. */
static void run_jobs(void) {
    PH_RAW_SYSCALL(SYS_prctl, PR_SET_NAME, "phalloc");
    for (unsigned seen = wake_word; !remain_at_most(1); seen = wake_word) {
        const uint64_t next = run_due_jobs();
        const uint64_t max_wait = main_thread == ENDED ? EXIT_POLL_INTERVAL : INT64_MAX;
        ph_futex_wait_for(&wake_word, seen, ph_min(ph_excess(next, ph_now()), max_wait));
    }
}

int ph_background_spawn(void (*run)(void)) {
    const int saved_errno = errno;
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    pthread_t thread;
    const int error = pthread_create(&thread, NULL, thread_main, (void *)run);
    if (error == 0)
        pthread_detach(thread);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    errno = saved_errno;
    return error;
}

void ph_background_restart(void) {
    for (struct ph_background_job *job = jobs; job; job = job->next) {
        ph_background_set_interval(job, job->interval);
        job->is_requested = false;
    }
    const bool is_main = PH_RAW_SYSCALL(SYS_gettid, 0) == ph_process_id();
    main_thread = is_main && pthread_setspecific(main_thread_key, &jobs) == 0 ? RUNNING : UNWATCHED;

    const int error = ph_background_spawn(run_jobs);
    if (error != 0)
        ph_warn("cannot start the background thread: %s", strerrordesc_np(error));
}

void ph_background_add(struct ph_background_job *job) {
    job->next = jobs;
    jobs = job;
}

bool ph_background_start(void) {
    if (!jobs)
        return false;
    if (pthread_key_create(&main_thread_key, note_main_thread_exit) != 0) {
        ph_warn("cannot start the background thread: there are no thread keys left");
        return false;
    }
    ph_background_restart();
    return true;
}
