#include "lib/heap/space/space.h"

#include "lib/base/options.h"
#include "lib/heap/space/backing.h"
#include "lib/heap/space/hooks.h"

#include <limits.h>
#include <string.h>

enum {
    /* Metadata is mapped for this many slices at a time, which is whole pages of any size. */
    METADATA_BATCH_SLICES = 16 * PH_METADATA_SLICES,
    /* Covers 256 MiB, as one top entry of the index does. */
    DIRECTORY_STEP_SLICES = PH_INDEX_FAN_OUT * PH_INDEX_FAN_OUT,
};
_Static_assert(16 * sizeof(struct ph_metadata_block) % PH_SLICE_SIZE == 0,
               "a batch must be whole pages");

uintptr_t ph_wanted_primary_base;
bool ph_is_sanitized;

size_t ph_space_capacity(void) {
    return ph_min(ph_address_space_end() / 8, (size_t)1 << 44);
}

struct ph_retain_situation ph_space_situation(const struct ph_space *space) {
    return (struct ph_retain_situation){
        .used_bytes = ph_used_bytes(space),
        .fall =
            ph_excess(ph_load(&space->peak_bytes), ph_slice_bytes(ph_load(&space->taken_slices))),
        .idle_in_arenas = ph_load_total(&space->idle_bytes),
        .threads = ph_load_total(&space->open_caches),
        .cached_bytes = ph_load_total(&space->shared_cache_bytes),
        .allowances = ph_load_total(&space->allowances),
        .bound = ph_options.retain,
        .is_pressed = atomic_load_explicit(&space->is_pressed, memory_order_relaxed),
    };
}

/*
 * Picks a random base just above the middle of the address space, where nothing is mapped unasked:
 * executables start at two thirds, the kernel works down from the top, and runtimes that pick
 * addresses keep to the lower half. So the heap needs no reservation, which would break `ulimit -v`
 * and mlockall.
 *
 * Where addresses have six bytes, the fifth is from 0xd0 to 0xdf and the sixth is from 0x41 to
 * 0x45. No UTF-8 text has such a pair, so the collector never takes text for a pointer. The fifth
 * also never equals the sixth with a tag bit set, so a pointer that is read one byte early cannot
 * pass for another.
 */
static uintptr_t choose_base(void) {
    const uintptr_t end = ph_address_space_end();
    const uintptr_t choices = end / 32 / PH_CHUNK_SIZE;
    const uintptr_t base = end / 2 + end / 128 + ph_address_entropy() % choices * PH_CHUNK_SIZE;
    return end >> 47 ? (base & ~(UINT64_C(0xf0) << 32)) | UINT64_C(0xd0) << 32 : base;
}

/* Copies the directory and the extent index to one larger mapping, if `slices` do not fit. */
static bool grow_directory(struct ph_space *space, size_t slices) {
    if (slices <= space->directory_slices)
        return true;
    const size_t capacity = ph_round_up(2 * slices, DIRECTORY_STEP_SLICES);
    const size_t bottom_entries = capacity / PH_INDEX_FAN_OUT;
    const size_t top_entries = bottom_entries / PH_INDEX_FAN_OUT;
    const size_t bytes =
        capacity * (1 + 2 * sizeof(int32_t)) + capacity / CHAR_BIT + bottom_entries + top_entries;
    uint8_t *tags = ph_map(ph_round_up(bytes, ph_page_size()));
    if (!tags)
        return false;
    uint32_t *span_starts = (uint32_t *)(tags + capacity);
    int32_t *run_bounds = (int32_t *)(span_starts + capacity);
    const size_t count = ph_slice_count(space);
    memcpy(tags, ph_tags(space), count);
    memcpy(span_starts, ph_span_starts(space), count * sizeof *span_starts);
    memcpy(run_bounds, ph_run_bounds(space), count * sizeof *run_bounds);
    space->lazy = memcpy(run_bounds + capacity, space->lazy, count / CHAR_BIT);
    uint8_t *bottom = (uint8_t *)space->lazy + capacity / CHAR_BIT;
    memcpy(bottom, space->index.bottom, count / PH_INDEX_FAN_OUT);
    space->index = (struct ph_extent_index){bottom, bottom + bottom_entries};
    memset(space->index.top, UINT8_MAX, top_entries); /* searches will lower them */
    atomic_store_explicit(&space->tags, tags, memory_order_release);
    atomic_store_explicit(&space->span_starts, span_starts, memory_order_release);
    atomic_store_explicit(&space->run_bounds, run_bounds, memory_order_release);
    space->directory_slices = capacity;
    return true;
}

