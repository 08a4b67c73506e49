/*
 * A copy of the data in epoll sets, made as the calls pass through libc (libc_calls.h). It
 * stands in for fdinfo where that is slow, as for a large set, or shows nothing, as under gVisor.
 * The copy is disguised, so it keeps no block alive unless a pause asks for it.
 *
 * Closing a descriptor removes it from a set unseen. Its data then stays until its number is
 * reused.
 */
#pragma once

#include "lib/os/core/metadata.h"

#include <sys/epoll.h>

/* Takes and returns the result of the program's epoll_create. */
int ph_epoll_mirror_begin_set(int set);

/* Makes the program's call of epoll_ctl. */
typedef int ph_epoll_control(int set, int operation, int descriptor, struct epoll_event *event);
int ph_epoll_mirror_control(ph_epoll_control *next, int set, int operation, int descriptor,
                            struct epoll_event *event);

/* Says that the program may have changed sets before the calls were redirected. */
void ph_epoll_mirror_note_late_start(void);

/* The rest is for a pause. */

/* Whether the program has used a set through libc, and was watched all the while. */
bool ph_epoll_mirror_has_set(int set);

/* Whether any set has this entry. The program may change a set through a duplicate of it. */
bool ph_epoll_mirror_has_entry(int descriptor, uint64_t data);

/* Records that the mirror may stand in for a set. A new set is not trusted. */
void ph_epoll_mirror_trust(int set);
bool ph_epoll_mirror_is_trusted(int set);

/* Appends the data of all sets. Returns false if memory has run out. */
bool ph_epoll_mirror_add_data(struct ph_buffer *roots);
