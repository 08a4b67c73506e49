/*
 * phalloc's statistics in bdwgc's terms. Programs read them in callbacks, so they take no lock.
 * Memory that went back to the system counts nowhere.
 */
#include "shim/libgc/internal.h"

#include <unistd.h>

/* bdwgc's GC_prof_stats_s. */
struct profile {
    gc_word heap, unused, unmapped, recent, earlier, not_collectable, cycles, other_markers;
    gc_word reclaimed_recently, reclaimed_earlier, freed_recently, largest_heap;
};

gc_word GC_gc_no;
_Atomic size_t ph_libgc_freed_bytes;

/* These are written in callbacks. The last three are as the last marking ended. */
static struct {
    _Atomic gc_word reclaimed, pause_time;
    _Atomic gc_word total_at_marking, freed_at_marking, reclaimed_at_marking;
} counts;

static gc_word raise_to(_Atomic gc_word *highest, gc_word value) {
    gc_word seen = *highest;
    while (seen < value && !atomic_compare_exchange_weak(highest, &seen, value))
        continue;
    return ph_max(seen, value);
}

/* Allocation is not counted, only its result, which dips during a sweep. This must never fall. */
size_t GC_get_total_bytes(void) {
    static _Atomic gc_word highest;
    return raise_to(&highest,
                    counts.reclaimed + ph_libgc_freed_bytes + ph_runtime->sizes().used_bytes);
}

void ph_libgc_count_event(enum ph_event event) {
    struct ph_collector_totals totals = ph_runtime->totals();
    counts.reclaimed = totals.reclaimed_bytes;
    counts.pause_time = totals.pause_nanoseconds;
    if (event != PH_EVENT_MARKING_ENDS)
        return;
    GC_gc_no++;
    GC_get_obtained_from_os_bytes();
    counts.total_at_marking = GC_get_total_bytes();
    counts.freed_at_marking = ph_libgc_freed_bytes;
    counts.reclaimed_at_marking = counts.reclaimed;
}

gc_word GC_get_gc_no(void) {
    return GC_gc_no;
}

size_t GC_get_heap_size(void) {
    return ph_max(ph_runtime->sizes().heap_bytes, ph_libgc_promised_bytes());
}

size_t GC_get_free_bytes(void) {
    return ph_excess(GC_get_heap_size(), GC_get_memory_use());
}

size_t GC_get_unmapped_bytes(void) {
    return 0;
}

size_t GC_get_bytes_since_gc(void) {
    return ph_excess(GC_get_total_bytes(), counts.total_at_marking);
}

size_t GC_get_expl_freed_bytes_since_gc(void) {
    return ph_excess(ph_libgc_freed_bytes, counts.freed_at_marking);
}

size_t GC_get_obtained_from_os_bytes(void) {
    static _Atomic gc_word highest;
    return raise_to(&highest, GC_get_heap_size());
}

size_t GC_get_memory_use(void) {
    return ph_runtime->sizes().used_bytes;
}

unsigned long GC_get_full_gc_total_time(void) {
    return counts.pause_time / PH_MILLISECOND;
}

static struct profile read_profile(void) {
    gc_word heap = GC_get_heap_size(), earlier = counts.total_at_marking;
    gc_word reclaimed_earlier = counts.reclaimed_at_marking;
    return (struct profile){
        .heap = heap,
        .unused = ph_excess(heap, GC_get_memory_use()),
        .recent = GC_get_total_bytes() - earlier,
        .earlier = earlier,
        .not_collectable = GC_non_gc_bytes,
        .cycles = GC_gc_no,
        .reclaimed_recently = counts.reclaimed - reclaimed_earlier,
        .reclaimed_earlier = reclaimed_earlier,
        .freed_recently = GC_get_expl_freed_bytes_since_gc(),
        .largest_heap = GC_get_obtained_from_os_bytes(),
    };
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

/* Dumps, for people to read. phalloc's report takes the collector's lock. */

void GC_dump_named(const char *name) {
    if (name != NULL)
        GC_printf("phalloc's heap at %s\n", name);
    else
        GC_printf("phalloc's heap after %lu cycles\n", GC_gc_no);
    if (ph_libgc_is_in_callback)
        GC_printf("%zu of %zu bytes are in use\n", GC_get_memory_use(), GC_get_heap_size());
    else
        phalloc_report(STDOUT_FILENO, PHALLOC_FORMAT_TEXT);
}

void GC_dump(void) {
    GC_dump_named(NULL);
}

void GC_dump_regions(void) PH_SAME_AS(GC_dump);

void GC_dump_finalization(void) {
    GC_printf("%zu finalizers are due\n", ph_runtime->finalizers_due());
}

/* phalloc keeps no free list. */
void GC_print_free_list(PH_IGNORED int kind, PH_IGNORED size_t granules) {}
