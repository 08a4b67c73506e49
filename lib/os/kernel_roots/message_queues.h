/*
 * Message queues. Threads pass pointers through them, but a message cannot be read without being
 * taken. So one that the process may have sent is a reason to doubt.
 *
 * Each function returns NULL or that reason.
 */
#pragma once

#include "lib/os/file/proc.h"

/* Whether a regular file with no device, given its name and size, may be a POSIX queue. */
bool ph_may_be_posix_queue(struct ph_line name, uint64_t size);
const char *ph_posix_queue_check(int descriptor);

const char *ph_system_v_queues_check(void);

/* Takes a POSIX queue's status, or a line of the list of System V's queues. */
bool ph_queue_holds_no_pointer(struct ph_line line, uint64_t process);
