#include "tests/persist/support/collections.h"

#include "lib/persist/pager/stream.h"

struct ph_error error;

bool finish_collecting(phalloc_heap *heap) {
    while (!inside(heap)->collection->is_complete)
        if (!ph_collection_step(inside(heap), &error))
            return false;
    return true;
}

const struct ph_collection *collect_file(struct ph_collection_settings settings) {
    phalloc_heap *heap = OPEN();
    if (!ph_collection_begin(inside(heap), settings, &error) || !finish_collecting(heap))
        requirement_failed(__FILE__, __LINE__, error.text.buffer);
    static struct ph_collection result;
    result = *inside(heap)->collection;
    succeeds(phalloc_close(heap));
    return &result;
}

size_t fill_to_the_end(phalloc_heap *heap) {
    enum { SIZE = 2048 };
    size_t count = 0;
    while ((char *)phalloc_heap_calloc(heap, 1, SIZE) + SIZE != end_of_first_group())
        REQUIRE(++count < ph_slice_bytes(PH_GROUP_SLICES) / SIZE);
    REQUIRE(ph_slice_count(inside(heap)->space) == PH_GROUP_SLICES);
    return count;
}

size_t offset_in_file(ph_page_id page, const char *snapshot) {
    static struct ph_pager pager;
    struct ph_view view;
    struct ph_page_version version = {.location = page};
    REQUIRE(ph_pager_open(&pager, PATH, false) &&
            ph_view_start(&view, &pager, snapshot, &pager.error));
    REQUIRE(ph_stream_of(page) >= PH_CONTENT_STREAMS ||
            ph_pager_locate(&pager, page, view.as_of, &version));
    const size_t offset = ph_stream_file_range(&pager.header, version.location, 1).offset;
    ph_pager_close(&pager);
    return offset;
}
