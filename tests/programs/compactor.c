/* Preloaded after phalloc, this compacts the heap of any program all the time. */
#include <phalloc.h>
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

static void *compact_for_ever(void *unused) {
    for (;; usleep(20000))
        phalloc_compact();
    return unused;
}

__attribute__((constructor)) static void start(void) {
    sigset_t all, old;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &old);
    pthread_create(&(pthread_t){0}, NULL, compact_for_ever, NULL);
    pthread_sigmask(SIG_SETMASK, &old, NULL);
}

/* A short program may end before the thread has had a turn. */
__attribute__((destructor)) static void finish(void) {
    phalloc_compact();
}
