/*
 * When a persistent heap runs a checkpoint, and when it spills its private copies of pages.
 *
 * A checkpoint writes each page once however often it was logged, so a long WAL saves writing, and
 * costs disk space and time in recovery. A spill needs a checkpoint, and costs a fault for each
 * page that is used again.
 */
#pragma once

#include "policies/arithmetic.h"

#include <stdbool.h>

/* Recovery reads the whole WAL: this is about a second's work on a slow disk. */
#define PH_MAX_WAL_BYTES (256 * PH_MIB)
/* This keeps the syncs of checkpoints a small share of all syncs. */
#define PH_MIN_WAL_BYTES (8 * PH_MIB)

/*
 * The WALs and the double-write area together are to take no more than the heap itself, or 64 MiB.
 * Beside readers there are two, which also grow while a checkpoint waits.
 */
static inline size_t ph_wal_limit(size_t heap_bytes, bool has_readers) {
    return ph_min(ph_clamp(2 * heap_bytes, PH_MIN_WAL_BYTES, PH_MAX_WAL_BYTES),
                  ph_max(heap_bytes, 64 * PH_MIB) / (has_readers ? 4 : 2));
}

struct ph_wal_usage {
    size_t heap_bytes, wal_bytes;
    size_t index_bytes;  /* the memory that its index takes, differences included */
    size_t freed_bytes;  /* that a checkpoint would give back to the file system */
    size_t logged_bytes; /* of the pages that a checkpoint would write, and that opening reads */
};

/* Each reader has its own copy of every logged page, so they get fewer. */
static inline bool ph_checkpoint_is_due(struct ph_wal_usage usage, bool has_readers) {
    return usage.wal_bytes >= ph_wal_limit(usage.heap_bytes, has_readers) ||
           usage.index_bytes >= PH_MAX_WAL_BYTES ||
           usage.logged_bytes >= PH_MAX_WAL_BYTES * (has_readers ? 1 : 4) ||
           usage.freed_bytes >= ph_max(PH_MIN_WAL_BYTES, usage.heap_bytes / 8);
}

/*
 * Reading a page applies all its differences, and 64 of those take about as long as writing it
 * whole. They are held in memory, which must stay bounded while a reader puts checkpoints off.
 */
static inline bool ph_may_log_difference(size_t earlier_differences, size_t index_bytes) {
    return earlier_differences < 64 && index_bytes < 2 * PH_MAX_WAL_BYTES;
}

/* On tmpfs, freed pages go back only in a spill, whose cost goes by the size of the heap. */
static inline bool ph_is_worth_remapping(size_t freed_bytes, size_t heap_bytes) {
    return freed_bytes > heap_bytes / 16;
}

/* A commit may copy as much again as the budget, and the kernel's cache needs room too. */
static inline size_t ph_default_budget(size_t memory_limit) {
    return memory_limit / 4;
}

/* The collector reads every private copy in each cycle. */
static inline size_t ph_budget_beside_collector(size_t budget) {
    return ph_min(budget, 32 * PH_MIB);
}

/* The WAL index has a budget of its own, as large as that for private copies. */
static inline bool ph_index_is_over_budget(size_t index_bytes, size_t budget) {
    return index_bytes > ph_max(budget, PH_MIN_WAL_BYTES);
}

/* Without a write tracker each commit reads every private copy, until a spill gives them up. */
static inline bool ph_rescans_cost_more(size_t wasted_bytes, size_t private_bytes) {
    return wasted_bytes >= PH_MIN_WAL_BYTES + 2 * private_bytes;
}

/* Returns the least time in which a program could fill `room`, as an interval to check at. */
static inline uint64_t ph_time_to_fill(size_t room) {
    const size_t bytes_per_nanosecond = 16; /* about what memory can be written at */
    return ph_clamp(room / bytes_per_nanosecond, PH_MILLISECOND, 100 * PH_MILLISECOND);
}

/* A reader that awaits a commit polls: at once while commits come quickly, and cheaply when not. */
static inline uint64_t ph_poll_interval(uint64_t waited) {
    return ph_clamp(waited / 4, PH_MILLISECOND / 10, 5 * PH_MILLISECOND);
}
