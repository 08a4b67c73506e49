/*
 * The heap's data.
 *
 * A SPACE is one range of addresses, cut into 64 KiB SLICES. Consecutive slices form a RUN, which
 * is
 *
 *   - a SPAN of equal blocks of one class, owned by one ARENA;
 *   - one LARGE block; or
 *   - a free EXTENT, in one of three pools: resident, released or unmapped.
 *
 * Each thread has a CACHE of free blocks (cache.h) in front of an arena of its own, and another
 * such pair for each further KIND of block that it uses.
 *
 * Nothing is ever kept in a block. What is known about an address is found by arithmetic:
 *
 *   - the DIRECTORY has a tag for each slice, and the way to the head of its run;
 *   - a LEDGER has, for 64 slices, a record each and their bitmaps.
 *
 *        ... | ledger 1 | ledger 0 | gap | slice 0 | slice 1 | slice 2 | ...
 *                                        ^ base
 *
 * The directory and the `used` bitmaps describe the blocks. Records and the other bitmaps belong to
 * the running process, and lie on other pages.
 *
 * Locks nest in this order: commit, collector, purge, thread registry, regions, errand, arena,
 * attic, space, area. A thread that holds one arena only ever tries another, or an errand. No call
 * holds locks of two spaces, unless it takes them all.
 */
#pragma once

#include "lib/base/bitmap.h"
#include "lib/os/core/lock.h"
#include "policies/heap/density.h"
#include "policies/heap/page_cost.h"
#include "policies/heap/retain.h"
#include "policies/heap/size_class.h"

#include <stdalign.h>

/* A slice's number, or a number of slices. Slice 0 is never used, so 0 also means "none". */
typedef uint32_t ph_slice;

/* What the collector does with a block. All but ordinary blocks are MANAGED (managed.h). */
enum ph_kind {
    PH_KIND_ORDINARY,     /* a root: from malloc without PHALLOC_GC, or uncollectable */
    PH_KIND_WATCHED,      /* from malloc under PHALLOC_GC */
    PH_KIND_COLLECTABLE,  /* asked for as such */
    PH_KIND_POINTER_FREE, /* likewise, and never scanned */
    PH_KINDS,
};

/* What a slice holds. From PH_CLASS_FIRST up to PH_CLASS_END: an ordinary span of that class. */
enum ph_tag {
    PH_TAG_FOREIGN = 0, /* not ours; it may have no ledger */
    PH_TAG_LARGE = PH_CLASS_END,
    PH_TAG_MANAGED,  /* a span of another kind; its record has its class */
    PH_TAG_SAMPLED,  /* a span of samples (sample.h), of any kind; likewise */
    PH_TAG_REGION,   /* a span of a region (region.h); likewise */
    PH_TAG_BUSY,     /* free, but in a system call made outside the lock */
    PH_TAG_RESIDENT, /* free; may have pages, and any contents */
    PH_TAG_RELEASED, /* free and mapped; has no pages, and reads as zero */
    PH_TAG_UNMAPPED, /* free, unless someone else has mapped it since */
    PH_TAG_COUNT,
};

/* A record can be on two lists at once: one of its like, and one in order of age. */
enum ph_list_order { PH_BY_SIZE, PH_BY_AGE, PH_LIST_ORDERS };

struct ph_list {
    ph_slice first, last;
};

enum ph_span_state {
    PH_SPAN_FULL,    /* under a quarter free: on no list, except in a region */
    PH_SPAN_PARTIAL, /* on its class's open list */
    PH_SPAN_SPARSE,  /* open, and on the arena's list of spans that may have empty pages */
    PH_SPAN_EMPTY,   /* on its class's empty list and the arena's */
};

/* A run's record is that of its first slice. */
struct ph_run_info {
    /* Written under the locks of the old and the new owner; sequentially consistent (inbox.c). */
    alignas(PH_CACHE_LINE) _Atomic(struct ph_arena *) owner;

    /* These belong to the slice and outlive any one span (inbox.c). */
    _Atomic uint64_t remote_words; /* which words of the remote bitmap may be non-zero */
    ph_slice next_in_queue;        /* written by whoever makes remote_words non-zero */
    uint8_t queued_slices;         /* likewise */

    /* The rest is under the owner's lock for a span, and the space's lock for an extent. */
    uint8_t size_class;
    uint8_t state; /* enum ph_span_state; of a large run, full, or empty if it is spare */
    uint8_t kind;  /* enum ph_kind, of a span or a large block */
    struct ph_link {
        ph_slice previous, next;
    } links[PH_LIST_ORDERS];
    ph_slice first;
    uint16_t used;      /* bits set in the used bitmap */
    uint16_t review_at; /* the state is reconsidered when `used` falls to this */
    uint8_t page_shift; /* the system's pages, or larger so that there are at most 64 */
    bool purged;        /* pages have been released from the span */
    /* These belong to the slice. Set under any lock, relaxed, and cleared under all (space.h). */
    atomic_bool changed, any_changed;
    /* So do these, which take no lock and are sequentially consistent (image.h). */
    _Atomic uint16_t source_pages;
    atomic_bool any_has_sources;
    union {
        uint64_t touched_pages; /* a span's; the others are not resident, and read as zero */
        /* A large block's, which belong to whoever holds the block. */
        struct {
            ph_slice asked;  /* slices that the last request needed; the rest is headroom */
            uint16_t offset; /* of the block in its run */
            bool allows_huge_pages;
        };
    };
};
_Static_assert(sizeof(struct ph_run_info) == PH_CACHE_LINE,
               "threads must not share a record's line");

