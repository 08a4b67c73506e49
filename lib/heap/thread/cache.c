#include "lib/heap/thread/cache.h"

#include "lib/base/options.h"
#include "lib/heap/span/arena.h"
#include "lib/heap/span/flush.h"
#include "policies/heap/borrowing.h"

#include <string.h>

/* One bin is checked for neglect in this many slow calls. */
enum { CALLS_PER_CHECK = 32 };

/* Moves an empty bin to a new stretch of the stack. */
static void rehouse(struct ph_cache *cache, size_t size_class, size_t room) {
    const size_t floor = cache->stack_used + PH_BIN_PADDING;
    cache->bins.ceiling[size_class] = &cache->stack[floor + ph_cache_depth(cache, size_class)];
    cache->stack_used = floor + room;
    cache->history[size_class].room = (uint16_t)room;
    ph_cache_set_floor(cache, size_class, floor);
}

/* How much of the budgets a depth uses. */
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
        ph_add(&cache->arena.space->growth_of_caches, change);
}

static bool may_open(const struct ph_cache *cache, size_t size_class) {
    return cache->opens_bins && ph_depth_is_cached(ph_classes[size_class].size, ph_options.limit);
}

static void open_bin(struct ph_cache *cache, size_t size_class) {
    const size_t depth = ph_depth_initial(ph_classes[size_class].size);
    rehouse(cache, size_class, depth);
    set_depth(cache, size_class, depth);
}

/* For an empty bin, as far as the budgets allow. */
static void deepen(struct ph_cache *cache, size_t size_class, size_t wanted) {
    const size_t size = ph_classes[size_class].size;
    cache->earned += ph_depth_credit(cache->history[size_class].flushed, size);
    const size_t budget =
        ph_depth_budget(cache->earned, cache->growth,
                        ph_load(&cache->arena.space->growth_of_caches), ph_options.limit);
    const size_t paid_for = ph_max(ph_cache_depth(cache, size_class), ph_depth_default(size));
    const size_t depth = ph_min(wanted, paid_for + budget / size);
    if (depth > cache->history[size_class].room)
        rehouse(cache, size_class,
                depth > ph_depth_default(size) ? ph_depth_max(size) : ph_depth_default(size));
    set_depth(cache, size_class, depth);
}

void ph_cache_flush_oldest(struct ph_cache *cache, struct ph_arena *arena, size_t size_class,
                           size_t count) {
    void **blocks = ph_cache_entries(cache, size_class);
    const size_t left = ph_cache_count(cache, size_class) - count;
    blocks[left + count - 1] = ph_cache_newest(cache, size_class);
    ph_flush_blocks(arena, size_class, blocks, count);
    if (left)
        memmove(blocks, blocks + count, left * sizeof *blocks);
    ph_cache_set_count(cache, size_class, left);
    if (left < PH_RECENT_FREES)
        ph_cache_unsettle(cache, size_class);
    arena->flushes++;
}

void *ph_cache_fill(struct ph_cache *cache, struct ph_arena *arena, size_t size_class,
                    size_t count) {
    ph_cache_set_count(
        cache, size_class,
        ph_arena_take(arena, size_class, ph_cache_entries(cache, size_class), count));
    return ph_cache_take(cache, size_class);
}

/* Empties an open bin and makes it no deeper than `depth`. */
static void reset(struct ph_cache *cache, size_t size_class, size_t depth) {
    if (ph_cache_count(cache, size_class))
        ph_cache_flush_oldest(cache, &cache->arena, size_class, ph_cache_count(cache, size_class));
    set_depth(cache, size_class, ph_min(depth, ph_cache_depth(cache, size_class)));
}

/* A class that the thread has stopped using should not keep its blocks, nor its budget. */
static void check_for_neglect(struct ph_cache *cache, size_t busy_class) {
    cache->history[busy_class].seen_top = 0;
    if (++cache->slow_calls % CALLS_PER_CHECK)
        return;
    const size_t size_class = cache->slow_calls / CALLS_PER_CHECK % PH_CLASS_END;
    const uint32_t top = (uint32_t)ph_cache_top(cache, size_class);
    if (top && top == cache->history[size_class].seen_top)
        reset(cache, size_class, ph_depth_default(ph_classes[size_class].size));
    cache->history[size_class].seen_top = top;
}

/* Opens or deepens an empty bin, and returns how many blocks it should get. */
static size_t prepare_refill(struct ph_cache *cache, size_t size_class) {
    struct ph_bin_history *history = &cache->history[size_class];
    if (ph_cache_floor(cache, size_class)) {
        const size_t wanted = ph_depth_at_refill(ph_cache_depth(cache, size_class),
                                                 history->flushed, ph_classes[size_class].size);
        if (wanted > ph_cache_depth(cache, size_class))
            deepen(cache, size_class, wanted);
    } else {
        open_bin(cache, size_class);
    }
    const size_t batch = ph_depth_refill(ph_cache_depth(cache, size_class), history->refilled,
                                         ph_classes[size_class].size);
    history->flushed = 0;
    history->refilled = true;
    return batch;
}

