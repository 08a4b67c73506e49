/* The parts of a round of `dirty-pages`, with the program's moves at chosen points between them. */
#include "lib/heap/heap.h"
#include "lib/heap/managed.h"
#include "lib/os/memory.h"
#include "lib/trace/dirt.h"
#include "lib/trace/draw.h"
#include "lib/trace/mark.h"
#include "lib/trace/ranges.h"
#include "lib/trace/slots.h"
#include "tests/heap/support/isolate.h"

#include <sys/mman.h>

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

/* Ends the test where there is none to be had. */
static void open_tracker(void) {
    const char *reason = ph_tracker_open(&tracker, &pages.pagemap);
    if (reason) {
        print_error("skipped: %s\n", reason);
        _exit(0);
    }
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
