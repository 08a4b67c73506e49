/* The types of phalloc.h. */
#include "lib/api/types.h"

#include "lib/api/gc.h"
#include "lib/heap/heap.h"

PH_NOINLINE void *ph_gc_allocate_typed_slow(const struct ph_type *type, size_t size) {
    void *block = ph_gc_allocate_slow(size, type->kind, PH_MIN_ALIGNMENT);
    size_t usable;
    enum ph_kind kind;
    /* The program's handler may have found a block of another kind. */
    return block && ph_heap_find(block, &usable, &kind) == block && kind == type->kind
               ? ph_type_assign(block, type)
               : block;
}
