/*
 * A copy of the data in epoll sets, made by redirecting libc's epoll_create and epoll_ctl. It
 * stands in for fdinfo where that is slow, as for a large set, or shows nothing, as under gVisor.
 * The copy is disguised, so it keeps no block alive unless a pause asks for it.
 *
 * Closing a descriptor removes it from a set unseen. Its data then stays until its number is
 * reused.
 */
#pragma once

#include "lib/os/core/metadata.h"

/* Call it once, while the process has one thread. */
void ph_epoll_mirror_start(void);

/* The rest is for a pause. */

/* Whether the program has made or changed a set through libc. */
bool ph_epoll_mirror_has_set(int set);

/* Whether any set has this entry. The program may change a set through a duplicate of it. */
bool ph_epoll_mirror_has_entry(int descriptor, uint64_t data);

/* Records that the mirror may stand in for a set. A new set is not trusted. */
void ph_epoll_mirror_trust(int set);
bool ph_epoll_mirror_is_trusted(int set);

/* Appends the data of all sets. Returns false if memory has run out. */
bool ph_epoll_mirror_add_data(struct ph_buffer *roots);
