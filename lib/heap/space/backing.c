#include "lib/heap/space/backing.h"

/* Locked pages cannot be released, only replaced. A failed replacement may have unmapped some. */
static bool release_anonymous(void *address, size_t size) {
    if (ph_release_pages(address, size) || ph_map_over(address, size))
        return true;
    ph_unmap(address, size);
    return false;
}

const struct ph_backing ph_anonymous_backing = {
    .map = ph_map_at,
    .release = release_anonymous,
    .release_lazily = ph_release_pages_lazily,
    .unmap = ph_unmap,
    .remap = ph_remap,
};
