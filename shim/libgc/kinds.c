/* The kinds that a program makes, and gcj's. Each is a descriptor (descriptors.c). */
#include "shim/libgc/internal.h"

enum {
    /* bdwgc has a free list for each size up to 2 KiB, in granules of 16 bytes. */
    FREE_LISTS = 129,
    /* The descriptor is the second word of what the block's first word points to. */
    IN_VIRTUAL_TABLE = -8 - 16 + 3,
    FORM_OF_PROCEDURE = 2,
};

static const struct ph_type *_Atomic types[PH_MAX_KINDS];

/* phalloc keeps no free list, so this one stays empty. */
void **GC_new_free_list(void) {
    static void *lists[FREE_LISTS];
    return lists;
}

void **GC_new_free_list_inner(void) PH_SAME_AS(GC_new_free_list);

/* Every block starts zeroed. */
unsigned GC_new_kind(PH_IGNORED void **free_list, gc_word descriptor, int adds_size,
                     PH_IGNORED int clears) {
    static atomic_int next = PH_FIRST_CUSTOM_KIND;
    int kind = next++;
    const struct ph_type *type =
        kind < PH_MAX_KINDS ? ph_libgc_type(kind, descriptor, adds_size, 0) : NULL;
    if (type == NULL)
        ph_libgc_abort("Too many kinds");
    types[kind] = type;
    return (unsigned)kind;
}

unsigned GC_new_kind_inner(void **free_list, gc_word descriptor, int adds_size, int clears)
    PH_SAME_AS(GC_new_kind);

void *ph_libgc_allocate_custom(size_t size, int kind) {
    const struct ph_type *type = (unsigned)kind < PH_MAX_KINDS ? types[kind] : NULL;
    if (type == NULL)
        ph_libgc_abort("Unknown kind of object");
    return ph_libgc_watch(ph_runtime->allocate_typed(type, size), kind);
}

/* Nothing here prints a block. */
void GC_register_describe_type_fn(PH_IGNORED int kind,
                                  PH_IGNORED void (*describe)(void *block, char *text)) {}

int GC_gcj_kind, GC_gcj_debug_kind;

void GC_init_gcj_malloc(int index, void *procedure) {
    GC_init();
    ph_libgc_lock();
    if (GC_gcj_kind == 0) {
        /* A debug block always goes to the procedure, with an environment of 1. */
        gc_word call = ((gc_word)1 << 6 | (gc_word)index) << 2 | FORM_OF_PROCEDURE;
        ph_libgc_set_procedure((unsigned)index, (gc_mark_procedure *)procedure);
        GC_gcj_kind = (int)GC_new_kind(NULL, (gc_word)IN_VIRTUAL_TABLE, false, true);
        GC_gcj_debug_kind = (int)GC_new_kind(NULL, call, false, true);
    }
    ph_libgc_unlock();
}

static void *allocate_with_table(size_t size, int kind, void *table) {
    void **block = ph_libgc_allocate_custom(ph_libgc_padded(size), kind);
    if (block != NULL)
        *block = table;
    return block;
}

void *GC_gcj_malloc(size_t size, void *table) {
    return allocate_with_table(size, GC_gcj_kind, table);
}

void *GC_gcj_malloc_ignore_off_page(size_t size, void *table) PH_SAME_AS(GC_gcj_malloc);

void *GC_debug_gcj_malloc(size_t size, void *table, PH_IGNORED const char *file,
                          PH_IGNORED int line) {
    return allocate_with_table(size, GC_gcj_debug_kind, table);
}
