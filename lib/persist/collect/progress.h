/* The plain data of a persistent heap's collection: its pointer rules, and what it has found. */
#pragma once

#include "lib/persist/heap/table_format.h"
#include "policies/heap/size_class.h"

/* Enough for the bitmaps of a few gigabytes, and little beside a program that has such a heap. */
#define PH_DEFAULT_COLLECTION_MEMORY (64 * PH_MIB)

#define PH_LOST_AND_FOUND "lost+found"
#define PH_NO_ROOTS "the heap has no roots, so a collection would free all of it"

enum ph_disk_rule {
    PH_RULE_PAST_END = 1, /* a pointer also keeps the block that ends at its address */
    PH_RULE_ALIGNED = 2,  /* only pointers that lie at a multiple of 8 count */
};

enum ph_disk_stage {
    PH_DISK_STAGE_ROOTS,   /* marks from each named root in turn */
    PH_DISK_STAGE_HELD,    /* marks from the held blocks */
    PH_DISK_STAGE_COUNT,   /* counts the unreached blocks */
    PH_DISK_STAGE_ORPHANS, /* only if a page was lost: marks from each unreached block */
    PH_DISK_STAGE_DONE
};

/*
 * Why the held blocks, which are marked after all roots, are kept. Most pointers to a block also
 * lie just past its neighbour. Following those at once would credit one root with the whole heap.
 */
enum ph_held_by { PH_HELD_NONE, PH_HELD_BY_PROGRAM, PH_HELD_PAST_END };

/* Starts the saved mark state, and so is part of the file's format. */
struct ph_disk_progress {
    uint64_t snapshot, slices, words, roots;
    uint64_t held_by;     /* enum ph_held_by */
    uint64_t rules;       /* enum ph_disk_rule */
    uint64_t stage;       /* enum ph_disk_stage */
    uint64_t next;        /* the root, slice or offset at which the stage continues */
    uint64_t orphan;      /* the offset of the orphan that is being marked from, or 0 */
    uint64_t roots_apart; /* how many roots have their own total; the rest are in `other_roots` */
    uint64_t read_bytes, salvaged_pages;
    uint64_t lost_pages, first_lost;       /* damaged pages with no good copy */
    uint64_t outside_words, first_outside; /* words that seem to point at a process's own memory */
    struct ph_block_total used, reached, unreached, other_roots, held;
    struct ph_class_usage {
        struct ph_block_total used, unreached;
        uint64_t run_bytes;
    } classes[PH_CLASS_END];      /* large blocks are class 0 */
    uint32_t peers, remote_pages; /* 0 unless a group is collected (remote_set.h) */
};
_Static_assert(sizeof(struct ph_disk_progress) <= PH_PAGE, "a save's other parts must not move");

/* A group has no more heaps than a process can open. */
enum { PH_MAX_MEMBERS = 63 };

struct ph_heap_range {
    uint64_t address, slices;
};

static inline uint64_t ph_range_end(struct ph_heap_range range) {
    return range.address + range.slices * PH_UNIT;
}

static inline bool ph_is_valid_range(struct ph_heap_range range) {
    const uint64_t address_limit = UINT64_C(1) << 56;
    return range.address && range.address % PH_UNIT == 0 && range.address < address_limit &&
           range.slices <= PH_MAX_SLICES;
}

/* The other heaps of a group, which are collected at the same time. */
struct ph_peers {
    uint64_t token; /* the same in all members; 0 only resumes the collection that is saved */
    size_t count;
    struct ph_heap_range ranges[PH_MAX_MEMBERS];
};

/* The pointers of one heap into PH_REFERENCES_SPAN bytes of another, as remote_set.h has them. */
enum { PH_REFERENCES_SPAN = 512 };
struct ph_references {
    uint64_t address, bits;
};

/* An observer gets the offset of each newly reached block, and of the block that led to it or 0. */
typedef void ph_disk_observer(size_t block, size_t from);

static inline void ph_total_add(struct ph_block_total *total, size_t blocks, size_t size) {
    total->blocks += blocks;
    total->bytes += blocks * size;
}
