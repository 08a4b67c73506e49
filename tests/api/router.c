/*
 * Routes malloc to a heap and to a region, and prints how that went. binding_test.sh builds it.
 *
 *   router              with the library linked
 *   router HOW LIBRARY  with -DLOADS, where HOW is dlopen, deepbind or dlmopen
 */
#include "phalloc.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef LOADS
static void *library;
#define CALL(function) ((__typeof__(&(function)))dlsym(library, #function))

static void load(char **arguments) {
    const int binding = strcmp(arguments[1], "deepbind") == 0 ? RTLD_DEEPBIND : RTLD_GLOBAL;
    library = strcmp(arguments[1], "dlmopen") == 0 ? dlmopen(LM_ID_NEWLM, arguments[2], RTLD_NOW)
                                                   : dlopen(arguments[2], RTLD_NOW | binding);
    if (!library) {
        puts(dlerror());
        exit(EXIT_FAILURE);
    }
}
#else
#define CALL(function) function
#define load(arguments) (void)(arguments)
#endif

static const char *name_of(int error) {
    return error == ENOTSUP ? "ENOTSUP" : strerror(error);
}

static void try_route(phalloc_heap *heap) {
    phalloc_heap *const untouched = (phalloc_heap *)&heap, *previous = untouched;
    const int result = CALL(phalloc_route)(heap, &previous), error = errno;
    void *block = malloc(64);
    const int is_routed = CALL(phalloc_heap_of)(block) == heap;
    if (CALL(phalloc_route)(NULL, NULL) != 0 || !CALL(phalloc_heap_malloc)(heap, 64) ||
        (previous == untouched) != (result != 0))
        abort();
    free(block);
    if (result == 0)
        puts(is_routed ? "routed" : "not routed");
    else
        printf("%d %s %s\n", result, name_of(error), CALL(phalloc_last_error)());
}

int main(int count, char **arguments) {
    (void)count;
    load(arguments);
    if (getenv("PHALLOC_PERSIST"))
        return puts(CALL(phalloc_persistent_heap)() ? "persistent" : name_of(errno)) < 0;
    if (getenv("PHALLOC_SAMPLE")) {
        const int result = CALL(phalloc_profile)(open("profile", O_WRONLY | O_CREAT, 0600));
        return puts(result == 0 ? "profiled" : name_of(errno)) < 0;
    }
    try_route(CALL(phalloc_open)("heap", NULL));
    try_route(CALL(phalloc_region_create)());
    return 0;
}
