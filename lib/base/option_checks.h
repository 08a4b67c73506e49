/* Options that work only together with another. */
#pragma once

#include "lib/base/options.h"

/* Prints one line for each option that the others leave without effect. */
void ph_options_check(const struct ph_options *options);

/*
 * Returns the name of an option that is set and needs the collector, if PHALLOC_GC does not start
 * the collector; otherwise NULL. The program may start it later, so the warning waits until exit.
 */
const char *ph_option_awaiting_collector(const struct ph_options *options);
