/* The barrier `dirty-pages`, which marks beside the program. dirty_pages.c gives the algorithm. */
#pragma once

#include "lib/gc/mode/marking.h"
#include "lib/gc/mode/tracking.h"
#include "lib/mark/dirty_set.h"

/* Starts zeroed. While the marker process has a job, all but `tracking` belongs to it. */
struct ph_dirty_pages {
    struct ph_tracking tracking;
    struct ph_dirty_set dirty_set;
    struct ph_metadata_mapping marker; /* holds a struct ph_marker, which must not be in a root */
    bool has_marks;                    /* the mark table is as a finished marking left it */

    /* Of the marking that is under way. */
    struct ph_rounds {
        enum {
            PH_OPENING,    /* a pause must open the tracker */
            PH_PRESYNCING, /* new blocks enter the table before the first round */
            PH_CLEANING,
            PH_SYNCING,  /* and then scanning */
            PH_STOPPING, /* the next round is made in a pause */
        } stage;
        uint64_t pause_target;
        bool is_initial;    /* this is the first round of a major cycle */
        bool is_leftover;   /* this round scans what a pause had no time for */
        bool cannot_read;   /* the marker process could not open the memory */
        size_t synced_to;   /* a slice */
        size_t pauses;      /* that have tried to finish */
        size_t root_bytes;  /* that the initial round read */
        size_t dirty_bytes; /* that earlier rounds have scanned */
        uint64_t last_time; /* the processor time of the last scan */
        uint64_t stopped_at;
    } rounds;
};

void ph_dirty_pages_start(struct ph_marking *marking, struct ph_dirty_pages *state);
