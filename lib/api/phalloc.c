#include "lib/api/phalloc.h"

#include "lib/api/failure.h"
#include "lib/heap/heap.h"
#include "lib/observe/report.h"
#include "lib/observe/statistics.h"

#include <string.h>

const char *phalloc_version(void) {
    return PACKAGE_VERSION;
}

int phalloc_owns(const void *address) {
    return ph_heap_contains(address);
}

int phalloc_counter(const char *name, uint64_t *value) {
    if (name == NULL || value == NULL)
        return ph_fail(EINVAL);
    for (size_t index = 0; index < PH_COUNTER_COUNT; index++) {
        if (strcmp(name, ph_counter_name(index)) == 0) {
            struct ph_counters counters;
            ph_heap_count(&counters);
            *value = ph_counter_value(&counters, index);
            return 0;
        }
    }
    return ph_fail(ENOENT);
}

size_t phalloc_counters(phalloc_reading *readings, size_t capacity) {
    if (capacity == 0)
        return PH_COUNTER_COUNT;
    struct ph_counters counters;
    ph_heap_count(&counters);
    for (size_t index = 0; index < capacity && index < PH_COUNTER_COUNT; index++) {
        readings[index] =
            (phalloc_reading){ph_counter_name(index), ph_counter_value(&counters, index)};
    }
    return PH_COUNTER_COUNT;
}

int phalloc_report(int descriptor, phalloc_format format) {
    if (format != PHALLOC_FORMAT_TEXT && format != PHALLOC_FORMAT_JSON)
        return ph_fail(EINVAL);
    bool is_json = format == PHALLOC_FORMAT_JSON;
    int error = ph_statistics_write(is_json ? PH_REPORT_JSON : PH_REPORT_TEXT, descriptor);
    return error == 0 ? 0 : ph_fail(error);
}
