/* The parts of the page that come from statistics. */
#include "cli/common/command.h"
#include "cli/common/warnings.h"
#include "cli/report/report.h"

#include <math.h>
#include <time.h>

enum { MAX_CLASSES = 16, MAX_PROCESSES = 10 };

static json_t *parsed(const char *report) {
    return need(json_loads(report, JSON_DECODE_INT_AS_REAL, NULL));
}

static void print_date(double seconds) {
    char text[64] = "";
    struct tm parts;
    if (gmtime_r(&(time_t){(time_t)fmin(fmax(seconds, 0), 1e11)}, &parts))
        (void)strftime(text, sizeof text, "%F %T UTC", &parts);
    print("%s", text);
}

static void print_figure(const char *name, double bytes) {
    print("<div><dt>%s</dt><dd>%s</dd></div>\n", name, size_text(bytes).text);
}

static void print_summary(const struct history *history, const json_t *latest) {
    const struct moment *first = history->moments, *last = first + history->count - 1;
    print("<p>Process %ld, from ", history->pid);
    print_date(first->time);
    print(": %zu report%s over %.1f s</p>\n<dl>\n", history->count, plural(history->count),
          last->time - first->time);
    print_figure("Most resident", history->peak);
    print_figure("Allocated then", history->allocated_at_peak);
    print_figure("Resident at the end", last->values[RESIDENT]);
    print_figure("Allocated at the end", last->values[ALLOCATED]);
    print_figure("Returned to the system",
                 number_at(json_object_get(latest, "system"), "released_bytes"));
    const double saved = number_at(json_object_get(latest, "compact"), "saved_bytes");
    if (saved > 0)
        print_figure("Saved by compaction", saved);
    print("</dl>\n");
}

/* Prints the warnings of an array of reports, and releases the array. */
static void print_warnings(const char *heading, json_t *reports) {
    char *lines = describe_warnings(reports, "<li>", "\n");
    if (lines)
        print("<section><h2>%s</h2>\n<ul>\n%s</ul>\n<p>A skipped cycle reclaims nothing. "
              "PHALLOC_GC_LOG gives the exact reason for each.</p></section>\n",
              heading, lines);
    free(lines);
    json_decref(reports);
}

/* Classes. */

struct class_row {
    double size; /* 0 for the large blocks */
    double blocks, span, allocated, internal, tail, external, cached, resident;
};

static int compare_rows(const void *left, const void *right) {
    const struct class_row *a = left, *b = right;
    return (a->span < b->span) - (a->span > b->span);
}

static struct class_row row_of(const json_t *figures) {
    const bool has_internal = json_is_number(json_object_get(figures, "internal_bytes"));
    return (struct class_row){
        .size = number_at(figures, "size"),
        .blocks = number_at(figures, "blocks"),
        .span = number_at(figures, "span_bytes"),
        .allocated = number_at(figures, "allocated_bytes"),
        .internal = has_internal ? number_at(figures, "internal_bytes") : NAN,
        .tail = number_at(figures, "tail_bytes"),
        .external = number_at(figures, "external_bytes"),
        .cached = number_at(figures, "cached_bytes"),
        .resident = number_at(figures, "resident_bytes"),
    };
}

static void print_class(const struct class_row *row, double widest) {
    if (row->size > 0)
        print_count_cell(row->size);
    else
        print("<td>large</td>");
    print_count_cell(row->blocks);
    const double sizes[] = {row->allocated, row->internal, row->tail, row->external, row->resident};
    for (size_t index = 0; index < COUNT(sizes); index++)
        print_size_cell(sizes[index]);
    print("<td class=\"bar\">");
    print_bar("blue", (row->allocated - fmax(row->internal, 0)) / widest);
    print_bar("pink", row->internal / widest);
    print_bar("green", row->tail / widest);
    print_bar("orange", row->external / widest);
    print_bar("grey", row->cached / widest);
    print("</td>");
}

static void print_class_table(const struct class_row *rows, size_t count, double widest) {
    print("<table><tr><th>Block size<th>Blocks<th>Allocated<th>Internal<th>Span tail<th>External"
          "<th>Resident<th>\n");
    for (size_t index = 0; index < count; index++) {
        print("<tr>");
        print_class(&rows[index], widest);
        print("\n");
    }
    print("</table>\n");
}

