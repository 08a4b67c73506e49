#include "lib/heap/space/backing.h"

/* Locked pages cannot be released, only replaced. A failed replacement may have unmapped some. */
static bool release_anonymous(void *address, size_t size) {
    if (ph_release_pages(address, size) || ph_map_over(address, size))
        return true;
    ph_unmap(address, size);
    return false;
}

static bool release_anonymous_lazily(void *address, size_t size) {
    return ph_lazy_pages_are_reusable() && ph_release_pages_lazily(address, size);
}

const struct ph_backing ph_anonymous_backing = {
    .map = ph_map_at,
    .release = release_anonymous,
    .release_lazily = release_anonymous_lazily,
    .unmap = ph_unmap,
    .remap = ph_remap,
};
