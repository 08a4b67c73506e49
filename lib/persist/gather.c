#include "lib/persist/gather.h"

#include "lib/persist/caches.h"
#include "lib/persist/changes.h"
#include "lib/persist/sheets.h"
#include "lib/persist/tables.h"

#include <string.h>

/* Rounds of gathering from threads that run. Each is a fresh chance, so a few will do. */
enum { MOST_ROUNDS = 16 };

static void choose_pages(struct ph_persistent *heap, struct ph_gathering *gathering) {
    ph_bits_clear(&heap->chosen);
    gathering->chosen_bytes = 0;
    PH_FOR_EACH_MEMBER (index, &heap->pending) {
        if (ph_page_is_in_use(heap, index)) {
            ph_bits_add(&heap->chosen, index, index + 1);
            gathering->chosen_bytes += PH_PAGE;
        }
    }
}

static bool survey(struct ph_stillness *stillness, struct ph_gathering *gathering) {
    struct ph_persistent *heap = stillness->heap;
    size_t news = 0;
    if (!ph_tables_are_sound(heap) || !ph_changes_find(stillness, &news))
        return false;
    heap->life.private_bytes = news + (heap->life.is_tracked ? heap->life.private_bytes : 0);
    gathering->slots = ph_slot_count(heap->space);
    const bool saved = ph_caches_set_aside(heap) && ph_tables_save(heap);
    if (saved)
        choose_pages(heap, gathering);
    ph_caches_put_back(heap);
    return saved;
}

static bool stage_pages(const struct ph_stillness *stillness, struct ph_gathering *gathering) {
    struct ph_persistent *heap = stillness->heap;
    if (!ph_area_reserve(&heap->staged_pages.area, gathering->chosen_bytes))
        return ph_store_lacks_memory(&heap->store);
    char *copy = heap->staged_pages.area.data;
    PH_FOR_EACH_MEMBER (index, &heap->chosen) {
        const void *bytes = ph_changes_read(stillness, index, copy);
        if (!bytes)
            return false;
        if (bytes != copy)
            memcpy(copy, bytes, PH_PAGE);
        copy += PH_PAGE;
    }
    return gathering->is_staged = true;
}

/* Whether the copies show the heap as it was at one instant, although its threads have run. */
static bool nothing_moved(struct ph_stillness *stillness, uint64_t digest) {
    struct ph_persistent *heap = stillness->heap;
    if (digest != ph_caches_digest(heap))
        return false;
    const char *copy = heap->staged_pages.area.data;
    PH_FOR_EACH_MEMBER (index, &heap->chosen) {
        char spare[PH_PAGE];
        const void *bytes = ph_changes_read(stillness, index, spare);
        if (!bytes || memcmp(bytes, copy, PH_PAGE) != 0)
            return false;
        copy += PH_PAGE;
    }
    size_t news = 0;
    return ph_changes_find(stillness, &news) && !news;
}

static bool gather_from_running(struct ph_stillness *stillness, struct ph_gathering *gathering) {
    struct ph_store *store = &stillness->heap->store;
    for (size_t round = 0; round < MOST_ROUNDS; round++) {
        const uint64_t digest = ph_caches_digest(stillness->heap);
        if (!survey(stillness, gathering) || !stage_pages(stillness, gathering))
            return false;
        if (nothing_moved(stillness, digest))
            return true;
    }
    return PH_FAIL(&store->trouble, EBUSY,
                   "other threads keep changing the heap, and cannot be stopped: %s",
                   stillness->refusal ? stillness->refusal : "the helper process was killed");
}

bool ph_gather_pages(struct ph_stillness *stillness, size_t most_staged_bytes,
                     struct ph_gathering *gathering) {
    if (!stillness->refusal) {
        if (!survey(stillness, gathering))
            return false;
        if (most_staged_bytes && gathering->chosen_bytes <= most_staged_bytes)
            stage_pages(stillness, gathering); /* or else they are written in the pause */
    }
    return ph_is_still(stillness) || gather_from_running(stillness, gathering);
}

static bool stage_sheets(struct ph_buffer *staged, const struct ph_sheets *sheets) {
    PH_FOR_EACH_MEMBER (index, &sheets->changed)
        if (!ph_buffer_append(staged, &(ph_page){ph_page_in(sheets->stream, index)},
                              sizeof(ph_page)) ||
            !ph_buffer_append(staged, ph_sheet(sheets, index), PH_PAGE))
            return false;
    return true;
}

bool ph_gather_tables(struct ph_persistent *heap) {
    heap->staged_tables.length = 0;
    if (!stage_sheets(&heap->staged_tables, &heap->tables) ||
        !stage_sheets(&heap->staged_tables, &heap->counts))
        return ph_store_lacks_memory(&heap->store);
    ph_bits_clear(&heap->tables.changed);
    ph_bits_clear(&heap->counts.changed);
    return true;
}

void ph_gather_tables_undo(struct ph_persistent *heap) {
    const struct ph_staged_table *tables = heap->staged_tables.area.data;
    for (size_t index = 0; index < ph_staged_table_count(heap); index++) {
        const ph_page page = tables[index].page;
        struct ph_sheets *sheets =
            ph_stream_of(page) == PH_STREAM_TABLES ? &heap->tables : &heap->counts;
        ph_bits_add(&sheets->changed, ph_index_of(page), ph_index_of(page) + 1);
    }
}
