#include "lib/os/process/background.h"

#include "lib/os/core/clock.h"
#include "lib/os/core/output.h"
#include "lib/os/process/dso.h"
#include "lib/os/process/task.h"
#include "lib/os/process/threads.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>

/* Nothing announces the end of the last thread, so after the first has ended we look this often. */
#define TIME_BETWEEN_LOOKS (100 * PH_MILLISECOND)

static struct ph_background_job *chores;
static atomic_uint wakings;
static pthread_key_t first_thread_key;
static atomic_bool first_thread_has_ended;

static void wake(void) {
    wakings++;
    ph_futex_wake_all(&wakings);
}

void ph_background_request(struct ph_background_job *chore) {
    chore->is_requested = true;
    wake();
}

void ph_background_set_interval(struct ph_background_job *chore, uint64_t interval) {
    chore->interval = interval;
    chore->due = interval ? ph_now() + interval : UINT64_MAX;
}

static void note_end_of_first_thread(void *unused) {
    (void)unused;
    first_thread_has_ended = true;
    wake();
}

/* How many threads have not ended, by glibc's private count; 0 if it does not export that. */
static size_t count_by_libc(void) {
    static const atomic_uint *_Atomic count;
    if (!count)
        count = ph_function_find(PH_ANYWHERE, "__nptl_nthreads");
    return count ? *count : 0;
}

/*
 * The same, if the first thread has ended: the kernel lists that until the process ends. There is
 * no list without /proc, or under gVisor once the first thread has ended.
 */
static size_t count_left(void) {
    const size_t listed = ph_own_thread_count();
    return listed ? listed - 1 : count_by_libc();
}

static bool is_alone(void) {
    return first_thread_has_ended && count_left() <= 1;
}

/* It may have been started too late for the key. An ended first thread has no program. */
bool ph_only_background_threads_remain(void) {
    char program;
    const long result = PH_SYSCALL(SYS_readlinkat, (uintptr_t)AT_FDCWD,
                                   (uintptr_t) "/proc/self/exe", (uintptr_t)&program, 1);
    const size_t ours = chores ? 2 : 1;
    /* gVisor refuses instead, but so may a security module while the first thread runs. */
    if (result == -EACCES)
        return count_by_libc() && count_by_libc() <= ours;
    return result == -ENOENT && count_left() <= ours;
}

/* Returns when the next is due. */
static uint64_t do_chores(void) {
    uint64_t next = UINT64_MAX;
    for (struct ph_background_job *chore = chores; chore; chore = chore->next) {
        const bool is_due = ph_now() >= chore->due;
        if (atomic_exchange(&chore->is_requested, false) || is_due)
            chore->run();
        /* It keeps to its beat, but does not make up for those that it missed. */
        if (is_due && ph_now() >= chore->due)
            chore->due += ((ph_now() - chore->due) / chore->interval + 1) * chore->interval;
        next = ph_min(next, chore->due);
    }
    return next;
}

void ph_background_mark_thread(void) {
    const uint64_t cancel = PH_SIGNAL_BIT(PH_CANCEL_SIGNAL);
    PH_RAW_SYSCALL(SYS_rt_sigprocmask, SIG_BLOCK, (uintptr_t)&cancel, 0, sizeof cancel);
}

/* If this is the last thread, libc exits when it returns. */
static void *serve(void *unused) {
    PH_RAW_SYSCALL(SYS_prctl, PR_SET_NAME, (uintptr_t) "phalloc");
    ph_background_mark_thread();
    for (unsigned seen = wakings; !is_alone(); seen = wakings) {
        const uint64_t next = do_chores();
        const uint64_t longest = first_thread_has_ended ? TIME_BETWEEN_LOOKS : INT64_MAX;
        ph_futex_wait_for(&wakings, seen, ph_min(ph_excess(next, ph_now()), longest));
    }
    return unused;
}

int ph_background_spawn(void *(*body)(void *), void *argument) {
    const int saved_errno = errno;
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    pthread_t thread;
    const int error = pthread_create(&thread, NULL, body, argument);
    if (error == 0)
        pthread_detach(thread);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    errno = saved_errno;
    return error;
}

void ph_background_restart(void) {
    for (struct ph_background_job *chore = chores; chore; chore = chore->next) {
        ph_background_set_interval(chore, chore->interval);
        chore->is_requested = false;
    }
    first_thread_has_ended = false;
    if (PH_RAW_SYSCALL(SYS_gettid, 0) == ph_process_id())
        pthread_setspecific(first_thread_key, &chores);

    const int error = ph_background_spawn(serve, NULL);
    if (error != 0)
        ph_warn("cannot start the background thread: %s", strerrordesc_np(error));
}

void ph_background_add(struct ph_background_job *chore) {
    chore->next = chores;
    chores = chore;
}

bool ph_background_start(void) {
    if (!chores)
        return false;
    if (pthread_key_create(&first_thread_key, note_end_of_first_thread) != 0) {
        ph_warn("cannot start the background thread: there are no thread keys left");
        return false;
    }
    ph_background_restart();
    return true;
}
