#include "lib/api/phalloc.h"

#include "lib/api/failure.h"
#include "lib/heap/binding.h"
#include "lib/heap/heap.h"
#include "lib/observe/profile.h"
#include "lib/observe/report.h"
#include "lib/observe/statistics.h"

#include <string.h>

const char *phalloc_version(void) {
    return PACKAGE_VERSION;
}

int phalloc_owns(const void *address) {
    return ph_heap_contains(address) || ph_secondary_space_at(address);
}

int phalloc_counter(const char *name, uint64_t *value) {
    if (name == NULL || value == NULL)
        return ph_fail(EINVAL);
    for (size_t index = 0; index < PH_COUNTER_COUNT; index++) {
        if (strcmp(name, ph_counter_name(index)) == 0) {
            struct ph_counters counters;
            ph_heap_count(&counters, NULL);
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
    ph_heap_count(&counters, NULL);
    for (size_t index = 0; index < capacity && index < PH_COUNTER_COUNT; index++) {
        readings[index] =
            (phalloc_reading){ph_counter_name(index), ph_counter_value(&counters, index)};
    }
    return PH_COUNTER_COUNT;
}

int phalloc_report(int descriptor, phalloc_format format) {
    static const enum ph_report_format formats[] = {
        [PHALLOC_FORMAT_TEXT] = PH_REPORT_TEXT,
        [PHALLOC_FORMAT_JSON] = PH_REPORT_JSON,
        [PHALLOC_FORMAT_JSON_LINE] = PH_REPORT_JSON_LINE,
        [PHALLOC_FORMAT_PROMETHEUS] = PH_REPORT_PROMETHEUS,
    };
    if ((size_t)format >= sizeof formats / sizeof *formats)
        return ph_fail(EINVAL);
    int error = ph_statistics_write(formats[format], descriptor);
    return error == 0 ? 0 : ph_fail(error);
}

int phalloc_profile(int descriptor) {
    /* An empty profile would pass for the program's. */
    if (!ph_slice_count(&ph_primary_space) && !ph_serves_malloc())
        return ph_fail(ENOTSUP);
    int error = ph_profile_write(descriptor);
    return error == 0 ? 0 : ph_fail(error);
}
