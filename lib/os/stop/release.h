/* The tracer's jobs of letting the threads go. */
#pragma once

#include "lib/os/stop/tracer.h"

/* The last job, also after a failure. The tracer's end then lets all go at once. */
void ph_release_threads(struct ph_tracer *tracer);

/*
 * After a failure that has set `lingers`, these two take its place. The first lets the stopped
 * threads go. The second runs beside the program until every client has stopped and been let go.
 */
void ph_release_stopped_threads(struct ph_tracer *tracer);
void ph_release_late_threads(struct ph_tracer *tracer);
