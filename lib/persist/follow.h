/* A tour's inner loops, which mark blocks and scan them. A failure shows in the tour's work. */
#pragma once

#include "lib/persist/tour.h"

/* Gets their memory, for a tour whose entries are drawn. */
bool ph_follow_start(struct ph_tour *tour);

/* Marks the block at a place, and leaves it to be scanned. */
void ph_follow_place(struct ph_tour *tour, size_t place);
/* Leaves a block to be scanned, and does not mark it. */
void ph_follow_block(struct ph_tour *tour, const struct ph_chart_entry *entry, size_t index);
/* Puts a slot on the work list. */
void ph_follow_slot(struct ph_tour *tour, size_t slot);

/* Marks what those lead to, until the tour's effort reaches `until`. False if work is left. */
bool ph_follow_on(struct ph_tour *tour, size_t until);

/* Turns the blocks on the stack grey, so that the work has them. */
void ph_follow_put_off(struct ph_tour *tour);
