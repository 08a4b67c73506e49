/* The heap's only calls to the layers above it. Each is NULL until its layer fills it in. */
#pragma once

#include "lib/base/counters.h"
#include "lib/base/locks.h"
#include "lib/heap/space/types.h"

#include <stddef.h>

enum ph_fork_step { PH_FORK_BEFORE, PH_FORK_IN_PARENT, PH_FORK_IN_CHILD };

typedef void ph_forgetter(const void *block);

/* Unless noted, they are called with no lock held, or by a thread that holds every lock. */
struct ph_hooks {
    /* Before a managed allocation of `size` that takes the heap's use to `pace_at` or beyond. */
    void (*_Atomic pace)(size_t size);
    _Atomic size_t pace_at;
    /* When memory has run out. Returns how much all cycles have reclaimed. */
    uint64_t (*_Atomic collect)(void);
    /* How much the heap will soon grow again from `used`. This one takes no lock. */
    size_t (*_Atomic headroom)(size_t used);
    /* After a watched block is allocated or resized. */
    void (*_Atomic note)(void *block, size_t size, const void *caller);
    /* If ph_options.sample is set: after a sampled block is allocated, or holds a new request. */
    void (*_Atomic sample)(void *block, size_t request, uint64_t weight, const void *caller);
    void (*_Atomic sample_resized)(const void *block, size_t request);
    /* Likewise, before it is freed or reclaimed. An arena's lock may be held. */
    ph_forgetter *_Atomic sample_ended;
    /* When the program gives up a collectable or pointer-free block; with the collector's lock. */
    ph_forgetter *_Atomic forget;
    /* With some lock: slices have a new mapping, which nothing has touched since. */
    void (*_Atomic mapped)(void *address, size_t size);
    /* After any slow path that may have left memory empty. It is set and cleared at any time. */
    void (*_Atomic after_slow_path)(void);
    /* In a forked child, before anything else. */
    void (*_Atomic forked)(void);
    /* Round a fork, outside the collector's lock and the heap's. */
    void (*_Atomic forking)(enum ph_fork_step step);
    /* Before the heap is counted, to fill in the collector's counters. */
    void (*_Atomic count)(struct ph_counters *counters);
};

extern PH_HIDDEN struct ph_hooks ph_hooks;

/* NULL if nobody need hear that a block of this kind is gone. */
static inline ph_forgetter *ph_forgetter_of(enum ph_kind kind) {
    return kind >= PH_KIND_COLLECTABLE ? ph_hooks.forget : NULL;
}

static inline void ph_note_mapping(void *address, size_t size) {
    if (ph_hooks.mapped)
        ph_hooks.mapped(address, size);
}

static inline void ph_note_slow_path(void) {
    void (*const after_slow_path)(void) =
        atomic_load_explicit(&ph_hooks.after_slow_path, memory_order_relaxed);
    if (PH_UNLIKELY(after_slow_path))
        after_slow_path();
}
