#include "drift.h"

#include <phalloc.h>

static const phalloc_gc_type *record_type, *table_type;

void start(bool may_move) {
    static const size_t first[] = {0};
    const phalloc_gc_layout record = {
        .head = {sizeof(struct record), first, 1, NULL, 0}, .tail.size = 1, .movable = may_move};
    const phalloc_gc_layout table = {.tail = {sizeof(struct record *), first, 1, NULL, 0}};
    record_type = phalloc_gc_register_type(&record, NULL);
    table_type = phalloc_gc_register_type(&table, NULL);
}

struct record *new_record(size_t size) {
    return phalloc_gc_new(record_type, size - sizeof(struct record));
}

struct record **new_table(size_t count) {
    return phalloc_gc_new(table_type, count);
}

void collect(void) {
    phalloc_gc_collect();
}

static uint64_t counter(const char *name) {
    uint64_t value = 0;
    phalloc_counter(name, &value);
    return value;
}

struct usage read_usage(void) {
    const uint64_t late = counter("gc.pauses_to_2ms") + counter("gc.pauses_to_5ms") +
                          counter("gc.pauses_to_10ms") + counter("gc.pauses_to_100ms") +
                          counter("gc.pauses_longer");
    return (struct usage){
        .cycles = counter("gc.cycles"),
        .traced_bytes = counter("gc.traced_bytes"),
        .moved_bytes = counter("gc.moved_bytes"),
        .heap_bytes = counter("heap.resident_bytes") - counter("heap.retained_bytes"),
        .pauses = late + counter("gc.pauses_to_250us") + counter("gc.pauses_to_500us") +
                  counter("gc.pauses_to_1ms"),
        .late_pauses = late,
        .longest_pause = counter("gc.longest_nanoseconds"),
    };
}
