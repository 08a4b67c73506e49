#include "shim/libc/foreign.h"

#include "lib/os/core/output.h"
#include "lib/os/process/dso.h"

#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>

/* The allocator that would serve the program without us. Written once, under `next_found`. */
static struct {
    void (*free)(void *block);
    void *(*realloc)(void *block, size_t size);
    size_t (*usable_size)(void *block);
    struct mallinfo (*glibc_mallinfo)(void); /* NULL if the allocator is not glibc's */
} next;
static pthread_once_t next_found = PTHREAD_ONCE_INIT;

/* Set by any thread, and never cleared. */
static atomic_bool glibc_was_used;

/* Tells an allocator from a tracer, which wraps free but has no need of malloc_usable_size. */
static bool is_allocator(const struct ph_dso *object, const void *unused) {
    (void)unused;
    return ph_dso_function(object, "free") && ph_dso_function(object, "realloc") &&
           ph_dso_function(object, "malloc_usable_size");
}

static void find_next(void) {
    struct ph_dso object;
    if (!ph_dso_find(PH_LATER, is_allocator, NULL, &object))
        return;
    next.free = ph_dso_function(&object, "free");
    next.realloc = ph_dso_function(&object, "realloc");
    next.usable_size = ph_dso_function(&object, "malloc_usable_size");
    if (ph_dso_is_glibc(&object, NULL))
        next.glibc_mallinfo = ph_dso_function(&object, "mallinfo");
}

void ph_foreign_prepare(void) {
    pthread_once(&next_found, find_next);
}

/* Aborts unless the next allocator may own blocks. glibc's is always loaded, so it is asked. */
static void require_next(const char *function, const void *block) {
    ph_foreign_prepare();
    if (next.glibc_mallinfo && !glibc_was_used) {
        struct mallinfo held = next.glibc_mallinfo();
        if (held.arena != 0 || held.hblks != 0)
            glibc_was_used = true;
    }
    if (next.glibc_mallinfo ? !glibc_was_used : !next.free)
        ph_fatal("%s(%p): invalid pointer, not from malloc", function, block);
}

void ph_foreign_free(void *block) {
    int saved_errno = errno;
    require_next("free", block);
    next.free(block);
    errno = saved_errno;
}

void *ph_foreign_reallocate(void *block, size_t size) {
    require_next("realloc", block);
    return next.realloc(block, size);
}

size_t ph_foreign_usable_size(void *block) {
    require_next("malloc_usable_size", block);
    return next.usable_size(block);
}
