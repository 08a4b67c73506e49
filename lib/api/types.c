/* The part of phalloc.h that has to do with types: layouts, allocation, pins and hashes. */
#include "lib/api/types.h"

#include "lib/api/allocation.h"
#include "lib/api/failure.h"
#include "lib/api/phalloc.h"
#include "lib/base/table.h"
#include "lib/gc/move/hash.h"
#include "lib/heap/heap.h"

enum {
    WORD = sizeof(uintptr_t),
    /* Tags may take the bits that alignment leaves zero, and those above any address. */
    LOW_TAG_BITS = 4,
    HIGH_TAG_BITS = 16,
};

/* Layouts. A check returns what is wrong, or NULL. */

static const char *check_offsets(const size_t *offsets, size_t count, size_t size) {
    if (count && !offsets)
        return "a list of offsets is NULL, but its count is not 0";
    if (count > PH_MAX_FIELDS)
        return "there are more than 65536 offsets";
    for (size_t index = 0; index < count; index++) {
        if (offsets[index] % WORD)
            return "an offset is not a multiple of a pointer's size";
        if (size < WORD || offsets[index] > size - WORD)
            return "a field does not lie within its head or tail";
        if (index && offsets[index] <= offsets[index - 1])
            return "the offsets are not in ascending order";
    }
    return NULL;
}

static const char *check_fields(const phalloc_gc_fields *part) {
    if (part->size > UINT32_MAX)
        return "a head or tail has 4 GiB or more";
    const char *cause = check_offsets(part->strong, part->strong_count, part->size);
    if (cause || (cause = check_offsets(part->weak, part->weak_count, part->size)))
        return cause;
    for (size_t strong = 0, weak = 0; strong < part->strong_count && weak < part->weak_count;) {
        if (part->strong[strong] == part->weak[weak])
            return "a field is both strong and weak";
        ++*(part->strong[strong] < part->weak[weak] ? &strong : &weak);
    }
    return NULL;
}

static size_t count_fields(const phalloc_gc_fields *part) {
    return part->strong_count + part->weak_count;
}

static const char *check_layout(const phalloc_gc_layout *layout) {
    if (!layout)
        return "the layout is NULL";
    const char *cause = check_fields(&layout->head);
    if (cause || (cause = check_fields(&layout->tail)))
        return cause;
    if (!layout->head.size && !layout->tail.size)
        return "the head and the tail are both empty";
    if (count_fields(&layout->head) + count_fields(&layout->tail) > PH_MAX_FIELDS)
        return "there are more than 65536 offsets";
    if (count_fields(&layout->tail) && (layout->head.size % WORD || layout->tail.size % WORD))
        return "the tail has references, but a size is not a multiple of a pointer's";
    if (layout->tag_mask & ph_bits_between(LOW_TAG_BITS, PH_WORD_BITS - HIGH_TAG_BITS))
        return "the tag mask has bits other than the lowest 4 and the highest 16";
    if (layout->reference_tag & ~layout->tag_mask)
        return "the reference tag has bits outside the tag mask";
    return NULL;
}

/* Stores offsets at `*next`, and advances it. */
static struct ph_fields narrow(const size_t *offsets, size_t count, uint32_t **next) {
    const struct ph_fields fields = {*next, count};
    for (size_t index = 0; index < count; index++)
        *(*next)++ = (uint32_t)offsets[index];
    return fields;
}

static struct ph_layout layout_of(const phalloc_gc_fields *part, uint32_t **next) {
    struct ph_layout layout = {.size = part->size};
    layout.fields[PH_STRONG] = narrow(part->strong, part->strong_count, next);
    layout.fields[PH_WEAK] = narrow(part->weak, part->weak_count, next);
    return layout;
}

