/* Looks at a program before it is run with a preload. */
#pragma once

#include <stdbool.h>

/*
 * Warns, and returns true, if a preloaded allocator will miss some or all of its allocations. The
 * name is looked up as by execvp; it exits as a shell would if there is no such program.
 */
bool warn_if_out_of_reach(const char *name);
