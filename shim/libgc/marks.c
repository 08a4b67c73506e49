/*
 * Mark bits. phalloc has them only from a marking to its sweep. At other times a block that is in
 * use counts as marked, but for the bits that the program has changed since the last cycle.
 */
#include "shim/libgc/internal.h"

#include <search.h>

PH_THREAD_LOCAL const struct ph_mark_table *ph_libgc_marks;

/* A tree of hidden pointers for each value of the bit. All need the lock. */
static void *changed[2];
static gc_word changed_after_cycle;

static int compare(const void *one, const void *other) {
    return ((uintptr_t)one > (uintptr_t)other) - ((uintptr_t)one < (uintptr_t)other);
}

static void keep_key(PH_IGNORED void *key) {}

static void *key_of(const void *block) {
    return (void *)~(uintptr_t)block;
}

static void change(const void *block, bool is_marked) {
    if (ph_libgc_is_in_callback)
        ph_libgc_abort("phalloc cannot change a mark bit in this callback");
    for (int value = 0; changed_after_cycle != GC_gc_no && value < 2; value++) {
        tdestroy(changed[value], keep_key);
        changed[value] = NULL;
    }
    changed_after_cycle = GC_gc_no;
    tdelete(key_of(block), &changed[!is_marked], compare);
    if (tsearch(key_of(block), &changed[is_marked], compare) == NULL)
        ph_libgc_abort("No memory for a mark bit");
}

static bool was_changed(const void *block, bool is_marked) {
    return !ph_libgc_is_in_callback && changed_after_cycle == GC_gc_no &&
           tfind(key_of(block), &changed[is_marked], compare) != NULL;
}

/* During a marking, the block is also searched. */
void GC_set_mark_bit(const void *block) {
    if (!ph_libgc_mark(block))
        change(block, true);
}

/* During a marking, the block stays marked. */
void GC_clear_mark_bit(const void *block) {
    if (!ph_libgc_is_in_callback)
        change(block, false);
}

static bool has_mark(const void *block) {
    const struct ph_mark_table *marks =
        ph_libgc_worker != NULL ? ph_libgc_worker->marker->table : ph_libgc_marks;
    if (marks != NULL || ph_libgc_is_in_root_hook)
        return marks != NULL && !ph_runtime->is_unreached(marks, block);
    return was_changed(block, true) || (block != ph_libgc_disclaimed && !was_changed(block, false));
}

/* The caller should hold the allocation lock already. */
static void finish_sweep(void) {
    if (ph_libgc_is_in_callback)
        return;
    GC_alloc_lock();
    ph_runtime->finish_sweep();
    GC_alloc_unlock();
}

int GC_is_marked(const void *block) {
    finish_sweep();
    return GC_base((void *)block) != NULL && has_mark(block);
}

struct enumeration {
    gc_block_visitor *visit;
    void *data;
};

static void visit_if_marked(void *block, size_t size, void *context) {
    const struct enumeration *enumeration = context;
    if (has_mark(block))
        enumeration->visit(block, size, enumeration->data);
}

void GC_enumerate_reachable_objects_inner(gc_block_visitor *visit, void *data) {
    finish_sweep();
    if (!ph_runtime->visit_blocks(visit_if_marked, &(struct enumeration){visit, data}))
        ph_libgc_abort("No memory to list the blocks");
}
