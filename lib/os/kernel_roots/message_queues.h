/*
 * Detects message queues that may hold the program's pointers. A message cannot be read without
 * being dequeued, so any that this process may have sent makes the roots incomplete.
 *
 * The checks return NULL, or that reason.
 */
#pragma once

#include "lib/os/file/proc.h"

/* Whether a regular file with no device, given its name and size, may be a POSIX queue. */
bool ph_may_be_posix_queue(struct ph_line name, uint64_t size);
const char *ph_posix_queue_check(int descriptor);

const char *ph_system_v_queues_check(void);

/* Parses a POSIX queue's status, or a line of /proc/sysvipc/msg. */
bool ph_queue_holds_no_pointer(struct ph_line line, uint64_t process);
