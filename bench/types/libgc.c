#include "drift.h"

#include <gc/gc.h>

/* bdwgc's typed blocks cost a word each, so these are plain ones, with no padding byte. */
void start(bool may_move) {
    (void)may_move;
    GC_set_all_interior_pointers(0);
    GC_INIT();
}

struct record *new_record(size_t size) {
    return GC_malloc(size);
}

struct record **new_table(size_t count) {
    return GC_malloc(count * sizeof(struct record *));
}

void collect(void) {
    GC_gcollect();
}

struct usage read_usage(void) {
    return (struct usage){.cycles = GC_get_gc_no(),
                          .heap_bytes = GC_get_heap_size() - GC_get_free_bytes()};
}
