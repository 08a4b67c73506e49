/* phalloc's statistics in bdwgc's terms. Memory that went back to the system counts nowhere. */
#include "policies/arithmetic.h"
#include "shim/libgc/internal.h"

#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

/* The fields of bdwgc's GC_prof_stats_s that are known here, which are its first. */
struct profile {
    gc_word heap, unused, unmapped, recent, earlier, not_collectable, cycles, other_markers;
};

static phalloc_gc_statistics read_statistics(void) {
    phalloc_gc_statistics statistics;
    phalloc_gc_get_statistics(&statistics);
    return statistics;
}

/* Allocation is not counted, only its result, which GC_free lowers. The total must never fall. */
static gc_word highest_total(gc_word total) {
    static _Atomic gc_word highest;
    gc_word seen = highest;
    while (seen < total && !atomic_compare_exchange_weak(&highest, &seen, total))
        continue;
    return ph_max(seen, total);
}

static struct profile read_profile(void) {
    phalloc_gc_statistics now = read_statistics();
    gc_word heap = ph_max(now.heap_bytes, ph_libgc_promised_bytes());
    gc_word recent = ph_excess(now.used_bytes, now.live_bytes);
    return (struct profile){
        .heap = heap,
        .unused = ph_excess(heap, now.used_bytes),
        .recent = recent,
        .earlier = highest_total(now.reclaimed_bytes + now.used_bytes) - recent,
        .cycles = now.cycles,
    };
}

gc_word GC_get_gc_no(void) {
    return read_statistics().cycles;
}

size_t GC_get_heap_size(void) {
    return read_profile().heap;
}

size_t GC_get_free_bytes(void) {
    return read_profile().unused;
}

size_t GC_get_unmapped_bytes(void) {
    return 0;
}

size_t GC_get_bytes_since_gc(void) {
    return read_profile().recent;
}

size_t GC_get_total_bytes(void) {
    struct profile profile = read_profile();
    return profile.earlier + profile.recent;
}

size_t GC_get_memory_use(void) {
    return read_statistics().used_bytes;
}

unsigned long GC_get_full_gc_total_time(void) {
    return read_statistics().pause_nanoseconds / PH_MILLISECOND;
}

static void store(gc_word *place, gc_word value) {
    if (place != NULL)
        *place = value;
}

void GC_get_heap_usage_safe(gc_word *heap, gc_word *unused, gc_word *unmapped, gc_word *recent,
                            gc_word *total) {
    struct profile profile = read_profile();
    store(heap, profile.heap);
    store(unused, profile.unused);
    store(unmapped, profile.unmapped);
    store(recent, profile.recent);
    store(total, profile.earlier + profile.recent);
}

/* A field of all ones is unknown. */
size_t GC_get_prof_stats(void *buffer, size_t size) {
    struct profile profile = read_profile();
    size_t known = ph_min(size, sizeof profile);
    memset(buffer, 0xff, size);
    memcpy(buffer, &profile, known);
    return known;
}

size_t GC_get_prof_stats_unsafe(void *buffer, size_t size) PH_SAME_AS(GC_get_prof_stats);

void GC_dump(void) {
    phalloc_report(STDOUT_FILENO, PHALLOC_FORMAT_TEXT);
}