enum {
    PH_METADATA_SLICES = 64,
    PH_LINE_WORDS = PH_CACHE_LINE / sizeof(uint64_t),
    PH_BITMAP_LINES = PH_SLICE_SIZE / PH_MIN_ALIGNMENT / PH_WORD_BITS / PH_LINE_WORDS,
    PH_METADATA_LIVE_WORDS = PH_METADATA_SLICES * (PH_SLICE_SIZE / PH_MIN_ALIGNMENT / PH_WORD_BITS),
};

/*
 * Bitmaps are stored line by line: every span's first line, then every span's second. Most classes
 * need only the first, so the other pages are never touched. An empty span's bitmaps are all zero.
 */
struct ph_metadata_block {
    struct ph_run_info records[PH_METADATA_SLICES];
    /* Blocks that are live, cached, or in `remote`. Written under the owner's lock, relaxed. */
    uint64_t used[PH_BITMAP_LINES][PH_METADATA_SLICES][PH_LINE_WORDS];
    /* Blocks that other threads have freed. Set by them, cleared under the owner's lock. */
    _Atomic uint64_t remote[PH_BITMAP_LINES][PH_METADATA_SLICES][PH_LINE_WORDS];
    /* In order of address, not by span. Untouched unless the space is exact (live.h). */
    _Atomic uint64_t live[PH_METADATA_LIVE_WORDS];
};

enum { PH_CHUNK_SLICES = PH_CHUNK_SIZE / PH_SLICE_SIZE };

enum { PH_POOL_BINS = 2 * PH_WORD_BITS, PH_POOLS = PH_TAG_COUNT - PH_TAG_RESIDENT };

/* Free extents with one tag. No two of them are adjacent. */
struct ph_pool {
    _Atomic size_t slices; /* written under the space's lock; read anywhere, relaxed */
    size_t extents;
    uint64_t filled_bins[PH_POOL_BINS / PH_WORD_BITS];
    struct ph_list by_age;
    struct ph_list bins[PH_POOL_BINS];
};

/*
 * The way to the lowest extent that a span fits in. An entry covers 64 slices, or at the top level
 * 64 entries, and is at least the length of any mapped extent that starts there, or UINT8_MAX.
 */
enum { PH_INDEX_FAN_OUT = 64 };

struct ph_extent_index {
    uint8_t *bottom, *top;
};

/* The first directory, for 16 MiB, is part of the space: that saves start-up a system call. */
enum { PH_FIRST_DIRECTORY_SLICES = 256 };

/* How many threads can each have a sample waiting (backing.c). */
enum { PH_SAMPLES = 8 };

struct ph_space {
    /*
     * Written under `lock`, read anywhere. The directory grows by copying and old copies stay
     * mapped, so a reader that loads slice_count first (acquire) may index any copy it then finds.
     * A live block's entries are the same in all of them.
     */
    _Atomic size_t slice_count;
    _Atomic uintptr_t minus_base; /* negated, which saves free an instruction */
    _Atomic(uint8_t *) tags;
    /*
     * In a run's first slice, its length. In the others, minus the distance to the first; a free
     * extent keeps this only in its last.
     */
    _Atomic(int32_t *) reach;
    /* In a span's slices, its offset from the base, modulo 2^32. Quicker for free than the above.
     */
    _Atomic(uint32_t *) span_starts;

    /* Constant while the space has blocks. */
    struct ph_backing *backing; /* NULL unless it lives in a file (image.h) */
    size_t number;              /* among the guests (guest.h); 0 for the ordinary space */
    bool is_exact;              /* live.h; set at start-up, or while the space has no blocks */

    _Atomic(struct ph_freed_set *) freed_set; /* NULL but for a while, in a guest (watch.h) */
    atomic_bool zeroes_by_writing;            /* the last survey's verdict (large.c); relaxed */

    /* Added to anywhere, relaxed, and in any order: one can dip below zero for a moment. */
    alignas(PH_CACHE_LINE) _Atomic size_t idle_bytes; /* as the arenas have published it */
    _Atomic size_t small_bytes;                       /* live or cached, likewise */
    _Atomic size_t reused_bytes, refaulted_bytes;     /* since the cushion was last updated */
    _Atomic size_t growth_of_caches;                  /* bytes of depth beyond the usual */
    _Atomic size_t allowances;                        /* the sum of the arenas' */
    _Atomic(struct ph_arena *) arenas;                /* only ever added to (release) */
    _Atomic(struct ph_arena *) region_arenas;         /* likewise; these are in no cache */

