/* The memory of the candidates' notes. */
#include "lib/heap/heap.h"
#include "lib/mark/candidates.h"
#include "lib/os/core/memory.h"
#include "lib/os/process/stack.h"
#include "tests/heap/support/isolate.h"

#include <sys/mman.h>

enum { NOTES = 128 * 1024 };

/* Makes a block's span the only candidate. */
static struct ph_candidate *choose_span_of(const void *block) {
    const struct ph_run_info *span = ph_span_at(&ph_primary_space, block);
    assert_true(ph_candidates_add(span->first, span->size_class, 1, NOTES));
    ph_candidates_activate();
    assert_true(ph_may_move(block));
    return ph_candidate_at(ph_offset_of(block));
}

static uintptr_t *new_block(void) {
    return ph_heap_allocate_in(&ph_primary_space, PH_MIN_ALIGNMENT, PH_MIN_ALIGNMENT, false);
}

ISOLATED_TEST(an_abandoned_marker_can_finish_a_note) {
    uintptr_t *block = new_block(), *fields[PH_MAX_REMEMBERED_FIELDS];
    struct ph_candidate *span = choose_span_of(block);
    ph_candidates_clear();
    assert_false(ph_may_move(block));
    ph_remember(span, ph_offset_of(block), block);
    assert_int_equal(
        ph_remembered_fields(span, ph_candidate_index(span, ph_offset_of(block)), fields), 1);
    assert_false(ph_candidates_release(SIZE_MAX));
    assert_true(!ph_candidates.notes.data && !ph_candidates.spans.items);
}

static size_t yields;

static void count_yield(void) {
    yields++;
}

ISOLATED_TEST(notes_are_faulted_in_a_little_at_a_time) {
    static unsigned char is_resident[NOTES * sizeof(uint64_t) / PH_MIN_PAGE_SIZE];
    const size_t size = NOTES * sizeof(uint64_t);
    choose_span_of(new_block());
    SKIP_UNLESS(ph_populate(ph_candidates.notes.data, ph_page_size()), "no MADV_POPULATE_WRITE");
    ph_candidates_fault_in(count_yield);
    assert_true(yields >= 16);
    assert_int_equal(mincore(ph_candidates.notes.data, size, is_resident), 0);
    for (size_t page = 0; page < size / ph_page_size(); page++)
        assert_true(is_resident[page] & 1);
}
