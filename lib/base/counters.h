/* The one table of counters, which drives the text report, the JSON report and the C API. */
#pragma once

#include <stdint.h>

/* X(group, name, meaning). A name that ends in _bytes is a size; the others are counts. */
#define PH_COUNTERS(X)                                                                      \
    X(heap, allocated_bytes, "in live blocks, by usable size")                              \
    X(heap, allocated_blocks, "live blocks")                                                \
    X(heap, large_bytes, "in live blocks too large for a size class")                       \
    X(heap, large_blocks, "live blocks too large for a size class")                         \
    X(heap, cached_bytes, "in free blocks that thread caches hold")                         \
    X(heap, cached_blocks, "free blocks that thread caches hold")                           \
    X(heap, retained_bytes, "in empty pages kept for reuse")                                \
    X(heap, cushion_bytes, "how much may be kept for reuse at present")                     \
    X(heap, resident_bytes, "in pages handed out or faulted in, and not returned since")    \
    X(heap, mapped_bytes, "address space mapped for blocks")                                \
    X(heap, spans, "spans in use")                                                          \
    X(heap, threads, "threads that have a cache")                                           \
    X(activity, refills, "times a thread cache took blocks from a span")                    \
    X(activity, flushes, "times a thread cache gave blocks back")                           \
    X(activity, remote_frees, "blocks given back to another thread's span")                 \
    X(activity, large_allocations, "blocks allocated that were too large for a size class") \
    X(activity, remaps, "blocks that realloc moved without copying")                        \
    X(system, releases, "calls that returned memory to the system")                         \
    X(system, released_bytes, "returned to the system")                                     \
    X(system, huge_page_bytes, "asked for as huge pages")                                   \
    X(gc, cycles, "collection cycles")                                                      \
    X(gc, reclaimed_bytes, "reclaimed by collection")                                       \
    X(gc, live_bytes, "left by the last cycle")                                             \
    X(gc, pause_nanoseconds, "for which cycles stopped the program")                        \
    X(gc, longest_nanoseconds, "the longest such stop")                                     \
    X(gc, finalizers, "finalizers that became due")                                         \
    X(gc, skipped_for_threads, "cycles skipped: a thread could not be stopped")             \
    X(gc, skipped_for_roots, "cycles skipped: a pointer could be out of sight")             \
    X(gc, skipped_for_memory, "cycles skipped: no memory for the collector")

struct ph_counters {
#define PH_COUNTER_FIELD(group, name, meaning) uint64_t name;
    PH_COUNTERS(PH_COUNTER_FIELD)
#undef PH_COUNTER_FIELD
};
