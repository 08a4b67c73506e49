#include "lib/heap/thread/cache.h"

#include "lib/heap/span/arena.h"
#include "lib/heap/span/flush.h"
#include "lib/heap/span/span_lists.h"
#include "lib/heap/thread/cached_blocks.h"
#include "lib/os/process/coarse_clock.h"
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
                *bin = (struct ph_cached_bin){.cache = cache, .size_class = size_class};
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

/* As ph_cache_pop_any, for a thread that holds the arena's lock and has answered any request. */
static void *pop_locked(struct ph_cache *cache, size_t size_class) {
    void *block = ph_bin_pop_locked(&cache->bins, cache->space->is_strict, size_class);
    if (block && cache->space->is_strict)
        ph_set_live(cache->space, block);
    return block;
}

void *ph_cache_fill_bin(struct ph_cache *cache, size_t size_class, size_t count) {
    ph_assert_held(&cache->arena->lock);
    PH_ASSERT(!ph_cache_count(cache, size_class) && count <= ph_cache_depth(cache, size_class));
    set_count(cache, size_class,
              ph_arena_take(cache->arena, size_class, bin_blocks(cache, size_class), count));
    return pop_locked(cache, size_class);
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

static void set_charge(struct ph_cache *cache, size_t bytes) {
    const size_t change = ph_depth_shared(bytes) - ph_depth_shared(cache->charged_bytes);
    cache->charged_bytes = bytes;
    if (change)
        ph_add(&cache->space->shared_cache_bytes, change);
}

static size_t charge_of_other_bins(const struct ph_cache *cache, size_t size_class) {
    return cache->charged_bytes -
           ph_depth_charge(ph_cache_depth(cache, size_class), ph_classes[size_class].size);
}

/* Empties an open bin and gives it a depth. */
static void reset(struct ph_cache *cache, size_t size_class, size_t depth) {
    const size_t size = ph_classes[size_class].size;
    ph_cache_flush_oldest(cache, size_class, ph_cache_count(cache, size_class));
    if (depth > cache->state[size_class].room)
        move_bin(cache, size_class,
                 depth > ph_depth_default(size) ? ph_depth_max(size) : ph_depth_default(size));
    set_charge(cache, charge_of_other_bins(cache, size_class) + ph_depth_charge(depth, size));
    ph_cache_set_depth(cache, size_class, depth);
}

static void reset_to_free_depth(struct ph_cache *cache, size_t size_class) {
    reset(cache, size_class,
          ph_min(ph_cache_depth(cache, size_class), ph_depth_free(ph_classes[size_class].size)));
    cache->state[size_class].flushed = 0;
}

/*
 * Gives up other bins if the caches are far over what all of them may share. The heap has then
 * shrunk, perhaps at the end of a job, and those bins may never be used again.
 */
static void shed_other_bins(struct ph_cache *cache, size_t busy_class, size_t of_all) {
    if (ph_load_total(&cache->space->shared_cache_bytes) <= of_all + of_all / 2)
        return;
    for (size_t size_class = PH_CLASS_END - 1; size_class >= PH_CLASS_FIRST; size_class--)
        if (size_class != busy_class && ph_cache_floor(cache, size_class) &&
            ph_depth_shared(cache->charged_bytes) &&
            ph_load_total(&cache->space->shared_cache_bytes) > of_all)
            reset_to_free_depth(cache, size_class);
}

/* Gives an open bin the depth that it wants, as far as the budget allows. A change empties it. */
static void resize(struct ph_cache *cache, size_t size_class, size_t wanted) {
    const size_t of_all = ph_retain_for_caches(ph_space_situation(cache->space), ph_options.limit);
    shed_other_bins(cache, size_class, of_all);
    const size_t available = ph_excess(of_all + ph_depth_shared(cache->charged_bytes),
                                       ph_load_total(&cache->space->shared_cache_bytes));
    const size_t depth =
        ph_min(wanted, ph_depth_allowed(ph_classes[size_class].size,
                                        charge_of_other_bins(cache, size_class), available));
    if (depth != ph_cache_depth(cache, size_class))
        reset(cache, size_class, depth);
}

static void set_use(struct ph_cache *cache, enum ph_cache_use use) {
    const size_t change = (size_t)(use == PH_CACHE_OPEN) - (ph_cache_use(cache) == PH_CACHE_OPEN);
    if (change)
        ph_add(&cache->space->open_caches, change);
    atomic_store_explicit(&cache->use, use, memory_order_release);
}

/* Counts a call that a bin could not serve, and returns whether the bin may be open. */
static bool note_miss(struct ph_cache *cache, size_t size_class) {
    struct ph_bin_state *state = &cache->state[size_class];
    const size_t size = ph_classes[size_class].size;
    return cache->opens_bins && !ph_is_sanitized && ph_depth_is_cached(size, ph_options.limit) &&
           (state->floor ||
            ph_depth_is_earned(++state->misses, size, ph_load_total(&cache->space->open_caches)));
}

static void open_bin(struct ph_cache *cache, size_t size_class) {
    const size_t depth = ph_depth_initial(ph_classes[size_class].size);
    if (ph_cache_use(cache) == PH_CACHE_CLOSED) {
        set_use(cache, PH_CACHE_OPEN);
        atomic_store_explicit(&cache->bins.cost_of_pop, PH_COST_OF_POP, memory_order_relaxed);
    }
    move_bin(cache, size_class, depth);
    resize(cache, size_class, depth);
}

/*
 * Empties a bin that has not changed since the last call, if that is worth the refill: when the
 * cache draws on the shared bytes, or the bin's blocks are the last of many and may each pin a
 * page.
 */
static void reset_if_idle(struct ph_cache *cache, size_t size_class) {
    struct ph_bin_state *state = &cache->state[size_class];
    const uint32_t top = (uint32_t)ph_cache_top(cache, size_class);
    const bool is_idle = top && top == state->seen_top;
    state->seen_top = top;
    if (!is_idle)
        return;
    const bool is_charged = charge_of_other_bins(cache, size_class) != cache->charged_bytes;
    if (state->flushed || (is_charged && ph_depth_shared(cache->charged_bytes)))
        reset_to_free_depth(cache, size_class);
}

/* Checks the bins in turn, so that a change of sizes soon frees the depth of the old ones. */
PH_INLINE void reset_idle_bins(struct ph_cache *cache, size_t busy_class) {
    cache->state[busy_class].seen_top = 0;
    if (++cache->slow_calls % CALLS_PER_IDLE_CHECK == 0)
        reset_if_idle(cache, cache->slow_calls / CALLS_PER_IDLE_CHECK % PH_CLASS_END);
}

/* Drains, and the answers to requests (drain.h). */

void ph_cache_drain(struct ph_cache *cache) {
    ph_assert_held(&cache->arena->lock);
    for (size_t size_class = PH_CLASS_FIRST; size_class < PH_CLASS_END; size_class++) {
        if (!ph_cache_floor(cache, size_class))
            continue;
        /*
         * The entries up to this top stay as they are. During a pop that will be undone, `newest`
         * is a copy of the last of them, which must not be freed twice.
         */
        const size_t top = ph_cache_top(cache, size_class);
        void *newest = ph_cache_newest(cache, size_class);
        struct ph_bin_state *state = &cache->state[size_class];
        state->drained = (uint16_t)ph_excess(top, state->floor + 1);
        state->also_drained = newest == cache->entries[top] ? NULL : newest;
    }
    /* This comes before any block can be allocated again, for the sake of check.c. */
    set_use(cache, PH_CACHE_DRAINED);
    for (size_t size_class = PH_CLASS_FIRST; size_class < PH_CLASS_END; size_class++) {
        const struct ph_bin_state *state = &cache->state[size_class];
        if (state->floor)
            PH_STORE_RELEASE(cache->bins.bound[size_class], 0); /* frees take the slow path */
        if (state->drained)
            ph_flush_blocks(cache->arena, size_class, bin_blocks(cache, size_class),
                            state->drained);
        if (state->also_drained)
            ph_flush_blocks(cache->arena, size_class, &state->also_drained, 1);
    }
    set_charge(cache, 0);
    cache->arena->drains++;
}

/* Leaves in a bin only the blocks that no drain has freed. */
static void forget_drained(struct ph_cache *cache, size_t size_class) {
    struct ph_cached_bin bin = {.cache = cache, .size_class = size_class};
    size_t count = 0;
    for (void *block; (block = ph_next_cached_block(&bin));)
        bin_blocks(cache, size_class)[count++] = block;
    set_count(cache, size_class, count);
}

/* Forgets all but the bins. */
static void clear_state(struct ph_cache *cache) {
    memset(cache->state, 0, sizeof cache->state);
    cache->entries_used = cache->charged_bytes = 0;
    cache->must_close = false;
    atomic_store_explicit(&cache->bins.cost_of_pop, 0, memory_order_relaxed);
    atomic_store_explicit(&cache->use, PH_CACHE_CLOSED, memory_order_release);
}

static void close_locked(struct ph_cache *cache) {
    for (size_t size_class = PH_CLASS_FIRST; size_class < PH_CLASS_END; size_class++) {
        if (!ph_cache_floor(cache, size_class))
            continue;
        if (ph_cache_use(cache) == PH_CACHE_DRAINED)
            forget_drained(cache, size_class);
        ph_cache_flush_oldest(cache, size_class, ph_cache_count(cache, size_class));
        ph_cache_close_bin(cache, size_class);
    }
    set_charge(cache, 0);
    set_use(cache, PH_CACHE_CLOSED);
    clear_state(cache);
    ph_arena_publish_all(cache->arena);
}

static PH_NOINLINE void answer(struct ph_cache *cache) {
    if (cache->must_close || ph_cache_use(cache) != PH_CACHE_OPEN) {
        close_locked(cache);
        return;
    }
    atomic_store_explicit(&cache->bins.cost_of_pop, PH_COST_OF_POP, memory_order_relaxed);
    for (size_t size_class = PH_CLASS_FIRST; size_class < PH_CLASS_END; size_class++)
        reset_if_idle(cache, size_class);
}

/* Every slow path that changes the bins starts with this. */
PH_INLINE void lock_and_answer(struct ph_cache *cache) {
    ph_lock(&cache->arena->lock);
    if (PH_UNLIKELY(ph_cache_has_request(cache)))
        answer(cache);
}

void ph_cache_tick(struct ph_cache *cache) {
    if (ph_cache_has_request(cache)) {
        lock_and_answer(cache);
        ph_unlock(&cache->arena->lock);
    }
    const uint64_t now = ph_coarse_now();
    cache->pops_per_tick =
        ph_pops_per_tick(cache->pops_per_tick, now >= cache->ticked_at + PH_RETAIN_DECAY_STEP,
                         atomic_load_explicit(&cache->space->holds_much, memory_order_relaxed));
    cache->bins.countdown = (int64_t)cache->pops_per_tick * PH_COST_OF_POP;
    cache->ticked_at = now;
}

/* Refills and flushes. */

/* Opens or deepens an empty bin, and returns how many blocks it should get. */
static size_t prepare_refill(struct ph_cache *cache, size_t size_class) {
    struct ph_bin_state *state = &cache->state[size_class];
    const size_t size = ph_classes[size_class].size;
    if (state->floor) {
        const size_t depth = ph_cache_depth(cache, size_class);
        const size_t wanted = ph_depth_at_refill(depth, state->flushed, size);
        if (wanted > depth)
            resize(cache, size_class, wanted);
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
    void *block = pop_locked(cache, lender);
    return block ? block : ph_arena_take_one(cache->arena, lender, NULL);
}

void *ph_cache_refill(struct ph_cache *cache, size_t size_class, size_t alignment,
                      struct ph_byte_range *nonzero) {
    struct ph_arena *arena = cache->arena;
    lock_and_answer(cache);
    if (ph_cache_floor(cache, size_class))
        reset_idle_bins(cache, size_class);
    void *block = pop_locked(cache, size_class); /* a request may have made the last pop fail */
    if (!block && !ph_arena_has_room(arena, size_class)) {
        size_class = find_lender(cache, size_class, alignment, false);
        block = pop_locked(cache, size_class);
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

static void flush_full_bin(struct ph_cache *cache, size_t size_class) {
    struct ph_bin_state *state = &cache->state[size_class];
    const size_t depth = ph_cache_depth(cache, size_class);
    const size_t batch = ph_depth_flush(depth, state->flushed != 0);
    ph_cache_flush_oldest(cache, size_class, batch);
    state->flushed = (uint16_t)ph_min(state->flushed + batch, UINT16_MAX);
    state->refilled = false;

    const size_t wanted = ph_depth_at_flush(depth, state->flushed, ph_classes[size_class].size);
    if (wanted != depth || ph_depth_shared(cache->charged_bytes))
        resize(cache, size_class, wanted);
    reset_idle_bins(cache, size_class);
}

void ph_cache_push_slow(struct ph_cache *cache, size_t size_class, void *block) {
    lock_and_answer(cache);
    if (PH_UNLIKELY(!ph_cache_floor(cache, size_class))) {
        if (note_miss(cache, size_class))
            open_bin(cache, size_class);
    } else if (ph_bin_is_full(&cache->bins, size_class)) {
        flush_full_bin(cache, size_class);
    }
    if (!ph_cache_push(cache, size_class, block))
        ph_flush_blocks(cache->arena, size_class, &block, 1);
    ph_unlock(&cache->arena->lock);
}

void ph_cache_close(struct ph_cache *cache) {
    ph_lock(&cache->arena->lock);
    close_locked(cache);
    ph_unlock(&cache->arena->lock);
}

void ph_forget_caches(const struct ph_space *space) {
    for (struct ph_cache *cache = space->caches; cache; cache = cache->next) {
        memset(&cache->bins, 0, sizeof cache->bins);
        clear_state(cache);
    }
}
