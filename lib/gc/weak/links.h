/*
 * The process's weak links: pointers that a cycle sets to NULL when their targets are unreachable.
 * These functions need the collector's lock.
 */
#pragma once

#include "lib/mark/mark.h"

/* A short link is cleared before its target's finalizer runs, and a long one only afterwards. */
enum ph_link_strength { PH_LINK_SHORT, PH_LINK_LONG, PH_LINK_STRENGTHS };

/* Returns 1 if the link had a target already, 0 if not, and -1 if memory has run out. */
int ph_links_add(enum ph_link_strength strength, void **link, const void *target);

/* Forgets a link, and returns its target, or NULL if it had none. */
void *ph_links_remove(enum ph_link_strength strength, void **link);

bool ph_links_exist(void);

/* Marks every target, in a snapshot. Returns whether a link in live memory had an unreached one. */
bool ph_links_keep_targets(struct ph_marker *marker);

/* Clears and forgets the links of one strength whose targets are unreached, in a pause. */
void ph_links_clear(enum ph_link_strength strength, const struct ph_mark_table *table);

/* Forgets the links that lie in garbage, once all marking is over. */
void ph_links_forget_dead(const struct ph_mark_table *table);