    alignas(PH_CACHE_LINE) struct ph_lock purge_lock; /* guards the group below */
    atomic_uint purge_is_requested; /* set without that lock, for its holder (purge.c) */
    _Atomic size_t reuse_demand, refault_demand; /* the cushion's, to be read anywhere */
    _Atomic uint64_t aged_at;                    /* likewise */
    struct ph_retain_history cushion;
    struct ph_arena *next_to_purge;
    uint64_t releases, released_bytes;

    alignas(PH_CACHE_LINE) struct ph_lock lock; /* guards all that follows */
    _Atomic size_t taken_slices; /* in spans and large blocks; read anywhere, relaxed */
    _Atomic size_t large_slices; /* likewise */
    size_t mapped_slices;
    size_t directory_slices;      /* the directory's capacity */
    struct ph_extent_index index; /* grows with it */
    ph_slice metadata_end;        /* ledgers are mapped up to here */
    ph_slice span_end;            /* no bitmap from here on has pages */
    ph_slice high_water;          /* no slice from here on was ever taken */
    bool defers_unmap;            /* see ph_mapping_defer_unmap */
    uint64_t remaps, huge_page_bytes;
    struct ph_sample {
        uintptr_t address; /* a slice's worth of memory whose use awaits a verdict, or 0 */
        size_t block_size;
        const void *thread;  /* the one that allocated it */
        size_t growth_since; /* by that thread */
    } samples[PH_SAMPLES];
    size_t next_sample;
    const void *last_to_grow; /* the thread that last took memory that was expected to be dense */
    struct ph_page_cost page_cost;
    struct ph_density density;
    struct ph_pool pools[PH_POOLS];
    uint8_t first_bottom[PH_FIRST_DIRECTORY_SLICES / PH_INDEX_FAN_OUT], first_top;
    uint8_t first_tags[PH_FIRST_DIRECTORY_SLICES];
    uint32_t first_span_starts[PH_FIRST_DIRECTORY_SLICES];
    int32_t first_boundary_tags[PH_FIRST_DIRECTORY_SLICES];
};

/* The spans that one thread, or one region, allocates from. An arena is never destroyed. */
struct ph_arena {
    /* Written by any thread. */
    alignas(PH_CACHE_LINE) _Atomic ph_slice remote_queue; /* spans with remote frees (inbox.c) */
    atomic_bool abandoned;         /* no thread calls it its own; only a hint, relaxed */
    _Atomic size_t idle_bytes;     /* in empty and suspect spans and the inbox; relaxed */
    _Atomic size_t published_idle; /* how much of that the space has been told; relaxed */
    _Atomic size_t allowance;      /* policies/heap/allowance.h; written under the lock, relaxed */

    /* Constant. */
    struct ph_space *space;
    struct ph_arena *next;
    enum ph_kind kind;  /* of all its spans */
    bool holds_samples; /* and belongs to no thread */
    bool is_region;     /* likewise (region.h) */

    /* Guards all that follows. Its own thread holds it to refill or flush, others to reclaim. */
    alignas(PH_CACHE_LINE) struct ph_lock lock;
    struct ph_lock grow_lock; /* held in its place by a thread that is at the space (arena.c) */
    struct ph_list empty_runs, sparse_spans; /* oldest first */
    struct ph_list full;                     /* kept only by a region */
    size_t empty_bytes;
    size_t trips; /* to the space, for resident memory */
    uint64_t allowance_set_at;
    size_t unpublished_small, unpublished_reused; /* changes to the space's totals */
    struct ph_arena *next_to_visit;
    uint64_t refills, flushes, remote_frees, large_allocations;
    struct ph_class_spans {
        struct ph_list open, empty;
        uint32_t spans;       /* in any state */
    } by_class[PH_CLASS_END]; /* the `empty` list of class 0 has the spare runs (shelf.h) */
};

/* Enough for the regions that one piece of code works with at a time, and one line to search. */
enum { PH_REGION_CACHES = PH_CACHE_LINE / sizeof(void *) };

/* What a thread has for regions (region_cache.h). Only it writes these, except as noted. */
struct ph_region_caches {
    /* By each cache, or NULL. Under that region's lock; any thread may clear one (release). */
    alignas(PH_CACHE_LINE) _Atomic(struct ph_region *) served[PH_REGION_CACHES];
    struct ph_cache *caches[PH_REGION_CACHES]; /* made as they are needed, in order */
    size_t misses, evictions;
    struct ph_region *dead; /* the last that it destroyed, until it makes another */
};

/* What one of those caches has. Under the lock of the region that it serves. */
struct ph_region_service {
    _Atomic(struct ph_region *) *served; /* its entry above; constant. NULL in other caches */
    struct ph_cache *next;               /* that serves the same region */
    uint64_t open_bins;
};
