/*
 * What a heap keeps in the pager's tables and counts streams, as docs/format.md specifies it. Files
 * outlive releases, so nothing here may change its meaning.
 *
 * The tables hold the roots, a bit for each group that is full, and then the groups. A group
 * describes 64 slices: one page has their entries, and each further page has one 64-byte line of
 * each span's bitmap of live blocks. Short bitmaps so leave most of those pages absent.
 */
#pragma once

#include "lib/persist/pager/format.h"
#include "policies/arithmetic.h"

enum {
    PH_MAX_ROOTS = 2048,
    PH_ROOT_NAME_SIZE = 120,
    PH_TABLES_FULL_PAGE = 64,
    PH_TABLES_GROUP_PAGE = 192,
    PH_GROUP_LINES = 8,
    PH_GROUP_PAGES = 1 + PH_GROUP_LINES,
    PH_GROUP_LINE_WORDS = 8,
    PH_GROUP_LINE_SIZE = PH_GROUP_LINE_WORDS * sizeof(uint64_t),
    PH_SPAN_WORDS = PH_GROUP_LINES * PH_GROUP_LINE_WORDS,
    /* Reference counts have 4 bytes, and lie in lines as the bitmaps do. */
    PH_LINE_COUNTS = 16,
    PH_COUNT_LINES = 256,
};

struct ph_root {
    char name[PH_ROOT_NAME_SIZE]; /* the first empty name ends the list */
    uint64_t address;
};

enum ph_slice_use { PH_SLICE_FREE, PH_SLICE_SPAN, PH_SLICE_LARGE, PH_SLICE_BODY };

struct ph_slice_entry {
    uint8_t use;     /* enum ph_slice_use */
    uint8_t kind;    /* 0: manual, 1: managed malloc, 2: collectable, 3: pointer-free */
    uint16_t offset; /* of a large block in its run */
    uint32_t length; /* of the run; for PH_SLICE_BODY, the distance to the run's first slice */
    uint32_t size;   /* of a span's blocks */
    uint32_t live;   /* how many of them are live */
};

_Static_assert(sizeof(struct ph_root) == 128 && sizeof(struct ph_slice_entry) == 16,
               "no entry crosses a page");

struct ph_block_total {
    uint64_t blocks, bytes;
};

/* A root in the mark state, and the blocks that no earlier root leads to. */
struct ph_root_usage {
    struct ph_root root;
    struct ph_block_total reached;
};

/* The status of a collection under way. It follows the entries in the first group's page. */
struct ph_collection_status {
    uint64_t token; /* random; 0 if there is no collection */
    uint64_t swept_slices;
    struct ph_block_total freed, spared, adopted;
};

enum {
    PH_TABLES_COLLECTION =
        (size_t)PH_TABLES_GROUP_PAGE * PH_PAGE + PH_GROUP_SLICES * sizeof(struct ph_slice_entry),
    PH_MARK_STATE_HEADERS = 2,
};

/* Starts each of the mark state's first two pages, whose checksums are seeded with the token. */
struct ph_mark_state_header {
    uint64_t token;
    uint64_t saves; /* the copy with more is current */
    uint64_t pages;
};

/* The next four return byte offsets in the tables. */

static inline uint64_t ph_group_offset(size_t slice) {
    return (PH_TABLES_GROUP_PAGE + (uint64_t)slice / PH_GROUP_SLICES * PH_GROUP_PAGES) * PH_PAGE;
}

static inline uint64_t ph_entry_offset(size_t slice) {
    return ph_group_offset(slice) + slice % PH_GROUP_SLICES * sizeof(struct ph_slice_entry);
}

static inline uint64_t ph_line_offset(size_t slice, size_t line) {
    return ph_group_offset(slice) + (1 + line) * PH_PAGE +
           slice % PH_GROUP_SLICES * PH_GROUP_LINE_SIZE;
}

static inline uint64_t ph_full_offset(size_t group) {
    return (uint64_t)PH_TABLES_FULL_PAGE * PH_PAGE + group / 8;
}

static inline bool ph_entry_starts_run(struct ph_slice_entry entry) {
    return entry.use == PH_SLICE_SPAN || entry.use == PH_SLICE_LARGE;
}

static inline size_t ph_entry_block_size(struct ph_slice_entry entry) {
    return entry.use == PH_SLICE_SPAN ? entry.size : (size_t)entry.length * PH_UNIT - entry.offset;
}

/* Returns how many blocks a span has; 0 for any other entry. */
static inline size_t ph_entry_blocks(struct ph_slice_entry entry) {
    return entry.use == PH_SLICE_SPAN && entry.size ? (size_t)entry.length * PH_UNIT / entry.size
                                                    : 0;
}

/* Returns how many lines the entry's bitmap has. */
static inline size_t ph_entry_lines(struct ph_slice_entry entry) {
    const size_t line_bits = (size_t)PH_GROUP_LINE_SIZE * 8;
    return ph_min((ph_entry_blocks(entry) + line_bits - 1) / line_bits, PH_GROUP_LINES);
}

/* Returns whether two runs that start in the same slice have their blocks at the same offsets. */
static inline bool ph_entries_agree(struct ph_slice_entry one, struct ph_slice_entry other) {
    return one.use == other.use && one.offset == other.offset && one.length == other.length &&
           one.size == other.size;
}
