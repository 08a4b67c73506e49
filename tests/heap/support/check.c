#include "tests/heap/support/check.h"

#include "lib/heap/space/list.h"
#include "lib/heap/span/arena.h"
#include "lib/heap/span/large.h"
#include "lib/heap/span/span_lists.h"
#include "lib/heap/span/walk.h"
#include "lib/heap/thread/cached_blocks.h"
#include "lib/os/core/memory.h"
#include "policies/heap/cache_depth.h"
#include "tests/heap/support/calls.h"

#include <string.h>

enum { BITMAP_WORDS = PH_BITMAP_LINES * PH_LINE_WORDS };

/* What has been found of a slice. Being on a list is 1 << its order. */
enum {
    ON_SIZE_LIST = 1 << PH_BY_SIZE,
    ON_AGE_LIST = 1 << PH_BY_AGE,
    STARTS_RUN = 4,
    IN_REMOTE_QUEUE = 8
};

struct excuses excuses;

static struct findings {
    uint8_t *marks;
    size_t slices_with_tag[PH_TAG_COUNT];
    size_t span_slices, small_bytes, walked_blocks, live_bits;
    char **cached;
    size_t cached_count;
} found;

int by_address(const void *a, const void *b) {
    const uintptr_t left = (uintptr_t)((char *const *)a)[0];
    const uintptr_t right = (uintptr_t)((char *const *)b)[0];
    return (left > right) - (left < right);
}

static bool is_extent(size_t tag) {
    return tag >= PH_TAG_RESIDENT;
}

static void check_clean(const char *start, size_t size) {
    if (excuses.stray_writes)
        REQUIRE(is_mapped(start, size));
    else if (kernel.left_huge_pages_allowed)
        REQUIRE(reads_as_zero(start, size));
    else
        REQUIRE(resident_bytes(start, size) == 0);
}

static void check_pages(const struct ph_run_info *span) {
    const size_t page_size = (size_t)1 << span->page_shift;
    const size_t pages = ph_span_bytes(span) / page_size;
    REQUIRE(page_size >= ph_page_size() && pages * page_size == ph_span_bytes(span));
    REQUIRE(pages <= PH_WORD_BITS && !(span->touched_pages & ~ph_bits_below(pages)));
    for (uint64_t clean = ~span->touched_pages & ph_bits_below(pages); clean;) {
        const size_t from = ph_lowest_bit(clean);
        size_t to = from;
        for (; to < pages && clean & ph_bit(to); to++)
            clean &= ~ph_bit(to);
        check_clean(ph_slice_address(space, span->first) + from * page_size,
                    (to - from) * page_size);
    }
}

static void check_bitmaps(const struct ph_run_info *span) {
    const struct ph_class *size_class = ph_span_class(span);
    size_t used_count = 0;
    for (size_t word = 0; word < BITMAP_WORDS; word++) {
        const uint64_t used = *ph_used_word(space, span->first, word);
        const uint64_t remote = *ph_remote_word(space, span->first, word);
        REQUIRE(!(used & ~ph_bits_below(ph_excess(size_class->span_blocks, word * PH_WORD_BITS))));
        REQUIRE(!(remote & ~used));
        REQUIRE(!remote || span->remote_words & ph_bit(word));
        used_count += ph_count_bits(used);
        found.small_bytes += ph_count_bits(used & ~remote) * size_class->size;
        PH_FOR_EACH_BIT (bit, used) {
            const size_t offset = (word * PH_WORD_BITS + bit) * size_class->size;
            const size_t last_page = (offset + size_class->size - 1) >> span->page_shift;
            REQUIRE(!(ph_bits_between(offset >> span->page_shift, last_page + 1) &
                      ~span->touched_pages));
        }
    }
    REQUIRE(used_count == span->used);
}

