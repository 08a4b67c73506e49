/*
 * Lists the data segments of the executable and its libraries, in a pause.
 *
 * dl_iterate_phdr will not do: a stopped thread may hold its lock, and a list made before the pause
 * could lack a library that has been loaded since. So this follows the list that the loader keeps
 * for debuggers, and trusts of it only what the mappings confirm.
 */
#pragma once

#include "lib/os/vm/maps.h"

/* Returns false to stop the listing, which then fails. The executable's name is empty. */
typedef bool ph_segment_visitor(void *context, const char *name, struct ph_range segment);

/* Visits each writable segment, less what the loader has made read-only. */
bool ph_visit_data_segments(const ph_mapping_vector *mappings, ph_segment_visitor *visit,
                            void *context);
