/* How a public function fails. */
#pragma once

#include <errno.h>
#include <stddef.h>

static inline int ph_fail(int error) {
    errno = error;
    return -1;
}

static inline void *ph_fail_with_null(int error) {
    errno = error;
    return NULL;
}