static void check_span(struct ph_run run) {
    const struct ph_run_info *span = ph_run_info(space, run.first);
    const struct ph_class *size_class = &ph_classes[run.tag];
    REQUIRE(span->first == run.first && span->size_class == run.tag && span->owner);
    REQUIRE(run.length == size_class->span_slices && run.first < space->span_end);
    REQUIRE(span->state <= PH_SPAN_EMPTY);
    REQUIRE((span->state == PH_SPAN_EMPTY) == (span->used == 0));
    REQUIRE(span->used == 0 || span->used > span->review_at);
    if (span->state == PH_RUN_UNAVAILABLE)
        REQUIRE(span->used * 4 > size_class->span_blocks * 3);
    else
        REQUIRE(span->used < size_class->span_blocks);
    check_bitmaps(span);
    check_pages(span);
    found.span_slices += run.length;
}

static void check_large(struct ph_run run) {
    const struct ph_run_info *info = ph_run_info(space, run.first);
    REQUIRE(info->needed_slices >= 1 && info->needed_slices <= run.length);
    REQUIRE(info->offset % PH_MIN_ALIGNMENT == 0);
}

/* A span that starts here later relies on these slices having clear bitmaps. */
static void check_no_span_starts_at(size_t slice) {
    REQUIRE(!ph_run_info(space, slice)->owner);
    uint64_t bits = 0;
    for (size_t word = 0; word < BITMAP_WORDS; word++)
        bits |= *ph_used_word(space, slice, word) | *ph_remote_word(space, slice, word);
    REQUIRE(bits == 0);
}

static size_t count_live_bits(size_t slice) {
    const _Atomic uint64_t *words = ph_live_word(space, ph_slice_address(space, slice));
    size_t count = 0;
    for (size_t word = 0; word < BITMAP_WORDS; word++)
        count += ph_count_bits(words[word]);
    return count;
}

/* Sets a bit for each used block of a run, and returns the size of one. */
static size_t find_used(struct ph_run run, uint64_t words[BITMAP_WORDS]) {
    memset(words, 0, BITMAP_WORDS * sizeof *words);
    if (!ph_is_span(run.tag)) {
        words[0] = ph_holds_large_block(space, run.first);
        return words[0] ? ph_large_size(space, run.first) : 0;
    }
    const struct ph_run_info *span = ph_run_info(space, run.first);
    ph_walk_bitmap(space, span, words);
    return ph_span_class(span)->size;
}

static void check_run(struct ph_run run) {
    const ph_slice end = run.first + run.length;
    REQUIRE(run.tag < PH_TAG_COUNT && run.tag != PH_TAG_BUSY);
    REQUIRE(ph_run_bounds(space)[run.first] > 0 && end <= ph_slice_count(space));
    for (ph_slice slice = run.first; slice < end; slice++) {
        REQUIRE(ph_tag(space, slice) == run.tag);
        if (!is_extent(run.tag) || slice == end - 1)
            REQUIRE(ph_run_first(space, slice) == run.first);
        if (ph_is_span(run.tag))
            REQUIRE(ph_span_first(space, ph_slice_address(space, slice)) == run.first);
        if (slice < space->high_water && (slice != run.first || !ph_is_class(run.tag)))
            check_no_span_starts_at(slice);
        if (space->is_strict && slice < space->high_water)
            found.live_bits += count_live_bits(slice);
    }
    found.marks[run.first] |= STARTS_RUN;
    found.slices_with_tag[run.tag] += run.length;
    uint64_t used[BITMAP_WORDS];
    find_used(run, used);
    for (size_t word = 0; word < BITMAP_WORDS; word++)
        found.walked_blocks += ph_count_bits(used[word]);

    if (is_extent(run.tag))
        REQUIRE(ph_tag(space, end) != run.tag);
    if (run.tag <= PH_TAG_RESIDENT)
        REQUIRE(end <= space->high_water);
    if (ph_is_class(run.tag))
        check_span(run);
    else if (run.tag == PH_TAG_LARGE)
        check_large(run);
    else if (run.tag == PH_TAG_RELEASED)
        check_clean(ph_slice_address(space, run.first), ph_slice_bytes(run.length));
}

