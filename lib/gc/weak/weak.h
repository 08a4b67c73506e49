/*
 * The process's weak links, finalizers, ephemerons and owned stacks, and their part in a marking.
 *
 * An EPHEMERON keeps its value alive only while both it and its key are. An owned STACK is no root,
 * and is scanned only once its owner is marked. When nothing more can be marked, SHORT links to
 * unreached blocks are set to NULL, and ephemerons with unreached keys are BROKEN. The finalizers
 * of unreached blocks then become due, and each such block and all that it leads to stays alive
 * until its finalizer has run. A LONG link is cleared only if its target is unreached after that.
 *
 * Programs read links directly, so all that a cycle clears must be cleared in one pause. The rest
 * of the work is done beside the program (rows.h).
 *
 * These functions need the collector's lock unless they say otherwise, or run in a marker process.
 */
#pragma once

#include "lib/mark/dirty_set.h"
#include "lib/mark/mark_pause.h"

/* Finalizers. */

enum ph_finalizer_order {
    PH_ANY_ORDER,
    PH_IN_ORDER, /* before the finalizers of the blocks that its own block leads to */
    PH_IN_ORDER_IGNORING_SELF,
    PH_AFTER_ALL_OTHERS, /* in order, and after those of any order whose blocks lead to its own */
};

struct ph_finalizer {
    void (*run)(void *block, void *data); /* NULL: none */
    void *data;
    enum ph_finalizer_order order;
};

/* Exchanges `*finalizer` with the block's. False, with no change, if memory has run out. */
bool ph_finalizers_swap(void *block, struct ph_finalizer *finalizer);

/* Returns how many finalizers wait to run. Takes no lock and needs none. */
size_t ph_finalizers_due(void);

/* Runs up to `limit` finalizers that are due, and returns how many. Call it with no lock. */
size_t ph_finalizers_run(size_t limit);

/* Makes every finalizer due, between cycles, and returns how many were not yet. */
size_t ph_finalizers_make_all_due(void);

/* If set, it is called for each block whose finalizer becomes due, perhaps in a pause. */
extern PH_HIDDEN void (*ph_finalizers_on_due)(void *block);

/* Links. */

enum ph_link_strength { PH_LINK_SHORT, PH_LINK_LONG, PH_LINK_STRENGTHS };

/* Returns 1 if the link had a target already, 0 if not, and -1 if memory has run out. */
int ph_links_add(enum ph_link_strength strength, void **link, const void *target);

/* Forgets a link, and returns its target, or NULL if it had none. */
void *ph_links_remove(enum ph_link_strength strength, void **link);

/* Passes a link's target on to another link. Returns 0, ENOENT or EEXIST. */
int ph_links_move(enum ph_link_strength strength, void **from, void **to);

bool ph_links_exist(void);

/* Ephemerons. These functions take the lock if they need it. */

/* The contents of a pointer-free block. A weak reference has the key alone. Both start NULL. */
struct ph_ephemeron {
    void *_Atomic key;
    void *_Atomic value;
};

/* Fills in a new ephemeron. `value` is NULL for a weak reference. False if memory has run out. */
bool ph_ephemerons_add(struct ph_ephemeron *ephemeron, void *key, void *value);

/* Returns one of an ephemeron's two words, which are NULL once it is broken. */
void *ph_ephemeron_read(const struct ph_ephemeron *ephemeron, void *const _Atomic *word);

/* Returns false, with no change, if the ephemeron is broken. */
bool ph_ephemeron_set_value(struct ph_ephemeron *ephemeron, void *value);

/* Stacks. */

/* Gives a block a stack outside the heap, or with an empty range none. False if memory ran out. */
bool ph_stacks_set(void *owner, struct ph_range stack);

/* A marking calls these, in this order. */

struct ph_weak_results {
    size_t finalizers;        /* how many became due */
    size_t finalizable_bytes; /* marked only for the sake of finalizers */
    size_t spared_bytes;      /* that a snapshot marked only because the program could read them */
    size_t released_bytes;    /* of rows, which counted as use of the heap */
    bool has_spared;          /* it kept something for that reason, though perhaps not counted */
};

void ph_weak_begin(bool is_minor);

/* Passes the program's changes to the marker. Each sync of the mark table must follow one. */
void ph_weak_hand_over(void);

/* Does so in a pause, and finds the stacks that are in use. On failure it sets `skip`. */
bool ph_weak_enter_pause(struct ph_mark_pause *pause);

/*
 * These follow a hand-over. They take the owned stacks out of some ranges, and have them scanned
 * with their owners instead. They return false if memory has run out, and the first sets `skip`.
 */
bool ph_stacks_withhold_roots(struct ph_mark_pause *pause);
bool ph_stacks_withhold_listed(struct ph_dirty_set *set, size_t *count); /* adds to the count */
bool ph_stacks_withhold_untracked(struct ph_dirty_set *set);             /* in a pause */

/* Takes the owned stacks out of normalized ranges, in a pause. False if memory has run out. */
bool ph_stacks_subtract_from(ph_range_vector *ranges);

/* The pause's `mark_more_roots`: marks the owners of the stacks that threads are running on. */
void ph_weak_mark_roots(struct ph_marker *marker);

/*
 * Marks all that is reachable. Returns false if the deadline came first. With PH_WITHIN_BUDGET, in
 * the marker process, it yields until it is done.
 */
bool ph_weak_mark(struct ph_marker *marker, uint64_t deadline);

/* Settles new rows, or all rows, in the marker process, so that the pause need not read them. */
void ph_weak_sift(struct ph_marker *marker, bool all);

/*
 * Does the weak processing, in a pause. Returns false if the cycle must be skipped, or if marking
 * from the blocks of due finalizers would take too long. That happens only with `may_defer`, and
 * once in a marking: ph_weak_mark then goes on with it, before the next sync, and the rounds
 * resume.
 */
bool ph_weak_process(struct ph_mark_pause *pause, struct ph_marker *marker, bool may_defer,
                     struct ph_weak_results *results);

/* Follows the blocks that a pause has moved, after ph_weak_process. */
void ph_weak_repair(void);

/* A `mark_more_roots` for a marking outside a cycle: marks all data and values in the tables. */
void ph_weak_mark_all(struct ph_marker *marker);

/* A snapshot calls these in place of ph_weak_process (copy.c). */

/* In the pause: `shared` is zeroed memory of this size, which the clone will share. */
size_t ph_weak_copy_size(void);
void ph_weak_copy_open(void *shared);

/* In the clone. Returns false if the cycle must be skipped. */
bool ph_weak_copy_process(struct ph_mark_pause *pause, struct ph_marker *marker,
                          struct ph_weak_results *results);

/* In the program, once the clone has succeeded. */
void ph_weak_copy_commit(struct ph_weak_results *results);

/* Before the shared memory is unmapped, whatever has become of the clone. */
void ph_weak_copy_close(void);
