/*
 * Tells from a sample of its pages whether the program has written nearly all of a range.
 *
 * A page that holds only zeroes is BLANK. In a huge page, or in a block that calloc has cleared,
 * nothing tells whether the program wrote those zeroes or left the page alone.
 */
#pragma once

#include "policies/arithmetic.h"

enum {
    /* The smallest page that Linux uses. */
    PH_ZERO_PROBE_PAGE = 4096,
    /* The most pages that are read. Half as many will do if none of them is blank. */
    PH_ZERO_PROBE_SAMPLE = 16,
    /* So many blank pages in the sample allow huge pages, which then waste about an eighth. */
    PH_BLANKS_FOR_HUGE_PAGES = 2,
    /*
     * With more than these, calloc releases a large block instead of writing to it. Otherwise each
     * use of a sparse table would leave other pages resident, until all were.
     */
    PH_BLANKS_FOR_WRITING = 4,
};

/*
 * Returns the page for one read. Steps of the golden ratio spread evenly, and a few pages' jitter
 * keeps them from matching a stride. A short range gets less, which keeps the spread even.
 */
static inline size_t ph_zero_probe_page(uint32_t read, size_t pages) {
    const uint32_t fraction = read * UINT32_C(0x9e3779b9); /* of 2^32 */
    const uint32_t hash = fraction * fraction;
    const size_t jitter = hash * ph_min(pages / 64, 8) >> 32;
    return (((uint64_t)fraction * pages >> 32) + jitter) % pages;
}

/* Reads some of a range's `pages` with `is_blank`, and allows `max_blanks` in a full sample. */
static inline bool ph_zero_probe_finds_dense(const void *range, size_t pages,
                                             bool (*is_blank)(const void *range, size_t page),
                                             size_t max_blanks) {
    size_t blanks = 0;
    for (uint32_t read = 1; read <= PH_ZERO_PROBE_SAMPLE; read++) {
        blanks += is_blank(range, ph_zero_probe_page(read, pages));
        if (blanks > max_blanks)
            return false;
        if (!blanks && read == PH_ZERO_PROBE_SAMPLE / 2)
            break;
    }
    return true;
}

/* In a smaller heap, resident blank pages waste too little to be worth a system call. */
#define PH_MIN_HEAP_TO_RELEASE_BLANKS (16 * PH_MIB)

/* What calloc found in a block that it read in full. */
struct ph_blank_pages {
    size_t bytes;
    bool surround_writes; /* some written page has a blank one on each side, near or far */
};

/*
 * Whether calloc should release such a block. A header and a trailer fall on the same pages in each
 * use, but writes between them are likely to fall on others next time.
 */
static inline bool ph_zero_probe_releases(size_t size, struct ph_blank_pages blank,
                                          size_t heap_bytes) {
    return blank.surround_writes && heap_bytes >= PH_MIN_HEAP_TO_RELEASE_BLANKS &&
           blank.bytes * PH_ZERO_PROBE_SAMPLE > size * PH_BLANKS_FOR_WRITING;
}

/*
 * Reading a page that is not resident maps the shared zero page, and the write that replaces that
 * interrupts every other processor of the process. So a thread whose modest blocks have lately been
 * found filled reads only one in a few, and writes to the others unseen.
 */
struct ph_zero_habit {
    uint8_t filled; /* blocks found so; a block that is not halves this */
    uint8_t unread; /* since the last one that was read */
};

enum { PH_FILLED_TO_SKIP_READING = 8, PH_UNREAD_IN_A_ROW = 7 };

static inline bool ph_zero_habit_skips_reading(struct ph_zero_habit *habit) {
    const bool skips =
        habit->filled >= PH_FILLED_TO_SKIP_READING && habit->unread < PH_UNREAD_IN_A_ROW;
    habit->unread = skips ? (uint8_t)(habit->unread + 1) : 0;
    return skips;
}

static inline void ph_zero_habit_note(struct ph_zero_habit *habit, size_t size,
                                      struct ph_blank_pages blank) {
    const size_t most = 2 * (size_t)PH_FILLED_TO_SKIP_READING;
    habit->filled =
        (uint8_t)(2 * blank.bytes < size ? ph_min(habit->filled + 1U, most) : habit->filled / 2U);
}

/* Enough for the few buffers that a loop allocates, fills and frees again. */
#define PH_ZEROED_IN_PLACE_BASE (4 * PH_MIB)

/*
 * Whether calloc may keep the pages of one more large block, if live blocks of `kept_bytes` have
 * kept theirs. That the last user filled a block does not show that the next will, so those pages
 * could all be wasted. The bound grows with the `written_bytes` of the heap.
 */
static inline bool ph_zero_may_keep_pages(size_t kept_bytes, size_t written_bytes) {
    return kept_bytes < PH_ZEROED_IN_PLACE_BASE + written_bytes / 8;
}
