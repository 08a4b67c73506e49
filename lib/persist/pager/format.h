/*
 * Version 2 of the pager's file, as docs/format.md specifies it. Files outlive releases: nothing
 * here may change its meaning, and reserved fields are written as zero. A file of version 1 is one
 * in phase 0 that has no differences.
 *
 * An extent here is a contiguous part of a stream, and not free memory. A snapshot is a commit that
 * stays readable, and not the collector's barrier. pager.h explains base pages.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the format is little-endian");

#define PH_MAGIC "phalloc heap\r\n\032"

enum {
    PH_FORMAT_VERSION = 2,
    /* The unit of writing and of checksums, whatever the system's page size. */
    PH_PAGE = 4096,
    /* The file is allocated in units that any system can map. A unit of data is one slice. */
    PH_UNIT_PAGES = 16,
    PH_UNIT = PH_UNIT_PAGES * PH_PAGE,
    PH_MAX_EXTENTS = 32,
    /* The data is a whole number of groups. A group's slices share one metadata block in memory. */
    PH_GROUP_SLICES = 64,
    PH_MAX_SLICES = 1 << 28, /* keeps slice numbers within 32 bits */
};

/* A stream is a growable array of pages. Its extents double, and lie anywhere in the file. */
enum ph_stream {
    /* The content streams. Snapshots cover all but the catalog, which lists the snapshots. */
    PH_STREAM_DATA,
    PH_STREAM_TABLES,
    PH_STREAM_COUNTS,
    PH_STREAM_CATALOG,
    PH_CONTENT_STREAMS,
    /* A stream of checksums for each content stream, in the same order. */
    PH_STREAM_CHECKSUMS = PH_CONTENT_STREAMS,
    /* The streams so far change only through the WAL. */
    PH_LOGGED_STREAMS = 2 * PH_CONTENT_STREAMS,
    PH_STREAM_WAL = PH_LOGGED_STREAMS,
    PH_STREAM_HISTORY,    /* the contents of old page versions */
    PH_STREAM_MARK_STATE, /* written by a collection, outside transactions */
    PH_STREAM_SECOND_WAL,
    PH_STREAMS = 16,
};

/* A page's stream is in the top byte, and its index in the rest. */
typedef uint64_t ph_page_id;

enum { PH_STREAM_SHIFT = 56 };

static inline ph_page_id ph_page_in(unsigned stream, uint64_t index) {
    return (uint64_t)stream << PH_STREAM_SHIFT | index;
}

static inline unsigned ph_stream_of(ph_page_id page) {
    return (unsigned)(page >> PH_STREAM_SHIFT);
}

static inline uint64_t ph_index_of(ph_page_id page) {
    return page & ((UINT64_C(1) << PH_STREAM_SHIFT) - 1);
}

/* The checksum of a page that has no contents. */
enum { PH_ABSENT = 0 };

/*
 * The bytes of the file that are locked. Readers have two, for even and odd phases. A snapshot's is
 * PH_LOCK_SNAPSHOTS plus its number, which is at least 1.
 */
enum { PH_LOCK_WRITER, PH_LOCK_READERS, PH_LOCK_SNAPSHOTS };

/* The state of the file after a transaction. */
struct ph_file_state {
    uint64_t transaction; /* counts from 1 */
    uint64_t commit;      /* the last transaction that changed a stream that snapshots cover */
    uint64_t slices;      /* the length of the data */
    uint64_t time;        /* of that commit, in nanoseconds since 1970 */
};

/* The file's first two pages are copies of the header. */
struct ph_file_header {
    char magic[sizeof PH_MAGIC];
    uint32_t version;             /* the oldest that can read the file */
    uint32_t write_version;       /* the oldest that can change it */
    uint64_t sequence;            /* the copy with the higher one is current */
    uint64_t identity;            /* random */
    uint64_t address;             /* at which the data is mapped */
    uint64_t units;               /* a shorter file is truncated */
    uint64_t epoch;               /* random; WAL records of another epoch are stale */
    uint64_t durable_transaction; /* a WAL that ends before this transaction is damaged */
    struct ph_file_state state;   /* of the base pages, without the WAL */
    uint64_t checksum_pages[PH_CONTENT_STREAMS];  /* how many have been written */
    uint32_t extents[PH_STREAMS][PH_MAX_EXTENTS]; /* the unit at which each starts, or 0 */
    uint64_t phase;                               /* odd while a WAL is sealed (readers.h) */
    uint64_t uses_second_wal;                     /* for new transactions: 0 or 1 */
    struct ph_sealed_wal {                        /* zero in an even phase */
        uint64_t epoch, end;
        struct ph_file_state state; /* after its last transaction */
    } sealed;
    uint8_t reserved[1840];
    uint64_t checksum;
};

