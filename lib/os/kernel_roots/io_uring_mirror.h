/*
 * A mirror of the requests that are in flight on each io_uring, since Linux shows nothing of them.
 * It reads a ring's queues around the calls that enter it (io_uring_calls.h): a submission adds its
 * user_data and the addresses that it names (requests.h), and its last completion takes them out.
 *
 * A missed completion only keeps blocks. A missed submission shows in the kernel's count, and the
 * ring is then no longer mirrored. Any thread may call these functions. None changes errno.
 */
#pragma once

#include "lib/os/core/metadata.h"

#include <stdatomic.h>
#include <stdbool.h>

enum { PH_MAX_MIRRORED_RINGS = 1024 };

/* Where the program has mapped a ring. */
struct ph_queues {
    int descriptor;
    uint32_t flags; /* of io_uring_setup */
    uint32_t sq_entries, cq_entries;
    const _Atomic uint32_t *sq_head; /* its address identifies the ring */
    const _Atomic uint32_t *cq_head, *cq_tail;
    const uint32_t *sq_array; /* NULL if entries are submitted in order */
    const char *sqes, *cqes;
};

/* Adds the entries that are about to be submitted, up to the position `end`. */
void ph_mirror_submissions(const struct ph_queues *queues, uint32_t end);

void ph_mirror_completions(const struct ph_queues *queues);

/* Call it when a ring is about to be unmapped, or a new one has taken its address. */
void ph_mirror_forget(const _Atomic uint32_t *sq_head);

/*
 * For a pause: whether the mirror has seen all that the kernel has `consumed`, of the ring whose
 * submission queue is in `mapping`.
 */
bool ph_mirror_is_complete(struct ph_range mapping, uint32_t consumed);
