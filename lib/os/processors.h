/* The processors that the collector's tasks may use. */
#pragma once

#include <stddef.h>

/*
 * Notes those that this thread may run on, for the calls below, which tasks may make too. With the
 * collector's lock, and while there is no task.
 */
void ph_processors_look(void);

size_t ph_processor_count(void);

/*
 * Keeps a task on the caller's processor, or off it, if that can be done. The kernel often queues
 * a task behind a running one, and moves it to an idle processor only milliseconds later.
 */
enum ph_place { PH_PLACE_HERE, PH_PLACE_ELSEWHERE };
void ph_place(int task, enum ph_place place);