static void set_base(struct ph_space *space, uintptr_t base) {
    atomic_store_explicit(&space->minus_base, -base, memory_order_relaxed);
    if (space->directory_slices)
        return;
    atomic_store_explicit(&space->tags, space->first_tags, memory_order_relaxed);
    atomic_store_explicit(&space->span_starts, space->first_span_starts, memory_order_relaxed);
    atomic_store_explicit(&space->run_bounds, space->first_run_bounds, memory_order_relaxed);
    space->index = (struct ph_extent_index){space->first_bottom, &space->first_top};
    space->lazy = space->first_lazy;
    space->directory_slices = PH_FIRST_DIRECTORY_SLICES;
}

static enum ph_map_result map_metadata(struct ph_space *space, size_t from, size_t to) {
    from = ph_max(ph_round_down(from, METADATA_BATCH_SLICES), space->metadata_end);
    to = ph_round_up(to, METADATA_BATCH_SLICES);
    if (from >= to)
        return PH_MAPPED;
    const enum ph_map_result result =
        ph_map_at(ph_metadata_block(space, to - 1),
                  (to - from) / PH_METADATA_SLICES * sizeof(struct ph_metadata_block));
    if (result == PH_MAPPED)
        space->metadata_end = (ph_slice)to;
    return result;
}

static enum ph_map_result map_slices(struct ph_space *space, size_t from, size_t to) {
    /* The slices go first: they are what the kernel refuses when a request is absurd. */
    enum ph_map_result result =
        space->backing->map(ph_slice_address(space, from), ph_slice_bytes(to - from));
    if (result != PH_MAPPED)
        return result;
    result = grow_directory(space, to) ? map_metadata(space, from, to) : PH_MAP_FAILED;
    if (result != PH_MAPPED)
        ph_unmap(ph_slice_address(space, from), ph_slice_bytes(to - from));
    else if (!ph_is_secondary(space))
        ph_note_mapping(ph_slice_address(space, from), ph_slice_bytes(to - from));
    return result;
}

enum ph_map_result ph_space_attach(struct ph_space *space, struct ph_backing *backing,
                                   uintptr_t base, ph_slice slices) {
    PH_ASSERT(space->backing);
    ph_lock(&space->lock);
    space->backing = backing;
    space->is_strict = space->maps_file = true;
    set_base(space, base);
    const enum ph_map_result result =
        grow_directory(space, slices) ? map_metadata(space, 0, ph_max(slices, 1)) : PH_MAP_FAILED;
    if (result == PH_MAPPED) {
        backing->file_end = slices;
        space->mapped_slices = ph_excess(slices, 1);
        atomic_store_explicit(&space->slice_count, slices, memory_order_release);
    }
    ph_unlock(&space->lock);
    return result;
}

/* Empties the arenas, the pools and the totals of runs. */
static void clear_lists(struct ph_space *space) {
    ph_assert_held(&space->lock);
    for (struct ph_arena *arena = space->arenas; arena; arena = arena->next) {
        arena->idle_bytes = arena->published_idle = 0;
        arena->remote_queue = 0;
        memset(&arena->empty_runs, 0, sizeof *arena - offsetof(struct ph_arena, empty_runs));
    }
    space->idle_bytes = space->small_bytes = space->reused_bytes = space->refaulted_bytes = 0;
    space->shared_cache_bytes = space->open_caches = space->allowances = 0;
    space->taken_slices = space->large_slices = 0;
    space->peak_bytes = space->greatest_fall = space->reused_slices = space->refaulted_slices = 0;
    space->oldest_dirty = 0;
    space->ran_out_at = 0;
    space->probe_count = 0;
    space->zeroed_in_place = 0;
    memset(space->pools, 0, sizeof space->pools);
}

