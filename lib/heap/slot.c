#include "lib/heap/slot.h"

#include "lib/heap/span/large.h"
#include "lib/heap/span/live.h"
#include "lib/heap/span/span.h"

static struct ph_slot slot_in_span(const struct ph_space *space, const void *address) {
    const ph_slice first = ph_span_first(space, address);
    const struct ph_class *size_class = ph_span_class(ph_run_info(space, first));
    const size_t index = ph_class_block_at(size_class, ph_offset_in_span(space, address));
    const size_t offset = ph_min(index, size_class->span_blocks) * size_class->size;
    char *start = ph_slice_address(space, first) + offset;
    if (index >= size_class->span_blocks)
        return (struct ph_slot){start, ph_slice_bytes(size_class->span_slices) - offset, false};
    return (struct ph_slot){start, size_class->size, !space->is_strict || ph_is_live(space, start)};
}

struct ph_slot ph_slot_at(const struct ph_space *space, const void *address) {
    const ph_slice slice = ph_slice_of(space, address);
    const size_t tag = ph_tag(space, slice);
    if (ph_is_span(tag))
        return slot_in_span(space, address);
    char *start = ph_slice_address(space, slice);
    if (tag != PH_TAG_LARGE)
        return (struct ph_slot){start, PH_SLICE_SIZE, false};
    const ph_slice first = ph_run_first(space, slice);
    char *block = ph_large_block(space, first);
    if ((const char *)address < block)
        return (struct ph_slot){start, (size_t)(block - start), false};
    return (struct ph_slot){block, ph_large_size(space, first), ph_holds_large_block(space, first)};
}
