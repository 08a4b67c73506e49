/* The parts of a round of `dirty-pages`, with the program's moves at chosen points between them. */
#include "lib/heap/heap.h"
#include "lib/heap/managed.h"
#include "lib/os/memory.h"
#include "lib/trace/dirt.h"
#include "lib/trace/draw.h"
#include "lib/trace/mark.h"
#include "lib/trace/slots.h"
#include "tests/heap/support/choices.h"
#include "tests/heap/support/isolate.h"

#define LARGE (PH_CLASS_MAX_SIZE + PH_SLOT_SIZE / 2)

static struct ph_space *const space = &ph_ordinary_space;
static struct ph_chart chart;
static struct ph_crew crew;
static struct ph_dirt dirt;
static struct ph_pages pages;
static struct ph_tracker tracker;

static char *allocate(enum ph_kind kind, size_t size) {
    char *block = ph_managed_allocate_slow(kind, size, PH_MIN_ALIGNMENT);
    assert_non_null(block);
    return memset(block, 0, size);
}

static void draw(size_t *slot, size_t runs) {
    ph_lock_everything();
    const bool fits = ph_chart_update(&chart, slot, runs);
    ph_unlock_everything();
    assert_true(fits);
}

static void start_chart(void) {
    ph_chart_clear(&chart, space, ~(1U << PH_KIND_ORDINARY), true);
    assert_true(ph_mark_start(&crew, &chart));
    ph_pages_open(&pages);
}

static void open_tracker(void) {
    const char *reason = ph_tracker_open(&tracker, &pages.pagemap);
    SKIP_UNLESS(!reason, reason);
    for (struct ph_slots slots = {0}; ph_next_slots(space, ph_is_mapped, &slots);)
        assert_true(ph_tracker_cover(&tracker, ph_addresses_of(space, slots)));
}

static void run_round(void) {
    dirt.taking = (struct ph_taking){0};
    while (ph_dirt_take(&dirt, &chart, &pages.pagemap, false) == PH_TAKEN_SOME)
        continue;
    draw(&(size_t){0}, SIZE_MAX);
    assert_true(ph_dirt_reserve(&dirt));
    ph_mark_prepare(&crew, &pages);
    ph_dirt_turn_grey(&dirt, &chart, NULL);
    ph_mark_add_regions(&crew, &dirt.regions);
    assert_true(ph_mark_finish(&crew));
    dirt.regions.length = 0;
}

ISOLATED_TEST(a_marked_block_that_grows_over_an_unscanned_span_is_scanned_there) {
    char *bait = allocate(PH_KIND_COLLECTABLE, 100);
    char *lower = allocate(PH_KIND_COLLECTABLE, LARGE);
    char *between = allocate(PH_KIND_POINTER_FREE, 1000);
    char *upper = allocate(PH_KIND_COLLECTABLE, LARGE);
    assert_true(lower < between && between < upper);
    start_chart();
    open_tracker();
    run_round();
    ph_mark_pointer(&crew, lower);
    ph_mark_pointer(&crew, upper);
    assert_true(ph_mark_finish(&crew));
    run_round();

    ph_heap_free_slow(between);
    ph_heap_trim(0);
    assert_ptr_equal(ph_heap_reallocate(lower, LARGE + PH_SLOT_SIZE), lower);
    memcpy(lower + LARGE + PH_SLOT_SIZE - sizeof bait, &bait, sizeof bait);
    assert_true(ph_chart_is_unreached(&chart, bait));
    run_round();
    assert_false(ph_chart_is_unreached(&chart, bait));
}

/* Or the marker would take a block for part of another run, or of none. */
static void check_blocks_lie_in_their_runs(void) {
    size_t slot = 0;
    for (const struct ph_chart_entry *entry; (entry = ph_chart_next_run(&chart, &slot));) {
        for (size_t word = 0; word < entry->words; word++) {
            PH_FOR_EACH_BIT (bit, ph_chart_words(&chart.known, entry)[word]) {
                const size_t last = ph_chart_offset(entry, word * PH_WORD_BITS + bit) +
                                    ph_chart_size(&chart, entry) - 1;
                assert_int_equal(ph_chart_entry(&chart, last >> PH_SLOT_SHIFT)->word, entry->word);
            }
        }
    }
}

ISOLATED_TEST(a_run_that_is_replaced_between_two_slices_of_drawing_leaves_no_stray_blocks) {
    static char *blocks[200];
    struct choices choices = {0};
    start_chart();
    for (size_t step = 0, slot = 0; step < 300; step++) {
        for (size_t move = 0; move < COUNT(blocks) / 2; move++) {
            char **block = &blocks[choose(&choices, COUNT(blocks))];
            if (*block)
                ph_heap_free_slow(*block);
            *block = ph_managed_allocate_slow(PH_KIND_POINTER_FREE, choose(&choices, 2 * LARGE),
                                              PH_MIN_ALIGNMENT);
        }
        ph_heap_trim(SIZE_MAX);
        slot = slot < chart.slots ? slot : 0;
        draw(&slot, 1);
        check_blocks_lie_in_their_runs();
    }
    draw(&(size_t){0}, SIZE_MAX);
    const size_t counted = chart.pointer_free_bytes;
    ph_chart_clear(&chart, space, chart.traced_kinds, true);
    draw(&(size_t){0}, SIZE_MAX);
    assert_int_equal(counted, chart.pointer_free_bytes);
}

/* It may lie where a mapping that is to be tracked ended a moment ago. */
ISOLATED_TEST(an_area_grows_though_only_part_of_it_is_covered) {
    static struct ph_area area;
    const size_t page = ph_page_size();
    start_chart();
    open_tracker();
    assert_true(ph_area_reserve(&area, 2 * page));
    ((char *)area.data)[page] = 1;
    const uintptr_t start = (uintptr_t)area.data;
    assert_true(ph_tracker_cover(&tracker, (struct ph_range){start, start + page}));
    assert_true(ph_area_reserve(&area, 8 * page));
    assert_int_equal(((char *)area.data)[page], 1);
}
