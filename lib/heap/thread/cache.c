#include "lib/heap/thread/cache.h"

#include "lib/heap/span/arena.h"
#include "lib/heap/span/flush.h"
#include "lib/heap/thread/cached_blocks.h"
#include "policies/heap/borrowing.h"

#include <string.h>

/* One bin is checked for being idle in this many slow calls, which makes the cost negligible. */
enum { CALLS_PER_IDLE_CHECK = 32 };

void ph_cache_start(struct ph_cache *cache, struct ph_space *space,
                    const struct ph_thread *thread) {
    ph_assert_held(&ph_registry_lock);
    cache->space = space;
    cache->thread = thread;
    cache->next = space->caches;
    space->caches = cache;
}

bool ph_next_cached_bin(const struct ph_space *space, struct ph_cached_bin *bin) {
    const struct ph_cache *cache = bin->cache ? bin->cache : space->caches;
    for (size_t size_class = bin->size_class; cache; cache = cache->next, size_class = 0) {
        while (cache->entries_used && ++size_class < PH_CLASS_END) {
            if (ph_cache_floor(cache, size_class)) {
                *bin = (struct ph_cached_bin){cache, size_class};
                return true;
            }
        }
    }
    return false;
}

/* Returns where a bin's blocks lie, oldest first, with room after the last for the newest. */
static void **bin_blocks(struct ph_cache *cache, size_t size_class) {
    return &cache->entries[ph_cache_floor(cache, size_class) + PH_BIN_FIRST_ENTRY];
}

/* Makes an open bin hold the first `count` of its entries. */
PH_INLINE void set_count(struct ph_cache *cache, size_t size_class, size_t count) {
    cache->bins.newest[cache->space->is_strict][size_class] =
        count ? bin_blocks(cache, size_class)[count - 1] : NULL;
    ph_bin_set_top(&cache->bins, size_class,
                   &cache->entries[ph_cache_floor(cache, size_class) + count]);
}

/* Sends a bin's next frees to the slow path, which checks them against the span's bitmaps. */
static void lose_recent_frees(struct ph_cache *cache, size_t size_class) {
    cache->state[size_class].recent = 0;
    ph_bin_set_start_test(&cache->bins, size_class, (struct ph_start_test){0});
}

void ph_cache_set_floor(struct ph_cache *cache, size_t size_class, size_t floor) {
    cache->state[size_class].floor = (uint32_t)floor;
    memset(bin_blocks(cache, size_class) - PH_BIN_PADDING, 0, PH_BIN_PADDING * sizeof(void *));
    set_count(cache, size_class, 0);
}

void ph_cache_close_bin(struct ph_cache *cache, size_t size_class) {
    struct ph_bins *bins = &cache->bins;
    cache->state[size_class].floor = 0;
    bins->newest[PH_LENIENT][size_class] = bins->newest[PH_STRICT][size_class] = NULL;
    bins->ceiling[size_class] = NULL;
    ph_bin_set_top(bins, size_class, NULL);
    lose_recent_frees(cache, size_class);
}

void *ph_cache_fill_bin(struct ph_cache *cache, size_t size_class, size_t count) {
    ph_assert_held(&cache->arena->lock);
    PH_ASSERT(!ph_cache_count(cache, size_class) && count <= ph_cache_depth(cache, size_class));
    set_count(cache, size_class,
              ph_arena_take(cache->arena, size_class, bin_blocks(cache, size_class), count));
    return ph_cache_pop_any(cache, size_class);
}

void ph_cache_flush_oldest(struct ph_cache *cache, size_t size_class, size_t count) {
    ph_assert_held(&cache->arena->lock);
    PH_ASSERT(count <= ph_cache_count(cache, size_class));
    if (!count)
        return;
    void **blocks = bin_blocks(cache, size_class);
    const size_t left = ph_cache_count(cache, size_class) - count;
    blocks[left + count - 1] = ph_cache_newest(cache, size_class);
    ph_flush_blocks(cache->arena, size_class, blocks, count);
    if (left)
        memmove(blocks, blocks + count, left * sizeof *blocks);
    set_count(cache, size_class, left);
    if (left < PH_RECENT_FREES)
        lose_recent_frees(cache, size_class);
    cache->arena->flushes++;
}

/* The depth of a bin (policies/heap/cache_depth.h). */

