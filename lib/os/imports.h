/* Interposes on a function at run time, so that a process with no such need is left as it is. */
#pragma once

/*
 * Sends all calls that other objects make to the function `name` to `replacement`, also those of
 * objects that are loaded later. Calls within the object that defines it, and within a static
 * executable, stay as they are. Call it while there is one thread.
 */
void ph_redirect_imports(const char *name, const void *replacement);
