/* The end of a marking, under any barrier: what becomes of weak links and finalizers. */
#pragma once

#include "lib/gc/mode/marking.h"

/* In a pause, once all that is reachable is marked: clears weak links, and makes finalizers due. */
void ph_weak_process(struct ph_marking *marking, struct ph_marker *marker);

/* The part of that which leaves the links alone. False if something could not be read. */
bool ph_weak_process_finalizers(struct ph_marking *marking, struct ph_marker *marker);
