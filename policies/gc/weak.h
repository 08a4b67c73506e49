/* How much weak processing a pause does, and for how long snapshots may leave links uncleared. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    /* A lower bound, in nanoseconds. It only rules out hopeless attempts. */
    PH_MIN_TIME_PER_FINALIZER = 30,
    /* The same for a stack, which takes two system calls. */
    PH_MIN_TIME_PER_STACK = 1500,
    /* Running this many quick finalizers takes a few dozen microseconds. */
    PH_MIN_FINALIZER_BATCH = 1024,
    /*
     * A million that are due are then gone after a few hundred refills, well before the next cycle.
     */
    PH_FINALIZER_BACKLOG_DIVISOR = 64,
    /* The targets of links may take up this fraction of the heap before they are worth a pause. */
    PH_SPARED_DIVISOR = 8,
    /* A few small targets may have finalizers that hold something scarce. */
    PH_MAX_SPARING_SNAPSHOTS = 16,
};

/* Returns whether to try marking from this many finalizable blocks in the time that is left. */
static inline bool ph_finalizers_may_fit(size_t count, uint64_t time) {
    return count * PH_MIN_TIME_PER_FINALIZER <= time;
}

/* Returns whether a pause should scan this many stacks, which no deadline can cut short. */
static inline bool ph_stacks_may_fit(size_t count, uint64_t target) {
    return count <= 1 + target / PH_MIN_TIME_PER_STACK;
}

/*
 * Returns how many of the finalizers that are due an allocation runs when it misses its bin. The
 * number grows with the backlog and the request, so no program can outrun its finalizers.
 */
static inline size_t ph_finalizers_per_allocation(size_t due, size_t size) {
    return PH_MIN_FINALIZER_BATCH + (due + size) / PH_FINALIZER_BACKLOG_DIVISOR;
}

/* `snapshots` in a row have spared something, and the last of them spared that many bytes. */
static inline bool ph_spared_too_much(size_t spared_bytes, size_t used_bytes, size_t snapshots) {
    return spared_bytes > used_bytes / PH_SPARED_DIVISOR || snapshots >= PH_MAX_SPARING_SNAPSHOTS;
}
