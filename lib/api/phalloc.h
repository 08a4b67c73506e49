/*
 * phalloc's own interface, for C and C++.
 *
 * A program needs none of this to use phalloc: malloc, free and operator new keep their usual
 * declarations. Every function here may be called from any thread, but not from a signal handler.
 * Failure is -1 or NULL with errno set.
 */
#ifndef PHALLOC_H
#define PHALLOC_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

/* The version of the library that is running, such as "1.2.3". */
const char *phalloc_version(void);

/*
 * 1 if the address is in memory that phalloc manages, else 0. Any value is safe: nothing is read
 * through it. It does not tell a live block from a free one. Asked about a block fresh from malloc,
 * it tells whether phalloc is the allocator that serves this process.
 */
int phalloc_owns(const void *address);

/*
 * Stores the counter with a name such as "heap.allocated_bytes". Fails with ENOENT if there is no
 * such counter and with EINVAL on NULL. Each call walks the heap: to read several counters, use
 * phalloc_counters.
 */
int phalloc_counter(const char *name, uint64_t *value);

typedef struct phalloc_reading {
    const char *name; /* valid for the life of the process */
    uint64_t value;
} phalloc_reading;

/*
 * Reads every counter in one walk of the heap and stores the first `capacity` of them. Returns how
 * many there are, which a later version may raise. With a capacity of 0, `readings` may be NULL and
 * nothing is walked.
 */
size_t phalloc_counters(phalloc_reading *readings, size_t capacity);

typedef enum phalloc_format {
    PHALLOC_FORMAT_TEXT,
    PHALLOC_FORMAT_JSON,
    PHALLOC_FORMAT_JSON_LINE, /* the same on one line, for a log */
    PHALLOC_FORMAT_PROMETHEUS
} phalloc_format;

/*
 * Writes now, to an open descriptor, the report that PHALLOC_STATS writes at exit. Fails as write
 * does, but raises no SIGPIPE, and with EINVAL on an unknown format.
 */
int phalloc_report(int descriptor, phalloc_format format);

/*
 * Writes a heap profile in pprof's format now. Fails as phalloc_report does, and with ENOTSUP
 * unless sampling is on, as it is under PHALLOC_PROFILE or PHALLOC_SAMPLE.
 */
int phalloc_profile(int descriptor);

/*
 * The collector. These calls need no variable to be set. Blocks from malloc are then searched for
 * pointers but never reclaimed; PHALLOC_GC=collect makes them collectable too.
 *
 * A block stays alive while a pointer into it, or just past its end, is in a register, in any
 * memory outside the heap, or in a live block that is not pointer-free.
 */

typedef enum phalloc_gc_kind {
    PHALLOC_GC_COLLECTABLE,  /* starts zeroed, as does what realloc adds to it */
    PHALLOC_GC_POINTER_FREE, /* collectable, never searched, and not zeroed */
    PHALLOC_GC_UNCOLLECTABLE /* starts zeroed, is always searched, and lives until it is freed */
} phalloc_gc_kind;

void *phalloc_gc_malloc(size_t size);
void *phalloc_gc_malloc_pointer_free(size_t size);
void *phalloc_gc_malloc_uncollectable(size_t size);
/* The alignment is any power of two. */
void *phalloc_gc_aligned_alloc(phalloc_gc_kind kind, size_t alignment, size_t size);

/*
 * free and realloc take these blocks, and realloc keeps their kind. These two do the same in a
 * process whose malloc is not phalloc's. Resizing NULL gives a collectable block. Unlike realloc,
 * phalloc_gc_realloc also zeroes what it adds to an uncollectable block.
 */
void phalloc_gc_free(void *block);
void *phalloc_gc_realloc(void *block, size_t size);

/*
 * The start of the block that holds an address, or NULL; any value is safe. If `size` is not NULL
 * it receives the block's usable size. A block that was freed a moment ago may still be found.
 */
void *phalloc_gc_base(const void *address, size_t *size);

/*
 * Runs a whole major cycle, then any finalizers. EBUSY: it is disabled. EAGAIN: it could not be
 * sure.
 */
int phalloc_gc_collect(void);

/* No cycle begins or ends between these two. Pairs nest, and count for the whole process. */
void phalloc_gc_disable(void);
void phalloc_gc_enable(void);

/*
 * Between these two, allocations do not wait for the collector unless the heap nears its bound.
 * Pairs nest, and count for the whole process.
 */
void phalloc_gc_hold(void);
void phalloc_gc_release(void);

/*
 * Spends up to about this long on a cycle that is under way or soon due, then runs any finalizers.
 * It returns at once if there is none, and a hold does not stop it. A pause cannot be cut short, so
 * one may overrun the time. Returns 1 if the cycle has more to do, else 0.
 */
