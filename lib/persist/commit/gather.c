#include "lib/persist/commit/gather.h"

#include "lib/persist/commit/caches.h"
#include "lib/persist/commit/changes.h"
#include "lib/persist/heap/tables.h"
#include "lib/persist/pager/page_cache.h"

#include <string.h>

/* Each round of gathering from running threads is a fresh chance, so a few rounds will do. */
enum { MAX_ROUNDS = 16 };

static void choose_pages(struct ph_persistent *heap, struct ph_gathering *gathering) {
    ph_bitset_clear(&heap->chosen);
    gathering->chosen_bytes = 0;
    PH_FOR_EACH_MEMBER (index, &heap->pending) {
        if (ph_page_is_in_use(heap, index)) {
            ph_bitset_insert(&heap->chosen, index);
            gathering->chosen_bytes += PH_PAGE;
        }
    }
}

static bool find_changes(struct ph_commit_pause *pause, struct ph_gathering *gathering) {
    struct ph_persistent *heap = pause->heap;
    size_t new_bytes = 0;
    if (!ph_persistent_is_healthy(heap) || !ph_changes_find(pause, &new_bytes))
        return false;
    heap->writer.private_bytes =
        new_bytes + (heap->writer.is_tracked ? heap->writer.private_bytes : 0);
    gathering->slices = ph_slice_count(heap->space);
    const bool saved = ph_caches_mark_free(heap) && ph_tables_save(heap);
    if (saved)
        choose_pages(heap, gathering);
    ph_caches_mark_used(heap);
    return saved;
}

static bool stage_pages(const struct ph_commit_pause *pause, struct ph_gathering *gathering) {
    struct ph_persistent *heap = pause->heap;
    if (!ph_vector_reserve(&heap->staged_pages, gathering->chosen_bytes / PH_PAGE))
        return ph_pager_fail_no_memory(&heap->pager);
    struct ph_page_copy *copy = heap->staged_pages.items;
    PH_FOR_EACH_MEMBER (index, &heap->chosen) {
        const void *bytes = ph_changes_read(pause, index, copy);
        if (!bytes)
            return false;
        if (bytes != copy)
            memcpy(copy, bytes, PH_PAGE);
        copy++;
    }
    return gathering->is_staged = true;
}

/* Returns whether the copies show the heap as it was at one instant, although its threads have run.
 */
static bool is_consistent(struct ph_commit_pause *pause, uint64_t digest) {
    struct ph_persistent *heap = pause->heap;
    if (digest != ph_caches_digest(heap))
        return false;
    const struct ph_page_copy *copy = heap->staged_pages.items;
    PH_FOR_EACH_MEMBER (index, &heap->chosen) {
        struct ph_page_copy buffer;
        const void *bytes = ph_changes_read(pause, index, &buffer);
        if (!bytes || memcmp(bytes, copy++, PH_PAGE) != 0)
            return false;
    }
    size_t new_bytes = 0;
    return ph_changes_find(pause, &new_bytes) && !new_bytes;
}

static bool gather_from_running(struct ph_commit_pause *pause, struct ph_gathering *gathering) {
    struct ph_pager *pager = &pause->heap->pager;
    for (size_t round = 0; round < MAX_ROUNDS; round++) {
        const uint64_t digest = ph_caches_digest(pause->heap);
        if (!find_changes(pause, gathering) || !stage_pages(pause, gathering))
            return false;
        if (is_consistent(pause, digest))
            return true;
    }
    return PH_FAIL(&pager->error, EBUSY,
                   "other threads keep changing the heap, and cannot be stopped: %s",
                   pause->refusal ? pause->refusal : "the helper process was killed");
}

bool ph_gather_pages(struct ph_commit_pause *pause, size_t max_staged_bytes,
                     struct ph_gathering *gathering) {
    if (!pause->refusal) {
        if (!find_changes(pause, gathering))
            return false;
        if (max_staged_bytes && gathering->chosen_bytes <= max_staged_bytes)
            stage_pages(pause, gathering); /* if this fails, they are written in the pause */
    }
    return ph_threads_stayed_stopped(pause) || gather_from_running(pause, gathering);
}

static bool stage_tables(struct ph_persistent *heap, const struct ph_page_cache *cache) {
    PH_FOR_EACH_MEMBER (index, &cache->dirty) {
        const size_t count = ph_vector_count(&heap->staged_tables);
        if (!ph_vector_reserve(&heap->staged_tables, count + 1))
            return ph_pager_fail_no_memory(&heap->pager);
        ph_vector_set_count(&heap->staged_tables, count + 1);
        heap->staged_tables.items[count].page = ph_page_in(cache->stream, index);
        memcpy(&heap->staged_tables.items[count].copy, ph_cached_page(cache, index), PH_PAGE);
    }
    return true;
}

bool ph_gather_tables(struct ph_persistent *heap) {
    ph_vector_clear(&heap->staged_tables);
    if (!stage_tables(heap, &heap->tables) || !stage_tables(heap, &heap->counts))
        return false;
    ph_bitset_clear(&heap->tables.dirty);
    ph_bitset_clear(&heap->counts.dirty);
    return true;
}

void ph_gather_tables_undo(struct ph_persistent *heap) {
    PH_FOR_EACH_ITEM (table, &heap->staged_tables) {
        const bool is_counts = ph_stream_of(table->page) == PH_STREAM_COUNTS;
        ph_bitset_insert(is_counts ? &heap->counts.dirty : &heap->tables.dirty,
                         ph_index_of(table->page));
    }
}
