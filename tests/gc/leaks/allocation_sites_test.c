/* The table of allocation sites that the leak report reads. */
#include "lib/base/options.h"
#include "lib/heap/heap.h"
#include "lib/leaks/allocation_sites.h"
#include "tests/capture.h"
#include "tests/heap/support/require.h"

/* A forked child has such a block if another thread had popped it, but not yet set its live bit. */
static void a_block_that_is_neither_cached_nor_live_has_a_size(void **state) {
    (void)state;
    ph_options.checks = PH_CHECKS_STRICT;
    ph_heap_configure();
    void *block = ph_heap_allocate_slow(48);
    REQUIRE(ph_clear_live(&ph_primary_space, block));
    assert_int_equal(ph_allocation_site_get(block).size, 48);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_block_that_is_neither_cached_nor_live_has_a_size),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