/* Set in a WAL entry's page id: the contents are in the base page, and not in the WAL. */
#define PH_WRITTEN_TO_BASE (UINT64_C(1) << 55)

/* These bits of a WAL entry's page id have the size of its difference, if it has one. */
enum { PH_DIFFERENCE_SHIFT = 40, PH_MAX_DIFFERENCE = PH_PAGE / 2 };
#define PH_DIFFERENCE_MASK (UINT64_C(0xfff) << PH_DIFFERENCE_SHIFT)

/* A difference is a row of these, each followed by so many new bytes for that offset. */
struct ph_difference_run {
    uint16_t offset, size;
};

enum { PH_WAL_RECORD_ENTRIES = 251, PH_DOUBLE_WRITE_RECORDS = 8 };

/* The first page of a WAL record. The contents of its entries follow, in order. */
struct ph_wal_record {
    uint64_t epoch;
    uint64_t attempt; /* random; the same in all records of a transaction */
    struct ph_file_state state;
    uint32_t count;
    uint32_t is_last; /* of its transaction's records */
    uint64_t differences_checksum;
    uint64_t previous_attempt; /* of the transaction before, or 0 if that is not known */
    struct ph_wal_entry {
        ph_page_id page;
        uint64_t checksum;
    } entries[PH_WAL_RECORD_ENTRIES];
    uint64_t checksum;
};

struct ph_record_layout {
    size_t differences_at; /* in bytes from the record's start */
    size_t pages;
};

/* A record's differences take the place of its unused entries, or else follow its contents. */
static inline struct ph_record_layout ph_record_layout(size_t entries, size_t content_pages,
                                                       size_t difference_bytes) {
    const size_t used =
        offsetof(struct ph_wal_record, entries) + entries * sizeof(struct ph_wal_entry);
    const size_t pages = 1 + content_pages;
    if (used + difference_bytes <= offsetof(struct ph_wal_record, checksum))
        return (struct ph_record_layout){used, pages};
    return (struct ph_record_layout){pages * PH_PAGE,
                                     pages + (difference_bytes + PH_PAGE - 1) / PH_PAGE};
}

enum { PH_CHECKSUMS_PER_PAGE = PH_PAGE / sizeof(uint64_t) - 1 };

struct ph_checksum_page {
    uint64_t checksums[PH_CHECKSUMS_PER_PAGE]; /* of consecutive base pages */
    uint64_t checksum;                         /* of this page */
};

/* The catalog holds its totals, the snapshots from the oldest on, and then the old versions. */

enum { PH_MAX_SNAPSHOTS = 1023, PH_SNAPSHOT_NAME_SIZE = 88, PH_CATALOG_HISTORY_PAGE = 32 };

struct ph_catalog_totals {
    uint64_t snapshots, old_versions;
    uint64_t reserved[14];
};

struct ph_snapshot {
    struct ph_file_state state; /* its `transaction` created the snapshot, and is its number */
    uint32_t pinned;
    uint32_t is_collectors;           /* a collection is reading it */
    char name[PH_SNAPSHOT_NAME_SIZE]; /* may be empty */
};

/* An old version of a page. The contents of the nth are the nth page of the history stream. */
struct ph_old_version {
    ph_page_id page;
    uint64_t checksum;
    uint64_t from, until; /* the transactions that wrote and replaced it; `until` is 0 if unused */
};

_Static_assert(sizeof(struct ph_file_header) == PH_PAGE &&
                   sizeof(struct ph_wal_record) == PH_PAGE &&
                   sizeof(struct ph_checksum_page) == PH_PAGE,
               "a structure that ends with its checksum is a whole page");
_Static_assert(sizeof(struct ph_snapshot) == 128 && sizeof(struct ph_catalog_totals) == 128 &&
                   sizeof(struct ph_old_version) == 32,
               "no entry crosses a page");
