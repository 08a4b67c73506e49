/* Interposes on a function at run time, so that a process with no such need is left as it is. */
#pragma once

/*
 * Sends all calls that other objects make to glibc's function `name` to `replacement`, also those
 * of objects that are loaded later. Calls within glibc, and within a static executable, stay as
 * they are. Another object's wrapper keeps its callers, and reaches `replacement` in place of
 * glibc's function. Returns that function, or NULL. Call it while there is one thread.
 */
void *ph_redirect_imports(const char *name, const void *replacement);
