#include "tests/gc/paced.h"

#define GARBAGE_SIZE (16 * KIB)
#define ROOM (2 * MIB)

bool has_setting(const char *variable, const char *value) {
    const char *setting = getenv(variable);
    return setting && strcmp(setting, value) == 0;
}

bool expects_minor_cycles(void) {
    return has_setting("PHALLOC_GC_GENERATIONS", "on");
}

static phalloc_gc_statistics statistics(void) {
    phalloc_gc_statistics now;
    phalloc_gc_get_statistics(&now);
    return now;
}

uint64_t cycles_done(void) {
    return statistics().cycles;
}

intmax_t cycles_as_asked(void) {
    const intmax_t dirty = counter("gc.dirty_pages_cycles"), copied = counter("gc.snapshot_cycles");
    return has_setting("PHALLOC_GC_BARRIER", "dirty-pages") ? dirty
           : has_setting("PHALLOC_GC_BARRIER", "snapshot")  ? copied
           : has_setting("PHALLOC_GC_BARRIER", "none")      ? counter("gc.cycles") - dirty - copied
                                                            : counter("gc.cycles");
}

void make_garbage(size_t bytes) {
    for (size_t made = 0; made < bytes; made += GARBAGE_SIZE)
        CHECK(phalloc_gc_malloc_pointer_free(GARBAGE_SIZE - 1));
}

void finish_cycle(void) {
    while (phalloc_gc_work(0))
        phalloc_gc_work(1);
}

void begin_cycle(void) {
    phalloc_gc_hold();
    /* On a busy machine, a whole cycle can slip into one step. */
    for (uint64_t before = UINT64_MAX; cycles_done() != before;) {
        finish_cycle();
        before = cycles_done();
        while (!phalloc_gc_work(1) && cycles_done() == before)
            make_garbage(4 * GARBAGE_SIZE);
    }
    phalloc_gc_release();
}

bool run_paced_cycle(void) {
    finish_cycle();
    const phalloc_gc_statistics before = statistics();
    phalloc_gc_settings usual;
    phalloc_gc_get_settings(&usual);
    phalloc_gc_settings close = usual;
    close.growth_percent = 1;
    close.min_bytes = before.used_bytes + ROOM;
    phalloc_gc_set_settings(&close);
    phalloc_gc_statistics now = before;
    for (; now.cycles == before.cycles && now.skipped_cycles == before.skipped_cycles;
         now = statistics())
        make_garbage(4 * GARBAGE_SIZE);
    phalloc_gc_set_settings(&usual);
    finish_cycle();
    return now.skipped_cycles == before.skipped_cycles;
}
