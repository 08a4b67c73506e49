/* Options that work only together with another. */
#pragma once

#include "lib/base/options.h"

/* Prints one line for each option that the others leave without effect. */
void ph_options_check(const struct ph_options *options);

/*
 * The name of an option that asks the collector for a log or a check, if PHALLOC_GC does not start
 * the collector; or NULL. The program may start it, so only its exit shows whether that was in
 * vain.
 */
const char *ph_option_awaiting_collector(const struct ph_options *options);
