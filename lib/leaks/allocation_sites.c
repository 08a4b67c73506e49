/*
 * Every slice has room for as many entries as a span can have blocks, and a span uses its first
 * slice's. Like the ledgers' bitmaps, they are stored line by line: a page has one line for each of
 * eight slices, so spans of few blocks touch little memory.
 *
 * Areas move when they grow, which writers without a lock could not bear. So the table is a series
 * of PARTS, each twice the size of the one before, and each mapped once.
 */
#include "lib/leaks/allocation_sites.h"

#include "lib/base/locks.h"
#include "lib/heap/heap.h"
#include "lib/heap/space/space.h"
#include "lib/os/core/metadata.h"

enum {
    SLICE_ENTRIES = PH_SLICE_SIZE / PH_MIN_ALIGNMENT,
    LINE_ENTRIES = 64,
    GROUP_SLICES = 8,
    FIRST_PART_SHIFT = 6,
    PART_COUNT = 32 + 1 - FIRST_PART_SHIFT,

    /* An entry has a stack's number, then a size, then how many forks led to its writer. */
    SIZE_SHIFT = 32,
    SIZE_BITS = 19,
    LINEAGE_SHIFT = SIZE_SHIFT + SIZE_BITS,
    /* In place of the size of a large block, which has the next entry to itself. */
    SIZE_FOLLOWS = (1 << SIZE_BITS) - 1,
};
_Static_assert((int)PH_CLASS_MAX_SIZE < (int)SIZE_FOLLOWS, "an entry holds any small size");

static struct ph_metadata_mapping areas[PART_COUNT];
/* Written under ph_stacks_lock. */
static uint64_t *_Atomic parts[PART_COUNT];
/* Already shifted. Written only while there is one thread. */
static uint64_t lineage;

struct place {
    size_t part, index;
};

PH_INLINE struct place place_of(const void *block) {
    const struct ph_space *space = &ph_ordinary_space;
    size_t slice = ph_slice_of(space, block);
    size_t number = 0;
    if (PH_LIKELY(ph_tags(space)[slice] != PH_TAG_LARGE)) {
        slice = ph_run_first(space, (ph_slice)slice);
        number = ph_class_block_at(&ph_classes[ph_run_info(space, slice)->size_class],
                                   (size_t)((const char *)block - ph_slice_address(space, slice)));
    }
    slice += 1 << FIRST_PART_SHIFT;
    const size_t power = ph_log2(slice);
    slice -= (size_t)1 << power;
    const size_t group = ph_round_down(slice, GROUP_SLICES) * SLICE_ENTRIES;
    const size_t page = ph_round_down(number, LINE_ENTRIES) * GROUP_SLICES;
    const size_t line = slice % GROUP_SLICES * LINE_ENTRIES;
    return (struct place){power - FIRST_PART_SHIFT, group + page + line + number % LINE_ENTRIES};
}

static PH_COLD uint64_t *map_part(size_t part) {
    ph_lock(&ph_stacks_lock);
    if (ph_metadata_reserve(&areas[part], SLICE_ENTRIES * sizeof(uint64_t)
                                              << FIRST_PART_SHIFT << part))
        parts[part] = areas[part].data;
    ph_unlock(&ph_stacks_lock);
    return parts[part];
}

PH_INLINE void write_as(uint64_t writer, const void *block, ph_stack_id stack, size_t size) {
    const struct place place = place_of(block);
    uint64_t *entries = atomic_load_explicit(&parts[place.part], memory_order_acquire);
    if (PH_UNLIKELY(!entries))
        entries = map_part(place.part);
    if (PH_UNLIKELY(!entries))
        return;
    if (PH_UNLIKELY(size >= SIZE_FOLLOWS)) {
        entries[place.index + 1] = size;
        size = SIZE_FOLLOWS;
    }
    entries[place.index] = writer | size << SIZE_SHIFT | stack;
}

void ph_allocation_site_set(const void *block, ph_stack_id stack, size_t size) {
    write_as(lineage, block, stack, size);
}

void ph_allocation_site_copy(const void *block, struct ph_allocation_site note) {
    write_as(lineage - ((uint64_t)note.is_inherited << LINEAGE_SHIFT), block, note.stack,
             note.size);
}

/* With no strict check: a forked child can have a block that is neither cached nor live. */
static size_t usable_size(const void *block) {
    size_t usable = 0;
    enum ph_kind kind;
    ph_heap_find(block, &usable, &kind);
    return usable;
}

struct ph_allocation_site ph_allocation_site_get(const void *block) {
    const struct place place = place_of(block);
    const uint64_t *entries = parts[place.part];
    const uint64_t entry = entries ? entries[place.index] : 0;
    if (entry == 0)
        return (struct ph_allocation_site){.size = usable_size(block),
                                           .is_inherited = lineage != 0};
    const size_t size = entry >> SIZE_SHIFT & SIZE_FOLLOWS;
    return (struct ph_allocation_site){.stack = (ph_stack_id)entry,
                                       .size =
                                           size == SIZE_FOLLOWS ? entries[place.index + 1] : size,
                                       .is_inherited = (entry ^ lineage) >> LINEAGE_SHIFT != 0};
}

void ph_allocation_sites_after_fork(void) {
    lineage += UINT64_C(1) << LINEAGE_SHIFT;
}
