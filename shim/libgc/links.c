/* Disappearing links, short and long. */
#include "shim/libgc/internal.h"

#include <errno.h>

static int add(void **link, const void *target, phalloc_link_life life) {
    if (link == NULL || (uintptr_t)link % sizeof *link != 0)
        ph_libgc_abort("Bad address for a disappearing link");
    int result = phalloc_gc_add_link(link, target, life);
    if (result >= 0)
        return result == 0 ? GC_SUCCESS : GC_DUPLICATE;
    if (errno != ENOMEM)
        ph_libgc_abort("Bad target for a disappearing link");
    return GC_NO_MEMORY;
}

int GC_register_disappearing_link(void **link) {
    return add(link, phalloc_gc_base(link, NULL), PHALLOC_LINK_SHORT);
}

int GC_general_register_disappearing_link(void **link, const void *target) {
    return add(link, target, PHALLOC_LINK_SHORT);
}

int GC_register_long_link(void **link, const void *target) {
    return add(link, target, PHALLOC_LINK_LONG);
}

static int move(void **link, void **new_link, phalloc_link_life life) {
    if (phalloc_gc_move_link(link, new_link, life) == 0)
        return GC_SUCCESS;
    if (errno != ENOENT && errno != EEXIST)
        ph_libgc_abort("Bad address for a disappearing link");
    return errno == ENOENT ? GC_NOT_FOUND : GC_DUPLICATE;
}

int GC_move_disappearing_link(void **link, void **new_link) {
    return move(link, new_link, PHALLOC_LINK_SHORT);
}

int GC_move_long_link(void **link, void **new_link) {
    return move(link, new_link, PHALLOC_LINK_LONG);
}

int GC_unregister_disappearing_link(void **link) {
    return phalloc_gc_remove_link(link, PHALLOC_LINK_SHORT) != NULL;
}

int GC_unregister_long_link(void **link) {
    return phalloc_gc_remove_link(link, PHALLOC_LINK_LONG) != NULL;
}
