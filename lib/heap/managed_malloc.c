#include "lib/heap/managed_malloc.h"

#include "lib/heap/heap.h"
#include "lib/heap/managed.h"
#include "lib/heap/sites.h"
#include "lib/heap/space/backing.h"
#include "policies/heap/resize.h"

static struct ph_space *const space = &ph_primary_space;

#define KIND PH_KIND_MANAGED_MALLOC

PH_INLINE size_t shift_of(size_t size_class) {
    return ph_log2(ph_classes[size_class].size);
}

PH_INLINE bool has_report(void) {
    return atomic_load_explicit(&ph_hooks.note, memory_order_relaxed);
}

/* malloc. */

PH_NOINLINE void *ph_note_new_block(void *block, size_t request, struct ph_caller caller) {
    if (!block)
        return NULL;
    if (ph_sites.are_recorded)
        ph_site_begin(block, caller);
    ph_note_for_report(block, request, caller);
    return block;
}

PH_NOINLINE void *ph_malloc_managed_aligned(size_t request, size_t alignment,
                                            struct ph_caller caller) {
    return ph_note_new_block(ph_managed_allocate_slow(KIND, request, alignment), request, caller);
}

/* Records a block of a known class. False, with nothing done, if that needs ph_note_new_block. */
PH_INLINE bool note_quickly(const void *block, size_t size_class, struct ph_caller caller) {
    if (PH_UNLIKELY(has_report()))
        return false;
    if (PH_UNLIKELY(!ph_sites.are_recorded))
        return true;
    ph_site_entry *entry = ph_site_entry_of(block, shift_of(size_class));
    const size_t site = ph_site_cache_find(caller);
    if (PH_UNLIKELY(!entry || !site))
        return false;
    ph_entry_begin(entry, site);
    return true;
}

void *ph_malloc_managed(size_t request, struct ph_caller caller) {
    void *block = ph_managed_allocate_cached(KIND, request);
    if (PH_UNLIKELY(!block))
        return ph_malloc_managed_aligned(request, PH_MIN_ALIGNMENT, caller);
    return note_quickly(block, ph_class_of(ph_padded(KIND, request)), caller)
               ? block
               : ph_note_new_block(block, request, caller);
}

/* free. */

PH_INLINE const struct ph_run_info *span_of(const void *block, size_t offset) {
    return ph_run_info(space, ph_slice_of(space, (const char *)block - offset));
}

static PH_NOINLINE void tell_and_free(void *block, size_t entry) {
    ph_site_tell(block, entry);
    ph_free_managed(block, ph_offset_in_span(space, block));
}

void ph_free_managed(void *block, size_t offset) {
    const struct ph_run_info *span = span_of(block, offset);
    const size_t size_class = span->size_class;
    struct ph_bins *bins = &ph_cache_of_kind(KIND)->bins;
    if (PH_UNLIKELY(span->kind != KIND || ph_ignores_free() || ph_bin_is_full(bins, size_class) ||
                    !ph_bin_approves(bins, size_class, offset, block))) {
        ph_heap_free_tagged(block, PH_TAG_MANAGED, space);
        return;
    }
    ph_site_entry *entry = ph_site_entry_of(block, shift_of(size_class));
    const size_t old = entry ? ph_entry_replace(entry, 0) : 0;
    if (PH_UNLIKELY(ph_entry_is_watched(old)))
        tell_and_free(block, old);
    else
        ph_bin_push(bins, PH_LENIENT, size_class, block);
}

/* realloc. */

static PH_NOINLINE void *move(void *block, size_t size, size_t offset, size_t usable) {
    const size_t capacity = ph_resize_capacity(usable, size);
    void *moved = ph_managed_allocate_cached(KIND, capacity);
    if (PH_UNLIKELY(!moved))
        return ph_heap_reallocate_slow(block, size);
    if (!note_quickly(moved, ph_class_of(ph_padded(KIND, capacity)), PH_CALLER_FRAME))
        ph_note_new_block(moved, size, PH_CALLER_FRAME);
    ph_note_copy_source(space, block, ph_min(usable, size));
    memcpy(moved, block, ph_min(usable, size));
    ph_free_managed(block, offset);
    return moved;
}

void *ph_realloc_managed(void *block, size_t size, size_t offset) {
    const struct ph_run_info *span = span_of(block, offset);
    const size_t size_class = span->size_class;
    if (PH_UNLIKELY(span->kind != KIND ||
                    !ph_bin_approves(&ph_cache_of_kind(KIND)->bins, size_class, offset, block)))
        return ph_heap_reallocate_slow(block, size);
    const size_t usable = ph_unpadded(KIND, ph_classes[size_class].size);
    if (!ph_resize_stays(usable, size))
        return move(block, size, offset, usable);
    const size_t entry = ph_entry_load(ph_site_entry_of(block, shift_of(size_class)));
    return PH_UNLIKELY(entry & PH_ENTRY_JUDGED || has_report())
               ? ph_heap_reallocate_slow(block, size)
               : block;
}
