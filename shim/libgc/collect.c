/* Starting cycles, holding them off, and roots. */
#include "policies/arithmetic.h"
#include "shim/libgc/internal.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdint.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
/* Counted here, as a recursive mutex cannot be unlocked in a forked child. */
static PH_THREAD_LOCAL unsigned lock_depth;

/* The program's own count; phalloc's includes the allocation lock. Written under the lock. */
static atomic_uint disabled_depth;

void ph_libgc_lock(void) {
    if (lock_depth++ == 0)
        pthread_mutex_lock(&lock);
}

void ph_libgc_unlock(void) {
    if (--lock_depth == 0)
        pthread_mutex_unlock(&lock);
}

bool ph_libgc_holds_lock(void) {
    return lock_depth > 0;
}

/* Programs take it to reveal a hidden pointer, so no cycle may run meanwhile. */
void GC_alloc_lock(void) {
    ph_libgc_lock();
    phalloc_gc_disable();
}

void GC_alloc_unlock(void) {
    phalloc_gc_enable();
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
    disabled_depth++;
    phalloc_gc_disable();
    ph_libgc_unlock();
}

void GC_enable(void) {
    ph_libgc_lock();
    if (disabled_depth > 0) {
        disabled_depth--;
        phalloc_gc_enable();
    }
    ph_libgc_unlock();
}

int GC_is_disabled(void) {
    return disabled_depth > 0;
}

/* Under the lock, so as to wait for its holder instead of finding the collector disabled. */
static bool collect(void) {
    int saved_errno = errno;
    ph_libgc_lock();
    ph_libgc_tune();
    bool completed = phalloc_gc_collect() == 0;
    ph_libgc_unlock();
    errno = saved_errno;
    if (completed && GC_should_invoke_finalizers())
        ph_libgc_attend_to_finalizers();
    return completed;
}

void GC_gcollect(void) {
    collect();
}

void GC_gcollect_and_unmap(void) PH_SAME_AS(GC_gcollect);

int GC_try_to_collect(int (*should_stop)(void)) {
    return !should_stop() && collect();
}

int GC_collect_a_little(void) {
    ph_libgc_tune();
    return phalloc_gc_work(PH_MILLISECOND);
}

static size_t distance(const void *start, const void *end) {
    return ph_excess((uintptr_t)end, (uintptr_t)start);
}

void GC_add_roots(void *start, void *end) {
    size_t size = distance(start, end);
    if (size != 0 && phalloc_gc_add_roots(start, size) != 0)
        ph_libgc_abort("No memory for a root set");
}

void GC_remove_roots(void *start, void *end) {
    phalloc_gc_remove_roots(start, distance(start, end));
}

void GC_clear_roots(void) {
    phalloc_gc_remove_roots(NULL, SIZE_MAX);
}
