/* Names follow Prometheus's conventions: base units, and _total for what only grows. */
#include "lib/observe/prometheus.h"

#include "lib/base/json.h"
#include "policies/arithmetic.h"

#include <inttypes.h>
#include <string.h>

#define NANOSECONDS "nanoseconds"
#define PAUSES "phalloc_gc_pause_seconds"

struct page {
    struct ph_output *output;
    const struct ph_report *report;
};

static void declare(struct page page, const char *name, const char *type, const char *meaning) {
    ph_print(page.output, "# HELP %s %s\n# TYPE %s %s\n", name, meaning, name, type);
}

/* Starts a series and leaves its labels open. Two labels tell it from another process's. */
static void begin_series(struct page page, const char *name) {
    ph_print(page.output, "%s{pid=\"%d\",program=\"", name, page.report->pid);
    for (const char *text = page.report->program; *text != '\0';) {
        const size_t length = ph_character_length(text);
        if (length == 0 || (unsigned char)*text < ' ')
            ph_print(page.output, "?");
        else
            ph_print(page.output, "%s%.*s", *text == '"' || *text == '\\' ? "\\" : "", (int)length,
                     text);
        text += ph_max(length, 1);
    }
    ph_print(page.output, "\"");
}

static void end_series(struct page page, uint64_t value) {
    ph_print(page.output, "} %" PRIu64 "\n", value);
}

static void end_in_seconds(struct page page, uint64_t time) {
    ph_print(page.output, "} %" PRIu64 ".%09" PRIu64 "\n", time / PH_SECOND, time % PH_SECOND);
}

static bool is_gauge(const char *counter) {
    return strncmp(counter, "heap.", strlen("heap.")) == 0 ||
           ph_text_is((struct ph_text){counter, strlen(counter)},
                      "compact.merged_bytes|compact.file_bytes|compact.saved_bytes|"
                      "compact.step_nanoseconds|"
                      "gc.live_bytes|gc.allocation_rate|gc.collection_rate|gc.needed_bytes|"
                      "gc.longest_nanoseconds|gc.least_utilization_percent");
}

static void print_counter(struct page page, size_t index) {
    const char *counter = ph_counter_name(index);
    const size_t group = strcspn(counter, ".");
    const bool is_time =
        strcmp(strrchr(counter, '_') ? strrchr(counter, '_') + 1 : "", NANOSECONDS) == 0;
    const size_t rest = strlen(counter + group + 1) - (is_time ? strlen(NANOSECONDS) : 0);
    /* Only a buffer: the name is too short to make it flush. */
    struct ph_output name = {.descriptor = -1};
    ph_print(&name, "phalloc_%.*s_%.*s%s%s", (int)group, counter, (int)rest, counter + group + 1,
             is_time ? "seconds" : "", is_gauge(counter) ? "" : "_total");

    declare(page, name.buffer, is_gauge(counter) ? "gauge" : "counter", ph_counter_meaning(index));
    begin_series(page, name.buffer);
    (is_time ? end_in_seconds : end_series)(page, ph_counter_value(&page.report->counters, index));
}

static void print_pauses(struct page page) {
    const struct ph_counters *counters = &page.report->counters;
    static const char bounds[][8] = {"0.00025", "0.0005", "0.001", "0.002",
                                     "0.005",   "0.01",   "0.1",   "+Inf"};
    const uint64_t counts[] = {counters->pauses_to_250us, counters->pauses_to_500us,
                               counters->pauses_to_1ms,   counters->pauses_to_2ms,
                               counters->pauses_to_5ms,   counters->pauses_to_10ms,
                               counters->pauses_to_100ms, counters->pauses_longer};
    declare(page, PAUSES, "histogram", "for which the collector stalled the program");
    uint64_t total = 0;
    for (size_t index = 0; index < sizeof counts / sizeof *counts; index++) {
        begin_series(page, PAUSES "_bucket");
        ph_print(page.output, ",le=\"%s\"", bounds[index]);
        end_series(page, total += counts[index]);
    }
    begin_series(page, PAUSES "_sum");
    end_in_seconds(page, counters->pause_nanoseconds);
    begin_series(page, PAUSES "_count");
    end_series(page, total);
}

static void print_class_figure(struct page page, size_t figure) {
    const bool grows = figure == PH_CLASS_requested_bytes || figure == PH_CLASS_freed_bytes;
    struct ph_output name = {.descriptor = -1};
    ph_print(&name, "phalloc_class_%s%s", ph_class_figure_name(figure), grows ? "_total" : "");
    declare(page, name.buffer, grows ? "counter" : "gauge", ph_class_figure_meaning(figure));

    struct ph_class_row row;
    for (size_t position = 0; ph_class_next_row(&page.report->classes, &position, &row);) {
        if (row.figures[figure] == PH_UNKNOWN)
            continue;
        begin_series(page, name.buffer);
        if (row.size)
            ph_print(page.output, ",size=\"%zu\"", row.size);
        else
            ph_print(page.output, ",size=\"large\"");
        end_series(page, row.figures[figure]);
    }
}

static void print_locality(struct page page) {
    declare(page, "phalloc_size_locality_ratio", "gauge",
            "how far the sizes freed match those allocated");
    begin_series(page, "phalloc_size_locality_ratio");
    ph_print(page.output, "} ");
    ph_print_thousandths(page.output, page.report->locality, "NaN");
    ph_print(page.output, "\n");
}

void ph_prometheus_print(struct ph_output *output, const struct ph_report *report) {
    const struct page page = {output, report};
    declare(page, "phalloc_info", "gauge", "the version, and the barrier that the last cycle used");
    begin_series(page, "phalloc_info");
    ph_print(output, ",version=\"%s\",barrier=\"%s\"", PACKAGE_VERSION,
             ph_barrier_of(&report->counters));
    end_series(page, 1);

    for (size_t index = 0; index < PH_COUNTER_COUNT; index++) {
        const char *counter = ph_counter_name(index);
        if (strcmp(counter, "gc.barrier") != 0 &&
            strncmp(counter, "gc.pause", strlen("gc.pause")) != 0)
            print_counter(page, index);
    }
    print_pauses(page);
    for (size_t figure = 0; figure < PH_CLASS_FIGURE_COUNT; figure++)
        print_class_figure(page, figure);
    if (report->classes.sample)
        print_locality(page);
}
