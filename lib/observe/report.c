#include "lib/observe/report.h"

#include "lib/base/json.h"

#include <inttypes.h>
#include <limits.h>
#include <stdbool.h>
#include <string.h>

/* Arrays, not pointers: a table without relocations costs nothing at start-up. */
static const struct counter {
    char name[32];
    char meaning[64];
    size_t offset;
} table[PH_COUNTER_COUNT] = {
#define ROW(group, name, meaning) {#group "." #name, meaning, offsetof(struct ph_counters, name)},
    PH_COUNTERS(ROW)
#undef ROW
};

#define CHECK_ROW(group, field, text)                                \
    _Static_assert(sizeof #group "." #field <= sizeof table->name && \
                       sizeof(text) <= sizeof table->meaning,        \
                   "no room for " #field);
PH_COUNTERS(CHECK_ROW)
#undef CHECK_ROW

const char *ph_counter_name(size_t index) {
    return table[index].name;
}

uint64_t ph_counter_value(const struct ph_counters *counters, size_t index) {
    return *(const uint64_t *)((const char *)counters + table[index].offset);
}

static bool is_size(const char *name) {
    const char *suffix = strrchr(name, '_');
    return suffix != NULL && strcmp(suffix, "_bytes") == 0;
}

/* NULL for a counter that is a number. */
static const char *word_for(const struct ph_counters *counters, size_t index) {
    const bool is_barrier = table[index].offset == offsetof(struct ph_counters, barrier);
    const uint64_t barrier = counters->barrier;
    return !is_barrier ? NULL
                       : ph_barrier_name(barrier && barrier < PH_BARRIERS ? (enum ph_barrier)barrier
                                                                          : PH_BARRIER_NONE);
}

/* Ten columns, such as "  12.5 MiB", rounded down. */
static void print_short_size(struct ph_output *output, uint64_t bytes) {
    const char *unit = "KMGTPE";
    for (; bytes >= UINT64_C(1024) * 1024; bytes /= 1024)
        unit++;
    ph_print(output, "%4" PRIu64 ".%" PRIu64 " %ciB", bytes / 1024, bytes % 1024 * 10 / 1024,
             *unit);
}

static void print_text(struct ph_output *output, const struct ph_report *report) {
    ph_print(output, "phalloc %s statistics for ", PACKAGE_VERSION);
    ph_print_escaped(output, report->program, strlen(report->program), NAME_MAX);
    ph_print(output, " (pid %d)\n", report->pid);
    for (size_t index = 0; index < PH_COUNTER_COUNT; index++) {
        uint64_t value = ph_counter_value(&report->counters, index);
        /* A line to a write, since other processes may be reporting to the same terminal. */
        ph_flush(output);
        const char *word = word_for(&report->counters, index);
        if (word)
            ph_print(output, "  %-28s %12s ", table[index].name, word);
        else
            ph_print(output, "  %-28s %12" PRIu64 " ", table[index].name, value);
        if (is_size(table[index].name) && value >= 1024)
            print_short_size(output, value);
        else
            ph_print(output, "%10s", "");
        ph_print(output, "  %s\n", table[index].meaning);
    }
}

static void print_json(struct ph_output *output, const struct ph_report *report) {
    ph_print_json_heading(output, report->program, report->pid);
    for (size_t index = 0; index < PH_COUNTER_COUNT; index++) {
        const char *name = table[index].name;
        size_t group_length = strcspn(name, ".");
        if (index > 0 && strncmp(name, table[index - 1].name, group_length + 1) == 0)
            ph_print(output, ",");
        else
            ph_print(output, "%s,\n  \"%.*s\": {", index > 0 ? "\n  }" : "", (int)group_length,
                     name);
        ph_print(output, "\n    \"%s\": ", name + group_length + 1);
        const char *word = word_for(&report->counters, index);
        if (word)
            ph_print(output, "\"%s\"", word);
        else
            ph_print(output, "%" PRIu64, ph_counter_value(&report->counters, index));
    }
    ph_print(output, "\n  }\n}\n");
}

int ph_report_write(const struct ph_report *report, enum ph_report_format format, int descriptor) {
    struct ph_output output = {.descriptor = descriptor};
    if (format == PH_REPORT_JSON)
        print_json(&output, report);
    else
        print_text(&output, report);
    return ph_flush(&output);
}
