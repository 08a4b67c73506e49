#include "tests/persist/support/collections.h"

#include "lib/persist/stream.h"

struct ph_trouble trouble;

bool finish_collecting(phalloc_heap *heap) {
    while (!inside(heap)->collection->is_complete)
        if (!ph_collection_step(inside(heap), &trouble))
            return false;
    return true;
}

const struct ph_collection *collect_file(struct ph_collection_settings settings) {
    phalloc_heap *heap = OPEN();
    if (!ph_collection_begin(inside(heap), settings, &trouble) || !finish_collecting(heap))
        requirement_failed(__FILE__, __LINE__, trouble.text.buffer);
    static struct ph_collection result;
    result = *inside(heap)->collection;
    succeeds(phalloc_close(heap));
    return &result;
}

size_t fill_to_the_end(phalloc_heap *heap) {
    enum { SIZE = 2048 };
    size_t count = 0;
    while ((char *)phalloc_heap_calloc(heap, 1, SIZE) + SIZE != end_of_first_group())
        REQUIRE(++count < ph_slot_bytes(PH_GROUP_SLOTS) / SIZE);
    REQUIRE(ph_slot_count(inside(heap)->space) == PH_GROUP_SLOTS);
    return count;
}

size_t offset_in_file(ph_page page, const char *snapshot) {
    static struct ph_store store;
    struct ph_view view;
    struct ph_version version = {.place = page};
    REQUIRE(ph_store_open(&store, PATH, false) && ph_view_start(&view, &store, snapshot));
    REQUIRE(ph_stream_of(page) >= PH_PARTS || ph_store_locate(&store, page, view.as_of, &version));
    const size_t offset = ph_stream_piece(&store.header, version.place, 1).offset;
    ph_store_close(&store);
    return offset;
}
