/*
 * The heap's calls to the layers above it: the collector, the leak report, the heap profile,
 * compaction and persistent heaps. The only others are the operations of a space's backing
 * (backing.h).
 *
 * A hook is NULL until its layer sets it. Only the heap reads hooks, and only to call them. Unless
 * noted, the calling thread holds no lock of the heap's, or else holds every allocator lock.
 */
#pragma once

#include "lib/base/counters.h"
#include "lib/base/locks.h"
#include "lib/heap/space/kind.h"

enum ph_fork_step { PH_FORK_BEFORE, PH_FORK_IN_PARENT, PH_FORK_IN_CHILD };

typedef void ph_block_hook(const void *block);

/* A call that led into the allocator: its return address, and the caller's stack pointer. */
struct ph_caller {
    const void *address;
    const char *stack;
};

/* The call of the current function, or of one that jumped to it. */
#define PH_CALLER_FRAME ((struct ph_caller){PH_CALLER, __builtin_dwarf_cfa()})

struct ph_hooks {
    /* Lets the collector work, before a managed allocation takes the bytes in use to `pace_at`. */
    void (*_Atomic pace)(size_t size);
    _Atomic size_t pace_at;
    /* Runs a cycle when memory has run out. Returns the bytes that all cycles have reclaimed. */
    uint64_t (*_Atomic collect)(void);
    /* Returns how far the heap will grow from `used` before the next cycle. Must take no lock. */
    size_t (*_Atomic headroom)(size_t used);
    /* Drops the finalizer and weak links of a block that is freed, under the collector's lock. */
    ph_block_hook *_Atomic forget;
    /* Reports slices that have a new mapping, still untouched. Some lock is held. */
    void (*_Atomic mapped)(void *address, size_t size);
    /* Reports slices of the primary space whose pages have gone back, while they are still busy. */
    void (*_Atomic released)(const void *address, size_t size);
    /* Fills in the collector's counters, before the heap is counted. */
    void (*_Atomic count)(struct ph_counters *counters);

    /* These two are set whenever sites are recorded (lib/heap/sites.h). */
    size_t (*_Atomic identify_site)(struct ph_caller caller);
    void (*_Atomic judged_block_used)(size_t site, size_t size); /* it is being freed or resized */

    /* Tells the leak report of a block that malloc or realloc returns under PHALLOC_GC. */
    void (*_Atomic note)(void *block, size_t size, const void *caller);

    /* These three are set whenever ph_options.sample is (lib/heap/sample.h). */
    void (*_Atomic sample)(void *block, size_t request, uint64_t weight, const void *caller);
    void (*_Atomic sample_resized)(const void *block, size_t request);
    ph_block_hook *_Atomic sample_ended; /* before the block is freed; an arena may be locked */

    /* Runs after any slow path that may have left memory idle. Set and cleared at any time. */
    void (*_Atomic after_slow_path)(void);

    /* Compaction's share of upkeep (lib/heap/upkeep.h), and of a trim. True if it saved memory. */
    void (*_Atomic upkeep)(uint64_t now);
    bool (*_Atomic trimmed)(void);

    /* Runs in a forked child, before anything else. */
    void (*_Atomic forked)(void);
    /* Runs before and after a fork, outside the collector's lock and the heap's. */
    void (*_Atomic forking)(enum ph_fork_step step);
};

extern PH_HIDDEN struct ph_hooks ph_hooks;

/* Returns the hook to call before a block of this kind is freed, or NULL. */
static inline ph_block_hook *ph_forget_hook(enum ph_kind kind) {
    return ph_kinds[kind].is_from_gc_api ? ph_hooks.forget : NULL;
}

static inline void ph_note_mapping(void *address, size_t size) {
    if (ph_hooks.mapped)
        ph_hooks.mapped(address, size);
}
