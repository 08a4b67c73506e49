/* What a report says of each class, worked out from the heap's counts and the samples. */
#pragma once

#include "lib/heap/heap.h"
#include "lib/observe/tally.h"

/* X(name, meaning). `span_bytes` is the sum of the four figures that follow it. */
#define PH_CLASS_FIGURES(X)                                                        \
    X(spans, "spans in use; for large blocks, one each")                           \
    X(blocks, "live blocks")                                                       \
    X(resident_bytes, "in the pages of those spans that have not been returned")   \
    X(span_bytes, "in those spans")                                                \
    X(allocated_bytes, "in live blocks")                                           \
    X(cached_bytes, "in free blocks that thread caches hold")                      \
    X(external_bytes, "external fragmentation: in the other free blocks")          \
    X(tail_bytes, "span-tail fragmentation: too little for a block")               \
    X(internal_bytes, "internal fragmentation: in live blocks, but not asked for") \
    X(requested_bytes, "asked for since the start")                                \
    X(freed_bytes, "of those, the ones freed or reclaimed")

enum ph_class_figure {
#define PH_FIGURE_CONSTANT(name, meaning) PH_CLASS_##name,
    PH_CLASS_FIGURES(PH_FIGURE_CONSTANT) PH_CLASS_FIGURE_COUNT
#undef PH_FIGURE_CONSTANT
};

/* In place of a figure that needs samples, when there are none. */
#define PH_UNKNOWN UINT64_MAX

/* Class 0 stands for the large blocks. */
struct ph_class_census {
    size_t sample; /* the option's value */
    struct ph_class_count counts[PH_CLASS_END];
    struct ph_class_tally tallies[PH_CLASS_END];
};

struct ph_class_row {
    size_t size; /* of a block; 0 for the large ones */
    uint64_t figures[PH_CLASS_FIGURE_COUNT];
};

const char *ph_class_figure_name(size_t figure);
const char *ph_class_figure_meaning(size_t figure);

/* Steps `position`, which starts at 0, over the classes that have been used. False at the end. */
bool ph_class_next_row(const struct ph_class_census *census, size_t *position,
                       struct ph_class_row *row);

/*
 * The locality of size between two tallies, in thousandths: the sum over the classes of the lesser
 * of a class's share of the bytes freed and of those allocated. PH_UNKNOWN if either is nothing.
 * `before` may be NULL, for the start.
 */
uint64_t ph_locality(const struct ph_class_tally *before, const struct ph_class_tally *after);
