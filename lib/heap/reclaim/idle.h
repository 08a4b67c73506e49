/*
 * PHALLOC_IDLE_TRIM: the background thread trims the ordinary space when the program is idle.
 *
 * It looks once in each interval while there is empty memory to return. Otherwise it sleeps with no
 * timer, until a slow path finds that there is some.
 */
#pragma once

/* At start-up, before the background thread starts. */
void ph_idle_prepare(void);
