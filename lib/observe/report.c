#include "lib/observe/report.h"

#include "lib/base/json.h"
#include "lib/observe/prometheus.h"
#include "policies/arithmetic.h"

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

const char *ph_counter_meaning(size_t index) {
    return table[index].meaning;
}

uint64_t ph_counter_value(const struct ph_counters *counters, size_t index) {
    return *(const uint64_t *)((const char *)counters + table[index].offset);
}

static bool is_size(const char *name) {
    const char *suffix = strrchr(name, '_');
    return suffix != NULL && strcmp(suffix, "_bytes") == 0;
}

const char *ph_barrier_of(const struct ph_counters *counters) {
    const uint64_t barrier = counters->barrier;
    return ph_barrier_name(barrier && barrier < PH_BARRIERS ? (enum ph_barrier)barrier
                                                            : PH_BARRIER_NONE);
}

/* NULL for a counter that is a number. */
static const char *word_for(const struct ph_counters *counters, size_t index) {
    return table[index].offset == offsetof(struct ph_counters, barrier) ? ph_barrier_of(counters)
                                                                        : NULL;
}

void ph_print_thousandths(struct ph_output *output, uint64_t number, const char *unknown) {
    if (number == PH_UNKNOWN)
        ph_print(output, "%s", unknown);
    else
        ph_print(output, "%" PRIu64 ".%03" PRIu64, number / 1000, number % 1000);
}

/* Text. */

/* Ten columns, such as "  12.5 MiB", rounded down. */
static void print_short_size(struct ph_output *output, uint64_t bytes) {
    const char *unit = "KMGTPE";
    for (; bytes >= UINT64_C(1024) * 1024; bytes /= 1024)
        unit++;
    ph_print(output, "%4" PRIu64 ".%" PRIu64 " %ciB", bytes / 1024, bytes % 1024 * 10 / 1024,
             *unit);
}

static void print_text_class(struct ph_output *output, const struct ph_class_row *row) {
    static const uint8_t sizes[] = {PH_CLASS_allocated_bytes, PH_CLASS_internal_bytes,
                                    PH_CLASS_tail_bytes,      PH_CLASS_external_bytes,
                                    PH_CLASS_cached_bytes,    PH_CLASS_resident_bytes};
    if (row->size)
        ph_print(output, "  %6zu", row->size);
    else
        ph_print(output, "  %6s", "large");
    ph_print(output, " %7" PRIu64 " %10" PRIu64, row->figures[PH_CLASS_spans],
             row->figures[PH_CLASS_blocks]);
    for (size_t column = 0; column < sizeof sizes; column++) {
        const uint64_t bytes = row->figures[sizes[column]];
        ph_print(output, " ");
        if (bytes == PH_UNKNOWN)
            ph_print(output, "%10s", "-");
        else if (bytes < 1024)
            ph_print(output, "%6" PRIu64 "   B", bytes);
        else
            print_short_size(output, bytes);
    }
    ph_print(output, "\n");
}

static void print_text_classes(struct ph_output *output, const struct ph_report *report) {
    ph_print(output, "  %6s %7s %10s %10s %10s %10s %10s %10s %10s\n", "class", "spans", "blocks",
             "allocated", "internal", "span tail", "external", "cached", "resident");
    struct ph_class_row row;
    for (size_t position = 0; ph_class_next_row(&report->classes, &position, &row);) {
        ph_flush(output);
        print_text_class(output, &row);
    }
    if (!report->classes.sample) {
        ph_print(output, "  PHALLOC_SAMPLE=on adds internal fragmentation and locality of size\n");
        return;
    }
    ph_print(output, "  locality of size: ");
    ph_print_thousandths(output, report->locality, "unknown");
    ph_print(output, ", from a sample in each %zu bytes\n", report->classes.sample);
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
    print_text_classes(output, report);
}

/* JSON. A log has the same on one line. */

struct layout {
    const char *member, *inner, *last; /* what comes before each */
};

static void print_json_counters(struct ph_output *output, const struct ph_counters *counters,
                                struct layout layout) {
    for (size_t index = 0; index < PH_COUNTER_COUNT; index++) {
        const char *name = table[index].name;
        size_t group_length = strcspn(name, ".");
        if (index > 0 && strncmp(name, table[index - 1].name, group_length + 1) == 0)
            ph_print(output, ",");
        else
            ph_print(output, "%s%s,%s\"%.*s\": {", index > 0 ? layout.member : "",
                     index > 0 ? "}" : "", layout.member, (int)group_length, name);
        ph_print(output, "%s\"%s\": ", layout.inner, name + group_length + 1);
        const char *word = word_for(counters, index);
        if (word)
            ph_print(output, "\"%s\"", word);
        else
            ph_print(output, "%" PRIu64, ph_counter_value(counters, index));
    }
    ph_print(output, "%s}", layout.member);
}

static void print_json_class(struct ph_output *output, const struct ph_class_row *row) {
    if (row->size)
        ph_print(output, "{\"size\": %zu", row->size);
    else
        ph_print(output, "{\"size\": \"large\"");
    for (size_t figure = 0; figure < PH_CLASS_FIGURE_COUNT; figure++) {
        ph_print(output, ", \"%s\": ", ph_class_figure_name(figure));
        if (row->figures[figure] == PH_UNKNOWN)
            ph_print(output, "null");
        else
            ph_print(output, "%" PRIu64, row->figures[figure]);
    }
    ph_print(output, "}");
}

static void print_json(struct ph_output *output, const struct ph_report *report,
                       struct layout layout) {
    static const char occasions[][sizeof "interval"] = {"call", "start", "interval", "exit"};
    ph_print_json_identity(output, layout.member, report->program, report->pid);
    print_json_counters(output, &report->counters, layout);
    ph_print(output, ",%s\"occasion\": \"%s\"", layout.member, occasions[report->occasion]);
    ph_print(output, ",%s\"time\": ", layout.member);
    ph_print_thousandths(output, report->time / PH_MILLISECOND, "null");
    ph_print(output, ",%s\"sample_bytes\": %zu", layout.member, report->classes.sample);
    ph_print(output, ",%s\"locality\": ", layout.member);
    ph_print_thousandths(output, report->locality, "null");

    ph_print(output, ",%s\"classes\": [", layout.member);
    struct ph_class_row row;
    for (size_t position = 0, count = 0; ph_class_next_row(&report->classes, &position, &row);) {
        ph_print(output, "%s%s", count++ ? "," : "", layout.inner);
        print_json_class(output, &row);
    }
    ph_print(output, "%s]%s}\n", layout.member, layout.last);
}

int ph_report_write(const struct ph_report *report, enum ph_report_format format, int descriptor) {
    struct ph_output output = {.descriptor = descriptor};
    if (format == PH_REPORT_JSON)
        print_json(&output, report, (struct layout){"\n  ", "\n    ", "\n"});
    else if (format == PH_REPORT_JSON_LINE)
        print_json(&output, report, (struct layout){"", "", ""});
    else if (format == PH_REPORT_PROMETHEUS)
        ph_prometheus_print(&output, report);
    else
        print_text(&output, report);
    return ph_flush(&output);
}
