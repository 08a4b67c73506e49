/*
 * Suspending threads at the program's request. A suspended thread waits in a signal handler, which
 * is installed at the first request. Cycles do not use it.
 */
#include "shim/libgc/internal.h"

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <semaphore.h>
#include <sys/syscall.h>
#include <unistd.h>

static atomic_int suspend_signal = SIGPWR;
static sem_t arrivals;

/* No signal resumes a thread. */
PH_DEFINE_HIDDEN_SETTING(int, thr_restart_signal, SIGXCPU)

void GC_set_suspend_signal(int number) {
    if (!GC_is_init_called())
        suspend_signal = number;
}

int GC_get_suspend_signal(void) {
    return suspend_signal;
}

int GC_pthread_sigmask(int how, const sigset_t *signals, sigset_t *previous) {
    if (signals == NULL || how == SIG_UNBLOCK)
        return pthread_sigmask(how, signals, previous);
    sigset_t blocked = *signals;
    sigdelset(&blocked, suspend_signal);
    return pthread_sigmask(how, &blocked, previous);
}

static bool is_suspended(unsigned suspensions) {
    return suspensions % 2 != 0;
}

static void await_change(atomic_uint *word, unsigned seen) {
    int saved_errno = errno;
    while (*word == seen)
        syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, seen, NULL);
    errno = saved_errno;
}

void ph_libgc_await_resumption(void) {
    for (unsigned seen; is_suspended(seen = ph_libgc_self->suspensions);)
        await_change(&ph_libgc_self->suspensions, seen);
}

/* Returns at any change, since the next suspension brings a signal of its own. */
static void on_signal(PH_IGNORED int number) {
    struct ph_libgc_thread *self = ph_libgc_self;
    unsigned seen = self != NULL ? self->suspensions : 0;
    if (!is_suspended(seen))
        return;
    sem_post(&arrivals);
    await_change(&self->suspensions, seen);
}

static void install_handler(void) {
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
    sigfillset(&action.sa_mask);
    if (sem_init(&arrivals, 0, 0) != 0 || sigaction(suspend_signal, &action, NULL) != 0)
        ph_libgc_abort("Cannot handle the signal that suspends threads");
}

/*
 * Needs the lock. phalloc's locks are held meanwhile, so the thread is suspended with none of them.
 * One within GC_do_blocking is left to notice as it comes out.
 */
static bool suspend(struct ph_libgc_thread *thread) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (thread == NULL || thread->has_finished || is_suspended(thread->suspensions))
        return false;
    pthread_once(&once, install_handler);
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    ph_runtime->lock_all();
    thread->suspensions++;
    if (thread != ph_libgc_self && thread->blocked_at == NULL &&
        pthread_kill(thread->id, suspend_signal) == 0)
        while (sem_wait(&arrivals) != 0)
            continue;
    ph_runtime->unlock_all();
    pthread_setcancelstate(cancel_state, NULL);
    return true;
}

static void resume(struct ph_libgc_thread *thread) {
    if (thread == NULL || !is_suspended(thread->suspensions))
        return;
    thread->suspensions++;
    syscall(SYS_futex, &thread->suspensions, FUTEX_WAKE_PRIVATE, INT_MAX);
}

void GC_suspend_thread(pthread_t id) {
    ph_libgc_lock();
    struct ph_libgc_thread *thread = ph_libgc_find_thread(id);
    bool is_self = suspend(thread) && thread == ph_libgc_self;
    ph_libgc_unlock();
    if (is_self)
        ph_libgc_await_resumption();
}

void GC_resume_thread(pthread_t id) {
    ph_libgc_lock();
    resume(ph_libgc_find_thread(id));
    ph_libgc_unlock();
}

int GC_is_thread_suspended(pthread_t id) {
    ph_libgc_lock();
    const struct ph_libgc_thread *thread = ph_libgc_find_thread(id);
    bool result = thread != NULL && is_suspended(thread->suspensions);
    ph_libgc_unlock();
    return result;
}

static void stop_with_world(struct ph_libgc_thread *thread) {
    thread->is_stopped_with_world = thread != ph_libgc_self && suspend(thread);
}

static void start_with_world(struct ph_libgc_thread *thread) {
    if (thread->is_stopped_with_world)
        resume(thread);
}

void GC_stop_world_external(void) {
    GC_alloc_lock();
    ph_libgc_visit_threads(stop_with_world);
}

void GC_start_world_external(void) {
    ph_libgc_visit_threads(start_with_world);
    GC_alloc_unlock();
}