static void print_classes(const json_t *report) {
    const json_t *classes = json_object_get(report, "classes");
    struct class_row *rows = NULL;
    size_t count = 0;
    for (size_t index = 0; index < json_array_size(classes); index++) {
        const struct class_row row = row_of(json_array_get(classes, index));
        if (row.span > 0)
            *PUSH(rows, count) = row;
    }
    print("<section><h2>Size classes</h2>\n<p>%s</p>\n",
          count == 0 ? "No class was in use."
                     : "When most was resident. Internal waste is in live blocks but was not asked "
                       "for, and is "
                       "estimated from samples. External waste is free blocks that only their "
                       "class can use.");
    if (count > 0) {
        qsort(rows, count, sizeof *rows, compare_rows);
        print_legend((const char *[]){"blue", "Asked for", "pink", "Internal", "green", "Span tail",
                                      "orange", "External", "grey", "Cached", NULL});
        print_class_table(rows, count < MAX_CLASSES ? count : MAX_CLASSES, rows[0].span);
    }
    if (count > MAX_CLASSES) {
        print("<details><summary>%zu more</summary>\n", count - MAX_CLASSES);
        print_class_table(rows + MAX_CLASSES, count - MAX_CLASSES, rows[0].span);
        print("</details>\n");
    }
    print("</section>\n");
    free(rows);
}

/* Pauses. */

static void print_pauses(const json_t *gc) {
    static const char *const buckets[][2] = {
        {"pauses_to_250us", "up to 0.25 ms"}, {"pauses_to_500us", "up to 0.5 ms"},
        {"pauses_to_1ms", "up to 1 ms"},      {"pauses_to_2ms", "up to 2 ms"},
        {"pauses_to_5ms", "up to 5 ms"},      {"pauses_to_10ms", "up to 10 ms"},
        {"pauses_to_100ms", "up to 100 ms"},  {"pauses_longer", "longer"},
    };
    double most = 0;
    for (size_t index = 0; index < COUNT(buckets); index++)
        most = fmax(most, number_at(gc, buckets[index][0]));
    print("<section><h2>Pauses</h2>\n");
    if (most == 0) {
        print("<p>The collector never paused the program.</p></section>\n");
        return;
    }
    print("<p>%.0f cycles reclaimed %s. The pauses came to %.1f ms, and the longest took %.2f "
          "ms.</p>\n",
          number_at(gc, "cycles"), size_text(number_at(gc, "reclaimed_bytes")).text,
          number_at(gc, "pause_nanoseconds") / 1e6, number_at(gc, "longest_nanoseconds") / 1e6);
    print("<table><tr><th>Length<th>Pauses<th>\n");
    for (size_t index = 0; index < COUNT(buckets); index++) {
        const double count = number_at(gc, buckets[index][0]);
        print("<tr><td>%s</td>", buckets[index][1]);
        print_count_cell(count);
        print("<td class=\"bar wide\">");
        print_bar("blue", count / most);
        print("</td>\n");
    }
    print("</table></section>\n");
}

void print_history(const struct history *history) {
    json_t *peak = parsed(history->at_peak), *latest = parsed(history->latest);
    print_summary(history, latest);
    print_warnings("Warnings", json_pack("[O]", latest));
    print_charts(history);
    print_classes(peak);
    print_pauses(json_object_get(latest, "gc"));
    json_decref(peak);
    json_decref(latest);
}

/* Other processes. */

static int compare_histories(const void *left, const void *right) {
    const struct history *a = left, *b = right;
    return (a->peak < b->peak) - (a->peak > b->peak);
}

void print_processes(struct log *log) {
    if (log->count < 2)
        return;
    qsort(log->histories, log->count, sizeof *log->histories, compare_histories);
    print("<section><h2>Processes</h2>\n<p>The statistics come from %zu processes. To see another, "
          "give its id to --pid.</p>\n<table><tr><th class=\"text\">Program<th>Id<th>From<th>Most "
          "resident\n",
          log->count);
    for (size_t index = 0; index < log->count && index < MAX_PROCESSES; index++) {
        const struct history *history = &log->histories[index];
        print("<tr><td class=\"text\">");
        print_text(history->program);
        print("</td><td>%ld</td><td>", history->pid);
        print_date(history->moments[0].time);
        print("</td>");
        print_size_cell(history->peak);
        print("\n");
    }
    print("</table></section>\n");

    json_t *reports = need(json_array());
    for (size_t index = 0; index < log->count; index++)
        json_array_append_new(reports, parsed(log->histories[index].latest));
    print_warnings("Warnings of all processes", reports);
}