static void check_directory(void) {
    REQUIRE(ph_tag(space, 0) == PH_TAG_UNKNOWN);
    REQUIRE(ph_slice_count(space) <= space->directory_slices);
    REQUIRE(ph_slice_count(space) <= space->metadata_end);
    REQUIRE(ph_slice_bytes(ph_slice_count(space)) <= ph_space_capacity());

    /* Asking once for each stretch of mapped runs keeps the check quick. */
    ph_slice mapped_from = 0, mapped_to = 0;
    for (struct ph_run run = {0};;) {
        const bool more = ph_walk_next_run(space, &run);
        if (!more || run.first != mapped_to) {
            REQUIRE(is_mapped(ph_slice_address(space, mapped_from),
                              ph_slice_bytes(mapped_to - mapped_from)));
            mapped_from = mapped_to = run.first;
        }
        if (!more)
            return;
        mapped_to += run.tag == PH_TAG_UNMAPPED ? 0 : run.length;
        check_run(run);
    }
}

/* The slice after `previous`, or the first. It must start a run, and be on no other such list. */
static ph_slice follow(const struct ph_list *list, enum ph_list_order order, ph_slice previous) {
    const ph_slice slice = previous ? ph_link(space, previous, order)->next : list->first;
    if (!slice) {
        REQUIRE(list->last == previous);
        return 0;
    }
    REQUIRE(slice < ph_slice_count(space) && found.marks[slice] & STARTS_RUN);
    REQUIRE(ph_link(space, slice, order)->previous == previous);
    REQUIRE(!(found.marks[slice] & 1 << order));
    found.marks[slice] |= (uint8_t)(1 << order);
    return slice;
}

static void check_pool(size_t tag) {
    const struct ph_pool *pool = ph_pool(space, tag);
    REQUIRE(pool->slices == found.slices_with_tag[tag]);
    size_t extents = 0;
    for (ph_slice extent = 0; (extent = follow(&pool->by_age, PH_BY_AGE, extent)); extents++) {
        REQUIRE(ph_tag(space, extent) == tag);
        const size_t entry = extent / PH_INDEX_FAN_OUT;
        const size_t indexed =
            ph_min(space->index.bottom[entry], space->index.top[entry / PH_INDEX_FAN_OUT]);
        REQUIRE(tag == PH_TAG_UNMAPPED ||
                indexed >= ph_min(ph_run_length(space, extent), UINT8_MAX));
    }
    REQUIRE(pool->extents == extents);

    size_t longest = 0;
    for (size_t bin = 0; bin < PH_POOL_BINS; bin++) {
        const size_t longest_in_lower_bins = longest;
        REQUIRE(!pool->bins[bin].first == !(pool->filled_bins[bin / PH_WORD_BITS] & ph_bit(bin)));
        for (ph_slice extent = 0; (extent = follow(&pool->bins[bin], PH_BY_SIZE, extent));) {
            REQUIRE(ph_tag(space, extent) == tag);
            REQUIRE(ph_run_length(space, extent) > longest_in_lower_bins);
            longest = ph_max(longest, ph_run_length(space, extent));
        }
    }
}

enum { CACHED_RUNS = 0, ANY_CLASS = PH_CLASS_END };

/* `states` has a bit for each state allowed. Returns the runs' bytes. */
static size_t check_span_list(const struct ph_arena *arena, const struct ph_list *list,
                              size_t size_class, uint64_t states) {
    const enum ph_list_order order = size_class == ANY_CLASS ? PH_BY_AGE : PH_BY_SIZE;
    size_t bytes = 0;
    for (ph_slice slice = 0; (slice = follow(list, order, slice));) {
        const struct ph_run_info *span = ph_run_info(space, slice);
        if (size_class != CACHED_RUNS && ph_tag(space, slice) != PH_TAG_LARGE)
            REQUIRE(ph_is_class(ph_tag(space, slice)) && span->owner == arena);
        else
            REQUIRE(ph_tag(space, slice) == PH_TAG_LARGE && span->state == PH_SPAN_EMPTY);
        REQUIRE(states & ph_bit(span->state));
        REQUIRE(size_class == ANY_CLASS || size_class == CACHED_RUNS ||
                ph_tag(space, slice) == size_class);
        bytes += ph_slice_bytes(ph_run_length(space, slice));
    }
    return bytes;
}