static bool has_free_block(const struct ph_cache *cache, size_t size_class) {
    return ph_cache_count(cache, size_class) || ph_arena_has_room(&cache->arena, size_class);
}

/* For a class that would need another span: a larger one that has a block to lend, or itself. */
static size_t find_lender(struct ph_cache *cache, size_t size_class, size_t alignment) {
    const struct ph_arena *arena = &cache->arena;
    struct ph_bin_history *history = &cache->history[size_class];
    if (alignment == PH_NO_BORROWING || !cache->opens_bins || arena->space->number ||
        !ph_may_borrow(ph_classes[size_class].size, history->loans)) {
        history->loans = 0;
        return size_class;
    }
    const size_t end = ph_min(size_class + 1 + PH_LENDING_CLASSES, PH_CLASS_END);
    for (size_t lender = size_class + 1; lender < end; lender++) {
        if (has_free_block(cache, lender) && ph_may_lend(arena->by_class[lender].spans) &&
            !(ph_classes[lender].size & (alignment - 1))) {
            history->loans++;
            return lender;
        }
    }
    return size_class;
}

/* Changes the class to a lender's if it should borrow. Returns any cached block of that. */
PH_INLINE void *borrow(struct ph_cache *cache, size_t *size_class, size_t alignment) {
    if (ph_cache_floor(cache, *size_class))
        check_for_neglect(cache, *size_class);
    if (PH_LIKELY(ph_arena_has_room(&cache->arena, *size_class)))
        return NULL;
    *size_class = find_lender(cache, *size_class, alignment);
    return ph_cache_take(cache, *size_class);
}

void *ph_cache_refill(struct ph_cache *cache, size_t size_class, size_t alignment) {
    ph_lock(&cache->arena.lock);
    void *block = borrow(cache, &size_class, alignment);
    if (PH_LIKELY(!block && may_open(cache, size_class)))
        block = ph_cache_fill(cache, &cache->arena, size_class, prepare_refill(cache, size_class));
    else if (!block)
        block = ph_arena_take_one(&cache->arena, size_class, NULL);
    ph_unlock(&cache->arena.lock);
    return block;
}

void *ph_cache_take_one(struct ph_cache *cache, size_t size_class, size_t alignment,
                        struct ph_byte_range *dirty) {
    ph_lock(&cache->arena.lock);
    void *block = borrow(cache, &size_class, alignment);
    if (PH_LIKELY(!block && may_open(cache, size_class)))
        prepare_refill(cache, size_class);
    *dirty = (struct ph_byte_range){0, SIZE_MAX};
    if (!block)
        block = ph_arena_take_one(&cache->arena, size_class, dirty);
    ph_unlock(&cache->arena.lock);
    return block;
}

static size_t flush_full_bin(struct ph_cache *cache, size_t size_class) {
    struct ph_bin_history *history = &cache->history[size_class];
    const size_t depth = ph_cache_depth(cache, size_class);
    const size_t batch = ph_depth_flush(depth, history->flushed != 0);
    ph_cache_flush_oldest(cache, &cache->arena, size_class, batch);
    history->flushed = (uint16_t)ph_min(history->flushed + batch, UINT16_MAX);
    history->refilled = false;

    const size_t wanted = ph_depth_at_flush(depth, history->flushed, ph_classes[size_class].size);
    if (wanted != depth)
        reset(cache, size_class, wanted);
    if (wanted > depth)
        deepen(cache, size_class, wanted);
    check_for_neglect(cache, size_class);
    return batch;
}

size_t ph_cache_flush(struct ph_cache *cache, size_t size_class, void *block) {
    size_t flushed = 0;
    ph_lock(&cache->arena.lock);
    if (PH_LIKELY(ph_cache_floor(cache, size_class)))
        flushed = flush_full_bin(cache, size_class);
    else if (may_open(cache, size_class) &&
             ++cache->history[size_class].frees > PH_FREES_BEFORE_CACHING)
        open_bin(cache, size_class);
    if (!ph_cache_push(cache, size_class, block)) {
        ph_flush_blocks(&cache->arena, size_class, &block, 1);
        flushed++;
    }
    ph_unlock(&cache->arena.lock);
    return flushed;
}

void ph_cache_close(struct ph_cache *cache) {
    ph_lock(&cache->arena.lock);
    for (size_t size_class = PH_CLASS_FIRST; size_class < PH_CLASS_END; size_class++) {
        if (ph_cache_floor(cache, size_class)) {
            reset(cache, size_class, 0);
            ph_cache_close_bin(cache, size_class);
        }
    }
    memset(cache->history, 0, sizeof cache->history);
    cache->stack_used = cache->earned = 0;
    ph_unlock(&cache->arena.lock);
}
