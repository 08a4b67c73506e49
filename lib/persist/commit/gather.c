#include "lib/persist/commit/gather.h"

#include "lib/persist/commit/caches.h"
#include "lib/persist/commit/changes.h"
#include "lib/persist/heap/tables.h"
#include "lib/persist/pager/page_cache.h"

#include <string.h>

/* Rounds of gathering from threads that run. Each is a fresh chance, so a few will do. */
enum { MAX_ROUNDS = 16 };

static void choose_pages(struct ph_persistent *heap, struct ph_gathering *gathering) {
    ph_bitset_clear(&heap->chosen);
    gathering->chosen_bytes = 0;
    PH_FOR_EACH_MEMBER (index, &heap->pending) {
        if (ph_page_is_in_use(heap, index)) {
            ph_bitset_add(&heap->chosen, index, index + 1);
            gathering->chosen_bytes += PH_PAGE;
        }
    }
}

static bool survey(struct ph_commit_pause *pause, struct ph_gathering *gathering) {
    struct ph_persistent *heap = pause->heap;
    size_t news = 0;
    if (!ph_persistent_is_healthy(heap) || !ph_changes_find(pause, &news))
        return false;
    heap->writer.private_bytes = news + (heap->writer.is_tracked ? heap->writer.private_bytes : 0);
    gathering->slices = ph_slice_count(heap->space);
    const bool saved = ph_caches_mark_free(heap) && ph_tables_save(heap);
    if (saved)
        choose_pages(heap, gathering);
    ph_caches_mark_used(heap);
    return saved;
}

static bool stage_pages(const struct ph_commit_pause *pause, struct ph_gathering *gathering) {
    struct ph_persistent *heap = pause->heap;
    if (!ph_metadata_reserve(&heap->staged_pages.area, gathering->chosen_bytes))
        return ph_pager_fail_no_memory(&heap->pager);
    char *copy = heap->staged_pages.area.data;
    PH_FOR_EACH_MEMBER (index, &heap->chosen) {
        const void *bytes = ph_changes_read(pause, index, copy);
        if (!bytes)
            return false;
        if (bytes != copy)
            memcpy(copy, bytes, PH_PAGE);
        copy += PH_PAGE;
    }
    return gathering->is_staged = true;
}

/* Whether the copies show the heap as it was at one instant, although its threads have run. */
static bool nothing_moved(struct ph_commit_pause *pause, uint64_t digest) {
    struct ph_persistent *heap = pause->heap;
    if (digest != ph_caches_digest(heap))
        return false;
    const char *copy = heap->staged_pages.area.data;
    PH_FOR_EACH_MEMBER (index, &heap->chosen) {
        char spare[PH_PAGE];
        const void *bytes = ph_changes_read(pause, index, spare);
        if (!bytes || memcmp(bytes, copy, PH_PAGE) != 0)
            return false;
        copy += PH_PAGE;
    }
    size_t news = 0;
    return ph_changes_find(pause, &news) && !news;
}

static bool gather_from_running(struct ph_commit_pause *pause, struct ph_gathering *gathering) {
    struct ph_pager *pager = &pause->heap->pager;
    for (size_t round = 0; round < MAX_ROUNDS; round++) {
        const uint64_t digest = ph_caches_digest(pause->heap);
        if (!survey(pause, gathering) || !stage_pages(pause, gathering))
            return false;
        if (nothing_moved(pause, digest))
            return true;
    }
    return PH_FAIL(&pager->error, EBUSY,
                   "other threads keep changing the heap, and cannot be stopped: %s",
                   pause->refusal ? pause->refusal : "the helper process was killed");
}

bool ph_gather_pages(struct ph_commit_pause *pause, size_t most_staged_bytes,
                     struct ph_gathering *gathering) {
    if (!pause->refusal) {
        if (!survey(pause, gathering))
            return false;
        if (most_staged_bytes && gathering->chosen_bytes <= most_staged_bytes)
            stage_pages(pause, gathering); /* or else they are written in the pause */
    }
    return ph_threads_stayed_stopped(pause) || gather_from_running(pause, gathering);
}

static bool stage_sheets(struct ph_buffer *staged, const struct ph_page_cache *sheets) {
    PH_FOR_EACH_MEMBER (index, &sheets->changed)
        if (!ph_buffer_append(staged, &(ph_page_id){ph_page_in(sheets->stream, index)},
                              sizeof(ph_page_id)) ||
            !ph_buffer_append(staged, ph_cached_page(sheets, index), PH_PAGE))
            return false;
    return true;
}

bool ph_gather_tables(struct ph_persistent *heap) {
    heap->staged_tables.length = 0;
    if (!stage_sheets(&heap->staged_tables, &heap->tables) ||
        !stage_sheets(&heap->staged_tables, &heap->counts))
        return ph_pager_fail_no_memory(&heap->pager);
    ph_bitset_clear(&heap->tables.changed);
    ph_bitset_clear(&heap->counts.changed);
    return true;
}

void ph_gather_tables_undo(struct ph_persistent *heap) {
    const struct ph_staged_table *tables = heap->staged_tables.area.data;
    for (size_t index = 0; index < ph_staged_table_count(heap); index++) {
        const ph_page_id page = tables[index].page;
        struct ph_page_cache *sheets =
            ph_stream_of(page) == PH_STREAM_TABLES ? &heap->tables : &heap->counts;
        ph_bitset_add(&sheets->changed, ph_index_of(page), ph_index_of(page) + 1);
    }
}
