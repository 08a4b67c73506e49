/*
 * Moves blocks from sparse spans to dense ones, whichever threads own them, bypassing the caches.
 *
 * Each class has a PLAN. The plan ranks the class's spans by their used blocks, and makes TARGETS
 * of as many of the fullest as could hold all those blocks. A block moves only into a target, from
 * a span that is not one. Targets then only fill and other spans only drain, so the next plan has
 * the same targets. No block moves twice, one pass is enough, and no other choice of so few spans
 * would move less.
 *
 * Both functions take NULL, a foreign pointer or a live block of any space, with no lock held.
 */
#pragma once

#include <stdbool.h>

/* Returns whether ph_defragment would try to move the block. */
bool ph_defragment_is_wanted(const void *block);

/* Moves the block if that helps, and returns where it is now. */
void *ph_defragment(void *block);
