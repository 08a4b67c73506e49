/* The barrier `none`: the whole marking happens in one pause, or is dropped at its deadline. */
#include "lib/base/options.h"
#include "lib/gc/mode/marking.h"

static void mark_in_pause(struct ph_mark_pause *pause) {
    struct ph_marking *marking = ph_marking_of(pause);
    struct ph_marker marker;
    if (!ph_weak_enter_pause(pause) || !ph_stacks_withhold_roots(pause) ||
        !ph_mark_begin_from_scratch(pause, &marker, &ph_main_mark_table))
        return;
    const uint64_t deadline =
        marking->has_deadline ? ph_mark_pause_deadline(pause, ph_options.gc_pause) : PH_NO_DEADLINE;
    marking->missed_deadline = !ph_weak_mark(&marker, deadline);
    if (marking->missed_deadline)
        return;
    ph_mark_pause_count_bytes(pause, &marker);
    if (ph_weak_process(pause, &marker, false, &marking->weak) &&
        ph_evacuate(pause, marker.table, marking->has_deadline))
        marking->table = marker.table;
}

static void step(struct ph_marking *marking) {
    ph_mark_pause_run(&marking->pause);
    marking->next = PH_STEP_NONE;
}

void ph_stop_the_world_start(struct ph_marking *marking) {
    ph_weak_begin(false);
    marking->pause.on_roots_found = mark_in_pause;
    marking->step = step;
    marking->next = PH_STEP_PAUSE;
}
