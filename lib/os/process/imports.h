/*
 * Interposes on a glibc function at run time, so that processes that do not need it are untouched.
 */
#pragma once

/*
 * Redirects calls of glibc's function `name` to `replacement`, also from DSOs that are loaded
 * later. Calls within glibc, and within a static executable, are not redirected. If another DSO
 * wraps the function, it keeps its callers and reaches `replacement` in place of glibc. Returns
 * glibc's function, or NULL. Call it while the process has one thread.
 */
void *ph_redirect_imports(const char *name, const void *replacement);

/* The same for a function of another library. */
struct ph_dso;
void *ph_redirect_imports_from(const struct ph_dso *library, const char *name,
                               const void *replacement);

/* Redirects the calls that one DSO makes through its GOT, even to a function of its own. */
void ph_redirect_imports_in(const struct ph_dso *dso, const char *name, const void *replacement);
