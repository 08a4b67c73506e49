/*
 * Disclaim procedures, which a kind's blocks must pass before they are reclaimed. Each such block
 * has a finalizer that runs any of the program's own, and in a later cycle the procedure.
 */
#include "shim/libgc/internal.h"

PH_THREAD_LOCAL const void *ph_libgc_disclaimed;
PH_THREAD_LOCAL bool ph_libgc_is_finalizing_all;

static struct {
    gc_disclaimer *_Atomic procedure; /* written last */
    enum ph_finalizer_order order;
} kinds[PH_MAX_KINDS];

void GC_register_disclaim_proc(int kind, gc_disclaimer *procedure, int keeps_referents) {
    if (kind < PH_FIRST_CUSTOM_KIND || kind >= PH_MAX_KINDS)
        ph_libgc_abort("Only a new kind can have a disclaim procedure");
    kinds[kind].order = keeps_referents ? PH_IN_ORDER : PH_ANY_ORDER;
    kinds[kind].procedure = procedure;
}

/* `data` is NULL, or a block that holds the program's finalizer. */
static void finalize_or_disclaim(void *block, void *data) {
    int kind = GC_get_kind_and_size(block, NULL);
    const struct ph_finalizer *own = data;
    if (own != NULL) {
        ph_libgc_watch(block, kind);
        own->run(block, own->data);
        return;
    }
    if (ph_libgc_is_finalizing_all)
        return;
    GC_alloc_lock();
    ph_libgc_disclaimed = block;
    bool is_kept = kinds[kind].procedure(block);
    ph_libgc_disclaimed = NULL;
    GC_alloc_unlock();
    if (is_kept)
        ph_libgc_watch(block, kind);
}

void *ph_libgc_watch(void *block, int kind) {
    if (block == NULL || kinds[kind].procedure == NULL)
        return block;
    struct ph_finalizer finalizer = {finalize_or_disclaim, NULL, kinds[kind].order};
    if (!ph_runtime->swap_finalizer(block, &finalizer))
        ph_libgc_abort("No memory to register a block for its disclaim procedure");
    return block;
}

bool ph_libgc_swap_finalizer(void *block, int kind, struct ph_finalizer *finalizer) {
    if (kinds[kind].procedure == NULL)
        return ph_runtime->swap_finalizer(block, finalizer);
    struct ph_finalizer wrapper = {finalize_or_disclaim, NULL, kinds[kind].order};
    if (finalizer->run != NULL) {
        wrapper.order = finalizer->order;
        if ((wrapper.data = GC_malloc(sizeof *finalizer)) == NULL)
            return false;
        *(struct ph_finalizer *)wrapper.data = *finalizer;
    }
    if (!ph_runtime->swap_finalizer(block, &wrapper))
        return false;
    *finalizer =
        wrapper.data != NULL ? *(struct ph_finalizer *)wrapper.data : (struct ph_finalizer){0};
    return true;
}

/* Blocks that are finalized by a closure, to which a word before each points. */

static int finalized_kind;

static int run_closure(void *block) {
    const struct gc_closure *const *closure = block;
    if (*closure != NULL)
        (*closure)->run((void *)(closure + 1), (*closure)->data);
    return 0;
}

void GC_init_finalized_malloc(void) {
    GC_init();
    ph_libgc_lock();
    if (finalized_kind == 0) {
        finalized_kind = (int)GC_new_kind(NULL, 0, true, true);
        GC_register_disclaim_proc(finalized_kind, run_closure, true);
    }
    ph_libgc_unlock();
}

void *GC_finalized_malloc(size_t size, const struct gc_closure *closure) {
    const struct gc_closure **block =
        GC_malloc_kind(size + ph_min(sizeof(void *), SIZE_MAX - size), finalized_kind);
    if (block == NULL)
        return NULL;
    *block = closure;
    return (void *)(block + 1);
}
