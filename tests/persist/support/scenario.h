/*
 * A scenario: random commits, snapshots and checkpoints on one pager, with a model of what it
 * holds.
 *
 * At every write and sync the file is looked at as a power cut could leave it, and must be exactly
 * the last state that was acknowledged or one in flight. Now and then the power does fail, or the
 * process is killed, and the scenario goes on from what is found. Any mismatch aborts.
 */
#pragma once

#include "lib/persist/pager/pager.h"

struct scenario {
    uint64_t seed;
    size_t steps, pages;
    size_t cuts_per_call;
    size_t crash_odds; /* one call in this many is the last; 0: none */
    bool aims_at_wal;  /* cuts and crashes come only as the log is synced, or soon after */
    bool has_readers;  /* which come, refresh and go, and must never see their pages change */
    size_t fail_at;    /* see struct disk */
    int code;
    const char *skipped_sync; /* the syncs that are for this do nothing */
};

/* They add up from one scenario to the next. */
struct totals {
    size_t states, crashes, failures, checkpoints, half_checkpoints, restores, refreshes;
    const char *syncs[16]; /* what they were for, each once */
};

extern struct totals totals;

void run_scenario(struct scenario scenario);