/* Returns the bytes that it counts as idle. A stale entry may name a slice that is no span now. */
static size_t check_remote_queue(const struct ph_arena *arena) {
    size_t slices = 0;
    for (ph_slice slice = arena->remote_queue; slice;
         slice = ph_run_info(space, slice)->next_in_queue) {
        REQUIRE(slice < ph_slice_count(space) && !(found.marks[slice] & IN_REMOTE_QUEUE));
        REQUIRE(ph_run_info(space, slice)->remote_words != 0);
        found.marks[slice] |= IN_REMOTE_QUEUE;
        slices += ph_run_info(space, slice)->queued_slices;
    }
    return ph_slice_bytes(slices);
}

/* Returns the slices in the arena's spans. */
static size_t check_arena(const struct ph_arena *arena) {
    size_t spans[PH_CLASS_END] = {0};
    size_t slices = 0;
    for (struct ph_run run = {0}; ph_walk_next_run(space, &run);) {
        const struct ph_run_info *span = ph_run_info(space, run.first);
        if (span->owner == arena) {
            spans[run.tag]++;
            slices += run.length;
        }
    }
    REQUIRE(arena->space == space);

    for (size_t size_class = 0; size_class < PH_CLASS_END; size_class++) {
        const struct ph_class_spans *lists = &arena->by_class[size_class];
        REQUIRE(lists->spans == spans[size_class]);
        check_span_list(arena, &lists->partial, size_class,
                        ph_bit(PH_SPAN_PARTIAL) | ph_bit(PH_SPAN_SPARSE));
        check_span_list(arena, &lists->empty, size_class, ph_bit(PH_SPAN_EMPTY));
    }
    const size_t empty =
        check_span_list(arena, &arena->empty_runs, ANY_CLASS, ph_bit(PH_SPAN_EMPTY));
    const size_t sparse =
        check_span_list(arena, &arena->sparse_spans, ANY_CLASS, ph_bit(PH_SPAN_SPARSE));
    REQUIRE(arena->cached_run_bytes ==
            check_span_list(arena, &arena->cached_runs, CACHED_RUNS, ph_bit(PH_SPAN_EMPTY)));
    REQUIRE(arena->empty_bytes == empty);
    REQUIRE(arena->idle_bytes == empty + sparse + check_remote_queue(arena));
    REQUIRE(excuses.races ||
            !ph_arena_should_publish(arena, arena->idle_bytes - arena->published_idle));
    REQUIRE(excuses.races || arena->idle_bytes <= arena->published_idle + PH_MAX_UNPUBLISHED_IDLE);
    REQUIRE(!ph_arena_should_publish(arena, arena->unpublished_small));
    REQUIRE(!ph_arena_should_publish(arena, arena->unpublished_reused));
    return slices;
}

static void note_cached(char *block, size_t size_class) {
    REQUIRE(ph_tag_at(space, block) == size_class);
    REQUIRE(found.cached_count < found.walked_blocks);
    found.cached[found.cached_count++] = block;
}

