/*
 * PHALLOC_IDLE_TRIM: the background thread trims the primary space when the program is idle.
 *
 * The thread checks for idleness once in each interval while there is free memory to return.
 * Otherwise it sleeps with no timer, until a slow path finds that there is some.
 */
#pragma once

/* Adds the job if the option is set. Call this before the background thread starts. */
void ph_idle_prepare(void);
