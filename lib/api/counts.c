/* Reference counts of persistent blocks. */
#include "lib/persist/heap/counts.h"

#include "lib/api/persistent.h"

static long add(const void *block, int change) {
    phalloc_heap *heap = phalloc_heap_of(block);
    struct ph_error error;
    uint64_t references;
    if (!heap || ph_names_region(heap))
        return ph_refuse(NULL, EINVAL, "the address is in no persistent heap");
    if (ph_backs_malloc(ph_as_heap(heap)))
        return ph_refuse(ph_as_heap(heap)->pager.file.path, ENOTSUP,
                         "the heap of PHALLOC_PERSIST has no reference counts");
    return ph_counts_add(ph_as_heap(heap), block, change, &references, &error)
               ? (long)references
               : ph_result(heap, false, &error);
}

long phalloc_retain(void *block) {
    return block ? add(block, 1) : 0;
}

long phalloc_release(void *block, void (*destroy)(void *block)) {
    const long references = block ? add(block, -1) : 0;
    if (block && !references) {
        if (destroy)
            destroy(block);
        phalloc_heap_free(block);
    }
    return references;
}

long phalloc_references(const void *block) {
    return block ? add(block, 0) : 0;
}
