/* Collecting a persistent heap while its program runs. */
#include "lib/persist/collect/collection.h"

#include "lib/api/persistent.h"
#include "lib/os/core/clock.h"

enum { PAST_END_FLAGS = PHALLOC_HEAP_GC_PAST_END | PHALLOC_HEAP_GC_NO_PAST_END };

static unsigned rules_of(unsigned flags) {
    return (flags & PHALLOC_HEAP_GC_NO_PAST_END ? 0U : PH_RULE_PAST_END) |
           (flags & PHALLOC_HEAP_GC_ALIGNED ? PH_RULE_ALIGNED : 0U);
}

int phalloc_heap_gc_begin(phalloc_heap *handle, const phalloc_heap_gc_options *options) {
    struct ph_persistent *heap = ph_as_heap(handle);
    const phalloc_heap_gc_options given = options ? *options : (phalloc_heap_gc_options){0};
    if (!heap || ph_names_region(handle))
        return ph_refuse_heap(handle);
    if (given.flags & ~(unsigned)(PAST_END_FLAGS | PHALLOC_HEAP_GC_ALIGNED) || given.reserved[0] ||
        given.reserved[1])
        return ph_refuse(NULL, EINVAL, PH_UNKNOWN_OPTIONS);
    if ((given.flags & PAST_END_FLAGS) == PAST_END_FLAGS)
        return ph_refuse(NULL, EINVAL, "the options have both PAST_END and NO_PAST_END");
    if (ph_backs_malloc(heap))
        return ph_refuse(heap->pager.file.path, ENOTSUP,
                         "the heap of PHALLOC_PERSIST is collected by PHALLOC_GC=collect");
    struct ph_collection_settings settings = ph_collection_settings(
        given.memory_bytes ? given.memory_bytes : PH_DEFAULT_COLLECTION_MEMORY,
        rules_of(given.flags));
    settings.is_online = true;
    struct ph_error error;
    ph_collection_lock(heap);
    const bool has_begun = heap->writer.is_collecting
                               ? PH_FAIL(&error, EALREADY, "a collection is under way already")
                               : ph_collection_begin(heap, settings, &error);
    const int is_resumed = has_begun && heap->collection->is_resumed;
    ph_collection_unlock(heap);
    return has_begun ? is_resumed : ph_result(handle, false, &error);
}

int phalloc_heap_gc_work(phalloc_heap *handle, uint64_t nanoseconds) {
    struct ph_persistent *heap = ph_as_heap(handle);
    if (!heap || ph_names_region(handle))
        return ph_refuse_heap(handle);
    struct ph_error error;
    for (const uint64_t start = ph_now();;) {
        ph_collection_lock(heap);
        const bool succeeded = !heap->writer.is_collecting || ph_collection_step(heap, &error);
        const int has_more = heap->writer.is_collecting;
        ph_collection_unlock(heap);
        if (!has_more || ph_now() - start >= nanoseconds)
            return succeeded ? has_more : ph_result(handle, false, &error);
    }
}

int phalloc_heap_gc_cancel(phalloc_heap *handle) {
    struct ph_persistent *heap = ph_as_heap(handle);
    struct ph_error error;
    if (!heap || ph_names_region(handle))
        return ph_refuse_heap(handle);
    ph_collection_lock(heap);
    const bool is_cancelled = ph_collection_cancel(heap, &error);
    ph_collection_unlock(heap);
    return ph_result(handle, is_cancelled, &error);
}

static phalloc_heap_gc_report report_of(const struct ph_collection *collection) {
    const struct ph_disk_progress *progress = &collection->marker.progress;
    return (phalloc_heap_gc_report){
        .stage = collection->is_complete   ? PHALLOC_HEAP_GC_DONE
                 : collection->is_sweeping ? PHALLOC_HEAP_GC_SWEEPING
                                           : PHALLOC_HEAP_GC_MARKING,
        .used_bytes = progress->used.bytes,
        .reached_bytes = progress->reached.bytes,
        .held_bytes = progress->held.bytes,
        .unreached_bytes = progress->unreached.bytes,
        .freed_blocks = collection->status.freed.blocks,
        .freed_bytes = collection->status.freed.bytes,
        .spared_bytes = collection->status.spared.bytes,
        .outside_words = progress->outside_words,
        .damaged_pages = progress->lost_pages,
        .salvaged_pages = progress->salvaged_pages,
    };
}

int phalloc_heap_gc_get_report(phalloc_heap *handle, phalloc_heap_gc_report *report) {
    struct ph_persistent *heap = ph_as_heap(handle);
    if (!heap || ph_names_region(handle) || !report)
        return ph_refuse_heap(handle);
    ph_collection_lock(heap);
    *report = heap->writer.is_collecting || (heap->collection && heap->collection->is_complete)
                  ? report_of(heap->collection)
                  : (phalloc_heap_gc_report){0};
    ph_collection_unlock(heap);
    return 0;
}
