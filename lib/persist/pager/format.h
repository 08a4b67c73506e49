/*
 * Version 1 of a heap's file, as docs/format.md specifies it. Files outlive releases: nothing here
 * may change its meaning, and reserved fields are written as zero.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the format is little-endian");

#define PH_MAGIC "phalloc heap\r\n\032"

enum {
    PH_FORMAT_VERSION = 1,
    /* The unit of writing and of checksums, whatever the system's page size. */
    PH_PAGE = 4096,
    /* The file is handed out in units that any system can map. One holds a slice. */
    PH_UNIT_PAGES = 16,
    PH_UNIT = PH_UNIT_PAGES * PH_PAGE,
    PH_MAX_EXTENTS = 32,
    /* Keeps slice numbers, and their differences, within 32 bits. */
    PH_MAX_SLICES = 1 << 28,
};

/* A stream is a row of pages that can grow. Its extents double, and lie anywhere in the file. */
enum ph_stream {
    /* These change only by transactions. Snapshots cover all but the catalog. */
    PH_STREAM_DATA,
    PH_STREAM_TABLES,
    PH_STREAM_COUNTS,
    PH_STREAM_CATALOG,
    PH_CONTENT_STREAMS,
    /* The checksums of each of those, in the same order. */
    PH_STREAM_CHECKSUMS = PH_CONTENT_STREAMS,
    PH_STREAM_WAL = 2 * PH_CONTENT_STREAMS,
    PH_STREAM_HISTORY,
    PH_STREAM_MARK_STATE, /* a collector's */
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

/* The bytes of the file that are locked. A snapshot's is PH_LOCK_SNAPSHOTS plus its number. */
enum { PH_LOCK_WRITER, PH_LOCK_READERS, PH_LOCK_SNAPSHOTS };

/* What a transaction leaves. */
struct ph_file_state {
    uint64_t transaction; /* counts from 1 */
    uint64_t commit;      /* the last transaction that changed more than the catalog and sums */
    uint64_t slices;      /* the heap's length */
    uint64_t time;        /* of that commit, in nanoseconds since 1970 */
};

/* The file's first two pages are copies of this. */
struct ph_file_header {
    char magic[sizeof PH_MAGIC];
    uint32_t version;
    uint32_t write_version;       /* what it takes to change the file */
    uint64_t sequence;            /* the higher copy counts */
    uint64_t identity;            /* random */
    uint64_t address;             /* of slice 0 */
    uint64_t units;               /* the file's least length */
    uint64_t epoch;               /* random; the log's records have the same */
    uint64_t durable_transaction; /* the log reaches at least this transaction */
    struct ph_file_state state;   /* of the pages at home, without the log */
    uint64_t checksum_pages[PH_CONTENT_STREAMS];
    uint32_t extents[PH_STREAMS][PH_MAX_EXTENTS]; /* the unit at which each starts, or 0 */
    uint8_t reserved[1904];
    uint64_t checksum;
};

/* In a log entry's page: its contents went straight home, and are not in the log. */
#define PH_WRITTEN_TO_BASE (UINT64_C(1) << 55)

enum { PH_WAL_RECORD_ENTRIES = 251 };

/* Starts each record of the log. The contents of its entries follow, in order. */
struct ph_wal_record {
    uint64_t epoch;
    uint64_t attempt; /* random; the same in all records of a transaction */
    struct ph_file_state state;
    uint32_t count;
    uint32_t is_last;
    uint64_t reserved[2];
    struct ph_wal_entry {
        ph_page_id page;
        uint64_t checksum;
    } entries[PH_WAL_RECORD_ENTRIES];
    uint64_t checksum;
};

enum { PH_CHECKSUMS_PER_PAGE = PH_PAGE / sizeof(uint64_t) - 1 };

struct ph_checksum_page {
    uint64_t checksums[PH_CHECKSUMS_PER_PAGE];
    uint64_t checksum;
};

/* The catalog: its totals, then the snapshots from the oldest on, then the index of the history. */

enum { PH_MAX_SNAPSHOTS = 1023, PH_SNAPSHOT_NAME_SIZE = 88, PH_CATALOG_HISTORY_PAGE = 32 };

struct ph_catalog_totals {
    uint64_t snapshots, old_versions;
    uint64_t reserved[14];
};

struct ph_snapshot {
    struct ph_file_state state; /* the transaction that kept it is its number */
    uint32_t pinned;
    uint32_t is_collectors;
    char name[PH_SNAPSHOT_NAME_SIZE]; /* may be empty */
};

/* An old version of a page. The nth relic's contents are the nth page of the history. */
struct ph_old_version {
    ph_page_id page;
    uint64_t checksum;
    uint64_t from, until; /* it held from one transaction up to another; `until` is 0 if unused */
};

/* The tables: the roots, a bit for each group that is full, then the groups. */

enum {
    PH_MAX_ROOTS = 2048,
    PH_ROOT_NAME_SIZE = 120,
    PH_TABLES_FULL_PAGE = 64,
    PH_TABLES_GROUP_PAGE = 192,
    /* A group is a page that describes its slices, then a page for each line of their bitmaps. */
    PH_GROUP_SLICES = 64,
    PH_GROUP_LINE_WORDS = 8,
    PH_GROUP_PAGES = 9,
};

struct ph_root {
    char name[PH_ROOT_NAME_SIZE]; /* the first that is empty ends the list */
    uint64_t address;
};

enum ph_slice_use { PH_SLICE_FREE, PH_SLICE_SPAN, PH_SLICE_LARGE, PH_SLICE_BODY };

struct ph_slice_entry {
    uint8_t use;     /* enum ph_slice_use */
    uint8_t kind;    /* 0: ordinary, 1: watched, 2: collectable, 3: pointer-free */
    uint16_t offset; /* of a large block in its run */
    uint32_t length; /* a run's length in its first slice, and the distance to that in its body */
    uint32_t size;   /* of a span's blocks */
    uint32_t live;   /* how many of them */
};

/* The counts: for each group, a page for each line of its runs' counts, which have 4 bytes. */
enum { PH_LINE_COUNTS = 16, PH_COUNT_LINES = 256 };

/* A collection under way. It follows the entries in the first group's page. */

struct ph_block_total {
    uint64_t blocks, bytes;
};

struct ph_collection_status {
    uint64_t token; /* random; 0 if there is none */
    uint64_t swept_slices;
    struct ph_block_total freed, spared, adopted;
};

enum {
    PH_TABLES_COLLECTION =
        (size_t)PH_TABLES_GROUP_PAGE * PH_PAGE + PH_GROUP_SLICES * sizeof(struct ph_slice_entry),
    PH_MARK_STATE_HEADERS = 2,
};

/* Starts each of the first two pages of the work, which are sealed with the token. */
struct ph_mark_state_header {
    uint64_t token;
    uint64_t saves; /* the higher copy counts */
    uint64_t pages;
};

_Static_assert(sizeof(struct ph_file_header) == PH_PAGE &&
                   sizeof(struct ph_wal_record) == PH_PAGE &&
                   sizeof(struct ph_checksum_page) == PH_PAGE,
               "sealed structures are whole pages");
_Static_assert(sizeof(struct ph_snapshot) == 128 && sizeof(struct ph_catalog_totals) == 128 &&
                   sizeof(struct ph_old_version) == 32 && sizeof(struct ph_root) == 128 &&
                   sizeof(struct ph_slice_entry) == 16,
               "no entry crosses a page");