/* Returns the bytes that the bin's depth is charged. */
static size_t check_open_bin(const struct ph_cache *cache, size_t size_class) {
    const struct ph_bins *bins = &cache->bins;
    const size_t top = ph_cache_top(cache, size_class),
                 ceiling = ph_cache_ceiling(cache, size_class);
    const size_t size = ph_classes[size_class].size;
    const size_t floor = ph_cache_floor(cache, size_class);
    const size_t depth = ph_cache_depth(cache, size_class);
    const size_t end = floor + cache->state[size_class].room;
    REQUIRE(floor <= top && top <= ceiling && ceiling <= end);
    REQUIRE(depth <= ph_depth_max(size));
    REQUIRE(end <= cache->entries_used && end + 1 < PH_CACHE_ENTRIES);
    for (size_t other = PH_CLASS_FIRST; other < PH_CLASS_END; other++)
        REQUIRE(other == size_class || ph_cache_floor(cache, other) < floor ||
                ph_cache_floor(cache, other) > end);

    for (size_t index = 0; index < PH_BIN_PADDING; index++)
        REQUIRE(!cache->entries[floor + 1 - index]);
    REQUIRE(cache->space == space);
    REQUIRE(!bins->bound[size_class] == (!ph_cache_holds_recent_frees(cache, size_class) ||
                                         ph_cache_use(cache) == PH_CACHE_DRAINED));
    REQUIRE(!bins->newest[!space->is_strict][size_class]);
    REQUIRE(!space->is_strict || !bins->bound[size_class]);
    char *newest = ph_cache_newest(cache, size_class);
    REQUIRE(!newest == (top == floor));
    struct ph_cached_bin bin = {.cache = cache, .size_class = size_class};
    size_t count = 0;
    for (char *block; (block = ph_next_cached_block(&bin)); count++)
        note_cached(block, size_class);
    REQUIRE(count == ph_cached_count(bin));
    REQUIRE(ph_cache_use(cache) == PH_CACHE_DRAINED ? ph_cache_has_request(cache)
                                                    : count == top - floor);
    return ph_depth_charge(depth, size);
}

static void check_cache(const struct ph_cache *cache) {
    size_t charge = 0;
    for (size_t tag = 0; tag < PH_TAG_COUNT; tag++) {
        const struct ph_bins *bins = &cache->bins;
        if (tag < PH_CLASS_END && ph_cache_floor(cache, tag)) {
            REQUIRE(ph_is_class(tag) && cache->opens_bins && cache != ph_closed_cache);
            REQUIRE(ph_cache_use(cache) != PH_CACHE_CLOSED);
            charge += check_open_bin(cache, tag);
        } else {
            REQUIRE(!bins->newest[PH_LENIENT][tag] && !bins->newest[PH_STRICT][tag] &&
                    !bins->top[tag] && !bins->ceiling[tag] && !bins->bound[tag]);
        }
    }
    REQUIRE(cache->charged_bytes == (ph_cache_use(cache) == PH_CACHE_DRAINED ? 0 : charge));
}

static void check_arenas(void) {
    size_t slices = 0, idle = 0, unpublished = 0, shared = 0, open = 0, allowances = 0;
    for (struct ph_arena *arena = ph_first_arena(space); arena; arena = arena->next) {
        slices += check_arena(arena);
        idle += arena->published_idle;
        allowances += arena->allowance;
        unpublished += arena->unpublished_small;
    }
    check_cache(ph_closed_cache);
    for (const struct ph_cache *cache = space->caches; cache; cache = cache->next) {
        check_cache(cache);
        shared += ph_depth_shared(cache->charged_bytes);
        open += ph_cache_use(cache) == PH_CACHE_OPEN;
    }
    REQUIRE(slices == found.span_slices);
    REQUIRE(space->idle_bytes == idle && space->allowances == allowances);
    REQUIRE(space->small_bytes + unpublished == found.small_bytes);
    REQUIRE(space->shared_cache_bytes == shared && space->open_caches == open);
}

static int lists_expected(struct ph_run run) {
    if (is_extent(run.tag))
        return ON_SIZE_LIST | ON_AGE_LIST;
    const enum ph_span_state state = ph_run_info(space, run.first)->state;
    if (state == PH_RUN_UNAVAILABLE)
        return 0;
    return state == PH_SPAN_PARTIAL ? ON_SIZE_LIST : ON_SIZE_LIST | ON_AGE_LIST;
}

