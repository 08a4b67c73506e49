/* The one table of counters, which drives the text report, the JSON report and the C API. */
#pragma once

#include "lib/os/core/compiler.h"

#include <stdint.h>

/* X(group, name, meaning). A name that ends in _bytes is a size; the others are counts. */
#define PH_COUNTERS(X)                                                                        \
    X(heap, allocated_bytes, "in live blocks, by usable size")                                \
    X(heap, allocated_blocks, "live blocks")                                                  \
    X(heap, large_bytes, "in live blocks too large for a size class")                         \
    X(heap, large_blocks, "live blocks too large for a size class")                           \
    X(heap, cached_bytes, "in free blocks that thread caches hold")                           \
    X(heap, cached_blocks, "free blocks that thread caches hold")                             \
    X(heap, retained_bytes, "in empty pages kept for reuse")                                  \
    X(heap, lazy_bytes, "of those, in pages that the kernel may take, or has taken")          \
    X(heap, cushion_bytes, "how much may be kept for reuse at present")                       \
    X(heap, resident_bytes, "in pages handed out or faulted in, and not returned since")      \
    X(heap, mapped_bytes, "address space mapped for blocks")                                  \
    X(heap, spans, "spans in use")                                                            \
    X(heap, threads, "threads that have a cache")                                             \
    X(heap, movable_bytes, "in live or cached blocks that are small enough to move, and may") \
    X(heap, movable_span_bytes, "in their spans; the difference is fragmentation")            \
    X(heap, regions, "regions that have not been destroyed")                                  \
    X(heap, region_bytes, "in their live blocks")                                             \
    X(activity, refills, "times a thread cache took blocks from a span")                      \
    X(activity, flushes, "times a thread cache gave blocks back")                             \
    X(activity, drains, "times a sleeping thread's cache was emptied")                        \
    X(activity, remote_frees, "blocks given back to another thread's span")                   \
    X(activity, large_allocations, "blocks allocated that were too large for a size class")   \
    X(activity, remaps, "blocks that realloc moved without copying")                          \
    X(system, releases, "calls that returned memory to the system")                           \
    X(system, released_bytes, "returned to the system")                                       \
    X(system, shortages, "times the kernel was found to be short of memory")                  \
    X(system, huge_page_bytes, "asked for as huge pages")                                     \
    X(compact, merged_bytes, "of spans that map shared pages")                                \
    X(compact, file_bytes, "in the files that hold those pages")                              \
    X(compact, saved_bytes, "less than those spans would take, as last reviewed")             \
    X(compact, passes, "passes over the heap")                                                \
    X(compact, undone_bytes, "of spans that were given pages of their own again")             \
    X(compact, step_nanoseconds, "the longest step of that work")                             \
    X(gc, barrier, "that the last cycle used")                                                \
    X(gc, cycles, "collection cycles")                                                        \
    X(gc, minor_cycles, "of those, the ones that looked only at new blocks")                  \
    X(gc, dirty_pages_cycles, "the ones that used dirty-pages")                               \
    X(gc, snapshot_cycles, "the ones that used a snapshot")                                   \
    X(gc, survey_cycles, "the ones that only counted unreachable blocks")                     \
    X(gc, overruns, "the ones that ended in a pause allowed more than the target")            \
    X(gc, barrier_failures, "times a barrier could not be used")                              \
    X(gc, reclaimed_bytes, "reclaimed by collection")                                         \
    X(gc, live_bytes, "left by the last cycle")                                               \
    X(gc, traced_bytes, "that cycles found live, a minor one's old blocks aside")             \
    X(gc, moved_bytes, "of those, moved out of sparse spans")                                 \
    X(gc, kept_bytes, "unreachable in the last survey, but not shown to be leaks")            \
    X(gc, sites, "call sites of malloc that are told apart")                                  \
    X(gc, leaking_sites, "of those, the ones that count as leaking")                          \
    X(gc, hiding_sites, "the ones that have proved to hide pointers")                         \
    X(gc, allocation_rate, "bytes a second by which the heap lately grew")                    \
    X(gc, collection_rate, "live bytes that a major cycle covers in a second of work")        \
    X(gc, needed_bytes, "the heap size at which the program keeps its share of time")         \
    X(gc, work_nanoseconds, "of processor time, helpers included")                            \
    X(gc, pause_nanoseconds, "for which marking stalled the program")                         \
    X(gc, longest_nanoseconds, "the longest such pause")                                      \
    X(gc, pauses_to_250us, "pauses of up to 250 us")                                          \
    X(gc, pauses_to_500us, "longer ones, of up to 500 us")                                    \
    X(gc, pauses_to_1ms, "of up to 1 ms")                                                     \
    X(gc, pauses_to_2ms, "of up to 2 ms")                                                     \
    X(gc, pauses_to_5ms, "of up to 5 ms")                                                     \
    X(gc, pauses_to_10ms, "of up to 10 ms")                                                   \
    X(gc, pauses_to_100ms, "of up to 100 ms")                                                 \
    X(gc, pauses_longer, "of more than 100 ms")                                               \
    X(gc, least_utilization_percent, "the program's least share of any 10 ms, faults aside")  \
    X(gc, disputed_bytes, "kept by PHALLOC_GC_VERIFY")                                        \
    X(gc, finalizers, "finalizers that became due")                                           \
    X(gc, skipped_for_threads, "cycles skipped: a thread could not be stopped")               \
    X(gc, skipped_for_roots, "cycles skipped: a pointer could be out of sight")               \
    X(gc, skipped_for_memory, "cycles skipped: no memory for the collector")                  \
    X(persist, commits, "commits of persistent heaps")                                        \
    X(persist, failed_commits, "attempts to commit that failed")                              \
    X(persist, commit_nanoseconds, "that all of those took")                                  \
    X(persist, stopped_nanoseconds, "for which persistent heaps stopped the program")         \
    X(persist, written_bytes, "written to their files")                                       \
    X(persist, checkpoints, "times a write-ahead log was emptied")

struct ph_counters {
#define PH_COUNTER_FIELD(group, name, meaning) uint64_t name;
    PH_COUNTERS(PH_COUNTER_FIELD)
#undef PH_COUNTER_FIELD
};

/* Totals over all persistent heaps, closed ones included. Added to and read without a lock. */
struct ph_persist_totals {
    _Atomic uint64_t commits, failed_commits, commit_time, stopped_time, written_bytes, checkpoints;
};

extern PH_HIDDEN struct ph_persist_totals ph_persist_totals;

/* Compaction's totals. Written under the collector's lock, and read without it. */
struct ph_compact_totals {
    _Atomic uint64_t file_bytes, saved_bytes, passes, undone_bytes, longest_step;
};

extern PH_HIDDEN struct ph_compact_totals ph_compact_totals;

/* Fills in those of the group `compact`. */
void ph_count_compact(struct ph_counters *counters);

/* Fills in the group `persist`. */
void ph_count_persist(struct ph_counters *counters);
