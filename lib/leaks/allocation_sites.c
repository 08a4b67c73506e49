/*
 * Every slice has room for as many entries as a span can have blocks, and a span uses those of its
 * first slice. The entries are interleaved: a page has one line of entries for each of eight
 * slices, so spans of few blocks touch little memory.
 *
 * Writers take no lock, so the table cannot move when it grows. It is therefore a series of parts,
 * each twice the size of the one before, and each mapped once.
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

    /* From its low bits up, an entry has a stack id, a size, and its writer's fork depth. */
    SIZE_SHIFT = 32,
    SIZE_BITS = 19,
    DEPTH_SHIFT = SIZE_SHIFT + SIZE_BITS,
    /* Replaces the size of a large block, which is then in the next entry. */
    SIZE_FOLLOWS = (1 << SIZE_BITS) - 1,
};
_Static_assert((int)PH_CLASS_MAX_SIZE < (int)SIZE_FOLLOWS, "an entry holds any small size");

static struct ph_metadata_mapping mappings[PART_COUNT];
/* Written under ph_stacks_lock. */
static uint64_t *_Atomic parts[PART_COUNT];
/* How many forks led to this process, shifted into place. Written while there is one thread. */
static uint64_t fork_depth;

struct position {
    size_t part, index;
};

PH_INLINE struct position position_of(const void *block) {
    const struct ph_space *space = &ph_primary_space;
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
    return (struct position){power - FIRST_PART_SHIFT, group + page + line + number % LINE_ENTRIES};
}

static PH_COLD uint64_t *map_part(size_t part) {
    ph_lock(&ph_stacks_lock);
    const size_t entries = (size_t)SLICE_ENTRIES << FIRST_PART_SHIFT << part;
    if (ph_metadata_grow(&mappings[part], entries * sizeof(uint64_t)))
        parts[part] = mappings[part].data;
    ph_unlock(&ph_stacks_lock);
    return parts[part];
}

void ph_allocation_site_set(const void *block, ph_stack_id stack, size_t size, bool is_inherited) {
    const uint64_t depth = fork_depth - ((uint64_t)is_inherited << DEPTH_SHIFT);
    const struct position at = position_of(block);
    uint64_t *entries = atomic_load_explicit(&parts[at.part], memory_order_acquire);
    if (PH_UNLIKELY(!entries) && !(entries = map_part(at.part)))
        return;
    if (PH_UNLIKELY(size >= SIZE_FOLLOWS)) {
        entries[at.index + 1] = size;
        size = SIZE_FOLLOWS;
    }
    entries[at.index] = depth | size << SIZE_SHIFT | stack;
}

/* Skips the strict check, since in a forked child a block can be neither cached nor live. */
static size_t usable_size(const void *block) {
    size_t usable = 0;
    enum ph_kind kind;
    ph_heap_find(block, &usable, &kind);
    return usable;
}

struct ph_allocation_site ph_allocation_site_get(const void *block) {
    const struct position at = position_of(block);
    const uint64_t *entries = parts[at.part];
    const uint64_t entry = entries ? entries[at.index] : 0;
    const size_t size = entry ? entry >> SIZE_SHIFT & SIZE_FOLLOWS : usable_size(block);
    const bool follows = entry && size == SIZE_FOLLOWS;
    return (struct ph_allocation_site){(ph_stack_id)entry, follows ? entries[at.index + 1] : size,
                                       (entry ^ fork_depth) >> DEPTH_SHIFT != 0};
}

void ph_allocation_sites_after_fork(void) {
    fork_depth += UINT64_C(1) << DEPTH_SHIFT;
}