int phalloc_gc_work(uint64_t nanoseconds);

/* Searches memory that otherwise is not, such as part of a pointer-free block or of a device. */
int phalloc_gc_add_roots(const void *start, size_t size);
/* Forgets the added ranges that lie wholly within this one. */
void phalloc_gc_remove_roots(const void *start, size_t size);

typedef enum phalloc_finalizer_order {
    PHALLOC_FINALIZE_ANY_ORDER,
    /* Before the blocks that it leads to. A block that leads back to itself is never finalized. */
    PHALLOC_FINALIZE_IN_ORDER,
    /* The same, but the block's own pointers to itself do not count. */
    PHALLOC_FINALIZE_IN_ORDER_IGNORING_SELF
} phalloc_finalizer_order;

typedef struct phalloc_finalizer {
    void (*run)(void *block, void *data); /* NULL: none */
    void *data;                           /* is kept alive until then */
    phalloc_finalizer_order order;
} phalloc_finalizer;

/*
 * Sets, or with NULL removes, the function that runs once after a collectable or pointer-free block
 * has become unreachable. Stores the one that it had in `previous`, unless that is NULL. Freeing
 * the block, or moving it with realloc, removes it too. EINVAL: not the start of such a block.
 *
 * Finalizers run with no lock held, in a thread that allocates a collectable or pointer-free block
 * or calls phalloc_gc_collect or phalloc_gc_work, and never inside malloc.
 */
int phalloc_gc_set_finalizer(void *block, const phalloc_finalizer *finalizer,
                             phalloc_finalizer *previous);
/* Runs those that are due, and returns how many. */
size_t phalloc_gc_run_finalizers(void);

/* A weak reference. It is itself collectable, and must not be freed. */
typedef struct phalloc_weak phalloc_weak;
phalloc_weak *phalloc_weak_new(void *target);
/* The target, or NULL once a cycle has found it unreachable. */
void *phalloc_weak_get(const phalloc_weak *weak);

typedef enum phalloc_link_life {
    PHALLOC_LINK_SHORT, /* cleared before the target's finalizer runs */
    PHALLOC_LINK_LONG   /* cleared when the target is reclaimed */
} phalloc_link_life;

/*
 * A weak link: the cycle that finds `target` unreachable stores NULL in `*link`. The link must be
 * in a pointer-free block or hold a disguised value, or it keeps the target alive. Remove it before
 * you free its memory. A link has one registration for each life. Returns 0, or 1 if it had one
 * already, which now has the new target.
 */
int phalloc_gc_add_link(void **link, const void *target, phalloc_link_life life);
/* Returns the target that it had, or NULL. */
void *phalloc_gc_remove_link(void **link, phalloc_link_life life);

typedef struct phalloc_gc_settings {
    size_t growth_percent; /* PHALLOC_GC_GROWTH */
    size_t min_bytes;      /* PHALLOC_GC_MIN */
    size_t max_bytes;      /* collectable allocation fails past this heap size; 0: no limit */
    /* Not 0: finalizers run only in phalloc_gc_run_finalizers. */
    int finalize_on_demand;
    /* Not 0: no coroutine or signal stack lies within a thread's, so what is below it is dead. */
    int plain_stacks;
    /* These may be NULL. They are called with no lock held. */
    void (*finalizers_due)(void);        /* after a cycle, if finalize_on_demand is set */
    void *(*out_of_memory)(size_t size); /* gives the result of a call here that would fail */
} phalloc_gc_settings;

void phalloc_gc_get_settings(phalloc_gc_settings *settings);
void phalloc_gc_set_settings(const phalloc_gc_settings *settings);

/* Unlike the counters, these cost no walk. Sizes are in bytes, to within 256 KiB a thread. */
typedef struct phalloc_gc_statistics {
    uint64_t cycles, skipped_cycles;
    uint64_t pause_nanoseconds; /* in all */
    uint64_t reclaimed_bytes;   /* in all */
    uint64_t live_bytes;        /* after the last cycle */
    uint64_t used_bytes;        /* now: live, or garbage that is yet to be found */
    uint64_t heap_bytes;        /* used, or kept for reuse */
    uint64_t finalizers_due;
    uint64_t disabled; /* how deeply */
} phalloc_gc_statistics;

void phalloc_gc_get_statistics(phalloc_gc_statistics *statistics);

/*
 * Writes the leak report now, and returns how many blocks have leaked. ENOTSUP: PHALLOC_GC is not
 * `leaks`. EAGAIN: it could not be sure.
 */
long phalloc_report_leaks(int descriptor);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
