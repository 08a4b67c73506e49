#include "lib/observe/statistics.h"

#include "lib/heap/heap.h"

#include <unistd.h>

static struct ph_outlet outlet;

int ph_statistics_write(enum ph_report_format format, int descriptor) {
    struct ph_report report = {.program = ph_program_name(), .pid = getpid()};
    ph_heap_count(&report.counters);
    return ph_report_write(&report, format, descriptor);
}

void ph_statistics_prepare(const struct ph_destination *destination) {
    ph_outlet_prepare(&outlet, "PHALLOC_STATS", destination);
}

void ph_statistics_deliver(void) {
    ph_outlet_deliver(&outlet, ph_statistics_write);
}
