/* Making and destroying regions. The calls that persistent heaps share are in persistent.c. */
#include "lib/api/persistent.h"

#include "lib/heap/sanitized.h"

#include <errno.h>

phalloc_heap *phalloc_region_create(void) {
    ph_sanitized_start();
    const struct ph_region *region = ph_region_create();
    if (region)
        return ph_region_handle(region);
    ph_refuse(NULL, ENOMEM, "there is no memory for another region");
    return NULL;
}

int phalloc_region_destroy(phalloc_heap *region) {
    if (!region)
        return 0;
    if (!ph_names_region(region))
        return ph_refuse(NULL, EINVAL, "the heap is not a region");
    if (!ph_is_live_region(region))
        return ph_refuse_heap(region);
    if (PH_UNLIKELY(ph_is_sanitized))
        ph_sanitized_end_region(ph_as_region(region));
    if (!ph_region_destroy(ph_as_region(region)))
        return ph_refuse(NULL, EBUSY,
                         "another thread's malloc is routed to the region, which stays as it is");
    return 0;
}
