/*
 * The process-wide locks of the layers above the heap, one for each job. They are defined this low
 * because fork must hold them all. lock.h gives their order.
 */
#pragma once

#include "lib/os/core/lock.h"

/* Serialises the opening and closing of persistent heaps. */
extern PH_HIDDEN struct ph_lock ph_heap_files_lock;

/* Guards the collector's cycle, its finalizers and its weak links. */
extern PH_HIDDEN struct ph_lock ph_collector_lock;

/* Each of these guards one job's tables. A pause holds them too, so it may use the tables. */
extern PH_HIDDEN struct ph_lock ph_options_lock; /* the options that change at run time */
extern PH_HIDDEN struct ph_lock ph_stacks_lock;  /* call stacks and allocation sites */
extern PH_HIDDEN struct ph_lock ph_samples_lock; /* the heap profile's samples */
