/*
 * Moves blocks from sparse spans to dense ones, whichever threads own them, past every cache.
 *
 * A class has a PLAN: its spans are ranked by their used blocks, and as many of the first as could
 * hold all those blocks are KEEPERS. A block moves only from another span to a keeper. Keepers then
 * only rise and the others only fall, so the next plan has the same keepers: no block moves twice,
 * one pass is enough, and no other choice of so few spans would move less.
 *
 * Both functions take NULL, a foreign pointer or a live block of any space, with no lock held.
 */
#pragma once

#include <stdbool.h>

bool ph_defragment_is_wanted(const void *block);

/* Returns where the block is now. */
void *ph_defragment(void *block);
