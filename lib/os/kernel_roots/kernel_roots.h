/*
 * Kernel roots: values that the kernel holds for the program and will hand back. They are epoll
 * data, timer values, eventfd counters, this thread's signal stack, and the bytes queued in pipes
 * and sockets.
 *
 * The other threads must be stopped. None of the program's descriptors is duplicated or closed, so
 * it loses no file lock.
 */
#pragma once

#include "lib/os/core/vector.h"
#include "lib/os/file/proc.h"

typedef PH_VECTOR(int) ph_descriptor_vector;

/*
 * Appends the kernel roots to `roots`. Returns NULL, or the reason why some cannot be read.
 * `sockets` is scratch space. Sets `handles_faults` if the program has a userfaultfd.
 */
const char *ph_kernel_roots_find(struct ph_buffer *roots, ph_descriptor_vector *sockets,
                                 bool *handles_faults);

/* Appends the value in a line of fdinfo or timers to a struct ph_buffer. Fails if it cannot. */
ph_line_visitor ph_kernel_roots_parse;

/* Judges a message queue by its POSIX status text, or by its line of /proc/sysvipc/msg. */
bool ph_queue_holds_no_pointer(struct ph_line line, uint64_t process);
