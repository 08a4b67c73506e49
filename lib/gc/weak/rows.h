/*
 * The tables of weak links, finalizers, ephemerons and stacks: hash tables of rows that the marker
 * can read while the program changes them.
 *
 * A row never moves during a marking, and its state is a few bits beside it. The program writes
 * some of those bits, under the collector's lock, and whoever marks writes the others. A HAND-OVER,
 * made while nothing marks, passes the program's changes to the marker. The marker SETTLES a row
 * once the blocks that it names are marked, so a pause reads only the rows that are new or dying.
 *
 * The marker may meet a row that the program is rewriting, and see old and new words together. That
 * does no harm: at worst it marks too much, and the next hand-over has it read the row again.
 */
#pragma once

#include "lib/base/bitmap.h"
#include "lib/os/core/metadata.h"
#include "policies/arithmetic.h"

/* Each table's rows begin with this. */
struct ph_weak_row {
    void *key;
    void *value;
    uint32_t bucket,
        next; /* the first row of a chain, and the next in this row's; counted from 1 */
};

enum ph_weak_state {
    /* The program's. */
    PH_ROW_USED,
    PH_ROW_DUE,     /* a finalizer that waits to run, which only ph_weak_find_due finds */
    PH_ROW_CHANGED, /* since the last hand-over */
    /* The marker's. */
    PH_ROW_PENDING, /* not settled */
    PH_ROW_FRESH,   /* pending, and not yet read */
    PH_ROW_ENDED,   /* this marking has found its block unreachable */
    PH_ROW_MOVABLE, /* it may name a block that this marking may move */
    PH_ROW_STATES,
};

/* The states of 64 rows. */
struct ph_weak_group {
    uint64_t bits[PH_ROW_STATES];
};

/* Each part of a table has twice the groups of the one before it. */
enum { PH_FIRST_PART_GROUPS = 16, PH_WEAK_PARTS = 22 };

/* A table starts zeroed and is never destroyed. */
struct ph_weak_table {
    size_t row_size;
    size_t count;         /* of used rows */
    size_t groups;        /* in all */
    size_t handed_groups; /* as of the last hand-over */
    size_t cursor;        /* the group in which to look for a free row */
    size_t charged_bytes; /* that count as use of the heap */

    struct ph_metadata_mapping parts[PH_WEAK_PARTS]; /* a part's groups, and then its rows */
};

/* A row and its state. `row` is NULL if there is none. */
struct ph_weak_place {
    struct ph_weak_row *row;
    struct ph_weak_group *group;
    size_t index;
};

static inline struct ph_weak_place ph_weak_place(const struct ph_weak_table *table, size_t index) {
    const size_t biased = index + (size_t)PH_FIRST_PART_GROUPS * PH_WORD_BITS;
    const size_t part = ph_log2(biased / PH_FIRST_PART_GROUPS / PH_WORD_BITS);
    const size_t groups = (size_t)PH_FIRST_PART_GROUPS << part;
    const size_t within = biased - groups * PH_WORD_BITS;
    struct ph_weak_group *first = table->parts[part].data;
    return (struct ph_weak_place){(void *)((char *)(first + groups) + within * table->row_size),
                                  first + within / PH_WORD_BITS, index};
}

static inline struct ph_weak_group *ph_weak_group(const struct ph_weak_table *table, size_t group) {
    return ph_weak_place(table, group * PH_WORD_BITS).group;
}

/* Reads a word that the program may be writing. */
#define ph_weak_load(word) __atomic_load_n(&(word), __ATOMIC_RELAXED)

static inline bool ph_weak_is(struct ph_weak_place place, enum ph_weak_state state) {
    return ph_weak_load(place.group->bits[state]) & ph_bit(place.index);
}

static inline void ph_weak_set(struct ph_weak_place place, enum ph_weak_state state, bool value) {
    uint64_t *bits = &place.group->bits[state];
    *bits = value ? *bits | ph_bit(place.index) : *bits & ~ph_bit(place.index);
}

/* These need the collector's lock. */

struct ph_weak_place ph_weak_find(const struct ph_weak_table *table, const void *key);
struct ph_weak_place ph_weak_find_due(const struct ph_weak_table *table, const void *key);

/*
 * Returns the key's row for the caller to fill in, and whether it had one. Returns no row if memory
 * has run out. `row_size` is the same in every call for a table.
 */
struct ph_weak_place ph_weak_put(struct ph_weak_table *table, size_t row_size, void *key,
                                 bool *existed);

void ph_weak_remove(struct ph_weak_table *table, struct ph_weak_place place);

/* Gives a row another key. */
void ph_weak_rekey(struct ph_weak_table *table, struct ph_weak_place place, void *key);

/* These also need that nothing marks. */

/* Readies a table for a marking, and shrinks it if it is mostly empty. */
void ph_weak_table_begin(struct ph_weak_table *table, bool is_minor);

/* Makes the changed rows pending, or with `all` every row. Returns at least how many now are. */
size_t ph_weak_table_hand_over(struct ph_weak_table *table, bool all);

/* Removes the ended rows, but not those that have changed since they were handed over. */
void ph_weak_table_remove_ended(struct ph_weak_table *table);

/* A walk over the rows that were handed over and have some state. */
struct ph_weak_walk {
    const struct ph_weak_table *table;
    enum ph_weak_state state;
    bool yields; /* it runs in the marker process */
    size_t next_group;
    uint64_t left; /* in the current group */
    struct ph_weak_place first, place;
};

/* Goes on to the next group that has such rows. False at the end. */
bool ph_weak_next_group(struct ph_weak_walk *walk);

static inline bool ph_weak_next_row(struct ph_weak_walk *walk) {
    if (!walk->left && !ph_weak_next_group(walk))
        return false;
    const size_t bit = ph_lowest_bit(walk->left);
    walk->left &= walk->left - 1;
    walk->place =
        (struct ph_weak_place){(void *)((char *)walk->first.row + bit * walk->table->row_size),
                               walk->first.group, walk->first.index + bit};
    return true;
}

/* Sets `walk.place` to each such row in turn. */
#define PH_FOR_EACH_WEAK_ROW(walk, of_table, in_state, must_yield)                       \
    for (struct ph_weak_walk(                                                            \
             walk) = {.table = (of_table), .state = (in_state), .yields = (must_yield)}; \
         ph_weak_next_row(&(walk));)
