/* The processors that the collector's tasks may use. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/*
 * Notes those that this thread may run on, for the calls below, which tasks may make too. With the
 * collector's lock, and while there is no task.
 */
void ph_processors_refresh(void);

size_t ph_processor_count(void);

/*
 * Keeps a task on the caller's processor, or off it, if that can be done. The kernel often queues
 * a task behind a running one, and moves it to an idle processor only milliseconds later.
 */
enum ph_set_affinity { PH_AFFINITY_HERE, PH_AFFINITY_ELSEWHERE };
void ph_set_affinity(int task, enum ph_set_affinity place);

/*
 * For a thread of the program that waits for a task which it has placed here: lets that run, but
 * stays in the queue. If it slept, it would wake on the processor of a thread that is stopped, and
 * the two could be left to share that until the next tick. False if it is time to sleep after all.
 * `*since` starts as 0. One thread at a time.
 */
bool ph_yield_to_task(uint64_t *since);
