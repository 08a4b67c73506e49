/*
 * Linear hashing with chains. There are as many buckets as rows, and each new group splits 64 of
 * them, so no call ever rehashes the table. A row that is removed stays in its chain until it is
 * used again, so removing costs one bit.
 */
#include "lib/gc/weak/rows.h"

#include "lib/heap/thread/thread.h"
#include "lib/os/process/marker_process.h"

#include <string.h>

enum {
    /* A table grows while under this fraction of it is free, and shrinks once as little is used. */
    SLACK_DIVISOR = 8,
    /* Reading the rows of this many groups takes a few dozen microseconds. */
    GROUPS_PER_YIELD = 128,
};

/* The heap's use, which all threads share, learns of rows in amounts of this size. */
#define CHARGE_UNIT (64 * PH_KIB)

static size_t capacity(const struct ph_weak_table *table) {
    return table->groups * PH_WORD_BITS;
}

static struct ph_weak_row *row_at(const struct ph_weak_table *table, size_t index) {
    return ph_weak_place(table, index).row;
}

/* Rows count as use of the heap, so that they bring on cycles and earn them headroom. */
static void set_count(struct ph_weak_table *table, size_t count) {
    table->count = count;
    const size_t bytes = count * table->row_size;
    if (ph_max(bytes, table->charged_bytes) - ph_min(bytes, table->charged_bytes) < CHARGE_UNIT)
        return;
    ph_add(&ph_primary_space.small_bytes, bytes - table->charged_bytes);
    table->charged_bytes = bytes;
}

/* Chains. */

/* Keys in one page get neighbouring buckets, since programs register arrays of links in order. */
PH_INLINE uint32_t *bucket_of(const struct ph_weak_table *table, const void *key) {
    const uintptr_t address = (uintptr_t)key;
    const size_t hash =
        address / sizeof(void *) + ((address >> 12) * UINT64_C(0x9e3779b97f4a7c15) >> 32);
    const size_t mask = ph_bits_below(ph_log2(capacity(table) - 1) + 1);
    return &row_at(table, hash & ((hash & mask) < capacity(table) ? mask : mask / 2))->bucket;
}

static void chain(struct ph_weak_place place, uint32_t *bucket) {
    place.row->next = *bucket;
    *bucket = (uint32_t)place.index + 1;
}

/* A row is in a chain if it has a key. */
PH_INLINE void unchain(struct ph_weak_table *table, struct ph_weak_place place) {
    if (!place.row->key)
        return;
    uint32_t *link = bucket_of(table, place.row->key);
    while (*link != place.index + 1)
        link = &row_at(table, *link - 1)->next;
    *link = place.row->next;
}

PH_INLINE struct ph_weak_place search(const struct ph_weak_table *table, uint32_t first,
                                      const void *key, bool is_due) {
    for (uint32_t next = first; next;) {
        const struct ph_weak_place place = ph_weak_place(table, next - 1);
        if (place.row->key == key && ph_weak_is(place, PH_ROW_USED) &&
            ph_weak_is(place, PH_ROW_DUE) == is_due)
            return place;
        next = place.row->next;
    }
    return (struct ph_weak_place){0};
}

struct ph_weak_place ph_weak_find(const struct ph_weak_table *table, const void *key) {
    return search(table, table->count ? *bucket_of(table, key) : 0, key, false);
}

struct ph_weak_place ph_weak_find_due(const struct ph_weak_table *table, const void *key) {
    return search(table, table->count ? *bucket_of(table, key) : 0, key, true);
}

/* Growing. */

static void split(struct ph_weak_table *table, uint32_t *bucket) {
    uint32_t next = *bucket;
    *bucket = 0;
    while (next) {
        const struct ph_weak_place place = ph_weak_place(table, next - 1);
        next = place.row->next;
        chain(place, bucket_of(table, place.row->key));
    }
}

static size_t part_of(size_t group) {
    return ph_log2(group / PH_FIRST_PART_GROUPS + 1);
}

static bool add_group(struct ph_weak_table *table) {
    const size_t part = part_of(table->groups), first = capacity(table);
    const size_t group_size = sizeof(struct ph_weak_group) + PH_WORD_BITS * table->row_size;
    if (part == PH_WEAK_PARTS ||
        !ph_metadata_grow(&table->parts[part], group_size * PH_FIRST_PART_GROUPS << part))
        return false;
    const struct ph_weak_place place = ph_weak_place(table, first);
    *place.group = (struct ph_weak_group){0};
    memset(place.row, 0, PH_WORD_BITS * table->row_size);
    table->groups++;
    for (size_t index = 0; first && index < PH_WORD_BITS; index++)
        split(table, &row_at(table, first - ph_bit(ph_log2(first)) + index)->bucket);
    return true;
}

/* Next fit. The slack bounds the search: each lap over the table finds that many free rows. */
static struct ph_weak_place find_free(struct ph_weak_table *table) {
    for (;; table->cursor++) {
        if (table->cursor == table->groups) {
            const size_t free = capacity(table) - table->count;
            if (free > capacity(table) / SLACK_DIVISOR || !add_group(table)) {
                if (!free)
                    return (struct ph_weak_place){0};
                table->cursor = 0;
            }
        }
        const uint64_t free = ~ph_weak_group(table, table->cursor)->bits[PH_ROW_USED];
        if (free)
            return ph_weak_place(table, table->cursor * PH_WORD_BITS + ph_lowest_bit(free));
    }
}

