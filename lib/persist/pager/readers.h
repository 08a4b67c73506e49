/*
 * How readers and checkpoints keep out of each other's way.
 *
 * The header counts PHASES. In an even one the file has one WAL. Sealing that starts an odd one, in
 * which transactions go to a second WAL, and copying the sealed WAL to the base pages starts the
 * next even one. A reader is in the phase whose header it has read, and shares one of two locks, by
 * the phase's parity. The writer leaves a phase only when no reader is left in the one before:
 *
 *   - To seal, it takes over the stream of the WAL that was sealed last. Only the readers of the
 *     odd phase before have that in their index.
 *   - To copy, it overwrites base pages. The readers of this odd phase have read the whole sealed
 *     WAL, so they use none of the bytes that change. Those of the phase before may.
 *
 * So a reader is never more than one phase behind, and readers that come and go, or that refresh,
 * hold up no checkpoint for long. A forked child counts as a reader.
 */
#pragma once

#include "lib/persist/pager/pager.h"

static inline uint64_t ph_readers_lock(uint64_t phase) {
    return PH_LOCK_READERS + phase % 2;
}

/* Takes a reader's lock for the current phase. It reads the header, which may move on by one. */
bool ph_readers_join(struct ph_pager *pager);

/*
 * Exchanges a reader's lock for that of its session's phase. Without it, the old one is safe too.
 */
void ph_readers_move_on(struct ph_pager *pager);

/* The rest is for the writer. */

/* EAGAIN: a reader may still be in the phase before this one. */
bool ph_readers_have_moved_on(struct ph_pager *pager);

/* If it is sure that there is no reader, makes new ones wait until ph_readers_admit. */
bool ph_readers_exclude(struct ph_pager *pager);
void ph_readers_admit(struct ph_pager *pager);

bool ph_readers_may_exist(struct ph_pager *pager);
