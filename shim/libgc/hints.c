/* Calls that need do nothing here. Where a program can ask what came of one, it gets the truth. */
#include "shim/libgc/internal.h"

GC_HINTS(PH_DEFINE_SETTING)

int GC_use_entire_heap;

/* phalloc chooses how many markers to use, and none of them is a thread of the program. */
int GC_parallel;

int GC_get_parallel(void) {
    return 0;
}

void GC_set_markers_count(PH_IGNORED unsigned count) {}
void GC_start_mark_threads(void) {}

/* As in bdwgc on a system that has no incremental mode. */
void GC_enable_incremental(void) {
    GC_init();
}

int GC_is_incremental_mode(void) {
    return 0;
}

int GC_incremental_protection_needs(void) {
    return 0;
}

void GC_start_incremental_collection(void) {}
void GC_end_stubborn_change(PH_IGNORED const void *block) {}
void GC_debug_end_stubborn_change(const void *block) PH_SAME_AS(GC_end_stubborn_change);

void GC_ptr_store_and_dirty(void *place, const void *value) {
    *(const void **)place = value;
}

void GC_debug_ptr_store_and_dirty(void *place, const void *value)
    PH_SAME_AS(GC_ptr_store_and_dirty);

/* Every interior pointer counts, in all memory. */
void GC_register_displacement(PH_IGNORED size_t offset) {}
void GC_debug_register_displacement(size_t offset) PH_SAME_AS(GC_register_displacement);
void GC_exclude_static_roots(PH_IGNORED void *start, PH_IGNORED void *end) {}
void GC_register_has_static_roots_callback(PH_IGNORED int (*filter)(const char *, void *, size_t)) {
}

/* fork is always handled. */
void GC_set_handle_fork(PH_IGNORED int mode) {}
void GC_atfork_prepare(void) {}
void GC_atfork_parent(void) {}
void GC_atfork_child(void) {}

/* No signal is set aside for stopping threads. */
void GC_set_suspend_signal(PH_IGNORED int number) {}
void GC_set_thr_restart_signal(PH_IGNORED int number) {}

int GC_get_suspend_signal(void) {
    return -1;
}

int GC_get_thr_restart_signal(void) {
    return -1;
}

/* Pauses are always timed. */
void GC_start_performance_measurement(void) {}

/* The call alone keeps its argument alive. */
void GC_noop1(PH_IGNORED gc_word value) {}
