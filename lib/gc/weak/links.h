/* Weak links: places that a cycle clears when it finds their targets unreachable. */
#pragma once

#include "lib/mark/mark.h"

enum ph_link_strength { PH_LINK_SHORT, PH_LINK_LONG, PH_LINK_STRENGTHS };

/* These need the collector's lock. */

/* 1 if the link had a target already, 0 if not, and -1 if memory has run out. */
int ph_links_add(enum ph_link_strength life, void **link, const void *target);

/* Returns the target, or NULL. */
void *ph_links_remove(enum ph_link_strength life, void **link);

bool ph_links_exist(void);

/* In a snapshot: marks their targets. True if a link that is in live memory had an unreached one.
 */
bool ph_links_keep_targets(struct ph_marker *marker);

/* In a pause: clears and forgets the links of one life whose targets are unreached. */
void ph_links_clear(enum ph_link_strength life, const struct ph_mark_table *table);

/* When all marking is over: forgets the links that lie in garbage. */
void ph_links_forget_dead(const struct ph_mark_table *table);
