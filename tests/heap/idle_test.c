/* PHALLOC_IDLE_TRIM's choice. The test stands in for the background thread, so nothing is timed. */
#include "lib/heap/idle.h"
#include "lib/os/process/background.h"
#include "tests/heap/support/calls.h"
#include "tests/heap/support/isolate.h"

static struct ph_background_job *idle_chore;

void ph_background_add(struct ph_background_job *chore) {
    idle_chore = chore;
}

void ph_background_request(struct ph_background_job *chore) {
    chore->is_requested = true;
}

void ph_background_set_interval(struct ph_background_job *chore, uint64_t interval) {
    chore->interval = interval;
}

static void require_trim_only_after(void (*work)(void)) {
    ph_options.idle_trim = 10 * PH_MILLISECOND;
    ph_idle_prepare();
    release(allocate(PH_RETAIN_BASE));
    work();
    const uint64_t released = count_heap().released_bytes;
    for (int interval = 0; interval < 10; interval++) {
        work();
        idle_chore->run();
        assert_int_equal(count_heap().released_bytes, released);
    }
    idle_chore->run();
    assert_true(count_heap().released_bytes >= released + PH_MIB);
}

static void use_large_blocks(void) {
    for (int block = 0; block < 4; block++)
        release(allocate(PH_MIB / 2));
}

static void use_small_blocks(void) {
    release_batch(allocate_batch(64, PH_MIB));
}

ISOLATED_TEST(a_busy_program_keeps_its_empty_memory) {
    require_trim_only_after(use_large_blocks);
}

ISOLATED_TEST(a_program_that_is_busy_with_small_blocks_keeps_it_too) {
    require_trim_only_after(use_small_blocks);
}

ISOLATED_TEST(a_health_check_with_a_large_buffer_does_not_hold_off_the_trim) {
    ph_options.idle_trim = 5 * PH_SECOND;
    ph_idle_prepare();
    release(allocate_dirty(PH_RETAIN_BASE));
    for (int check = 0; check < 50; check++)
        release(allocate_dirty(300 * PH_KIB));
    assert_in_range(heap_resident_bytes(), PH_MIB, 2 * PH_RETAIN_BASE);
    idle_chore->run();
    assert_int_equal(heap_resident_bytes(), 0);
}
