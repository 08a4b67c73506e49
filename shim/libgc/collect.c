/* Starting cycles, and holding them off. */
#include "shim/libgc/internal.h"

#include <errno.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
/* Counted here, as a recursive mutex cannot be unlocked in a forked child. */
static PH_THREAD_LOCAL unsigned lock_depth;

/* The program may assign to it, so phalloc's own count is kept apart. */
int GC_dont_gc;
/* These two need the lock. */
static unsigned disabled_depth;
static bool has_put_work_off;

static int never_stop(void) {
    return 0;
}

PH_DEFINE_HIDDEN_SETTING(gc_stop_test *, stop_func, never_stop)
PH_DEFINE_HIDDEN_SETTING(size_t, min_bytes_allocd, 1)

/* Set while this thread is asking for a cycle. */
static PH_THREAD_LOCAL gc_stop_test *stop_request;

void ph_libgc_lock(void) {
    if (!ph_libgc_is_in_callback && lock_depth++ == 0)
        pthread_mutex_lock(&lock);
}

void ph_libgc_unlock(void) {
    if (!ph_libgc_is_in_callback && --lock_depth == 0)
        pthread_mutex_unlock(&lock);
}

bool ph_libgc_holds_lock(void) {
    return lock_depth > 0;
}

/*
 * Programs take it to reveal a hidden pointer, so no cycle may run meanwhile. Work that has been
 * put off is done while they wait for it, as in bdwgc: Guile's stack is not yet valid as it lets
 * go.
 */
void GC_alloc_lock(void) {
    if (ph_libgc_is_in_callback)
        return;
    ph_libgc_lock();
    if (has_put_work_off && lock_depth == 1) {
        has_put_work_off = false;
        ph_runtime->catch_up();
    }
    ph_runtime->inhibit(PH_INHIBIT_DISABLE, true);
    if (ph_libgc_has_listener())
        ph_runtime->finish_sweep();
}

void GC_alloc_unlock(void) {
    if (ph_libgc_is_in_callback)
        return;
    has_put_work_off |= ph_runtime->inhibit(PH_INHIBIT_DISABLE, false);
    ph_libgc_unlock();
}

void *GC_call_with_alloc_lock(gc_action *action, void *data) {
    GC_alloc_lock();
    void *result = action(data);
    GC_alloc_unlock();
    return result;
}

void GC_disable(void) {
    ph_libgc_lock();
    GC_dont_gc++;
    disabled_depth++;
    phalloc_gc_disable();
    ph_libgc_unlock();
}

void GC_enable(void) {
    ph_libgc_lock();
    GC_dont_gc -= GC_dont_gc > 0;
    if (disabled_depth > 0) {
        disabled_depth--;
        ph_runtime->inhibit(PH_INHIBIT_DISABLE, false);
    }
    ph_libgc_unlock();
}

int GC_is_disabled(void) {
    return GC_dont_gc != 0;
}

bool ph_libgc_permits_cycle(bool is_out_of_memory) {
    if (GC_dont_gc || is_out_of_memory)
        return !GC_dont_gc;
    if (stop_request != NULL)
        return !stop_request();
    return (min_bytes_allocd <= 1 || GC_get_bytes_since_gc() >= min_bytes_allocd) &&
           !GC_get_stop_func()();
}

/* Under the lock, so as to wait for its holder instead of finding the collector disabled. */
int GC_try_to_collect(gc_stop_test *should_stop) {
    int saved_errno = errno;
    ph_libgc_lock();
    ph_libgc_tune();
    stop_request = should_stop;
    bool completed = phalloc_gc_collect() == 0;
    stop_request = NULL;
    ph_libgc_unlock();
    errno = saved_errno;
    if (completed && GC_should_invoke_finalizers())
        ph_libgc_attend_to_finalizers();
    return completed;
}

void GC_gcollect(void) {
    GC_try_to_collect(stop_func);
}

void GC_gcollect_and_unmap(void) {
    GC_try_to_collect(never_stop);
    ph_runtime->trim(0);
}

int GC_collect_a_little(void) {
    ph_libgc_tune();
    return phalloc_gc_work(PH_MILLISECOND);
}
