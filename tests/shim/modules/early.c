/*
 * Of the libraries linked with -z initfirst, the last to be loaded starts first. So this one, after
 * phalloc in LD_PRELOAD, runs before phalloc's constructors and libc's. EARLY says what it does.
 */
#include "tests/shim/modules/modules.h"

#include <malloc.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct early early;

static void *make_first_call(const char *name) {
    void *block;
#define TRY_CALL(candidate, call)      \
    if (strcmp(name, #candidate) == 0) \
        return call;
    FIRST_CALLS(TRY_CALL)
    return NULL;
}

static void allocate_in_fork_handler(void) {
    for (size_t size = 1; size <= 1 << 22; size *= 4)
        free(malloc(size));
    early.fork_handler_calls++;
}

/* glibc has room for a few of each, and allocates for the next: that will be phalloc's. */
static void use_up_static_tables(void) {
    enum { STATIC_KEYS = 32, STATIC_FORK_HANDLERS = 48 };
    pthread_key_t key;
    for (int i = 0; i < STATIC_KEYS; i++)
        pthread_key_create(&key, NULL);
    for (int i = 0; i < STATIC_FORK_HANDLERS; i++)
        pthread_atfork(NULL, NULL, NULL);
}

__attribute__((constructor)) static void start(int count, char **arguments, char **environment) {
    (void)count;
    (void)arguments;
    early.environ_was_unset = environ == NULL;
    while (*environment && strncmp(*environment, "EARLY=", strlen("EARLY=")) != 0)
        environment++;
    const char *task = *environment ? *environment + strlen("EARLY=") : "";

    if (strcmp(task, "tables") == 0)
        use_up_static_tables();
    else if (strcmp(task, "atfork") == 0)
        pthread_atfork(allocate_in_fork_handler, allocate_in_fork_handler,
                       allocate_in_fork_handler);
    else
        early.first_block = make_first_call(task);
}
