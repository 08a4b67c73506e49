/* The cases that a left_out.txt leaves out on this system. */
#pragma once

#include <fnmatch.h>
#include <stdbool.h>
#include <stdlib.h>

/* $LEFT_OUT is an extended pattern of the shell, for the names of cases and their source files. */
static inline bool is_left_out(const char *name) {
    const char *pattern = getenv("LEFT_OUT");
    return pattern && fnmatch(pattern, name, FNM_EXTMATCH) == 0;
}