/* Moves an empty bin to a new segment of `entries`, with room for `room` blocks. */
static void move_bin(struct ph_cache *cache, size_t size_class, size_t room) {
    const size_t floor = cache->entries_used + PH_BIN_PADDING;
    PH_ASSERT(floor + room + PH_BIN_FIRST_ENTRY <= PH_CACHE_ENTRIES);
    cache->bins.ceiling[size_class] = &cache->entries[floor + ph_cache_depth(cache, size_class)];
    cache->entries_used = floor + room;
    cache->state[size_class].room = (uint16_t)room;
    ph_cache_set_floor(cache, size_class, floor);
}

/* Returns the bytes by which a depth exceeds the default. */
static size_t growth_at(size_t size_class, size_t depth) {
    const size_t size = ph_classes[size_class].size;
    return ph_excess(depth, ph_depth_default(size)) * size;
}

static void set_depth(struct ph_cache *cache, size_t size_class, size_t depth) {
    const size_t change =
        growth_at(size_class, depth) - growth_at(size_class, ph_cache_depth(cache, size_class));
    ph_cache_set_depth(cache, size_class, depth);
    cache->growth += change;
    if (change)
        ph_add(&cache->space->growth_of_caches, change);
}

/* Counts a call that a bin could not serve, and returns whether the bin may be open. */
static bool note_miss(struct ph_cache *cache, size_t size_class) {
    struct ph_bin_state *state = &cache->state[size_class];
    const size_t size = ph_classes[size_class].size;
    return cache->opens_bins && ph_depth_is_cached(size, ph_options.limit) &&
           (state->floor || ph_depth_is_earned(++state->misses, size));
}

static void open_bin(struct ph_cache *cache, size_t size_class) {
    const size_t depth = ph_depth_initial(ph_classes[size_class].size);
    move_bin(cache, size_class, depth);
    set_depth(cache, size_class, depth);
}

/* Deepens an empty bin to `wanted`, or as far as ph_depth_growth_left allows. */
static void deepen(struct ph_cache *cache, size_t size_class, size_t wanted) {
    const size_t size = ph_classes[size_class].size;
    cache->credit += ph_depth_credit(cache->state[size_class].flushed, size);
    const size_t left = ph_depth_growth_left(
        cache->credit, cache->growth, ph_load(&cache->space->growth_of_caches), ph_options.limit);
    const size_t paid_for = ph_max(ph_cache_depth(cache, size_class), ph_depth_default(size));
    const size_t depth = ph_min(wanted, paid_for + left / size);
    if (depth > cache->state[size_class].room)
        move_bin(cache, size_class,
                 depth > ph_depth_default(size) ? ph_depth_max(size) : ph_depth_default(size));
    set_depth(cache, size_class, depth);
}

/* Empties an open bin and makes it no deeper than `depth`. */
static void reset(struct ph_cache *cache, size_t size_class, size_t depth) {
    ph_cache_flush_oldest(cache, size_class, ph_cache_count(cache, size_class));
    set_depth(cache, size_class, ph_min(depth, ph_cache_depth(cache, size_class)));
}

/* Checks the bins in turn. A bin that is no longer used loses its blocks and its growth. */
PH_INLINE void reset_idle_bins(struct ph_cache *cache, size_t busy_class) {
    cache->state[busy_class].seen_top = 0;
    if (++cache->slow_calls % CALLS_PER_IDLE_CHECK)
        return;
    const size_t size_class = cache->slow_calls / CALLS_PER_IDLE_CHECK % PH_CLASS_END;
    const uint32_t top = (uint32_t)ph_cache_top(cache, size_class);
    if (top && top == cache->state[size_class].seen_top)
        reset(cache, size_class, ph_depth_default(ph_classes[size_class].size));
    cache->state[size_class].seen_top = top;
}

/* Opens or deepens an empty bin, and returns how many blocks it should get. */
static size_t prepare_refill(struct ph_cache *cache, size_t size_class) {
    struct ph_bin_state *state = &cache->state[size_class];
    const size_t size = ph_classes[size_class].size;
    if (state->floor) {
        const size_t depth = ph_cache_depth(cache, size_class);
        const size_t wanted = ph_depth_at_refill(depth, state->flushed, size);
        if (wanted > depth)
            deepen(cache, size_class, wanted);
    } else {
        open_bin(cache, size_class);
    }
    const size_t batch = ph_depth_refill(ph_cache_depth(cache, size_class), state->refilled, size);
    state->flushed = 0;
    state->refilled = true;
    return batch;
}

