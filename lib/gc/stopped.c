/* The barrier `none`, which marks in one pause. */
#include "lib/gc/conclude.h"

static void mark(struct ph_pause *pause) {
    struct ph_crew crew;
    if (!ph_pause_start_marking(pause, &crew, &ph_pause_chart))
        return;
    ph_mark_finish(&crew);
    ph_pause_count_reading(pause, &crew);
    ph_conclude((struct ph_marking *)pause, &crew);
}

static void start(struct ph_marking *marking) {
    marking->pause.act = mark;
    marking->next = PH_STEP_PAUSE;
}

static void step(struct ph_marking *marking) {
    ph_pause_run(&marking->pause);
    marking->next = PH_STEP_NONE;
}

const struct ph_barrier_steps ph_no_barrier = {start, step};
