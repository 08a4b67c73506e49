/*
 * After a snapshot, each huge page that the program wrote to is 512 small ones, and the next clone
 * would take ten times as long. A deputy puts them together again.
 */
#pragma once

#include <stdbool.h>

/* With the collector's lock. False if there is no such job. */
bool ph_recollapse_start(void);
