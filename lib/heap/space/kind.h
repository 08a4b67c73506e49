/*
 * The kinds of block. A block's kind says what the collector does with it, and a span holds blocks
 * of one kind. Code asks a kind's descriptor for the property that it needs.
 */
#pragma once

#include "lib/os/core/compiler.h"
#include "policies/heap/padding.h"

enum ph_kind {
    PH_KIND_MANUAL,         /* from malloc without PHALLOC_GC, or uncollectable; a root */
    PH_KIND_MANAGED_MALLOC, /* from malloc under PHALLOC_GC */
    PH_KIND_COLLECTABLE,    /* from phalloc_gc_malloc */
    PH_KIND_POINTER_FREE,   /* from phalloc_gc_malloc_pointer_free */
    /* Heap files store the numbers above, and each later kind as one of those. */
    PH_KIND_UNCOLLECTABLE, /* a root even where malloc's blocks are not */
    PH_KIND_UNPADDED,
    PH_KIND_UNPADDED_POINTER_FREE,
    PH_KIND_TYPED,
    PH_KIND_MOVABLE,
    PH_KINDS,
    PH_STORED_KINDS = PH_KIND_UNCOLLECTABLE,
};

struct ph_kind_descriptor {
    /* The block is allocated as one that the collector may reclaim (lib/heap/managed.h). */
    bool is_managed;
    bool is_root;     /* it is never reclaimed all the same */
    bool is_unpadded; /* other managed blocks are padded (policies/heap/padding.h) */
    /* It may have a finalizer or weak links, and is reclaimed even without PHALLOC_GC=collect. */
    bool is_from_gc_api;
    bool has_lead;   /* a pointer a little before the block also keeps it alive */
    bool is_scanned; /* the block may hold pointers; it starts all zero if it is also managed */
    bool is_typed;   /* it is scanned by its type (lib/heap/type.h) */
};

/* In the header, so that the properties of a constant kind cost nothing on the fast paths. */
static const struct ph_kind_descriptor ph_kinds[PH_KINDS] = {
    [PH_KIND_MANUAL] = {.is_scanned = true},
    [PH_KIND_MANAGED_MALLOC] = {.is_managed = true, .has_lead = true, .is_scanned = true},
    [PH_KIND_COLLECTABLE] = {.is_managed = true, .is_from_gc_api = true, .is_scanned = true},
    [PH_KIND_POINTER_FREE] = {.is_managed = true, .is_from_gc_api = true},
    [PH_KIND_UNCOLLECTABLE] = {.is_managed = true,
                               .is_root = true,
                               .is_from_gc_api = true,
                               .is_scanned = true},
    [PH_KIND_UNPADDED] = {.is_managed = true,
                          .is_unpadded = true,
                          .is_from_gc_api = true,
                          .is_scanned = true},
    [PH_KIND_UNPADDED_POINTER_FREE] = {.is_managed = true,
                                       .is_unpadded = true,
                                       .is_from_gc_api = true},
    [PH_KIND_TYPED] = {.is_managed = true,
                       .is_unpadded = true,
                       .is_from_gc_api = true,
                       .is_scanned = true,
                       .is_typed = true},
    [PH_KIND_MOVABLE] = {.is_managed = true,
                         .is_unpadded = true,
                         .is_from_gc_api = true,
                         .is_scanned = true,
                         .is_typed = true},
};

/* Returns the kind that a heap file stores. Types do not outlast the process. */
static inline enum ph_kind ph_stored_kind(enum ph_kind kind) {
    if (kind < PH_STORED_KINDS)
        return kind;
    if (ph_kinds[kind].is_root)
        return PH_KIND_MANUAL;
    return ph_kinds[kind].is_scanned ? PH_KIND_COLLECTABLE : PH_KIND_POINTER_FREE;
}

PH_INLINE size_t ph_end_padding(enum ph_kind kind) {
    return ph_kinds[kind].is_managed && !ph_kinds[kind].is_unpadded ? PH_END_PADDING : 0;
}

/* Returns the size of block that a request needs. A request too large to succeed is not padded. */
PH_INLINE size_t ph_padded(enum ph_kind kind, size_t request) {
    if (!ph_kinds[kind].is_managed || request > PTRDIFF_MAX)
        return request;
    return ph_kinds[kind].has_lead ? ph_with_lead(request) : request + ph_end_padding(kind);
}

/* Returns how many bytes of a block the program may use. */
PH_INLINE size_t ph_unpadded(enum ph_kind kind, size_t size) {
    if (!ph_kinds[kind].is_managed)
        return size;
    return size - ph_end_padding(kind) - (ph_kinds[kind].has_lead ? ph_lead(size) : 0);
}

/* Returns a bit for each kind that a marking traces. Blocks of the other kinds are roots. */
static inline unsigned ph_traced_kinds(bool traces_malloc) {
    unsigned kinds = 0;
    for (enum ph_kind kind = 0; kind < PH_KINDS; kind++)
        if (!ph_kinds[kind].is_root &&
            (traces_malloc ? ph_kinds[kind].is_managed : ph_kinds[kind].is_from_gc_api))
            kinds |= 1U << kind;
    return kinds;
}
