/* Calls that need do nothing here. Where a program can ask what came of one, it gets the truth. */
#include "shim/libgc/internal.h"

GC_HINTS(PH_DEFINE_SETTING)

PH_DEFINE_HIDDEN_SETTING(gc_word, allocd_bytes_per_finalizer, 10000)
PH_DEFINE_HIDDEN_SETTING(int, manual_vdb_allowed, 0)
PH_DEFINE_HIDDEN_SETTING(int, max_prior_attempts, 3)
PH_DEFINE_HIDDEN_SETTING(int, rate, 10)

static unsigned long time_limit_nanoseconds;

void GC_set_time_limit_tv(struct gc_time limit) {
    GC_time_limit = limit.milliseconds;
    time_limit_nanoseconds = limit.nanoseconds;
}

struct gc_time GC_get_time_limit_tv(void) {
    return (struct gc_time){GC_time_limit, time_limit_nanoseconds};
}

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
void GC_change_stubborn(const void *block) PH_SAME_AS(GC_end_stubborn_change);
void GC_debug_change_stubborn(const void *block) PH_SAME_AS(GC_end_stubborn_change);

void GC_ptr_store_and_dirty(void *place, const void *value) {
    *(const void **)place = value;
}

void GC_debug_ptr_store_and_dirty(void *place, const void *value)
    PH_SAME_AS(GC_ptr_store_and_dirty);

/* fork is always handled. */
void GC_set_handle_fork(PH_IGNORED int mode) {}
void GC_atfork_prepare(void) {}
void GC_atfork_parent(void) {}
void GC_atfork_child(void) {}

/* Pauses are always timed. */
void GC_start_performance_measurement(void) {}

/* The call alone keeps its argument alive. */
void GC_noop1(PH_IGNORED gc_word value) {}
