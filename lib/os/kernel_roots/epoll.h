/*
 * The data in epoll sets, which Linux shows only as the text of fdinfo.
 *
 * That is slow, and holds up the set's users even outside a pause. So once a large set has been
 * seen to hold only what came through libc, its mirror (epoll_mirror.h) stands in for it.
 *
 * The kernel formats all of the text anew each time that it doubles an open file's buffer. So the
 * fdinfo of any other large set stays open, which halves the time, and later pauses read it ahead
 * in a task.
 */
#pragma once

#include "lib/os/core/metadata.h"
#include "lib/os/file/proc.h"

/* Begins a pause's reading. Returns the number of sets to pass to ph_epoll_read_ahead. */
size_t ph_epoll_begin(void);

/* Tasks may call it, for different sets. */
void ph_epoll_read_ahead(size_t index);

/* Appends a set's data to `roots`. Returns NULL, or why it cannot be seen. */
const char *ph_epoll_add_data(struct ph_buffer *roots, int set);

/* Parses a line of fdinfo. Returns the number of values stored, 0 or 1, or -1 for a bad line. */
int ph_epoll_parse(struct ph_line line, uint64_t *data);
