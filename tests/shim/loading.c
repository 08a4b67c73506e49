/* The part of support.h that a static executable should not link. */
#include "tests/shim/support.h"

#include <dlfcn.h>
#include <stdio.h>

static void *require(void *result) {
    if (!result)
        fail_check(__FILE__, __LINE__, dlerror());
    return result;
}

void *open_module(const char *name, int flags) {
    char path[128];
    (void)snprintf(path, sizeof path, MODULE_PATH, name);
    return require(dlopen(path, flags));
}

void *find_symbol(void *handle, const char *name) {
    return require(dlsym(handle, name));
}
