/* Shows the mirror (io_uring_mirror.h) each ring that the program enters through a library. */
#pragma once

#include "lib/os/kernel_roots/libc_calls.h"

#include <sys/types.h>

/* Makes the program's call of io_uring_setup or io_uring_enter. */
long ph_io_uring_call(ph_syscall_function *next, long number, long a, long b, long c, long d,
                      long e, long f);

/* Call these after the program's mmap, and before its munmap. */
void ph_io_uring_note_mapping(const void *mapping, size_t size, int protection, int descriptor,
                              off_t offset);
void ph_io_uring_note_unmapping(const void *address, size_t size);

/* Redirects a shared liburing, which bypasses libc, if it is loaded by now. Needs a lone thread. */
void ph_io_uring_watch_liburing(void);
