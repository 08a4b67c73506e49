#include "lib/heap/span/span.h"
#include "lib/os/core/memory.h"
#include "tests/heap/support/calls.h"
#include "tests/heap/support/choices.h"
#include "tests/heap/support/isolate.h"

#include <string.h>

enum { MAX_BLOCKS = PH_SLICE_SIZE / PH_MIN_ALIGNMENT };

/* A span that no arena knows of, and which of its blocks are used. */
static struct ph_run_info *span;
static bool used[MAX_BLOCKS];
static struct choices choices;

static size_t block_count(void) {
    return ph_span_class(span)->span_blocks;
}

static size_t block_size(void) {
    return ph_span_class(span)->size;
}

static void put_some(size_t odds_of_staying) {
    for (size_t index = 0; index < block_count(); index++) {
        if (used[index] && !one_in(&choices, odds_of_staying)) {
            ph_span_free_bits(space, span, span->first, index / PH_WORD_BITS, ph_bit(index), 1);
            used[index] = false;
        }
    }
}

static void take_lowest(size_t count) {
    static void *blocks[MAX_BLOCKS];
    ph_span_take(space, span, blocks + count, count);
    for (size_t index = 0; count; index++) {
        if (!used[index]) {
            REQUIRE(blocks[--count] == ph_span_block(space, span, index));
            memset(blocks[count], 1, block_size());
            used[index] = true;
        }
    }
}

static void fill_span(void) {
    while (span->used < block_count())
        take_lowest(1 + choose(&choices, block_count() - span->used));
}

static uint64_t pages_with_used_blocks(void) {
    uint64_t pages = 0;
    for (size_t index = 0; index < block_count(); index++)
        for (size_t page = index * block_size() >> span->page_shift;
             used[index] && page << span->page_shift < (index + 1) * block_size(); page++)
            pages |= ph_bit(page);
    return pages;
}

static void release_empty_pages(void) {
    const uint64_t kept = pages_with_used_blocks();
    const uint64_t empty = ph_span_empty_pages(space, span);
    assert_int_equal(empty, span->touched_pages & ~kept);
    size_t released;
    WITH_ALLOCATOR_LOCKS(released = ph_span_release_pages(space, span, empty));
    assert_int_equal(released, ph_count_bits(empty) << span->page_shift);
    assert_int_equal(span->touched_pages, kept);
    assert_in_range(resident_bytes(ph_span_block(space, span, 0), ph_span_bytes(span)), 0,
                    ph_count_bits(kept) << span->page_shift);
    for (size_t index = 0; index < block_count(); index++)
        REQUIRE(!used[index] || !memchr(ph_span_block(space, span, index), 0, block_size()));
}

static void take_each_with_its_dirt(void) {
    while (span->used < block_count()) {
        struct ph_byte_range nonzero;
        char *block = ph_span_take_one(space, span, &nonzero);
        REQUIRE(nonzero.from <= nonzero.to && nonzero.to <= block_size());
        REQUIRE(reads_as_zero(block, nonzero.from));
        REQUIRE(reads_as_zero(block + nonzero.to, block_size() - nonzero.to));
    }
}

static void exercise_every_class(void) {
    ph_thread_attach(); /* which gives the space its backing */
    for (size_t size_class = PH_CLASS_FIRST; size_class < PH_CLASS_END; size_class++) {
        const struct ph_run_request request = {.shape.length = ph_classes[size_class].span_slices,
                                               .tag = size_class};
        span = ph_span_start(space, ph_run_take(space, &request), size_class);
        assert_int_equal(span->touched_pages, 0);
        memset(used, 0, sizeof used);
        for (size_t odds = 2; odds <= 512; odds *= 16) {
            fill_span();
            put_some(odds);
            release_empty_pages();
        }
        take_each_with_its_dirt();
        ph_release_pages(ph_span_block(space, span, 0), ph_span_bytes(span));
    }
}

ISOLATED_TEST(spans_give_their_lowest_blocks_and_release_exactly_their_empty_pages) {
    exercise_every_class();
}

ISOLATED_TEST(spans_do_so_with_16_kib_pages) {
    kernel.page_size = 16 * PH_KIB;
    exercise_every_class();
}

ISOLATED_TEST(spans_do_so_with_64_kib_pages) {
    kernel.page_size = 64 * PH_KIB;
    exercise_every_class();
}

ISOLATED_TEST(a_span_goes_from_full_to_empty_as_its_blocks_are_freed) {
    become_new_thread()->opens_bins = false;
    const struct batch batch = allocate_batch(PH_KIB, PH_SLICE_SIZE);
    span = record_of(batch.blocks[0]);
    assert_int_equal(span->state, PH_RUN_UNAVAILABLE);
    uint64_t states = 0;
    for (size_t index = 0; index < batch.count; index++) {
        release(batch.blocks[index]);
        states |= ph_bit(span->state);
        assert_int_equal(ph_log2(states), span->state);
        check_heap();
    }
    assert_int_equal(states, ph_bits_below(PH_SPAN_EMPTY + 1));
    assert_ptr_equal(allocate(PH_KIB), batch.blocks[0]);
}
