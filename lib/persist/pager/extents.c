#include "lib/persist/pager/extents.h"

#include "policies/arithmetic.h"

/* The first extent is one unit, and each later one is as long as all before it. */
static uint64_t extent_start(size_t extent) {
    return extent ? (uint64_t)PH_UNIT_PAGES / 2 << ph_min(extent, PH_MAX_EXTENTS) : 0;
}

static uint64_t extent_units(size_t extent) {
    return (extent_start(extent + 1) - extent_start(extent)) / PH_UNIT_PAGES;
}

static size_t extent_count(const struct ph_file_header *header, unsigned stream) {
    size_t count = 0;
    while (count < PH_MAX_EXTENTS && header->extents[stream][count])
        count++;
    return count;
}

uint64_t ph_stream_capacity(const struct ph_file_header *header, unsigned stream) {
    return extent_start(extent_count(header, stream));
}

struct ph_file_range ph_stream_file_range(const struct ph_file_header *header, ph_page_id first,
                                          uint64_t count) {
    const uint32_t *units = header->extents[ph_stream_of(first)];
    const uint64_t index = ph_index_of(first);
    size_t extent = index < PH_UNIT_PAGES ? 0 : ph_log2(index / PH_UNIT_PAGES) + 1;
    const uint64_t page = (uint64_t)units[extent] * PH_UNIT_PAGES + index - extent_start(extent);
    while (extent + 1 < PH_MAX_EXTENTS && units[extent + 1] == units[extent] + extent_units(extent))
        extent++;
    return (struct ph_file_range){page * PH_PAGE, ph_min(count, extent_start(extent + 1) - index)};
}

bool ph_stream_extend(struct ph_file_header *header, unsigned stream, uint64_t pages) {
    for (size_t extent = extent_count(header, stream); extent_start(extent) < pages; extent++) {
        if (extent == PH_MAX_EXTENTS || header->units + extent_units(extent) > UINT32_MAX)
            return false;
        header->extents[stream][extent] = (uint32_t)header->units;
        header->units += extent_units(extent);
    }
    return true;
}

bool ph_streams_are_valid(const struct ph_file_header *header) {
    const uint32_t *starts = (const uint32_t *)header->extents;
    for (size_t one = 0; one < (size_t)PH_STREAMS * PH_MAX_EXTENTS; one++) {
        if (!starts[one])
            continue;
        const uint64_t end = starts[one] + extent_units(one % PH_MAX_EXTENTS);
        if (end > header->units || (one % PH_MAX_EXTENTS && !starts[one - 1]))
            return false;
        for (size_t other = 0; other < (size_t)PH_STREAMS * PH_MAX_EXTENTS; other++)
            if (other != one && starts[other] >= starts[one] && starts[other] < end)
                return false;
    }
    return true;
}
