/*
 * The kinds of block. A block's kind says what the collector does with it, and a span holds blocks
 * of one kind. Code asks a kind's descriptor for the property that it needs.
 */
#pragma once

#include "lib/os/core/compiler.h"
#include "policies/heap/padding.h"

/* Heap files store these numbers. */
enum ph_kind {
    PH_KIND_MANUAL,         /* from malloc without PHALLOC_GC, or uncollectable; a root */
    PH_KIND_MANAGED_MALLOC, /* from malloc under PHALLOC_GC */
    PH_KIND_COLLECTABLE,    /* from phalloc_gc_malloc */
    PH_KIND_POINTER_FREE,   /* from phalloc_gc_malloc_pointer_free */
    PH_KINDS,
};

struct ph_kind_descriptor {
    /* The collector may reclaim the block, which is therefore padded (policies/heap/padding.h). */
    bool is_managed;
    /* It may have a finalizer or weak links, and is reclaimed even without PHALLOC_GC=collect. */
    bool is_from_gc_api;
    bool has_lead;   /* a pointer a little before the block also keeps it alive */
    bool is_scanned; /* the block may hold pointers; it starts all zero if it is also managed */
};

/* In the header, so that the properties of a constant kind cost nothing on the fast paths. */
static const struct ph_kind_descriptor ph_kinds[PH_KINDS] = {
    [PH_KIND_MANUAL] = {.is_scanned = true},
    [PH_KIND_MANAGED_MALLOC] = {.is_managed = true, .has_lead = true, .is_scanned = true},
    [PH_KIND_COLLECTABLE] = {.is_managed = true, .is_from_gc_api = true, .is_scanned = true},
    [PH_KIND_POINTER_FREE] = {.is_managed = true, .is_from_gc_api = true},
};

/* Returns the size of block that a request needs. A request too large to succeed is not padded. */
PH_INLINE size_t ph_padded(enum ph_kind kind, size_t request) {
    if (!ph_kinds[kind].is_managed || request > PTRDIFF_MAX)
        return request;
    return ph_kinds[kind].has_lead ? ph_with_lead(request) : request + PH_END_PADDING;
}

/* Returns how many bytes of a block the program may use. */
PH_INLINE size_t ph_unpadded(enum ph_kind kind, size_t size) {
    if (!ph_kinds[kind].is_managed)
        return size;
    return size - PH_END_PADDING - (ph_kinds[kind].has_lead ? ph_lead(size) : 0);
}

/* Returns a bit for each kind that a marking traces. Blocks of the other kinds are roots. */
static inline unsigned ph_traced_kinds(bool traces_malloc) {
    unsigned kinds = 0;
    for (enum ph_kind kind = 0; kind < PH_KINDS; kind++)
        if (traces_malloc ? ph_kinds[kind].is_managed : ph_kinds[kind].is_from_gc_api)
            kinds |= 1U << kind;
    return kinds;
}
