/* Which spans of movable blocks a cycle evacuates, and for how long a pause may move blocks. */
#pragma once

#include "policies/arithmetic.h"

#include <stdbool.h>

/* Spans are ranked by how many of this many parts are in use. */
enum { PH_OCCUPANCY_RANKS = 32 };

/* Emptying a span that is fuller than this would copy too much for what it frees. */
enum { PH_RANKS_TO_EVACUATE = PH_OCCUPANCY_RANKS / 8 * 7 };

static inline size_t ph_occupancy_rank(size_t used, size_t blocks) {
    return ph_min(used * PH_OCCUPANCY_RANKS / blocks, PH_OCCUPANCY_RANKS - 1);
}

/*
 * Returns how many bytes of holes to remove, by emptying or filling their spans. `holes` is the
 * free room in spans as a cycle begins, which allocation has had since the last cycle to fill. The
 * last evacuation had to leave `lasting` of them, beside pinned blocks or in a class's last span.
 * Nothing moves until the rest is an eighth of the live heap, and then enough does that the next
 * cycles need not.
 */
static inline size_t ph_holes_to_remove(size_t holes, size_t lasting, size_t live_bytes) {
    return ph_excess(holes, lasting) > ph_max(live_bytes / 8, PH_MIB) ? holes - live_bytes / 16 : 0;
}

/*
 * Nothing moves under snapshots, so a cycle with no barrier must take the place of one. Its pause
 * is long, so that waits until the holes are a quarter of the heap's use as a cycle begins, which
 * is about half of what is live, and until a few snapshots have passed.
 */
static inline bool ph_holes_are_worth_long_pause(size_t holes, size_t lasting, size_t used_bytes) {
    return ph_excess(holes, lasting) > ph_max(used_bytes / 4, 4 * PH_MIB);
}

enum { PH_MIN_SNAPSHOTS_PER_EVACUATION = 4 };

/* Pins do not last for ever, so those holes are tried again after this many major cycles. */
enum { PH_CYCLES_BEFORE_RETRYING = 8 };

/*
 * Returns the size of a span's remembered set. Blocks have two references or so on average, each
 * needs a note of its move, and a hash table needs room to spare. A test moves all that it can.
 */
static inline size_t ph_notes_for(size_t blocks, bool is_test) {
    return is_test ? 32 * blocks + 1024 : 6 * blocks + 64;
}

/*
 * Returns how much memory the remembered sets may take. They should hardly raise the peak, and the
 * next cycles can go on. A cycle that the program has asked for, or that takes a snapshot's place,
 * may be the last to move blocks for long.
 */
static inline size_t ph_bytes_for_notes(size_t span_bytes, bool may_be_last_for_long) {
    return ph_max(may_be_last_for_long ? span_bytes / 2 : span_bytes / 8, PH_MIB);
}

/*
 * Returns how long a pause may move blocks after its other parts have taken `spent`. It always gets
 * a little, or a heap whose pauses miss the target anyway would never be compacted.
 */
static inline uint64_t ph_time_to_move(uint64_t target, uint64_t spent) {
    return ph_max(ph_excess(target / 4 * 3, spent), ph_max(spent, target) / 8);
}
