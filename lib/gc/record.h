/* The collector's counters and its log. It needs the collector's lock. */
#pragma once

#include "lib/base/counters.h"
#include "lib/gc/strategy.h"

/* At start-up. */
void ph_record_prepare(void);

/* A time in which the program, or a thread of it, waited. A pause is one for marking. */
void ph_record_stall(struct ph_stall stall);
void ph_record_pause(uint64_t length);
/* Processor time that was not a deputy's. */
void ph_record_work(uint64_t time);

/* Since the start of the process, deputies included. */
uint64_t ph_record_all_work(void);

/* A cycle's events, in order. It may end at a failure or a doubt. */
void ph_record_start(void);
void ph_record_failure(enum ph_barrier barrier, const char *reason);
void ph_record_doubt(struct ph_doubt doubt);
void ph_record_marking(enum ph_barrier barrier, const struct ph_marking *marking);
void ph_record_freed(size_t bytes);
struct ph_outcome ph_record_end(size_t live_bytes);
void ph_record_log(enum ph_barrier barrier, const struct ph_marking *marking, size_t goal);

/* Of the cycle under way. */
uint64_t ph_record_cycles_work(void);

/* Fills in the group `gc`. */
void ph_record_count(struct ph_counters *counters);

/* With no lock: how many cycles have run. */
uint64_t ph_cycles_done(void);
