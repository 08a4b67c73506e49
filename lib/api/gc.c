/* The collector's part of phalloc.h: allocation, cycles, settings and statistics. */
#include "lib/api/allocation.h"

#include "lib/api/failure.h"
#include "lib/api/phalloc.h"
#include "lib/base/options.h"
#include "lib/gc/collector.h"
#include "lib/gc/weak/weak.h"
#include "lib/heap/heap.h"
#include "lib/heap/managed.h"
#include "lib/heap/space/extent.h"
#include "lib/leaks/leaks.h"
#include "lib/mark/mark_pause.h"
#include "policies/gc/weak.h"

static struct ph_space *const space = &ph_primary_space;

/* The settings that only this file uses. The collector has the others. */
static struct {
    _Atomic size_t max_bytes;
    atomic_bool finalize_on_demand;
    void (*_Atomic finalizers_due)(void);
    void *(*_Atomic out_of_memory)(size_t size);
} local;

/*
 * Runs up to `limit` finalizers that are due, or announces them. Does nothing inside a finalizer.
 */
static void attend_to_finalizers(size_t limit) {
    static PH_THREAD_LOCAL bool is_attending;
    static _Atomic uint64_t announced_cycle;
    if (PH_LIKELY(!ph_finalizers_due()) || is_attending || ph_skips_locking)
        return;
    const int saved_errno = errno;
    is_attending = true;
    void (*const announce)(void) = local.finalizers_due;
    const uint64_t cycle = ph_collector_cycles_done();
    if (!local.finalize_on_demand)
        ph_finalizers_run(limit);
    else if (announce && atomic_exchange(&announced_cycle, cycle) != cycle)
        announce();
    is_attending = false;
    errno = saved_errno;
}

static bool is_within_max(size_t size) {
    const size_t max_bytes = ph_load(&local.max_bytes);
    return !max_bytes || size <= ph_excess(max_bytes, ph_used_bytes(space));
}

static bool make_room(size_t size) {
    return is_within_max(size) || (ph_collector_collect() == PH_CYCLE_DONE && is_within_max(size));
}

static PH_COLD void *out_of_memory(size_t size) {
    void *(*const handler)(size_t) = local.out_of_memory;
    errno = ENOMEM;
    return handler ? handler(size) : NULL;
}

PH_NOINLINE void *ph_gc_allocate_slow(size_t size, enum ph_kind kind, size_t alignment) {
    ph_collector_start();
    void *block = make_room(size) ? ph_managed_allocate_slow(kind, size, alignment) : NULL;
    if (ph_kinds[kind].is_managed && !ph_kinds[kind].is_root)
        attend_to_finalizers(block ? ph_finalizers_per_allocation(ph_finalizers_due(), size)
                                   : SIZE_MAX);
    return PH_LIKELY(block) ? block : out_of_memory(size);
}

PH_INLINE void *allocate(size_t size, enum ph_kind kind) {
    void *block = ph_managed_allocate_cached(kind, size);
    return PH_LIKELY(block) ? block : ph_gc_allocate_slow(size, kind, PH_MIN_ALIGNMENT);
}

void *phalloc_gc_malloc(size_t size) {
    return allocate(size, PH_KIND_COLLECTABLE);
}

void *phalloc_gc_malloc_pointer_free(size_t size) {
    return allocate(size, PH_KIND_POINTER_FREE);
}

void *phalloc_gc_malloc_uncollectable(size_t size) {
    return allocate(size, PH_KIND_UNCOLLECTABLE);
}

void *phalloc_gc_aligned_alloc(phalloc_gc_kind kind, size_t alignment, size_t size) {
    static const enum ph_kind kinds[] = {
        [PHALLOC_GC_COLLECTABLE] = PH_KIND_COLLECTABLE,
        [PHALLOC_GC_POINTER_FREE] = PH_KIND_POINTER_FREE,
        [PHALLOC_GC_UNCOLLECTABLE] = PH_KIND_UNCOLLECTABLE,
    };
    if ((size_t)kind >= sizeof kinds / sizeof *kinds || ph_count_bits(alignment) != 1)
        return ph_fail_with_null(EINVAL);
    return ph_gc_allocate_slow(size, kinds[kind], alignment);
}

void phalloc_gc_free(void *block) {
    if (ph_heap_free_cached(block) || !block)
        return;
    if (PH_UNLIKELY(!ph_heap_contains(block)))
        ph_abort_not_a_block(block);
    ph_heap_free(block);
}

