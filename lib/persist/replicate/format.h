/*
 * What `send` and `sums` write, as docs/replication.md specifies it. Streams are kept as backups,
 * so nothing here may change its meaning.
 *
 * A commit's DIGEST is the sum of the checksums of its pages. Each is seeded with its page's id,
 * and an absent page's is 0. So the digest follows a change at no cost, and an empty heap's is 0.
 */
#pragma once

#include "lib/base/channel.h"
#include "lib/persist/heap/label.h"
#include "lib/persist/heap/table_format.h"

#define PH_STREAM_GREETING "phalloc send\r\n\032\001"
#define PH_SUMS_GREETING "phalloc sums\r\n\032\001"

enum ph_replication_frame {
    PH_FRAME_INCREMENT = 1, /* a struct ph_increment */
    PH_FRAME_PAGE,          /* a page id, and the contents unless the page becomes absent */
    PH_FRAME_SUMMARY,       /* a struct ph_summary */
    PH_FRAME_SUMS,          /* a page id, and the checksums of the pages from there on */
};

enum ph_increment_flag {
    PH_INCREMENT_IS_LAST = 1,
    PH_INCREMENT_KEEPS_BASE = 2, /* the sender has the base as a snapshot */
    PH_INCREMENT_FLAGS = 3,
};

/* Leads from one commit to another. Its pages follow, in the order of their ids. */
struct ph_increment {
    uint64_t flags; /* enum ph_increment_flag */
    uint64_t origin, address, slices;
    uint64_t base, digest; /* before and after. With the base 0, the whole heap follows. */
    uint64_t pages;
    struct ph_position position;
    struct ph_position parent; /* what the sender has last received, which `position` builds on */
    struct ph_membership membership;
};

/* Starts the sums of a commit. `origin` is 0 if there is no heap yet. */
struct ph_summary {
    uint64_t origin, slices, digest, frames;
};

/* The streams of the file that are replicated are those that snapshots cover. */
enum { PH_REPLICATED_STREAMS = PH_STREAM_CATALOG };

/* Returns how many pages of such a stream a heap can have. */
static inline uint64_t ph_stream_length(unsigned stream, uint64_t slices) {
    return !slices                      ? 0
           : stream == PH_STREAM_DATA   ? slices * PH_UNIT_PAGES
           : stream == PH_STREAM_TABLES ? ph_group_offset(slices) / PH_PAGE
           : stream == PH_STREAM_COUNTS ? slices / PH_GROUP_SLICES * PH_COUNT_LINES
                                        : 0;
}

/* Returns the first page from `page` on that a heap can have, or PH_NO_PAGE. */
#define PH_NO_PAGE UINT64_MAX
static inline ph_page_id ph_next_heap_page(ph_page_id page, uint64_t slices) {
    for (unsigned stream = ph_stream_of(page); stream < PH_REPLICATED_STREAMS;) {
        if (ph_index_of(page) < ph_stream_length(stream, slices))
            return page;
        page = ph_page_in(++stream, 0);
    }
    return PH_NO_PAGE;
}

#define PH_FOR_EACH_HEAP_PAGE(page, slices)                                    \
    for (ph_page_id page = ph_next_heap_page(0, slices); (page) != PH_NO_PAGE; \
         (page) = ph_next_heap_page((page) + 1, slices))

static inline bool ph_are_valid_slices(uint64_t slices) {
    return slices <= PH_MAX_SLICES && slices % PH_GROUP_SLICES == 0;
}

/* A shorter increment shows no progress. */
enum { PH_PAGES_PER_PROGRESS = 2048 };

/* Makes a channel's error the caller's, and returns false. */
static inline bool ph_fail_channel(struct ph_error *error, const struct ph_channel *channel,
                                   const char *subject) {
    return PH_FAIL(error, channel->error == EPROTO ? EBADMSG : channel->error, "%s %s", subject,
                   ph_channel_problem(channel));
}
