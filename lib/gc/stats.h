/* The collector's counters and its log. It needs the collector's lock. */
#pragma once

#include "lib/base/counters.h"
#include "lib/gc/planner.h"

/* At start-up. */
void ph_collector_open_log(void);

/* A time in which the program, or a thread of it, waited. A pause is one for marking. */
void ph_stats_add_stall(struct ph_stall stall);
void ph_stats_add_pause(uint64_t length);
/* Processor time that was not a deputy's. */
void ph_stats_add_work(uint64_t time);

/* Since the start of the process, deputies included. */
uint64_t ph_stats_total_work(void);

/* A cycle's events, in order. It may end at a failure or a doubt. */
void ph_stats_begin_cycle(void);
void ph_stats_barrier_failed(enum ph_barrier barrier, const char *reason);
void ph_stats_cycle_skipped(struct ph_skip skip);
void ph_stats_end_marking(enum ph_barrier barrier, const struct ph_marking *marking);
void ph_stats_add_freed(size_t bytes);
struct ph_cycle_costs ph_stats_end_cycle(size_t live_bytes);
void ph_stats_log_cycle(enum ph_barrier barrier, const struct ph_marking *marking, size_t goal);

/* Of the cycle under way. */
uint64_t ph_stats_cycle_work(void);

/* Fills in the group `gc`. */
void ph_stats_read(struct ph_counters *counters);

/* With no lock: how many cycles have run. */
uint64_t ph_collector_cycles_done(void);
