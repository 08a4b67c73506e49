/* A C program whose scenarios are those of operators.cc, in a plug-in with a local C++ runtime. */
#include "tests/shim/support.h"

#include <dlfcn.h>

static bool runtime_is_global(void) {
    return dlsym(RTLD_DEFAULT, "__cxa_throw") != NULL;
}

__attribute__((constructor)) static void load_scenarios(void) {
    CHECK(!runtime_is_global());
    open_module("operators", RTLD_NOW | RTLD_LOCAL);
    CHECK(!runtime_is_global());
}
