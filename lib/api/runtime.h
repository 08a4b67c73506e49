/*
 * What libgc.so.1 needs beyond phalloc.h, as one exported table. It is private: the two libraries
 * must come from the same release.
 */
#pragma once

#include "lib/gc/collector.h"
#include "lib/gc/weak/weak.h"
#include "lib/mark/client.h"
#include "lib/mark/exact.h"

/* As in bdwgc, a list is about a page: one that lies unused then wastes little. */
enum { PH_LIST_BYTES = 4096 };

typedef void ph_block_visitor(void *block, size_t size, void *context);

struct ph_heap_sizes {
    size_t used_bytes, heap_bytes; /* as in phalloc_gc_statistics */
};

struct ph_runtime {
    const char *version;

    /* Allocation, as by phalloc_gc_malloc. The first two are unpadded. */
    void *(*allocate_scanned)(size_t size);
    void *(*allocate_pointer_free)(size_t size);
    void *(*allocate_typed)(const struct ph_type *type, size_t size);
    void *(*allocate)(size_t size, enum ph_kind kind, size_t alignment);
    /* Stores a list of up to PH_LIST_BYTES of unpadded blocks, linked by their first words. */
    void (*allocate_list)(size_t size, bool is_scanned, void **list);
    /*
     * The fast paths of free and realloc, for unpadded blocks. They return 0 to ask for the slow.
     */
    size_t (*free_cached)(void *block);
    void *(*resize_cached)(void *block, size_t size, size_t *old_size);
    bool (*trim)(size_t keep);

    /* These take no lock, and any address. */
    void *(*find)(const void *address, size_t *usable, enum ph_kind *kind);
    const struct ph_type *(*type_of)(const void *address);
    struct ph_heap_sizes (*sizes)(void);
    size_t (*finalizers_due)(void);

    /* Types, and what their trace functions may call (lib/mark/exact.h). */
    const struct ph_type *(*register_type)(const struct ph_type *type);
    void (*trace_pointer)(struct ph_worker *worker, const void *pointer);
    void (*trace_bytes)(struct ph_worker *worker, const void *bytes, size_t size);
    bool (*trace_calls_program)(const struct ph_trace *trace);

    /* Makes the caller the collector's client (lib/mark/client.h). */
    void (*attach)(const struct ph_client *client);
    /* As ph_finalizers_swap, which takes an uncollectable block too. */
    bool (*swap_finalizer)(void *block, struct ph_finalizer *finalizer);
    /* Has a function hear of each block whose finalizer becomes due, as a client's would. */
    void (*watch_finalizers)(void (*on_due)(void *block));
    size_t (*make_finalizers_due)(void);
    /* As in lib/gc/collector.h. */
    bool (*inhibit)(enum ph_inhibitor inhibitor, bool raises);
    void (*catch_up)(void);
    void (*finish_sweep)(void); /* while the collector is disabled */
    /* While a thread holds these locks, no other is within phalloc but on a fast path. */
    void (*lock_all)(void);
    void (*unlock_all)(void);
    /* Visits the blocks from the collector's calls that are in use. False without memory. */
    bool (*visit_blocks)(ph_block_visitor *visit, void *context);

    /* The rest is for the client's functions. */
    void (*set_pacing)(size_t growth_percent, size_t min_bytes);
    struct ph_collector_totals (*totals)(void);
    /* Has the next cycles mark in one pause, or not, unless the user has chosen a barrier. */
    void (*prefer_one_pause)(bool prefers);
    const struct ph_mark_table *(*marks)(void);
    bool (*is_unreached)(const struct ph_mark_table *marks, const void *address);
    /* For `name_roots`. A range is searched later in the pause, and bytes as they are now. */
    void (*push_range)(struct ph_range range);
    void (*push_stack)(struct ph_range stack);
    void (*push_bytes)(const void *bytes, size_t size);
};

__attribute__((visibility("default"))) extern const struct ph_runtime phalloc_private_runtime;
