/*
 * The pointers in a context of Linux's AIO.
 *
 * The kernel shows completions but not submissions, so those are counted as they pass through
 * libc's syscall(), which libaio uses too. As with an io_uring, the roots are complete only while
 * every request has completed. They are then the events that have not been read.
 */
#pragma once

#include "lib/os/kernel_roots/libc_calls.h"
#include "lib/os/vm/maps.h"

/* Makes and counts the program's call of io_setup, io_submit or io_destroy. */
long ph_aio_call(ph_syscall_function *next, long number, long a, long b, long c);

/* Appends the events of a mapped ring to `roots`. Returns NULL, or why that is not all it holds. */
const char *ph_aio_add_events(struct ph_buffer *roots, const struct ph_mapping *ring);
