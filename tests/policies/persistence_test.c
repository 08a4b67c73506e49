#include "policies/persist/checkpoints.h"
#include "policies/persist/retention.h"
#include "tests/heap/support/isolate.h"

ISOLATED_TEST(retention_goes_by_count_and_age_but_spares_the_newest) {
    const struct ph_retention three = {3, 0}, recent = {3, PH_SECOND};
    assert_true(ph_is_retained(three, 2, UINT64_MAX));
    assert_false(ph_is_retained(three, 3, 0));
    assert_true(ph_is_retained(recent, 1, PH_SECOND));
    assert_false(ph_is_retained(recent, 1, PH_SECOND + 1));
    assert_true(ph_is_retained(recent, 0, UINT64_MAX));
    assert_false(ph_is_retained((struct ph_retention){0}, 0, 0));
}

ISOLATED_TEST(the_log_is_bounded_whatever_the_heap) {
    for (size_t heap = PH_MIB; heap < (size_t)1 << 44; heap *= 4) {
        const struct ph_wal_usage little = {heap, PH_MIB, PH_KIB, PH_MIB, PH_MIB};
        const struct ph_wal_usage much[] = {
            {.heap_bytes = heap, .wal_bytes = PH_MAX_WAL_BYTES},
            {.heap_bytes = heap, .index_bytes = PH_MAX_WAL_BYTES},
            {.heap_bytes = heap, .freed_bytes = heap + PH_MIN_WAL_BYTES},
            {.heap_bytes = heap, .logged_bytes = 4 * PH_MAX_WAL_BYTES},
        };
        assert_false(ph_checkpoint_is_due(little, true));
        for (size_t index = 0; index < COUNT(much); index++)
            assert_true(ph_checkpoint_is_due(much[index], false));
        assert_true(4 * ph_wal_limit(heap, true) <= ph_max(heap, 64 * PH_MIB));
    }
}