void *phalloc_gc_realloc(void *block, size_t size) {
    if (!block)
        return phalloc_gc_malloc(size);
    if (!size) {
        phalloc_gc_free(block);
        return NULL;
    }
    size_t usable;
    enum ph_kind kind;
    if (ph_heap_find(block, &usable, &kind) != block)
        ph_abort_not_a_block(block);
    void *resized = make_room(ph_excess(size, usable)) ? ph_heap_reallocate(block, size) : NULL;
    if (PH_LIKELY(resized))
        return resized;
    if ((resized = out_of_memory(size))) {
        memcpy(resized, block, ph_min(size, usable));
        phalloc_gc_free(block);
    }
    return resized;
}

void *phalloc_gc_base(const void *address, size_t *size) {
    size_t usable;
    enum ph_kind kind;
    void *block = ph_heap_find(address, &usable, &kind);
    if (block && size)
        *size = usable;
    return block;
}

int phalloc_gc_collect(void) {
    ph_collector_start();
    const enum ph_cycle_result result = ph_collector_collect();
    attend_to_finalizers(SIZE_MAX);
    return result == PH_CYCLE_DONE ? 0 : ph_fail(result == PH_CYCLE_DISABLED ? EBUSY : EAGAIN);
}

void phalloc_gc_disable(void) {
    ph_collector_inhibit(PH_INHIBIT_DISABLE, true);
}

void phalloc_gc_enable(void) {
    if (ph_collector_inhibit(PH_INHIBIT_DISABLE, false))
        ph_collector_catch_up();
}

void phalloc_gc_hold(void) {
    ph_collector_inhibit(PH_INHIBIT_HOLD, true);
}

void phalloc_gc_release(void) {
    ph_collector_inhibit(PH_INHIBIT_HOLD, false);
}

int phalloc_gc_work(uint64_t nanoseconds) {
    const bool has_more = ph_collector_work(nanoseconds);
    attend_to_finalizers(SIZE_MAX);
    return has_more;
}

void phalloc_gc_get_settings(phalloc_gc_settings *settings) {
    const struct ph_collector_config cycles = ph_collector_settings();
    *settings = (phalloc_gc_settings){
        .growth_percent = cycles.pacing.growth_percent,
        .min_bytes = cycles.pacing.min_bytes,
        .max_bytes = local.max_bytes,
        .finalize_on_demand = local.finalize_on_demand,
        .plain_stacks = cycles.trims_stacks,
        .finalizers_due = local.finalizers_due,
        .out_of_memory = local.out_of_memory,
    };
}

void phalloc_gc_set_settings(const phalloc_gc_settings *settings) {
    ph_collector_configure((struct ph_collector_config){
        .pacing = {ph_clamp(settings->growth_percent, 1, PH_MAX_GROWTH_PERCENT),
                   settings->min_bytes},
        .trims_stacks = settings->plain_stacks,
    });
    local.max_bytes = settings->max_bytes;
    local.finalize_on_demand = settings->finalize_on_demand;
    local.finalizers_due = settings->finalizers_due;
    local.out_of_memory = settings->out_of_memory;
}

void phalloc_gc_get_statistics(phalloc_gc_statistics *statistics) {
    struct ph_counters counters;
    const size_t disabled = ph_collector_read_counters(&counters);
    const size_t used = ph_used_bytes(space);
    const size_t slices =
        ph_load(&space->taken_slices) + ph_load(&ph_pool(space, PH_TAG_RESIDENT)->slices);
    *statistics = (phalloc_gc_statistics){
        .cycles = counters.cycles,
        .skipped_cycles =
            counters.skipped_for_threads + counters.skipped_for_roots + counters.skipped_for_memory,
        .pause_nanoseconds = counters.pause_nanoseconds,
        .reclaimed_bytes = counters.reclaimed_bytes,
        .live_bytes = counters.live_bytes,
        .used_bytes = used,
        .heap_bytes = ph_max(ph_slice_bytes(slices), used),
        .finalizers_due = ph_finalizers_due(),
        .disabled = disabled,
    };
}

long phalloc_report_leaks(int descriptor) {
    const long result = ph_options.finds_leaks ? ph_leaks_report(descriptor) : -ENOTSUP;
    return result < 0 ? ph_fail((int)-result) : result;
}
