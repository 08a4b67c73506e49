/* The barrier `none`, which marks in one pause. */
#include "lib/gc/weak/weak.h"

static void mark(struct ph_mark_pause *pause) {
    struct ph_marker marker;
    if (!ph_mark_from_scratch(pause, &marker, &ph_main_mark_table))
        return;
    ph_mark_finish(&marker);
    ph_mark_pause_count_bytes(pause, &marker);
    ph_weak_process((struct ph_marking *)pause, &marker);
}

static void start(struct ph_marking *marking) {
    marking->pause.act = mark;
    marking->next = PH_STEP_PAUSE;
}

static void step(struct ph_marking *marking) {
    ph_mark_pause_run(&marking->pause);
    marking->next = PH_STEP_NONE;
}

const struct ph_mode ph_stop_the_world_mode = {start, step};
