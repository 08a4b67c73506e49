/*
 * What the kernel holds for the program and will hand back: epoll's data, timers' values, eventfd
 * counters, this thread's signal stack, and bytes waiting in pipes and sockets (peek.h). What
 * waits in a message queue cannot be seen (queues.h).
 *
 * The other threads are stopped. None of the program's descriptors is duplicated or closed, so it
 * loses no lock.
 */
#pragma once

#include "lib/os/core/metadata.h"
#include "lib/os/file/proc.h"

/*
 * Appends to `held`. NULL, or why something cannot be seen. `sockets` is working storage. In
 * passing it finds whether the program has a userfaultfd.
 */
const char *ph_kernel_roots_find(struct ph_buffer *held, struct ph_buffer *sockets,
                                 bool *handles_faults);

/* Takes one line of fdinfo or timers. False if it is malformed or memory runs out. */
bool ph_kernel_roots_parse(struct ph_buffer *held, struct ph_line line);