void ph_space_forget_runs(struct ph_space *space) {
    static const uint8_t unknown[PH_METADATA_SLICES] = {PH_TAG_UNKNOWN};
    clear_lists(space);
    for (size_t first = 0; first < ph_slice_count(space); first += PH_METADATA_SLICES) {
        struct ph_metadata_block *block = ph_metadata_block(space, first);
        if (memcmp(ph_tags(space) + first, unknown, sizeof unknown) == 0)
            continue;
        memset(ph_tags(space) + first, PH_TAG_UNKNOWN, sizeof unknown);
        if (sizeof *block % ph_page_size() || !ph_release_pages(block, sizeof *block))
            memset(block, 0, sizeof *block);
    }
}

/* The directory stays, since a thread that is looking for some other block may be reading it. */
void ph_space_detach(struct ph_space *space) {
    clear_lists(space);
    const size_t count = ph_slice_count(space);
    atomic_store_explicit(&space->slice_count, 0, memory_order_release);
    if (count)
        ph_unmap(ph_slice_address(space, 1), ph_slice_bytes(count - 1));
    if (space->metadata_end)
        ph_unmap(ph_metadata_block(space, space->metadata_end - 1),
                 space->metadata_end / PH_METADATA_SLICES * sizeof(struct ph_metadata_block));
    memset(ph_tags(space), PH_TAG_UNKNOWN, count);
    atomic_store_explicit(&space->minus_base, 0, memory_order_relaxed);
    space->backing = &ph_anonymous_backing;
    space->is_strict = space->maps_file = false;
    space->mapped_slices = 0;
    space->metadata_end = space->span_end = space->high_water = 0;
}

ph_slice ph_space_extend(struct ph_space *space, ph_slice slices) {
    ph_assert_held(&space->lock);
    if (!ph_base(space))
        set_base(space, ph_wanted_primary_base ? ph_wanted_primary_base : choose_base());

    /* The kernel does not say how large an obstacle is, so each step over it is twice the last. */
    for (size_t step = 0;; step = ph_max(2 * step, PH_METADATA_SLICES)) {
        const size_t from = ph_max(ph_slice_count(space) + step, 1);
        const size_t to = ph_round_up(from + slices, PH_METADATA_SLICES);
        if (ph_slice_bytes(to) > ph_space_capacity())
            return 0;
        const enum ph_map_result result = map_slices(space, from, to);
        if (result == PH_MAP_FAILED || (result == PH_MAP_OCCUPIED && !space->backing->unmap))
            return 0;
        if (result == PH_MAPPED) {
            space->mapped_slices += to - from;
            atomic_store_explicit(&space->slice_count, to, memory_order_release);
            return (ph_slice)from;
        }
    }
}

void ph_space_set_tags(struct ph_space *space, ph_slice from, ph_slice to, size_t tag) {
    ph_assert_held(&space->lock);
    PH_ASSERT(0 < from && from < to && to <= ph_slice_count(space));
    memset(ph_tags(space) + from, (int)tag, to - from);
}

void ph_space_release_bitmaps(struct ph_space *space, ph_slice from, ph_slice to) {
    const size_t page = ph_page_size();
    const size_t first = ph_round_up(from, PH_METADATA_SLICES);
    const size_t last = ph_min(ph_round_down(to, PH_METADATA_SLICES), space->span_end);
    if (last == space->span_end)
        space->span_end = (ph_slice)ph_min(first, last);
    for (size_t slice = first; slice < last; slice += PH_METADATA_SLICES) {
        struct ph_metadata_block *metadata = ph_metadata_block(space, slice);
        const uintptr_t begin = ph_round_up((uintptr_t)metadata->used, page);
        const uintptr_t end = ph_round_down((uintptr_t)(metadata + 1), page);
        if (begin < end)
            ph_release_pages((void *)begin, end - begin);
    }
}