static void check_nothing_is_lost(void) {
    for (struct ph_run run = {0}; ph_walk_next_run(space, &run);) {
        REQUIRE((found.marks[run.first] & (ON_SIZE_LIST | ON_AGE_LIST)) == lists_expected(run));
        for (size_t slice = run.first; slice < ph_min(run.first + run.length, space->high_water);
             slice++)
            REQUIRE(!ph_run_info(space, slice)->remote_words ==
                    !(found.marks[slice] & IN_REMOTE_QUEUE));
    }
}

static bool is_lazy(size_t slice) {
    return space->lazy[slice / PH_WORD_BITS] & ph_bit(slice);
}

static void check_lazy_slices(void) {
    size_t lazy = 0;
    for (size_t slice = 0; slice < ph_slice_count(space); slice++) {
        REQUIRE(!is_lazy(slice) || ph_tag(space, slice) == PH_TAG_RESIDENT);
        lazy += is_lazy(slice);
    }
    REQUIRE(lazy == space->lazy_slices);
    for (ph_slice extent = ph_pool(space, PH_TAG_RESIDENT)->by_age.first;
         extent != space->oldest_dirty; extent = ph_link(space, extent, PH_BY_AGE)->next) {
        REQUIRE(extent);
        for (size_t slice = extent; slice < ph_extent_end(space, extent); slice++)
            REQUIRE(is_lazy(slice));
    }
}

static void check_totals(void) {
    const size_t *slices = found.slices_with_tag;
    const size_t taken = found.span_slices + slices[PH_TAG_LARGE];
    REQUIRE(space->large_slices == slices[PH_TAG_LARGE] && space->taken_slices == taken);
    REQUIRE(space->mapped_slices == taken + slices[PH_TAG_RESIDENT] + slices[PH_TAG_RELEASED]);
    REQUIRE(ph_slice_bytes(taken) <= ph_options.limit);
}

/* Every cached block must be met exactly once. */
static struct live_blocks walk_blocks(void) {
    static struct live_blocks live;
    free(live.blocks);
    live = (struct live_blocks){new_array(found.walked_blocks, sizeof *live.blocks), 0};
    qsort(found.cached, found.cached_count, sizeof *found.cached, by_address);

    size_t cached = 0;
    for (struct ph_run run = {0}; ph_walk_next_run(space, &run);) {
        uint64_t used[BITMAP_WORDS];
        const size_t size = find_used(run, used);
        char *const start = run.tag == PH_TAG_LARGE ? ph_large_block(space, run.first)
                                                    : ph_slice_address(space, run.first);
        for (size_t word = 0; word < BITMAP_WORDS; word++) {
            PH_FOR_EACH_BIT (bit, used[word]) {
                char *block = start + (word * PH_WORD_BITS + bit) * size;
                if (space->is_strict && ph_is_span(run.tag)) {
                    REQUIRE(ph_is_live(space, block) == (block != found.cached[cached]));
                    found.live_bits -= ph_is_live(space, block);
                }
                if (block == found.cached[cached])
                    cached++;
                else
                    live.blocks[live.count++] = (struct live_block){block, size};
            }
        }
    }
    REQUIRE(cached == found.cached_count && found.live_bits == 0);
    return live;
}

struct live_blocks check_heap(void) {
    ph_lock_allocator();
    found = (struct findings){.marks = new_array(ph_slice_count(space), sizeof *found.marks)};
    check_directory();
    found.cached = new_array(found.walked_blocks, sizeof *found.cached);
    for (size_t tag = PH_TAG_RESIDENT; tag < PH_TAG_COUNT; tag++)
        check_pool(tag);
    check_arenas();
    check_nothing_is_lost();
    check_lazy_slices();
    check_totals();
    kernel_check_obstacles();
    const struct live_blocks live = walk_blocks();
    free(found.cached);
    free(found.marks);
    ph_unlock_allocator();
    return live;
}