/* Returns a larger class that can lend a block in place of a new span, or else `size_class`. */
PH_INLINE size_t find_lender(struct ph_cache *cache, size_t size_class, size_t alignment,
                             bool is_last_resort) {
    const struct ph_arena *arena = cache->arena;
    struct ph_bin_state *state = &cache->state[size_class];
    if (alignment == PH_NO_BORROWING || !cache->opens_bins || ph_is_secondary(cache->space) ||
        !ph_may_borrow(ph_classes[size_class].size, is_last_resort ? 0 : state->loans)) {
        state->loans = 0;
        return size_class;
    }
    const size_t end = ph_min(size_class + 1 + PH_LENDING_CLASSES, PH_CLASS_END);
    for (size_t lender = size_class + 1; lender < end; lender++) {
        if ((ph_cache_count(cache, lender) || ph_arena_has_room(arena, lender)) &&
            (is_last_resort || ph_may_lend(arena->by_class[lender].spans)) &&
            !(ph_classes[lender].size & (alignment - 1))) {
            state->loans++;
            return lender;
        }
    }
    return size_class;
}

/* When a class can get no span: takes a block of a larger one, if the arena has any. */
static PH_COLD void *borrow_last_room(struct ph_cache *cache, size_t size_class, size_t alignment) {
    const size_t lender = find_lender(cache, size_class, alignment, true);
    if (lender == size_class)
        return NULL;
    void *block = ph_cache_pop_any(cache, lender);
    return block ? block : ph_arena_take_one(cache->arena, lender, NULL);
}

void *ph_cache_refill(struct ph_cache *cache, size_t size_class, size_t alignment,
                      struct ph_byte_range *nonzero) {
    struct ph_arena *arena = cache->arena;
    void *block = NULL;
    ph_lock(&arena->lock);
    if (ph_cache_floor(cache, size_class))
        reset_idle_bins(cache, size_class);
    if (!ph_arena_has_room(arena, size_class)) {
        size_class = find_lender(cache, size_class, alignment, false);
        block = ph_cache_pop_any(cache, size_class);
    }
    if (!block) {
        const size_t batch = note_miss(cache, size_class) ? prepare_refill(cache, size_class) : 0;
        block = batch && !nonzero ? ph_cache_fill_bin(cache, size_class, batch)
                                  : ph_arena_take_one(arena, size_class, nonzero);
    }
    if (PH_UNLIKELY(!block))
        block = borrow_last_room(cache, size_class, alignment);
    ph_unlock(&arena->lock);
    return block;
}

static size_t flush_full_bin(struct ph_cache *cache, size_t size_class) {
    struct ph_bin_state *state = &cache->state[size_class];
    const size_t depth = ph_cache_depth(cache, size_class);
    const size_t batch = ph_depth_flush(depth, state->flushed != 0);
    ph_cache_flush_oldest(cache, size_class, batch);
    state->flushed = (uint16_t)ph_min(state->flushed + batch, UINT16_MAX);
    state->refilled = false;

    const size_t wanted = ph_depth_at_flush(depth, state->flushed, ph_classes[size_class].size);
    if (wanted != depth)
        reset(cache, size_class, wanted);
    if (wanted > depth)
        deepen(cache, size_class, wanted);
    reset_idle_bins(cache, size_class);
    return batch;
}

size_t ph_cache_push_slow(struct ph_cache *cache, size_t size_class, void *block) {
    size_t flushed = 0;
    ph_lock(&cache->arena->lock);
    if (PH_LIKELY(ph_cache_floor(cache, size_class)))
        flushed = flush_full_bin(cache, size_class);
    else if (note_miss(cache, size_class))
        open_bin(cache, size_class);
    if (!ph_cache_push(cache, size_class, block)) {
        ph_flush_blocks(cache->arena, size_class, &block, 1);
        flushed++;
    }
    ph_unlock(&cache->arena->lock);
    return flushed;
}

static void clear_state(struct ph_cache *cache) {
    memset(cache->state, 0, sizeof cache->state);
    cache->entries_used = cache->growth = cache->credit = 0;
}

void ph_cache_close(struct ph_cache *cache) {
    ph_lock(&cache->arena->lock);
    for (size_t size_class = PH_CLASS_FIRST; size_class < PH_CLASS_END; size_class++) {
        if (ph_cache_floor(cache, size_class)) {
            reset(cache, size_class, 0);
            ph_cache_close_bin(cache, size_class);
        }
    }
    PH_ASSERT(!cache->growth);
    clear_state(cache);
    ph_unlock(&cache->arena->lock);
}

void ph_forget_caches(const struct ph_space *space) {
    for (struct ph_cache *cache = space->caches; cache; cache = cache->next) {
        memset(&cache->bins, 0, sizeof cache->bins);
        clear_state(cache);
    }
}
