/* The end of a marking, under any barrier: what becomes of weak links and finalizers. */
#pragma once

#include "lib/gc/barrier.h"

/* In a pause, once all that is reachable is marked: clears weak links, and makes finalizers due. */
void ph_conclude(struct ph_marking *marking, struct ph_crew *crew);

/* The part of that which leaves the links alone. False if something could not be read. */
bool ph_conclude_finalizers(struct ph_marking *marking, struct ph_crew *crew);