static const struct ph_type *register_layout(const phalloc_gc_layout *layout) {
    const size_t fields = count_fields(&layout->head) + count_fields(&layout->tail);
    uint32_t *const offsets =
        ph_heap_allocate_in(&ph_primary_space, fields * sizeof *offsets, PH_MIN_ALIGNMENT, false);
    if (!offsets)
        return NULL;
    uint32_t *next = offsets;
    struct ph_type type = {.tag_mask = layout->tag_mask,
                           .reference_tag = layout->reference_tag,
                           .is_movable = layout->movable};
    type.head = layout_of(&layout->head, &next);
    type.tail = layout_of(&layout->tail, &next);
    const struct ph_type *registered = ph_type_register(&type);
    ph_heap_free(offsets);
    return registered;
}

const phalloc_gc_type *phalloc_gc_register_type(const phalloc_gc_layout *layout,
                                                const char **cause) {
    const char *const flaw = check_layout(layout);
    const struct ph_type *type = flaw ? NULL : register_layout(layout);
    if (cause)
        *cause = flaw || type ? flaw : "memory has run out, or there are 16383 types already";
    return type ? (const phalloc_gc_type *)type : ph_fail_with_null(flaw ? EINVAL : ENOMEM);
}

const phalloc_gc_type *phalloc_gc_type_of(const void *address) {
    return (const phalloc_gc_type *)ph_type_of(address);
}

/* Allocation. */

PH_NOINLINE void *ph_gc_allocate_typed_slow(const struct ph_type *type, size_t size) {
    void *block = ph_gc_allocate_slow(size, type->kind, PH_MIN_ALIGNMENT);
    size_t usable;
    enum ph_kind kind;
    /* The program's handler may have found a block of another kind. */
    return block && ph_heap_find(block, &usable, &kind) == block && kind == type->kind
               ? ph_type_assign(block, type)
               : block;
}

void *phalloc_gc_new(const phalloc_gc_type *public_type, size_t count) {
    const struct ph_type *type = (const struct ph_type *)public_type;
    size_t size;
    if (PH_UNLIKELY(__builtin_mul_overflow(count, type->tail.size, &size) ||
                    __builtin_add_overflow(size, type->head.size, &size)))
        return ph_fail_with_null(ENOMEM);
    void *block = ph_typed_allocate_cached(type, size);
    return PH_LIKELY(block) ? block : ph_gc_allocate_typed_slow(type, size);
}

/*
 * Pins. A pinned block has an uncollectable cell that points to it, so pins add nothing to a pause.
 * A row's key is the block, its `value` the cell, and its last word the count.
 */

static struct ph_table pins; /* under the collector's lock */
enum { PIN_COUNT = 2 };

static void free_cell(void **cell) {
    if (!cell)
        return;
    *(void *volatile *)cell = NULL;
    ph_heap_free(cell);
}

int phalloc_gc_pin(const void *address) {
    void *block = phalloc_gc_base(address, NULL);
    if (!block)
        return ph_fail(EINVAL);
    void **cell = ph_managed_allocate_slow(PH_KIND_UNCOLLECTABLE, sizeof *cell, PH_MIN_ALIGNMENT);
    if (!cell)
        return -1;
    *cell = block;
    ph_lock(&ph_collector_lock);
    struct ph_row *row = ph_table_add(&pins, block);
    if (row && !row->words[PIN_COUNT]++) {
        row->value = cell;
        cell = NULL;
    }
    ph_unlock(&ph_collector_lock);
    free_cell(cell);
    return row ? 0 : ph_fail(ENOMEM);
}

int phalloc_gc_unpin(const void *address) {
    const void *block = phalloc_gc_base(address, NULL);
    void **cell = NULL;
    ph_lock(&ph_collector_lock);
    struct ph_row *row = block ? ph_table_find(&pins, block) : NULL;
    if (row && !--row->words[PIN_COUNT]) {
        cell = row->value;
        ph_table_remove(&pins, row);
    }
    ph_unlock(&ph_collector_lock);
    free_cell(cell);
    return row ? 0 : ph_fail(EINVAL);
}

uint32_t phalloc_gc_hash(const void *address) {
    return ph_identity_hash(address);
}
