/* The tables that say which blocks of a persistent heap are live. */
#pragma once

#include "lib/persist/heap/persistent.h"

/* Offsets in the stream. */

static inline uint64_t ph_group_offset(size_t slice) {
    return (PH_TABLES_GROUP_PAGE + (uint64_t)slice / PH_GROUP_SLICES * PH_GROUP_PAGES) * PH_PAGE;
}

static inline uint64_t ph_entry_offset(size_t slice) {
    return ph_group_offset(slice) + slice % PH_GROUP_SLICES * sizeof(struct ph_slice_entry);
}

enum {
    PH_GROUP_LINES = PH_GROUP_PAGES - 1,
    PH_GROUP_LINE_SIZE = PH_GROUP_LINE_WORDS * sizeof(uint64_t),
    PH_SPAN_WORDS = PH_GROUP_LINES * PH_GROUP_LINE_WORDS,
};

static inline uint64_t ph_line_offset(size_t slice, size_t line) {
    return ph_group_offset(slice) + (1 + line) * PH_PAGE +
           slice % PH_GROUP_SLICES * PH_GROUP_LINE_SIZE;
}

/* Of the byte that has the group's bit. */
static inline uint64_t ph_full_offset(size_t group) {
    return (uint64_t)PH_TABLES_FULL_PAGE * PH_PAGE + group / 8;
}

/* How many blocks, and how many lines of bitmap, a slice's entry has. */
static inline size_t ph_entry_blocks(struct ph_slice_entry entry) {
    return entry.use == PH_SLICE_SPAN && entry.size ? ph_slice_bytes(entry.length) / entry.size : 0;
}

static inline size_t ph_entry_lines(struct ph_slice_entry entry) {
    const size_t line_bits = (size_t)PH_GROUP_LINE_SIZE * 8;
    return ph_min((ph_entry_blocks(entry) + line_bits - 1) / line_bits, PH_GROUP_LINES);
}

/* For the first slice of a run: whether its entry makes sense by itself, and then its bitmap. */
bool ph_entry_is_valid(struct ph_slice_entry entry);
bool ph_entry_matches_bitmap(struct ph_slice_entry entry, const uint64_t *words);

/* With the store's lock. A heap whose tables have failed once is never committed again. */
bool ph_tables_read_entry(struct ph_persistent *heap, size_t slice, struct ph_slice_entry *entry);
bool ph_persistent_poison(struct ph_persistent *heap); /* is false */
bool ph_persistent_is_healthy(struct ph_persistent *heap);
bool ph_tables_restore_all(struct ph_persistent *heap);

/* For struct ph_backing. */
void ph_tables_restore_at(const struct ph_backing *backing, ph_slice slice);
bool ph_tables_restore_more(const struct ph_backing *backing);

/* The rest needs every lock. */

/* Brings the sheets up to date. Pages that are no longer in use become pending. */
bool ph_tables_save(struct ph_persistent *heap);

/* Has the next save look at every run. */
void ph_tables_mark_all_changed(struct ph_persistent *heap);

/* True too if its run has not been restored. */
bool ph_page_is_in_use(const struct ph_persistent *heap, size_t index);
