/* States of the allocator that only a race can leave, and that a commit must describe all the same.
 */
#include "lib/heap/span/remote_free.h"
#include "lib/persist/heap/persistent.h"
#include "phalloc.h"
#include "tests/heap/support/isolate.h"
#include "tests/persist/support/files.h"

/* A freer has read a span's owner just before another arena took the span over. */
FILE_TEST(a_free_that_was_posted_to_a_former_owner_is_committed) {
    phalloc_heap *heap = phalloc_open("heap", NULL);
    REQUIRE(heap && phalloc_heap_malloc(heap, 64));
    const char *block = phalloc_heap_malloc(heap, 64);
    const struct ph_persistent *inside = (struct ph_persistent *)heap;
    const ph_slice first = ph_slice_of(inside->space, block);
    struct ph_run_info *span = ph_run_info(inside->space, first);
    const size_t index = (size_t)(block - ph_slice_address(inside->space, first)) / 64;

    struct ph_arena *owner = atomic_exchange(&span->owner, inside->backing.abandoned_arena);
    ph_remote_free(inside->space, first, ph_span_class(span), index / PH_WORD_BITS, ph_bit(index));
    span->owner = owner;

    REQUIRE(phalloc_close(heap) == 0);
    heap = phalloc_open("heap", &(phalloc_open_options){.flags = PHALLOC_OPEN_VERIFY});
    assert_string_equal(heap ? "" : phalloc_last_error(), "");
    assert_ptr_equal(phalloc_heap_malloc(heap, 64), block);
}