void ph_weak_rekey(struct ph_weak_table *table, struct ph_weak_place place, void *key) {
    unchain(table, place);
    place.row->key = key;
    chain(place, bucket_of(table, key));
    ph_weak_set(place, PH_ROW_CHANGED, true);
}

struct ph_weak_place ph_weak_put(struct ph_weak_table *table, size_t row_size, void *key,
                                 bool *existed) {
    if (PH_UNLIKELY(!table->groups)) {
        table->row_size = row_size;
        if (!add_group(table))
            return (struct ph_weak_place){0};
    }
    const size_t groups = table->groups;
    uint32_t *bucket = bucket_of(table, key);
    struct ph_weak_place place = search(table, *bucket, key, false);
    *existed = place.row;
    if (!place.row) {
        place = find_free(table);
        if (!place.row)
            return place;
        unchain(table, place);
        place.row->key = key;
        chain(place, table->groups == groups ? bucket : bucket_of(table, key));
        ph_weak_set(place, PH_ROW_USED, true);
        set_count(table, table->count + 1);
    }
    ph_weak_set(place, PH_ROW_CHANGED, true);
    return place;
}

void ph_weak_remove(struct ph_weak_table *table, struct ph_weak_place place) {
    ph_weak_set(place, PH_ROW_USED, false);
    ph_weak_set(place, PH_ROW_DUE, false);
    ph_weak_set(place, PH_ROW_CHANGED, true);
    set_count(table, table->count - 1);
}

/* Markings. */

/* Packs the used rows at the start, and rebuilds the chains. It leaves the marker's bits stale. */
static void shrink(struct ph_weak_table *table) {
    size_t count = 0;
    table->handed_groups = table->groups;
    PH_FOR_EACH_WEAK_ROW (walk, table, PH_ROW_USED, false) {
        const struct ph_weak_place to = ph_weak_place(table, count++);
        memmove(to.row, walk.place.row, table->row_size);
        ph_weak_set(to, PH_ROW_DUE, ph_weak_is(walk.place, PH_ROW_DUE));
    }
    table->groups = count / PH_WORD_BITS + 1;
    table->cursor = 0;
    for (size_t part = part_of(table->groups - 1) + 1; part < PH_WEAK_PARTS; part++)
        ph_metadata_unmap(&table->parts[part]);
    for (size_t index = 0; index < capacity(table); index++) {
        const struct ph_weak_place place = ph_weak_place(table, index);
        place.row->bucket = 0;
        ph_weak_set(place, PH_ROW_USED, index < count);
        if (index >= count) {
            place.row->key = NULL;
            ph_weak_set(place, PH_ROW_DUE, false);
        }
    }
    for (size_t index = 0; index < count; index++)
        chain(ph_weak_place(table, index), bucket_of(table, row_at(table, index)->key));
}

void ph_weak_table_begin(struct ph_weak_table *table, bool is_minor) {
    /* A minor cycle starts from the last one's marks, so what was settled still is. */
    if (is_minor)
        return;
    if (table->groups > PH_FIRST_PART_GROUPS && table->count < capacity(table) / SLACK_DIVISOR)
        shrink(table);
    ph_weak_table_hand_over(table, true);
}

size_t ph_weak_table_hand_over(struct ph_weak_table *table, bool all) {
    size_t pending_groups = 0;
    table->handed_groups = table->groups;
    for (size_t group = 0; group < table->groups; group++) {
        uint64_t *bits = ph_weak_group(table, group)->bits;
        const uint64_t handed = all ? UINT64_MAX : bits[PH_ROW_CHANGED];
        if (!(handed | bits[PH_ROW_PENDING] | bits[PH_ROW_ENDED]))
            continue;
        bits[PH_ROW_PENDING] = (bits[PH_ROW_PENDING] | handed) & bits[PH_ROW_USED];
        bits[PH_ROW_FRESH] = (bits[PH_ROW_FRESH] | handed) & bits[PH_ROW_PENDING];
        bits[PH_ROW_MOVABLE] = (bits[PH_ROW_MOVABLE] | handed) & bits[PH_ROW_USED];
        bits[PH_ROW_CHANGED] = bits[PH_ROW_ENDED] = 0;
        pending_groups += bits[PH_ROW_PENDING] != 0;
    }
    return ph_min(pending_groups * PH_WORD_BITS, table->count);
}

void ph_weak_table_remove_ended(struct ph_weak_table *table) {
    size_t count = table->count;
    for (struct ph_weak_walk walk = {.table = table, .state = PH_ROW_ENDED};
         ph_weak_next_group(&walk);) {
        uint64_t *bits = walk.first.group->bits;
        const uint64_t removed = bits[PH_ROW_ENDED] & ~bits[PH_ROW_CHANGED];
        count -= ph_count_bits(removed);
        bits[PH_ROW_USED] &= ~removed;
        bits[PH_ROW_PENDING] &= ~removed;
        bits[PH_ROW_CHANGED] |= removed;
        bits[PH_ROW_ENDED] = 0;
    }
    set_count(table, count);
}

bool ph_weak_next_group(struct ph_weak_walk *walk) {
    while (walk->next_group < walk->table->handed_groups) {
        if (walk->yields && walk->next_group % GROUPS_PER_YIELD == GROUPS_PER_YIELD - 1)
            ph_marker_process_yield();
        walk->first = ph_weak_place(walk->table, walk->next_group++ * PH_WORD_BITS);
        walk->left = walk->first.group->bits[walk->state];
        if (walk->left)
            return true;
    }
    return false;
}
