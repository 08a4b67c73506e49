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

/* The caller cannot report a failure, and a link that is dropped would be left dangling. */
static void restore(void **link, const void *target, phalloc_link_life life) {
    if (add(link, target, life) == GC_NO_MEMORY)
        ph_libgc_abort("No memory to move a disappearing link");
}

/* Removing a link is the only way to learn its target. */
static int move(void **link, void **new_link, phalloc_link_life life) {
    GC_alloc_lock();
    int result = GC_NOT_FOUND;
    void *target = phalloc_gc_remove_link(link, life);
    if (target != NULL) {
        void *occupant = phalloc_gc_remove_link(new_link, life);
        if (occupant != NULL)
            restore(link, target, life);
        restore(new_link, occupant != NULL ? occupant : target, life);
        result = occupant != NULL ? GC_DUPLICATE : GC_SUCCESS;
    }
    GC_alloc_unlock();
    return result;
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
