/*
 * For probes: cycles that come of the heap's growth, which unlike phalloc_gc_collect's may be minor
 * and can be taken in steps; and the proof that they ran as PHALLOC_GC_BARRIER asks.
 */
#pragma once

#include "tests/shim/support.h"

bool has_setting(const char *variable, const char *value);
bool expects_minor_cycles(void);

/* Costs no walk. A cycle counts once its marking has ended. */
uint64_t cycles_done(void);
/* Those that used the barrier that was asked for, or all if none was. */
intmax_t cycles_as_asked(void);

/* Pointer-free, and never written. */
void make_garbage(size_t bytes);

/* Ends any cycle that is under way, with all that follows its marking. */
void finish_cycle(void);

/* Returns while a new cycle is marking, which takes a barrier. */
void begin_cycle(void);

/* Runs one whole, with little room for garbage. False if it was skipped. */
bool run_paced_cycle(void);
