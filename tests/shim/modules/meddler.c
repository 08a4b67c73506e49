/* A preload, such as a tracer or a sandbox, whose wrappers allocate. */
#include "tests/shim/modules/modules.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>

void *find_next(const char *name) {
    /* Sizes from every kind of path. Being volatile also keeps dlsym from being a tail call. */
    void *volatile found = dlsym(RTLD_NEXT, name);
    free(malloc(40));
    free(calloc(1, 50000));
    free(malloc(1 << 20));
    return found;
}

#define NEXT(name) ((__typeof__(name) *)find_next(#name))

void *mmap(void *address, size_t size, int protection, int flags, int descriptor, off_t offset) {
    return NEXT(mmap)(address, size, protection, flags, descriptor, offset);
}

int munmap(void *address, size_t size) {
    return NEXT(munmap)(address, size);
}

int madvise(void *address, size_t size, int advice) {
    return NEXT(madvise)(address, size, advice);
}

/* No scenario creates a file, so there is no mode to pass on. */
int open(const char *path, int flags, ...) {
    return NEXT(open)(path, flags, 0);
}

char *getenv(const char *name) {
    return NEXT(getenv)(name);
}

int clock_gettime(clockid_t clock, struct timespec *now) {
    return NEXT(clock_gettime)(clock, now);
}

int pthread_setspecific(pthread_key_t key, const void *value) {
    return NEXT(pthread_setspecific)(key, value);
}
