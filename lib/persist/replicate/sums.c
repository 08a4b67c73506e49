#include "lib/persist/replicate/sums.h"

#include <string.h>

enum { SUMS_PER_FRAME = 512 };

bool ph_sums_grow(struct ph_sums *sums, uint64_t slices, struct ph_error *error) {
    for (unsigned stream = 0; stream < PH_REPLICATED_STREAMS; stream++)
        if (!ph_vector_reserve(&sums->checksums[stream], ph_stream_length(stream, slices)))
            return ph_error_no_memory(error);
    sums->slices = ph_max(sums->slices, slices);
    return true;
}

static ph_page_id next_suspect(const struct ph_bitset *suspects, ph_page_id page, uint64_t slices) {
    while ((page = ph_next_heap_page(page, slices)) != PH_NO_PAGE && suspects) {
        const unsigned stream = ph_stream_of(page);
        const size_t index = ph_bitset_next(&suspects[stream], ph_index_of(page));
        if (index < ph_stream_length(stream, slices))
            return ph_page_in(stream, index);
        page = ph_page_in(stream + 1, 0);
    }
    return page;
}

static bool update(struct ph_sums *sums, struct ph_view *view, const struct ph_bitset *suspects,
                   ph_page_vector *changed) {
    struct ph_pager *pager = view->pager;
    struct ph_label label;
    if (!ph_label_read(pager, &label) || !ph_sums_grow(sums, view->slices, &pager->error))
        return false;
    sums->origin = label.origin;
    for (ph_page_id page = 0; (page = next_suspect(suspects, page, sums->slices)) != PH_NO_PAGE;
         page++) {
        struct ph_page_version version;
        if (!ph_pager_locate(pager, page, view->as_of, &version))
            return false;
        if (ph_sums_set(sums, page, version.checksum) && changed && !ph_vector_push(changed, page))
            return ph_error_no_memory(&pager->error);
    }
    return true;
}

bool ph_sums_update(struct ph_sums *sums, struct ph_view *view, const struct ph_bitset *suspects,
                    ph_page_vector *changed) {
    return PH_WITH_PAGER(view, update(sums, view, suspects, changed));
}

/* Returns how many sums a frame that starts at a page has, if the page is a heap's. */
static size_t sums_from(ph_page_id first, uint64_t slices) {
    const uint64_t length = ph_stream_length(ph_stream_of(first), slices);
    return ph_min(ph_excess(length, ph_index_of(first)), SUMS_PER_FRAME);
}

static uint64_t *sums_at(const struct ph_sums *sums, ph_page_id first) {
    return &sums->checksums[ph_stream_of(first)].items[ph_index_of(first)];
}

/* Returns the start of the first frame from `first` on that is not all zero, or PH_NO_PAGE. */
static ph_page_id next_frame(const struct ph_sums *sums, ph_page_id first) {
    for (; (first = ph_next_heap_page(first, sums->slices)) != PH_NO_PAGE; first += SUMS_PER_FRAME)
        for (size_t index = 0; index < sums_from(first, sums->slices); index++)
            if (sums_at(sums, first)[index])
                return first;
    return PH_NO_PAGE;
}

#define FOR_EACH_FRAME(first, sums)                                     \
    for (ph_page_id first = next_frame(sums, 0); (first) != PH_NO_PAGE; \
         (first) = next_frame(sums, (first) + SUMS_PER_FRAME))

bool ph_sums_write(const struct ph_sums *sums, struct ph_channel *channel, struct ph_error *error) {
    struct ph_summary summary = {sums->origin, sums->slices, sums->digest, 0};
    FOR_EACH_FRAME (first, sums)
        summary.frames++;
    bool ok = ph_channel_greet(channel, PH_SUMS_GREETING) &&
              ph_channel_write(channel, PH_FRAME_SUMMARY, &summary, sizeof summary, NULL, 0);
    FOR_EACH_FRAME (first, sums)
        ok = ok &&
             ph_channel_write(channel, PH_FRAME_SUMS, &first, sizeof first, sums_at(sums, first),
                              sums_from(first, sums->slices) * sizeof(uint64_t));
    return (ok && ph_channel_flush(channel)) || ph_fail_channel(error, channel, "writing the sums");
}

static bool read_frame(struct ph_sums *sums, struct ph_channel *channel) {
    struct ph_channel_frame frame;
    uint64_t words[1 + SUMS_PER_FRAME] = {0};
    if (!ph_channel_read(channel, &frame) ||
        !ph_channel_require(channel, frame.type == PH_FRAME_SUMS && frame.size <= sizeof words))
        return false;
    memcpy(words, frame.contents, frame.size);
    const size_t count = sums_from(words[0], sums->slices);
    for (size_t index = 0; index < count; index++)
        ph_sums_set(sums, words[0] + index, words[1 + index]);
    return ph_channel_require(channel, count && frame.size == (1 + count) * sizeof *words);
}

bool ph_sums_read(struct ph_sums *sums, struct ph_channel *channel, struct ph_error *error) {
    struct ph_summary summary = {0};
    bool ok = ph_channel_expect(channel, PH_SUMS_GREETING) &&
              ph_channel_read_exactly(channel, PH_FRAME_SUMMARY, &summary, sizeof summary) &&
              ph_channel_require(channel, ph_are_valid_slices(summary.slices));
    if (ok && !ph_sums_grow(sums, summary.slices, error))
        return false;
    sums->origin = summary.origin;
    for (uint64_t index = 0; ok && index < summary.frames; index++)
        ok = read_frame(sums, channel);
    return (ok && ph_channel_require(channel, sums->digest == summary.digest)) ||
           ph_fail_channel(error, channel, "the list of sums");
}

void ph_sums_free(struct ph_sums *sums) {
    for (unsigned stream = 0; stream < PH_REPLICATED_STREAMS; stream++)
        ph_vector_free(&sums->checksums[stream]);
    sums->origin = sums->slices = sums->digest = 0;
}
