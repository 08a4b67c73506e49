/*
 * Kernel roots: values that the kernel holds for the program and will hand back. They are epoll
 * data, timer values, eventfd counters, this thread's signal stack, the bytes queued in pipes and
 * sockets, and the contents of io_uring and AIO rings.
 *
 * The other threads must be stopped. None of the program's descriptors is duplicated or closed, so
 * it loses no file lock. The functions that return a string give NULL, or the reason why some roots
 * cannot be read.
 */
#pragma once

#include "lib/os/kernel_roots/descriptors.h"
#include "lib/os/kernel_roots/io_uring.h"

/* The struct starts zeroed, is never destroyed, and serves one pause after another. */
struct ph_kernel_roots {
    struct ph_descriptors descriptors;
    ph_descriptor_vector sockets; /* in which bytes may wait */
    struct ph_rings rings;
};

/*
 * Starts to watch the calls that pass the kernel what it will not show. Call it at start-up.
 * Without it, more cycles are skipped.
 */
void ph_kernel_roots_start(void);

/* The same, if it has not been done and the process still has one thread. */
void ph_kernel_roots_start_late(void);

/* Appends the roots to `values`. Sets `handles_faults` if the program has a userfaultfd. */
const char *ph_kernel_roots_find(struct ph_kernel_roots *kernel, struct ph_buffer *values,
                                 bool *handles_faults);

/* Appends the rest of them, which only the mappings lead to. */
const char *ph_kernel_roots_find_mapped(struct ph_kernel_roots *kernel, struct ph_buffer *values,
                                        const ph_mapping_vector *mappings);

/* Appends the value in a line of timers, or of an eventfd's fdinfo, to a struct ph_buffer. */
ph_line_visitor ph_kernel_roots_parse;

/* Judges a message queue by its POSIX status text, or by its line of /proc/sysvipc/msg. */
bool ph_queue_holds_no_pointer(struct ph_line line, uint64_t process);
