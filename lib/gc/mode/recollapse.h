/*
 * Copy-on-write splits each huge page that the program writes during a snapshot, and small pages
 * make the next clone ten times as slow. A marker process collapses them into huge pages again.
 */
#pragma once

#include <stdbool.h>

/* Starts that job, with the collector's lock. Returns false if it is not wanted or cannot start. */
bool ph_recollapse_start(void);
