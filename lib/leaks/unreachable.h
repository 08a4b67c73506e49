/* Finds the unreachable blocks without reclaiming them. */
#pragma once

#include <stdbool.h>

/* A leak is direct if no other leaked block leads to it. A cycle has one direct leak. */
typedef void ph_leak_visitor(const void *block, bool direct);

/*
 * Calls `visit` for each unreachable block from malloc, inside a pause. Returns NULL, or a
 * clause that says why the search failed, in which case the visits must be discarded.
 */
const char *ph_find_unreachable(ph_leak_visitor *visit);
