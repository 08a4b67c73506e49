#include "lib/observe/classes.h"

#include "policies/heap/sampling.h"

/* Arrays, not pointers: a table without relocations costs nothing at start-up. */
static const struct {
    char name[16], meaning[64];
} table[] = {
#define ROW(name, meaning) {#name, meaning},
    PH_CLASS_FIGURES(ROW)
#undef ROW
};

const char *ph_class_figure_name(size_t figure) {
    return table[figure].name;
}

const char *ph_class_figure_meaning(size_t figure) {
    return table[figure].meaning;
}

/* Estimates internal fragmentation, from the samples' mean request and the number of blocks. */
static uint64_t internal_bytes(uint64_t bytes, uint64_t blocks, struct ph_weighted_total live) {
    if (blocks == 0)
        return 0;
    if (live.weight == 0)
        return PH_UNKNOWN;
    const double mean = (double)live.bytes * (double)PH_WEIGHT_ONE / (double)live.weight;
    return ph_excess(bytes, (uint64_t)(mean * (double)blocks + 0.5));
}

static struct ph_class_row row_of(const struct ph_class_census *census, size_t index) {
    const struct ph_class_count *count = &census->counts[index];
    const struct ph_class_tally *tally = &census->tallies[index];
    const uint64_t size = ph_classes[index].size;
    /* A block on its way between two caches can be seen in both. */
    const uint64_t cached = ph_min(count->cached_blocks, count->blocks);
    const uint64_t blocks = count->blocks - cached;
    const uint64_t allocated = index ? blocks * size : count->span_bytes;
    const uint64_t room = index ? count->spans * ph_classes[index].span_blocks * size : allocated;
    return (struct ph_class_row){
        size,
        {
            [PH_CLASS_spans] = count->spans,
            [PH_CLASS_blocks] = blocks,
            [PH_CLASS_resident_bytes] = count->resident_bytes,
            [PH_CLASS_span_bytes] = count->span_bytes,
            [PH_CLASS_allocated_bytes] = allocated,
            [PH_CLASS_cached_bytes] = cached * size,
            [PH_CLASS_external_bytes] = room - allocated - cached * size,
            [PH_CLASS_tail_bytes] = count->span_bytes - room,
            [PH_CLASS_internal_bytes] = internal_bytes(allocated, blocks, tally->live),
            [PH_CLASS_requested_bytes] = census->sample ? tally->allocated_bytes : PH_UNKNOWN,
            [PH_CLASS_freed_bytes] = census->sample ? tally->freed_bytes : PH_UNKNOWN,
        },
    };
}

bool ph_class_next_row(const struct ph_class_census *census, size_t *position,
                       struct ph_class_row *row) {
    while (*position < PH_CLASS_END) {
        const size_t index = ++*position % PH_CLASS_END; /* the large blocks come last */
        if (census->counts[index].spans || census->tallies[index].allocated_bytes) {
            *row = row_of(census, index);
            return true;
        }
    }
    return false;
}

struct flow {
    double allocated, freed;
};

static struct flow flow_of(const struct ph_class_tally *before, const struct ph_class_tally *after,
                           size_t index) {
    const struct ph_class_tally start = before ? before[index] : (struct ph_class_tally){0};
    return (struct flow){(double)(after[index].allocated_bytes - start.allocated_bytes),
                         (double)(after[index].freed_bytes - start.freed_bytes)};
}

uint64_t ph_locality(const struct ph_class_tally *before, const struct ph_class_tally *after) {
    struct flow total = {0};
    for (size_t index = 0; index < PH_CLASS_END; index++) {
        total.allocated += flow_of(before, after, index).allocated;
        total.freed += flow_of(before, after, index).freed;
    }
    if (total.allocated == 0 || total.freed == 0)
        return PH_UNKNOWN;
    double locality = 0;
    for (size_t index = 0; index < PH_CLASS_END; index++) {
        const struct flow flow = flow_of(before, after, index);
        const double allocated = flow.allocated / total.allocated, freed = flow.freed / total.freed;
        locality += allocated < freed ? allocated : freed;
    }
    return (uint64_t)(1000 * locality + 0.5);
}
