/*
 * Two kinds of lookup reach glibc without passing the global scope, where we come first: those of
 * a plug-in opened with RTLD_DEEPBIND, and dlsym on a library's handle, which is how foreign
 * function interfaces find `free`. Either would hand our blocks to glibc's allocator.
 *
 * So we point glibc's own dynamic symbols for the malloc family at our functions. That holds for
 * lazy binding, constructors and dependencies alike, and leaves every other symbol as it was.
 */
#pragma once

#include <stdbool.h>

/*
 * Rewrites the symbols on the first call, at the cost of about a dozen copied pages. Returns false
 * if the system refused to make the table writable. Keeps errno.
 */
bool ph_retarget_glibc(void);
